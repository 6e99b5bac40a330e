"""Sweeps through Hydra's real launchers and Optuna."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import closing
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
import yaml

from runner.analysis.table.machines import machines_of
from runner.engine.folder import merging
from runner.engine.hydra_sweep import sweep as hydra_sweep
from runner.engine.hydra_sweep.kept_pool import KEPT_POOL
from runner.harness.supervisor import rows as outcomes
from runner.harness.supervisor.pool import Pool
from runner.results import saved
from runner.results.folder import Folder
from tests.helpers import slurm
from tests.helpers.machines import machine
from tests.helpers.support import (
    BRIEFLY,
    COMMAND,
    EXAMPLES,
    column,
    environment,
    plan,
    read_rows,
    save,
    wait_until,
)

LOGGED = """
import os, time
from runner.operation import Case
KEYS = ["streams"]
def prepare(point, context):
    def call():
        start = time.time()
        time.sleep(0.5)
        with open(os.environ["CALLS"], "a") as log:
            print(point.streams, start, time.time(), file=log)
    if (point.streams, point.size_bytes) == (int(os.environ.get("FATAL", 0)), 2):
        import psutil
        time.sleep(3)  # for the first point's row to be written
        psutil.Process().parent().parent().kill()  # the job's supervisor
    return Case(call, 1, check=int)
