"""Fit the pair model to runs over pairs, and turn each fit into findings about GPUs or nodes."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.diagnosis import pair_model, remarks
from runner.analysis.diagnosis.cohorts import Cohort, cohorts, gb_s
from runner.analysis.diagnosis.findings import Part, SlowInPairs, SlowLink, Split, Undecided, where
from runner.analysis.diagnosis.pair_model import Fit
from runner.analysis.diagnosis.result import MOST_NOT_RUN, Diagnosis, Matrix, names_of
from runner.analysis.diagnosis.tiers import Mask
from runner.analysis.table import grouping, nodes, pairs, row_kinds

Pair = tuple[str, str]


def search_node_pairs(diagnosis: Diagnosis, table: pd.DataFrame) -> None:
    rows = pairs.node_pairs(table)
    if rows.empty:
        return
    like = [*pairs.axes_of_like_node_pairs(rows), "link_gb_s"]
    judged = _search(diagnosis, rows, like, Part.of_node, of_nodes=True)
    _remark_on_the_unjudged(diagnosis, rows, like, judged)


def search_device_pairs(
    diagnosis: Diagnosis, machine: pd.DataFrame, part_of: Callable[[str], Part], searches: int
) -> None:
    """`machine` has the copies of one run on one node. `part_of` takes a rank's number."""
    rows = pairs.device_pairs(machine)
    if not rows.empty:
        like = [*pairs.axes_of_like_device_pairs(rows), "link_gb_s"]
        _search(diagnosis, rows, like, part_of, of_nodes=False, searches=searches)


def _search(
    diagnosis: Diagnosis,
    rows: pd.DataFrame,
    like: list[str],
    part_of: Callable[[str], Part],
    of_nodes: bool,
    searches: int = 1,
) -> set[Pair]:
    """`rows` have their ends in the columns `a` and `b`. Return the pairs that were judged."""
    part_by_end = {end: part_of(end) for end in {*rows["a"].unique(), *rows["b"].unique()}}
    name_by_end = {end: part.name for end, part in part_by_end.items()}
    rows = rows.assign(a=rows["a"].map(name_by_end), b=rows["b"].map(name_by_end))
    parts = sorted(set(part_by_end.values()), key=lambda part: nodes.natural(part.name))
    ends = pd.Index(names_of(parts))
    slow_alone = ends.isin(list(diagnosis.suspects))
    failing = row_kinds.failed(rows)
    failed = set(zip(failing["a"], failing["b"], strict=True))  # in any test
    judged: set[Pair] = set()
    rated = rows.assign(link_gb_s=_nominal_rates(rows))
    for cohort in cohorts(rated, like, ["a", "b"], searches=searches):
        judged.update(cohort.rates.index)
        sources = ends.get_indexer(cohort.rates.index.get_level_values(0))
        destinations = ends.get_indexer(cohort.rates.index.get_level_values(1))
        directed = np.full((len(ends), len(ends)), np.nan)
        directed[sources, destinations] = cohort.rates
        slower_way = np.fmin(directed, directed.T)
        fits = pair_model.fit(
            slower_way, cohort.limits, tiers_by_design=not of_nodes, slow_alone=slow_alone
        )
        for fit in fits:
            has_finding = _FitToFindings(diagnosis, cohort, fit, parts, of_nodes).add_findings()
            shown = np.where(np.isnan(fit.rates), np.nan, slower_way if of_nodes else directed)
            matrix = Matrix(
                test=cohort.test,
                of_nodes=of_nodes,
                rows=cohort.rows,
                ends=list(ends),
                rates=np.exp(shown),
                baseline=np.exp(fit.baseline),
                failed=failed,
                has_finding=has_finding,
            )
            diagnosis.matrices.append(matrix)
    diagnosis.compared += len(judged)
    if judged:
        _record_pairs_not_run(diagnosis, rows, ends)
    return judged


def _record_pairs_not_run(diagnosis: Diagnosis, rows: pd.DataFrame, ends: pd.Index) -> None:
    tried = rows[rows["status"] != "unsupported"]
    ran = np.eye(len(ends), dtype=bool)
    ran[ends.get_indexer(pd.Index(tried["a"])), ends.get_indexer(pd.Index(tried["b"]))] = True
    missing = _pairs_in(~(ran | ran.T))
    diagnosis.not_run_count += len(missing)
    room = MOST_NOT_RUN - len(diagnosis.not_run)
    names = list(ends)
    diagnosis.not_run += [[names[a], names[b]] for a, b in missing[:room]]


