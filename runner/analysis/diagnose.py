"""Find the GPU or node that slow pairs have in common."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis import axes, pairs, ranks
from runner.results.columns import AXES, FAILED
from runner.results.saved import Saved, to_rows
from runner.units import format_time

SLOW = 0.8  # of the typical rate; healthy clusters differ by a tenth between pairs
_SLOW_WITHOUT_LINKS = 0.5  # between CPU ranks or on a shared GPU, where caches and luck decide
_MOST_OF_ITS_PAIRS, _MANY_OF_ITS_PAIRS = 0.6, 0.3
_LARGE = 16  # sizes within this factor of the largest measure bandwidth, not latency

Shares = dict[tuple[str, ...], float]  # a pair's rate, as a share of the median of its like


@dataclass
class Matrix:
    """For a heat map: each pair's worst share."""

    kind: str
    rows: pd.DataFrame
    shares: Shares
    failed: set[tuple[str, ...]]


@dataclass
class Diagnosis:
    compared: int = 0  # pairs, host links and per-rank points
    suspects: dict[str, dict[str, Any]] = field(default_factory=dict)
    links: dict[tuple[str, ...], float] = field(default_factory=dict)
    failed: list[dict[str, Any]] = field(default_factory=list)
    matrices: list[Matrix] = field(default_factory=list)

    def suspect(self, name: str, share: float, evidence: str) -> None:
        if name not in self.suspects or share < self.suspects[name]["share"]:
            self.suspects[name] = {"name": name, "share": round(share, 3), "evidence": evidence}

    @property
    def found(self) -> bool:
        return bool(self.suspects or self.links or self.failed)

    def as_json(self) -> dict[str, Any]:
        worst_first = sorted(self.suspects.values(), key=lambda suspect: suspect["share"])
        links = sorted(self.links.items(), key=lambda link: link[1])
        failing = Counter(end for failure in self.failed for end in failure["ends"])
        return {
            "slow": [suspect["name"] for suspect in worst_first],
            "evidence": worst_first,
            "slow_links": [{"ends": list(ends), "share": round(share, 3)} for ends, share in links],
            "failed": self.failed,
            "failures_by_end": dict(failing.most_common()),
            "compared": self.compared,
        }


def diagnose(saved: Saved, thorough: bool = True) -> Diagnosis:
    """Unless `thorough`, only pairs and host links: a report has the rest in other places."""
    diagnosis, table = Diagnosis(), saved.table
    _pairs(diagnosis, pairs.of_hosts(table), "node")
    for machine in axes.groups(table, ["run", "host_names"]):
        rows = table.iloc[machine]
        if rows["src"].notna().any():
            prefix = _prefix(table, rows)
            devices = pairs.of_devices(rows)
            _pairs(
                diagnosis, devices.assign(a=prefix + devices["a"], b=prefix + devices["b"]), "GPU"
            )
            _host_links(diagnosis, axes.measured(rows), prefix)
    for ends in list(diagnosis.links):
        if set(ends) & set(diagnosis.suspects):
            del diagnosis.links[ends]
    if thorough:
        _ranks(diagnosis, saved)
        _failures(diagnosis, table)
    return diagnosis


def _prefix(table: pd.DataFrame, rows: pd.DataFrame) -> str:
    """What goes before a device's number."""
    copies = table[table["src"].notna()]
    machine = axes.labels(rows[:1], axes.telling(copies, ["host_names", "run"]))[0]
    noun = "GPU" if (rows["placement"] == "dedicated").all() else "rank"
    return f"{machine} {noun} ".lstrip()


def _limit(rows: pd.DataFrame) -> float:
    linkless = rows["placement"].isin(["cpu", "shared"]) & (rows["hosts"].fillna(1) == 1)
    return _SLOW_WITHOUT_LINKS if linkless.any() else SLOW


def _shares(rows: pd.DataFrame, like: list[str], ends: list[str]) -> Shares:
    """Each pair's rate over its like's median, at the large sizes. A pair's best run counts."""
    sizes = rows["requested_bytes"].astype(float)
    # A median of the pairs' largest sizes, since a slow pair's run often ends early.
    largest = sizes.groupby(axes.codes(rows, ends)).max().median()
    rows = rows[sizes >= largest / _LARGE]
    point = axes.codes(rows, [*like, "requested_bytes"])
    peers = rows["time_s"].groupby(point)
    # Noise must not convict a pair, so its better quartile stands against the others' median.
    share = peers.transform("median") / rows["time_p25_s"].fillna(rows["time_s"])
    runs = rows.assign(share=share)[peers.transform("size") > 2]
    by_run = runs.groupby([*ends, "run", "repeat"], dropna=False)["share"].median()
    best = by_run.groupby(ends).max().reset_index()
    return {tuple(row[:-1]): float(row[-1]) for row in best.to_numpy(object)}