"""


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as folder, slurm.cluster(Path(folder)) as prefix:
        yield prefix


@pytest.fixture
def launched(request, run):
    def start(launcher, *arguments, **options):
        prefix = request.getfixturevalue("cluster") if launcher == "submitit_slurm" else ()
        cores = ["hydra.launcher.cpus_per_task=2"] if prefix else []
        return run(f"hydra/launcher={launcher}", *cores, *arguments, prefix=prefix, **options)

    return start


@pytest.fixture
def refused(call):
    """The message for a command that is refused before any job starts, so needs no process."""

    def message(launcher, *arguments):
        result = call(*BRIEFLY, "out=out", f"hydra/launcher={launcher}", *arguments)
        assert result.code == 2, result.out
        return result.err

    return message


def long(*values):
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


@pytest.mark.parametrize("launcher", long("joblib", "submitit_local", "submitit_slurm"))
@pytest.mark.figure_files
def test_a_sweep_ends_in_the_same_table_and_report_though_a_job_fails(
    launched, run, write, launcher
):
    write(
        "mine.yaml",
        "sizes: [1KiB, 4KiB]\ngpus: 4\ntags: {part: '${device.name}'}\nparts:\n"
        "  - {device: cuda, strategy: tree}\n"
        "  - {device: cpu, sweeper: {params: {strategy.group: '2,4'}}}\n",
    )
    sweep = "+experiment=mine.yaml", "report=true"
    result = launched(launcher, *sweep, f"strategy=ring,{EXAMPLES}/two_level.py")
    assert result.code == 1, result.out + result.err
    measured, failed = result.rows[:6], result.rows[6:]
    assert [(row["strategy"], row["status"], row["tag_part"]) for row in failed[:1]] == [
        ("ring", "error", "cuda")
    ]
    assert len(failed) == 2 and all("device=cuda needs a GPU" in row["reason"] for row in failed)
    assert {"speedup.png", "time.png"} <= {
        path.name for path in (result.folder / "figures").iterdir()
    }
    assert (
        "placement cpu" in result.out
        and "needs a GPU" in (result.folder / "report.html").read_text()
    )
    assert len(read_rows(result.folder, "samples.csv")) == 6 * 2
    hosts = {
        job["host"] for job in json.loads((result.folder / "environment.json").read_text())["jobs"]
    }
    assert (len(hosts) > 1 and hosts <= {*slurm.NODES}) == (launcher == "submitit_slurm")
    assert set(column(result.rows, "measured_on")) == hosts
    # The same points as without a launcher: resuming here finds nothing left to measure.
    again = run(sweep[0], f"strategy=ring,{EXAMPLES}/two_level.py", "device=cpu", "resume=true")
    assert again.ok_rows() == measured


@pytest.mark.parametrize("launcher", long("joblib", "submitit_local", "submitit_slurm"))
def test_jobs_take_turns_and_one_that_is_killed_costs_only_its_missing_rows(
    launched, refused, write, tmp_path, launcher
):
    sweep = f"operation={write('logged.py', LOGGED)}", "sizes=[1,2]", "streams=1,2,3"
    variables = {"CALLS": str(tmp_path / "calls")}
    if launcher != "submitit_slurm":  # without accounting, submitit never learns of a killed job
        result = launched(launcher, *sweep, env=variables | {"FATAL": "1"})
        statuses = {(row["streams"], row["requested_bytes"]): row["status"] for row in result.rows}
        assert (result.code, statuses.pop(("1", "2"))) == (1, "error"), result.out
        assert list(statuses.values()) == ["ok"] * 5
    result = launched(launcher, *sweep, "resume=true", env=variables)
    assert len(result.ok_rows()) == 6
    calls = sorted(
        tuple(map(float, line.split()[1:]))
        for line in (tmp_path / "calls").read_text().splitlines()
    )
    assert len(calls) == 6 * 4  # two checked and two timed calls, and no point twice
    assert all(first[1] <= second[0] for first, second in pairwise(calls))
    assert "it had timing.name=steady" in refused(launcher, *sweep, "timing=call", "resume=true")


@pytest.mark.parametrize("launcher", long("joblib", "submitit_local"))
def test_ctrl_c_ends_the_jobs_and_keeps_their_rows(write, tmp_path, launcher):
    sweep = f"operation={write('logged.py', LOGGED)}", "sizes=1..1GiB", "streams=1,2"
    command = [*COMMAND, *BRIEFLY, *sweep, f"hydra/launcher={launcher}", "out=out"]
    calls = tmp_path / "calls"
    with subprocess.Popen(command, cwd=tmp_path, env=environment({"CALLS": str(calls)})) as process:
        wait_until(lambda: calls.exists() and calls.read_text().count("\n") > 5, 200)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
    assert (process.returncode, set(column(read_rows(tmp_path / "out"), "status"))) == (130, {"ok"})
    _, alive = psutil.wait_procs(children, timeout=20)
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
@pytest.mark.long
def test_optuna_maximises_a_rate_and_passes_over_what_cannot_run(launched, refused, launcher):
    search = "hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "objective=busbw_gb_s"
    result = launched(
        launcher, *search, "strategy=hierarchical", "strategy.group=1,2,3", "gpus=4", "sizes=4KiB"
    )
    rates = {row["strategy_params"]: row["busbw_gb_s"] for row in result.rows}
    assert (result.code, len(result.rows), rates.pop("group=3")) == (0, 3, ""), (
        result.out + result.err
    )
    best = max(rates, key=lambda name: float(rates[name]))
    found = yaml.safe_load((result.folder / "optimization_results.yaml").read_text())
    assert found["best_value"] == pytest.approx(float(rates[best]))
    assert f"with strategy.{best}" in result.out
    other = "strategy=hierarchical", "strategy.group=1,2", "resume=true"
    assert "it had gpus=4" in refused(launcher, *search, *other)


@pytest.mark.long
def test_a_grid_whose_last_trial_fails_reaches_its_end(launched):
    search = "hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "objective=time_s", "sizes=4KiB"
    result = launched("basic", *search, "strategy=hierarchical", "strategy.group=2,3", "gpus=5")
    assert (result.code, "no trial had time_s" in result.out) == (1, True), result.out


@pytest.mark.long
def test_resuming_collects_the_rows_of_jobs_that_outlived_the_command(run, write, tmp_path):
    sweep = f"operation={write('logged.py', LOGGED)}", "sizes=[1,2]"
    command = [*COMMAND, *BRIEFLY, *sweep, "hydra/launcher=submitit_local", "out=out"]
    calls = tmp_path / "calls"
    variables = {"CALLS": str(calls)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment(variables)) as process:
        wait_until(calls.exists, 200)
        (job,) = psutil.Process(process.pid).children()
        process.kill()
    wait_until(lambda: not job.is_running() or job.status() == psutil.STATUS_ZOMBIE)
    assert read_rows(tmp_path / "out") == []
    assert len(run(*sweep, "resume=true", env=variables).ok_rows()) == 2
    assert calls.read_text().count("\n") == 2 * 4


def test_slurm_that_is_not_there_is_refused(refused, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    assert "no sbatch" in refused("submitit_slurm") and not (tmp_path / "out").exists()


def test_jobs_in_one_process_share_a_pool_unless_their_variables_differ(monkeypatch):
    monkeypatch.setattr(Pool, "stop", lambda pool: None)  # it would start a zygote
    pools = []
    for value in "aab":
        monkeypatch.setenv("NCCL_ALGO", value)
        with KEPT_POOL.for_one_job() as pool:
            pools.append(pool)
    assert pools[0] is pools[1] is not pools[2]


@pytest.mark.long
def test_a_launchers_setting_follows_a_swept_key_and_failed_points_are_shown(launched, write):
    write("broken.py", "def prepare(point, context): 1 / 0")
    sweep = "operation=all_reduce,broken.py", "gpus=2,3", "sizes=64", "tags.n=${hydra:job.num}"
    result = launched("submitit_slurm", *sweep, "hydra.launcher.name=ranks-${gpus}")
    scripts = "".join(path.read_text() for path in result.folder.glob(".submitit/*/*.sh"))
    assert "--job-name=ranks-2" in scripts and "--job-name=ranks-3" in scripts
    assert [(row["ranks"], row["tag_n"]) for row in result.rows] == list(
        zip("2323", "0123", strict=True)
    )
    assert (result.code, result.out.count("ZeroDivisionError")) == (1, 2)


def test_a_job_that_began_as_another_died_is_launched_again(tmp_path):
    jobs = [["next"], ["ended"], ["waiting"], ["died"]]
    for moment, name in enumerate(["ended", "died", "next"]):
        path = merging.job_folder(tmp_path, [name])
        path.mkdir(parents=True)
        merging.JobRecord(0, [name], name, "host", ended=name == "ended").save(path)
        os.utime(path / "job.json", (moment, moment))
    assert merging.finished_or_crashed(tmp_path, jobs) == [["ended"], ["died"]]


def test_each_row_keeps_the_node_of_its_job_and_a_job_that_never_began_has_none(tmp_path):
    def launch(number, node, failure=None):
        path = merging.job_folder(tmp_path, [str(number)])
        (point,) = plan(f"sizes={number}KiB", machine=machine(2, host=node)).points.values()
        record = merging.JobRecord(number, [], "job", node, failure=failure, ended=True)
        record.planned = [point.columns() | {"point": point.id}]
        record.machine = asdict(machine(2, host=node)) if node else {}
        save(path, [] if failure else [outcomes.unmeasured(point, "wrong", "").row])
        record.save(path)

    save(tmp_path, [])
    for jobs in ([(1, "a")], [(2, "b"), (3, "c", "killed"), (4, "", "never began")]):
        for job in jobs:
            launch(*job)
        with closing(Folder(tmp_path)) as folder:
            earlier = saved.companion(tmp_path / "environment.json")
            hydra_sweep._record_jobs(folder, earlier, merging.merge(folder))
    results = saved.load([tmp_path])
    assert list(results.located[saved.NODES].fillna("")) == ["a", "b", "c", ""]
    assert [list(nodes) for nodes in machines_of(results).values()] == [["a", "b", "c"]]
