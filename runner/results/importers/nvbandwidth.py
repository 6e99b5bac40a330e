"""nvbandwidth's matrices and text output. Directions follow the data, not the printed arrow."""

import re
from dataclasses import dataclass, field
from typing import Any

from runner.errors import brief
from runner.results.columns import rates
from runner.results.importers.log import Log
from runner.units import format_size

_DEFAULT_BYTES = 512 << 20
_CASES = {  # operation, variant, source and destination; "row" and "column" are the matrix's
    "host_to_device_memcpy": ("host_to_device", "alone", "host", "column"),
    "device_to_host_memcpy": ("device_to_host", "alone", "column", "host"),
    "host_to_device_bidirectional_memcpy": ("host_to_device", "bidirectional", "host", "column"),
    "device_to_host_bidirectional_memcpy": ("device_to_host", "bidirectional", "column", "host"),
    "host_to_all_memcpy": ("host_to_device", "all", "host", "column"),
    "all_to_host_memcpy": ("device_to_host", "all", "column", "host"),
    "host_to_all_bidirectional_memcpy": ("host_to_device", "all_bidirectional", "host", "column"),
    "all_to_host_bidirectional_memcpy": ("device_to_host", "all_bidirectional", "column", "host"),
    "device_local_copy": ("device_local", "alone", "column", "column"),
    "device_to_device_memcpy_write": ("device_to_device", "alone", "row", "column"),
    "device_to_device_memcpy_read": ("device_to_device", "alone_read", "column", "row"),
    "device_to_device_bidirectional_memcpy_write": (
        "device_to_device",
        "bidirectional",
        "row",
        "column",
    ),
    "device_to_device_bidirectional_memcpy_read": (
        "device_to_device",
        "bidirectional_read",
        "column",
        "row",
    ),
    "all_to_one_write": ("device_to_device", "all_to_one", "all", "column"),
    "one_to_all_read": ("device_to_device", "all_to_one_read", "all", "column"),
    "one_to_all_write": ("device_to_device", "one_to_all", "column", "all"),
    "all_to_one_read": ("device_to_device", "one_to_all_read", "column", "all"),
    "host_device_latency": ("host_device_latency", "alone", "host", "column"),
    "device_to_device_latency": ("device_to_device_latency", "alone", "column", "row"),
}
_CELL = re.compile(r"N/A|\d{1,12}(\.\d+)?(e[-+]?\d\d?)?", re.ASCII)


@dataclass
class Machine:
    """What one run's cases have in common."""

    log: Log
    start: int
    buffer_bytes: int | None = None
    models: list[str] = field(default_factory=list)
    hosts: dict[str, None] = field(default_factory=dict)

    def add_device(self, text: str) -> None:
        """From `NAME (bus id): (host)`, of which older versions print only the start."""
        model, _, rest = text.partition(" (")
        self.models.append(brief(model))
        if host := re.search(r": \((.+)\)$", rest):
            self.hosts[host[1]] = None

    def add_outcome(self, name: str, status: str, reason: str) -> None:
        axes = self._axes(name, None) or {"operation": brief(name)}
        self.log.add("nvbandwidth", self.start, **axes, status=status, reason=f"{name}: {reason}")

    def add_cells(
        self, line: int, name: str, title: str, row: int, cells: dict[int, str], width: int
    ) -> None:
        axes = self._axes(name, width)
        if axes is None or not all(_CELL.fullmatch(cell) for cell in cells.values()):
            why = "a cell is not a number" if axes else f"unknown case {brief(name)}"
            self.log.puzzle(line, " ".join(cells.values()), why)
            return
        size = self.log.buffer_bytes or self.buffer_bytes
        remark = None if size else f"size assumed to be {format_size(_DEFAULT_BYTES)}"
        size = size or _DEFAULT_BYTES
        for column, cell in cells.items():
            if cell == "N/A":
                continue
            src, dst, copies = _ends(name, title, row, column, width)
            measured: dict[str, Any]
            if not float(cell):
                measured = {"status": "error", "reason": f"{name} printed 0"}
            elif "latency" in name:
                measured = {"time_s": float(cell) / 1e9}
            else:
                seconds = size * copies / float(cell) / 1e9
                measured = {"requested_bytes": size, "size_bytes": size * copies, "time_s": seconds}
                measured |= rates(seconds, size * copies) | {"reason": remark}
            self.log.add("nvbandwidth", self.start, **axes, src=src, dst=dst, **measured)

    def _axes(self, name: str, width: int | None) -> dict[str, Any] | None:
        if (case := _case(name)) is None:
            return None
        return {
            "operation": case[0],
            "variant": case[1],
            "transfer": "kernel"
            if name.endswith("_sm")
            else "pinned"
            if "host" in case
            else "peer",
            "backend": "cuda",
            "timing": "device",
            "graph": False,
            "in_place": False,
            "flush_l2": False,
            "streams": 1,
            "placement": "dedicated",
            "ranks": len(self.models) or width,
            "hosts": len(self.hosts) or 1,
            "host_names": " ".join(self.hosts) or None,
            "hardware": " + ".join(dict.fromkeys(self.models)) or None,
        }


