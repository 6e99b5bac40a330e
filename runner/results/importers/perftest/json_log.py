"""Read the JSON that `--out_json` writes. It has no unit, and only the last size of a sweep."""

from typing import Any

from runner.results.importers.importer import JsonPath
from runner.results.importers.log import CUT_SHORT, Log, whole_number
from runner.results.importers.perftest.run import PROGRAM, Run, benchmark_in_title


class PerftestJson:
    def __init__(self, log: Log, line: int) -> None:
        self.log = log
        self.start = line
        self.run: Run | None = None
        self.results: dict[str, str] = {}

    def feed(self, line: int, path: JsonPath, value: Any) -> None:
        if path == ("test_info", "test") and (benchmark := benchmark_in_title(str(value)[:200])):
            self.run = Run(self.log, self.start, self.log.take_command(PROGRAM), benchmark)
        elif self.run and path[0] == "results":
            self.results[path[-1]] = str(value)
        elif self.run:
            with self.log.parsing(line, value):
                self.run.read_setting(path[-1], value)

    def finish(self, failure: str | None) -> None:
        run = self.run
        results = self.results
        if not run:
            return
        if results.keys().isdisjoint({"MsgRate", "t_typical", "tps_average"}):
            run.add_row(
                {"status": "error", "reason": failure or f"{CUT_SHORT}: it has no full result"}
            )
            return
        with self.log.parsing(self.start, results):
            size = whole_number(results["MsgSize"])
            if "MsgRate" in results:
                run.add_bandwidth(
                    self.start, size, results["BW_average"], results["MsgRate"], unit=None
                )
            else:
                run.add_latency(size, results)
