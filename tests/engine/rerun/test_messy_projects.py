"""Projects as people keep them, and folders as reviewers receive them."""

import os
import py_compile
import shutil
from importlib.util import cache_from_source

import pytest

from runner.engine.measure.request import Request
from runner.model import code, secrets
from runner.results import recipe
from tests.helpers import in_process
from tests.helpers.reruns import jobs_of, jobs_of_rerun
from tests.helpers.support import EXAMPLES

STAR = (EXAMPLES / "star.py").read_text()


@pytest.fixture
def project(write):
    def write_all(files):
        for name, text in files.items():
            write(name, text)

    return write_all


def first_jobs(folder):
    return jobs_of((folder / "config.yaml").read_text())


def test_equal_presets_keep_their_own_bases(call, saved, project):
    project({"a/run.yaml": "experiment: site", "a/site.yaml": "sizes: 64"})
    project({"b/run.yaml": "experiment: site", "b/site.yaml": "sizes: 128"})
    folder = saved("+experiment=a/run.yaml,b/run.yaml")
    assert [job["sizes"] for job in jobs_of_rerun(call, folder)] == [[64], [128]]


@pytest.mark.parametrize("entry", ["config", "{optional experiment: local}"])
def test_a_preset_that_the_first_run_did_without_stays_out(call, saved, project, entry):
    project({"mine.yaml": f"defaults: [{entry}]"})
    folder = saved("+experiment=mine.yaml")
    project({"experiments/config.yaml": "sizes: 8", "experiments/local.yaml": "sizes: 8"})
    assert jobs_of_rerun(call, folder) == first_jobs(folder)


@pytest.mark.parametrize(
    "setting, override",
    [("sweep: ours", "sweep=quick"), ("strategy: ours", "strategy=tree"), ("site: lab", "~site")],
)
def test_an_option_that_was_overridden_is_still_known(call, saved, project, setting, override):
    project({"conf/sweep/ours.yaml": "sizes: 64", "conf/strategy/ours.yaml": "name: naive"})
    project({"conf/site/lab.yaml": "dtype: int32", "mine.yaml": setting})
    folder = saved("+experiment=mine.yaml", "--config-dir=conf", override)
    assert jobs_of_rerun(call, folder) == first_jobs(folder)


@pytest.mark.parametrize("comment", ["", "# HF_TOKEN=abcd1234efgh"])
@pytest.mark.long
def test_a_shipped_option_never_stands_in_for_a_lost_copy(call, saved, project, comment):
    project({"conf/sweep/quick.yaml": f"sizes: 64\n{comment}"})
    folder = saved("--config-dir=conf", "sweep=quick")
    shutil.rmtree(folder / "made_from/sweep", ignore_errors=True)
    assert "sweep/quick.yaml is missing" in call("rerun", folder, "--cfg", "job").err
    assert jobs_of_rerun(call, folder, "--config-dir=conf") == first_jobs(folder)
    assert jobs_of_rerun(call, folder, "sweep=latency")


@pytest.mark.parametrize("place", ["${hydra:runtime.cwd}", "${oc.env:PROJECT}"])
@pytest.mark.long
def test_a_path_that_follows_the_machine_finds_its_copy(
    call, saved, project, tmp_path, monkeypatch, place
):
    project({"mine.yaml": f"expect: {place}/rules.yaml", "rules.yaml": "- max: {time_s: 1}"})
    project({"other/rules.yaml": "- max: {time_s: 2}"})
    monkeypatch.setenv("PROJECT", str(tmp_path))
    folder = saved("+experiment=mine.yaml")
    monkeypatch.setenv("PROJECT", str(tmp_path / "other"))
    monkeypatch.chdir(tmp_path / "other")
    assert jobs_of_rerun(call, folder)[0]["expect"] == [{"max": {"time_s": 1}}]
    typed = f"expect={tmp_path}/other/rules.yaml"
    assert jobs_of_rerun(call, folder, typed)[0]["expect"] == [{"max": {"time_s": 2}}]


