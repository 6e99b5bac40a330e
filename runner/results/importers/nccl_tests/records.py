"""Read what `rccl-tests --output_file` writes: a JSON object or a CSV line for each half of a row.

A file is one run. Its `nodes` and `ranksPerNode` count processes, so the hosts stay unknown.
"""

import re
from collections.abc import Mapping
from typing import Any

from runner.model.collectives import COLLECTIVES
from runner.results.importers.importer import JsonPath
from runner.results.importers.log import Log, whole_number
from runner.results.importers.nccl_tests.rows import LIBRARY_CALL, measured_rows
from runner.results.importers.nccl_tests.run import TYPES, Line, Run, Timing
from runner.results.importers.printed import Printed

_OPERATIONS = {
    name.replace("_", ""): name for name, collective in COLLECTIVES.items() if not collective.uneven
}
_MOST_KEYS = 32  # a record has fewer, so no more are kept of any other JSON
_NEEDED = {"name", "size", "type", "inplace", "time", "algbw", "busbw", "wrong"}


class RecordJson:
    def __init__(self, log: Log, line: int) -> None:
        self.log = log
        self.line = line
        self.record: dict[str, Any] = {}

    def feed(self, line: int, path: JsonPath, value: Any) -> None:
        if len(path) == 1 and len(self.record) < _MOST_KEYS:
            self.record[path[0].lower()] = value

    def finish(self, failure: str | None) -> None:
        if self.record.keys() >= _NEEDED:
            _add_record(self.log, self.line, self.record)


class RecordCsv:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.headings: list[str] = []

    def feed(self, number: int, line: str) -> bool:
        if not (self.headings or "busbw" in line):
            return False
        cells = [cell.strip('"#') for cell in re.split(" ?[,;] ?| ", line)]
        names = ["name" if cell == "collective" else cell.lower() for cell in cells]
        if _NEEDED.issubset(names):
            self.headings = names
            return True
        headings = self.headings
        if "ranks" in headings and len(cells) == len(headings) + 1:  # `nodes` has no heading
            del cells[headings.index("ranks")]
        looks_like_a_row = cells[0].isdecimal() and len(cells) >= len(headings) / 2
        if not (headings and looks_like_a_row):
            return False
        may_be_cut = self.log.unterminated and cells[-1] not in ("0", "N/A")
        if len(cells) == len(headings) and not may_be_cut:
            _add_record(self.log, number, dict(zip(headings, cells, strict=True)))
        elif not self.log.unterminated:
            self.log.parse_warning(number, line, "not a row of the table above it")
        return True

    def finish(self) -> None:
        self.headings = []


def _add_record(log: Log, number: int, record: Mapping[str, Any]) -> None:
    with log.parsing(number, record):
        name = record["name"].lower()
        size = whole_number(record["size"])
        if not name.isalpha():
            raise ValueError("no collective is named")
        gpus = whole_number(record.get("gpusperrank") or record["gpus"])
        ranks = whole_number(record.get("ranks", 1)) * gpus
        time, algbw, busbw = (Printed.parse(record[key]) for key in ("time", "algbw", "busbw"))
        error = None if record["wrong"] == "N/A" else float(record["wrong"])
        in_place = bool(whole_number(record["inplace"]))
        line = Line(
            number=number,
            size=size,
            elements=size // TYPES[record["type"]].itemsize,
            type=record["type"],
            redop=record.get("redop"),
            root=-1,
            results=[Timing(in_place, time, algbw, busbw, error, is_count=True)],
        )
        common = LIBRARY_CALL | {"operation": _OPERATIONS.get(name, name), "ranks": ranks}
        common |= {"backend": "rccl", "placement": "dedicated"}
        run = Run(number, log.command, time_unit=1e-6, lines=[line])
        for row in measured_rows(run, common, log):
            log.add("rccl-tests", line=1, **common, **row)  # the whole file is one run
