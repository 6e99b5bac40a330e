"""The prediction with which a run ends, if it has `predict.nodes`."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from runner.analysis.prediction.choosing import Contender, Schedules
from runner.commands.new_folder import NewFolder
from runner.commands.predict import prediction_of
from runner.commands.predict_options import PredictOptions
from runner.config.grammar import Text
from runner.model import prediction
from runner.model.job import Job
from runner.results import folder as files
from runner.results import saved
from runner.results.saved import LackingRun, Saved
from runner.schedules.strategy import Strategy


def predict(folder: Path, jobs: Sequence[Job], say: Callable[[str], None]) -> None:
    """Predict the jobs' strategies, with the code and the arguments that they ran with."""
    out = folder / files.PREDICTIONS
    advice = "Move it away, and add resume=true"
    new_folder = NewFolder(out, files.PREDICTIONS, advice, may_replace=jobs[0].resume)
    runs = saved.load([folder])
    every_job, jobs = jobs, prediction.jobs_to_predict(jobs)
    contenders = {repr(contender): contender for contender in map(_contender, jobs)}
    wanted = Schedules(
        contenders=list(contenders.values()),
        operations=list(dict.fromkeys(job.operation for job in jobs)),
        per_node=jobs[0].predict.ranks_per_node,
    )
    made = prediction_of(runs, _as_options(jobs, wanted), wanted)
    is_one_node = not (runs.table["hosts"] > 1).any()
    if is_one_node and any(job.operation == prediction.LINK for job in every_job):
        again = _on_two_nodes(folder, every_job, runs)
        made = replace(made, lacking=[again], remarks=[*again.needs, again.command])
    if made.rows:
        made.write(new_folder)
    else:
        made.write_lacking(out)
    for number, line in enumerate(made.remarks):
        say(f"nothing is predicted. {line}" if number == 0 and not made.rows else line)


def _on_two_nodes(folder: Path, jobs: Sequence[Job], runs: Saved) -> LackingRun:
    """The same run supplies what it lacks, once a launcher gives it its ranks."""
    words = ["rerun", str(folder)]
    words += [f"{key}=null" for key in ("gpus", "nodes") if any(getattr(job, key) for job in jobs)]
    per_node = runs.table["ranks"].max()
    if any(job.nodes for job in jobs):
        per_node = (runs.table["ranks"] // runs.table["virtual_nodes"]).max()
    return LackingRun(
        needs=["One node says nothing of the network, so the run needs two or more."],
        command=f"srun -N2 --ntasks-per-node={per_node} python -m runner {shlex.join(words)}",
    )


def _contender(job: Job) -> Contender:
    if "strategy" not in job.code:
        return Contender(job.strategy["name"])
    schedule = Strategy(job.code["strategy"])
    taken = schedule.all_keywords()
    arguments = {name: value for name, value in job.strategy_arguments.items() if name in taken}
    return Contender(job.strategy["name"], schedule, arguments)


def _as_options(jobs: Sequence[Job], wanted: Schedules) -> PredictOptions:
    """Return the options with which the command `predict` does the same."""
    job = jobs[0]
    names = [
        each.code["strategy"].location if "strategy" in each.hiding else each.strategy["name"]
        for each in jobs
    ]
    values: dict[str, list[object]] = {}
    for contender in wanted.contenders:
        for name, value in contender.arguments.items():
            if value not in values.setdefault(name, []):
                values[name].append(value)
    return PredictOptions(
        nodes=_with_commas(job.predict.nodes),
        sizes=None if job.predict.sizes is None else _with_commas(job.predict.sizes),
        operation=",".join(wanted.operations),
        strategy=",".join(dict.fromkeys(names)),
        ranks_per_node=wanted.per_node,
        settings=[f"strategy.{name}={Text.from_values(*own).text}" for name, own in values.items()],
    )


def _with_commas(written: object) -> str:
    return ",".join(map(str, written)) if isinstance(written, list) else str(written)
