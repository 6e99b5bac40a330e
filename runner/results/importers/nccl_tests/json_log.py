"""Read the JSON that `nccl-tests -J` writes."""

from typing import Any

from runner.model.errors import brief
from runner.model.variables import allowed
from runner.results.importers.command import Command
from runner.results.importers.importer import JsonPath
from runner.results.importers.log import Log, whole_number
from runner.results.importers.nccl_tests.rows import add_rows
from runner.results.importers.nccl_tests.run import TYPES, Line, Rank, Run, Timing, program_name
from runner.results.importers.printed import Printed

# Versions up to 2.17.8 misspell "bandwidth".
_SUMMARY = ("out_of_bounds", "average_bus_bandwidth", "average_bus_bandwidith")


class NcclJson:
    def __init__(self, log: Log, line: int) -> None:
        self.log = log
        self.run = Run(line, Command(), time_unit=1e-6)
        self.recognised = False  # a key has shown that nccl-tests wrote this document
        self.last_error = ""  # the library's last warning, which need not have stopped anything

    def feed(self, line: int, path: JsonPath, value: Any) -> None:
        key = path[0]
        self.recognised |= _is_from_nccl_tests(key, value)
        if key == "env" or (self.recognised and key != "results"):
            with self.log.parsing(line, key):  # a warning quotes the key: the value may be secret
                self._read_setting(key, value)
        elif self.recognised:
            with self.log.parsing(line, value):
                found = _line(line, value)
                if found.results:  # an abort leaves the last line without any
                    self.run.lines.append(found)

    def finish(self, failure: str | None) -> None:
        run = self.run
        if self.recognised:
            if failure:
                run.failure = failure
            elif not run.ended:  # an aborted run closes its JSON too, but writes no summary
                run.failure = f"aborted: {self.last_error or 'the JSON has no summary'}"
            add_rows(run, self.log)

    def _read_setting(self, key: str, value: Any) -> None:
        run = self.run
        log = self.log
        if key == "args":
            run.named = program_name(value[0])
        elif key == "env" and isinstance(value, list):
            entries = (str(entry).partition("=") for entry in value)
            variables = allowed({name: setting for name, _, setting in entries})
            log.facts["variables"] = variables
            for name, setting in variables.items():
                run.library.add_setting(name, setting)
        elif key == "nccl_version":
            log.remember("nccl", value)
            run.library.set_version(whole_number(value))
        elif key == "config":
            run.graph = bool(value.get("graph"))
            run.ranks_in_a_process = whole_number(value["nthreads"]) * whole_number(value["ngpus"])
            run.ranks = [_rank(number, device) for number, device in enumerate(value["devices"])]
        elif key in _SUMMARY:
            run.ended = True
            run.out_of_bounds += whole_number(value.get("count", 0))
        elif key == "errors":
            self.last_error = brief(next(filter(None, value), ""), 300)


def _is_from_nccl_tests(key: str, value: Any) -> bool:
    if key == "args":
        return bool(program_name(brief(value, 4000)))
    if key == "config":
        return isinstance(value, dict) and "ngpus" in value
    return key == "nccl_version"


def _rank(number: int, device: dict[str, Any]) -> Rank:
    return Rank(
        number=number,
        group=whole_number(device.get("group", 0)),
        process=brief(device.get("pid", "")),
        host=brief(device.get("hostname", "")),
        address=brief(device.get("device_hex", "")),
        model=brief(device.get("device_info", "")),
    )


def _line(line: int, result: dict[str, Any]) -> Line:
    results = [
        Timing(
            in_place=key == "in_place",
            time=Printed.parse(timing["time"]) if "time" in timing else None,
            algbw=Printed.parse(timing["alg_bw"]),
            busbw=Printed.parse(timing["bus_bw"]),
            error=None if timing.get("nwrong") is None else float(timing["nwrong"]),
            is_count=True,
        )
        for key in ("out_of_place", "in_place")
        if (timing := result.get(key))
    ]
    if result["type"] not in TYPES:
        raise ValueError("an unknown type")
    root = str(result.get("root", "")).strip()
    return Line(
        number=line,
        redop=result.get("redop", "").strip() or None,
        root=-1 if root in ("", "-1") else whole_number(root),
        size=whole_number(result["size"]),
        elements=whole_number(result["count"]),
        type=result["type"],
        results=results,
    )