def _case(name: str) -> tuple[str, str, str, str] | None:
    return _CASES.get(re.sub(r"^multinode_|_(ce|sm)$", "", name))


def _ends(name: str, title: str, row: int, column: int, width: int) -> tuple[str, str, int]:
    """Source, destination, and how many buffers the cell's rate counts."""
    case = _case(name)
    assert case
    src, dst = (str({"row": row, "column": column}.get(end, end)) for end in case[2:])
    if case[0] == "device_to_device" and "bidirectional" in name:
        # Newer versions print each direction and the total. Older ones print one matrix: a
        # direction for the copy engines, and the sum for kernels.
        part = re.search(r"(?:Read|Write)([12])|Total", title)
        if (part[0] == "Total") if part else name.endswith("_sm"):
            both = f"{min(row, column)}+{max(row, column)}"
            return both, both, 2
        if part and part[1] == "2":
            return dst, src, 1
    return src, dst, max(width - 1, 1) if "all" in (src, dst) else 1


class NvbandwidthText:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.machine: Machine | None = None
        self.buffer_bytes: int | None = None  # from a command line in the log
        self.case: str | None = None
        self.title: str | None = None  # of the matrix being read
        self.columns: list[int] | None = None
        self.answered = True
        self.previous = ""
        self.prefix = ""  # what a launcher puts before each line

    def feed(self, number: int, line: str) -> bool:
        """Whether the line was nvbandwidth's."""
        before, found, _ = line.partition("nvbandwidth Version:")
        self.prefix = before.strip() if found else self.prefix
        text = " ".join(line.strip().removeprefix(self.prefix).split())
        if not text:
            return False
        previous, self.previous = self.previous, text
        if match := re.search(r"nvbandwidth\b.* (?:-b ?|--bufferSize[ =])(\d{1,7})\b", text):
            self.buffer_bytes = int(match[1]) << 20
        elif match := re.match(r"nvbandwidth Version: (\S+)", text):
            self.finish()
            self.machine = None
            self._machine(number).log.facts["nvbandwidth"] = match[1]
        elif match := re.fullmatch(r"Running ([a-z_]+(?:_ce|_sm|_copy))\.", text):
            self.finish()
            self._machine(number)
            self.case, self.answered = match[1], False
        elif self.machine is None:
            return False
        elif match := re.fullmatch(r"((?:CUDA )?(?:Runtime|Driver) Version): (\S+)", text):
            self.log.facts[match[1]] = match[2]
        elif match := re.fullmatch(r"Device \d+: (.+)", text):
            if not self.machine.models and " " not in previous:
                self.machine.hosts[previous] = None
            self.machine.add_device(match[1])
        elif match := re.fullmatch(r"Waiv(?:ing|ed:) ([a-z_]+)\.?", text):
            self.machine.add_outcome(match[1], "unsupported", "waived")
        else:
            return self._matrix(number, text)
        return True

    def finish(self) -> None:
        if self.machine and self.case and not self.answered:
            self.machine.add_outcome(
                self.case, "error", "the log stops before its result is complete"
            )
        self.case, self.title, self.answered = None, None, True

    def _machine(self, number: int) -> Machine:
        if self.machine is None:
            self.machine, self.buffer_bytes = Machine(self.log, number, self.buffer_bytes), None
        return self.machine

    def _matrix(self, number: int, text: str) -> bool:
        assert self.machine
        words = text.split()
        if not self.case:
            return False
        if text.endswith(("(GB/s)", "(ns)")) and not text.startswith(("#", "(B)")):
            self.title, self.columns = text, None
        elif self.title is None or not words[0].isdecimal() or len(words[0]) > 6:
            if self.title and sum(bool(_CELL.fullmatch(word)) for word in words[1:]) > 1:
                self.log.puzzle(number, text, "not a row of the matrix")
                return True
            if words[0] == "SUM":
                self.title, self.answered = None, True
            return False
        elif self.columns is None and all(word.isdecimal() and len(word) < 7 for word in words):
            self.columns = [int(word) for word in words]
        elif self.columns is None or len(words) != len(self.columns) + 1:
            self.log.puzzle(number, text, "the row does not fit the matrix's columns")
        else:
            cells = dict(zip(self.columns, words[1:], strict=True))
            self.machine.add_cells(number, self.case, self.title, int(words[0]), cells, len(cells))
            square = "device_to_device" in self.case
            self.answered = not square or int(words[0]) == self.columns[-1]
        return True
