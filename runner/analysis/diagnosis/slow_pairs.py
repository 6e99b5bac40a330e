"""Turn fits of the pair model into findings about GPUs or nodes."""

from itertools import combinations

import numpy as np
import pandas as pd

from runner.analysis.diagnosis import pair_model
from runner.analysis.diagnosis.cohorts import Kind, gb_s, kinds
from runner.analysis.diagnosis.pair_model import Fit
from runner.analysis.diagnosis.result import MOST_NOT_RUN, Diagnosis, Matrix, keep_worst, listed
from runner.analysis.diagnosis.tiers import Mask
from runner.analysis.table import grouping, pairs
from runner.model.columns import FAILED


def add(diagnosis: Diagnosis, rows: pd.DataFrame, hosts: bool) -> None:
    """`rows` have their ends in the columns `a` and `b`."""
    names = sorted({*rows["a"].unique(), *rows["b"].unique()}, key=pairs.natural)
    ends, seen = pd.Index(names), set[tuple[str, str]]()
    failing = rows[rows["status"].isin(FAILED)]
    like = [*pairs.alike(rows, hosts), "link_gb_s"]
    for kind in kinds(rows.assign(link_gb_s=_link_kinds(rows)), like, ["a", "b"]):
        seen.update(kind.rates.index)
        directed = np.full((len(ends), len(ends)), np.nan)
        a, b = (ends.get_indexer(kind.rates.index.get_level_values(level)) for level in (0, 1))
        directed[a, b] = kind.rates
        failed = _failed_pairs(failing, kind)
        slower = np.fmin(directed, directed.T)
        for fit in pair_model.fit(slower, kind.limits, tiers_by_design=not hosts):
            found = _findings(diagnosis, kind, fit, names, hosts)
            shown = np.exp(np.where(np.isnan(fit.rates), np.nan, slower if hosts else directed))
            diagnosis.matrices.append(
                Matrix(
                    kind.name, hosts, kind.rows, names, shown, np.exp(fit.baseline), failed, found
                )
            )
    diagnosis.compared += len(seen)
    if hosts and len(rows):
        _note_the_unjudged(diagnosis, rows, like, seen)
    if seen:
        ran, tried = np.eye(len(ends), dtype=bool), rows[rows["status"] != "unsupported"]
        ran[ends.get_indexer(tried["a"]), ends.get_indexer(tried["b"])] = True
        missing = _pairs(~(ran | ran.T))
        diagnosis.not_run_count += len(missing)
        room = MOST_NOT_RUN - len(diagnosis.not_run)
        diagnosis.not_run += [[names[a], names[b]] for a, b in missing[:room]]


def _note_the_unjudged(
    diagnosis: Diagnosis, rows: pd.DataFrame, like: list[str], seen: set[tuple[str, str]]
) -> None:
    rows = grouping.measured(rows)
    latencies = grouping.is_latency(rows)
    if latencies.any():
        names = listed(list(rows["operation"][latencies].unique()))
        diagnosis.notes.append(f"Not judged, as only bandwidths are: {names}.")
    rows = rows.assign(pair=rows["a"] + " - " + rows["b"])[~latencies]
    alone = rows["pair"].groupby(grouping.codes(rows, like)).transform("nunique") < 3
    unjudged = sorted({*rows["pair"][alone]} - {" - ".join(pair) for pair in seen})
    if unjudged and (differing := grouping.distinguishing(rows, like)):
        count = rows["pair"].nunique()
        differing = [
            a for a in differing if grouping.count(rows, [a, "pair"]) == count
        ] or differing
        why = f"Not judged, as too few pairs have the same {', '.join(differing)}"
        diagnosis.notes.append(f"{why}: {listed(unjudged)}.")


def _failed_pairs(failing: pd.DataFrame, kind: Kind) -> set[tuple[str, str]]:
    """A run that aborted may have left little more than its operation and ranks."""
    for axis in ("operation", "ranks"):
        failing = failing[failing[axis].isna() | failing[axis].isin(kind.rows[axis][:1])]
    return set(zip(failing["a"], failing["b"], strict=True))


def _link_kinds(rows: pd.DataFrame) -> "pd.Series[float]":
    """Each pair's nominal rate, in its slower direction.

    Where most ends have the highest rate with all of each other, the rest have lost links. They
    are then held to that rate too.
    """
    rated = rows["link_gb_s"]
    if rated.nunique() < 2:
        return rated.fillna(rated.max())
    pair = [rows[["a", "b"]].min(axis=1), rows[["a", "b"]].max(axis=1)]
    rated = rated.groupby(pair).transform("min").where(rated.notna())
    top, lower = rows[rated == rated.max()], rows[rated < rated.max()]
    mesh, everyone = ({*some["a"], *some["b"]} for some in (top, rows))
    whole = not (lower["a"].isin(mesh) & lower["b"].isin(mesh)).any()
    return (
        rated.clip(lower=rated.max()) if whole and len(mesh) > max(2, len(everyone) / 2) else rated
    )


