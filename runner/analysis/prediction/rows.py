"""Predictions as rows: for each series at each count of nodes, and for a traced job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from runner.analysis.prediction.estimate import Estimate, Values, widths
from runner.analysis.prediction.predictors import FromRuns, Predictor
from runner.analysis.prediction.series import Series
from runner.model.collectives import COLLECTIVES
from runner.model.columns import PREDICTED, SCHEMA_VERSION, Row, rates
from runner.model.errors import Unsupported
from runner.model.groups import ALL
from runner.model.trace import JobGroup
from runner.model.units import counted

# These follow from the collective. The other axes make up a way to run a whole job.
_OF_A_COLLECTIVE = ("operation", "dtype", "reduce_op", "root", "in_place", "group")
_PREDICTED_AS = {"all_to_all_v": "all_to_all", "barrier": "all_reduce"}


def of_a_series(predictor: Predictor, hosts: int, sizes: Sequence[int] | None) -> Iterator[Row]:
    series, ranks = predictor.series, hosts * predictor.series.per_node
    own = np.array(sizes, float) if sizes else predictor.sizes(hosts)
    own = own[own >= COLLECTIVES[series.operation].blocks(ranks)]  # a byte for each rank
    common = series.columns | {"run": series.name, "hosts": hosts, "ranks": ranks}
    yield from _rows(common, own, predictor(hosts, own)) if len(own) else ()


def of_the_basis(series: Series) -> Iterator[Row]:
    """The measured times, each the median of its repeats."""
    common = series.columns | {"schema_version": SCHEMA_VERSION, "run": series.name, "status": "ok"}
    for curve in series.curves:
        for size, seconds in zip(curve.sizes, curve.seconds.tolist(), strict=True):
            own = {"hosts": curve.hosts, "ranks": curve.ranks, "size_bytes": int(size)}
            yield common | own | {"time_s": seconds}


def of_a_job(job: Sequence[Row], predictors: Sequence[Predictor], hosts: int) -> list[Row]:
    """`job` has a row for each of its collectives. Each way that was measured gets them all."""
    ways = defaultdict(list)
    for predictor in predictors:
        columns = predictor.series.columns.items()
        ways[tuple(item for item in columns if item[0] not in _OF_A_COLLECTIVE)].append(predictor)
    per_node = max(predictor.series.per_node for predictor in predictors)
    every = [
        [dict(way) | _of_a_collective(row, own, hosts, per_node) for row in job]
        for way, own in ways.items()
    ]
    useful = [rows for rows in every if any(row["status"] == "ok" for row in rows)]
    return [row for rows in useful or every[:1] for row in rows]


def _of_a_collective(row: Row, predictors: list[Predictor], nodes: int, per_node: int) -> Row:
    traced = JobGroup.parse(row["job_group"])
    assert traced
    group = traced.resized(nodes * per_node)
    hosts = len({rank // per_node for rank in group.members})
    operation, each = _PREDICTED_AS.get(row["operation"], row["operation"]), group.size // hosts
    common = row | {"resized_ranks": group.world, "ranks": group.size, "hosts": hosts}
    common["group"] = None if group.kind == ALL else group.kind
    sizes = np.array([row["requested_bytes"] or 1], float)

    def likeness(predictor: Predictor) -> tuple[bool, ...]:
        columns = predictor.series.columns
        enough = len(predictor.series.below(hosts)) > 1
        return enough, columns.get("dtype") == row["dtype"], bool(columns.get("in_place"))

    fitting = [
        p for p in predictors if (p.series.operation, p.series.per_node) == (operation, each)
    ]
    where = f"{counted(each, 'rank')} a node, on {'one node' if hosts == 1 else '2, 4 and 8 nodes'}"
    reason = f"needs runs of {operation} with {where}" + " (group=rail)" * (each == 1 < per_node)
    for predictor in sorted(fitting, key=likeness, reverse=True):
        try:
            (predicted,) = _rows(common, sizes, _at_any_count(predictor, hosts, sizes))
        except Unsupported:
            continue
        columns, job = predictor.series.columns, row["job_hardware"]
        hardware = "CPU" if columns["placement"] == "cpu" else columns["hardware"]
        if job and hardware and job != hardware:
            predicted["reason"] += f" of {hardware}, though the job ran it on {job}"
        return predicted | {"requested_bytes": row["requested_bytes"]}
    common |= {"schema_version": SCHEMA_VERSION, "source": PREDICTED}
    return common | {"status": "unsupported", "reason": reason}


def _at_any_count(predictor: Predictor, hosts: int, sizes: Values) -> Estimate:
    """A job's inner groups stay small, and so may be as small as a run that was measured."""
    for curve in predictor.series.curves if isinstance(predictor, FromRuns) else ():
        if curve.hosts == hosts:
            seconds, spread = curve(sizes), widths(0, 1)
            basis = f"between the sizes of a run on {counted(hosts, 'node')}"
            return Estimate(seconds, seconds / spread, seconds * spread, basis)
    return predictor(hosts, sizes)


def _rows(common: Row, sizes: Values, estimate: Estimate) -> Iterator[Row]:
    common = common | {"schema_version": SCHEMA_VERSION, "source": PREDICTED, "status": "ok"}
    common |= {"reason": f"predicted {estimate.basis}", "backtest_hosts": estimate.tested_hosts}
    collective = COLLECTIVES.get(common["operation"])
    for at, size in enumerate(map(int, sizes)):
        row = {"time_s": float(estimate.seconds[at])}
        row |= {"time_low_s": float(estimate.low[at]), "time_high_s": float(estimate.high[at])}
        if estimate.errors is not None:
            row["backtest_error"] = float(estimate.errors[at])
        sized: Row = {"requested_bytes": size, "size_bytes": size} if collective else {}
        if collective:
            sized |= rates(row["time_s"], size, collective.bus_factor(common["ranks"]))
        yield common | row | sized
