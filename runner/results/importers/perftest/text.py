"""Read the text that perftest prints. A server's and a client's lines may be mixed in one log."""

import re
from contextlib import suppress

from runner.model.errors import brief
from runner.results.importers.command import DIED
from runner.results.importers.log import CUT_SHORT, Log
from runner.results.importers.perftest.json_log import PerftestJson
from runner.results.importers.perftest.run import (
    GB_S,
    PROGRAM,
    Benchmark,
    Run,
    benchmark_in_title,
    benchmark_without_title,
)

_SETTING = re.compile(r"(Device|Connection type|Number of qps|Use \w+ memory) ?: (\S+)")
_LID = re.compile(r"(?:local|remote) address: LID (\w+)")
_GID = re.compile(r"GID: ((?:\d{2,3}:){15}\d{2,3})$", re.ASCII)
_HEADING = re.compile(r" ?(#\w+|tps average|[^\[\]]{1,30})(?:\[([^\[\]]{1,9})\]|(?= |$))")
_CELL = re.compile(r"\d{1,15}(?:\.\d\d+)?|-?nan", re.ASCII)
FAILURE = re.compile(r"Completion with error|Couldn't (?:connect to|allocate MR|create)")
_GIVING_UP = re.compile(r"(?:Failed to|Couldn't|Unable to) ")
# A row is known to be whole if it ends in a message rate, or in a late column of latencies.
_WHOLE_ROW = re.compile(r"\.\d{6}$|^(?:\S+ ){5,}\d+\.\d\d$")
_ALMOST_JSON = re.compile(r'"?(\w+)"?: "?([^",{]+)"?,')


