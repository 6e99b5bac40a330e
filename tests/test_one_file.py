"""In a copy of the source: an axis or a measure is one declaration, and all else is one file."""

import shutil

import pytest

from tests.helpers.support import BRIEFLY, EXAMPLES, ROOT, busbench, column, read_rows

AXIS = '    Axis("batch", int, "", label="batch {}", key=Key(None, "made up"), common=True),\n'
MEASURE = '    _time("wait_s", "wait", "Wait", "waited"),\n'
FILES = {
    "analysis/health/waits.py": """
from runner.analysis.findings.finding import Finding, Level
class Wait(Finding):
    code, level, heading = "wait", Level.WARNING, "Waits"
    text = property(lambda self: f"It waits {self.measured:g} s.")
def detect(results):
    return [Wait(measured=seconds) for seconds in results.typical["wait_s"].dropna().unique()]
""",
    "schedules/strategies/star.py": (EXAMPLES / "star.py").read_text(),
    "operations/nothing.py": """
from runner.model.case import Case
from runner.model.operation import Operation
from runner.model.point import Point
def plan(job, rank_map):
    return [Point.of(job, rank_map, requested_bytes=8, size_bytes=8)]
def prepare(point, context):
    return Case(int, 8 * (point.batch or 1), check=int, columns={"wait_s": 0.25})
OPERATIONS = [Operation("nothing", "made up", plan, prepare)]
""",
    "operations/collectives/executors/again.py": """
from runner.operations.collectives.executors import Executor
def bind(work, context):
    from runner.operations.collectives.execution import mapped
    return mapped.bind(work, context)
EXECUTORS = [Executor("again", "made up", bind, process_per_rank=True)]
""",
    "operations/transfers/modes/twice.py": """
from runner.operations.transfers.modes import TransferMode
def add(program, copy, streams):
    copy.add_dma(program, streams)
    copy.add_dma(program, streams)
MODES = [TransferMode("twice", "made up", add, host=True, pinned=True)]
""",
    "results/importers/stopwatch.py": """
from runner.results.importers.importer import Importer
class Text:
    def __init__(self, log):
        self.log = log
    def feed(self, number, line):
        if found := line.startswith("took "):
            self.log.add("stopwatch", number, operation="memcpy", time_s=float(line[5:]))
        return found
    def finish(self):
        pass
IMPORTERS = [Importer("stopwatch", Text)]
""",
}


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    for name in ("runner", "conf", "experiments"):
        shutil.copytree(ROOT / name, folder / name)
    for name, source in FILES.items():
        (folder / "runner" / name).write_text(source)
    axes = folder / "runner" / "model" / "axes.py"
    first = "_DECLARED = (\n"
    axes.write_text(axes.read_text().replace(first, first + AXIS))
    measures = folder / "runner" / "model" / "measures.py"
    last = '    _time("time_alone_s"'
    measures.write_text(measures.read_text().replace(last, MEASURE + last))
    return folder


def test_each_addition_is_listed(extended):
    listed = busbench("list", cwd=extended).out
    assert all(f"\n  {name} " in listed for name in ("batch", "star", "nothing", "again", "twice"))


@pytest.mark.long
def test_an_axis_a_measure_and_a_detector_take_effect_and_older_folders_still_resume(
    extended, tmp_path
):
    out = f"out={tmp_path}/out"
    assert busbench(*BRIEFLY, "sizes=64", out, cwd=tmp_path).code == 0
    (before,) = read_rows(tmp_path / "out")
    sweep = "sizes=64", "batch=null,2", "operation=all_reduce,nothing", "resume=true", "report=true"
    uses_the_measure = "expect=[{max:{wait_s:1}}]", "figure.y=wait_s"
    result = busbench(*BRIEFLY, *sweep, *uses_the_measure, out, cwd=extended)
    assert result.code == 0
    assert all(text in result.out for text in ("waited", "It waits 0.25 s.", "Pass: 2 rows"))
    assert "Wait" in (tmp_path / "out" / "figures" / "figure_1.svg").read_text()
    rows = read_rows(tmp_path / "out")
    assert rows[0] == before | {"batch": "", "wait_s": ""} and len(set(column(rows, "point"))) == 4
    assert [(row["batch"], row["size_bytes"]) for row in rows] == [
        ("", "64"),
        ("", "8"),
        ("2", "64"),
        ("2", "16"),
    ]
    assert "batch 2" in (tmp_path / "out" / "figures" / "collectives_time.svg").read_text()


def test_a_strategy_an_executor_and_an_importer(extended, tmp_path):
    command = *BRIEFLY, "strategy=star", "executor=again", "gpus=3", "sizes=64", "out=out"
    assert column(busbench(*command, cwd=extended).ok_rows(), "executor") == ["again"]
    (tmp_path / "log").write_text("took 0.5\n")
    assert (
        busbench(
            "import", tmp_path / "log", "--out", tmp_path / "out", "--no-report", cwd=extended
        ).code
        == 0
    )
    assert column(read_rows(tmp_path / "out"), "source") == ["stopwatch"]


@pytest.mark.gpu
def test_a_transfer_mode(extended, tmp_path):
    command = *BRIEFLY, "operation=h2d,all_reduce", "gpus=1", "transfer=twice", "sizes=1MB"
    busbench(*command, f"out={tmp_path}/out", cwd=extended, gpu=True)
    assert [(row["transfer"], row["status"]) for row in read_rows(tmp_path / "out")] == [
        ("twice", "ok"),
        ("twice", "unsupported"),
    ]