def test_a_key_that_is_taken_back_twice_stays_out(call, saved, project):
    project({"mine.yaml": "dtype: int32"})
    folder = saved("+experiment=mine.yaml", "~dtype")
    assert jobs_of_rerun(call, folder, "~dtype")[0]["dtype"] == "float32"


@pytest.mark.parametrize("name", ["recipe.json", "my preset é.yaml", os.fsdecode(b"caf\xe9.yaml")])
@pytest.mark.long
def test_a_preset_may_have_any_name(call, saved, project, name):
    project({name: '{"sizes": 64}'})
    assert jobs_of_rerun(call, saved(f"+experiment={name}"))[0]["sizes"] == [64]


def test_a_module_that_two_files_load_by_name_serves_both(call, saved, project):
    loads = "import importlib\nimportlib.import_module('plug' + 'in')\n"
    project({"alg/one.py": loads + STAR, "alg/two.py": loads + STAR, "alg/plugin.py": ""})
    folder = saved("code=alg", "strategy=one,two")
    assert jobs_of_rerun(call, folder, "strategy=two")


def test_a_module_that_a_function_loads_by_name_is_kept(saved, project):
    late = "import importlib\ndef later():\n    importlib.import_module('kernels.fast')\n"
    project({"alg/star.py": late + STAR, "alg/kernels/fast.py": ""})
    assert "code/kernels/fast.py" in recipe.read(saved("strategy=alg/star.py")).sha256


def test_saved_modules_run_from_their_text_and_leave_the_folder_as_it_was(
    call, saved, project, tmp_path, monkeypatch
):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    project({"alg/star.py": f"import lib.ranks, helpers\n{STAR}", "alg/lib/ranks.py": ""})
    project({"alg/helpers.py": "", "earlier.py": "raise SystemExit('an earlier version')"})
    folder = saved("strategy=alg/star.py")
    py_compile.compile(
        str(tmp_path / "earlier.py"),
        cache_from_source(folder / "made_from/code/lib/ranks.py"),
        invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
    )
    before = sorted(folder.rglob("*"))
    assert jobs_of_rerun(call, folder)
    assert sorted(folder.rglob("*")) == before


