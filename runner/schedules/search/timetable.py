"""Say in which step each chunk makes each hop of its tree."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runner.schedules.search import trees
from runner.schedules.search.packing import Packing
from runner.schedules.search.problem import Problem
from runner.topologies.graph import Floats, Ints

# The last chunks run through their trees with little beside them, so these steps are cut in half.
_LAST_STEPS = 3
_SLACK = 1 + 1e-9  # so that rounding does not keep the last chunk out of a step


@dataclass(frozen=True, eq=False)
class Timetable:
    """Each array has an entry for each hop of each chunk."""

    steps: Ints
    senders: Ints
    receivers: Ints
    deliveries: Ints
    numbers: Ints  # of the chunk, within its delivery
    chunks: int  # in each delivery

    def backwards(self) -> "Timetable":
        steps = self.steps.max() - self.steps
        return replace(self, steps=steps, senders=self.receivers, receivers=self.senders)

    def there_and_back(self) -> "Timetable":
        """Return the all-reduce that runs this all-gather backwards, and then forwards."""
        back = self.backwards()
        numbers = np.tile(self.deliveries * self.chunks + self.numbers, 2)
        return Timetable(
            steps=np.append(back.steps, self.steps + back.steps.max() + 1),
            senders=np.append(back.senders, self.senders),
            receivers=np.append(back.receivers, self.receivers),
            deliveries=np.zeros_like(numbers),
            numbers=numbers,
            chunks=int(self.deliveries.max() + 1) * self.chunks,
        )


class Pace(NamedTuple):
    """How long the steps are. Times are in seconds, as if a chunk had one byte."""

    step: float  # the most that one step may put on a link
    total: float  # the busiest link's time if it is full in each step, as far as chunks can fill it

    @property
    def steps(self) -> float:
        return max(self.total / self.step, 1)


class _Hop(NamedTuple):
    """One hop of one tree, which all the tree's chunks make in order."""

    pair: int
    earlier: tuple[int, ...]  # the hops that a chunk must have made before
    delivery: int
    chunks: range
    height: int  # how many hops at most follow it


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees with a whole number of chunks each."""

    problem: Problem
    packing: Packing
    counts: Ints
    chunks: int

    @cached_property
    def loads(self) -> Floats:
        """The seconds that each arc is busy, for each byte of a chunk."""
        in_stages = self.counts @ self.problem.loads(self.packing.trees)
        return np.asarray(in_stages.reshape(self.problem.stages, -1).sum(0) * self.problem.unit_s)

    def estimate_s(self, pace: Pace, chunk_bytes: float) -> float:
        """Return about the least that the timetable can take, without making it.

        Nearly every step of a pipeline pays the longest latency, and none less than the shortest.
        """
        latencies = self.problem.routes.latencies[[hop.pair for hop in self._hops]]
        depth = max(hop.height for hop in self._hops) + 1
        waits = max(pace.steps * latencies.max(), depth * latencies.min())
        return float(pace.total * chunk_bytes + waits) / _SLACK

    def unhindered(self) -> Pace:
        """Return the pace at which every chunk makes each hop as soon as it can."""
        return Pace(step=np.inf, total=float(self.loads.max()))

    def pace(self, least_steps: float, most_steps: float) -> Pace | None:
        """Return the pace in this range at which whole chunks best fill the busy links."""
        is_used = self.loads > 0
        rates = self.problem.routes.graph.rates[is_used]
        shortest = max(self.loads.max() / most_steps, 1 / rates.min() / _SLACK)
        longest = self.loads.max() / least_steps
        # A step should end just as a link ends a chunk. Only the busiest few links matter for that.
        busiest = np.unique(rates[np.argsort(-self.loads[is_used], kind="stable")[:64]])
        lengths = np.ceil(np.linspace(shortest, longest, 16)[:, None] * busiest) / busiest
        lengths = np.unique(lengths[(lengths >= shortest) & (lengths <= longest * _SLACK)])[::-1]
        if not len(lengths):
            return None
        # A link with room for 2.5 chunks in a step carries 2, and so needs 2.5 / 2 times as long.
        room = lengths[:, None] * rates * _SLACK
        totals = (self.loads[is_used] * room / np.maximum(np.floor(room), 1)).max(axis=1)
        return Pace(step=float(lengths[totals.argmin()]), total=float(totals.min()))

    def timetable(self, pace: Pace) -> Timetable:
        """Fill step after step with the chunks that are ready, the most urgent first."""
        made = [0] * len(self._hops)  # how many chunks have made each hop
        remaining = self.loads.copy()
        entries = []
        step = 0
        while any(count < len(hop.chunks) for count, hop in zip(made, self._hops, strict=True)):
            is_ending = remaining.max() < _LAST_STEPS * pace.step
            length = pace.step / 2 if is_ending else pace.step
            busy = [0.0] * len(remaining)
            for hop, number in self._fill(made, busy, length * _SLACK, pace.steps):
                entries.append((step, hop.pair, hop.delivery, number))
            remaining -= busy
            step += 1
        steps, pairs, deliveries, numbers = np.array(entries).T
        senders, receivers = np.divmod(pairs, self.problem.ranks)
        return Timetable(steps, senders, receivers, deliveries, numbers, self.chunks)

    def _fill(
        self, made: list[int], busy: list[float], length: float, steps: float
    ) -> Iterator[tuple[_Hop, int]]:
        """Yield one step's hops with their chunks' numbers, and add them to `made` and `busy`."""

        def due(index: int) -> float:
            """Return the step by which the hop's next chunk must pass, if all are to be on time.

            A tree's chunks should arrive evenly over the steps. Each later hop takes one step.
            """
            hop = self._hops[index]
            return (made[index] + 1) / len(hop.chunks) * steps - hop.height

        ready = [
            min([made[earlier] for earlier in hop.earlier], default=len(hop.chunks))
            for hop in self._hops
        ]
        queue = [(due(index), index) for index, count in enumerate(ready) if made[index] < count]
        heapq.heapify(queue)
        while queue:
            _, index = heapq.heappop(queue)
            hop = self._hops[index]
            times = self._times[hop.pair]
            if any(busy[arc] and busy[arc] + time > length for arc, time in times):
                continue
            for arc, time in times:
                busy[arc] += time
            yield hop, hop.chunks[made[index]]
            made[index] += 1
            if made[index] < ready[index]:
                heapq.heappush(queue, (due(index), index))

    @cached_property
    def _hops(self) -> list[_Hop]:
        hops: list[_Hop] = []
        dealt: Counter[int] = Counter()  # the chunks of each delivery that earlier trees have
        for index in np.flatnonzero(self.counts).tolist():
            tree = self.packing.trees[index]
            delivery = self.packing.deliveries[index]
            chunks = range(dealt[delivery], dealt[delivery] + self.counts[index])
            dealt[delivery] += len(chunks)
            heights = reversed(trees.levels(trees.backwards(tree)))
            leading_to: dict[int, list[int]] = defaultdict(list)
            for (sender, receiver), height in zip(tree, heights, strict=True):
                pair = sender * self.problem.ranks + receiver
                leading_to[receiver].append(len(hops))
                hops.append(_Hop(pair, tuple(leading_to[sender]), delivery, chunks, height))
        return hops

    @cached_property
    def _times(self) -> dict[int, list[tuple[int, float]]]:
        """For each pair that has a hop: the arcs of its route, with each one's time for a chunk."""
        routes = self.problem.routes
        times = {}
        for pair in {hop.pair for hop in self._hops}:
            entries = slice(*routes.shares.indptr[pair : pair + 2])
            arcs = routes.shares.indices[entries]
            seconds = routes.shares.data[entries] / routes.graph.rates[arcs]
            times[pair] = list(zip(arcs.tolist(), seconds.tolist(), strict=True))
        return times
