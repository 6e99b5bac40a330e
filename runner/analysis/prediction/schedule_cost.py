"""What a schedule asks of its links, at any count of nodes.

A ring of 4,096 ranks has 33 million operations, which is too many to build. So a schedule is built
only on a few small counts of nodes. Its totals there follow formulas of a few terms, such as
2N - 2 steps on N nodes. This module finds those formulas and evaluates them at the larger count,
as Extra-P does with a program's run times. Where the formulas miss on a count that was built, the
schedule is built after all if it can be, and otherwise the misses widen the interval.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from runner.analysis.prediction.estimate import Values
from runner.model import limits
from runner.model.errors import Unsupported
from runner.model.units import counted
from runner.schedules.language import Op
from runner.schedules.strategy import Strategy
from runner.schedules.verifier import Verified

_SAMPLES = 4  # counts of nodes: up to three fix a formula, and one more tests it
_LEAST_RANKS = 64  # in the largest sample, since small schedules often have a special form
_ROUNDING = 1e-6
_NOT_POWERS_OF_TWO = (12, 6, 24)  # counts of nodes, of which one tests the formulas
_JUST_PAST_A_POWER = 9  # tests them too, since a tree's last level is then emptiest

_Hops = Mapping[tuple[int, int], int]  # the count of slots for each (sender, receiver)


class Load(NamedTuple):
    """Sums over steps. Each step counts with its busiest rank, in that rank's busier direction."""

    steps: float = 0
    messages: float = 0
    nbytes: float = 0  # for each byte of the buffer

    def waits(self, in_turn: bool) -> float:
        """Return how often a rank waits for the link.

        It waits once in each step, or once for each message if a step's messages travel `in_turn`.
        """
        return self.messages if in_turn else self.steps


class Demand(NamedTuple):
    """The load on each kind of link."""

    between: Load  # between nodes
    of_a_node: Load  # between nodes, for the busiest node as a whole, divided among its ranks
    beside: Load  # within nodes, in the steps that also send between nodes
    within: Load  # within nodes, in all other steps


class _Formula(NamedTuple):
    coefficients: Values  # one for each of `_terms`; a column of them for each of several totals
    is_exact: bool  # at the counts of nodes that were built
    counts: Sequence[int] = ()  # of nodes, those that all of several formulas were fitted on


