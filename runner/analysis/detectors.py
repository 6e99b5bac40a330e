"""What a set of results comes to. There is never a mean over sizes."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from runner.analysis.diagnosis import node_table, slow_parts
from runner.analysis.diagnosis.result import Diagnosis
from runner.analysis.diagnosis.search import diagnose
from runner.analysis.findings.summary import Level, Summary
from runner.analysis.health import failures, soak, stragglers, telemetry
from runner.analysis.performance import (
    curve_findings,
    curves,
    nccl_calls,
    nccl_tuning,
    offload,
    overlap,
    winners,
)
from runner.analysis.prediction import findings as predictions
from runner.analysis.table import grouping, pooling
from runner.analysis.training import costs as job_costs
from runner.analysis.training import findings
from runner.model.columns import PREDICTED, TRACED
from runner.model.topology import CAVEATS
from runner.model.units import counted, format_time
from runner.results.saved import Saved

_WITH_CURVES = ("collectives", "copies", "memcpy", "operations")
_OFFLOAD_SCOPE = (
    "Each time is one call on otherwise idle hardware, repeated on the same data, so small inputs "
    "stay in caches. Creating the CUDA context, and allocating or pinning the pipelines' buffers, "
    "is not included. 'pinned' needs inputs that lie in pinned memory; 'gpu_kernel' applies "
    "only if data stays on the GPU. The crossovers hold for this function, dtype, threads and "
    "machine; a chain of operations that shares one transfer pays off sooner."
)


@dataclass(frozen=True)
class Findings:
    summary: Summary
    points: pd.DataFrame  # one row for a point's repeats
    typical: pd.DataFrame  # and one for the same point on many nodes, pairs or groups
    rankings: list[winners.Ranking]  # of `typical`
    falling: list[curves.Curve]
    per_rank: list[stragglers.RankTimes]
    causes: list[failures.Cause]
    diagnosis: Diagnosis
    soak: soak.Soak | None
    costs: list[job_costs.Cost]  # of traced jobs, whose rows are not among the points
    replayed: pd.DataFrame  # as `typical`


def find(saved: Saved) -> Findings:
    table, points = saved.table, pooling.over_repeats(saved)
    costs, located = job_costs.of(table, points), node_table.located(saved)
    # A trace's sizes make no curves, and a time in a job is no rival of one alone.
    replayed = pooling.over_members(points[points["trace"].notna() & (points["source"] != TRACED)])
    every, points = points, points[points["trace"].isna()]
    typical = pooling.over_members(points)
    parts, causes = (
        grouping.families(typical),
        failures.causes(located[located["source"] != TRACED]),
    )
    diagnosis = diagnose(saved, thorough=node_table.is_cluster(located) or saved.asks("verdict"))
    summary = Summary(_all_clear(table, diagnosis))
    if every.empty and not costs and PREDICTED not in set(table["source"]):
        summary.add("Nothing measured", Level.FAULT, [], "Nothing was measured.")
    slow_parts.add(summary, diagnosis)
    failures.add(summary, causes)
    if unfinished := [f"{sentence}." for sentence in saved.unfinished()]:
        summary.add("Unfinished", Level.FAULT, unfinished, "The run stopped early.")
    if soaked := soak.of(saved):
        soaked.add_to(summary)
    telemetry.add(summary, saved)
    per_rank = [t for t in stragglers.per_rank(saved) if t.late() or t.delayed]
    if unasked := [times for times in per_rank if not times.delayed]:
        lines = list(_late(unasked))
        summary.add("Late ranks", Level.WARNING, lines, "A rank is late.", lines[:2], "ranks")
    delayed = [times for times in per_rank if times.delayed]
    summary.add("Delayed ranks", Level.RESULT, _late(delayed), figure="ranks")
    findings.add(summary, costs)
    predictions.add(summary, table)
    rankings = winners.of(typical)
    tuned = nccl_tuning.add(summary, pd.concat([typical, replayed]), table)
    _add_winners(summary, typical, rankings, leads=not tuned)
    nccl_calls.add(summary, typical)
    overlap.add(summary, pd.concat([typical, replayed]))
    if "offload" in parts:
        summary.add("Crossovers", Level.RESULT, _crossovers(parts["offload"]), figure="offload")
        summary.add("What offload does and does not show", Level.DETAIL, [_OFFLOAD_SCOPE])
    if "tour" in parts:
        summary.add("Tour", Level.RESULT, _tour(table[table["operation"] == "tour"]))
    falling = _add_curves(summary, parts)
    return Findings(
        summary,
        points,
        typical,
        rankings,
        falling,
        per_rank,
        causes,
        diagnosis,
        soaked,
        costs,
        replayed,
    )


def _all_clear(table: pd.DataFrame, diagnosis: Diagnosis) -> str:
    if not (count := int((grouping.measured(table)["source"] != TRACED).sum())):
        return ""
    return f"No fault found in {counted(count, 'measured point')}." + (
        " No device, node or link stands out as slow." if diagnosis.baselines else ""
    )


def _add_winners(
    summary: Summary, typical: pd.DataFrame, rankings: list[winners.Ranking], leads: bool
) -> None:
    if not rankings:
        return
    parts = grouping.families(typical)
    family = next(name for name, rows in parts.items() if rankings[0].rows[0] in rows.index)
    figure = f"{family}_bandwidth" if len(parts) > 1 else "bandwidth"
    lines = winners.sentences(rankings)
    verdict = winners.verdict(rankings) * leads
    summary.add("Fastest", Level.RESULT, lines, verdict, None if leads else [], figure)
    if warning := winners.unlike(typical[~grouping.over_sockets(typical)]):
        summary.add("Set-ups", Level.NOTE, [warning])


def _add_curves(summary: Summary, parts: dict[str, pd.DataFrame]) -> list[curves.Curve]:
    """Returns those that fall."""
    found, single = [], list[str]()
    for family in (name for name in parts if name in (*_WITH_CURVES, "latency")):
        rows = parts[family][~grouping.over_sockets(parts[family])]
        own = curves.summarise(rows) if family in _WITH_CURVES else []
        rows = rows[(rows["size_bytes"].fillna(0) > 0) | grouping.is_latency(rows)]
        single += curve_findings.single_sizes(rows, own)
        found += own
    curve_findings.add(summary, found)
    summary.add("Single sizes", Level.RESULT, single)
    return curve_findings.falling(found)


def caveats(table: pd.DataFrame) -> list[str]:
    """What the placement of these rows means for anyone who quotes them."""
    linked = table["placement"][table["n"].isna() & (table["operation"] != "memcpy")]
    placements = set(linked.unique())
    notes = [f"placement {name}: {text}" for name, text in CAVEATS.items() if name in placements]
    if PREDICTED in set(table["source"]):
        notes.append(f"rows with source {PREDICTED} were not measured")
    if grouping.over_sockets(table).any():
        notes.append("NCCL ran over sockets, as ranks share a GPU: not NCCL's speed")
    return notes


def _crossovers(rows: pd.DataFrame) -> Iterator[str]:
    for study in offload.studies(rows):
        if not study.gpus:
            yield f"{study.name}: nothing ran on a GPU, so there is no crossover to find."
        for gpu in study.gpus:
            found = study.crossover(gpu)
            name = f"{study.name}, {'data resident on the GPU' if gpu == offload.RESIDENT else gpu}"
            if found is None:
                yield f"{name}: no CPU variant ran at these sizes, so there is nothing to compare."
            elif found.above is None:
                yield f"{name}: no crossover in this range, up to n = {found.below:,}."
            elif found.below is None:
                yield f"{name}: the GPU wins at every size measured, from n = {found.above:,}."
            else:
                yield f"{name}: the crossover lies between n = {found.below:,} and {found.above:,}."


def _late(points: list[stragglers.RankTimes]) -> Iterator[str]:
    for times in points:
        if late := times.late():
            delay, paid = format_time(late[1]), format_time(times.row["time_s"].iloc[0])
            yield f"{times.name}: rank {late[0]} is late by {delay}; the call takes {paid}."
        else:
            yield f"{times.name}: no rank stands out as late."


def _tour(rows: pd.DataFrame) -> Iterator[str]:
    sums = rows[rows["variant"].str.fullmatch(r"(cross_)?sum_on_\d")]
    if len(sums):
        right = int((sums["wrong"].fillna(1) == 0).sum())
        yield f"{right} of {counted(len(sums), 'sum')} agree with the expected value."
