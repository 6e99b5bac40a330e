"""What a training job's collectives cost it, who is late, and what would save time."""

from collections.abc import Iterator, Sequence

import pandas as pd

from runner.analysis.findings.summary import Level, Summary
from runner.analysis.performance import winners
from runner.analysis.training.costs import FAMILY, FIGURE, Cost, Way
from runner.model.collectives import BUCKETED
from runner.model.units import counted, format_number, format_size, format_time
from runner.results.saved import to_rows

_LEADING = 3  # collectives
_WORTH_IT = 0.05  # of the time alone; each setting runs in processes of its own
_SCOPE = (
    "A time in the job includes waiting for late ranks and sharing the device with computation. "
    "A step gets shorter only by the part of a saving that computation does not hide now."
)


def add(summary: Summary, costs: Sequence[Cost]) -> None:
    for cost in costs:
        of, name = (text * (len(costs) > 1) for text in (f" of {cost.trace}", f"{cost.trace}: "))
        late, lines, savings, notes = (
            [name + line for line in part]
            for part in (_late(cost), _collectives(cost), _savings(cost), _notes(cost))
        )
        verdict = f"{name}A rank is always late." * bool(late)
        summary.add(f"Late ranks{of}", Level.WARNING, late, verdict, late[:2])
        verdict = name + _verdict(cost)
        summary.add(f"Collectives{of}", Level.RESULT, lines, verdict, lines[:_LEADING], FIGURE)
        summary.add(f"Savings{of}", Level.RESULT, savings, leading=savings[: _LEADING + 1])
        summary.add(f"The traces{of}", Level.NOTE, notes)
    summary.add("What a trace does and does not show", Level.DETAIL, [_SCOPE] * bool(costs))


def _verdict(cost: Cost) -> str:
    rows = cost.collectives
    timed, parts = rows["job_total_s"].notna(), []
    if timed.any():
        spent, step = rows["job_total_s"].sum() / cost.steps, rows["job_step_s"].max()
        which = "collectives" if timed.all() else "the collectives that have a time"
        # The ranks that wait for a late one spend more than this mean.
        who = "The average rank" if rows["late_rank"].notna().any() else "The job"
        parts.append(f"{who} spends {format_time(spent)} {cost.period} in {which}")
        parts[0] += f", and a step takes {format_time(step)}." if step > 0 else "."
    else:
        calls = counted(int(rows["occurrences"].sum()), "call")
        parts.append(f"The job makes {calls} of {counted(len(rows), 'distinct collective')}.")
    for way in cost.ways[:1]:
        alone = way.times["time_s"].where(timed) if timed.any() else way.times["time_s"]
        ran = int(alone.count())
        if ran:
            which = "they" if ran == (timed.sum() or len(rows)) else f"the {ran:,} that ran"
            parts.append(f"{way.where.capitalize()} {which} take {format_time(cost.total(alone))}")
            parts[-1] += f", but the replay ran {why}." if (why := way.difference()) else "."
    return " ".join(parts)


def _collectives(cost: Cost) -> Iterator[str]:
    way = next(iter(cost.ways), None)
    rows = cost.collectives.assign(alone=way.times["time_s"] if way else None)
    for row in to_rows(rows):
        in_the_job, alone = row["job_time_s"], row["alone"]
        times = [f"{format_time(in_the_job)} in the job"] if in_the_job else []
        times += [f"{format_time(alone)} {way.where}"] if way and alone else []
        each = f" of {' and '.join(times)}" * bool(times)
        if way and in_the_job and alone and not way.difference():
            each += f" ({format_number(in_the_job / alone, 2)}×)"
        share = f"{row['share']:.0%} of all their time, in " if row["share"] else ""
        yield f"{row['name']}: {share}{counted(row['occurrences'], 'call')}{each}."


def _late(cost: Cost) -> Iterator[str]:
    rows = cost.collectives
    waits = (rows["late_s"] * rows["occurrences"].astype(float)).groupby(rows["late_rank"]).sum()
    for rank, seconds in waits.sort_values(ascending=False).items():
        yield (
            f"Rank {rank} is always late: the others wait {format_time(seconds / cost.steps)} "
            f"{cost.period} for it. Look at what it does between collectives."
        )