def _remark_on_the_unjudged(
    diagnosis: Diagnosis, rows: pd.DataFrame, like: list[str], judged: set[Pair]
) -> None:
    rows = row_kinds.measured(rows)
    is_latency = row_kinds.is_latency(rows)
    diagnosis.add_remark(remarks.OnlyLatencies(names=list(rows["operation"][is_latency].unique())))
    rows = rows.assign(pair=rows["a"] + " - " + rows["b"])[~is_latency]
    too_few = rows["pair"].groupby(grouping.codes(rows, like)).transform("nunique") < 3
    unjudged = sorted({*rows["pair"][too_few]} - {" - ".join(pair) for pair in judged})
    if not unjudged:
        return
    count = rows["pair"].nunique()
    differing = grouping.distinguishing(rows, like)
    if differing and count < 3:
        diagnosis.add_remark(remarks.TooFewPairs(names=unjudged))
    elif differing:
        # The likely culprits are the axes in which each pair has only one value.
        likely = [axis for axis in differing if grouping.count(rows, [axis, "pair"]) == count]
        diagnosis.add_remark(remarks.TooFewAlike(names=unjudged, axes=likely or differing))


def _nominal_rates(rows: pd.DataFrame) -> "pd.Series[float]":
    """Return the nominal rate that each row's pair is held to: that of its slower direction.

    Where most ends form a full mesh at the highest rate, the other ends have lost links. Those are
    held to the highest rate too.
    """
    rated = rows["link_gb_s"]
    if rated.nunique() < 2:
        return rated.fillna(rated.max())
    pair = [rows[["a", "b"]].min(axis=1), rows[["a", "b"]].max(axis=1)]
    rated = rated.groupby(pair).transform("min").where(rated.notna())
    is_fastest = rated == rated.max()
    fastest_pairs = set(zip(pair[0][is_fastest], pair[1][is_fastest], strict=True))
    mesh = {end for ends in fastest_pairs for end in ends}
    slower = rows[rated < rated.max()]
    has_slower_pair = (slower["a"].isin(mesh) & slower["b"].isin(mesh)).any()
    # A pair that never ran may have a slower link, so most of the mesh's pairs must have run.
    is_full = not has_slower_pair and len(fastest_pairs) > comb(len(mesh), 2) / 2
    has_most_ends = len(mesh) > max(2, len({*rows["a"], *rows["b"]}) / 2)
    if is_full and has_most_ends:
        return rated.clip(lower=rated.max())
    return rated


