"""The language that strategies are written in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Buffer = Literal["input", "output", "scratch"]


class Slot(NamedTuple):
    rank: int
    buffer: Buffer
    chunk: int

    def __str__(self) -> str:
        return f"rank {self.rank}'s {self.buffer}[{self.chunk}]"


class Op(NamedTuple):
    """`rank` reduces the sources and writes the result to every destination."""

    rank: int
    sources: Sequence[Slot]
    destinations: Sequence[Slot]


@dataclass(frozen=True)
class Schedule:
    """Steps run in order. The operations of one step run in any order, or at once.

    The buffer is cut into `chunks`. Where the collective gives each rank a slice (such as
    all_gather and all_to_all), each slice is, and chunk k of slice i is `i * chunks + k`.
    """

    steps: Sequence[Sequence[Op]]
    chunks: int = 1


def given(rank: int, chunk: int = 0) -> Slot:
    return Slot(rank, "input", chunk)


def result(rank: int, chunk: int = 0) -> Slot:
    return Slot(rank, "output", chunk)


def scratch(rank: int, chunk: int = 0) -> Slot:
    return Slot(rank, "scratch", chunk)


def pull(destination: Slot, *sources: Slot) -> Op:
    """The destination's rank fetches the sources and reduces them."""
    return Op(destination.rank, sources, [destination])


def push(source: Slot, *destinations: Slot) -> Op:
    """The source's rank sends it to the destinations."""
    return Op(source.rank, [source], destinations)


@dataclass(frozen=True)
class Phase:
    """A collective that runs within each of `groups` at once, by a shipped strategy or a function.

    A strategy may return a list of phases instead of a `Schedule`. Each phase takes what the
    previous phase left on a rank. The first rank of a group is its root, and ranks in no group sit
    out. A `Schedule` in that list is a phase too: its `given` is what the previous phase left, and
    a rank whose `result` it writes holds just that afterwards.
    """

    collective: str
    groups: Iterable[Iterable[int]]
    strategy: str | Callable[..., Any] = "ring"
