"""Read the tables that the OSU micro-benchmarks print. Nothing marks a table's end."""

import re
from dataclasses import dataclass, field

from runner.model.collectives import COLLECTIVES
from runner.model.columns import Row, rates
from runner.model.errors import brief
from runner.results.importers.command import DIED, Command
from runner.results.importers.log import (
    CUT_SHORT,
    Log,
    columns_from_rate,
    columns_from_time,
    host_columns,
)
from runner.results.importers.osu.benchmarks import Benchmark
from runner.results.importers.printed import Printed

PROGRAM = r"osu_[a-z_]{1,40}"

_SOURCE = "osu"
_HEADING = re.compile(r" ?(Size|Iterations|Validation|Messages/s|MB/s|[^()]{1,30}\([^()]{1,9}\))")
# The first of these headings that a table has is the column of its result.
_FIGURES = ("Pure Comm.(us)", "Avg Latency(us)", "Latency(us)", "Bandwidth(MB/s)", "MB/s")
_CELL = re.compile(r"\d{1,15}(?:\.\d\d+)?|Pass|Fail", re.ASCII)
_BUFFER = re.compile(r"(?:Buffer|Memory) on (HOST|DEVICE|MANAGED)")
_TYPES = {"MPI_CHAR": "int8", "MPI_INT": "int32", "MPI_FLOAT": "float32", "MPI_DOUBLE": "float64"}
_NO_RANKS = (
    "the log does not give its rank count, so there is no bus bandwidth, and a size that is one "
    "rank's slice stays so. Say it with --ranks N"
)


@dataclass
class _Run:
    start: int
    benchmark: Benchmark
    command: Command
    memory: str | None
    dtype: str | None = None
    pairs: int | None = None
    headings: list[str] = field(default_factory=list)
    last_size: int | None = None
    cut: bool = True  # a table counts as cut short until a whole row is read


def _memory(benchmark: Benchmark, command: Command) -> str | None:
    """Return where the buffers lie, such as "device" or "host_to_device", or None if unknown.

    Each rank of a pair chooses its memory, as in `osu_bw H D`. A title with CUDA does not show how.
    """
    if benchmark.is_collective or benchmark.memory == "host":
        return benchmark.memory
    letters = re.search(r" ([HDM]) ([HDM])(?= |$)", command.arguments)
    if not letters:
        return None
    names = {"H": "host", "D": "device", "M": "managed"}
    sender, receiver = names[letters[1]], names[letters[2]]
    return sender if sender == receiver else f"{sender}_to_{receiver}"


