"""`tuner_file=true`: try rules for NCCL's tuner after the sweep, and write those that gain.

A trial is a job that ran with NCCL's default, run again with the column `tuner` set. Its points
carry their rules as data, so that nothing but numbers and known names travels between nodes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from runner.analysis.performance import nccl_rule_search, nccl_sweeps
from runner.analysis.performance.nccl_rule_search import Choices, Search
from runner.analysis.table.pooling import PooledResults
from runner.engine.measure.loop import Loop
from runner.engine.measure.progress import Observer
from runner.engine.plan.planning import Plan, PlannedJob
from runner.gpu import nccl_tuner
from runner.model import nccl_rules
from runner.model.columns import Row
from runner.model.nccl_rules import CHANNEL_TRIALS, OFF, ON, Rule, Scope
from runner.model.point import Point
from runner.model.units import counted
from runner.results import folder as files
from runner.results import saved


def search(plan: Plan, loop: Loop, rows: dict[str, Row], observer: Observer) -> None:
    """Measure the trials that `rows` lacks, and write the tuner's files into the run's folder."""
    searches = _searches(rows)
    defaults = [planned for planned in plan.jobs if _scope_if_default(planned) in searches]
    if not defaults:
        observer.message(
            "no tuner file: that needs NCCL's own kernels, measured with their default and with "
            "other values of NCCL_ALGO or NCCL_PROTO"
        )
        return
    try:
        plugin = None if defaults[0].rank_map.machine.rocm else nccl_tuner.built_plugin()
    except nccl_tuner.NotBuilt as error:
        observer.message(f"no tuner file: {error}. Then add out={loop.folder.path} resume=true")
        return

    def measure(what: str, *trials: str) -> None:
        jobs = [*_trial_jobs(defaults, _searches(rows), trials)]
        if missing := {point.id for planned in jobs for point in planned.points} - rows.keys():
            observer.message(f"tuner file: {what}")
            observer.expect(len(missing))
            loop.measure(jobs, rows)

    observer.swept = [*observer.swept, "tuner"]
    for trial, factor in CHANNEL_TRIALS.items():
        measure(f"trying {factor:g} times NCCL's channels", trial)
    if any(any(each.to_try(ON).values()) for each in _searches(rows).values()):
        # Collectives without a rule run too, since the file may displace another tuner.
        measure("measuring again, without the rules and with them", OFF, ON)
    rules = [kept.rule for each in _searches(rows).values() for kept in each.kept()]
    _write(loop.folder.path, rules, plugin)
    if rules:
        path = loop.folder.path / nccl_rules.RULES_FILE
        observer.message(f"tuner file: kept {counted(len(rules), 'rule')} in {path}")
    else:
        observer.message("no tuner file: no rule gains")


def _searches(rows: Mapping[str, Row]) -> dict[Scope, Search]:
    results = PooledResults(saved.Saved(saved.from_rows(list(rows.values())), {}))
    return {each.scope: each for each in nccl_rule_search.searches_in(results)}


def _scope_if_default(planned: PlannedJob) -> Scope | None:
    """Return the job's scope if it asks for a tuner file, and leaves all choices to NCCL."""
    row = planned.points[0].columns()
    is_default = nccl_sweeps.setting_in(row["library_env"] or "") == nccl_sweeps.DEFAULT
    if planned.job.tuner_file and is_default and nccl_rule_search.can_follow_rules(row):
        return nccl_rule_search.scope_of(row)
    return None


def _trial_jobs(
    defaults: list[PlannedJob], searches: Mapping[Scope, Search], trials: tuple[str, ...]
) -> Iterator[PlannedJob]:
    """Yield each job's trials one after the other, so that drift hits them alike."""
    for planned in defaults:
        for trial in trials:
            rounds = [
                [_trial_points(planned, points[0], searches, trial) for points in round_]
                for round_ in planned.rounds
            ]
            rounds = [[points for points in round_ if points] for round_ in rounds]
            if any(rounds):
                yield replace(
                    planned,
                    job=planned.job.replace(retest=0),
                    rounds=[round_ for round_ in rounds if round_],
                )


def _trial_points(
    planned: PlannedJob, default: Point, searches: Mapping[Scope, Search], trial: str
) -> list[Point]:
    """Return one group's points in a trial. `default` is one of its points in the sweep."""
    scope = nccl_rule_search.scope_of(default.columns())
    choices: Choices = searches[scope].to_try(trial) if scope in searches else {}
    if not choices:
        return []
    sized = planned.operation.plan(planned.job.replace(sizes=list(choices)), default.rank_map)
    points = [
        point.replace(
            repeat=default.repeat,
            operation_family=default.operation_family,
            overlap=default.overlap,
            tuner=trial,
        )
        for point in sized
        if not point.refused
    ]
    if trial == OFF:
        return points
    sizes = [(point.size_bytes or 0, choices[point.requested_bytes or 0]) for point in points]
    rules = tuple(Rule.over(scope, sizes))
    return [
        point.replace(
            tuner_rules=rules,
            tuner_rule=next((rule.line for rule in rules if rule.covers(size)), None),
        )
        for point, (size, _) in zip(points, sizes, strict=True)
    ]


def _write(folder: Path, rules: list[Rule], plugin: bytes | None) -> None:
    """Write the files if there are rules. A resumed run that has none left empties its file."""
    if not (rules or (folder / nccl_rules.RULES_FILE).exists()):
        return
    if plugin:
        files.replace(folder / nccl_rules.PLUGIN_FILE, plugin)
        files.replace(folder / nccl_tuner.SOURCE.name, nccl_tuner.SOURCE.read_bytes())
    files.replace(folder / nccl_rules.RULES_FILE, nccl_rules.file_text(rules).encode())
