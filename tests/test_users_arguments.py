"""What users' code is told: the message's size, virtual nodes, and an operation's arguments."""

import pytest

import runner
from runner import UsageError
from runner.analysis.prediction.series import series_in
from runner.analysis.table.caveats import caveats
from runner.schedules.strategy import unpack
from tests.helpers.machines import machine
from tests.helpers.support import EXAMPLES, column, plan

FOLDED = f"strategy={EXAMPLES}/folded.py"
TILED = """
import torch
from runner.operation import Case
def prepare(point, context, tile=64, weights=(1, 2)):
    assert isinstance(weights, tuple)
    buffer = torch.empty(point.size_bytes, dtype=torch.uint8)
    return Case(lambda: buffer.fill_(7), point.size_bytes, check=lambda: int(tile == 13))
"""


def points(*arguments, **options):
    return list(plan(*arguments, machine=machine(), **options).points.values())


def test_a_strategy_that_asks_for_the_size_has_a_schedule_for_each():
    none, small, large = points(FOLDED, "gpus=6", "sizes=[2,65536,65540]")
    assert none.refused and (small.schedule.steps, large.schedule.steps) == (1, 6)
    assert large.strategy_params == "small=65536"


def test_a_schedule_that_is_wrong_at_one_size_is_refused_with_that_size(write, tmp_path):
    source = (EXAMPLES / "folded.py").read_text().replace("Schedule([unfold]),", "")
    with pytest.raises(UsageError, match="for 3 ranks at 1 MiB with small=65536 is wrong"):
        points(f"strategy={tmp_path / write('mine.py', source)}", "gpus=3", "sizes=[4KiB,1MiB]")


@pytest.mark.parametrize(
    "parameter, given", [("size_bytes=4", ()), ("size_bytes", ["strategy.size_bytes=4"])]
)
def test_size_bytes_with_a_value_is_an_ordinary_argument(write, tmp_path, parameter, given):
    source = (EXAMPLES / "folded.py").read_text().replace("size_bytes,", f"{parameter},")
    (point,) = points(f"strategy={tmp_path / write('mine.py', source)}", "sizes=1MiB", *given)
    assert (point.strategy_params, point.schedule.steps) == ("size_bytes=4 small=65536", 1)


def test_virtual_nodes_reach_only_the_strategies_that_ask_for_nodes():
    every = points("strategy=ring,hierarchical", "gpus=6", "nodes=1,2,4", "sizes=1MiB")
    ring, whole, halves, quarters = every
    assert [point.virtual_nodes for point in every] == [None, None, 2, 4]
    steps = [len(unpack(point.schedule.data).steps) for point in (ring, whole, halves)]
    assert steps == [10, 10, 6]
    assert quarters.refused and "does not divide 6 ranks" in quarters.reason
    assert plan("nodes=2", "gpus=4", machine=machine()).unused(["nodes"]) == ["nodes"]


def test_rows_of_virtual_nodes_are_of_one_host_and_predict_nothing(run):
    result = run("strategy=hierarchical", "gpus=4", "nodes=2", "sizes=[64,4KiB]")
    rows = result.ok_rows()
    assert {(row["hosts"], row["virtual_nodes"]) for row in rows} == {("1", "2")}
    assert "2 virtual nodes" in result.out and "no network is measured" in rows[0]["reason"]
    table = runner.load(result.folder)
    assert series_in(table) == [] and len(series_in(table.assign(virtual_nodes=None))) == 1
    assert any("virtual nodes" in note for note in caveats(table))


@pytest.mark.long
def test_an_operations_arguments_are_swept_recorded_resumed_and_compared(run, write):
    common = f"operation={write('tiled.py', TILED)},{EXAMPLES}/fill.py", "sizes=64", "resume=true"
    first = run(*common, "operation.tile=32")
    assert column(first.ok_rows(), "operation_params") == ["tile=32 weights=[1,2]", ""]
    assert "tiled (tile=32 weights=[1,2])" in first.out
    resumed = run(*common, "operation.tile=32,13")
    assert "2 rows kept, 1 to measure" in resumed.out
    assert column(resumed.rows, "status") == ["ok", "ok", "wrong"]
    assert run(*common, "operation.tile=8").code == 2
    assert run(*common, "operation.tile=8", "out=other").code == 0
    compared = runner.compare("out", "other").set_index("operation_params")["verdict"]
    assert compared["tile=32 weights=[1,2]"] == "only_base"
    assert compared["tile=8 weights=[1,2]"] == "only_new"


@pytest.mark.parametrize(
    "text", ["operation.tile: 8", "operation: {tile: 8}", "sweeper: {params: {operation.tile: 8}}"]
)
def test_a_preset_gives_an_operation_its_arguments(config, write, text):
    preset = f"+experiment={write('p.yaml', text)}"
    resolved = config(preset, f"operation={write('tiled.py', TILED)}")
    assert resolved["operation_params"] == {"tile": 8}
    assert config(preset, "operation=all_gather")["operation"] == "all_gather"


@pytest.mark.parametrize(
    "arguments, message",
    [
        (
            "operation=tiled.py operation.tlie=2",
            "operation.tlie is not a keyword argument of",
        ),
        ("operation.tile=2", "not a keyword argument of all_reduce. It takes none"),
        ("operation=needy.py", "needy needs operation.tile=VALUE"),
    ],
)
def test_a_wrong_or_missing_argument_is_refused(call, write, arguments, message):
    write("tiled.py", TILED)
    write("needy.py", TILED.replace("tile=64", "tile"))
    result = call(*arguments.split())
    assert (result.code, message in result.err) == (2, True), result.err