@dataclass
class Steps:
    """One strategy's schedule for one operation. Its *totals* are the numbers of a `Demand`."""

    strategy: Strategy
    operation: str
    arguments: Mapping[str, Any]
    per_node: int  # ranks
    root: int = 0
    size_bytes: int | None = None  # for a strategy that asks for it
    # The totals, by the count of nodes.
    _built: dict[int, Values] = field(default_factory=dict, init=False)
    _by_size: dict[int, "Steps"] = field(default_factory=dict, init=False)

    @property
    def lacks_a_size(self) -> bool:
        """Whether the strategy chooses by size. Only the steps `at` a size then have a demand."""
        return not self.size_bytes and self.strategy.takes_size(self.operation, self.arguments)

    def at(self, size: float) -> "Steps":
        if not self.lacks_a_size:
            return self
        return self._by_size.setdefault(int(size), replace(self, size_bytes=int(size)))

    def demand(self, hosts: int) -> Demand:
        """Return the demand on `hosts` nodes.

        Raises `Unsupported` if the strategy declines these nodes, or too many smaller counts.
        """
        return _as_demand(self._totals(hosts) if self.is_built(hosts) else self._derived(hosts))

    def other_demands(self, hosts: int) -> list[Demand]:
        """Return what the demand would be if the formulas missed as they do on built counts.

        There are none if the demand is exact. A miss grows with the levels of a tree, since each
        further level is one more that an uneven count can leave part empty.
        """
        if self.is_built(hosts):
            return []
        others = []
        for tried in self._missed_counts(hosts):
            derived, built = self._derived(tried), self._totals(tried)
            growth = _levels(hosts) / _levels(tried)
            # A total that the formulas lack has no ratio, and is taken as it was built.
            is_lacking = derived < _ROUNDING
            ratios = np.where(is_lacking, 1, built / np.maximum(derived, _ROUNDING))
            more = 1 + (ratios - 1) * growth
            less = ratios / (ratios + (1 - ratios).clip(min=0) * growth)
            scaled = self._derived(hosts) * np.where(ratios > 1, more, less)
            others.append(_as_demand(np.where(is_lacking, built * growth, scaled)))
        return others

    def is_exact(self, hosts: int) -> bool:
        return self.is_built(hosts) or self._formulas_hold(hosts)

    def is_built(self, hosts: int) -> bool:
        """Return whether the schedule itself is built, which takes seconds on many ranks.

        Within the limit on ranks, only formulas that are exact can take its place.
        """
        ranks = hosts * self.per_node
        if ranks <= _LEAST_RANKS:
            return True
        if ranks > limits.RANKS_IN_A_SCHEDULE:
            return False
        try:
            return not self._formulas_hold(hosts)
        except Unsupported:  # there are no formulas for this count
            return True

    def _formulas_hold(self, hosts: int) -> bool:
        return self._formulas.is_exact and not self._missed_counts(hosts)

    def _missed_counts(self, hosts: int) -> list[int]:
        """Return the built counts, of those that test a count like `hosts`, that formulas miss."""
        tried = list(self._formulas.counts)
        if hosts.bit_count() > 1 and self._uneven_count:
            tried.append(self._uneven_count)
            with suppress(Unsupported):
                if _JUST_PAST_A_POWER * self.per_node <= limits.RANKS_IN_A_SCHEDULE:
                    self._totals(_JUST_PAST_A_POWER)
                    tried.append(_JUST_PAST_A_POWER)
        return [
            count
            for count in tried
            if not np.allclose(self._derived(count), self._totals(count), atol=_ROUNDING)
        ]

    def _derived(self, hosts: int) -> Values:
        if hosts.bit_count() == 1:
            return self._by_formula(hosts)
        return self._between_powers_of_two(hosts)

    def _by_formula(self, hosts: int, whole_levels: bool = True) -> Values:
        return np.asarray(np.maximum(_terms(hosts, whole_levels) @ self._formulas.coefficients, 0))

    def _between_powers_of_two(self, hosts: int) -> Values:
        """Round log N up in each total, or do not, whichever is closer on a count that was built.

        A tree of 5 nodes is as deep as one of 8. But Bruck's bytes grow with each further node.
        """
        tried = self._uneven_count
        if tried is None:
            return self._by_formula(hosts)
        rounded, smooth = (
            np.abs(self._by_formula(tried, whole) - self._totals(tried)) for whole in (True, False)
        )
        is_smooth = smooth < rounded - _ROUNDING
        return np.where(is_smooth, self._by_formula(hosts, False), self._by_formula(hosts))

    @cached_property
    def _uneven_count(self) -> int | None:
        """A count of nodes that is no power of two and was built, unless all are too large.

        Raises `Unsupported` if the strategy takes only powers of two. The formulas come from those,
        and would give a number for any other count too.
        """
        reasons = []
        for hosts in _NOT_POWERS_OF_TWO:
            if hosts * self.per_node > limits.RANKS_IN_A_SCHEDULE:
                continue
            try:
                self._totals(hosts)
                return hosts
            except Unsupported as declined:
                reasons.append(f"on {hosts} nodes the strategy declines: {declined}")
        if reasons:
            raise Unsupported(reasons[0])
        return None

    @cached_property
    def _formulas(self) -> _Formula:
        """Build the schedule on 2, 4, 8 and more nodes, until formulas fit the last few exactly."""
        samples: dict[int, Values] = {}
        formulas = None
        last_refusal = ""
        most_hosts = limits.RANKS_IN_A_SCHEDULE // self.per_node
        for power in range(1, most_hosts.bit_length()):
            hosts = 2**power
            try:
                samples[hosts] = self._totals(hosts)
            except Unsupported as declined:
                last_refusal = f": {declined}"
                continue
            if len(samples) >= _SAMPLES and hosts * self.per_node >= _LEAST_RANKS:
                formulas = _fit_last_samples(samples)
                if formulas.is_exact:
                    break
        if formulas is None:
            raise Unsupported(
                f"with {counted(self.per_node, 'rank')} a node, the schedule cannot be built for "
                f"{_SAMPLES} powers of two of nodes within {limits.RANKS_IN_A_SCHEDULE} ranks"
                f"{last_refusal}"
            )
        return formulas

    def _totals(self, hosts: int) -> Values:
        if hosts not in self._built:
            first_ranks = range(0, hosts * self.per_node, self.per_node)
            nodes = [range(first, first + self.per_node) for first in first_ranks]
            schedule = self.strategy.verified(
                self.operation, nodes, self.root, self.arguments, self.size_bytes
            )
            self._built[hosts] = _count_totals(schedule, self.per_node)
        return self._built[hosts]


