"""overwrite=true replaces an experiment's last run, and nothing else."""

import json
import threading
from pathlib import Path

import pytest

import runner
from runner.commands.check import judge_folder
from runner.engine import run as engine
from runner.engine.measure.progress import Observer
from runner.engine.measure.request import Request
from runner.model.errors import UsageError
from runner.results import folder as files
from tests.helpers import made_up_cluster
from tests.helpers.support import BRIEFLY, read_rows, wait_until

COPY = ("operation=host_to_device", "sizes=256MiB")


def pool():
    return made_up_cluster.MadeUpPool(made_up_cluster.nodes(1, gpus=2))


def made(out, *overrides):
    return made_up_cluster.run(out, made_up_cluster.nodes(1, gpus=2), *COPY, *overrides)


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def test_each_node_keeps_one_folder_in_a_shared_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for node in ("gpu-1", "gpu-2", "gpu-1"):
        monkeypatch.setenv("SLURMD_NODENAME", node)
        (finished,) = engine.run(Request.of([*COPY, "overwrite=true"]), pool(), Observer())
        assert len(read_rows(finished.folder)) == 2
    assert sorted(path.name for path in Path("outputs").iterdir()) == [
        "custom_gpu-1",
        "custom_gpu-2",
    ]


@pytest.mark.long
def test_a_later_report_goes_with_its_run_and_the_users_files_stay(tmp_path):
    out = made(tmp_path / "out", "overwrite=true", "verdict=true")
    runner.report(out)
    mine = {"notes.txt", "figures/mine.svg"}
    for name in mine:
        (out / name).write_text("mine")
    assert {"check.json", "report.html", "tables/results.md"} < contents(out).keys()
    made(out, "overwrite=true")
    fresh = made(tmp_path / "fresh", "overwrite=true")
    assert contents(out).keys() == contents(fresh).keys() | mine
    assert not (out / "tables").exists()


def test_a_run_that_is_refused_leaves_no_verdict_and_does_not_block_the_next(tmp_path):
    judge_folder(made(tmp_path, "overwrite=true", "verdict=true"))
    with pytest.raises(UsageError, match="needs a GPU for each"):
        made(tmp_path, "overwrite=true", "gpus=8", "device=cuda")
    assert contents(tmp_path).keys() == {"config.yaml", ".busbench-files"}
    assert len(read_rows(made(tmp_path, "overwrite=true"))) == 2


@pytest.mark.parametrize(
    ("earlier", "message"),
    [
        ([[]], "had that key too"),
        ([[], ["overwrite=true", "resume=true"]], "had that key too"),
        ([["overwrite=true"], ["resume=true"]], "had that key too"),
        ([["overwrite=true", "+experiment=p2p"]], "holds a run of p2p"),
    ],
)
def test_another_kind_of_run_is_never_replaced(tmp_path, earlier, message):
    for overrides in earlier:
        made(tmp_path, *overrides)
    before = contents(tmp_path)
    with pytest.raises(UsageError, match=message):
        made(tmp_path, "overwrite=true")
    assert contents(tmp_path) == before


def test_resume_keeps_the_rows(tmp_path):
    rows = read_rows(made(tmp_path, "overwrite=true"))
    assert read_rows(made(tmp_path, "overwrite=true", "resume=true")) == rows


def test_nothing_is_removed_through_a_link(tmp_path):
    out = made(tmp_path / "out", "overwrite=true")
    (out / "figures").mkdir()
    files.replace(out / "figures" / "kept.svg", b"")
    (out / "figures").rename(tmp_path / "paper")
    (out / "figures").symlink_to(tmp_path / "paper")
    made(out, "overwrite=true")
    assert (tmp_path / "paper" / "kept.svg").exists()


def test_a_second_run_waits_until_the_first_has_its_verdict(tmp_path):
    request = Request.of([*COPY, "overwrite=true", f"out={tmp_path}"])
    said, ended = [], []
    observer = Observer()
    observer.message = said.append
    second = threading.Thread(
        target=lambda: ended.extend(engine.run(request, pool(), observer)), daemon=True
    )
    for _ in engine.run(request, pool(), Observer()):
        second.start()
        assert "waiting" in wait_until(lambda: said)[0]
        files.replace(tmp_path / "check.json", b"{}")
        assert len(read_rows(tmp_path)) == 2 and len(said) == 1
    second.join(60)
    assert ended[0].statuses == {"ok": 2} and not (tmp_path / "check.json").exists()


def test_a_hydra_launcher_is_refused(call):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    result = call("+experiment=health", "hydra/launcher=joblib")
    assert result.code == 2 and "overwrite=false" in result.err


@pytest.mark.long
def test_the_health_preset_runs_twice_on_the_cpu(call):
    for limit, code, verdict in ((10, 0, "pass"), (1e-12, 1, "fail")):
        rules = f"expect=[{{max: {{time_s: {limit}}}}}]"
        result = call("+experiment=health", *BRIEFLY, "sizes=64KiB", rules)
        (folder,) = Path("outputs").iterdir()
        assert result.code == code, result.out + result.err
        assert json.loads((folder / "check.json").read_text())["verdict"] == verdict


def test_among_other_presets_the_health_check_replaces_nothing_and_keeps_their_report(config):
    assert config("+experiment=health")["overwrite"]
    together = config("+experiment=health,ring")
    assert (together["overwrite"], together["report"]) == (False, True)
