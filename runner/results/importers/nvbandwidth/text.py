"""Read the text that nvbandwidth prints. A matrix waits for its SUM line, which names the case."""

import re
from dataclasses import dataclass, field

from runner.results.importers.command import DIED
from runner.results.importers.lines import ELLIPSIS
from runner.results.importers.log import CUT_SHORT, Log
from runner.results.importers.nvbandwidth.cases import part_in
from runner.results.importers.nvbandwidth.run import FAILED_CHECK, PROGRAM, Cell, Device, Run

_FIGURE = r"\d{1,12}\.\d\d"
_CASE = r"[a-z\d]+(?:_[a-z\d]+)+"
_RUNNING = re.compile(rf"Running ({_CASE})\.")
_WAIVED = re.compile(rf"Waiv(?:ing|ed):? ({_CASE})(?:\.|: ?(.*))?")
_SUM = re.compile(rf"(?:SUM|&&&& PERF) (\w+?)(?:_read[12]|_write[12]|_total)? ({_FIGURE})(?: \S+)?")
_TITLE = re.compile(r"\((?:row|column)\).*\((?:GB/s|ns)\)$|All Gpus.*\(GB/s\)$|^Bisect bench")
_COLUMNS = re.compile(r"\d{1,6}(?: \d{1,6})*", re.ASCII)
_ROW = re.compile(
    rf"(?P<rank>\d{{1,6}})(?:->(?P<peer>\d{{1,6}}))?(?P<cells>(?: (?:{_FIGURE}|N/A))+)", re.ASCII
)
_DEVICE = re.compile(
    r"(?:Device|Process(?= \d+ \(\S+\): device \d+: )) (\d{1,6})(?: \S+ device \d+)?: .+"
)
_VERSION = re.compile(r"((?:CUDA )?(?:Runtime|Driver) Version)(?: \(API\))?: (.+)")
_FAILURE = re.compile(r"^(?:Error|ERROR)\b|\] .* in expression |^ASSERT in expression")
_CLOSING = "NOTE: The reported results may not reflect"


@dataclass
class _Matrix:
    line: int
    part: str | None
    is_square: bool
    last_row: int = -1
    columns: list[int] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    highest_paired: int = 0  # the highest rank so far, where rows are pairs such as `0->4`

    @property
    def is_whole(self) -> bool:
        last = self.columns[-1] if self.is_square and self.columns else self.highest_paired
        return self.last_row >= last

    def add_row(self, rank: int, peer: int | None, words: list[str]) -> None:
        if peer is None:
            columns = self.columns
            self.highest_paired = 0
        else:
            columns = [peer]
            self.highest_paired = max(self.highest_paired, rank, peer)
        self.last_row = rank
        for column, word in zip(columns, words, strict=False):
            if word != "N/A":
                self.cells.append(Cell(rank, column, float(word)))