def _savings(cost: Cost) -> Iterator[str]:
    """Each way against the one most like the job's, and then that one with larger buckets."""
    setups = dict.fromkeys(way.setup for way in cost.ways)
    for setup in setups:
        base, *others = (way for way in cost.ways if way.setup == setup)
        found = sorted(filter(None, (_saving(cost, base, way) for way in others)), reverse=True)
        yield from (sentence for _, sentence in found)
        if others and not found:
            where = f" ({setup})" * (len(setups) > 1)
            yield f"No other setting that was tried beats '{base.name}' beyond noise{where}."
    yield from _buckets(cost, cost.ways[0]) if cost.ways else ()


def _saving(cost: Cost, base: Way, way: Way) -> tuple[float, str] | None:
    """Over the collectives that both ran."""
    both = base.times["time_s"].notna() & way.times["time_s"].notna()
    before, after = base.times[both], way.times[both]
    saved = cost.total(before["time_s"] - after["time_s"])
    whole = cost.total(base.times["time_s"])
    if saved < _WORTH_IT * whole or cost.total(before["time_p25_s"] - after["time_p75_s"]) < 0:
        return None
    lacking = int(base.times["time_s"].count() - both.sum())
    rest = f" That leaves out {counted(lacking, 'collective')} that it did not run." * (lacking > 0)
    return saved, (
        f"'{way.name}' would save {format_time(saved)} {cost.period} against '{base.name}': "
        f"{saved / whole:.0%} of the time {way.where}.{rest}"
    )


def _buckets(cost: Cost, way: Way) -> Iterator[str]:
    """Smaller calls' bytes at the cost per byte that a larger size was measured to have."""
    found, tried, bucketed = [], list[int](), False
    rows = cost.collectives.join(way.times[["time_s", "time_p25_s"]]).dropna(subset="time_s")
    whole = cost.total(rows["time_s"])
    for _, family in rows[rows["operation"].isin(BUCKETED)].groupby(FAMILY, dropna=False):
        if family["occurrences"].sum() <= cost.steps:
            continue  # one call a step is the fewest
        measured = family[FAMILY][:1].merge(way.sizes)
        most = family["volume"].sum() / cost.steps
        least = family["requested_bytes"].min()
        sizes = to_rows(measured[measured["requested_bytes"].between(least + 1, most)])
        tried, bucketed = [*tried, *(size["requested_bytes"] for size in sizes)], True
        savings = [(_bucket_saving(cost, family, size), size["requested_bytes"]) for size in sizes]
        saved, size = max(savings, default=(0, 0))
        if saved >= _WORTH_IT * whole:
            what = ", ".join(family.iloc[0][["operation", "dtype"]])
            share = f"{cost.period}: {saved / whole:.0%} of the time {way.where}"
            text = f"{what}: buckets of {format_size(size)} would save {format_time(saved)} {share}"
            found.append((saved, f"{text}."))
    yield from (sentence for _, sentence in sorted(found, reverse=True))
    if tried and not found:
        yield f"Buckets of up to {format_size(max(tried))} save little or nothing beyond noise."
    if bucketed and not found:
        yield "A replay with sizes= tries larger buckets."


def _bucket_saving(cost: Cost, family: pd.DataFrame, bucket: dict[str, float]) -> float:
    smaller = family[family["requested_bytes"] < bucket["requested_bytes"]]
    parts = smaller["requested_bytes"].astype(float) / bucket["requested_bytes"]
    if cost.total(smaller["time_p25_s"] - parts * (bucket["time_p75_s"] or 0)) < 0:
        return 0  # within noise
    return cost.total(smaller["time_s"] - parts * bucket["time_s"])


def _notes(cost: Cost) -> Iterator[str]:
    rows = cost.collectives
    for remark, count in cost.remarks.items():
        yield f"{counted(count, 'collective')}: {remark}."
    if rows["job_total_s"].isna().all():
        yield "A Flight Recorder dump has times only from NCCL, with TORCH_NCCL_ENABLE_TIMING=1."
    elif rows["late_s"].isna().all():
        yield "A late rank can be named only from the same calls' times on all of a group's ranks."
    elif rows["late_rank"].isna().all():
        yield "No rank is shown to be always late. Between two ranks that takes eight calls."
    if not cost.ways:
        yield "+experiment=replay trace=FILE measures these collectives alone."
    elif unlike := winners.unlike(pd.concat(way.rows for way in cost.ways)):
        yield unlike
