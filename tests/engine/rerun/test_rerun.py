"""A result folder holds what made it, and `rerun` repeats it from there."""

import json
import shutil
import sys

import pytest

import runner
from runner.cli import rerun
from runner.harness.protocol.trust import setting_identity
from runner.model import secrets
from runner.results import kept_traces, recipe, traces
from tests.helpers import traces as made_up_traces
from tests.helpers.reruns import jobs_of, jobs_of_rerun
from tests.helpers.support import BRIEFLY, EXAMPLES, SAMPLES, column, read_rows

STAR = (EXAMPLES / "star.py").read_text()
HUB = """
from runner.schedule import Schedule, given, pull, push, result
from lib.ranks import others

def all_reduce(n, hub=0):
    import helpers
    gather = pull(result(hub), *map(given, helpers.everyone(n)))
    return Schedule([[gather], [push(result(hub), *map(result, others(n, hub)))]])
"""
LATE_IMPORT = """
from runner.operation import Case

def prepare(point, context):
    return Case(call=lambda: None, nbytes=point.size_bytes, check=wrong)

def wrong():
    import helpers
    return len(helpers.everyone(0))
"""
PAPER = """
experiment: ring
sweep: ours
expect: rules.yaml
tags: {site: '${oc.env:SITE}'}
parts:
  - sweeper: {params: {strategy: 'ring,hub', strategy.hub: '0,1'}}
  - {operation: late, gpus: 1}
  - {operation: all_to_all_v, matrix: m.csv}
"""
FILES = {
    "alg/hub.py": HUB,
    "alg/late.py": LATE_IMPORT,
    "alg/lib/ranks.py": "def others(n, hub): return [r for r in range(n) if r != hub]",
    "alg/helpers.py": "everyone = range",
    "exp/paper.yaml": PAPER,
    "exp/ring.yaml": "{experiment: ring, gpus: 3}",
    "conf/sweep/ours.yaml": "sizes: [96, 960]",
    "conf/site/lab.yaml": "dtype: int32",
    "conf/main.yaml": "defaults: [{site: lab}, _self_]\nreduce_op: max",
    "rules.yaml": "- {max: {time_s: 100}}",
    "m.csv": "0,64,32\n32,0,32\n32,32,0\n",
}
COMMAND = "+experiment=exp/paper.yaml", "code=alg", "--config-dir=conf"


@pytest.fixture
def project(write, monkeypatch):
    monkeypatch.setenv("SITE", "lab")
    for name, text in FILES.items():
        write(name, text)


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Leave only the result folders, among other files under all the project's names."""

    def move():
        monkeypatch.delenv("SITE", raising=False)
        for name in FILES:
            (tmp_path / name).write_text("raise SystemExit('this is another file')")
        (tmp_path / "helpers.py").write_text("raise SystemExit('this is another file')")
        monkeypatch.syspath_prepend(tmp_path)

    return move


def test_a_folder_runs_again_by_itself(run, call, project, elsewhere, tmp_path):
    first = run(*COMMAND).ok_rows()
    environment = json.loads((tmp_path / "out/environment.json").read_text())
    environment["versions"]["torch"] = "2.0.1"
    (tmp_path / "out/environment.json").write_text(json.dumps(environment))
    (tmp_path / "out").rename(tmp_path / "moved")
    elsewhere()

    again = call("rerun", "moved", "out=out")
    assert column(again.ok_rows(), "point") == column(first, "point")
    said = again.out[: again.out.index("[1/10]")]
    assert "moved/made_from/code/hub.py" in said and "made_from/code/lib/ranks.py" in said
    assert "versions.torch: 2.0.1 → " in said and "config differs" not in said
    assert "10 points matched" in again.out
    assert again.out.endswith("Comparison: out/comparison.html\n")
    assert len(read_rows(again.folder, "comparison.csv")) == 10
    assert "helpers" not in sys.modules
    copies = [recipe.read(tmp_path / name).sha256 for name in ("moved", "out")]
    assert copies[0] == copies[1]


@pytest.mark.parametrize(
    "command",
    [
        "gpus=2,4 tags.note=a,b+c sizes=[64,128] NCCL_ALGO=Ring",
        "+experiment=exp/paper.yaml code=alg -cd conf strategy=tree ~expect",
        "-cd conf -cn main +experiment=scaling,exp/ring.yaml",
        "-cd conf +site=lab strategy=alg/hub.py,ring strategy.hub=1",
        "+experiment=health",
    ],
)
def test_a_rerun_has_the_first_runs_jobs(call, saved, project, elsewhere, command):
    folder = saved(*command.split())
    elsewhere()
    assert jobs_of_rerun(call, folder) == jobs_of((folder / "config.yaml").read_text())