def test_a_dry_run_lists_each_file_that_can_be_imported(
    call, saved, project, tmp_path, monkeypatch
):
    optional = "try:\n    import faster\nexcept ImportError:\n    pass\n"
    project({"alg/star.py": f"import lib.ranks\n{optional}{STAR}", "alg/lib/ranks.py": ""})
    folder = saved("strategy=alg/star.py")
    project({"first/made_from/code/lib/__init__.py": "", "here/faster.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "here")
    listed = call("rerun", folder, "--dry-run").out
    for file in ("code/lib/ranks.py", "code/lib/__init__.py", "here/faster.py"):
        assert file in listed


def test_a_module_that_was_left_out_can_be_put_there(call, saved, project):
    project({"alg/star.py": f"import settings\n{STAR}"})
    project({"alg/settings.py": 'HF_TOKEN = "abcd1234efgh"'})
    folder = saved("strategy=alg/star.py")
    assert "No module named 'settings'" in call("rerun", folder, "--cfg", "job").err
    project({"first/made_from/code/settings.py": ""})
    assert jobs_of_rerun(call, folder)


def test_no_other_module_stands_in_for_a_lost_copy(call, saved, project, tmp_path, monkeypatch):
    project({"alg/star.py": f"import helpers\n{STAR}", "alg/helpers.py": ""})
    folder = saved("strategy=alg/star.py")
    (folder / "made_from/code/helpers.py").unlink()
    monkeypatch.syspath_prepend(tmp_path / "alg")
    assert "no whole copy of strategy=star" in call("rerun", folder, "--cfg", "job").err


def test_code_that_replaces_nothing_is_refused(call, saved, project):
    project({"alg/star.py": STAR, "new/star_v2.py": STAR})
    folder = saved("strategy=alg/star.py")
    assert "the saved star.py would run" in call("rerun", folder, "code=new", "--cfg", "job").err
    assert jobs_of_rerun(call, folder, "code=new", "strategy=star,star_v2")


@pytest.mark.long
def test_a_helper_that_imports_reduce_hides_no_strategy(run, project):
    project({"alg/star.py": STAR, "alg/tree.py": "from functools import reduce"})
    result = run("code=alg", "strategy=tree", "sizes=64")
    assert result.ok_rows() and "code does not apply to anything in this run" in result.out


def test_other_line_ends_are_no_edit(call, saved, project):
    project({"star.py": STAR, "mine.yaml": "sizes: 64\n"})
    folder = saved("+experiment=mine.yaml", "strategy=star.py")
    for copy in (folder / "made_from").rglob("*.*"):
        copy.write_text(copy.read_text(), encoding="utf-8-sig", newline="\r\n")
    listed = call("rerun", folder, "--dry-run").out
    assert "star.py" in listed and "edited" not in listed and "differs" not in listed
    assert jobs_of_rerun(call, folder) == first_jobs(folder)


def test_a_dry_run_lists_an_entry_point_that_hides_a_shipped_strategy(call, saved, monkeypatch):
    folder = saved("strategy=ring")
    installed = {"strategies": {"ring": ["theirs.ring"]}}
    monkeypatch.setattr(code, "entry_points", lambda group: installed.get(group, {}))
    listed = call("rerun", folder, "--dry-run").out
    assert "strategy=ring: the installed module theirs.ring" in listed


def test_a_notebook_runs_the_module_that_its_folder_gets(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project({"star.py": f"from outer import VERSION\n{STAR}", "outer.py": "from inner import *"})
    with in_process.users_modules_forgotten(tmp_path):
        for version in (1, 22):
            project({"inner.py": f"VERSION = {version}"})
            source = Request.of(["strategy=star.py"]).composition.jobs[0].code["strategy"]
            assert [module.name for module in source.imported_modules()] == ["inner", "outer"]
            assert version == source.load().VERSION


def test_a_glob_keeps_what_it_matched(call, saved, project):
    project({"experiments/my_a.yaml": "sizes: 64"})
    folder = saved("+experiment=glob(my_*)")
    project({"experiments/my_b.yaml": "sizes: 128"})
    assert jobs_of_rerun(call, folder) == first_jobs(folder)


def test_each_file_gets_the_module_beside_it(call, saved, project):
    for version in ("old", "new"):
        text = f"import helpers\nassert helpers.VERSION == '{version}'\n{STAR}"
        project({f"{version}/{version}.py": text, f"{version}/helpers.py": f"VERSION='{version}'"})
    assert len(jobs_of_rerun(call, saved("strategy=old/old.py,new/new.py"))) == 2


@pytest.mark.parametrize(
    "line",
    [
        'API_KEY: str = "abcd1234efgh"',
        'os.environ.setdefault("WANDB_API_KEY", "abcd1234efgh")',
        'token = os.getenv("HF_TOKEN", "abcd1234efgh")',
        'dbPassword = "abcd1234efgh"',
        'SECRET = b"abcd1234efgh"',
        'secret_key = "abcd1234efgh"',
        'aws_secret_access_key="abcd1234efgh"',
        'wandb.login(key="0123456789abcdef0123456789abcdef01234567")',
        'headers = {"Authorization": "Bearer abcd1234efgh"}',
        "# password: abcd1234efgh",
    ],
)
def test_secrets_as_people_write_them(line):
    assert secrets.is_in_file(line)


@pytest.mark.parametrize(
    "line",
    [
        "def login(token: Optional[str], password: SecretString): ...",
        'names = ("HF_TOKEN", "WANDB_API_KEY")',
        'token = os.environ.get("HF_TOKEN", "")',
        "login(token=args.hf_token)",
        'pad_token = "<|endoftext|>"',
    ],
)
def test_code_that_only_speaks_of_secrets(line):
    assert not secrets.is_in_file(line)
