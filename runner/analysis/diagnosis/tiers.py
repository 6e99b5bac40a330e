"""Find the ends that are fast among themselves, and their rate.

An *end* is a GPU or a node, and `rates[a, b]` is the logarithm of the rate between two ends, or NaN
if that pair was not measured. `slow` is the logarithm of a share such as 80%, and so is negative.
A rate is slow below `baseline + slow`, and *somewhat slow* below `baseline + slow / 2`.
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd
import scipy  # its submodules load on first use

ROUNDS = 10  # of refining the baseline; two or three usually settle it
_SETTLED = 1e-3  # a round that moves the baseline less than this is the last

Rates = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]
Ends = npt.NDArray[np.intp]


def median(rates: Rates) -> float:
    """Return the median of the measured rates, or NaN if there are none."""
    measured = rates[~np.isnan(rates)]
    return float(np.median(measured)) if len(measured) else np.nan


def top_median(rates: Rates, slow: float) -> np.float64:
    """Return the median without the rates that are somewhat slow against the upper quartile.

    Those rates would pull the baseline down, a little further in each round.
    """
    upper_quartile = np.nanquantile(rates, 0.75)
    return np.float64(np.median(rates[rates >= upper_quartile + slow / 2]))


def _row_medians(rates: Rates) -> Rates:
    """Return the median of each row's measured rates, or NaN for a row that has none."""
    return pd.DataFrame(rates).median(axis=1).to_numpy(float)


def fastest_tier(rates: Rates, slow: float, slow_alone: Mask) -> tuple[float, Ends]:
    """Return the baseline, and the label of each end's cluster at that rate.

    The baseline is the highest rate that three ends keep up among themselves, or half of the ends
    that are not `slow_alone`. The search starts at the fastest pair. If too few ends keep that rate
    up, it starts again lower.
    """
    measured = ~np.isnan(rates)
    partner_counts = measured.sum(axis=1)
    may_be_healthy = (partner_counts > 0) & ~slow_alone
    start = np.nanmax(rates)
    while True:
        baseline = start
        for _ in range(ROUNDS):
            labels = clusters(rates >= baseline + slow, measured)
            cluster_sizes = np.bincount(labels)[labels]
            is_member = cluster_sizes > 1
            previous = baseline
            # A pair that is faster than the start was too lucky to be the baseline.
            end_rates = _rates_within_clusters(np.minimum(rates, start), labels, is_member)
            baseline = top_median(end_rates, slow)
            if abs(baseline - previous) < _SETTLED:
                break
        # A cluster of two may be one lucky pair, unless an end has no other partner.
        is_solid = (cluster_sizes > 2) | ((cluster_sizes == 2) & (partner_counts == 1))
        has_half = 2 * (is_member & may_be_healthy).sum() >= max(may_be_healthy.sum(), 3)
        has_enough_ends = is_solid.sum() > 2 or has_half
        slower_pairs = rates[rates < start + slow]
        if has_enough_ends or len(slower_pairs) == 0:
            return float(baseline), labels
        start = slower_pairs.max()


def _rates_within_clusters(rates: Rates, labels: Ends, is_member: Mask) -> Rates:
    """Return each end's median rate with the faster members of its cluster.

    An end shows what it can do only with partners that are at least as fast. So the faster half
    of the members count, and at least three.
    """
    in_cluster = (labels[:, None] == labels) & is_member & ~np.isnan(rates)
    means = np.where(in_cluster, rates, 0).sum(axis=1) / np.maximum(in_cluster.sum(axis=1), 1)
    fastest_first = np.sort(means[is_member])[::-1]
    slowest_chosen = fastest_first[: max(3, (len(fastest_first) + 1) // 2)][-1]
    is_in_faster_half = is_member & (means >= slowest_chosen)
    return _row_medians(np.where(in_cluster & is_in_faster_half, rates, np.nan))


def clusters(fast: Mask, measured: Mask) -> Ends:
    """Return the label of each end's cluster, counted from 0.

    This is average linkage, which joins two sets of ends if most pairs between them are fast.
    """
    votes = np.where(fast, 1, -1) * measured  # a pair that was not measured votes 0
    distances = 1.0 - scipy.spatial.distance.squareform(votes, checks=False)
    tree = scipy.cluster.hierarchy.linkage(distances, "average")
    # A mean distance below 1 is a majority of fast pairs.
    labels = scipy.cluster.hierarchy.fcluster(tree, 1 - 1e-9, "distance") - 1

    # Ties can leave an end with a lucky partner, although more of its fast pairs lead elsewhere.
    # Such an end moves to the cluster that gives it the most votes. If no cluster draws it, and
    # most pairs in its own are slow, it leaves to be alone.
    order = np.argsort(labels)
    _, cluster_starts = np.unique(labels[order], return_index=True)
    votes_by_cluster = np.add.reduceat(votes[:, order], cluster_starts, axis=1)  # [end, cluster]
    votes_to_stay = votes_by_cluster[np.arange(len(labels)), labels]
    moves = votes_by_cluster.max(axis=1) > np.maximum(votes_to_stay, 1)
    labels = np.where(moves, votes_by_cluster.argmax(axis=1), labels)
    leaves = ~moves & (votes_to_stay < 0)
    labels = np.where(leaves, len(labels) + np.arange(len(labels)), labels)
    _, renumbered = np.unique(labels, return_inverse=True)
    return renumbered


def separate_groups(rates: Rates, baseline: float, labels: Ends, slow: float) -> list[Ends]:
    """Return the clusters of two or more ends that slow pairs keep apart, such as two racks."""
    joined = [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]
    rated = [(cluster, median(rates[np.ix_(cluster, cluster)])) for cluster in joined]
    largest_and_fastest_first = sorted(rated, key=lambda each: (-len(each[0]), -each[1]))
    groups: list[Ends] = []
    for cluster, within in largest_and_fastest_first:
        for number, group in enumerate(groups):
            pairs_across = rates[np.ix_(cluster, group)]
            across = median(pairs_across)
            has_few_pairs = (~np.isnan(pairs_across)).sum() < 2 * len(cluster)
            if has_few_pairs or across >= baseline + slow:  # nothing keeps the two apart
                groups[number] = np.union1d(group, cluster)
                break
            if within < baseline + slow / 2:  # these may be slow ends that had lucky pairs
                break
        else:
            groups.append(cluster)
    return groups


class Membership(NamedTuple):
    """How the ends stand to some groups. Each field has a value for each end."""

    rate: Rates  # the end's median rate with the group that suits it best
    home: Ends  # the number of the end's group, or else of the group that suits it best
    is_member: Mask  # of any group


def membership(rates: Rates, groups: list[Ends]) -> Membership:
    in_group = np.array([np.isin(np.arange(len(rates)), group) for group in groups])  # [group, end]
    rate_with_group = np.array([_row_medians(rates[:, group]) for group in groups])
    best_group = np.nan_to_num(rate_with_group, nan=-np.inf).argmax(axis=0)
    is_member = in_group.sum(axis=0) > 0
    return Membership(
        rate=np.fmax.reduce(rate_with_group),
        home=np.where(is_member, in_group.argmax(axis=0), best_group),
        is_member=is_member,
    )
