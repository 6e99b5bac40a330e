"""Say what would save a training job time: another strategy or setting, or larger buckets.

Only what shortens a step counts. Without a timeline, only an upper limit of that is known.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import pandas as pd

from runner.analysis.findings.finding import Finding, Level, of_type, texts
from runner.analysis.table.pooling import PooledResults
from runner.analysis.training.costs import BUCKET_KEY, Cost, Way, costs_of
from runner.analysis.training.traced import OfATrace
from runner.model.collectives import BUCKETED
from runner.model.columns import Row
from runner.model.measures import SECONDS
from runner.model.units import counted, format_size, format_time
from runner.results.saved import to_rows

_WORTH_IT = 0.05  # of the time alone; each setting runs in processes of its own
_LEADING = 4


def savings_of(cost: Cost, among_several: bool) -> Iterator[Finding]:
    """Set each way against the one most like the job's. Then try that one with larger buckets."""
    setups = list(dict.fromkeys(way.setup for way in cost.ways))
    for setup in setups:
        base, *others = (way for way in cost.ways if way.setup == setup)
        better = [found for way in others if (found := _better(cost, among_several, base, way))]
        yield from sorted(better, key=lambda found: found.measured, reverse=True)
        if others and not better:
            named = setup if len(setups) > 1 else None
            yield NoBetterWay(cost=cost, among_several=among_several, base=base, setup=named)
    if cost.ways:
        yield from _larger_buckets(cost, among_several, cost.ways[0])


def traces_that_hide_all_gains(results: PooledResults) -> list[str]:
    """Return the traces for which some way is faster, though none would shorten the step."""
    found = []
    for cost in costs_of(results):
        faster = of_type(savings_of(cost, among_several=False), BetterWay)
        if faster and not any(each.saving.is_worth_it for each in faster):
            found.append(cost.trace)
    return found


class Saving(NamedTuple):
    """What a change saves in one step."""

    of_the_step: float
    in_collectives: float
    whole: float  # the time of all collectives in the replay

    @property
    def is_worth_it(self) -> bool:
        return self.of_the_step >= _WORTH_IT * self.whole


class _OnSavings(OfATrace):
    level = Level.RESULT
    subject = "Savings"

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        return texts(findings[:_LEADING])


@dataclass(frozen=True, kw_only=True, eq=False)
class _Faster(_OnSavings):
    """A change that makes the collectives faster. `measured` is what that saves a step."""

    measured: float
    saving: Saving
    way: Way

    def would_save(self, change: str, against: str = "") -> str:
        saving, period = self.saving, self.cost.period
        if not saving.is_worth_it:
            return (
                f"{change} would take {format_time(saving.in_collectives)} {period} off the "
                f"collectives{against}, but the step would get little or no shorter."
            )
        up_to = "" if self.cost.replay else "up to "
        sentence = (
            f"{change} would save {up_to}{format_time(saving.of_the_step)} {period}{against}: "
            f"{saving.of_the_step / saving.whole:.0%} of the time {self.way.where}."
        )
        hidden = saving.in_collectives - saving.of_the_step
        if hidden >= _WORTH_IT * saving.whole:
            sentence += f" Another {format_time(hidden)} in collectives would not shorten the step."
        return sentence


@dataclass(frozen=True, kw_only=True, eq=False)
class BetterWay(_Faster):
    base: Way
    not_run: int  # collectives

    @property
    def code(self) -> str:
        return "better_way" if self.saving.is_worth_it else "hidden_saving"

    @property
    def sentence(self) -> str:
        sentence = self.would_save(f"'{self.way.name}'", f" against '{self.base.name}'")
        if self.not_run:
            sentence += (
                f" That leaves out {counted(self.not_run, 'collective')} that it did not run."
            )
        return sentence


@dataclass(frozen=True, kw_only=True, eq=False)
class NoBetterWay(_OnSavings):
    base: Way
    setup: str | None

    code = "no_better_way"

    @property
    def sentence(self) -> str:
        where = "" if self.setup is None else f" ({self.setup})"
        return f"No other setting that was tried beats '{self.base.name}' beyond noise{where}."


