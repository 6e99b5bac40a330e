"""What each collective takes and must give, and how nccl-tests counts its bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

ALIGNMENT = 16  # bytes
BUCKETED = ("all_reduce", "all_gather", "reduce_scatter")  # training can merge calls of these

# A block of a rank's output: the ranks whose inputs it combines, and which block of those inputs.
Block = tuple[Sequence[int], int]


@dataclass(frozen=True)
class Collective:
    """A collective's buffers consist of equal blocks: one for each rank if `split`, or else one."""

    name: str
    about: str
    bus_factor: Callable[[int], float]
    takes: Callable[[int, int, int], int]  # (rank, ranks, root) -> blocks of input
    gives: Callable[[int, int, int], list[Block]]  # (rank, ranks, root) -> the output
    split: bool = False
    reduces: bool = False
    rooted: bool = False
    has_in_place: bool = True
    uneven: bool = False  # each pair of ranks has a length of its own

    def blocks(self, ranks: int) -> int:
        return ranks if self.split else 1

    def block_length(self, nbytes: int, ranks: int, itemsize: int) -> int:
        """Return a block's elements. As in nccl-tests, a share is rounded down to 16 bytes."""
        if self.split:
            return nbytes // ranks // ALIGNMENT * ALIGNMENT // itemsize
        return nbytes // itemsize

    def in_place_offsets(self, rank: int, ranks: int, root: int) -> tuple[int, int]:
        """Return the blocks at which input and output start in their common buffer.

        As in NCCL, the smaller of the two lies at this rank's block of the larger.
        """
        inputs = self.takes(rank, ranks, root)
        outputs = len(self.gives(rank, ranks, root))
        if 0 < inputs < outputs:
            return rank, 0
        if 0 < outputs < inputs:
            return 0, rank
        return 0, 0


# A barrier has no buffers and so no schedule, which is why it is not in COLLECTIVES.
BARRIER = Collective(
    "barrier",
    "no rank goes on before all have come",
    bus_factor=lambda n: 0.0,
    takes=lambda rank, n, root: 0,
    gives=lambda rank, n, root: [],
    has_in_place=False,
)

_ALL_TO_ALL = Collective(
    "all_to_all",
    "rank i ends with everyone's slice i",
    bus_factor=lambda n: (n - 1) / n,
    takes=lambda rank, n, root: n,
    gives=lambda rank, n, root: [([origin], rank) for origin in range(n)],
    split=True,
    has_in_place=False,
)

COLLECTIVES = {
    collective.name: collective
    for collective in (
        Collective(
            "all_reduce",
            "every rank ends with the reduction of all buffers",
            bus_factor=lambda n: 2 * (n - 1) / n,
            takes=lambda rank, n, root: 1,
            gives=lambda rank, n, root: [(range(n), 0)],
            reduces=True,
        ),
        Collective(
            "all_gather",
            "every rank ends with every rank's slice",
            bus_factor=lambda n: (n - 1) / n,
            takes=lambda rank, n, root: 1,
            gives=lambda rank, n, root: [([origin], 0) for origin in range(n)],
            split=True,
        ),
        Collective(
            "reduce_scatter",
            "rank i ends with the reduction of everyone's slice i",
            bus_factor=lambda n: (n - 1) / n,
            takes=lambda rank, n, root: n,
            gives=lambda rank, n, root: [(range(n), rank)],
            split=True,
            reduces=True,
        ),
        Collective(
            "broadcast",
            "every rank ends with the root's buffer",
            bus_factor=lambda n: 1.0,
            takes=lambda rank, n, root: 1 if rank == root else 0,
            gives=lambda rank, n, root: [([root], 0)],
            rooted=True,
        ),
        Collective(
            "reduce",
            "the root ends with the reduction of all buffers",
            bus_factor=lambda n: 1.0,
            takes=lambda rank, n, root: 1,
            gives=lambda rank, n, root: [(range(n), 0)] if rank == root else [],
            reduces=True,
            rooted=True,
        ),
        Collective(
            "gather",
            "the root ends with every rank's slice",
            bus_factor=lambda n: (n - 1) / n,
            takes=lambda rank, n, root: 1,
            gives=lambda rank, n, root: [([origin], 0) for origin in range(n) if rank == root],
            split=True,
            rooted=True,
        ),
        Collective(
            "scatter",
            "rank i ends with the root's slice i",
            bus_factor=lambda n: (n - 1) / n,
            takes=lambda rank, n, root: n if rank == root else 0,
            gives=lambda rank, n, root: [([root], rank)],
            split=True,
            rooted=True,
        ),
        _ALL_TO_ALL,
        replace(
            _ALL_TO_ALL,
            name="all_to_all_v",
            about="all_to_all with uneven slices, by skew= or matrix=",
            uneven=True,
        ),
        Collective(
            "sendrecv",
            "every rank sends its buffer to the next",
            bus_factor=lambda n: 1.0,
            takes=lambda rank, n, root: 1,
            gives=lambda rank, n, root: [([(rank - 1) % n], 0)],
            has_in_place=False,
        ),
    )
}
