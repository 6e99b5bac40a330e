"""Explain a matrix of pairs' rates by slow ends, separate groups and slow links.

A pair is expected to run at the least of its two ends' rates and the rate between their groups. If
node 3 runs at half the baseline, all its pairs should too. A pair that is slower still has a slow
link. tiers.py explains the terms, and docs/statistics.md describes the method.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # its submodules load on first use, which spares most reports a second

from runner.analysis.diagnosis import tiers
from runner.analysis.diagnosis.tiers import Ends, Mask, Membership, Rates

_ALPHA = 0.005  # the chance of a false alarm, for all ends together and for all links together
_ALPHA_OF_FLAKY = 0.05  # for all ends together
_MAD_EFFICIENCY = 0.37  # degrees of freedom for each value, where a standard deviation has 1
_FEWEST_DEGREES = 6  # of freedom


@dataclass(frozen=True)
class Limits:
    slow: float  # the logarithm of the share of the expected rate below which a rate is slow
    least_scatter: float  # the scatter of the samples within a run

    def scatter(self, healthy: Rates) -> float:
        """Return a robust standard deviation of the `healthy` rates."""
        deviation = float(scipy.stats.median_abs_deviation(healthy, scale="normal"))
        return max(deviation, self.least_scatter)

    def cutoff(self, scatter: float | Rates, tests: int) -> Rates:
        """Return the difference from the expected rate below which a rate is slow beyond chance."""
        degrees = max(_MAD_EFFICIENCY * tests, _FEWEST_DEGREES)
        critical = scipy.stats.t.isf(_ALPHA / tests, degrees)
        return np.asarray(np.minimum(self.slow, -critical * scatter))


@dataclass(frozen=True)
class Fit:
    rates: Rates
    baseline: float
    slow: dict[int, float]  # the slow ends, with their rates
    flaky: list[int]  # the ends that have far more slow links than others do
    groups: list[Ends]
    between: Rates  # [group, group]: the median rate between two groups, or within one
    expected: Rates  # [end, end]
    links: Mask  # [end, end]: the pair is slower than expected
    doubtful: Mask  # [end, end]: the pair is slower than expected, but within the scatter
    proven: Mask  # [end]: the end has a pair at the baseline


def fit(rates: Rates, limits: Limits, tiers_by_design: bool) -> list[Fit]:
    """Return one fit, or one for each tier of a machine that is built in tiers.

    For example, every GPU may have one fast bridge to a neighbour and reach the rest over PCIe.
    With `tiers_by_design`, as for GPUs, the bridges and the PCIe pairs then get a fit each.
    """
    measured = ~np.isnan(rates)
    baseline, labels = tiers.fastest_tier(rates, limits.slow)
    fast = rates >= baseline + limits.slow
    fast_partners = fast.sum(axis=1)[measured.any(axis=1)]
    all_ends_are_alike = fast_partners.min() == fast_partners.max()
    few_pairs_are_fast = 2 * fast.sum() <= measured.sum()
    if tiers_by_design and all_ends_are_alike and few_pairs_are_fast:
        upper_tier = fit(np.where(fast, rates, np.nan), limits, tiers_by_design)
        lower_tiers = fit(np.where(fast, np.nan, rates), limits, tiers_by_design)
        return upper_tier + lower_tiers
    return [_fit_one_tier(rates, baseline, labels, limits, tiers_by_design)]


def slow_among(rates: Rates, limits: Limits) -> tuple[float, Mask]:
    """Return the baseline of ends that were each measured alone, and which of them are slow.

    The baseline is the highest rate that three ends, or half of all, reach.
    """
    for start in np.sort(rates)[::-1]:
        baseline = start
        for _ in range(tiers.ROUNDS):
            healthy = rates[rates >= baseline + limits.slow]
            baseline = tiers.top_median(healthy, limits.slow)
        if len(healthy) >= min(3, len(rates) / 2):
            break
    scatter = limits.scatter(healthy[healthy >= baseline + limits.slow / 2])
    return float(baseline), rates - baseline < limits.cutoff(scatter, len(rates))


def _fit_one_tier(
    rates: Rates, baseline: float, labels: Ends, limits: Limits, tiers_by_design: bool
) -> Fit:
    measured = ~np.isnan(rates)
    is_slow_pair = rates < baseline + limits.slow

    # Sort the ends into groups. The ends of a group that runs at the baseline are healthy.
    fast_groups = tiers.separate_groups(rates, baseline, labels, limits.slow)
    to_fast_groups = tiers.membership(rates, fast_groups)
    is_healthy = to_fast_groups.is_member
    slow_labels = _clusters_of_slow_ends(rates, measured, to_fast_groups, limits)
    slow_sizes = np.bincount(slow_labels)
    least_size = 2 if tiers_by_design else 3
    groups = fast_groups + [
        np.flatnonzero(slow_labels == label) for label in np.flatnonzero(slow_sizes >= least_size)
    ]
    ends = tiers.membership(rates, groups)
    between = np.array([[tiers.median(rates[np.ix_(a, b)]) for b in groups] for a in groups])

    # Find the slow ends. One slow pair could be a slow link, so an end needs two.
    pair_scatter, end_scatter = _healthy_scatter(rates, baseline, ends, is_healthy, limits)
    stands_out = ends.rate - baseline < limits.cutoff(end_scatter, len(rates))
    is_slow_end = ~is_healthy & stands_out & (is_slow_pair.sum(axis=1) > 1)
    has_slow_bridge = ends.is_member & (slow_sizes[slow_labels] == 2)  # a slow group of two GPUs
    is_slow_end &= ~has_slow_bridge

    expected = _expected_rates(baseline, np.where(is_slow_end, ends.rate, baseline), ends, between)
    has_bridges = tiers_by_design and len(groups) > 1 and max(map(len, groups)) == 2
    if has_bridges:
        lacks_bridge = is_slow_end & _runs_as_without_a_bridge(ends, between, limits)
        if lacks_bridge.sum() == 2:  # these two should have a bridge, so it is dead
            expected[np.outer(lacks_bridge, lacks_bridge)] = baseline
        is_slow_end &= ~lacks_bridge

    # Whatever the ends and the groups do not explain is a slow link.
    is_slow_link = rates - expected < limits.cutoff(pair_scatter, measured.sum() // 2)
    return Fit(
        rates=rates,
        baseline=baseline,
        slow={int(end): float(ends.rate[end]) for end in np.flatnonzero(is_slow_end)},
        flaky=_flaky_ends(is_slow_link, measured, is_slow_end),
        groups=groups,
        between=between,
        expected=expected,
        links=is_slow_link,
        doubtful=(rates - expected < limits.slow) & ~is_slow_link,
        proven=(measured & ~is_slow_pair).sum(axis=1) > 0,
    )


def _both(is_chosen: Mask) -> Mask:
    """Return True for the pairs in which both ends are chosen."""
    return is_chosen & is_chosen[:, None]


def _clusters_of_slow_ends(
    rates: Rates, measured: Mask, to_fast_groups: Membership, limits: Limits
) -> Ends:
    """Cluster the ends outside the fast groups that are faster with each other than with a group.

    The nodes of a rack with a slow switch are an example. Any other end gets a label to itself.
    """
    better_rate_with_a_group = np.maximum.outer(to_fast_groups.rate, to_fast_groups.rate)
    is_much_faster = rates > better_rate_with_a_group - limits.slow
    return tiers.clusters(is_much_faster & _both(~to_fast_groups.is_member), measured)


def _healthy_scatter(
    rates: Rates, baseline: float, ends: Membership, is_healthy: Mask, limits: Limits
) -> tuple[float, Rates]:
    """Return how far chance moves the rate of a healthy pair, and how far that of each end."""
    measured = ~np.isnan(rates)
    # Somewhat slow ends would inflate the scatter. They are left out, up to half of the ends.
    is_top = is_healthy & (
        ends.rate >= min(baseline + limits.slow / 2, np.nanmedian(ends.rate[is_healthy]))
    )
    healthy_pairs = (ends.home[:, None] == ends.home) & _both(is_healthy) & measured
    top_pairs = healthy_pairs & _both(is_top)
    pair_scatter = limits.scatter(rates[top_pairs if top_pairs.any() else healthy_pairs])

    # An end's rate is a median of its pairs, and so is less certain if it has few.
    pair_counts = np.maximum(measured[:, ends.is_member].sum(axis=1), 1)
    error_of_median = pair_scatter * np.sqrt(np.pi / 2 / pair_counts)
    return pair_scatter, np.maximum(limits.scatter(ends.rate[is_top]), error_of_median)


def _expected_rates(baseline: float, end_rates: Rates, ends: Membership, between: Rates) -> Rates:
    """Return for each pair the least of its ends' rates and the rate between their groups."""
    is_same_group = np.eye(len(between), dtype=bool)
    group_rates = np.where(is_same_group, baseline, between)
    route_rates = group_rates[np.ix_(ends.home, ends.home)]
    return np.asarray(np.fmin(route_rates, np.minimum.outer(end_rates, end_rates)))


