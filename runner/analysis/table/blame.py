"""Tell the nodes that are at fault from the partners that only ran with them."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import pandas as pd
import scipy  # its submodules load on first use

from runner.analysis.table import grouping, nodes, row_kinds
from runner.results.saved import NODES

_ALPHA = 0.05  # for all nodes together

Place = frozenset[str]  # the nodes that a fault points at


class _Step(NamedTuple):
    nodes: list[str]  # that had the most faults of those that were left
    is_convincing: bool


def failures_by_place(rows: pd.DataFrame) -> Counter[Place]:
    """Count the tests that failed at each place. A test's sizes and repeats count once."""
    failed = row_kinds.failed(rows)
    if failed.empty:
        return Counter()
    tests = grouping.codes(failed, [NODES, *grouping.axes_but(failed, ["repeat", "alone"])])
    places = map(frozenset, map(nodes.pointed_at, failed[NODES], failed["reason"]))
    return Counter(place for _, place in set(zip(tests, places, strict=True)))


def culprits(
    faults: Mapping[Place, int], rows: pd.DataFrame, known: Collection[str] = ()
) -> set[str]:
    """Return the `known` bad nodes, and the further nodes that explain the faults among `rows`.

    A fault of one node names that node. The faults of pairs name a node only if it fails with two
    or more partners, since a lone pair does not tell which end is at fault.
    """
    named = {*known, *(node for place in faults if len(place) == 1 for node in place)}
    faulty = {place: count for place, count in faults.items() if len(place) == 2}
    if not faulty:
        return named
    places = (frozenset(nodes.split(cell)) for cell in rows[NODES].unique())
    ran = {*faulty, *(place for place in places if len(place) == 2)}
    steps = list(_steps(faulty, {pair for pair in ran if named.isdisjoint(pair)}))
    # Several bad nodes hide each other, so a convincing step also confirms the steps before it.
    while steps and not steps[-1].is_convincing:
        steps.pop()
    return named.union(*(step.nodes for step in steps))


def _steps(faults: Mapping[Place, int], pairs: set[Place]) -> Iterator[_Step]:
    """Take out the node with the most faults, with its pairs, while a node fails with two others.

    A step convinces if the node fails with half of its partners, or has far more faults than it
    would if the other pairs' faults fell at random.
    """
    while True:
        faulty = [pair for pair in faults if pair in pairs]
        bad_partners = Counter(node for pair in faulty for node in pair)
        counts: Counter[str] = Counter()
        for pair in faulty:
            counts.update({node: faults[pair] for node in pair if bad_partners[node] > 1})
        if not counts:
            return
        most = max(counts.values())
        worst = sorted(node for node, count in counts.items() if count == most)
        partners = Counter(node for pair in pairs for node in pair)
        elsewhere = sum(faults[pair] for pair in faulty) - most
        own_pairs = partners[worst[0]]
        expected = own_pairs * (elsewhere + 1) / (len(pairs) - own_pairs + 1)
        chance = scipy.stats.poisson.sf(most - 1, expected) * len(partners)
        yield _Step(worst, 2 * bad_partners[worst[0]] >= own_pairs or chance < _ALPHA)
        pairs = {pair for pair in pairs if pair.isdisjoint(worst)}
