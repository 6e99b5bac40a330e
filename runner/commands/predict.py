"""The `predict` command: from measured runs to a folder of predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import pandas as pd

from runner.analysis.prediction import choosing, rows, series
from runner.analysis.prediction.choosing import Contender, Schedules
from runner.analysis.prediction.lacking import Question
from runner.analysis.prediction.predictors import LEAST_RUNS, FromRuns, FromSteps, Predictor
from runner.analysis.training import costs
from runner.commands import inputs, lacking_runs, predict_topology
from runner.commands.inputs import Results
from runner.commands.new_folder import NewFolder
from runner.commands.predict_code import UsersCode
from runner.commands.predict_options import PredictOptions, listed
from runner.commands.strategies import swept_arguments
from runner.model import axes, limits
from runner.model.columns import COLUMNS, PREDICTED, Row
from runner.model.errors import Unsupported, UsageError, brief, choose
from runner.model.prediction import PREDICTABLE, node_counts
from runner.model.sizes import parse_sizes
from runner.model.timeline import JobTimeline
from runner.model.trace import JobGroup
from runner.model.units import counted
from runner.model.wording import joined
from runner.results import folder as files
from runner.results import saved, timelines, traces
from runner.results.importers.messages import Messages
from runner.results.saved import LackingRun, Saved
from runner.schedules.strategy import Strategy


@dataclass(frozen=True, kw_only=True)
class Prediction:
    rows: list[Row]  # empty if the runs are too few
    basis: list[Row]
    columns: list[str]
    environment: dict[str, object]
    lacking: list[LackingRun]
    remarks: list[str]  # for the user: what is left out and why, and then the commands to run

    def write(self, folder: NewFolder) -> Path:
        with folder.written(self.rows, self.columns, self.environment) as path:
            files.replace(path / files.BASIS, files.table_bytes(self.basis, self.columns))
            self.write_lacking(path)
        return path

    def write_lacking(self, path: Path) -> None:
        files.writable(path)
        files.replace(path / files.LACKING, msgspec.json.format(msgspec.json.encode(self.lacking)))


def predict(
    runs: Results | None, out: Path | None, options: PredictOptions, warn: Callable[[str], None]
) -> Path:
    """Write the predictions, and return their folder."""
    if options.topology is not None:
        if runs is not None:
            raise UsageError(
                "--topology predicts without measured runs, so it takes none. To use the links "
                "that a run measured, give its folder as the topology"
            )
        return predict_topology.predict(out, options, warn)
    if options.topology_settings:
        raise UsageError(f"{brief(options.topology_settings[0])} needs --topology")
    if runs is None:
        raise UsageError("predict needs measured runs on a few counts of nodes, or --topology")
    if options.nodes is None:
        raise UsageError("predict needs --nodes, the node counts to predict, such as 16,64,512")
    if options.root is not None:
        raise UsageError("--root is for --topology. A prediction from runs has the runs' root")
    return _from_runs(inputs.opened(runs), out, options, warn)


def _from_runs(
    runs: Saved, out: Path | None, options: PredictOptions, warn: Callable[[str], None]
) -> Path:
    wanted = _schedules(options, UsersCode(runs, options.code), warn)
    folder = NewFolder(out, PREDICTED)
    made = prediction_of(runs, options, wanted)
    if not made.rows:
        raise UsageError("\n".join(made.remarks))
    if made.remarks:
        warn("\n".join(made.remarks))
    return made.write(folder)


def prediction_of(runs: Saved, options: PredictOptions, wanted: Schedules) -> Prediction:
    nodes = node_counts(options.nodes, "--nodes")
    sizes = None if options.sizes is None else parse_sizes(options.sizes, key="--sizes")
    messages = Messages()
    table, scalable = _without_what_needs_a_topology(
        runs.only_measured("predict").table, wanted, messages
    )
    if (wanted.contenders and not scalable.contenders) or (table.empty and len(runs.table)):
        return Prediction(
            rows=[], basis=[], columns=[], environment={}, lacking=[], remarks=list(messages)
        )
    wanted = scalable
    question = Question(found=series.series_in(table), wanted=wanted, nodes=nodes, sizes=sizes)
    predictors = choosing.predictors(question.found, wanted)
    predicted, used = _predicted_curves(predictors, nodes, sizes, messages)
    _note_absent_collectives(wanted, messages)
    _note_absent_code(wanted, used, messages)
    to_run = list(question.lacking(predictors))
    wrong = rows.of_wrong_results(table)
    refusal = None if predicted else _too_little(table, question, predictors, list(messages))

    with_runs = [each for each in predictors if each.series.curves or isinstance(each, FromSteps)]
    for job, timeline in _jobs(runs, options.trace) if predicted else ():
        of_the_job = [
            row for hosts in nodes for row in rows.of_a_job(job, timeline, with_runs, hosts)
        ]
        to_run += question.lacking_for_a_job(of_the_job)
        if options.trace and not any(row["status"] == "ok" for row in of_the_job):
            needs = "; ".join(dict.fromkeys(row["reason"] for row in of_the_job))
            refusal = f"these runs predict none of the job's collectives. It {needs}"
        predicted += of_the_job
    if wrong:
        predicted = [row | {"wrong_inputs": len(wrong)} for row in predicted]

    sources = [
        str(path.parent if path.name == files.RESULTS else path) for path in runs.files.values()
    ]
    sources_of_code = {name: strategy.source for name, strategy in wanted.known().items()}
    lacking = lacking_runs.commands_for(to_run, UsersCode(runs).kept | sources_of_code)
    script = lacking.lines(then=options.command([*sources, *lacking.folders]))
    remarks = [_with_wrong_results(refusal, wrong)] if refusal else list(messages)
    if script:
        remarks += ["These runs are lacking:", *script]
    basis = [row for predictor in used for row in rows.of_the_basis(predictor.series)]
    return Prediction(
        rows=[] if refusal else predicted,
        basis=basis + wrong,
        columns=[*COLUMNS, *axes.tags(table.columns)],
        environment={"command": options.command(sources), "from": sources},
        lacking=lacking.runs,
        remarks=remarks,
    )


def _schedules(options: PredictOptions, code: UsersCode, warn: Callable[[str], None]) -> Schedules:
    per_node = options.ranks_per_node
    if per_node is not None and not 1 <= per_node <= limits.RANKS_ON_ONE_MACHINE:
        raise UsageError(f"--ranks-per-node must be from 1 to {limits.RANKS_ON_ONE_MACHINE}")
    names = listed(options.strategy)
    if options.settings and not names:
        raise UsageError(f"{options.settings[0]} needs --strategy")
    chosen = {name: code.strategy(name, warn) for name in names}
    keywords = {name for each in filter(None, chosen.values()) for name in each.all_keywords()}
    combinations = swept_arguments(options.settings, keywords, "predict")
    return Schedules(
        contenders=[
            Contender(schedule.source.name if schedule else name, schedule, arguments)
            for name, schedule in chosen.items()
            for arguments in combinations
        ],
        operations=[choose("collective", name, PREDICTABLE) for name in listed(options.operation)],
        per_node=per_node,
        code={name: Strategy(source) for name, source in code.given.items()},
        of_the_user=list(code.measured),
    )


def _without_what_needs_a_topology(
    table: pd.DataFrame, wanted: Schedules, messages: Messages
) -> tuple[pd.DataFrame, Schedules]:
    """Leave out a strategy such as `search`, whose schedule says nothing of any other machine."""
    in_question = [each.name for each in wanted.contenders] or table["strategy"].dropna().unique()
    names = [
        name
        for name, strategy in wanted.known().items()
        if name in in_question
        and any(strategy.takes_topology(operation, {}) for operation in strategy.functions())
    ]
    for name in names:
        messages.add(
            "left out",
            f"{name} is not predicted on more nodes, since its schedule is for one topology. "
            f"Describe the larger machine, and use predict --topology FILE --strategy {name}",
        )
    others = [each for each in wanted.contenders if each.name not in names]
    return table[~table["strategy"].isin(names)], replace(wanted, contenders=others)


def _note_absent_collectives(wanted: Schedules, messages: Messages) -> None:
    for contender in wanted.contenders:
        for operation in wanted.operations:
            if not contender.has(operation):
                messages.add("left out", f"{contender.name} has no {operation} to predict")


def _note_absent_code(wanted: Schedules, used: Sequence[Predictor], messages: Messages) -> None:
    names = {predictor.series.columns["strategy"] for predictor in used}
    for name in sorted(names.intersection(wanted.of_the_user).difference(wanted.known())):
        text = (
            f"{name} is taken to grow as a library does. To follow its steps, add --strategy {name}"
        )
        messages.add("without their code", text)


def _predicted_curves(
    predictors: Sequence[Predictor], nodes: list[int], sizes: list[int] | None, messages: Messages
) -> tuple[list[Row], list[Predictor]]:
    """Return the predicted rows, and the predictors that made any."""
    predicted: list[Row] = []
    used = []
    for predictor in predictors:
        before = len(predicted)
        for hosts in nodes:
            try:
                predicted += rows.of_a_series(predictor, hosts, sizes)
            except Unsupported as reason:
                if hosts < nodes[-1] and any(run.hosts == hosts for run in predictor.series.curves):
                    continue  # it was measured there
                name = predictor.series.name
                messages.add("left out", f"{name} is not predicted on {hosts:,} nodes: {reason}")
            if len(predicted) > limits.POINTS:
                raise UsageError(f"that is more than {limits.POINTS:,} predictions; ask for fewer")
        if len(predicted) > before:
            used.append(predictor)
    return predicted, used


def _jobs(runs: Saved, trace: Path | None) -> list[tuple[list[Row], JobTimeline | None]]:
    """Return the collectives and timeline of the named trace, or else of each among the runs."""
    if trace and not (trace / files.RESULTS).is_file():
        traced = traces.of_one_job(trace)
        table, known = saved.from_rows(list(traces.rows_of(traced))), timelines.of_traces([traced])
    else:
        results = saved.load([trace]) if trace else runs
        table, known = results.table, timelines.of_results(results)
        if trace and table["occurrences"].isna().all():
            raise UsageError(f"{trace} holds results, but none of a traced job")
    calls = table.dropna(subset=["occurrences", "trace", "job_group"])
    calls = calls[["trace", *costs.KEY, *costs.OF_THE_JOB]]
    for text in calls["job_group"].unique():
        if not JobGroup.parse(text):
            raise UsageError(f"job_group '{brief(text)}' is not of the form '0-56:8 of 64'")
    return [
        (saved.to_rows(own.drop_duplicates(costs.KEY)), known.get(str(name)))
        for name, own in calls.groupby("trace", sort=False)
    ]


def _with_wrong_results(reason: str, wrong: Sequence[Row]) -> str:
    """Add to a refusal that some rows do not count, since that may be why there are too few."""
    if not wrong:
        return reason
    return f"not counting {counted(len(wrong), 'row')} with wrong results, {reason}"


def _too_little(
    table: pd.DataFrame, question: Question, predictors: Sequence[Predictor], messages: list[str]
) -> str:
    """Say why nothing could be predicted."""
    wanted = question.wanted
    measured = sorted({each.per_node for each in question.found})
    best = max((each.series for each in predictors), key=lambda series: len(series.below()))
    counts = [curve.hosts for curve in best.below()]
    if not messages:
        return "--sizes leaves less than a byte for each rank"
    if wanted.contenders and all(
        isinstance(p, FromRuns) and not p.series.curves for p in predictors
    ):
        which = (best.columns[axis] for axis in ("strategy", "strategy_params"))
        return f"there are no runs of {', '.join(filter(None, which))} to predict from"
    if wanted.contenders:
        return messages[0]
    if wanted.per_node and measured and wanted.per_node not in measured:
        have = joined([str(count) for count in measured])
        return f"no run has {wanted.per_node} ranks a node; these have {have}"
    if len(counts) >= LEAST_RUNS and counts[1] < question.nodes[-1]:
        return messages[0]
    if len(counts) >= LEAST_RUNS:
        return f"these runs predict from {counts[1] + 1:,} nodes on; ask for more with --nodes"
    unknown = ", and imported rows must name their hosts" if table["hosts"].hasnans else ""
    return (
        "too little to predict from: a collective needs runs on two different counts of 2 or more "
        f"nodes, each of two or more sizes{unknown}"
    )
