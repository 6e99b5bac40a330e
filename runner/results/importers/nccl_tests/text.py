"""The text that nccl-tests prints, amid whatever else the launcher and NCCL wrote."""

import re
from enum import IntEnum
from typing import NamedTuple

from runner.model.errors import brief
from runner.results.importers.command import DIED
from runner.results.importers.lines import ELLIPSIS
from runner.results.importers.log import CUT_SHORT, Log
from runner.results.importers.nccl_tests import layout
from runner.results.importers.nccl_tests.copies import separated
from runner.results.importers.nccl_tests.layout import Layout
from runner.results.importers.nccl_tests.library import Library
from runner.results.importers.nccl_tests.rows import add_rows
from runner.results.importers.nccl_tests.run import (
    PROGRAM,
    TYPES,
    Line,
    Rank,
    Run,
    Sweep,
    program_name,
)

_NUMBER = r"(?:[-+]?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|nan|inf)|N/A)"
_IS_NUMBER = re.compile(_NUMBER, re.ASCII)
_ROW = re.compile(rf"(?<!\S)(\d{{1,18}}) (\d{{1,18}}) ({'|'.join(TYPES)})(?!\S)(.*)", re.ASCII)
_RANK = re.compile(
    r"\bRank (\d{1,7}) (?:Group (\d{1,7}) )?(?:Pid (\d+) )?on (\S+) device \d+ \[(\S*)\] ?(.*)"
)
_HEADER = re.compile(
    r"\bnThreads?:? \d+ nGpus:? \d+ (?:nRanks:? \d+ )?minBytes:? \d+ maxBytes:? (\d{1,18})"
    r"(?: step: (\d{1,18})\((factor|bytes)\))?"
)
_VERSION = re.compile(r"([nr]ccl-tests) version (\S+) .{0,60}?[nr]ccl-library=(\d{1,9})")
_LIBRARY = re.compile(r"\b([NR]CCL) version (?:: )?(\d+\.\d+\.\d+)")
_SETTING = re.compile(r"\b([NR]CCL_\w+) set (?:by environment )?to (.+?)\.?$")
_CHATTER = re.compile(
    r":\d+:\d+ \[\d+\] (?:\S+ ){0,2}NCCL (?:INFO|WARN|ATTN|TRACE)|[NR]CCL version [\d:]"
)
_GLUED = re.compile(rf"(?:{_NUMBER}|sum|prod|min|max|avg|none)?", re.ASCII)
FAILURE = re.compile(r"Test (?:NCCL |CUDA |HIP )?failure|Test timeout")
_TAG_OR_TIMESTAMP = re.compile(r"(?<!\S)(?:\d+:|\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d\S*)(?: |$)")
_TAG_IN_A_ROW = re.compile(r"\[\d+\](?= |$)")
_LONGEST_HOST = 255


class _Part(IntEnum):
    """A run prints these in order, so an earlier one begins another run."""

    VERSION = 0
    NAME = 1
    HEADER = 2
    RANKS = 3
    HEADINGS = 4
    ROWS = 5


class _Piece(NamedTuple):
    """The start of a row. The rest may follow after other output."""

    text: str
    line: Line
    cells: list[str]
    half: Layout


