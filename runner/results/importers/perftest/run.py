"""Turn one run of perftest into rows, whether it was read from text or from JSON."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.model.columns import Row
from runner.model.errors import brief
from runner.results.importers.command import Command
from runner.results.importers.log import Log, columns_from_rate, columns_from_time, whole_number
from runner.results.importers.printed import Printed

PROGRAM = r"ib_(?:write|read|send|atomic)_(?:bw|lat)"
# Each of perftest's units in GB/s. What it calls MB is a MiB.
GB_S = {"MB/sec": (1 << 20) / 1e9, "MiB/sec": (1 << 20) / 1e9, "Gb/sec": 1 / 8}

_TITLE = re.compile(
    r"\b(?:RDMA_)?(?P<verb>Send|Write|Read|Atomic)(?P<variant>(?:[ _]\w{1,16}?){0,8}?)"
    r"[ _](?P<measure>BW|Latency)[ _](?P<multicast>Multicast[ _])?Test$"
)


class Benchmark(NamedTuple):
    operation: str
    variant: str | None


def benchmark_in_title(text: str) -> Benchmark | None:
    if not (match := _TITLE.search(text)):
        return None
    operation = f"rdma_{match['verb'].lower()}"
    if match["measure"] == "Latency":
        operation += "_latency"
    words = re.findall(r"[a-z]+", f"{match['variant']} {match['multicast'] or ''}".lower())
    return Benchmark(operation, variant="_".join(words) or None)


def benchmark_without_title(headings: str, command: Command) -> Benchmark:
    """Return what the headings and the command line say of a table pasted without its title."""
    program = re.fullmatch(r"ib_(?P<verb>[a-z]+)_[a-z]+", command.program)
    operation = f"rdma_{program['verb']}" if program else "rdma"
    if "BW average" not in headings:
        operation += "_latency"
    if program and re.search(r" (?:-b|--bidirectional)(?= |$)", command.arguments):
        return Benchmark(operation, variant="bidirectional")
    return Benchmark(operation, variant=None)


@dataclass
class Run:
    log: Log
    start: int
    command: Command
    benchmark: Benchmark
    device: str | None = None
    connection: str | None = None
    queue_pairs: int | None = None
    on_a_gpu: bool = False
    addresses: set[str] = field(default_factory=set)

    def read_setting(self, name: str, value: object) -> None:
        """Read a setting under the name that it has in the text or in the JSON."""
        name = name.replace(" ", "_")
        if name == "Device":
            self.device = self.device or brief(value)
            self.log.remember("rdma_device", value)
        elif name == "Connection_type":
            self.connection = brief(value).lower()
        elif name == "Number_of_qps":
            self.queue_pairs = whole_number(value)
        elif name == "cuda_device" or (re.fullmatch(r"Use_\w+_memory", name) and value == "ON"):
            self.on_a_gpu = True

    def add_bandwidth(
        self, line: int, size: int, average: str, mpps: str | None, unit: str | None
    ) -> None:
        """Add a row from the average bandwidth and the millions of messages per second.

        Without a `unit`, take the unit in which the two numbers agree.
        """
        printed = Printed.parse(average)
        if mpps:
            by_count = Printed.parse(mpps).times(size / 1e3)
        else:
            by_count = printed.times(GB_S[unit or ""])
        fitting = [each for each in GB_S if printed.times(GB_S[each]).agrees(by_count)]
        if not (unit or fitting):
            raise ValueError("BW average and MsgRate disagree in any unit")
        if unit and unit not in fitting:
            self.log.note(line, "rates that disagree", "BW average and MsgRate disagree")
        rate = printed.value * GB_S[unit or fitting[0]]
        if not rate:  # the average was rounded to 0, and the message rate has more digits
            rate = by_count.value
        copies = 2 if "bidirectional" in (self.benchmark.variant or "") else 1
        self.add_row(columns_from_rate(size, rate, copies))

    def add_latency(self, size: int, figures: dict[str, str]) -> None:
        """Add a row with the typical time. A run for a set duration prints only the mean."""
        row = columns_from_time(Printed.parse(figures.get("t_typical") or figures["t_avg"]).value)
        if "t_min" in figures and "time_s" in row:
            row["time_min_s"] = Printed.parse(figures["t_min"]).value / 1e6 or None
        self.add_row(row | {"requested_bytes": size, "size_bytes": size})

    def add_row(self, measured: Row) -> None:
        """Add a row. Its hosts are the two NICs' addresses, unless the user has named the hosts."""
        transfer = [self.connection] if self.connection else []
        if self.on_a_gpu or re.search(r"--use_(?:cuda|rocm)", self.command.arguments):
            transfer.append("gpudirect")
        hosts_are_named = bool(self.log.hosts)
        by_address = len(self.addresses) == 2 and not hosts_are_named
        self.log.add(
            "perftest",
            self.start,
            operation=self.benchmark.operation,
            variant=self.benchmark.variant,
            transfer="_".join(transfer) or None,
            backend="verbs",
            ranks=2,
            streams=self.queue_pairs,
            hardware=self.device if hosts_are_named else None,
            host_names=" ".join(sorted(self.addresses)) if by_address else None,
            **measured,
        )