@dataclass(frozen=True)
class _FitToFindings:
    """Turns one fit into findings. A pair's *end* is a node's or GPU's index in `parts`."""

    diagnosis: Diagnosis
    cohort: Cohort
    fit: Fit
    parts: list[Part]
    of_nodes: bool

    @property
    def _measured(self) -> Mask:
        return ~np.isnan(self.fit.rates)

    def add_findings(self) -> bool:
        """Return whether there are any."""
        fit = self.fit
        links = fit.links.copy()
        links[fit.flaky] = links[:, fit.flaky] = False  # those are found as ends
        self._add_slow_ends()
        self._add_links(links)
        self._add_undecided(links)
        # Groups of GPUs of equal size are normal: they are sockets or bridges. So a machine is
        # split only if the sizes differ, and no slow GPU explains that by having left its group.
        is_uneven = len({len(group) for group in fit.groups}) > 1 and not fit.slow
        is_split = len(fit.groups) > 1 and (self.of_nodes or is_uneven)
        if is_split:
            self._add_split()
        self._add_remarks()
        return bool(fit.slow or fit.links.any() or is_split)

    def _add_slow_ends(self) -> None:
        fit, measured = self.fit, self._measured
        is_low = fit.rates < fit.baseline + self.cohort.limits.slow

        def add(end: int, is_slow: Mask, **fields: Any) -> None:
            found = SlowInPairs(
                part=self.parts[end],
                slow_pairs=int(is_slow.sum()),
                pairs=int(measured[end].sum()),
                **where(self.parts[end]) | fields,
            )
            self.diagnosis.add_suspect(found)

        for end, rate in fit.slow.items():
            add(end, is_low[end], **self.cohort.slowness(rate, fit.baseline))
        for end in fit.flaky:
            is_slow = fit.links[end]
            fields = self.cohort.slowness(
                np.median(fit.rates[end, is_slow]), np.median(fit.expected[end, is_slow])
            )
            shares = np.exp(np.minimum(fit.rates - fit.expected, 0)[end, measured[end]])
            add(end, is_slow, with_some_partners=True, **fields | {"share": float(shares.mean())})

    def _add_links(self, links: Mask) -> None:
        fit = self.fit
        for a, b in _pairs_in(links):
            ends = self.parts[a], self.parts[b]
            slowness = self.cohort.slowness(fit.rates[a, b], fit.expected[a, b])
            self.diagnosis.add_link(SlowLink(ends=ends, **where(*ends), **slowness))
            if a in fit.slow or b in fit.slow:
                self.diagnosis.slower_than_their_ends.add(names_of(ends))

    def _add_undecided(self, links: Mask) -> None:
        """Find the ends that have no fast pair, but too few pairs with healthy ends to be named."""
        fit, measured = self.fit, self._measured
        normal_pairs = measured & ~links
        has_normal_pair_with_healthy_end = np.delete(normal_pairs, list(fit.slow), axis=1).any(
            axis=1
        )
        was_measured = measured.any(axis=1)
        is_undecided = was_measured & ~fit.proven & ~has_normal_pair_with_healthy_end
        is_undecided[[*fit.slow, *fit.flaky]] = False
        slow_pairs = _pairs_in(links & (is_undecided | is_undecided[:, None]))
        lone_ends = [[int(end)] for end in np.flatnonzero(is_undecided & ~links.any(axis=1))]
        for subject in [*slow_pairs, *lone_ends]:
            doubtful = [end for end in subject if is_undecided[end]]
            new_partners = np.flatnonzero(fit.proven & ~measured[doubtful].any(axis=0))
            ends = tuple(self.parts[end] for end in subject)
            self.diagnosis.undecided[names_of(ends)] = Undecided(
                ends=ends,
                doubtful=tuple(self.parts[end] for end in doubtful),
                partner=self.parts[new_partners[0]] if len(new_partners) else None,
                **where(*ends),
            )

    def _add_split(self) -> None:
        fit = self.fit
        between = {
            pair: fit.between[pair]
            for pair in combinations(range(len(fit.groups)), 2)
            if not np.isnan(fit.between[pair])
        }
        split = Split(
            # A split of nodes lies in the network, and is no node's fault.
            nodes=() if self.of_nodes else where(*self.parts)["nodes"],
            groups=[[self.parts[end] for end in group] for group in fit.groups],
            within_gb_s=[gb_s(rate) for rate in np.diag(fit.between)],
            between_gb_s={pair: gb_s(rate) for pair, rate in between.items()},
            **self.cohort.slowness(min(between.values()), fit.baseline),
        )
        self.diagnosis.add_split(split)

    def _add_remarks(self) -> None:
        fit, test = self.fit, self.cohort.test.name
        self.cohort.record_baseline(self.diagnosis, fit.baseline)
        if len(fit.groups) == 1:
            faster = [(self.parts[a], self.parts[b]) for a, b in _pairs_in(fit.much_faster)]
            fastest = float(np.nanmax(fit.rates))
            self.cohort.warn_of_much_faster(self.diagnosis, faster, fastest, fit.baseline)
        doubtful = self._pair_names(fit.doubtful)
        self.diagnosis.add_remark(remarks.WithinTheScatter(names=doubtful, test=test))
        without = [self.parts[end] for end in np.flatnonzero(~self._measured.any(axis=1))]
        if not self.of_nodes and len(without) < len(self.parts) / 2:
            remark = remarks.WithoutAPair(names=names_of(without), test=test, **where(*without))
            self.diagnosis.add_remark(remark)

    def _pair_names(self, mask: Mask) -> list[str]:
        return [f"{self.parts[a].name} - {self.parts[b].name}" for a, b in _pairs_in(mask)]


def _pairs_in(mask: Mask) -> list[list[int]]:
    found: list[list[int]] = np.argwhere(np.triu(mask, 1)).tolist()
    return found
