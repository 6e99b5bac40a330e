"""Run a sweep through one of Hydra's launchers or sweepers, and gather its rows in one table."""

import os
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from runner.config import grammar, hydra_internals
from runner.config.compose import Composition
from runner.config.hydra_state import own_state, usage_errors
from runner.engine.folder import merging, resume, resume_checks, run_record
from runner.engine.folder.made_from import MadeFrom
from runner.engine.folder.merging import JobRecord
from runner.engine.hydra_sweep import workarounds
from runner.engine.hydra_sweep.kept_pool import KEPT_POOL
from runner.engine.hydra_sweep.task import TaskFunction
from runner.engine.measure.progress import Observer
from runner.engine.measure.request import Finished, Request
from runner.engine.plan.planning import Plan
from runner.engine.rerun import differences
from runner.machine import host
from runner.model.errors import UsageError, brief
from runner.model.job import Device, Job
from runner.model.measures import MEASURES
from runner.model.rank_map import Process
from runner.model.units import counted
from runner.operations import user
from runner.results import folder as files
from runner.results import saved
from runner.results.folder import Folder
from runner.schedules.strategy import Strategy

_POLL_SECONDS = 1.0
_BEST = "optimization_results.yaml"


class _Submission(NamedTuple):
    """Jobs that share the settings of their launcher."""

    config: DictConfig
    jobs: list[Job]


def refuse_before_submitting(composition: Composition) -> None:
    """Refuse what would fail on any node, such as a wrong strategy."""
    with own_state(composition.named), usage_errors():
        out = Path(composition.jobs[0].out or "outputs").resolve()
        submissions = _submissions(composition, composition.jobs, out)
        for submission in submissions:
            workarounds.refuse_bad_settings(submission.config)
    if composition.searches and len(submissions) > 1:
        raise UsageError("a launcher's setting cannot follow a key that the sweeper searches")
    # Planning verifies the schedules. This machine's CPU stands in for the nodes.
    stand_in = [Process(host.survey())]
    for job in composition.jobs:
        if job.gpus:  # otherwise the number of ranks depends on the node
            Plan([replace(job, device=Device("cpu"), repeats=1, numa_node=None)], stand_in)
    workarounds.require_scheduler(submissions[-1].config)


def run(request: Request, jobs: Sequence[Job], inputs: MadeFrom, observer: Observer) -> Finished:
    composition = request.composition
    with closing(run_record.open_folder(jobs[0])) as folder:
        merging.merge_leftovers(folder)
        environment = run_record.environment(folder, jobs, request.command, facts={})
        if not (folder.path / files.RESULTS).exists():
            folder.start()
        else:
            searched = composition.swept() if composition.searches else ()
            resume_checks.require_same_jobs(folder.path, jobs, searched)
            resume_checks.require_same_method(folder.path, jobs)
        run_record.write(folder, jobs, environment, inputs)
        stopped = None
        failure = None
        try:
            with own_state(composition.named), _announcing_ended_jobs(folder.path, observer):
                _submit(composition, jobs, folder.path.resolve(), observer)
        except KeyboardInterrupt as interrupt:
            stopped = interrupt
        except Exception as error:  # each launcher and sweeper has exceptions of its own
            failure = f"{type(error).__name__}: {brief(error, 300)}"
            if "No trials are completed" in failure:
                failure = f"no trial had {jobs[0].objective} at all its points"
            observer.message(f"the launcher or sweeper reports: {failure}")
            if not composition.searches:
                _record_unstarted(folder.path, _distinct(jobs), composition)
        finally:
            KEPT_POOL.halt()  # Hydra's basic launcher runs the jobs in this process
        reason = f"it did not reach its end ({brief(failure, 120)})" if failure else None
        records = merging.merge(folder, reason)
        environment.pop("planned_points", None)  # only the nodes know them
        _record_jobs(folder, environment | {"finished": not stopped}, records)
        differences.announce(request, saved.companion(folder.path / files.ENVIRONMENT), observer)
        _announce_unused_keys(composition, records, observer)
        if composition.searches and not (stopped or failure):
            _announce_best(folder.path, jobs[0], observer)
        rows = resume.Table.read(folder.path, samples=False).rows
    statuses = Counter(row["status"] for row in rows)
    return Finished(folder.path, statuses, stopped, failed=failure is not None)