def _runs_as_without_a_bridge(ends: Membership, between: Rates, limits: Limits) -> Mask:
    """Return True for the GPUs that reach the bridged pairs as fast as those reach each other.

    Such a GPU is not slow. It only has no bridge.
    """
    between_bridged_pairs = tiers.median(between[np.triu_indices(len(between), 1)])
    return np.abs(ends.rate - between_bridged_pairs) < -limits.slow


def _flaky_ends(is_slow_link: Mask, measured: Mask, is_slow_end: Mask) -> list[int]:
    """Return the ends that have more slow links than chance explains, the clearest first.

    Such an end has three or more slow links, which are at least a quarter of its pairs. A binomial
    test then compares its share of slow links with the share among all other pairs.
    """
    flaky: list[int] = []
    counted = measured & _both(~is_slow_end)
    while True:
        slow_links = (is_slow_link & counted).sum(axis=1)
        pairs = counted.sum(axis=1)
        other_slow_links = slow_links.sum() / 2 - slow_links
        other_pairs = pairs.sum() / 2 - pairs
        share_elsewhere = (other_slow_links + 1) / (other_pairs + 2)  # Laplace's rule: never 0
        has_many = (slow_links > 2) & (4 * slow_links >= pairs)
        chance = np.where(has_many, scipy.stats.binom.sf(slow_links - 1, pairs, share_elsewhere), 1)
        end = int(chance.argmin())
        if chance[end] * len(chance) > _ALPHA_OF_FLAKY:
            return flaky
        flaky.append(end)
        # This end explains its slow links, so they do not count against its partners.
        counted[end, :] = False
        counted[:, end] = False
