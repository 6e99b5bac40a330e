"""What `rccl-tests --output_file` writes: a JSON object or a CSV line for each half of a row.

A file is one run. Its `nodes` and `ranksPerNode` count processes, so the hosts stay unknown.
"""

import re
from collections.abc import Mapping
from typing import Any

from runner.model.collectives import COLLECTIVES
from runner.results.importers.importer import JsonPath
from runner.results.importers.log import Log, whole
from runner.results.importers.nccl_tests.rows import LIBRARY_CALL, measured
from runner.results.importers.nccl_tests.run import TYPES, Line, Run, Timing
from runner.results.importers.printed import Printed

_OPERATIONS = {name.replace("_", ""): name for name, own in COLLECTIVES.items() if not own.uneven}
_NEEDED = {"name", "size", "type", "inplace", "time", "algbw", "busbw", "wrong"}


class RecordJson:
    def __init__(self, log: Log, line: int) -> None:
        self.log, self.line = log, line
        self.record: dict[str, Any] = {}

    def feed(self, line: int, path: JsonPath, value: Any) -> None:
        if len(path) == 1 and len(self.record) < 32:
            self.record[path[0].lower()] = value

    def finish(self, failure: str | None) -> None:
        if self.record.keys() >= _NEEDED:
            _add(self.log, self.line, self.record)


class RecordCsv:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.headings: list[str] = []

    def feed(self, number: int, line: str) -> bool:
        if not (self.headings or "busbw" in line):
            return False
        cells = [cell.strip('"#') for cell in re.split(" ?[,;] ?| ", line)]
        names = ["name" if cell == "collective" else cell.lower() for cell in cells]
        if {*names} >= _NEEDED:
            self.headings = names
            return True
        headings = self.headings
        if "ranks" in headings and len(cells) == len(headings) + 1:  # `nodes` has no heading
            del cells[headings.index("ranks")]
        if not (headings and cells[0].isdecimal()) or 2 * len(cells) < len(headings):
            return False
        if len(cells) == len(headings) and (cells[-1] in ("0", "N/A") or not self.log.unterminated):
            _add(self.log, number, dict(zip(headings, cells, strict=True)))
        elif not self.log.unterminated:
            self.log.parse_warning(number, line, "not a row of the table above it")
        return True

    def finish(self) -> None:
        self.headings = []


def _add(log: Log, number: int, record: Mapping[str, Any]) -> None:
    with log.parsing(number, record):
        name, size = record["name"].lower(), whole(record["size"])
        if not name.isalpha():
            raise ValueError("no collective is named")
        gpus = whole(record.get("gpusperrank") or record["gpus"])
        ranks = whole(record.get("ranks", 1)) * gpus
        time, algbw, busbw = (Printed.parse(record[key]) for key in ("time", "algbw", "busbw"))
        check = None if record["wrong"] == "N/A" else float(record["wrong"])
        timing = Timing(bool(whole(record["inplace"])), time, algbw, busbw, check, True)
        elements = size // TYPES[record["type"]][1]
        line = Line(number, size, elements, record["type"], record.get("redop"), -1, [timing])
        common = LIBRARY_CALL | {"operation": _OPERATIONS.get(name, name), "ranks": ranks}
        common |= {"backend": "rccl", "placement": "dedicated"}
        for row in measured(Run(number, log.command, time_unit=1e-6, lines=[line]), common, log):
            log.add("rccl-tests", 1, **common, **row)
