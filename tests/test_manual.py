"""The manual's commands, with fewer samples. `sh` blocks run here; `bash` ones need a cluster."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.support import DOCS, EXAMPLES, ROOT, environment

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
FEW_CALLS = "timing.warmup=0 timing.iterations=1 timing.samples=2 "


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def files_to_save(page):
    return dict(re.findall(r"(?s)Save this as\s`(\S+)`:\n\n```\w+\n(.*?)```", page.read_text()))


def expected_code(line, output):
    """Timings decide what `compare` and `diagnose` find; the exit code must follow their word."""
    if "needs a GPU" in line:
        assert "unsupported: needs a GPU" in output
        return 1
    if "runner compare" in line:
        matched, slower = re.search(r"(\d+) points matched: (\d+) slower", output).groups()
        assert int(matched)
        return int(slower != "0" or bool(re.search(r"slower, \d+ erratic", output)))
    if "runner diagnose" in line:
        found = json.loads(output)
        assert found["compared"] and not found["failed"]
        return int(bool(found["slow"] or found["slow_links"] or found["groups"]))
    return 1 if line.endswith("# exits with 1") else 0


@pytest.mark.long
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda page: page.name)
def test_commands(page, tmp_path, call):
    """The README's commands get a real shell. Other pages' run in this process, if they can."""
    for name in ("examples", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    for name, text in files_to_save(page).items():
        (tmp_path / name).write_text(text)
    variables = environment({"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    for line in "".join(blocks(page, "sh")).splitlines():
        line = re.sub(r"(-m runner [^ ]*=[^#]*)", r"\1 " + FEW_CALLS, line)
        needs_a_shell = re.search(r"[$|>*]|hydra/", line) or not line.startswith("python -m runner")
        if needs_a_shell or page.name == "README.md":
            done = subprocess.run(
                ["bash", "-c", line], cwd=tmp_path, env=variables, capture_output=True, text=True
            )
            code, output, errors = done.returncode, done.stdout, done.stderr
        else:
            result = call(*shlex.split(line, comments=True)[3:])
            code, output, errors = result.code, result.out, result.err
        assert "Traceback" not in errors, (line, errors)
        assert code == expected_code(line, output), (line, errors)


@pytest.mark.long
def test_the_preset_and_the_python_example(run, tmp_path):
    (tmp_path / "mine.yaml").write_text(blocks(DOCS / "reference/experiments.md", "yaml")[0])
    assert len(run("+experiment=mine.yaml").ok_rows()) == 24
    source = blocks(DOCS / "reference/python.md", "python")[0]
    subprocess.run([sys.executable, "-c", source], cwd=tmp_path, env=environment(), check=True)
    assert (tmp_path / "ring.pdf").exists()


def test_the_tutorial_shows_the_verifiers_real_words(call, write):
    tutorial = DOCS / "tutorial.md"
    write("chain.py", files_to_save(tutorial)["chain.py"].replace("range(n - 1)", "range(n - 2)"))
    result = call("draw", "chain.py", "--ranks", "4")
    assert result.code == 2
    assert result.err.partition("chain.py")[2].strip() in " ".join(tutorial.read_text().split())


@pytest.mark.parametrize("name", ["star", "two_level", "folded", "fill"])
def test_the_page_shows_the_example_files_that_are_tested(name):
    code = (EXAMPLES / f"{name}.py").read_text().partition('"""\n\n')[2]
    assert code in blocks(DOCS / "reference/extending.md", "python")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((.+?)\)", page.read_text())
    ):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.long
def test_the_papers_example_ends_in_its_table_and_runs_again(run, call, tmp_path):
    paper = EXAMPLES / "paper"
    command = f"+experiment={paper / 'paper.yaml'}", f"code={paper / 'algorithms'}"
    first = run(*command, "gpus=8", "nodes=4", "repeats=1", "sizes=[4KiB,4MiB]", "~predict.sizes")
    assert {row["strategy_params"] for row in first.ok_rows()} >= {"form=lat", "form=bw"}
    again = call("rerun", "out", "report=true", "gpus=4", "~nodes", "out=again")
    assert again.code == 0 and "warning:" not in again.err, again.err
    assert (
        "Ours (latency) & Ours (bandwidth) & Ring"
        in (tmp_path / "again/tables/times.tex").read_text()
    )