class NcclText:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.runs: list[Run] = []  # those that may have run at once; the last is being read
        self.early: Library | None = Library()  # what was printed before the first run
        self.copies = 0  # how many of them printed a header
        self.part = _Part.VERSION
        self.layout: Layout | None = None
        self.halves: list[bool] = []
        self.hosts: set[str] = set()
        self.piece: _Piece | None = None

    @property
    def running(self) -> bool:
        """Copies that run at once go on printing after the first one's summary."""
        return any(not run.ended or 0 < run.summaries < self.copies for run in self.runs[-1:])

    def feed(self, number: int, line: str) -> bool:
        text = self._without_chatter(line)
        if not text:
            return self.running
        text = _TAG_OR_TIMESTAMP.sub("", _TAG_IN_A_ROW.sub("", text)).strip()
        if _ROW.search(text):
            self._end_piece()
            self._row(number, text)
            return True
        if self._introduction(number, text) or self._conclusion(number, text):
            return True
        if not self.running:
            return False
        words = text.split()
        numbers = sum(bool(_IS_NUMBER.fullmatch(word)) for word in words)
        if self.piece and numbers and _IS_NUMBER.fullmatch(words[0]):
            piece, self.piece = self.piece, None
            self._row(piece.line.number, f"{piece.text} {text}")
        elif numbers >= max(4, 0.6 * len(words)):
            self.log.parse_warning(number, text, "not a row of a known layout")
        else:
            return False
        return True

    def finish(self) -> None:
        if self.piece and not (run := self.runs[-1]).ended:
            is_half = len(self.piece.cells) == self.piece.half.width
            if not (is_half and run.lines and len(run.lines[-1].results) == 1):
                run.failure = run.failure or CUT_SHORT
            self.piece = self.piece if is_half else None
        self._end_piece()
        for run in separated(self.runs, self.log):
            add_rows(run, self.log)
        self.runs, self.hosts, self.copies = [], set(), 0

    def _run(self, number: int, part: _Part) -> Run:
        """The run that a line of this part belongs to."""
        if self.runs:
            last = self.runs[-1]
            repeats = part <= min(self.part, _Part.HEADER)
            again = repeats or part < self.part == _Part.ROWS
            if not again and self.running:
                self.part = max(self.part, part)
                return last
            if last.ended or last.failure:
                self.finish()
        self._end_piece()
        self.runs.append(Run(number, self.log.take_command(PROGRAM), self.early or Library()))
        for name, value in self.runs[-1].command.variables.items():
            self.runs[-1].library.set(name, value)
        self.part, self.layout, self.early = part, None, None
        return self.runs[-1]

    def _without_chatter(self, line: str) -> str:
        """Cut NCCL's own message off a line. Its host name may be glued to a row's last cell."""
        match = _CHATTER.search(line)
        if not match:
            return line
        self._library(line[match.start() :])
        before = line[: match.start()]
        if "version" in match[0]:
            return before.strip()
        head, _, last = before.rpartition(" ")
        if not head:
            return ""
        for start in range(max(0, len(last) - _LONGEST_HOST), len(last)):
            if last[start:] in self.hosts:
                return f"{head} {last[:start]}".strip()
        glued = _GLUED.match(last)
        return f"{head} {glued[0] if glued else ''}".strip()

    def _library(self, message: str) -> None:
        library = self.runs[-1].library if self.running else self.early
        if library is None or self.log.unterminated:
            return
        if "set " in message and (match := _SETTING.search(message)):
            library.set(match[1], match[2])
        elif "version" in message and (match := _LIBRARY.search(message)):
            library.is_rccl |= match[1] == "RCCL"
            library.version = match[2]

    def _introduction(self, number: int, text: str) -> bool:
        """Take in a line that comes before the rows. Pasted logs have lost their `#`."""
        words, log = text.split(), self.log
        if match := _RANK.search(text):
            run = self._run(number, _Part.RANKS)
            group, process, host = int(match[2] or 0), match[3] or "", match[4]
            run.ranks.append(
                Rank(int(match[1]), group, process, host, match[5], brief(match[6]), log.task)
            )
            run.ranks_go_on = False
            self.hosts.add(host)
        elif match := _VERSION.search(text):
            library = self._run(number, _Part.VERSION).library
            library.is_rccl |= match[1] == "rccl-tests"
            library.set_version(int(match[3]))
            log.remember(match[1], match[2])
            log.remember(library.name, match[3])
        elif "Collective test starting:" in text:
            self._run(number, _Part.NAME).named = program_name(text)
        elif match := _HEADER.search(text):
            run = self._run(number, _Part.HEADER)
            run.header, run.graph = match[0], bool(re.search(r"graph: [1-9]", text))
            step = {"bytes": (1, int(match[2] or 0)), "factor": (int(match[2] or 0), 0)}
            run.sweep = Sweep(int(match[1]), *step.get(match[3], ()))
            self.copies += 1
        elif match := re.search(r"rccl-tests: Version (\S+)", text):
            self._run(number, _Part.RANKS).library.is_rccl = True
            log.remember("rccl-tests", match[1])
        elif "bw" in text.lower() and (names := layout.headings(words)):
            run = self._run(number, _Part.HEADINGS)
            run.headings, run.time_unit = names, layout.time_unit(words)
            self.layout = Layout.of(names, self.halves)
        elif len(words) < 10 and (halves := layout.halves(words)):
            self.halves = halves
            return self.running
        elif not self.running:
            return False
        elif "(GB/s)" in words and self.part == _Part.HEADINGS:
            self.runs[-1].time_unit = layout.time_unit(words)
        elif match := re.search(r"Reducing maxBytes to (\d{1,18})", text):
            sweep = self.runs[-1].sweep
            self.runs[-1].sweep = sweep and sweep._replace(largest=int(match[1]))
        elif ELLIPSIS.fullmatch(text) and self.part == _Part.RANKS:
            self.runs[-1].ranks_go_on = True
        else:
            return False
        return True

    def _conclusion(self, number: int, text: str) -> bool:
        run = self.runs[-1] if self.runs else None
        if run and (match := re.search(r"Out of bounds values : (\d{1,18})", text)):
            run.out_of_bounds = max(run.out_of_bounds, int(match[1]))
            run.summaries, run.ended = run.summaries + 1, True
        elif run and ("Avg bus bandwidth :" in text or "Collective test concluded:" in text):
            run.ended = True
        elif FAILURE.search(text) or DIED.search(text):
            launched = program_name(self.log.command.program)
            # After the summary, only the shut-down failed.
            if not (self.running or launched or (not run and FAILURE.search(text))):
                return False
            run = self.runs[-1] if self.running else self._run(number, _Part.RANKS)
            run.failure = run.failure or f"aborted: {brief(text, 300)}"
        else:
            return False
        return True

    def _row(self, number: int, text: str) -> None:
        if self.runs and not self.running and self.runs[-1].headings:
            self.log.parse_warning(number, text, "it follows a finished run, and has no headings")
            return
        match = _ROW.search(text)
        assert match
        if self.runs and self.runs[-1].is_pasted_rows_beyond(int(match[1])):
            self.finish()
        run = self._run(number, _Part.ROWS)
        cells = match[4].split()
        redop = cells.pop(0) if cells and not _IS_NUMBER.fullmatch(cells[0]) else None
        # A time below 10,000 always has decimals, so a small whole number is the root.
        root = int(cells.pop(0)) if cells and re.fullmatch(r"-1|\d{1,4}", cells[0]) else -1
        own, self.halves = self.layout, []
        if own is None or len(cells) > own.width:
            own = Layout.without_headings(len(cells))
        line = Line(number, int(match[1]), int(match[2]), match[3], redop, root, [], self.log.task)
        if self.log.unterminated and cells and len(cells) <= own.needed:
            cells = cells if layout.is_whole(cells[-1]) else cells[:-1]
        if len(cells) < own.needed:
            half = own.first_half(named=own is self.layout)
            self.piece = _Piece(text, line, cells, half)
        elif len(cells) > own.width:
            self.log.parse_warning(number, text, "not a row of a known layout")
        else:
            with self.log.parsing(number, text):
                run.lines.append(line._replace(results=own.read(cells)))

    def _end_piece(self) -> None:
        """No more of the row has come."""
        piece, self.piece = self.piece, None
        if piece and len(piece.cells) == piece.half.width:
            with self.log.parsing(piece.line.number, piece.text):
                self.runs[-1].lines.append(
                    piece.line._replace(results=piece.half.read(piece.cells))
                )
        elif piece:
            self.log.parse_warning(piece.line.number, piece.text, "the row is incomplete")
