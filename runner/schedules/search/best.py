"""Try schedules from the simplest to the finest, and keep the fastest at the size at hand."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import inf

import numpy as np

from runner.model import limits
from runner.model.collectives import ALIGNMENT, COLLECTIVES, Collective
from runner.model.topology import Topology
from runner.schedules.cost import Messages, Traffic
from runner.schedules.language import Schedule
from runner.schedules.search import deliveries, rivals, rounding, writing
from runner.schedules.search.deliveries import Delivery
from runner.schedules.search.packing import pack
from runner.schedules.search.problem import Problem, Shape
from runner.schedules.search.timetable import Forest, Pace, Timetable
from runner.topologies.routes import routes_of

# Each further chunk is a message, which costs a real executor something and the model nothing. So a
# finer schedule must be predicted faster by this factor.
_WORTHWHILE = 1.01
_CHUNKS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512, 1024, 2048, 4096)
_STEPS = (2, 3, 4, 6, 9, 14, 21, 32, 48, 72, 108, 162, 243, 365)  # the ends of the ranges tried
_MOST_HOPS = 1 << 18  # of all chunks. Planning and verifying take about 10 s for this many


@dataclass
class _Leader:
    """The best timetable so far, and the time of the best shipped schedule."""

    to_beat: float
    seconds: float = inf
    timetable: Timetable | None = None

    def would_yield_to(self, seconds: float) -> bool:
        return seconds <= self.to_beat and seconds * _WORTHWHILE < self.seconds


def schedule(name: str, topology: Topology, size_bytes: int, root: int = 0) -> Schedule:
    collective = COLLECTIVES[name]
    ranks = topology.gpus
    rival_s, rival = rivals.fastest(name, topology, size_bytes, root)
    leader = _Leader(to_beat=rival_s)
    for problem in _problems(collective, topology, root):
        # No packing is needed to see that this many steps cannot win.
        if leader.would_yield_to(_least_latency(problem)):
            _try(problem, collective, size_bytes, leader)
    if leader.timetable is None:
        return rival
    listed = _ONE_BUFFER if name == "all_reduce" else deliveries.of(collective, ranks, root)
    return writing.schedule_of(leader.timetable, listed, collective, ranks, root)


_ONE_BUFFER = (Delivery(source=0, target=None, block=0),)


def _problems(collective: Collective, topology: Topology, root: int) -> Iterator[Problem]:
    """An all-reduce is an all-gather run there and back, or goes up and down spanning trees."""
    routes = routes_of(topology)
    is_all_reduce = collective.name == "all_reduce"
    one_way = COLLECTIVES["all_gather"] if is_all_reduce else collective
    listed = deliveries.of(one_way, topology.gpus, root)
    yield Problem(routes, listed, Shape.BREADTH_FIRST)
    yield Problem(routes, listed, Shape.PIPELINED)
    if is_all_reduce:
        yield Problem(routes, _ONE_BUFFER, Shape.UP_AND_DOWN)


def _least_latency(problem: Problem) -> float:
    by_pair = problem.routes.latencies.reshape(problem.ranks, -1)
    ends = [(d.source, slice(None) if d.target is None else d.target) for d in problem.deliveries]
    return max(float(by_pair[source, targets].max()) for source, targets in ends)


def _try(problem: Problem, collective: Collective, size_bytes: int, leader: _Leader) -> None:
    """Offer the leader's place to each timetable of this problem that might win it."""
    goes_back = collective.name == "all_reduce" and problem.shape is not Shape.UP_AND_DOWN
    passes = 2 if goes_back else 1
    blocks = problem.ranks if goes_back else collective.blocks(problem.ranks)
    packing = pack(problem)
    hops = passes * packing.weights @ [len(tree) for tree in packing.trees]
    fastest = inf  # among this problem's timetables, whether or not one leads
    fewest_steps = 0.0  # finer chunks seldom want fewer steps than the fastest has
    for chunks in _CHUNKS:
        chunk_bytes = size_bytes / blocks / chunks
        is_too_fine = chunk_bytes < ALIGNMENT or hops * chunks > _MOST_HOPS
        if chunks > 1 and (is_too_fine or (goes_back and blocks * chunks > limits.CHUNKS)):
            return
        forest = _forest(problem, chunks)
        for pace in _paces(forest):
            if pace.steps < fewest_steps:
                continue
            waits = max(pace.steps * forest.latency, _least_latency(problem))
            if not leader.would_yield_to(passes * (pace.total * chunk_bytes + waits)):
                continue
            timetable = _timetable(forest, pace)
            if goes_back:
                timetable = timetable.there_and_back()
            elif collective.reduces and problem.shape is not Shape.UP_AND_DOWN:
                timetable = timetable.backwards()
            seconds = _traffic(timetable, problem, collective).cost(size_bytes).seconds
            if seconds < fastest:
                fastest = seconds
                fewest_steps = pace.steps * 0.6
            if leader.would_yield_to(seconds):
                leader.seconds = seconds
                leader.timetable = timetable


def _paces(forest: Forest) -> Iterator[Pace]:
    yield forest.unhindered()
    if forest.problem.shape is not Shape.BREADTH_FIRST:
        yield from filter(None, (forest.pace(*ends) for ends in pairwise(_STEPS)))


def _traffic(timetable: Timetable, problem: Problem, collective: Collective) -> Traffic:
    pairs = timetable.senders * problem.ranks + timetable.receivers
    messages = Messages(timetable.steps, pairs, timetable.numbers, np.zeros_like(pairs))
    return Traffic(problem.routes, messages, timetable.chunks, collective.blocks(problem.ranks))


# A sweep searches at many sizes, and neither forests nor timetables depend on the size.
@lru_cache(maxsize=64)
def _forest(problem: Problem, chunks: int) -> Forest:
    packing = pack(problem)
    return Forest(problem, packing, rounding.chunks_of_trees(problem, packing, chunks), chunks)


@lru_cache(maxsize=256)
def _timetable(forest: Forest, pace: Pace) -> Timetable:
    return forest.timetable(pace)