class OsuText:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.run: _Run | None = None

    def feed(self, number: int, line: str) -> bool:
        run = self.run
        text = line.lstrip("# ")
        if "OSU " in line and (benchmark := Benchmark.titled(line)):
            self.finish()
            command = self.log.take_command(PROGRAM)
            self.run = _Run(number, benchmark, command, _memory(benchmark, command))
            if benchmark.is_collective and not (command.processes or self.log.ranks):
                self.log.note(number, "unknown rank counts", _NO_RANKS)
            if benchmark.version:
                self.log.remember(_SOURCE, benchmark.version)
        elif not run:
            return False
        elif self.log.command.program:  # another command has been typed
            self.finish()
            return False
        elif buffers := _BUFFER.findall(text):
            run.memory = "_to_".join(dict.fromkeys(buffers)).lower()
        elif match := re.fullmatch(r"Datatype: (\w+)\.?", text):
            run.dtype = _TYPES.get(match[1], brief(match[1]))
            run.last_size = None  # the sizes start again for each type
        elif match := re.search(r"\[ pairs: ([1-9]\d{0,6}) \]", text):
            run.pairs = int(match[1])
        elif text.startswith(("Size ", "Avg Latency", "Overall(us)")) and len(text) < 400:
            names = _HEADING.findall(text)
            run.headings = [name.replace(" (", "(").removeprefix("Bi-") for name in names]
            run.last_size = None
            run.cut = True
        elif DIED.search(text) or text.startswith("DATA VALIDATION ERROR"):
            self._fail(run, f"aborted: {brief(text, 300)}")
        else:
            return line[0].isdigit() and self._read_row(number, line, run)
        return True

    def finish(self) -> None:
        if self.run and self.run.cut:
            self._fail(self.run, CUT_SHORT)
        self.run = None

    def _fail(self, run: _Run, reason: str) -> None:
        failed: Row = {"status": "error"}
        if "VALIDATION" in reason:
            failed = {"status": "wrong", "wrong": 1}
        self.log.add(_SOURCE, run.start, **self._axes(run), **failed, reason=reason)
        self.run = None

    def _read_row(self, number: int, line: str, run: _Run) -> bool:
        words = line.split()
        cells = dict(zip(run.headings, words, strict=False))
        figure = next((name for name in _FIGURES if name in cells), "")
        fits = (
            len(words) == len(run.headings)
            and all(map(_CELL.fullmatch, words))
            and "." in cells.get(figure, "")
            and cells.get("Size", "0").isdecimal()
        )
        size = int(cells["Size"]) if fits and "Size" in cells else None
        # Sizes never shrink within a table. A table without sizes, a barrier's, has only one row.
        is_next_row = run.cut if size is None else size >= (run.last_size or 0)
        if fits and is_next_row:
            run.last_size = size
            run.cut = False
            with self.log.parsing(number, line):
                row = self._axes(run)
                row |= self._measured(number, run, row["ranks"], cells, figure)
                self.log.add(_SOURCE, run.start, **row)
        elif self.log.unterminated:
            run.cut = True
        elif re.match(r"\d+ (?:\d+\.\d\d|-?nan|inf)\b", line):
            self.log.parse_warning(number, line, "not a row of the table above it")
        else:
            return False
        return True

    def _ranks(self, run: _Run) -> int | None:
        """Return the rank count from the log, or else from the user."""
        if run.benchmark.ranks:
            return run.benchmark.ranks
        if run.pairs:
            return 2 * run.pairs
        if processes := run.command.processes:
            return processes
        if self.log.ranks:
            self.log.used.add("ranks")
        return self.log.ranks

    def _axes(self, run: _Run) -> Row:
        benchmark = run.benchmark
        ranks = self._ranks(run)
        variants = [benchmark.variant] if benchmark.variant else []
        if benchmark.prints_a_share and not ranks:
            variants.append("size_per_rank")
        hosts = [] if self.log.hosts else run.command.hosts  # `Log.add` fills in the user's hosts
        return host_columns(hosts) | {
            "operation": benchmark.operation,
            "variant": "_".join(variants) or None,
            "strategy": "library" if benchmark.is_collective else None,
            "transfer": run.memory,
            "backend": benchmark.backend,
            "dtype": run.dtype,
            "ranks": ranks,
        }

    def _measured(
        self, number: int, run: _Run, ranks: int | None, cells: dict[str, str], figure: str
    ) -> Row:
        benchmark = run.benchmark
        printed = Printed.parse(cells[figure])
        size = run.last_size
        if size is not None and benchmark.prints_a_share:
            size *= ranks or 1
        row: Row = {"requested_bytes": size, "size_bytes": size}
        if cells.get("Validation") == "Fail":
            return row | {"status": "wrong", "wrong": 1, "reason": "its validation failed"}
        row["wrong"] = 0 if "Validation" in cells else None
        if figure.endswith(("MB/s)", "MB/s")):
            if "Messages/s" in cells:
                by_count = Printed.parse(cells["Messages/s"]).times((size or 0) / 1e6)
                if not printed.agrees(by_count):
                    self.log.note(number, "rates that disagree", "MB/s and Messages/s disagree")
            copies = 2 if benchmark.variant == "bidirectional" else (run.pairs or 1)
            return row | columns_from_rate(size or 0, printed.value / 1e3, copies)
        row |= columns_from_time(printed.value)
        if benchmark.is_collective and size is not None and "time_s" in row:
            row |= rates(row["time_s"], size, _bus_factor(benchmark.operation, ranks))
        return row


def _bus_factor(operation: str, ranks: int | None) -> float | None:
    if not ranks:
        return None
    collective = COLLECTIVES.get(operation)
    return collective.bus_factor(ranks) if collective else 1 - 1 / ranks
