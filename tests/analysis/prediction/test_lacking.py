"""`predict` sweeps arguments as a run does, and its commands supply the runs that it lacks."""

import hashlib
import shlex
from pathlib import Path

import pytest

import runner
from runner.config.compose import Composition
from runner.model.axes import tag_cells
from runner.model.errors import InputWarning
from runner.results import recipe
from runner.schedules.strategy import Strategy, describe
from tests.helpers import traces
from tests.helpers.support import EXAMPLES, column, made_up, save
from tests.helpers.textbook import links, ring, runs, tree
from tests.helpers.traces import call as collective

TWO_LEVEL = EXAMPLES / "two_level.py"


@pytest.fixture(autouse=True)
def without_reports(monkeypatch):
    monkeypatch.setattr("runner.cli.predict.conclude", lambda *_, **__: None)


def pretend_to_run(command):
    """Compose a pasted command as a run does, and save the rows that a cluster would give."""
    _, nodes, each, _, _, _, *overrides = shlex.split(command)
    nodes, each = int(nodes.removeprefix("-N")), int(each.partition("=")[2])
    rows = []
    for job in Composition(overrides).jobs:
        hosts, ranks = {"node": (1, each), "rail": (nodes, nodes)}.get(
            job.group, (nodes, nodes * each)
        )
        columns = {
            "experiment": job.experiment,
            "operation": job.operation,
            "strategy": job.strategy["name"].replace("auto", "library"),
            "group": None if job.group == "all" else job.group,
            "dtype": None if job.dtype == "float32" else job.dtype,
            "timing": job.timing.name,
            "library_env": " ".join(f"{name}={value}" for name, value in job.env.items()) or None,
        }
        if "strategy" in job.code:
            used = Strategy(job.code["strategy"]).arguments(job.operation, job.strategy_arguments)
            columns["strategy_params"] = describe(used) or None
        columns |= tag_cells(job.tags)
        rows += [
            made_up(size, tree(hosts, size), hosts=hosts, ranks=ranks, **columns)
            for size in job.sizes
        ]
    save(Path(job.out), rows)


def small(rows):
    return [row for row in rows if 1 << 10 <= row["size_bytes"] <= 1 << 20]


SETTINGS = {"dtype": "float16", "timing": "call", "library_env": "NCCL_ALGO=Ring,Tree"}
CASES = {
    "one count": (runs(tree, (1, 2)), ""),
    "its settings": (runs(tree, (4,), tag_rack="a b", **SETTINGS), ""),
    "one series of two": (runs(tree) + runs(ring, (2,), operation="all_gather"), ""),
    "a collective": (runs(tree), "--operation=all_reduce,all_gather"),
    "other ranks on a node": (runs(tree), "--ranks-per-node=2"),
    "only one machine": (runs(tree, (1,), executor="local") + runs(tree, (1,), 4), ""),
    "fewer nodes": (runs(tree, (4, 8)), "--nodes=6"),
    "links": (runs(tree), "--strategy=tree,library"),
    "links in a node": (runs(tree, (2,), operation="sendrecv", strategy="ring"), "--strategy=tree"),
    "tests of a sweep": (links(), f"--nodes=4 --strategy={TWO_LEVEL} strategy.group=2,16"),
    "sizes": (small(runs(tree)), "--sizes=64,1GiB"),
    "sizes of the links": (small(links()), "--strategy=tree --sizes=1GiB"),
}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_after_the_named_runs_nothing_is_lacking(call, tmp_path, case):
    rows, arguments = CASES[case]
    if "--nodes" not in arguments:
        arguments += " --nodes=8,16"
    first = call("predict", save(tmp_path / "runs", rows), *arguments.split())
    *commands, again = [line for line in first.err.splitlines() if "python -m runner" in line]
    assert commands
    for command in commands:
        pretend_to_run(command)
    second = call(*shlex.split(again)[3:], "--out=out")
    assert second.code == 0 and "lacking" not in second.err, second.err
    assert set(column(second.rows, "extrapolated_from_bytes")) == {""}
    assert "" not in column(second.rows, "backtest_error")