class NvbandwidthText:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.run: Run | None = None
        self.devices: list[Device] = []
        self.case: str | None = None  # from the last `Running` line
        self.answered = True  # False while a case has begun and has no outcome yet
        self.failed = False
        self.matrix: _Matrix | None = None
        self.previous = ""  # the last line that had text
        self.prefix = ""  # what a launcher put before the run's first line, and so before each

    def feed(self, number: int, line: str) -> bool:
        before, banner, version = line.partition("nvbandwidth Version: ")
        text = line.removeprefix(self.prefix).strip()
        previous = self.previous
        if text:
            self.previous = text
        if banner:
            self.finish()
            self.prefix = before.strip()
            self._open_run(number).set_version(version)
            self.log.remember(PROGRAM, version)
        elif match := _RUNNING.fullmatch(text):
            self._end_case()
            self._open_run(number)
            self.case = match[1]
            self.answered = False
        elif ("(" in text or "Bisect" in text) and len(text) < 200 and _TITLE.search(text):
            self._begin_matrix(number, text)
        elif match := _DEVICE.fullmatch(text):
            self._read_device(int(match[1]), text, previous)
            return bool(self.run)
        elif self.run and text:
            return self._read_matrix_line(number, text) or self._read_other_line(text)
        else:
            return False
        return True

    def finish(self) -> None:
        run = self.run
        # Since 0.6 a run ends in a closing note, and reading that note ends the run before this.
        if run and run.version and run.version >= (0, 6):
            has_begun = self.case or run.devices
            if has_begun and self.answered and not self.failed:
                self.log.unclosed(run.start)
        self._end_run()

    def _end_run(self) -> None:
        self._end_case()
        self.run = None
        self.devices = []
        self.prefix = ""
        self.failed = False

    def _open_run(self, number: int) -> Run:
        """Return the open run, or begin one on this line."""
        if not self.run:
            self.run = Run(self.log, number, self.log.take_command(PROGRAM), self.devices)
        return self.run

    def _read_device(self, index: int, text: str, previous: str) -> None:
        if index == 0 and self.devices:  # a second list of devices begins another run
            self.finish()
        # The host's name, if printed, stands alone on the line above.
        host = previous if re.fullmatch(r"\w[\w.-]*", previous) else None
        if not self.log.unterminated:
            self.devices.append(Device.parse(text, host))

    def _begin_matrix(self, number: int, title: str) -> None:
        part = part_in(title)
        continues_the_case = part in ("2", "Total")
        if self.matrix or (self.answered and not continues_the_case):
            self._end_case()
        self._open_run(number)
        self.matrix = _Matrix(line=number, part=part, is_square="GPU(row)" in title)
        self.answered = False

    def _read_matrix_line(self, number: int, text: str) -> bool:
        matrix = self.matrix
        if not matrix:
            return False
        row = _ROW.fullmatch(text)
        is_of_another_table = int(row["rank"]) <= matrix.last_row if row else matrix.is_whole
        if match := _SUM.fullmatch(text):
            self._read_sum(number, matrix, name=match[1], total=float(match[2]))
        elif is_of_another_table:
            return False
        elif _COLUMNS.fullmatch(text):
            if matrix.columns:
                self._end_case()
                return False
            matrix.columns = [int(word) for word in text.split()]
        elif row and len(words := row["cells"].split()) == len(matrix.columns):
            peer = int(row["peer"]) if row["peer"] else None
            matrix.add_row(int(row["rank"]), peer, words)
        elif self.log.unterminated or not re.match(r"\S+ (?:\d+\.\d|N/A)", text):
            return False
        else:
            self.log.parse_warning(number, text, "the row does not fit the matrix's columns")
        return True

    def _read_sum(self, number: int, matrix: _Matrix, name: str, total: float) -> None:
        if self.case != name:  # lines were left out between the `Running` line and this matrix
            self.matrix = None
            self._end_case(report_missing=False)
        self._add_rows(matrix, name)
        cell_sum = sum(cell.value for cell in matrix.cells)
        rounding = 0.006 * (len(matrix.cells) + 1)  # each number is printed with two decimals
        if abs(cell_sum - total) > rounding:
            text = f"the cells of {name} add up to {cell_sum:.2f}, not {total:.2f}"
            self.log.note(number, "cut or trimmed", f"{text}: some are missing")
        self.case = name
        self.answered = True
        self.matrix = None

    def _read_other_line(self, text: str) -> bool:
        """Read a line around the matrices: a version, a waiver, a failure or the closing note."""
        assert self.run
        if match := _VERSION.fullmatch(text):
            self.log.remember(match[1], match[2])
        elif (match := _WAIVED.fullmatch(text)) and not self.log.unterminated:
            self._end_case(report_missing=self.case != match[1])
            self.run.add_outcome(match[1], "unsupported", match[2] or "waived")
        elif text.startswith(_CLOSING) and (self.case or self.run.devices):
            self._end_run()
        elif FAILED_CHECK.search(text) or _FAILURE.search(text[:1000]) or DIED.search(text):
            if self.answered and (self.case or DIED.search(text)):
                return False
            self.case = self.case or PROGRAM
            self.run.add_outcome(self.case, "error", text)
            self.answered = True
            self.failed = True
        elif ELLIPSIS.fullmatch(text) and not self.matrix:
            self._end_case(report_missing=False)
        else:
            return False
        return True

    def _end_case(self, report_missing: bool = True) -> None:
        """End the current case. With `report_missing`, a case without a result gets an error row.

        A matrix without a SUM line is kept only if a `Running` line stands right above it.
        """
        if self.matrix and self.case:
            self._add_rows(self.matrix, self.case)
            if self.matrix.is_whole and self.matrix.part in (None, "Total"):
                self.log.unclosed(self.matrix.line)
                report_missing = False
        elif self.matrix:
            text = "no line names the case of this matrix, so it is left out"
            self.log.note(self.matrix.line, "cut or trimmed", text)
        if self.run and self.case and report_missing and not self.answered:
            self.run.add_outcome(self.case, "error", f"{CUT_SHORT} before the case's result")
        self.case = None
        self.answered = True
        self.matrix = None

    def _add_rows(self, matrix: _Matrix, name: str) -> None:
        assert self.run
        width = max([*matrix.columns, matrix.highest_paired]) + 1
        self.run.add_matrix(matrix.line, name, matrix.part, matrix.cells, width)
