"""Explain a matrix of pairs' rates: a pair runs at the least of its ends' and groups' rates.

Rates are logarithms, and a pair that was not measured is NaN. docs/method.md has the method.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # its submodules load on first use, which spares most reports a second

from runner.analysis.diagnosis import tiers
from runner.analysis.diagnosis.tiers import Ends, Mask, Rates

_ALPHA = 0.005  # for all ends together, and for all links
_MAD_EFFICIENCY = 0.37  # degrees of freedom for each value, where a standard deviation has 1


@dataclass(frozen=True)
class Limits:
    slow: float  # against the expected rate; below 0
    least_scatter: float  # as the samples show it

    def scatter(self, healthy: Rates) -> float:
        return max(
            float(scipy.stats.median_abs_deviation(healthy, scale="normal")), self.least_scatter
        )

    def below(self, scatter: float | Rates, tests: int) -> Rates:
        """A rate this far below the expected one is slow, and not so by chance."""
        critical = scipy.stats.t.isf(_ALPHA / tests, max(_MAD_EFFICIENCY * tests, 6))
        return np.asarray(np.minimum(self.slow, -critical * scatter))


@dataclass(frozen=True)
class Fit:
    rates: Rates
    baseline: float
    slow: dict[int, float]  # ends, with their rates
    flaky: list[int]  # ends that have far more slow links than others do
    groups: list[Ends]
    between: Rates  # [group, group]
    expected: Rates
    links: Mask  # slower than expected
    doubtful: Mask  # slower than expected, but within the scatter
    proven: Mask  # ends with a pair at the baseline


def fit(rates: Rates, limits: Limits, tiers_by_design: bool) -> list[Fit]:
    """One fit, or one for each tier if all ends have the same share in a few fast pairs."""
    measured = ~np.isnan(rates)
    baseline, labels = tiers.fastest(rates, limits.slow)
    fast = rates >= baseline + limits.slow
    counts = fast.sum(axis=1)[measured.any(axis=1)]
    if tiers_by_design and counts.min() == counts.max() and 2 * fast.sum() <= measured.sum():
        parts = (np.where(tier, rates, np.nan) for tier in (fast, ~fast))
        return [each for part in parts for each in fit(part, limits, tiers_by_design)]
    return [_explain(rates, baseline, labels, limits, tiers_by_design)]


def slow_among(rates: Rates, limits: Limits) -> tuple[float, Mask]:
    """For ends that were measured alone: the baseline, and which of them are slow."""
    for start in np.sort(rates)[::-1]:
        baseline = start
        for _ in range(tiers.ROUNDS):
            baseline = tiers.top_median(
                healthy := rates[rates >= baseline + limits.slow], limits.slow
            )
        if len(healthy) >= min(3, len(rates) / 2):
            break
    scatter = limits.scatter(healthy[healthy >= baseline + limits.slow / 2])
    return float(baseline), rates - baseline < limits.below(scatter, len(rates))


def _explain(rates: Rates, baseline: float, labels: Ends, limits: Limits, by_design: bool) -> Fit:
    measured, low = ~np.isnan(rates), rates < baseline + limits.slow
    groups = tiers.groups_of(rates, baseline, labels, limits.slow)
    own, _, healthy = tiers.membership(rates, groups)
    # Other ends that are faster with each other than with any group are a slow group of their own.
    faster = (rates > np.maximum.outer(own, own) - limits.slow) & ~healthy & ~healthy[:, None]
    labels = tiers.clusters(faster, measured)
    sizes = np.bincount(labels)
    groups += [np.flatnonzero(labels == label) for label in np.flatnonzero(sizes > 2 - by_design)]
    own, home, grouped = tiers.membership(rates, groups)
    between = np.array([[tiers.median(rates[np.ix_(g, h)]) for h in groups] for g in groups])
    top = healthy & (own >= min(baseline + limits.slow / 2, np.nanmedian(own[healthy])))
    inside = (home[:, None] == home) & healthy & healthy[:, None] & measured
    among_top = inside & top & top[:, None]
    scatter = limits.scatter(rates[among_top if among_top.any() else inside])
    pairs = np.maximum(measured[:, grouped].sum(axis=1), 1)
    error = np.maximum(limits.scatter(own[top]), scatter * np.sqrt(np.pi / 2 / pairs))
    slow = ~healthy & (own - baseline < limits.below(error, len(rates))) & (low.sum(axis=1) > 1)
    slow &= ~(grouped & (sizes[labels] == 2))  # it is their bridge that is slow
    ends = np.where(slow, own, baseline)
    routes = np.where(np.eye(len(groups), dtype=bool), baseline, between)[np.ix_(home, home)]
    expected = np.fmin(routes, np.minimum.outer(ends, ends))
    if by_design and len(groups) > 1 and max(map(len, groups)) == 2:
        # GPUs that reach the bridged pairs as those reach each other have no bridge. If they are
        # just two, theirs is dead.
        apart = tiers.median(between[np.triu_indices(len(groups), 1)])
        unbridged = slow & (np.abs(own - apart) < -limits.slow)
        if unbridged.sum() == 2:
            expected[np.outer(unbridged, unbridged)] = baseline
        slow &= ~unbridged
    links = rates - expected < limits.below(scatter, measured.sum() // 2)
    return Fit(
        rates=rates,
        baseline=baseline,
        slow={int(end): float(own[end]) for end in np.flatnonzero(slow)},
        flaky=_flaky(links, measured, slow),
        groups=groups,
        between=between,
        expected=expected,
        links=links,
        doubtful=(rates - expected < limits.slow) & ~links,
        proven=(measured & ~low).sum(axis=1) > 0,
    )


def _flaky(links: Mask, measured: Mask, slow: Mask) -> list[int]:
    """Ends with a quarter of their pairs slow, and three or more, which chance does not explain."""
    found: list[int] = []
    counted = measured & ~slow & ~slow[:, None]
    while True:
        own, pairs = (links & counted).sum(axis=1), counted.sum(axis=1)
        elsewhere = (own.sum() / 2 - own + 1) / (pairs.sum() / 2 - pairs + 2)
        chance = np.where(
            (own > 2) & (4 * own >= pairs), scipy.stats.binom.sf(own - 1, pairs, elsewhere), 1
        )
        if chance[end := int(chance.argmin())] * len(own) > 0.05:
            return found
        found.append(end)
        counted[end] = counted[:, end] = False
