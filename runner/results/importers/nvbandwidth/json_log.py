"""Read the JSON that `nvbandwidth -j` writes."""

from typing import Any

from runner.results.importers.importer import JsonPath
from runner.results.importers.log import Log
from runner.results.importers.nvbandwidth.cases import Case, part_in
from runner.results.importers.nvbandwidth.run import PROGRAM, Cell, Device, Run
from runner.results.importers.printed import Printed


class NvbandwidthJson:
    def __init__(self, log: Log, line: int) -> None:
        self.log = log
        self.start = line
        self.run: Run | None = None
        self.cases: list[tuple[int, Any]] = []  # kept until the devices and the version are known

    def feed(self, line: int, path: JsonPath, value: Any) -> None:
        if path[0] != PROGRAM:
            return
        if not self.run:
            self.run = Run(self.log, self.start, self.log.take_command(PROGRAM))
        run = self.run
        key = path[-1]
        with self.log.parsing(line, value):
            if path[1] == "testcases":
                self.cases.append((line, value))
            elif key == "GPU Device list":
                run.devices = [Device.parse(" ".join(text.split())) for text in value]
            elif key == "error":
                run.add_outcome(PROGRAM, "error", str(value))
            elif key.lower().endswith("version"):
                self.log.remember(PROGRAM if key == "version" else key, value)
                if key in ("version", "git_version"):
                    run.set_version(value)

    def finish(self, failure: str | None) -> None:
        if self.run:
            for line, case in self.cases:
                with self.log.parsing(line, case):
                    _add_case(line, case, self.run)
            if failure:
                self.run.add_outcome(PROGRAM, "error", failure)


def _add_case(line: int, case: dict[str, Any], run: Run) -> None:
    name = str(case["name"])
    status = str(case.get("status", "Passed"))
    if status == "Waived":
        run.add_outcome(name, "unsupported", str(case.get("waiver_reason") or "waived"))
        return
    if status != "Passed":
        run.add_outcome(name, "error", str(case.get("error", status)))
        return
    known = Case.named(name)
    rows = case["bandwidth_matrix"]
    width = len(rows[0])
    if any(len(row) != width for row in rows):
        raise ValueError("the matrix's rows differ in length")
    parts = {part_in(str(case.get("bandwidth_description", ""))): rows}
    if known and known.both_ways and len(rows) == 3 * width:
        # The three matrices are stacked, and the description is the last one's title.
        parts = {"1": rows[:width], "2": rows[width:-width], "Total": rows[-width:]}
    elif known and "row" in (known.src, known.dst) and len(rows) > width > 1:
        raise ValueError("the matrix has more rows than columns")
    for part, matrix in parts.items():
        cells = [
            Cell(row, column, Printed.parse(text).value)
            for row, texts in enumerate(matrix)
            for column, text in enumerate(texts)
            if text != "N/A"
        ]
        if known and known.variant == "bisect":
            # The matrix has one column. Each rank's peer is half the ranks away.
            width = len(matrix)
            cells = [cell._replace(column=(cell.row + width // 2) % width) for cell in cells]
        run.add_matrix(line, name, part, cells, width)