def _findings(diagnosis: Diagnosis, kind: Kind, fit: Fit, names: list[str], hosts: bool) -> bool:
    measured = ~np.isnan(fit.rates)
    low, links = fit.rates < fit.baseline + kind.limits.slow, fit.links.copy()
    for end, rate in fit.slow.items():
        subject = f"{low[end].sum()} of its {measured[end].sum()} pairs are slow; it runs at "
        diagnosis.suspect(names[end], kind.finding(rate, fit.baseline, subject))
    for end in fit.flaky:
        own = fit.links[end]
        subject = f"{own.sum()} of its {measured[end].sum()} pairs are slow, at about "
        found = kind.finding(
            np.median(fit.rates[end, own]), np.median(fit.expected[end, own]), subject
        )
        overall = np.exp(np.minimum(fit.rates - fit.expected, 0)[end, measured[end]]).mean()
        diagnosis.suspect(names[end], found | {"share": round(float(overall), 3)})
        links[end] = links[:, end] = False
    for a, b in _pairs(links):
        pair = names[a], names[b]
        found = kind.finding(fit.rates[a, b], fit.expected[a, b])
        keep_worst(diagnosis.links, pair, {"ends": list(pair)} | found)
        if a in fit.slow or b in fit.slow:
            diagnosis.slower_than_their_ends.add(pair)
    _undecided(diagnosis, fit, links, names)
    # Groups of GPUs that are alike in size are sockets or bridges. A slow GPU leaves its group.
    uneven = len({len(group) for group in fit.groups}) > 1 and not fit.slow
    if split := len(fit.groups) > 1 and (hosts or uneven):
        _groups(diagnosis, kind, fit, names)
    lucky = (fit.rates > fit.baseline - kind.limits.slow) & (len(fit.groups) == 1)
    faster, doubtful = (
        [f"{names[a]} - {names[b]}" for a, b in _pairs(m)] for m in (lucky, fit.doubtful)
    )
    kind.record(diagnosis, fit.baseline, faster)
    kind.note(diagnosis, "Slow, but within the others' scatter; run again to tell", doubtful)
    if not hosts and 2 * len(without := np.flatnonzero(~measured.any(axis=1))) < len(names):
        kind.note(
            diagnosis, "Without a pair of a kind that most GPUs have", [names[e] for e in without]
        )
    return bool(fit.slow or fit.links.any() or split)


def _undecided(diagnosis: Diagnosis, fit: Fit, links: Mask, names: list[str]) -> None:
    """An end that has no fast pair, and yet too few with healthy ends to be named."""
    measured = ~np.isnan(fit.rates)
    as_expected = np.delete(measured & ~links, list(fit.slow), axis=1).any(axis=1)
    unknown = measured.any(axis=1) & ~fit.proven & ~as_expected
    unknown[[*fit.slow, *fit.flaky]] = False

    def add(subject: list[int], doubt: str) -> None:
        ends = [end for end in subject if unknown[end]]
        fresh = np.flatnonzero(fit.proven & ~measured[ends].any(axis=0))
        partner = names[fresh[0]] if len(fresh) else "a healthy partner again"
        runs = " and ".join(f"{names[end]} with {partner}" for end in ends)
        test = f"{doubt.format(', '.join(names[end] for end in ends))}: run {runs}"
        key = tuple(names[end] for end in subject)
        diagnosis.undecided[key] = {"ends": list(key), "test": test}

    for pair in _pairs(links & (unknown | unknown[:, None])):
        add(pair, "The pairs cannot tell whether {} or the link is slow")
    for end in np.flatnonzero(unknown & ~links.any(axis=1)).tolist():
        add([end], "{} ran only with slow partners")


def _groups(diagnosis: Diagnosis, kind: Kind, fit: Fit, names: list[str]) -> None:
    members = [[names[end] for end in group] for group in fit.groups]
    across = {pair: fit.between[pair] for pair in combinations(range(len(members)), 2)}
    across = {pair: rate for pair, rate in across.items() if not np.isnan(rate)}
    slowest = min(across.values())
    subject = "between them " if len(across) == 1 else "between them as little as "
    found = kind.finding(slowest, fit.baseline, subject) | {
        "members": members,
        "within_gb_s": [gb_s(rate) for rate in np.diag(fit.between)],
        "between": [{"groups": list(pair), "gb_s": gb_s(rate)} for pair, rate in across.items()],
    }
    keep_worst(diagnosis.groups, tuple(sorted(" ".join(group) for group in members)), found)


def _pairs(mask: Mask) -> list[list[int]]:
    found: list[list[int]] = np.argwhere(np.triu(mask, 1)).tolist()
    return found