def test_overrides_replace_the_first_runs(call, saved, project, config):
    folder = saved("strategy=alg/hub.py", "strategy.hub=1", "sizes=64", "gpus=2,4", "dtype=int32")
    again = jobs_of_rerun(call, folder, "strategy=ring", "sweep=quick", "gpus=3", "~dtype")
    (job,) = again
    assert (job["strategy"]["name"], job["gpus"], job["dtype"]) == ("ring", 3, "float32")
    assert (job["sizes"], job["sweep"]["name"]) == (None, "quick")
    assert call("rerun", folder, "strategy=ring", "strategy.hub=2", "--cfg", "job").code == 2


def test_each_folder_of_a_sweep_repeats_its_own_jobs(call, saved, write, tmp_path):
    parts = "parts: [{operation: reduce}, {operation: gather}]"
    out = "out=res/${operation}_${gpus}"
    saved(f"+experiment={write('two.yaml', parts)}", "gpus=2,3", "root=0,1", out)
    jobs = jobs_of_rerun(call, "res/gather_3")
    assert [(job["operation"], job["gpus"], job["root"]) for job in jobs] == [
        ("gather", 3, 0),
        ("gather", 3, 1),
    ]
    assert "Name one, such as res/gather_2" in call("rerun", "res").err


def test_a_dry_run_names_all_code_and_runs_none(call, saved, project, tmp_path):
    folder = saved(*COMMAND, "NCCL_NET_PLUGIN=ours.so")
    (folder / "made_from/code/hub.py").write_text(f"open('ran', 'w')\n{HUB}")
    result = call("rerun", folder, "--dry-run")
    assert result.code == 0 and not (tmp_path / "ran").exists()
    assert "made_from/code/hub.py is edited" in result.out
    for code in ("code/hub.py", "code/late.py", "setting NCCL_NET_PLUGIN=ours.so"):
        assert code in result.out.partition("can run this code")[2]


def test_code_that_is_named_again_replaces_the_copy(call, saved, project, write):
    folder = saved(*COMMAND)
    write("alg/hub.py", f"{HUB}\n# a second version")
    listed = call("rerun", folder, "code=alg", "--dry-run").out
    assert "alg/hub.py (it differs from the first run's)" in listed
    assert "alg/late.py\n" in listed


def test_under_a_launcher_each_process_takes_the_code_from_the_folder(saved, project):
    folder = saved(*COMMAND, "NCCL_NET_PLUGIN=ours.so")
    trusted = rerun._trusted([str(folder), "gpus=2"])
    assert [source.location for source in trusted.code.values()] == [
        str(folder / "made_from/code/late.py")
    ]
    assert setting_identity("NCCL_NET_PLUGIN", "ours.so") in trusted.settings
    assert not rerun._trusted(["nowhere"]).code


def test_shipped_code_never_stands_in_for_a_lost_copy(call, saved, write):
    folder = saved(f"strategy={write('ring.py', STAR)}")
    (folder / "made_from/code/ring.py").unlink()
    result = call("rerun", folder)
    assert result.code == 2 and "no whole copy of strategy=ring. Give code=DIR" in result.err
    assert jobs_of_rerun(call, folder, "code=.") and jobs_of_rerun(call, folder, "strategy=tree")


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("", "rerun takes a result folder first"),
        ("nowhere", "there is no folder nowhere"),
        (".", "holds several folders"),
        ("first out=first overwrite=true", "is the folder that is repeated"),
        ("first +experiment=ring", "a rerun keeps its presets"),
        ("first gpu=2", "Did you mean gpus?"),
    ],
)
def test_bad_reruns_are_refused(call, saved, arguments, cause):
    saved("sizes=64")
    result = call("rerun", *arguments.split())
    assert result.code == 2 and cause in result.err


def test_a_recipe_cannot_name_a_file_outside_its_folder(call, saved, write):
    path = saved(f"strategy={write('star.py', STAR)}") / "made_from/recipe.json"
    path.write_text(path.read_text().replace("code/star.py", "../../star.py"))
    assert "which is outside" in call("rerun", "first").err


