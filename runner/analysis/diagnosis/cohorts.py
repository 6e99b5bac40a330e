"""Rows that may be held against each other, reduced to one rate for each pair, GPU or node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from runner.analysis.diagnosis.pair_model import Limits
from runner.analysis.diagnosis.result import Diagnosis, Finding, listed
from runner.analysis.table import grouping, scatter
from runner.model.units import format_number, format_size

SLOW = 0.8  # of the expected rate; healthy clusters differ by a tenth between pairs
_SLOW_WITHOUT_LINKS = 0.5  # between CPU ranks or on a shared GPU, where caches matter more
LARGE = 16  # sizes within this factor of the largest measure bandwidth, not latency
_LATENCY_BOUND = 1 << 20  # bytes


@dataclass(frozen=True)
class Kind:
    name: str
    rows: pd.DataFrame
    rates: "pd.Series[float]"  # the logarithm of GB/s, by the columns that name a subject
    limits: Limits
    left_out: list[str]  # subjects that ran only small sizes

    def facts(self, baseline: float) -> Finding:
        ranks = self.rows["ranks"].iloc[0]
        return {
            "kind": self.name,
            "operation": self.rows["operation"].iloc[0],
            "ranks": None if pd.isna(ranks) else int(ranks),
            "baseline_gb_s": gb_s(baseline),
        }

    def note(self, diagnosis: Diagnosis, what: str, which: Sequence[str]) -> None:
        if which:
            diagnosis.notes.append(f"{what} ({self.name}): {listed(which)}.")

    def record(self, diagnosis: Diagnosis, baseline: float, faster: Sequence[str]) -> None:
        diagnosis.baselines.append(self.facts(baseline))
        self.note(diagnosis, "Not judged, as only small sizes ran", self.left_out)
        self.note(diagnosis, "Much faster than the rest, but too few to be the baseline", faster)

    def finding(self, rate: float, baseline: float, subject: str = "") -> Finding:
        share = float(np.exp(rate - baseline))
        evidence = (
            f"{subject}{format_number(gb_s(rate))} GB/s, {share:.0%} of "
            f"{format_number(gb_s(baseline))} GB/s ({self.name})"
        )
        found = {"share": round(share, 3), "evidence": evidence, "gb_s": gb_s(rate)}
        return found | self.facts(baseline)


def gb_s(rate: float) -> float:
    return float(f"{np.exp(rate):.4g}")


def kinds(rows: pd.DataFrame, like: Sequence[str], subject: list[str]) -> Iterator[Kind]:
    """Each set of measured rows that agree in `like` and hold three or more subjects."""
    rows = grouping.measured(rows)
    rows = rows[(rows["size_bytes"].fillna(0) > 0) & ~grouping.is_latency(rows)]
    named = grouping.distinguishing(rows, like, ["operation", "ranks"])
    for positions in grouping.groups(rows, like):
        if len(positions) < 3:
            continue
        own = rows.iloc[positions]
        sizes = own["requested_bytes"].astype(float)
        # A median of the largest sizes, since a slow subject's run often ends early.
        last = sizes.groupby(subjects := grouping.codes(own, subject)).transform("max")
        least = float(last.groupby(subjects).first().quantile(interpolation="higher")) / LARGE
        # A subject that ended below those is compared at its last size.
        judged = last >= min(least, _LATENCY_BOUND)
        left_out = [
            " - ".join(ends) for ends in own.loc[~judged, subject].drop_duplicates().to_numpy()
        ]
        own = own[judged & ((sizes >= least) | sizes.isin(last[judged]))]
        rates = _rates(own, subject, least)
        if len(rates) < 3:
            continue
        linkless = own["placement"].isin(["cpu", "shared"]) & (own["hosts"].fillna(1) == 1)
        slow = _SLOW_WITHOUT_LINKS if linkless.any() else SLOW
        limits = Limits(np.log(slow), scatter.of_samples(own).median())
        name = grouping.labels(
            own[:1], ["operation", *(a for a in named if a != "link_gb_s"), "ranks"]
        )[0]
        if "link_gb_s" in named and (nominal := own["link_gb_s"].max()) > 0:
            name += f", {format_number(nominal)} GB/s links"
        bus = ", bus bandwidth" if grouping.rate_column(own) == "busbw_gb_s" else ""
        span = " to ".join(map(format_size, sorted({sizes[sizes >= least].min(), sizes.max()})))
        yield Kind(f"{name}, {span}{bus}", own, rates, limits, left_out)


def _rates(rows: pd.DataFrame, subject: list[str], least: float) -> "pd.Series[float]":
    """Each subject's best run, by its median from the size `least`. Median polish fills in gaps."""
    factor = (rows["busbw_gb_s"] / rows["algbw_gb_s"]).median()
    rate = np.log(rows["size_bytes"].astype(float) / rows["time_s"] / 1e9)
    rate += np.log(factor) if factor > 0 else 0
    run = grouping.codes(rows, [*subject, "run", "repeat"])
    cell = grouping.codes(
        rows, ["requested_bytes", "cell"] if "cell" in rows else ["requested_bytes"]
    )
    grid = rate.groupby([run, cell]).max().unstack().to_numpy()
    own = np.zeros((len(grid), 1))
    for _ in range(2):
        usual = np.nanmedian(grid - own, axis=0)
        own = np.nanmedian(grid - usual, axis=1, keepdims=True)
    large = (rows["requested_bytes"] >= least).groupby(cell).first().to_numpy(bool)
    medians = np.median(np.where(np.isnan(grid), own + usual, grid)[:, large], axis=1)
    return pd.Series(medians[run], rows.index).groupby([rows[name] for name in subject]).max()
