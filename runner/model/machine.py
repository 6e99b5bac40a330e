"""What a machine has, as plain data that the supervisor can plan from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

SWITCH = "switch"
ETHERNET = "Ethernet"  # without RDMA
_MOST_PEERS = 8  # CUDA's limit for a GPU that is not on an NVSwitch


class Path(IntEnum):
    """How two GPUs reach each other, best first."""

    DIRECT = 0  # NVLink, or a link of which nothing is known
    PCIE = 1  # a read must wait for its answer, so writes are faster
    HOST_BRIDGES = 2  # peer traffic between bridges or sockets is slower than a bounce
    NONE = 3


@dataclass
class Gpu:
    name: str
    uuid: str
    memory_bytes: int
    bus_id: str | None = None
    numa_node: int | None = None
    pcie: str | None = None
    pcie_gb_s: float | None = None  # each way
    nvlink_gb_s: dict[str, float] = field(default_factory=dict)  # by peer's bus id, or SWITCH
    peers: list[int] = field(default_factory=list)  # GPUs whose memory this one can address
    host_bridge: str | None = None
    c2c_gb_s: float | None = None  # each way; this link to the host then replaces PCIe
    capability: float | None = None  # CUDA's compute capability, as 9.0


class Reading(NamedTuple):
    """A GPU's state at the end of a point's samples."""

    bus_id: str
    temperature_c: int | None
    throttling: tuple[str, ...]
    link_errors: int | None  # since the point's warm-up; None if they could not all be counted


@dataclass
class Card:
    """A network card's port."""

    name: str
    kind: str
    up: bool
    gb_s: float | None = None  # each way

    @property
    def text(self) -> str:
        rate = f"at {self.gb_s * 8:g} Gb/s ({self.gb_s:g} GB/s)" if self.gb_s else "of unknown rate"
        return f"{self.kind} {rate if self.up else 'that is down'}"


@dataclass
class Machine:
    host: str
    system: str
    cpu: str
    cores: int
    memory_bytes: int
    numa_nodes: list[int]
    versions: dict[str, str]
    variables: dict[str, str]
    gpus: list[Gpu] = field(default_factory=list)
    no_gpu: str | None = None  # why there is none, and what to do
    no_triton: str | None = None
    backends: list[str] = field(default_factory=list)
    closed_numa_nodes: list[int] = field(default_factory=list)  # a container allows no memory there
    cards: list[Card] = field(default_factory=list)
    no_nccl4py: str | None = None  # why an NVIDIA machine cannot call NCCL directly

    @property
    def rocm(self) -> bool:
        return "rocm" in self.versions

    def fastest_cards(self) -> list[Card]:
        """Those that a library would use: the fastest RDMA ports of one kind, or else one card."""
        working = [card for card in self.cards if card.gb_s]
        if not (rdma := [card for card in working if card.kind != ETHERNET]):
            return sorted(working, key=lambda card: card.gb_s or 0)[-1:]
        alike = ([c for c in rdma if (c.kind, c.gb_s) == (card.kind, card.gb_s)] for card in rdma)
        return max(alike, key=lambda cards: sum(card.gb_s or 0 for card in cards))

    def nearest_node(self, gpu: int) -> int | None:
        """The GPU's NUMA node, if memory can be put there."""
        node = self.gpus[gpu].numa_node
        return None if node in self.closed_numa_nodes else node

    def path(self, gpu: int, peer: int) -> Path:
        near, far = self.gpus[gpu], self.gpus[peer]
        if not self.can_address(gpu, peer):
            return Path.NONE
        if gpu == peer or _nvlink_gb_s(near, far) or not (near.pcie_gb_s and far.pcie_gb_s):
            return Path.DIRECT
        places = (near.host_bridge, far.host_bridge), (near.numa_node, far.numa_node)
        apart = any(None not in pair and pair[0] != pair[1] for pair in places)
        return Path.HOST_BRIDGES if apart else Path.PCIE

    def can_address(self, gpu: int, peer: int) -> bool:
        return gpu == peer or peer in self.gpus[gpu].peers

    def why_too_many_peers(self, pairs: Iterable[Sequence[int]]) -> str | None:
        """The reason why these pairs of GPUs cannot all address each other at once, if any."""
        peers = defaultdict(set)
        for one, other in pairs:
            if one != other:
                peers[one].add(other)
                peers[other].add(one)
        for index, own in sorted(peers.items()):
            gpu = self.gpus[index]
            if len(own) > _MOST_PEERS and gpu.pcie_gb_s and SWITCH not in gpu.nvlink_gb_s:
                return (
                    f"GPU {index} would need {len(own)} peers, and without an NVSwitch it can have "
                    f"{_MOST_PEERS}"
                )
        return None

    def link_gb_s(self, gpu: int, peer: int | None) -> float | None:
        """The nominal one-way rate from a GPU to another, or to the host (`peer` None)."""
        near = self.gpus[gpu]
        if peer is None:
            return near.c2c_gb_s or near.pcie_gb_s
        if peer == gpu:
            return None
        far = self.gpus[peer]
        both = near.pcie_gb_s and far.pcie_gb_s and min(near.pcie_gb_s, far.pcie_gb_s)
        return _nvlink_gb_s(near, far) or both or None


def _nvlink_gb_s(near: Gpu, far: Gpu) -> float | None:
    switched = far.nvlink_gb_s.get(SWITCH) and near.nvlink_gb_s.get(SWITCH)
    return near.nvlink_gb_s.get(far.bus_id or "") or switched


def hardware_name(models: Iterable[str]) -> str:
    """The `hardware` column, spelt alike in measured and imported rows."""
    return " + ".join(dict.fromkeys(models))


def nccl_version(code: int) -> str:
    """NCCL's version code has had two digits for the minor version since 2.9."""
    major, rest = divmod(code, 10_000 if code >= 10_000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"
