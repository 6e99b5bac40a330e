"""Advise which NCCL_ALGO and NCCL_PROTO beat NCCL's own choice, at which sizes and at what cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from runner.analysis.findings.finding import Finding, Level
from runner.analysis.performance import nccl_exports
from runner.analysis.performance.nccl_sweeps import DEFAULT, Range, Sweep, settings_of, sweeps_of
from runner.analysis.table import pooling, row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.analysis.training import savings
from runner.model.errors import brief
from runner.model.units import format_number, format_size
from runner.model.wording import span

HEADING = "Tuning"


def detect(results: PooledResults) -> Iterator[Finding]:
    sweeps = sweeps_in(results)
    if not sweeps:
        rows = results.typical_and_replayed
        if any(sweeps_of(rows[row_kinds.is_over_sockets(rows)])):
            yield NotTunable()
    for sweep in sweeps:
        advised, withheld = sweep.advice(), sweep.withheld()
        for best in advised:
            yield BetterSetting(sweep=sweep, best=best)
        for best in withheld:
            yield UnsafeSetting(sweep=sweep, best=best)
        gaining = {size for best in (*advised, *withheld) for size in best.sizes}
        if len(gaining) < len(sweep.sizes):
            yield GoodDefault(sweep=sweep, at_every_size=not gaining)


def sweeps_in(results: PooledResults) -> list[Sweep]:
    """Return the sweeps that advice may rest on. A setting that failed anywhere is left out.

    So is the replay of a training job whose step the faster settings would not shorten.
    """
    rows = results.typical_and_replayed
    if rows["library_env"].isna().all():
        return []
    rows = pd.concat([rows, results.tuner_trials])
    rows = rows[~rows["trace"].isin(savings.traces_that_hide_all_gains(results))]
    failing = row_kinds.failed(results.rows)["library_env"].dropna()
    never_failed = (settings_of(rows) == DEFAULT) | ~rows["library_env"].isin(failing)
    return list(sweeps_of(rows[never_failed & ~row_kinds.is_over_sockets(rows)]))


def is_passed_over(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the measured rows whose setting is the best for their collective at no size."""
    tried, best = set(), set()
    for sweep in sweeps_of(pooling.over_members(pooling.over_repeats(rows))):
        tried |= {(sweep.operation, setting) for setting in sweep.rows if setting != DEFAULT}
        best |= {(sweep.operation, each.setting) for each in sweep.advice() + sweep.withheld()}
    of_each_row = zip(rows["operation"], settings_of(rows), strict=True)
    return pd.Series(list(of_each_row), rows.index).isin(tried - best)


class NotTunable(Finding):
    code = "not_tunable"
    level = Level.RESULT
    heading = HEADING
    text = "No setting is recommended: NCCL over sockets says nothing of NCCL's speed."


@dataclass(frozen=True, kw_only=True, eq=False)
class _OfASweep(Finding):
    sweep: Sweep

    level = Level.RESULT
    heading = HEADING

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        sweeps = list({id(finding.sweep): finding.sweep for finding in findings}.values())
        harmless = [(each.operation, best.setting) for each in sweeps if (best := each.harmless())]
        each_collective_once = len({sweep.operation for sweep in sweeps}) == len(sweeps)
        if harmless and each_collective_once and len(set(map(_held_text, sweeps))) == 1:
            return (
                f"This beats NCCL's default at some sizes{_held_text(sweeps[0])}, and loses at "
                f"none measured: `{nccl_exports.command(harmless)}`."
            )
        if harmless:
            return "Some settings beat NCCL's default."
        if any(sweep.advice() for sweep in sweeps):
            return "Some settings beat NCCL's default, each at a cost at other sizes."
        if any(sweep.withheld() for sweep in sweeps):
            return "The settings that beat NCCL's default are not safe for a job to export."
        return "NCCL's default is as good as every setting that was tried."


@dataclass(frozen=True, kw_only=True, eq=False)
class BetterSetting(_OfASweep):
    best: Range

    code = "better_nccl_setting"

    @property
    def advice(self) -> str:
        return nccl_exports.command([(self.sweep.operation, self.best.setting)])

    @property
    def text(self) -> str:
        least_gain, size = self.sweep.worst(self.best.setting)
        if least_gain >= 1:
            cost = "nowhere slower"
        elif least_gain == 0:
            cost = f"not measured at {format_size(size)}"
        else:
            cost = f"{format_number(1 / least_gain)}× slower at {format_size(size)}"
        return f"{_gain_text(self.sweep, self.best)}, and {cost}: {self.advice}"


@dataclass(frozen=True, kw_only=True, eq=False)
class UnsafeSetting(_OfASweep):
    best: Range

    code = "unsafe_nccl_setting"

    @property
    def text(self) -> str:
        setting = self.best.setting
        reason = self.sweep.why_not_exportable(setting)
        gain = _gain_text(self.sweep, self.best)
        return f"{gain} by {setting.text}, which is not advised: {reason}."


@dataclass(frozen=True, kw_only=True, eq=False)
class GoodDefault(_OfASweep):
    at_every_size: bool

    code = "good_nccl_default"

    @property
    def text(self) -> str:
        where = "" if self.at_every_size else " at the other sizes"
        return f"{self.sweep.name}: the default is as good{where}."


def _gain_text(sweep: Sweep, best: Range) -> str:
    sizes = span(map(format_size, best.sizes))
    gains = sorted(sweep.gain(best.setting, size) for size in best.sizes)
    text = f"{sweep.name}, {sizes}: {span(map(format_number, gains))}× as fast as the default"
    return text + _held_text(sweep)


def _held_text(sweep: Sweep) -> str:
    """A gain is known only under the other conditions that it was measured in."""
    text = f" (both with {brief(sweep.held, 200)})" if sweep.held else ""
    return f"{text} for ranks that share a GPU" if sweep.shares_a_gpu else text