def _submissions(composition: Composition, jobs: Sequence[Job], out: Path) -> list[_Submission]:
    """Group the jobs by their launcher's settings, which differ with `gpus_per_node=${gpus}`."""
    unresolved_job = OmegaConf.to_container(composition.hydra.job)
    assert isinstance(unresolved_job, dict)
    settings = f"{composition.hydra.launcher} {unresolved_job['name']}"
    may_differ = re.search(r"\$\{(?!hydra\.(sweep\.dir|job\.name)\})", settings)
    if not may_differ:
        return [_Submission(_sweep_config(composition, jobs[0], out), list(jobs))]
    by_settings: dict[str, _Submission] = {}
    for job in jobs:
        config = _sweep_config(composition, job, out)
        resolved = repr(OmegaConf.to_container(config.hydra.launcher, resolve=True))
        by_settings.setdefault(resolved, _Submission(config, jobs=[])).jobs.append(job)
    return list(by_settings.values())


def _sweep_config(composition: Composition, job: Job, out: Path) -> DictConfig:
    """Return the config that the launcher and the sweeper get, with busbench's defaults."""
    hydras = [each for each in composition.parts[0].fixed if each.startswith("hydra")]
    folder = grammar.spelled(str(out).replace("${", r"\${"))
    config = composition.load([*hydras, *job.overrides, f"hydra.sweep.dir={folder}"])
    sweeper = config.hydra.sweeper
    sweeper.params = None  # they are among the part's overrides
    if "direction" in sweeper and not composition.sets("hydra.sweeper.direction"):
        sweeper.direction = (
            "maximize" if MEASURES[str(job.objective)].more_is_better else "minimize"
        )
    if (
        "max_failure_rate" in sweeper
        and not sweeper.max_failure_rate
        and not composition.sets("hydra.sweeper.max_failure_rate")
    ):
        sweeper.max_failure_rate = 1.0  # a combination that cannot run does not end the search
    return config


def _submit(composition: Composition, jobs: Sequence[Job], out: Path, observer: Observer) -> None:
    """Hand the jobs to the sweeper or the launcher, and wait until they have ended."""
    submissions = _submissions(composition, _distinct(jobs), out)
    config = submissions[0].config
    launcher_name = config.hydra.runtime.choices["hydra/launcher"]
    task = TaskFunction(
        command_line=composition.command_line,
        swept=composition.swept(),
        numbers={} if composition.searches else _job_numbers(composition),
        out=out,
        variables={name: os.environ.get(name) for name in workarounds.changed_variables(config)},
    )
    context = hydra_internals.plugin_context(composition.loader, config)
    if composition.searches:
        objective = jobs[0].objective
        observer.message(f"searching for the best {objective} with the {launcher_name} launcher")
        part = composition.parts[0]
        preset = [each for each in part.fixed if not each.startswith("hydra")]
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=task, config=config
        )
        with workarounds.all_jobs_ending(config), workarounds.grid_ending_quietly(config):
            sweeper.sweep([*preset, *part.overrides])
    else:
        total = counted(sum(len(submission.jobs) for submission in submissions), "job")
        observer.message(f"launching {total} with {launcher_name}; each says where it ran")
        _submit_in_batches(submissions, context, task)


def _submit_in_batches(
    submissions: Sequence[_Submission], context: HydraContext, task: TaskFunction
) -> None:
    """Run every job, even after one has failed. Then raise the launcher's first error."""
    submitted = 0
    errors = []
    for config, jobs in submissions:
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        waiting = [job.overrides for job in jobs]
        while batch := waiting[: config.hydra.sweeper.max_batch_size or None]:
            try:
                with workarounds.all_jobs_ending(config):
                    launcher.launch(batch, initial_job_idx=submitted)
            except Exception as error:
                errors.append(error)
                if workarounds.abandons_jobs(config):
                    batch = merging.finished_or_crashed(task.out, batch) or batch
            waiting = [overrides for overrides in waiting if overrides not in batch]
            submitted += len(batch)
    if errors:
        raise errors[0]