def _pairs(diagnosis: Diagnosis, rows: pd.DataFrame, kind: str) -> None:
    good = axes.measured(rows)
    worst: Shares = {}
    like = pairs.alike(hosts=kind == "node")
    for positions in axes.groups(good, like):
        shares: Shares = {}
        for ends, share in _shares(good.iloc[positions], like, ["a", "b"]).items():
            worst[ends] = min(share, worst.get(ends, np.inf))
            pair = tuple(sorted(ends, key=pairs.natural))
            shares[pair] = min(share, shares.get(pair, np.inf))  # the slower direction
        _blame(diagnosis, shares, good.iloc[positions], kind)
    if worst:
        diagnosis.compared += len(worst)
        failing = rows[rows["status"].isin(FAILED)]
        failed = set(zip(failing["a"], failing["b"], strict=True))
        diagnosis.matrices.append(Matrix(kind, good, worst, set(failed)))


def _blame(diagnosis: Diagnosis, shares: Shares, rows: pd.DataFrame, kind: str) -> None:
    """Take out the ends that best explain the slow pairs, until none does. The rest are links."""
    operation, limit = rows["operation"].iloc[0], _limit(rows)
    while shares and (found := _one_end(shares, limit) or _many_ends(shares, limit)):
        own = _by_end(shares)
        for end, typical in found.items():
            slow = [share / typical for share in own[end] if share < limit * typical]
            overall = statistics.fmean(min(1, share / typical) for share in own[end])
            evidence = f"{len(slow)} of its {len(own[end])} pairs are slow in {operation}"
            diagnosis.suspect(
                end,
                overall,
                f"{evidence}, at about {statistics.median(slow):.0%} of the others' rate",
            )
        shares = {pair: share for pair, share in shares.items() if not found.keys() & pair}
    # Tiers among GPUs are a design (bridges, sockets). Between nodes they are worth a look.
    ordered = sorted(shares.values()) or [0]
    typical = ordered[(len(ordered) - 1) * 3 // 4] if kind == "node" else statistics.median(ordered)
    for pair, share in shares.items():
        if share < limit * typical:
            diagnosis.links[pair] = min(share / typical, diagnosis.links.get(pair, 1))


def _by_end(shares: Shares) -> dict[str, list[float]]:
    own: dict[str, list[float]] = defaultdict(list)
    for pair, share in shares.items():
        for end in pair:
            own[end].append(share)
    return own


def _one_end(shares: Shares, limit: float) -> dict[str, float]:
    """The end with most of its pairs slow, or far more than its due, and the typical share."""
    own, candidates = _by_end(shares), []
    # Only the slowest few can be the next suspect, and each costs a pass over all pairs.
    for end in sorted(own, key=lambda end: statistics.fmean(own[end]))[:4]:
        others = [share for pair, share in shares.items() if end not in pair]
        typical = statistics.median_high(others) if others else 0
        slow = sum(share < limit * typical for share in own[end])
        part = slow / len(own[end])
        elsewhere = sum(share < limit * typical for share in others) / max(1, len(others))
        most = slow >= 2 and part >= _MOST_OF_ITS_PAIRS
        if most or (slow >= 3 and part >= max(_MANY_OF_ITS_PAIRS, 4 * elsewhere)):
            candidates.append((part, -statistics.fmean(own[end]), end, typical))
    return {max(candidates)[2]: max(candidates)[3]} if candidates else {}


def _many_ends(shares: Shares, limit: float) -> dict[str, float]:
    """With several bad ends the median pair is slow too. Then look for a sound half of the ends."""
    best = {end: max(values) for end, values in _by_end(shares).items()}
    typical = statistics.median_high(best.values())
    bad = {end for end in best if best[end] < limit * typical}
    among_rest = [share for pair, share in shares.items() if not bad.intersection(pair)]
    sound = sum(share >= limit * typical for share in among_rest) >= 0.8 * len(among_rest)
    return dict.fromkeys(sorted(bad), typical) if sound else {}


def _host_links(diagnosis: Diagnosis, table: pd.DataFrame, prefix: str) -> None:
    for operation, end in (("host_to_device", "dst"), ("device_to_host", "src")):
        rows = table[(table["operation"] == operation) & (table["variant"] == "alone")]
        like = pairs.alike(hosts=False)
        for positions in axes.groups(rows, like):
            for (device,), share in _shares(rows.iloc[positions], like, [end]).items():
                diagnosis.compared += 1
                if share < _limit(rows.iloc[positions]):
                    evidence = f"its {operation} runs at {share:.0%} of the other GPUs' rate"
                    diagnosis.suspect(prefix + device, share, evidence)


def _ranks(diagnosis: Diagnosis, saved: Saved) -> None:
    for times in ranks.per_rank(saved):
        diagnosis.compared += 1
        for found, how in (
            (times.late(), "arrives {} late"),
            (times.slow(), "ends {} after the rest"),
        ):
            if found:
                share = max(0.0, 1 - found[1] / float(np.median(times.total.max(axis=0))))
                evidence = f"it {how.format(format_time(found[1]))} in {times.name}"
                diagnosis.suspect(f"rank {found[0]}", share, evidence)


def _failures(diagnosis: Diagnosis, table: pd.DataFrame) -> None:
    failed = table[table["status"].isin(FAILED)]
    firsts = [positions[0] for positions in axes.groups(failed, [*AXES, "status"])]
    for row in to_rows(failed.iloc[firsts]):
        ends = [row["src"], row["dst"]] if row["src"] else (row["host_names"] or "").split()
        failure = {name: row[name] for name in ("operation", "status", "reason", "run")}
        diagnosis.failed.append({"ends": [end for end in ends if end]} | failure)