def _better(cost: Cost, among_several: bool, base: Way, way: Way) -> BetterWay | None:
    """Compare two ways over the collectives that both ran."""
    both_ran = base.times["time_s"].notna() & way.times["time_s"].notna()
    before, after = base.times[both_ran], way.times[both_ran]
    saved = cost.per_step(before["time_s"] - after["time_s"])
    whole = cost.per_step(base.times["time_s"])
    within_noise = cost.per_step(before["noise_low_s"] - after["noise_high_s"]) < 0
    if saved < _WORTH_IT * whole or within_noise:
        return None
    of_the_step = cost.replay.saved_by(before["time_s"], after["time_s"]) if cost.replay else saved
    return BetterWay(
        cost=cost,
        among_several=among_several,
        way=way,
        base=base,
        measured=of_the_step,
        unit=SECONDS,
        saving=Saving(of_the_step, saved, whole),
        not_run=int(base.times["time_s"].count() - both_ran.sum()),
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class LargerBuckets(_Faster):
    operation: str
    dtype: str
    size: int

    @property
    def code(self) -> str:
        return "larger_buckets" if self.saving.is_worth_it else "hidden_saving"

    @property
    def sentence(self) -> str:
        return self.would_save(
            f"{self.operation}, {self.dtype}: buckets of {format_size(self.size)}"
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class BucketsSaveLittle(_OnSavings):
    largest: int

    code = "buckets_save_little"

    @property
    def sentence(self) -> str:
        return f"Buckets of up to {format_size(self.largest)} save little or nothing beyond noise."


class TryLargerBuckets(_OnSavings):
    code = "try_larger_buckets"
    sentence = "A replay with sizes= tries larger buckets."


def _larger_buckets(cost: Cost, among_several: bool, way: Way) -> Iterator[Finding]:
    """Price the smaller calls' bytes at the cost per byte that a larger size was measured at."""
    rows = cost.collectives.join(way.times[["time_s", "noise_low_s"]]).dropna(subset="time_s")
    whole = cost.per_step(rows["time_s"])
    by_bucket = rows[rows["operation"].isin(BUCKETED)].groupby(BUCKET_KEY, dropna=False)
    # One call a step is the fewest that there can be.
    could_merge = [calls for _, calls in by_bucket if _of_a_member(calls).sum() > 1]
    found = []
    tried: list[int] = []
    for calls in could_merge:
        buckets = _measured_buckets(cost, way, calls)
        tried += [bucket["requested_bytes"] for bucket in buckets]
        savings = [(_saving(cost, calls, each, whole), each["requested_bytes"]) for each in buckets]
        faster = [each for each in savings if each[0].in_collectives >= _WORTH_IT * whole]
        if faster:
            saving, size = max(faster)
            found.append(
                LargerBuckets(
                    cost=cost,
                    among_several=among_several,
                    operation=calls["operation"].iloc[0],
                    dtype=calls["dtype"].iloc[0],
                    size=size,
                    measured=saving.of_the_step,
                    unit=SECONDS,
                    saving=saving,
                    way=way,
                )
            )
    yield from sorted(found, key=lambda buckets: buckets.measured, reverse=True)
    if tried and not found:
        yield BucketsSaveLittle(cost=cost, among_several=among_several, largest=max(tried))
    if could_merge and not found:
        yield TryLargerBuckets(cost=cost, among_several=among_several)


def _of_a_member(calls: pd.DataFrame) -> "pd.Series[float]":
    """Return a step's calls, averaged over the ranks that make any of these."""
    return calls["calls"] / min(calls["job_rank_share"].fillna(1).sum(), 1)


def _measured_buckets(cost: Cost, way: Way, calls: pd.DataFrame) -> list[Row]:
    """Return the replayed sizes above the smallest call, up to all the bytes of a step."""
    measured = calls[BUCKET_KEY][:1].merge(way.sizes)
    smallest = calls["requested_bytes"].min()
    in_a_step = (calls["requested_bytes"].astype(float) * _of_a_member(calls)).sum()
    return to_rows(measured[measured["requested_bytes"].between(smallest + 1, in_a_step)])


def _saving(cost: Cost, calls: pd.DataFrame, bucket: Row, whole: float) -> Saving:
    smaller = calls[calls["requested_bytes"] < bucket["requested_bytes"]]
    shares = smaller["requested_bytes"].astype(float) / bucket["requested_bytes"]
    if cost.per_step(smaller["noise_low_s"] - shares * bucket["noise_high_s"]) < 0:
        return Saving(0, 0, whole)  # within noise
    before, after = smaller["time_s"], shares * bucket["time_s"]
    saved = cost.per_step(before - after)
    of_the_step = cost.replay.saved_by_buckets(before, after, shares) if cost.replay else saved
    return Saving(of_the_step, saved, whole)