def test_a_file_with_a_secret_is_not_copied(run, call, write, tmp_path):
    write("settings.py", 'HF_TOKEN = "abcd1234efgh"')
    write("star.py", f"import settings\n{STAR}")
    write("mine.yaml", "# export WANDB_API_KEY=0123456789abcdef\nsizes: 64")
    result = run("+experiment=mine.yaml", "strategy=star.py")
    assert result.ok_rows() and result.out.count("since it seems to hold a secret") == 2
    saved_text = "".join(path.read_text() for path in result.folder.rglob("*") if path.is_file())
    assert "abcd1234efgh" not in saved_text and "0123456789abcdef" not in saved_text
    assert "made_from/mine.yaml is missing. Put the file there" in call("rerun", "out").err


def test_ordinary_code_holds_no_secret():
    code = [*EXAMPLES.glob("*.*"), *(EXAMPLES.parent / "runner/schedules").rglob("*.py")]
    assert [path for path in code if secrets.is_in_file(path.read_text())] == []
    assert not secrets.is_in_file('KEYS=["reduce_op"]\nsorted(rows, key="size_bytes")')


def test_the_copies_are_those_of_the_folders_last_run(run, write, tmp_path):
    write("alg/lib/ranks.py", "")
    write("alg/star.py", f"import lib.ranks\n{STAR}")
    run("strategy=alg/star.py", "sizes=64", "overwrite=true").ok_rows()
    assert (tmp_path / "out/made_from/code/lib/ranks.py").is_file()
    run("sizes=64", "overwrite=true").ok_rows()
    assert [path.name for path in (tmp_path / "out/made_from").iterdir()] == ["recipe.json"]


def test_a_users_own_files_are_not_written_over(run, write, tmp_path):
    write("out/made_from/ring.yaml", "mine")
    assert "made_from is in the way" in run("+experiment=ring", "sizes=64").err
    assert (tmp_path / "out/made_from/ring.yaml").read_text() == "mine"


def test_a_replay_needs_its_trace_no_more(call, saved, tmp_path):
    made_up_traces.job(tmp_path / "job", 4, made_up_traces.mesh, steps=2)
    first = traces.of_one_job(tmp_path / "job")
    folder = saved("+experiment=replay", "trace=job")
    shutil.rmtree(tmp_path / "job")
    (copy,) = (folder / "made_from/files").iterdir()
    assert kept_traces.read(copy).name == first.name
    assert kept_traces.read(copy).timeline == first.timeline
    assert jobs_of_rerun(call, folder)


@pytest.mark.parametrize("sample", ["format_1", "before_families"])
def test_a_folder_of_an_earlier_release_runs_again(call, sample):
    result = call("rerun", SAMPLES / sample, "out=out", *BRIEFLY)
    assert "from before runs kept their presets" in result.out
    assert "config differs" not in result.out
    assert len(result.rows) == len(read_rows(SAMPLES / sample))
    assert " matched: " in result.out and "Unmatched" not in result.out


def test_an_earlier_folder_says_what_it_lacks(run, call, write, tmp_path):
    write("alg/star.py", STAR)
    run("strategy=tree,alg/star.py", "sizes=64").ok_rows()
    shutil.rmtree(tmp_path / "out/made_from")
    assert len(jobs_of_rerun(call, "out")) == 2  # the file is still there, unchanged
    write("alg/star.py", f"{STAR}\n# edited")
    assert "lacks the code of strategy=star. Give code=DIR" in call("rerun", "out", "--dry-run").out
    assert [job["strategy"]["name"] for job in jobs_of_rerun(call, "out")] == ["tree"]
    assert len(jobs_of_rerun(call, "out", "code=alg")) == 2
    assert "`python -m runner rerun DIR`" in call("--config-path", "out").err


@pytest.mark.long
@pytest.mark.parametrize("preset", ["cluster", "health", "straggler", "offload"])
def test_config_yaml_alone_gives_the_same_jobs(call, saved, preset):
    folder = saved(f"+experiment={preset}", "tags.note='\\${a}: 1e6'", "NCCL_ALGO=null")
    shutil.rmtree(folder / "made_from")
    assert jobs_of_rerun(call, folder) == jobs_of((folder / "config.yaml").read_text())


@pytest.mark.long
def test_from_python_with_a_function(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("mine.py", (EXAMPLES / "softmax.py").read_text())
    first = runner.run("function=mine.py", "variant=cpu", "n=1000", *BRIEFLY)
    write("mine.py", "raise SystemExit('this is another file')")
    again = runner.rerun(first.attrs["folder"], n=[1000, 2000], progress=False)
    assert list(again["n"]) == [1000, 2000] and set(again["status"]) == {"ok"}