class PerftestText:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.run: Run | None = None
        self.open_sides = 0  # the server and the client each print a title and a closing rule
        self.rows = 0
        self.cut = False  # the file ends within a row
        self.ruled = False  # a line of dashes has come since the last row
        self.lid: str | None = None  # the LID of the last address, whose GID may follow
        self.headings: dict[str, str] = {}  # the unit of each heading
        self.on_a_gpu = False  # the log said so before the title, when there was no run to tell
        self.old_json: PerftestJson | None = None
        self.old_json_section = ""

    def feed(self, number: int, line: str) -> bool:
        if self._read_old_json(number, line):
            return True
        if line.endswith("Test") and len(line) < 200 and (benchmark := benchmark_in_title(line)):
            self._begin_side(number, benchmark)
            return True
        if re.match(r"initializing CUDA|Using ROCm Device|cuMemAlloc\(\)", line):
            self._end_earlier_attempt()
            if self.run:
                self.run.on_a_gpu = True
            self.on_a_gpu = self.run is None
            return True
        if line.startswith("#bytes #iterations ") and (not self.run or self.log.command.program):
            self._begin_side(number, benchmark_without_title(line, self.log.command))
        if not (run := self.run):
            if _GIVING_UP.match(line):
                self.on_a_gpu = False
            return False
        if line.startswith("#bytes ") and len(line) < 400:
            self.headings = dict(_HEADING.findall(line))
        elif line.startswith("-" * 20):
            if self.rows and not self.ruled:  # the first rule under rows closes a side's table
                self.open_sides -= 1
            self.ruled = True
            if not self.open_sides:
                self.finish()
        elif "VALIDATION: FAILED" in line:
            self._fail(run, "wrong", line)
        elif FAILURE.search(line) or _GIVING_UP.match(line) or DIED.search(line):
            self._fail(run, "error", f"aborted: {line}")
        elif line[0].isdigit():
            return self._read_row(number, line, run)
        elif self.rows or self.log.unterminated:
            return False
        else:
            return self._read_introduction(line, run)
        return True

    def finish(self) -> None:
        if self.old_json:
            self.old_json.finish(None)
        if self.run and (self.cut or not self.rows):
            self.run.add_row({"status": "error", "reason": CUT_SHORT})
        elif self.run and not self.ruled:
            self.log.unclosed(self.run.start)
        self.run = None
        self.old_json = None
        self.headings = {}
        self.open_sides = self.rows = 0
        self.cut = self.ruled = self.on_a_gpu = False

    def _read_old_json(self, number: int, line: str) -> bool:
        """Read a line of early `--out_json` files, whose unquoted keys no JSON parser takes."""
        if line == "test_info: {":
            self.finish()
            self.old_json = PerftestJson(self.log, number)
            self.old_json_section = "test_info"
        elif not self.old_json:
            return False
        elif line == "results: {":
            self.old_json_section = "results"
        elif match := _ALMOST_JSON.fullmatch(line):
            self.old_json.feed(number, (self.old_json_section, match[1]), match[2])
        elif line.startswith("}") and self.old_json_section == "results":
            self.finish()
        else:
            return False
        return True

    def _begin_side(self, number: int, benchmark: Benchmark) -> None:
        """Begin a run, or the second side of the open run."""
        self._end_earlier_attempt()
        if self.run and self.run.benchmark != benchmark:
            self.finish()
        if not self.run:
            self.run = Run(self.log, number, self.log.take_command(PROGRAM), benchmark)
        self.run.on_a_gpu |= self.on_a_gpu
        self.on_a_gpu = False
        self.open_sides += 1

    def _end_earlier_attempt(self) -> None:
        """End the open run if it has rows or a new command was typed.

        Otherwise the run goes on, since the new lines may come from its other side.
        """
        if self.run and (self.rows or self.log.command.program):
            on_a_gpu = self.on_a_gpu
            self.finish()
            self.on_a_gpu = on_a_gpu

    def _read_introduction(self, line: str, run: Run) -> bool:
        """Read an address or a setting. A NIC is named by its LID, or by its GID if that is 0."""
        if match := _LID.search(line):
            self.lid = f"LID_{match[1]}" if match[1].strip("0x") else None
            if self.lid:
                run.addresses.add(self.lid)
        elif match := _GID.search(line):
            if not self.lid:
                run.addresses.add(_address_in_gid(match[1]))
        elif settings := _SETTING.findall(line):
            with suppress(ValueError):
                for name, value in settings:
                    run.read_setting(name, value)
        else:
            return False
        return True

    def _read_row(self, number: int, line: str, run: Run) -> bool:
        words = line.split()
        cells = dict(zip(self.headings, words, strict=False))
        if self.log.unterminated and not _WHOLE_ROW.search(line):
            self.cut = True
        elif len(words) == len(self.headings) and all(map(_CELL.fullmatch, words)):
            self.rows += 1
            self.ruled = False
            with self.log.parsing(number, line):
                size = int(cells["#bytes"])
                if "BW average" not in cells:
                    run.add_latency(size, cells)
                elif (unit := self.headings["BW average"]) in GB_S:
                    run.add_bandwidth(number, size, cells["BW average"], cells.get("MsgRate"), unit)
                else:
                    raise ValueError("an unknown unit")
        elif self.log.unterminated:
            self.cut = True
        elif re.match(r"\d+ \d+ \d", line):
            self.log.parse_warning(number, line, "not a row of the table above it")
        else:
            return False
        return True

    def _fail(self, run: Run, status: str, reason: str) -> None:
        wrong = 1 if status == "wrong" else None
        run.add_row({"status": status, "reason": brief(reason, 300), "wrong": wrong})
        self.run = None  # so that `finish` only resets, and reports nothing more
        self.finish()


def _address_in_gid(gid: str) -> str:
    """Return the IPv4 address that a GID of 16 decimal bytes holds, or else the port's GUID."""
    parts = [int(part) for part in gid.split(":")]
    if parts[10:12] == [255, 255]:
        return ".".join(map(str, parts[12:]))
    return "GID_" + "".join(f"{part:02x}" for part in parts[8:])
