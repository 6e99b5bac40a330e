"""What the detectors of causes share: the runs of which NCCL gave an account, and a base class."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar, Self, TypeVar

from runner.analysis.findings.finding import Finding
from runner.analysis.table import nodes
from runner.analysis.table.pooling import PooledResults
from runner.model.nccl_setup import NET, NcclSetup, NodeSetup
from runner.model.wording import joined
from runner.results.saved import FOLDER, to_rows

# The makers' boards from A100 and MI300 on join every GPU to every other by NVLink or xGMI.
_BOARD = re.compile(
    r"A[18]00-SXM|H[18]00 (?:\d+GB HBM3|SXM)|\bG?B[23]00\b|\bMI3\d\dX"
    r"|\b(?:H800|H200|H20)\b(?! PCIe| NVL)|^[AH][18]00$",
    re.IGNORECASE,
)


def is_a_board(hardware: str) -> bool:
    return bool(_BOARD.search(hardware))


@dataclass(frozen=True, kw_only=True)
class Run:
    """Rows that have the same setup, hardware, ranks and operation."""

    setup: NcclSetup
    folder: str
    hardware: str
    ranks: int | None
    hosts: int | None
    host_names: frozenset[str]
    operation: str

    @cached_property
    def nodes(self) -> list[NodeSetup]:
        """Runs that printed into one log at the same time share a setup, but not their hosts."""
        own = [node for node in self.setup.nodes if node.host in self.host_names]
        return own or list(self.setup.nodes)

    @property
    def is_on_boards(self) -> bool:
        return is_a_board(self.hardware)

    @cached_property
    def crosses_a_network(self) -> bool:
        """NCCL also chooses a network for one node or one NVLink domain, and leaves it idle."""
        if self.hosts == 1 or self.ranks == 1:
            return False
        has_connected = any(NET in node.transports for node in self.nodes)
        if self.setup.node_count:
            return self.setup.node_count > 1 or (has_connected and len(self.nodes) > 1)
        if (self.hosts or len(self.nodes)) > 1:
            return True
        return has_connected and not any(node.setting("NCCL_SHM_DISABLE") for node in self.nodes)

    @cached_property
    def node_with_rdma(self) -> NodeSetup | None:
        return next((node for node in self.nodes if node.network and not node.over_sockets), None)

    def gpus_of(self, node: NodeSetup) -> int:
        """Return how many of the node's GPUs one communicator has, or 0 if that is unknown."""
        return self.ranks // self.hosts if self.ranks and self.hosts else node.gpus


def runs_of(results: PooledResults) -> Iterator[Run]:
    rows = results.rows
    has_a_setup = rows["nccl_setup"].notna() & rows["sharing"].isna()
    if not has_a_setup.any():
        return
    keys = ["nccl_setup", FOLDER, "hardware", "ranks", "hosts", "host_names"]
    for row in to_rows(rows.loc[has_a_setup, [*keys, "operation"]].drop_duplicates()):
        if setup := results.saved.nccl_setups.get(row["nccl_setup"]):
            yield Run(
                setup=setup,
                folder=row[FOLDER],
                hardware=row["hardware"] or "",
                ranks=row["ranks"],
                hosts=row["hosts"],
                host_names=frozenset(nodes.split(row["host_names"])),
                operation=row["operation"],
            )


@dataclass(frozen=True, kw_only=True, eq=False)
class SlowPath(Finding):
    """Data took a slower way than the hardware may have."""

    explains_a_slow_rate = True
    heading = "Causes"
    in_short: ClassVar[str]  # a sentence for the top of a page

    @property
    def place(self) -> str:
        """What `text` starts with. A pasted log may have lost its hosts' names."""
        return f"{joined(self.nodes)}: " if self.nodes else ""

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return " ".join(dict.fromkeys(finding.in_short for finding in findings))


F = TypeVar("F", bound=Finding)


def over_nodes(findings: Iterable[F]) -> Iterator[F]:
    """Make one finding of those that differ only in their nodes."""
    alike: dict[tuple[object, ...], list[F]] = {}
    for finding in findings:
        facts = (getattr(finding, each.name) for each in fields(finding) if each.name != "nodes")
        alike.setdefault((type(finding), *facts), []).append(finding)
    for group in alike.values():
        names = {name for finding in group for name in finding.nodes if name}
        yield replace(group[0], nodes=tuple(sorted(names, key=nodes.natural)))
