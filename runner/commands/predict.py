"""From measured runs to a folder of predictions."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from runner.analysis.findings.summary import joined
from runner.analysis.prediction import choosing, rows, series
from runner.analysis.prediction.choosing import Schedules
from runner.analysis.prediction.predictors import Predictor
from runner.analysis.prediction.series import Series
from runner.analysis.training import costs
from runner.model import axes, limits
from runner.model.columns import COLUMNS, PREDICTED, Row
from runner.model.errors import Unsupported, UsageError, brief
from runner.model.trace import JobGroup
from runner.results import folder as files
from runner.results import saved, traces
from runner.results.importers.messages import Messages


@dataclass(frozen=True)
class Options:
    nodes: Sequence[int]
    sizes: Sequence[int] | None = None
    trace: Path | None = None
    schedules: Schedules = field(default_factory=Schedules)


def predict(
    paths: Sequence[Path],
    out: Path | None,
    options: Options,
    command: str,
    warn: Callable[[str], None],
) -> Path:
    if out:
        files.refuse_if_used(out, "Name another --out")
    table = saved.load(paths).without_predictions("predict").table
    found = series.of(table)
    predictors = choosing.predictors(found, options.schedules)
    predicted, used, messages = list[Row](), list[Predictor](), Messages()
    for predictor in predictors:
        before = len(predicted)
        for hosts in options.nodes:
            try:
                predicted += rows.of_a_series(predictor, hosts, options.sizes)
            except Unsupported as reason:
                name = predictor.series.name
                messages.add("left out", f"{name} is not predicted on {hosts:,} nodes: {reason}")
            if len(predicted) > limits.POINTS:
                raise UsageError(f"that is more than {limits.POINTS:,} predictions; ask for fewer")
        used += [predictor] * (len(predicted) > before)
    if not predicted:
        raise UsageError(_too_little(table, found, predictors, options, list(messages)))
    for operation in {*options.schedules.operations} - {p.series.operation for p in predictors}:
        messages.add(operation, f"{operation} is not predicted: there are no runs of it")
    for job in _jobs(table, options.trace):
        own = [row for hosts in options.nodes for row in rows.of_a_job(job, predictors, hosts)]
        if options.trace and not any(row["status"] == "ok" for row in own):
            needs = "; ".join(dict.fromkeys(row["reason"] for row in own))
            raise UsageError(f"these runs predict none of the job's collectives. It {needs}")
        predicted += own
    for message in messages:
        warn(message)
    columns = [*COLUMNS, *axes.tags(table.columns)]
    basis = [row for predictor in used for row in rows.of_the_basis(predictor.series)]
    with closing(files.Folder(out or files.new_path(PREDICTED))) as folder:
        files.refuse_if_used(folder.path, "Name another --out")
        files.replace(folder.path / files.BASIS, files.table_bytes(basis, columns))
        folder.start(predicted, columns=columns)
        folder.write_environment({"command": command, "from": list(map(str, paths))})
    return folder.path


def _jobs(table: pd.DataFrame, trace: Path | None) -> list[list[Row]]:
    """The collectives of the trace that is named, or else of those imported or replayed."""
    if trace and (trace / files.RESULTS).is_file():
        table = saved.load([trace]).table
        if table["occurrences"].isna().all():
            raise UsageError(f"{trace} holds results, but none of a traced job")
    elif trace:
        table = saved.from_rows(list(traces.rows(traces.of_one_job(trace))))
    listed = table.dropna(subset=["occurrences", "trace", "job_group"])
    listed = listed[["trace", *costs.KEY, *costs.OF_THE_JOB]]
    for text in listed["job_group"].unique():
        if not JobGroup.parse(text):
            raise UsageError(f"job_group '{brief(text)}' is not of the form '0-56:8 of 64'")
    jobs = listed.groupby("trace", sort=False)
    return [saved.to_rows(own.drop_duplicates(costs.KEY)) for _, own in jobs]


def _too_little(
    table: pd.DataFrame,
    found: Sequence[Series],
    predictors: Sequence[Predictor],
    options: Options,
    messages: list[str],
) -> str:
    wanted = options.schedules
    if wanted.strategies and messages:
        return messages[0]
    if (
        wanted.per_node
        and (each := sorted({s.per_node for s in found}))
        and wanted.per_node not in each
    ):
        return (
            f"no run has {wanted.per_node} ranks a node; these have {joined(list(map(str, each)))}"
        )
    best = max((p.series for p in predictors), key=lambda s: len(s.below()), default=None)
    counts = [curve.hosts for curve in best.below()] if best else []
    if len(counts) > 1 and counts[1] < max(options.nodes):
        return "--sizes leaves less than a byte for each rank"
    if len(counts) > 1:
        return f"these runs predict from {counts[1] + 1:,} nodes on; ask for more with --nodes"
    columns = best.columns if best else {}
    operation = columns.get("operation") or next(iter(wanted.operations), "all_reduce")
    missing = " and ".join(str(count) for count in (4, 8) if count not in counts)
    have = f"{best.name} has that only on {counts[0]:,} nodes" if best and counts else "none has"
    unknown = ", and imported rows must name their hosts" * bool(table["hosts"].hasnans)
    command = (
        f"srun --ntasks-per-node={best.per_node if best else 8} python -m runner "
        f"operation={operation} strategy={columns.get('strategy') or 'auto'} {choosing.SIZES}"
    )
    if (source := columns.get("source")) not in (None, "busbench"):  # ours would be another series
        command = f"the same command of {brief(source)}, and import its logs"
    return (
        "too little to predict from: a collective needs runs on two different counts of 2 or more "
        f"nodes, each of two or more sizes{unknown}; {have}. On {missing} nodes, run {command}"
    )
