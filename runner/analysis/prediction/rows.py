"""Predictions as rows: for each series at each count of nodes, and for a training job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from runner.analysis.prediction.estimate import ROUNDING, Estimate, Values, interval_factors
from runner.analysis.prediction.predictors import LEAST_RUNS, FromRuns, Predictor
from runner.analysis.prediction.series import Series
from runner.analysis.prediction.totals import STEP_TIMES, TIMES
from runner.analysis.training.costs import calls_a_step, seconds_a_step
from runner.analysis.training.steps import Steps
from runner.model.collectives import COLLECTIVES
from runner.model.columns import PREDICTED, SCHEMA_VERSION, Row, rates
from runner.model.errors import Unsupported
from runner.model.groups import ALL
from runner.model.measures import MEASURES
from runner.model.timeline import JobTimeline
from runner.model.trace import NO_SIZE, UNSIZED, JobGroup, Mesh
from runner.model.units import counted
from runner.results.saved import from_rows, to_rows

# A training job fixes these axes for each of its collectives. The other axes, such as the strategy,
# make up a *way* to run the whole training job.
_OF_A_COLLECTIVE = ("operation", "dtype", "reduce_op", "root", "in_place", "group")
_PREDICTED_AS = {"all_to_all_v": "all_to_all", "barrier": "all_reduce"}
_PREDICTION: Row = {"schema_version": SCHEMA_VERSION, "source": PREDICTED}
_NOT_PREDICTED = _PREDICTION | {"status": "unsupported"}
_MOST_UNSEEN = 0.25  # with more, a job's step is not predicted


def of_a_series(predictor: Predictor, hosts: int, sizes: Sequence[int] | None) -> Iterator[Row]:
    """Yield a predicted row for each size. Without `sizes`, the measured sizes are predicted."""
    series = predictor.series
    ranks = hosts * series.per_node
    wanted = np.array(sizes, float) if sizes else predictor.sizes(hosts)
    least_size = COLLECTIVES[series.operation].blocks(ranks)  # each rank needs a byte
    wanted = wanted[wanted >= least_size]
    if len(wanted):
        common = series.columns | {"run": series.name, "hosts": hosts, "ranks": ranks}
        yield from _predicted_rows(common, wanted, predictor(hosts, wanted))


def of_the_basis(series: Series) -> Iterator[Row]:
    """Yield a row for each measured time, which is the median of its repeats."""
    common = series.columns | {"schema_version": SCHEMA_VERSION, "run": series.name, "status": "ok"}
    for run in series.curves:
        scale = {"hosts": run.hosts, "ranks": run.ranks}
        factor = COLLECTIVES[series.operation].bus_factor(run.ranks)
        for size, requested, seconds in np.transpose([run.sizes, run.requested, run.seconds]):
            point = {"size_bytes": int(size), "requested_bytes": int(requested), "time_s": seconds}
            yield common | scale | point | rates(seconds, int(size), factor)


def of_wrong_results(table: pd.DataFrame) -> list[Row]:
    """Return the rows whose results were wrong, without the times and rates that they came with."""
    wrong = table[table["status"] == "wrong"]
    return to_rows(wrong.drop(columns=list(MEASURES)))


def of_a_job(
    job: Sequence[Row], timeline: JobTimeline | None, predictors: Sequence[Predictor], hosts: int
) -> list[Row]:
    """Predict each collective of a training job, in each way that was measured.

    `job` has a row for each collective. A way that predicts none of them is left out. If no way
    predicts any, the first way's rows are returned, since they say which runs are needed.
    """
    predictors_by_way = defaultdict(list)
    for predictor in predictors:
        columns = predictor.series.columns.items()
        way = tuple((axis, value) for axis, value in columns if axis not in _OF_A_COLLECTIVE)
        predictors_by_way[way].append(predictor)
    per_node = max(predictor.series.per_node for predictor in predictors)
    groups = _resized_groups(job, hosts * per_node)
    rows_by_way = [
        [
            dict(way) | _of_a_collective(traced, group, candidates, per_node)
            for traced, group in zip(job, groups, strict=True)
        ]
        for way, candidates in predictors_by_way.items()
    ]
    useful = [rows for rows in rows_by_way if any(row["status"] == "ok" for row in rows)]
    if not useful:
        return rows_by_way[0]
    return [row for rows in useful for row in _with_the_step(rows, timeline)]


def operation_to_measure(traced: Row) -> str:
    return str(_PREDICTED_AS.get(traced["operation"], traced["operation"]))


def lacks_runs(row: Row) -> bool:
    """Return whether more runs would predict this collective of a training job."""
    is_the_jobs_own = row["operation"] == UNSIZED or (row["job_call"] and row["hosts"] == 1)
    return row["status"] != "ok" and not is_the_jobs_own


def _with_the_step(rows: list[Row], timeline: JobTimeline | None) -> list[Row]:
    """Add the step's time to one way's rows. A call that is not predicted keeps its traced time."""
    if not (timeline and timeline.step_s):
        return rows
    table = from_rows(rows)
    if _share_that_may_grow_unseen(table) > _MOST_UNSEEN:
        return rows
    steps = Steps(timeline, table)
    columns = {}
    for of_the_step, of_a_call in zip(STEP_TIMES, TIMES, strict=True):
        replayed = timeline.step_s + steps.longer_with(table[of_a_call])
        # A trace may hold calls beyond its marked steps, and so save more than a step lasts.
        longest_collective = (table[of_a_call] * calls_a_step(table)).max()
        columns[of_the_step] = max(replayed, float(longest_collective))
    columns["scaling_efficiency"] = timeline.step_s / columns["step_s"]
    return [row | columns for row in rows]


def _share_that_may_grow_unseen(table: pd.DataFrame) -> float:
    """Return the share of the traced time that is not predicted, and spans several nodes."""
    traced = seconds_a_step(table)
    is_unseen = (table["status"] != "ok") & (table["hosts"] > 1)
    return float(traced[is_unseen].sum() / traced.sum()) if traced.sum() else 0


def _resized_groups(job: Sequence[Row], world: int) -> list[JobGroup]:
    traced = []
    for row in job:
        group = JobGroup.parse(row["job_group"])
        assert group
        traced.append((row["operation"], group))
    mesh = Mesh(traced)
    return [mesh.resized(operation, group, world) for operation, group in traced]


def _of_a_collective(
    traced: Row, group: JobGroup, predictors: list[Predictor], job_per_node: int
) -> Row:
    """Return the row of one traced collective, when it runs in `group`."""
    hosts = len({rank // job_per_node for rank in group.members})
    per_node = group.size // hosts
    operation = operation_to_measure(traced)
    common = traced | {"resized_ranks": group.world, "ranks": group.size, "hosts": hosts}
    common["group"] = None if group.kind == ALL else group.kind
    if operation == UNSIZED:
        return common | _NOT_PREDICTED | {"reason": NO_SIZE}
    if traced["job_call"] and hosts == 1:
        reason = f"ran through {traced['job_call']}, which no run measures"
        return common | _NOT_PREDICTED | {"reason": reason}
    sizes = np.array([traced["requested_bytes"] or 1], float)

    def suitability(predictor: Predictor) -> tuple[bool, ...]:
        columns = predictor.series.columns
        has_enough_runs = len(predictor.series.below(hosts)) >= LEAST_RUNS
        has_same_dtype = columns.get("dtype") == traced["dtype"]
        return has_enough_runs, has_same_dtype, bool(columns.get("in_place"))

    candidates = [
        predictor
        for predictor in predictors
        if predictor.series.operation == operation and predictor.series.per_node == per_node
    ]
    for predictor in sorted(candidates, key=suitability, reverse=True):
        try:
            (row,) = _predicted_rows(common, sizes, _measured_or_predicted(predictor, hosts, sizes))
        except Unsupported:
            continue
        row["reason"] += _note_on_other_hardware(predictor.series, traced["job_hardware"])
        return row | {"requested_bytes": traced["requested_bytes"]}

    nodes = "one node" if hosts == 1 else "2, 4 and 8 nodes"
    reason = f"needs runs of {operation} with {counted(per_node, 'rank')} a node, on {nodes}"
    if per_node == 1 and job_per_node > 1:
        reason += " (group=rail)"
    return common | _NOT_PREDICTED | {"reason": reason}


def _note_on_other_hardware(series: Series, job_hardware: str | None) -> str:
    hardware = "CPU" if series.columns["placement"] == "cpu" else series.columns["hardware"]
    if job_hardware and hardware and job_hardware != hardware:
        return f" of {hardware}, though the job ran it on {job_hardware}"
    return ""


def _measured_or_predicted(predictor: Predictor, hosts: int, sizes: Values) -> Estimate:
    """Interpolate a run on `hosts` nodes if there is one, and otherwise predict.

    A training job's inner groups stay small as it grows, so a run may have measured their scale.
    """
    if isinstance(predictor, FromRuns):
        for run in predictor.series.curves:
            if run.hosts == hosts:
                seconds = run.seconds_at(sizes)
                factor = interval_factors(errors=0, doublings=1)
                basis = f"between the sizes of a run on {counted(hosts, 'node')}"
                return Estimate(
                    seconds,
                    low=seconds / factor,
                    high=seconds * factor,
                    basis=basis,
                    covered_sizes=run.size_range,
                )
    return predictor(hosts, sizes)


def _predicted_rows(common: Row, sizes: Values, estimate: Estimate) -> Iterator[Row]:
    common = common | _PREDICTION | {"status": "ok"}
    common |= {"reason": f"predicted {estimate.basis}", "backtest_hosts": estimate.tested_hosts}
    collective = COLLECTIVES.get(common["operation"])
    for index, size in enumerate(map(int, sizes)):
        row = common | {
            "time_s": float(estimate.seconds[index]),
            "time_low_s": float(estimate.low[index]),
            "time_high_s": float(estimate.high[index]),
        }
        if estimate.errors is not None:
            row["backtest_error"] = float(estimate.errors[index])
        if collective:  # a barrier has neither a size nor a rate
            row |= {"requested_bytes": size, "size_bytes": size}
            row |= rates(row["time_s"], size, collective.bus_factor(common["ranks"]))
            row["extrapolated_from_bytes"] = _extrapolated_from(size, *estimate.covered_sizes)
        yield row


def _extrapolated_from(size: int, least: float, most: float) -> int | None:
    """Return the nearest size that the runs cover, or None if they cover `size` itself."""
    if size > most * ROUNDING:
        return round(most)
    if size < least / ROUNDING:
        return round(least)
    return None
