"""Lay a schedule out for the kernel that runs all of it: mailboxes, tables and constants.

Ranks that share a launch also share a mailbox, which holds their flags and then their messages.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, Generic, TypeVar

import numpy as np
import numpy.typing as npt
import torch
import triton
import triton.language as tl

from runner.gpu.kernels import schedule as kernel
from runner.gpu.kernels import words
from runner.harness.worker.data import is_float8
from runner.operations.collectives.execution import Computation
from runner.operations.collectives.execution.grid import OPERANDS, Grid
from runner.schedules import channels, routines
from runner.schedules.lowering import Place, padded
from runner.schedules.routines import Instruction, Message, Routine

_SECTOR_FLAGS = 4  # no two programs' flags share 32 bytes
_FLAG_BYTES = 8

Key = tuple[int, int]  # names a routine by its channel and its rank
W = TypeVar("W", bound=Computation)


class Tables(Generic[W]):
    def __init__(self, work: W, grid: Grid, launches: Sequence[Sequence[int]]) -> None:
        """`launches` lists the ranks of each launch."""
        self.work = work
        self.grid = grid
        self._routines = {
            (channel, rank): routine
            for channel, by_rank in enumerate(self._routines_of_channels())
            for rank, routine in by_rank.items()
        }
        channels_of_ranks = Counter(rank for _, rank in self._routines)
        self.most_programs = grid.stripes * max(channels_of_ranks.values())  # that a rank has
        self._peers = {key: routine.peers for key, routine in self._routines.items()}
        self._peer_cells = triton.next_power_of_2(max(1, *map(len, self._peers.values())))
        self._flag_cells = max(self._peer_cells, _SECTOR_FLAGS)
        every = [each for routine in self._routines.values() for each in routine.instructions]
        # The most operands of each kind in an instruction: reads, receives, writes and sends.
        most = [max(map(len, kind)) for kind in zip(*map(_operands, every), strict=True)]
        least_width = 1 if grid.low_latency else 0
        self._widths = [min(max(count, least_width), OPERANDS) for count in most]
        self._carries = max(most) > OPERANDS  # some instruction carries its total to another row
        self._reduces = any(len(each.move.sources) > 1 for each in every)
        self._pushes = any(
            place.rank != each.move.rank for each in every for place in each.move.destinations
        )
        # A wait between steps is for the same stripe of a peer, which must have the same tile.
        self._claims = grid.claims and not any(each.waits for each in every)
        self._launch_of = {rank: number for number, ranks in enumerate(launches) for rank in ranks}
        self._keys: list[list[Key]] = [[] for _ in launches]  # the routines of each launch
        for channel, rank in self._routines:
            self._keys[self._launch_of[rank]].append((channel, rank))
        # Each routine's flags and messages lie at these offsets in its launch's mailbox.
        self._flags: dict[Key, int] = {}
        self._inboxes: dict[Key, list[int]] = {}
        self.mailbox_bytes = [self._lay_out(keys) for keys in self._keys]

    def _routines_of_channels(self) -> list[dict[int, Routine]]:
        """Return each channel's routines by rank."""
        split = channels.split(self.work.lowered.steps, self.grid.channels)
        by_channel = list(map(self._routines_of, split))
        for rank in range(self.work.schedule.ranks):  # a rank with nothing to do is launched too
            if not any(rank in by_rank for by_rank in by_channel):
                by_channel[0][rank] = Routine()
        return by_channel

    def _routines_of(self, steps: channels.Steps) -> dict[int, Routine]:
        if self.grid.low_latency:
            return routines.low_latency(steps)
        return routines.simple(steps, self.work.schedule.ranks)

    def _cell(self, place: Place, arenas: Sequence[int]) -> int:
        return arenas[place.rank] + place.start * self.work.dtype.itemsize

    def _lay_out(self, keys: list[Key]) -> int:
        """Give the routines' flags and messages their offsets, and return the mailbox's bytes."""
        flag_bytes = self.grid.stripes * self._flag_cells * _FLAG_BYTES
        self._flags |= {key: number * flag_bytes for number, key in enumerate(keys)}
        end = padded(len(keys) * flag_bytes, itemsize=1)
        for key in keys:
            self._inboxes[key] = []
            for length in self._routines[key].inbox:
                self._inboxes[key].append(end)
                # A unit takes 16 bytes with its stamps, once for even and once for odd calls.
                end += padded(self._units(length) * 32, itemsize=1, alignment=128)
        return end

    def _units(self, length: int) -> int:
        """Return the units in `length` elements.

        Rounding up is safe, since a chunk is followed by padding up to 16 bytes.
        """
        return -(-length * self.work.dtype.itemsize // self.grid.unit_bytes)

    def constants(self) -> dict[str, Any]:
        """Return the kernel's constants, which are the same for every launch."""
        return self.constants_for(self.work.dtype, self.work.reduce_op)

    def constants_for(self, dtype: torch.dtype, reduce_op: str) -> dict[str, Any]:
        if not self._reduces:
            dtype, reduce_op = torch.int32, "sum"
        reads, receives, writes, sends = self._widths
        return {
            "READS": reads,
            "RECEIVES": receives,
            "WRITES": writes,
            "SENDS": sends,
            **words.types(dtype),
            "OP": reduce_op,
            "NEUTRAL": _neutral_words(dtype, reduce_op),
            "PEERS": self._peer_cells,
            "FLAGS": self._flag_cells,
            "CARRIES": self._carries,
            "PUSHES": self._pushes,
            "CLAIMS": self._claims,
            "LL": self.grid.low_latency,
            "UNITS": self.grid.units,
            "GRAIN": 0,
        }

    def table(
        self, launch: int, arenas: Sequence[int], mailboxes: Sequence[int]
    ) -> npt.NDArray[np.int64]:
        """Return a line for each routine of a launch. `arenas` and `mailboxes` hold addresses."""
        lines = [self._line(key, arenas, mailboxes) for key in self._keys[launch]]
        table = np.zeros((len(lines), max(map(len, lines))), np.int64)
        for number, line in enumerate(lines):
            table[number, : len(line)] = line
        return table

    def _line(self, key: Key, arenas: Sequence[int], mailboxes: Sequence[int]) -> list[int]:
        channel, rank = key
        routine = self._routines[key]
        peers = self._peers[key]
        spare = [0] * (self._peer_cells - len(peers))

        def address(operand: Place | Message) -> int:
            if isinstance(operand, Place):
                return self._cell(operand, arenas)
            offset = self._inboxes[channel, operand.rank][operand.number]
            return mailboxes[self._launch_of[operand.rank]] + offset

        def flag_at(peer: int) -> int:
            cell = self._peers[channel, peer].index(rank)
            return (
                mailboxes[self._launch_of[peer]] + self._flags[channel, peer] + _FLAG_BYTES * cell
            )

        rows = []
        count = 0
        for number, instruction in enumerate(routine.instructions):
            # The instructions of one step never conflict. LL's instructions have no ticks.
            earlier = routine.instructions[number - 1]
            follows = number > 0 and (self.grid.low_latency or earlier.tick != instruction.tick)
            for head, operands in self._rows(instruction, follows):
                rows += head
                for kind, width in zip(operands, self._widths, strict=True):
                    rows += [*map(address, kind), *[0] * (width - len(kind))]
                if not self.grid.low_latency:
                    rows += [_order(instruction, peer) for peer in peers] + spare
                count += 1
        if not rows:  # the kernel loads a first row before it knows whether there is one
            rows = [0] * (kernel.ROW_HEAD.value + sum(self._widths) + self._peer_cells)
        # The ranks of one launch enter and leave together, and need no flags for that.
        launch = self._launch_of[rank]
        duties = [_duties(routine, p) if self._launch_of[p] != launch else 0 for p in peers]
        return [count, *map(flag_at, peers), *spare, *duties, *spare, *rows]

    def _rows(
        self, instruction: Instruction, follows: bool
    ) -> Iterator[tuple[list[int], list[Sequence[Any]]]]:
        """Yield the head and the operands of each row that an instruction takes.

        The first rows gather the sources. The last of those rows is also the first that stores.
        """
        reads, receives, writes, sends = map(_groups, _operands(instruction))
        gathering = max(len(reads), len(receives)) - 1
        before: list[Sequence[Any]] = [()] * gathering
        rows = list(zip_longest(reads, receives, before + writes, before + sends, fillvalue=()))
        length = self._units(instruction.move.length)
        for number, row in enumerate(rows):
            awaits_flags = number == 0 and bool(instruction.waits)
            marks = _bits(
                (kernel.WAITS, awaits_flags or number < len(receives)),
                (kernel.FOLLOWS, number == 0 and follows),
                (kernel.SIGNALS, number == len(rows) - 1 and bool(instruction.signals)),
                (kernel.CONTINUES, number > 0),
                (kernel.PAIRS, instruction.pairs),
                (kernel.INVITES, number == gathering and instruction.has_met_all),
            )
            divisor = self.work.divisor(instruction.move) if number == gathering else 1
            yield [length, divisor, marks, instruction.tick], list(row)


def _order(instruction: Instruction, peer: int) -> int:
    """Return a row's cell for `peer`: the lowest bit says to signal, and the rest what to await."""
    signals = 1 if peer in instruction.signals else 0
    return instruction.waits.get(peer, 0) << 1 | signals


def _operands(instruction: Instruction) -> tuple[Sequence[Any], ...]:
    return instruction.reads, instruction.receives, instruction.writes, instruction.sends


def _groups(operands: Sequence[Any]) -> list[Sequence[Any]]:
    return [operands[start : start + OPERANDS] for start in range(0, len(operands), OPERANDS)]


def _bits(*conditions: tuple[tl.constexpr, bool]) -> int:
    return sum(bit.value for bit, condition in conditions if condition)


def _duties(routine: Routine, peer: int) -> int:
    return _bits(
        (kernel.SIGNAL_ENTRY, peer in routine.signals_entry),
        (kernel.AWAIT_ENTRY, peer in routine.awaits_entry),
        (kernel.SIGNAL_EXIT, peer in routine.signals_exit),
        (kernel.AWAIT_EXIT, peer in routine.awaits_exit),
    )


def _neutral_words(dtype: torch.dtype, reduce_op: str) -> tuple[int, ...]:
    """Return eight bytes of the value that changes nothing in a reduction."""
    if is_float8(dtype):  # e4m3 has no infinity
        lowest, highest, zero = torch.finfo(dtype).min, torch.finfo(dtype).max, -0.0
    elif dtype.is_floating_point:
        lowest, highest, zero = -np.inf, np.inf, -0.0
    else:
        lowest, highest, zero = torch.iinfo(dtype).min, torch.iinfo(dtype).max, 0
    value = {"prod": 1, "min": highest, "max": lowest}.get(reduce_op, zero)
    elements = torch.full((8 // dtype.itemsize,), value, dtype=dtype, device="cpu")
    return tuple(elements.view(torch.int32).tolist())
