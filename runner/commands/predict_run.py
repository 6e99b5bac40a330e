"""The prediction with which a run ends, if it has `predict.nodes`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from runner.analysis.prediction.choosing import Contender, Schedules
from runner.commands.predict import PredictOptions, prediction_of
from runner.config.grammar import Text
from runner.model import prediction
from runner.model.job import Job
from runner.results import folder as files
from runner.results import saved
from runner.schedules.strategy import Strategy


def predict(folder: Path, jobs: Sequence[Job], say: Callable[[str], None]) -> None:
    """Predict the jobs' strategies, with the code and the arguments that they ran with."""
    out = folder / files.PREDICTIONS
    if not jobs[0].resume:
        files.refuse_if_used(out, "Move it away, and add resume=true")
    jobs = prediction.jobs_to_predict(jobs)
    contenders = {repr(contender): contender for contender in map(_contender, jobs)}
    wanted = Schedules(
        contenders=list(contenders.values()),
        operations=list(dict.fromkeys(job.operation for job in jobs)),
        per_node=jobs[0].predict.ranks_per_node,
    )
    made = prediction_of(saved.load([folder]), _as_options(jobs[0], wanted), wanted)
    made.write(out)
    if not made.rows:
        say("nothing is predicted:")
    for line in made.remarks:
        say(line)


def _contender(job: Job) -> Contender:
    if "strategy" not in job.code:
        return Contender(job.strategy["name"])
    schedule = Strategy(job.code["strategy"])
    taken = schedule.all_keywords()
    arguments = {name: value for name, value in job.strategy_arguments.items() if name in taken}
    return Contender(job.strategy["name"], schedule, arguments)


def _as_options(job: Job, wanted: Schedules) -> PredictOptions:
    """Return the options with which the command `predict` does the same."""
    values: dict[str, list[object]] = {}
    for contender in wanted.contenders:
        for name, value in contender.arguments.items():
            if value not in values.setdefault(name, []):
                values[name].append(value)
    return PredictOptions(
        nodes=_with_commas(job.predict.nodes),
        sizes=None if job.predict.sizes is None else _with_commas(job.predict.sizes),
        operation=",".join(wanted.operations),
        strategy=",".join(dict.fromkeys(contender.name for contender in wanted.contenders)),
        ranks_per_node=wanted.per_node,
        settings=[f"strategy.{name}={Text.from_values(*own).text}" for name, own in values.items()],
    )


def _with_commas(written: object) -> str:
    return ",".join(map(str, written)) if isinstance(written, list) else str(written)
