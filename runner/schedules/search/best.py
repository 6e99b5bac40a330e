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
from runner.topologies.bounds import bound_s
from runner.topologies.routes import routes_of

# Each further chunk is a message, which costs a real executor something and the model nothing. So a
# finer schedule must be predicted faster by this factor.
_WORTHWHILE = 1.01
_CHUNKS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
_STEPS = (2, 3, 4, 6, 9, 14, 21, 32, 48, 72, 108, 162, 243, 365)  # the ends of the ranges tried
_FEWER_STEPS = 0.6  # more chunks seldom want under this part of the steps of the fastest so far
_MOST_HOPS = 1 << 18  # of all chunks. Planning and verifying take about 10 s for this many


_ONE_BUFFER = (Delivery(source=0, target=None, block=0),)


@dataclass
class _Contest:
    """The best timetable so far, between the bound and the best shipped schedule."""

    bound_s: float
    rival_s: float
    leader_s: float = inf
    leader: Timetable | None = None

    def would_take(self, seconds: float) -> bool:
        return seconds <= self.rival_s and seconds * _WORTHWHILE < self.leader_s

    def enter(self, timetable: Timetable, seconds: float) -> None:
        if self.would_take(seconds):
            self.leader = timetable
            self.leader_s = seconds

    @property
    def is_decided(self) -> bool:
        return not self.would_take(min(self.bound_s, self.rival_s))


@dataclass(frozen=True)
class _Form:
    """A collective, and the problem whose timetables carry it out."""

    collective: Collective
    problem: Problem

    @property
    def goes_there_and_back(self) -> bool:
        """Whether this is an all-reduce that is made of an all-gather's timetable."""
        return self.collective.name == "all_reduce" and self.problem.shape is not Shape.UP_AND_DOWN

    @property
    def passes(self) -> int:
        return 2 if self.goes_there_and_back else 1

    @property
    def blocks(self) -> int:
        """Into how many blocks the size is cut, before each is cut into chunks."""
        ranks = self.problem.ranks
        return ranks if self.goes_there_and_back else self.collective.blocks(ranks)

    def chunk_counts(self, size_bytes: int) -> list[int]:
        packing = pack(self.problem)
        hops_a_chunk = self.passes * float(packing.weights @ [len(tree) for tree in packing.trees])
        most = min(size_bytes / self.blocks / ALIGNMENT, _MOST_HOPS / hops_a_chunk)
        if self.goes_there_and_back:  # the chunks of all blocks are numbered in one buffer
            most = min(most, limits.CHUNKS / self.blocks)
        return [count for count in _CHUNKS if count <= max(most, 1)]

    def timetable(self, forest: Forest, pace: Pace) -> Timetable:
        timetable = _timetable(forest, pace)
        if self.goes_there_and_back:
            return timetable.there_and_back()
        if self.collective.name in ("reduce_scatter", "reduce"):
            return timetable.backwards()
        return timetable


def schedule(name: str, topology: Topology, size_bytes: int, root: int, in_place: bool) -> Schedule:
    collective = COLLECTIVES[name]
    ranks = topology.gpus
    rival_s, rival = rivals.fastest(name, topology, size_bytes, root, in_place)
    contest = _Contest(bound_s(topology, name, size_bytes, root) or 0, rival_s)
    for form in _forms(collective, topology, root):
        if not contest.is_decided:
            _enter(form, size_bytes, contest)
    if contest.leader is None:
        return rival
    listed = _ONE_BUFFER if name == "all_reduce" else deliveries.of(collective, ranks, root)
    return writing.schedule_of(contest.leader, listed, collective, ranks, root)


def _forms(collective: Collective, topology: Topology, root: int) -> Iterator[_Form]:
    routes = routes_of(topology)
    is_all_reduce = collective.name == "all_reduce"
    one_way = COLLECTIVES["all_gather"] if is_all_reduce else collective
    listed = deliveries.of(one_way, topology.gpus, root)
    yield _Form(collective, Problem(routes, listed, Shape.BREADTH_FIRST))
    yield _Form(collective, Problem(routes, listed, Shape.PIPELINED))
    if is_all_reduce:
        yield _Form(collective, Problem(routes, _ONE_BUFFER, Shape.UP_AND_DOWN))


def _enter(form: _Form, size_bytes: int, contest: _Contest) -> None:
    """Enter each timetable of this form that might take the lead."""
    fastest_s = inf  # among this form's timetables, whether or not one leads
    fewest_steps = 0.0
    for chunks in form.chunk_counts(size_bytes):
        forest = _forest(form.problem, chunks)
        chunk_bytes = size_bytes / form.blocks / chunks
        times = []  # with these chunks, from few steps to many
        for pace in _paces(forest):
            estimate = form.passes * forest.estimate_s(pace, chunk_bytes)
            if pace.steps < fewest_steps or not contest.would_take(estimate):
                continue
            timetable = form.timetable(forest, pace)
            seconds = _traffic(timetable, form).cost(size_bytes).seconds
            contest.enter(timetable, seconds)
            if contest.is_decided:
                return
            if seconds < fastest_s:
                fastest_s = seconds
                fewest_steps = pace.steps * _FEWER_STEPS
            times.append(seconds)
            if min(times[-2:]) > min(times):  # twice now, more steps have not helped
                break


def _paces(forest: Forest) -> Iterator[Pace]:
    yield forest.unhindered()
    if forest.problem.shape is not Shape.BREADTH_FIRST:
        yield from filter(None, (forest.pace(*ends) for ends in pairwise(_STEPS)))


def _traffic(timetable: Timetable, form: _Form) -> Traffic:
    ranks = form.problem.ranks
    pairs = timetable.senders * ranks + timetable.receivers
    messages = Messages(timetable.steps, pairs, timetable.numbers, np.zeros_like(pairs))
    return Traffic(form.problem.routes, messages, timetable.chunks, form.collective.blocks(ranks))


# A sweep searches at many sizes, and neither forests nor timetables depend on the size.
@lru_cache(maxsize=64)
def _forest(problem: Problem, chunks: int) -> Forest:
    packing = pack(problem)
    return Forest(problem, packing, rounding.chunks_of_trees(problem, packing, chunks), chunks)


@lru_cache(maxsize=256)
def _timetable(forest: Forest, pace: Pace) -> Timetable:
    return forest.timetable(pace)