def _job_numbers(composition: Composition) -> dict[tuple[str, ...], int]:
    return {tuple(job.overrides): number for number, job in enumerate(composition.jobs)}


def _distinct(jobs: Sequence[Job]) -> list[Job]:
    """Keep one of the jobs that differ only in an argument that their code does not take."""
    first: dict[str, Job] = {}
    for job in jobs:
        first.setdefault(repr(_effective_config(job)), job)
    return list(first.values())


def _effective_config(job: Job) -> dict[str, Any]:
    strategy = job.code.get("strategy")
    taken = Strategy(strategy).all_keywords() if strategy else set()
    arguments = {name: value for name, value in job.strategy.items() if name in (*taken, "name")}
    of_the_operation = {
        name: value for name, value in job.operation_params.items() if name in user.keywords(job)
    }
    return job.config() | {"strategy": arguments, "operation_params": of_the_operation}


@contextmanager
def _announcing_ended_jobs(out: Path, observer: Observer) -> Iterator[None]:
    """Announce each job as it ends. A second thread does so, since the launcher blocks this one."""
    over = threading.Event()
    seen: set[Path] = set()

    def look() -> None:
        for path in merging.job_folders(out):
            if path not in seen and (record := JobRecord.read(path)) and record.ended:
                seen.add(path)
                what = f"failed: {record.failure}" if record.failure else record.headline
                observer.message(f"{record.label} on {record.host}: {what}")
                for line in record.failed_points:
                    observer.message(f"  {line}")

    def watch() -> None:
        while not over.wait(_POLL_SECONDS):
            look()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        look()


def _record_unstarted(out: Path, jobs: Sequence[Job], composition: Composition) -> None:
    """Write a record for each job that never began, so that the merge gives it an `error` row."""
    numbers = _job_numbers(composition)
    swept = composition.swept()
    for place, job in enumerate(jobs):
        path = merging.job_folder(out, job.overrides)
        if not JobRecord.read(path):
            number = numbers.get(tuple(job.overrides), place)  # resuming may add an override
            record = JobRecord.for_new_job(number, job.overrides, swept)
            record.planned = [merging.row_for_job(job)]
            path.mkdir(parents=True, exist_ok=True)
            record.save(path)


def _record_jobs(folder: Folder, environment: dict[str, Any], records: Sequence[JobRecord]) -> None:
    """Write environment.json with the jobs' machines. This machine may be only a login node."""
    machines = {record.host: record.machine for record in records if record.machine}
    if "host" in environment:  # a resumed sweep keeps its first node, and adds those that are new
        others = environment.get("other_nodes", [])
        known = {environment["host"], *(other["host"] for other in others)}
        if added := [facts for name, facts in machines.items() if name not in known]:
            environment = environment | {"other_nodes": [*others, *added]}
        machines = {}
    facts = run_record.combined_node_facts(machines.values()) if machines else {}
    jobs = [
        {"number": record.number, "host": record.host, "overrides": record.overrides}
        for record in records
    ]
    folder.write_environment(facts | environment | {"jobs": [*environment.get("jobs", []), *jobs]})


def _announce_unused_keys(
    composition: Composition, records: Sequence[JobRecord], observer: Observer
) -> None:
    planned = [record for record in records if record.headline]
    for key in composition.command_line.settings:
        if planned and all(key in record.unused for record in planned):
            observer.unused(key)


def _announce_best(out: Path, job: Job, observer: Observer) -> None:
    best = saved.companion(out / _BEST)
    if "best_params" in best:
        settings = " ".join(
            f"{key.lstrip('+')}={value}" for key, value in best["best_params"].items()
        )
        observer.message(f"best {job.objective}: {best['best_value']:.3g} with {settings}")
