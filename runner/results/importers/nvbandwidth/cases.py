"""What each of nvbandwidth's cases measures. Directions follow the data, not the printed arrow."""

import re
from dataclasses import dataclass

_H2D, _D2H, _PEERS, _LOCAL = "host_to_device", "device_to_host", "device_to_device", "device_local"
# Each case has an operation, a variant, a source and a destination. "row" and "column" stand for
# the GPU of a cell's row and of its column.
_CASES = {
    "host_to_device_memcpy": (_H2D, "alone", "host", "column"),
    "device_to_host_memcpy": (_D2H, "alone", "column", "host"),
    "host_to_device_bidirectional_memcpy": (_H2D, "bidirectional", "host", "column"),
    "device_to_host_bidirectional_memcpy": (_D2H, "bidirectional", "column", "host"),
    "host_to_all_memcpy": (_H2D, "all", "host", "column"),
    "all_to_host_memcpy": (_D2H, "all", "column", "host"),
    "host_to_all_bidirectional_memcpy": (_H2D, "all_bidirectional", "host", "column"),
    "all_to_host_bidirectional_memcpy": (_D2H, "all_bidirectional", "column", "host"),
    "device_local_copy": (_LOCAL, "alone", "column", "column"),
    "device_local_read": (_LOCAL, "read_only", "column", "column"),
    "device_local_write": (_LOCAL, "write_only", "column", "column"),
    "device_to_device_memcpy_write": (_PEERS, "alone", "row", "column"),
    "device_to_device_memcpy_read": (_PEERS, "alone_read", "column", "row"),
    "device_to_device_bidirectional_memcpy_write": (_PEERS, "bidirectional", "row", "column"),
    "device_to_device_bidirectional_memcpy_read": (_PEERS, "bidirectional_read", "column", "row"),
    "all_to_one_write": (_PEERS, "all_to_one", "all", "column"),
    "one_to_all_read": (_PEERS, "all_to_one_read", "all", "column"),
    "one_to_all_write": (_PEERS, "one_to_all", "column", "all"),
    "all_to_one_read": (_PEERS, "one_to_all_read", "column", "all"),
    "device_to_device_all_to_one_write": (_PEERS, "all_to_one", "all", "column"),
    "device_to_device_all_from_one_read": (_PEERS, "one_to_all_read", "column", "all"),
    "device_to_device_broadcast_one_to_all": (_PEERS, "multicast", "column", "all"),
    "device_to_device_broadcast_all_to_all": (_PEERS, "all_multicast", "all", "all"),
    "multicast_fabric_put": (_PEERS, "multicast_put", "all", "all"),
    "bisect_write": (_PEERS, "bisect", "column", "row"),
    "host_device_latency": ("host_device_latency", "alone", "host", "column"),
    "device_to_device_latency": ("device_to_device_latency", "alone", "column", "row"),
}
_NAME = re.compile(r"(?P<multinode>multinode_)?(?P<case>.+?)(?:_(?P<engine>ce|sm|tma))?")
_PART = re.compile(r"\b(?:Read|Write)([12])\b|\b(Total)\b")


@dataclass(frozen=True)
class Case:
    operation: str
    variant: str
    src: str
    dst: str
    engine: str | None  # "ce" is the copy engine, and "sm" a kernel
    multinode: bool

    @classmethod
    def named(cls, name: str) -> "Case | None":
        match = _NAME.fullmatch(name)
        if not match or match["case"] not in _CASES:
            return None
        operation, variant, src, dst = _CASES[match["case"]]
        multinode = bool(match["multinode"])
        return cls(operation, variant, src, dst, engine=match["engine"], multinode=multinode)

    @property
    def transfer(self) -> str:
        if self.engine == "sm":
            return "kernel"
        if self.engine == "tma":
            return "tma"
        return "pinned" if "host" in (self.src, self.dst) else "peer"

    @property
    def both_ways(self) -> bool:
        """Return whether newer versions print three matrices: each direction, and the total."""
        return self.operation == _PEERS and self.variant.startswith("bidirectional")

    def ends(self, part: str | None, row: int, column: int) -> tuple[str, str]:
        """Return a cell's `src` and `dst`. Both are "0+1" where the cell sums both directions."""
        # Where there is only one matrix, it holds the total for a kernel, and otherwise one way.
        is_total = part == "Total" if part else self.engine == "sm"
        if self.both_ways and is_total:
            both = f"{min(row, column)}+{max(row, column)}"
            return both, both
        if self.both_ways and part:
            # Part 1 flows from the column to the row, except for writes between nodes.
            writes_between_nodes = self.multinode and self.variant == "bidirectional"
            from_row = part == ("1" if writes_between_nodes else "2")
            return (str(row), str(column)) if from_row else (str(column), str(row))
        place = {"row": str(row), "column": str(column)}
        return place.get(self.src, self.src), place.get(self.dst, self.dst)

    def copies(self, src: str, ranks: int) -> int:
        """Return how many buffers a cell's rate counts."""
        if self.variant == "all_multicast":
            return ranks
        if "all" in (self.src, self.dst) and "multicast" not in self.variant:
            return max(ranks - 1, 1)
        return 2 if "+" in src else 1


def part_in(title: str) -> str | None:
    """Return which of a bidirectional case's matrices a title announces: "1", "2" or "Total"."""
    match = _PART.search(title)
    return (match[1] or match[2]) if match else None
