"""`code=DIR`: presets name a folder's strategies and operations."""

import pytest

from runner.config import code_folder
from tests.helpers.support import EXAMPLES, column

STAR = (EXAMPLES / "star.py").read_text()
FILL = (EXAMPLES / "fill.py").read_text()
TRAP = "open('ran', 'w')\n"


def test_a_preset_names_the_folders_code_as_it_does_shipped_code(run, write, tmp_path):
    write("my code/star.py", STAR)
    write("my code/fill.py", FILL)
    write("my code/unnamed.py", TRAP + STAR)
    parts = "parts: [{sweeper: {params: {strategy: 'ring,star'}}}, {operation: fill}]"
    result = run(f"+experiment={write('paper.yaml', parts)}", "code=my code/", "sizes=64")
    assert column(result.ok_rows(), "strategy") == ["ring", "star", ""]
    assert result.rows[-1]["operation"] == "fill"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "preset, advice",
    [
        ("strategy: star", "give code=DIR, where star.py defines a collective"),
        ("operation: fill", "give code=DIR, where fill.py defines prepare"),
        ("strategy: alg/star.py", "Write strategy: star, and give code=alg there"),
        ("operation: alg/fill.py", "Write operation: fill, and give code=alg there"),
        ("{code: alg, strategy: star}", "a preset cannot run code"),
        ("sweeper: {params: {code: alg}}", "a preset cannot run code"),
    ],
)
def test_a_preset_alone_runs_no_code(call, write, tmp_path, preset, advice):
    write("alg/star.py", TRAP + STAR)
    write("alg/fill.py", TRAP + FILL)
    result = call(f"+experiment={write('paper.yaml', preset)}", "--cfg", "job")
    assert result.code == 2 and advice in result.err
    assert not (tmp_path / "ran").exists()


def test_a_file_is_what_it_defines_whatever_its_name(write, tmp_path):
    write("alg/all_reduce.py", STAR)
    write("alg/ring.py", "from torch.distributed import barrier\ndef neighbours(n): ...")
    write("alg/tree.py", "def build(n):\n    def all_reduce(): ...")
    write("alg/borrowed.py", "from all_reduce import all_reduce")
    write("alg/fill.py", FILL)
    write("alg/_draft.py", STAR)
    write("alg/broken.py", "def all_reduce(n")
    assert set(code_folder.sources(str(tmp_path / "alg"))) == {
        *(("strategy", name) for name in ("all_reduce", "borrowed", "broken")),
        *(("operation", name) for name in ("fill", "broken")),
    }


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("code=none", "there is no such folder"),
        ("code=alg/star.py", "Name its folder: code=alg"),
        ("code=empty", "has no Python file that defines a collective"),
        ("code=alg strategy=ring", "ring.py, line 1"),
        ("code=alg strategy=star,new/star.py", "Rename one"),
    ],
)
def test_bad_code_folders_are_refused(call, write, arguments, cause):
    write("alg/star.py", STAR)
    write("alg/ring.py", "def all_reduce(n")
    write("new/star.py", f"{STAR}\n# a second version")
    write("empty/helpers.py", "")
    result = call(*arguments.split(), "--cfg", "job")
    assert result.code == 2 and cause in result.err