def test_after_the_named_runs_a_whole_job_is_predicted(call, tmp_path):
    step = [collective("allreduce", 1 << 18, range(16)), collective("broadcast", 4096, range(16))]
    path = traces.write(tmp_path / "job.json", step, world=16)
    first = call("predict", save(tmp_path / "runs", runs(tree)), "--nodes=64", "--trace", path)
    *commands, again = [line for line in first.err.splitlines() if "python -m runner" in line]
    for command in commands:
        pretend_to_run(command)
    second = call(*shlex.split(again)[3:], "--out=out")
    assert [row["status"] for row in second.rows if row["occurrences"]] == ["ok", "ok"]


@pytest.mark.long
def test_the_page_names_the_lacking_runs_too(call, tmp_path):
    rows = runs(tree) + runs(ring, (2,), operation="all_gather")
    result = call("predict", save(tmp_path / "runs", rows), "--nodes=16", "--out=out")
    findings = runner.report(result.folder)["findings"]
    (command,) = [each["advice"] for each in findings if each["code"] == "prediction_lacks_runs"]
    assert f"\n{command}\n" in result.err and "operation=all_gather" in command


def test_arguments_are_swept_and_a_strategy_without_them_is_predicted_once(call, tmp_path):
    folder = save(tmp_path / "runs", links())
    strategies = f"--strategy=ring,hierarchical,{TWO_LEVEL}"
    sweeps = "strategy.group=2,16", "strategy.between=ring,tree"
    result = call("predict", folder, "--nodes=4", "--sizes=1MiB", strategies, *sweeps, "--out=out")
    assert column(result.rows, "strategy_params") == [
        *("", "group=2", "group=16"),
        *("between=ring group=2", "between=tree group=2"),
        *("between=ring group=16", "between=tree group=16"),
    ]
    with pytest.warns(InputWarning, match="runs are lacking"):
        table = runner.predict(
            folder,
            nodes=4,
            sizes="1MiB",
            strategy="hierarchical",
            arguments={"group": [2, 16]},
            report=False,
        )
    assert list(table["time_s"]) == [float(row["time_s"]) for row in result.rows[1:3]]
    assert table["time_s"].is_unique


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("strategy.group=", "has no value"),
        ("strategy.grop=2,4", "takes group=VALUE"),
        ("strategy.group=interval(1,4)", "takes no interval"),
        ("strategy.group=range(1,1000000)", "combinations"),
    ],
)
def test_a_bad_sweep_is_refused(call, tmp_path, setting, cause):
    folder = save(tmp_path / "runs", links())
    result = call("predict", folder, "--nodes=4", "--strategy=hierarchical", setting)
    assert result.code == 2 and cause in result.err


MINE = b"""from pathlib import Path
from runner.schedule import Phase
Path("ran").touch()
def all_reduce(n):
    return [Phase("all_reduce", [range(n)], "tree")]
"""


def with_saved_code(folder, name, measured_with=MINE):
    digest = {f"strategy_{name}_sha256": hashlib.sha256(measured_with).hexdigest()}
    save(folder, links(shared_card=True) + runs(tree, (2, 4), strategy=name), **digest)
    kept = recipe.KeptCode("strategy", name, copy=f"code/{name}.py")
    recipe.write(folder, recipe.Recipe([], code=[kept]), {kept.copy: MINE})
    return folder


def test_a_folders_code_runs_only_when_it_is_named(call, tmp_path):
    asked = "predict", with_saved_code(tmp_path / "runs", "mine"), "--nodes=8", "--sizes=1MiB"
    assert "add --strategy mine" in call(*asked).err and not (tmp_path / "ran").exists()
    result = call(*asked, "--strategy=mine,tree", "--out=out")
    assert "running the saved code of mine" in result.err
    mine, shipped = column(result.rows, "time_s")
    assert mine == shipped


@pytest.mark.parametrize(
    ("name", "measured_with", "cause"),
    [("ring", MINE, "hides busbench's own"), ("mine", b"other", "is not the code")],
    ids=["hiding", "edited"],
)
def test_saved_code_that_may_not_be_meant_needs_its_path(
    call, tmp_path, name, measured_with, cause
):
    folder = with_saved_code(tmp_path / "runs", name, measured_with)
    asked = "predict", folder, "--nodes=8", "--sizes=1MiB", f"--strategy={name}"
    result = call(*asked)
    assert result.code == 2 and cause in result.err and not (tmp_path / "ran").exists()
    assert call(*asked, f"code={folder / 'made_from' / 'code'}").code == 0