def _as_demand(totals: Values) -> Demand:
    loads = totals.reshape(-1, len(Load._fields)).tolist()
    return Demand(*(Load(*load) for load in loads))


def _levels(hosts: int) -> int:
    return math.ceil(math.log2(hosts))


def _count_totals(schedule: Verified, per_node: int) -> Values:
    """Return the numbers of the schedule's `Demand`, as one flat array."""
    between, of_a_node, beside, within = (np.zeros(len(Load._fields)) for _ in Demand._fields)
    for step in schedule.operations:
        hops = _hops(step)
        remote = {(a, b): slots for (a, b), slots in hops.items() if a // per_node != b // per_node}
        local = {pair: slots for pair, slots in hops.items() if pair not in remote}
        between += _busiest(remote, ranks_per_end=1)
        of_a_node += _busiest(remote, ranks_per_end=per_node)
        if remote:
            beside += _busiest(local, ranks_per_end=1)
        else:
            within += _busiest(local, ranks_per_end=1)
    slot_share = 1 / (schedule.collective.blocks(schedule.ranks) * schedule.chunks)  # of the buffer
    units = Load(steps=1, messages=1, nbytes=slot_share)
    return np.ravel(np.array([between, of_a_node, beside, within]) * units)


def _hops(step: list[Op]) -> _Hops:
    """Return how many slots go from each rank to each other rank."""
    hops = Counter((slot.rank, op.rank) for op in step for slot in op.sources)
    hops.update((op.rank, slot.rank) for op in step for slot in op.destinations)
    return {(a, b): slots for (a, b), slots in hops.items() if a != b}


def _busiest(hops: _Hops, ranks_per_end: int) -> Load:
    """Return one step's load on the busiest end, with its bytes in slots.

    An end is a rank or a whole node. A node's load is divided among its ranks.
    """
    if not hops:
        return Load()
    messages_of_end: dict[tuple[str, int], list[int]] = defaultdict(list)
    for (sender, receiver), slots in hops.items():
        messages_of_end["sent", sender // ranks_per_end].append(slots)
        messages_of_end["received", receiver // ranks_per_end].append(slots)
    most_messages = max(map(len, messages_of_end.values())) / ranks_per_end
    most_slots = max(map(sum, messages_of_end.values())) / ranks_per_end
    return Load(steps=1, messages=max(most_messages, 1), nbytes=most_slots)


def _terms(hosts: int, whole_levels: bool = True) -> Values:
    """Return the terms that a formula may have, the simplest first."""
    levels = _levels(hosts) if whole_levels else math.log2(hosts)
    return np.array([1, levels, hosts, 1 / hosts, hosts * levels, levels / hosts, hosts**2], float)


def _fit_last_samples(samples: Mapping[int, Values]) -> _Formula:
    """Return a formula for each total. `samples` has the totals by the count of nodes."""
    counts = list(samples)[-_SAMPLES:]
    terms = np.array([_terms(hosts) for hosts in counts])
    totals = np.array([samples[hosts] for hosts in counts])
    formulas = [_fit_one_total(terms, total) for total in totals.T]
    return _Formula(
        coefficients=np.array([formula.coefficients for formula in formulas]).T,
        is_exact=all(formula.is_exact for formula in formulas),
        counts=counts[1:],
    )


def _fit_one_total(terms: Values, total: Values) -> _Formula:
    """Return the exact formula with the fewest terms, or else the closest with up to two.

    The closest one leaves out the first sample, on which a pipeline may not yet be full.
    """
    for coefficients in _fits(terms, total):
        if np.allclose(terms @ coefficients, total, rtol=1e-9, atol=1e-12):
            return _Formula(coefficients, is_exact=True)
    terms, total = terms[1:], total[1:]
    # Among formulas that are equally close but for rounding, the first is the simplest.
    closest = min(
        _fits(terms, total), key=lambda each: round(float(np.linalg.norm(terms @ each - total)), 9)
    )
    return _Formula(closest, is_exact=False)


def _fits(terms: Values, total: Values) -> Iterator[Values]:
    """Yield the best coefficients for each choice of fewer terms than there are samples."""
    samples, term_count = terms.shape
    for length in range(1, samples):
        for chosen in map(list, combinations(range(term_count), length)):
            coefficients = np.zeros(term_count)
            coefficients[chosen] = np.linalg.lstsq(terms[:, chosen], total)[0]
            # A few samples can fit by chance, with a formula that turns negative on more nodes.
            if _terms(limits.PREDICTED_NODES) @ coefficients > -_ROUNDING:
                yield coefficients
