"""What a schedule asks of its links, at any count of nodes.

A ring of 4,096 ranks has 33 million operations. So a schedule is built only on a few small node
counts. Its totals there are formulas of a few terms in that count, which are found and then
evaluated, as Extra-P does with a program's run times.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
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

_SAMPLES = 4  # node counts: up to three fix a formula, and one more tests it
_LEAST_RANKS = 64  # in the largest of them, since small schedules often have a form of their own


class Load(NamedTuple):
    """Sums over steps, each of its busiest rank in its busier direction. Bytes are in buffers."""

    steps: float = 0
    messages: float = 0
    nbytes: float = 0


class Demand(NamedTuple):
    between: Load  # nodes
    of_a_node: Load  # the same for the busiest node, with its bytes divided among its ranks
    beside: Load  # within nodes, during those steps
    within: Load  # in the steps that stay within nodes


@dataclass
class Steps:
    strategy: Strategy
    operation: str
    arguments: Mapping[str, Any]
    per_node: int  # ranks
    root: int = 0
    _built: dict[int, Values] = field(default_factory=dict)

    def demand(self, hosts: int) -> Demand:
        """Raises `Unsupported` if the strategy declines these nodes, or too many smaller counts."""
        if hosts * self.per_node <= _LEAST_RANKS:
            totals = self._totals(hosts)
        else:
            self._try_the_like_of(hosts)
            totals = np.maximum(_terms(hosts) @ self._formulas[0], 0)
        return Demand(*(Load(*load) for load in totals.reshape(-1, len(Load._fields)).tolist()))

    def is_exact(self, hosts: int) -> bool:
        return hosts * self.per_node <= _LEAST_RANKS or self._formulas[1]

    def _try_the_like_of(self, hosts: int) -> None:
        """The formulas come from powers of two, and a strategy may take no other counts."""
        reasons = []
        for count in (6, 12, 24) if hosts.bit_count() > 1 else ():
            try:
                if count * self.per_node <= limits.RANKS_IN_A_SCHEDULE:
                    self._totals(count)
                    return
            except Unsupported as declined:
                reasons.append(f"on {count} nodes the strategy declines: {declined}")
        if reasons:
            raise Unsupported(reasons[0])

    @cached_property
    def _formulas(self) -> tuple[Values, bool]:
        """Each total's coefficients in a column, and whether they fit the samples exactly."""
        samples, found, why = {}, None, ""
        for power in range(1, (limits.RANKS_IN_A_SCHEDULE // self.per_node).bit_length()):
            try:
                samples[1 << power] = self._totals(1 << power)
            except Unsupported as declined:
                why = f": {declined}"
                continue
            if len(samples) >= _SAMPLES and self.per_node << power >= _LEAST_RANKS:
                counts = list(samples)[-_SAMPLES:]
                terms = np.array([_terms(hosts) for hosts in counts])
                totals = np.array([samples[hosts] for hosts in counts])
                columns, exact = zip(*(_fit(terms, own) for own in totals.T), strict=True)
                found = np.array(columns).T, all(exact)
                if all(exact):
                    break
        if found is None:
            raise Unsupported(
                f"with {counted(self.per_node, 'rank')} a node, the schedule cannot be built for "
                f"{_SAMPLES} powers of two of nodes within {limits.RANKS_IN_A_SCHEDULE} ranks{why}"
            )
        return found

    def _totals(self, hosts: int) -> Values:
        if hosts not in self._built:
            firsts = range(0, hosts * self.per_node, self.per_node)
            nodes = [range(first, first + self.per_node) for first in firsts]
            schedule = self.strategy.verified(self.operation, nodes, self.root, self.arguments)
            self._built[hosts] = _totals(schedule, self.per_node)
        return self._built[hosts]


def _totals(schedule: Verified, per_node: int) -> Values:
    slot = 1 / (schedule.collective.blocks(schedule.ranks) * schedule.chunks)
    totals = np.zeros((len(Demand._fields), len(Load._fields)))
    for step in schedule.operations:
        hops = _hops(step)
        far = {(a, b): slots for (a, b), slots in hops.items() if a // per_node != b // per_node}
        near = {pair: slots for pair, slots in hops.items() if pair not in far}
        totals[0] += _busiest(far, 1)
        totals[1] += _busiest(far, per_node)
        totals[2 if far else 3] += _busiest(near, 1)
    return (totals * [1, 1, slot]).ravel()


def _hops(step: list[Op]) -> Counter[tuple[int, int]]:
    """The slots that go from each rank to each other."""
    hops = Counter((slot.rank, op.rank) for op in step for slot in op.sources)
    hops.update((op.rank, slot.rank) for op in step for slot in op.destinations)
    return Counter({(a, b): slots for (a, b), slots in hops.items() if a != b})


def _busiest(hops: Mapping[tuple[int, int], int], ranks: int) -> Load:
    """Of the ends that consist of so many ranks, and then for one of those ranks."""
    slots: dict[tuple[int, int], list[int]] = defaultdict(list)
    for pair, count in hops.items():
        for direction, rank in enumerate(pair):
            slots[direction, rank // ranks].append(count)
    if not slots:
        return Load()
    messages, most = (max(map(measure, slots.values())) / ranks for measure in (len, sum))
    return Load(1, max(messages, 1), most)


def _terms(hosts: int) -> Values:
    """The simplest first. A schedule takes whole levels."""
    levels = math.ceil(math.log2(hosts))
    return np.array([1, levels, hosts, 1 / hosts, hosts * levels, levels / hosts, hosts**2], float)


def _fit(terms: Values, totals: Values) -> tuple[Values, bool]:
    """The fewest terms that give `totals` exactly, or else the two that come closest."""
    fits = []
    for count in range(1, _SAMPLES):
        for chosen in map(list, combinations(range(terms.shape[1]), count)):
            coefficients = np.zeros(terms.shape[1])
            coefficients[chosen] = np.linalg.lstsq(terms[:, chosen], totals)[0]
            if np.allclose(terms @ coefficients, totals, rtol=1e-9, atol=1e-12):
                return coefficients, True
            if count < _SAMPLES - 1 and coefficients[max(chosen)] >= 0:
                fits.append((float(np.linalg.norm(terms @ coefficients - totals)), coefficients))
    return min(fits, key=lambda fit: fit[0])[1], False
