"""Find the ends that are fast among themselves, and their rate. Rates are logarithms, or NaN."""

import numpy as np
import numpy.typing as npt
import pandas as pd
import scipy  # its submodules load on first use

ROUNDS = 10  # of refining the baseline; two or three usually settle it

Rates = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]
Ends = npt.NDArray[np.intp]


def top_median(rates: Rates, slow: float) -> np.float64:
    """Without ends that are only somewhat slow, which would pull the baseline down step by step."""
    return np.float64(np.median(rates[rates >= np.nanquantile(rates, 0.75) + slow / 2]))


def _medians(rates: Rates) -> Rates:
    """Of each row; NaN for one that is empty."""
    return pd.DataFrame(rates).median(axis=1).to_numpy(float)


def fastest(rates: Rates, slow: float) -> tuple[float, Ends]:
    """The highest rate that three ends, or half of all, keep up among themselves."""
    measured = ~np.isnan(rates)
    partners, start = measured.sum(axis=1), np.nanmax(rates)
    while True:
        baseline = start
        for _ in range(ROUNDS):
            labels = clusters(rates >= baseline + slow, measured)
            sizes = np.bincount(labels)[labels]
            solid = (sizes > 2) | ((sizes == 2) & (partners == 1))  # more than one lucky pair
            members = solid if solid.sum() > 2 else sizes > 1
            inside = (labels[:, None] == labels) & members & measured
            # An end shows its own rate only with partners that are at least as fast.
            means = np.where(inside, rates, 0).sum(axis=1) / np.maximum(inside.sum(axis=1), 1)
            better = members & (means >= np.median(means[members]))
            own = _medians(np.where(inside & better, rates, np.nan))
            before, baseline = baseline, top_median(own, slow)
            if abs(baseline - before) < 1e-3:
                break
        lower = rates[rates < start + slow]
        if solid.sum() > 2 or 2 * members.sum() >= (partners > 0).sum() or not len(lower):
            return float(baseline), labels
        start = lower.max()


def clusters(fast: Mask, measured: Mask) -> Ends:
    """Average linkage, which joins two sets of ends if most pairs between them are fast."""
    votes = np.where(fast, 1, -1) * measured
    tree = scipy.cluster.hierarchy.linkage(
        1.0 - scipy.spatial.distance.squareform(votes, checks=False), "average"
    )
    labels = scipy.cluster.hierarchy.fcluster(tree, 1 - 1e-9, "distance") - 1
    # Ties can leave an end with a lucky partner, although more of its fast pairs lead elsewhere.
    order = np.argsort(labels)
    net = np.add.reduceat(votes[:, order], np.unique(labels[order], return_index=True)[1], axis=1)
    moves = net.max(axis=1) > np.maximum(net[np.arange(len(labels)), labels], 1)
    return np.asarray(np.where(moves, net.argmax(axis=1), labels), np.intp)


def groups_of(rates: Rates, baseline: float, labels: Ends, slow: float) -> list[Ends]:
    """Clusters that enough slow pairs keep apart.

    A cluster that is hardly faster inside than towards the others is slow ends with lucky pairs.
    """
    sizes = np.bincount(labels)
    groups: list[Ends] = []
    for label in np.argsort(-sizes, kind="stable")[: (sizes > 1).sum()]:
        own = np.flatnonzero(labels == label)
        for number, group in enumerate(groups):
            pairs = rates[np.ix_(own, group)]
            across, within = median(pairs), median(rates[np.ix_(own, own)])
            if (~np.isnan(pairs)).sum() < 2 * len(own) or across >= baseline + slow:
                groups[number] = np.union1d(group, own)
                break
            if within < baseline + slow / 2 and across >= within + slow:
                break
        else:
            groups.append(own)
    return groups


def median(rates: Rates) -> float:
    known = rates[~np.isnan(rates)]
    return float(np.median(known)) if len(known) else np.nan


def membership(rates: Rates, groups: list[Ends]) -> tuple[Rates, Ends, Mask]:
    """Each end's rate with the group that suits it best, that group, and whether it is a member."""
    members = np.array([np.isin(np.arange(len(rates)), group) for group in groups])
    towards = np.array([_medians(rates[:, group]) for group in groups])
    best = np.nan_to_num(towards, nan=-np.inf).argmax(axis=0)
    grouped = members.sum(axis=0) > 0
    return np.fmax.reduce(towards), np.where(grouped, members.argmax(axis=0), best), grouped
