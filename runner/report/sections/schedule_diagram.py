"""A schedule as a space-time diagram: ranks down, steps across, and a line for each transfer.

Between steps each rank has a cell for each chunk, filled by how much of that chunk's sum it holds.
Where nothing is summed, a rank has a cell for each rank's input instead. A *lane* is the row that
one chunk's or input's cells form within a rank.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from runner.model.units import counted
from runner.report.plotting import palette, ticks
from runner.report.plotting.sheet import Panel, Sheet, halved
from runner.schedules.verifier import Content, Verified

_MOST_STEPS = 64
_MOST_LANES = 256  # of all ranks together
_MOST_OPERATIONS = 4096
_CELL = 0.11  # half a cell's width, in steps
_HEIGHT = 0.8  # of a rank's cells together, in ranks
_LEAST_STEP_WIDTH = 1.5  # ems
_LEAST_CELL_HEIGHT = 0.25  # ems
_DASHES = {"reduced": "-", "copied": (0, (3, 1.5))}


class Transfer(NamedTuple):
    """A line from one (time, rank) to another. The first step lasts from time 0 to time 1."""

    lane: int
    path: list[tuple[float, int]]
    kind: str  # a key of _DASHES


def why_too_large(schedule: Verified) -> str | None:
    """Say what the schedule has more of than a drawing holds, if anything."""
    steps = len(schedule.steps)
    cells = schedule.ranks * _diagram(schedule).lanes
    if steps > _MOST_STEPS or cells > _MOST_LANES:
        return (
            f"{counted(steps, 'step')} of {cells:,} cells, "
            f"and a drawing holds {_MOST_STEPS} of {_MOST_LANES}"
        )
    if (operations := sum(map(len, schedule.steps))) > _MOST_OPERATIONS:
        return f"{operations:,} operations, and a drawing holds {_MOST_OPERATIONS:,}"
    return None


def _diagram(schedule: Verified, nodes: int = 1) -> "_Diagram":
    collective = schedule.collective
    only_root_has_input = not collective.takes(schedule.root + 1, schedule.ranks, schedule.root)
    return _Diagram(schedule, by_chunk=collective.reduces or only_root_has_input, nodes=nodes)


def sheet(schedule: Verified, subject: str, name: str, nodes: int = 1) -> Sheet:
    """The schedule must not be too large: see `why_too_large`."""
    collective = schedule.collective
    steps = len(schedule.steps)
    diagram = _diagram(schedule, nodes)
    if collective.reduces:
        cell = "chunk, filled by the share of the inputs that it has reduced"
    elif diagram.by_chunk:
        cell = "chunk, filled once it has arrived"
    else:
        cell = "rank's input, filled by the share of it that has arrived"
    return Sheet(
        name=name,
        title=f"{subject}: {counted(steps, 'step')}",
        panels=[diagram.panel(range(steps))],
        rows=None,
        spread=[f"Each rank has a cell for each {cell}"],
        legend_order=list(_DASHES),
        width=6 + 5 * steps,
        across=1,
        less="fewer ranks",
    )


@dataclass(frozen=True)
class _Diagram:
    schedule: Verified
    by_chunk: bool  # there is a lane for each chunk; otherwise for each rank's input
    nodes: int  # of neighbouring ranks. A line divides them

    def _input_chunks(self, rank: int) -> int:
        schedule = self.schedule
        return schedule.collective.takes(rank, schedule.ranks, schedule.root) * schedule.chunks

    @property
    def lanes(self) -> int:
        return self._input_chunks(self.schedule.root) if self.by_chunk else self.schedule.ranks

    def _lane(self, content: Content) -> int:
        if self.by_chunk:
            return content.chunk
        return content.origins.bit_length() - 1  # nothing is summed, so one rank's bit is set

    def shares(self) -> npt.NDArray[np.float64]:
        """Return how full each cell is, from 0 to 1, indexed by [time, rank, lane]."""
        schedule = self.schedule
        inputs_in_a_sum = schedule.ranks if schedule.collective.reduces else 1
        chunks_in_a_cell = 1 if self.by_chunk else self._input_chunks(schedule.root)
        held = np.zeros((schedule.ranks, self.lanes, chunks_in_a_cell))

        def receive(rank: int, content: Content) -> None:
            chunk_in_cell = 0 if self.by_chunk else content.chunk
            index = rank, self._lane(content), chunk_in_cell
            held[index] = max(held[index], content.origins.bit_count() / inputs_in_a_sum)

        for rank in range(schedule.ranks):
            for chunk in range(self._input_chunks(rank)):
                receive(rank, Content(chunk, origins=1 << rank))
        shares = [held.mean(axis=2)]
        for step in schedule.steps:
            for op, content in step:
                for slot in op.destinations:
                    receive(slot.rank, content)
            shares.append(held.mean(axis=2))
        return np.array(shares)

    def transfers(self, step: int) -> Iterator[Transfer]:
        """Yield the step's transfers between ranks.

        If a rank both reads from others and writes to others, the lines meet at it in mid-step.
        """
        for op, content in self.schedule.steps[step]:
            lane = self._lane(content)
            kind = "reduced" if len(op.sources) > 1 else "copied"
            sources = {slot.rank for slot in op.sources}
            destinations = {slot.rank for slot in op.destinations}
            if sources == {op.rank} or destinations == {op.rank}:
                for source, destination in product(sources, destinations):
                    if source != destination:
                        yield Transfer(lane, [(step, source), (step + 1, destination)], kind)
            else:
                middle = step + 0.5, op.rank
                for source in sources:
                    yield Transfer(lane, [(step, source), middle], kind)
                for destination in destinations:
                    yield Transfer(lane, [middle, (step + 1, destination)], "copied")

    def panel(self, steps: Sequence[int]) -> Panel:
        def heights(width: float) -> tuple[float, float]:
            ranks = self.schedule.ranks
            least = 3 + ranks * max(1.3, self.lanes * _LEAST_CELL_HEIGHT)
            best_per_rank = max(2.5, min(0.8 * self.lanes, 4))
            best = max(14, least, 4 + ranks * best_per_rank)
            if width < 4 + _LEAST_STEP_WIDTH * len(steps):
                return inf, best  # the steps are too narrow, whatever the height
            return least, best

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
        ranks_on_a_node = self.schedule.ranks // self.nodes
        for first in range(ranks_on_a_node, self.schedule.ranks, ranks_on_a_node):
            plot.axhline(first - 0.5, color=palette.GREY, lw=0.8)
        self._paint_cells(steps, plot, colours)
        self._paint_transfers(steps, plot, colours)
        plot.set_xlim(steps[0] - 2 * _CELL, steps[-1] + 1 + 2 * _CELL)
        plot.set_ylim(self.schedule.ranks - 0.5, -0.5)
        plot.set(xlabel="Step", ylabel="Rank")
        # Each step's number, counted from 1, stands under its middle. Every second may have to do.
        middles = [step + 0.5 for step in steps]
        ticks.place(plot.xaxis, lambda *_: [middles, middles[1::2]], lambda x: f"{x + 0.5:g}")
        ticks.cells(plot.yaxis, [str(rank) for rank in range(self.schedule.ranks)])
        plot.tick_params(length=0)
        plot.spines[:].set_visible(False)
        plot.grid(False)

    def _paint_transfers(self, steps: Sequence[int], plot: Axes, colours: list[str]) -> None:
        transfers = [transfer for step in steps for transfer in self.transfers(step)]
        for kind, dash in _DASHES.items():
            if of_kind := [transfer for transfer in transfers if transfer.kind == kind]:
                lines = [self._line(transfer) for transfer in of_kind]
                line_colours = [colours[transfer.lane] for transfer in of_kind]
                plot.add_collection(LineCollection(lines, colors=line_colours, linestyles=[dash]))
                plot.plot([], [], color=palette.GREY, ls=dash, label=kind)  # for the legend

    def _line(self, transfer: Transfer) -> list[tuple[float, float]]:
        """Return the ends of a transfer's line, which lie at the edges of the cells."""
        (start, source), (end, destination) = transfer.path
        if start == int(start):  # in mid-step there is no cell
            start += _CELL
        if end == int(end):
            end -= _CELL
        return [(start, self._y(source, transfer.lane)), (end, self._y(destination, transfer.lane))]

    def _paint_cells(self, steps: Sequence[int], plot: Axes, colours: list[str]) -> None:
        def box(time: int, rank: int, lane: int, share: float) -> list[tuple[float, float]]:
            left, right = time - _CELL, time + (2 * share - 1) * _CELL
            top, bottom = self._y(rank, lane - 0.42), self._y(rank, lane + 0.42)
            return [(left, top), (right, top), (right, bottom), (left, bottom)]

        shares = self.shares()
        times = range(steps[0], steps[-1] + 2)  # before the first step, and after each
        cells = list(product(times, range(self.schedule.ranks), range(self.lanes)))
        lane_colours = [colours[lane] for *_, lane in cells]
        frames = [box(time, rank, lane, 1) for time, rank, lane in cells]
        fills = [box(time, rank, lane, shares.item(time, rank, lane)) for time, rank, lane in cells]
        plot.add_collection(
            PolyCollection(frames, facecolors="white", edgecolors=lane_colours, lw=0.4)
        )
        plot.add_collection(PolyCollection(fills, facecolors=lane_colours, lw=0))
