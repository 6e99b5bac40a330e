"""A schedule as a space-time diagram: ranks down, steps across, and a line for each transfer.

Between steps each rank has a cell for each chunk, filled by how much of that chunk's sum it holds.
Where nothing is summed, the cells are for each rank's input.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from runner.model.errors import UsageError
from runner.model.units import counted
from runner.report.plotting import palette, ticks
from runner.report.plotting.sheet import Panel, Sheet, halved
from runner.schedules.verifier import Content, Verified

_MOST_STEPS, _MOST_LANES = 64, 256
_CELL = 0.11  # half a cell's width, in steps
_HEIGHT = 0.8  # of a rank's cells together, in ranks
_LEAST_EMS = 1.5, 0.25  # of a step's width and a cell's height
_DASHES = {"reduced": "-", "copied": (0, (3, 1.5))}


class Transfer(NamedTuple):
    """`path` has (time, rank) points. Step s, counted from 0, takes from time s to s + 1."""

    lane: int
    path: list[tuple[float, int]]
    kind: str  # a key of _DASHES


def sheet(schedule: Verified, subject: str, name: str) -> Sheet:
    collective, count = schedule.collective, len(schedule.steps)
    one_input = not collective.takes(schedule.root + 1, schedule.ranks, schedule.root)
    diagram = _Diagram(schedule, by_chunk=collective.reduces or one_input)
    if count > _MOST_STEPS or schedule.ranks * diagram.lanes > _MOST_LANES:
        raise UsageError(
            f"{subject} has {counted(count, 'step')} of {schedule.ranks * diagram.lanes:,} cells, "
            f"and a drawing holds {_MOST_STEPS} of {_MOST_LANES}. Try fewer ranks"
        )
    note = "Each rank has a cell for each " + (
        "chunk, filled by the share of the inputs that it has reduced"
        if collective.reduces
        else "chunk, filled once it has arrived"
        if diagram.by_chunk
        else "rank's input, filled by the share of it that has arrived"
    )
    return Sheet(
        name,
        f"{subject}: {counted(count, 'step')}",
        [diagram.panel(range(count))],
        None,
        [note],
        legend_order=list(_DASHES),
        width=6 + 5 * count,
        across=1,
        less="fewer ranks",
    )


@dataclass(frozen=True)
class _Diagram:
    schedule: Verified
    by_chunk: bool  # otherwise by the rank whose input it was

    @property
    def _pieces(self) -> int:
        """Of one rank's input."""
        each = self.schedule
        return each.collective.takes(each.root, each.ranks, each.root) * each.chunks

    @property
    def lanes(self) -> int:
        return self._pieces if self.by_chunk else self.schedule.ranks

    def _lane(self, content: Content) -> int:
        return content.chunk if self.by_chunk else content.origins.bit_length() - 1

    def shares(self) -> npt.NDArray[np.float64]:
        """[time, rank, lane]: how much the rank holds, from 0 to 1."""
        each, collective = self.schedule, self.schedule.collective
        parts = each.ranks if collective.reduces else 1
        held = np.zeros((each.ranks, self.lanes, 1 if self.by_chunk else self._pieces))

        def gain(rank: int, content: Content) -> None:
            at = rank, self._lane(content), 0 if self.by_chunk else content.chunk
            held[at] = max(held[at], content.origins.bit_count() / parts)

        for rank in range(each.ranks):
            for chunk in range(collective.takes(rank, each.ranks, each.root) * each.chunks):
                gain(rank, Content(chunk, 1 << rank))
        found = [held.mean(axis=2)]
        for step in each.steps:
            for op, content in step:
                for slot in op.destinations:
                    gain(slot.rank, content)
            found.append(held.mean(axis=2))
        return np.array(found)

    def transfers(self, number: int) -> Iterator[Transfer]:
        """Those between ranks. A rank that works for others is passed in mid-step."""
        for op, content in self.schedule.steps[number]:
            lane, kind = self._lane(content), "reduced" if op.sources[1:] else "copied"
            sources, ends = ({slot.rank for slot in own} for own in (op.sources, op.destinations))
            if {op.rank} in (sources, ends):
                for source, end in ((s, e) for s in sources for e in ends if s != e):
                    yield Transfer(lane, [(number, source), (number + 1, end)], kind)
                continue
            middle = number + 0.5, op.rank
            yield from (Transfer(lane, [(number, source), middle], kind) for source in sources)
            yield from (Transfer(lane, [middle, (number + 1, end)], "copied") for end in ends)

    def panel(self, steps: Sequence[int]) -> Panel:
        def heights(width: float) -> tuple[float, float]:
            ranks, narrow = self.schedule.ranks, width < 4 + _LEAST_EMS[0] * len(steps)
            least = 3 + ranks * max(1.3, self.lanes * _LEAST_EMS[1])
            return inf if narrow else least, max(
                14, least, 4 + ranks * max(2.5, min(0.8 * self.lanes, 4))
            )

        def halves() -> list[Panel]:
            return [self.panel(part) for part in halved(steps)]

        return Panel("", partial(self._paint, steps), heights, halves)

    def _y(self, rank: int, lane: float) -> float:
        return rank + _HEIGHT * ((lane + 0.5) / self.lanes - 0.5)

    def _paint(self, steps: Sequence[int], plot: Axes, width: float) -> None:
        looks = palette.distinct(None, [None] * min(self.lanes, len(palette.OTHERS)))
        colours = [looks[lane % len(looks)][0] for lane in range(self.lanes)]
        for rank in range(self.schedule.ranks):
            plot.axhspan(rank - 0.46, rank + 0.46, color=palette.GREY, alpha=0.09, lw=0)
        self._paint_cells(steps, plot, colours)
        transfers = [transfer for number in steps for transfer in self.transfers(number)]
        for kind, dash in _DASHES.items():
            if own := [transfer for transfer in transfers if transfer.kind == kind]:
                paths = [self._between_cells(transfer) for transfer in own]
                colour = [colours[transfer.lane] for transfer in own]
                plot.add_collection(LineCollection(paths, colors=colour, linestyles=[dash]))
                plot.plot([], [], color=palette.GREY, ls=dash, label=kind)
        first, last = steps[0], steps[-1] + 1
        plot.set(xlim=(first - 2 * _CELL, last + 2 * _CELL), ylim=(self.schedule.ranks - 0.5, -0.5))
        plot.set(xlabel="Step", ylabel="Rank")
        middles = [number + 0.5 for number in steps]
        ticks.place(plot.xaxis, lambda *_: [middles, middles[1::2]], lambda x: f"{x + 0.5:g}")
        ticks.cells(plot.yaxis, [str(rank) for rank in range(self.schedule.ranks)])
        plot.tick_params(length=0)
        plot.spines[:].set_visible(False)
        plot.grid(False)

    def _between_cells(self, transfer: Transfer) -> list[tuple[float, float]]:
        return [
            (time + side * _CELL * (time == int(time)), self._y(rank, transfer.lane))
            for side, (time, rank) in zip((1, -1), transfer.path, strict=True)
        ]

    def _paint_cells(self, steps: Sequence[int], plot: Axes, colours: list[str]) -> None:
        def box(time: int, rank: int, lane: int, share: float) -> list[tuple[float, float]]:
            left, right = time - _CELL, time + (2 * share - 1) * _CELL
            top, bottom = self._y(rank, lane - 0.42), self._y(rank, lane + 0.42)
            return [(left, top), (right, top), (right, bottom), (left, bottom)]

        shares = self.shares()
        cells = [at for at in np.ndindex(shares.shape) if steps[0] <= at[0] <= steps[-1] + 1]
        own = [colours[lane] for *_, lane in cells]
        frames = [box(time, rank, lane, 1) for time, rank, lane in cells]
        fills = [box(time, rank, lane, shares.item(time, rank, lane)) for time, rank, lane in cells]
        plot.add_collection(PolyCollection(frames, facecolors="white", edgecolors=own, lw=0.4))
        plot.add_collection(PolyCollection(fills, facecolors=own, lw=0))
