"""Run a sweep through one of Hydra's launchers or sweepers, and end in one table all the same."""

import os
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from runner.config.compose import Composition
from runner.config.grammar import Text
from runner.config.hydra_state import own_state, usage_errors
from runner.engine.folder import merging, resume, resume_checks, run_record
from runner.engine.folder.merging import JobRecord
from runner.engine.hydra_sweep import workarounds
from runner.engine.hydra_sweep.task import LaunchedJob
from runner.engine.measure.progress import Observer
from runner.engine.measure.request import Finished, Request
from runner.engine.plan.planning import Plan
from runner.machine import host
from runner.model.errors import UsageError, brief
from runner.model.job import Device, Job
from runner.model.topology import Process
from runner.model.units import counted
from runner.results import folder as files
from runner.results import saved
from runner.results.folder import Folder
from runner.schedules.strategy import Strategy

_POLL_SECONDS = 1.0
_BEST = "optimization_results.yaml"


def check(composition: Composition) -> None:
    """Refuse before anything is submitted what would fail on any node: a wrong strategy, say."""
    with own_state(), usage_errors():
        batches = _batches(
            composition, composition.jobs, Path(composition.jobs[0].out or "outputs").resolve()
        )
        for config, _ in batches:
            workarounds.check(config)
    if composition.searches and len(batches) > 1:
        raise UsageError("a launcher's setting cannot follow a key that the sweeper searches")
    stand_in = [Process(host.survey())]
    for job in composition.jobs:
        if job.gpus:  # otherwise the ranks depend on the node
            trial = replace(job, device=Device("cpu"), repeats=1)
            trial.numa_node = None
            Plan([trial], stand_in)
    workarounds.check_scheduler(config)


def run(request: Request, jobs: Sequence[Job], observer: Observer) -> Finished:
    composition = request.composition
    with closing(run_record.open_folder(jobs[0])) as folder:
        merging.merge_leftovers(folder)
        environment = run_record.environment(folder, jobs, request.command, {})
        if not (folder.path / files.RESULTS).exists():
            folder.start()
        else:
            searched = composition.swept() if composition.searches else ()
            resume_checks.check_same_jobs(folder.path, jobs, searched)
            resume_checks.check_same_method(folder.path, jobs)
        run_record.write(folder, jobs, environment)
        stopped, failure = None, None
        try:
            with own_state(), _announcing(folder.path, observer):
                _launch(composition, jobs, folder.path.resolve(), observer)
        except KeyboardInterrupt as interrupt:
            stopped = interrupt
        except Exception as error:  # each launcher and sweeper has exceptions of its own
            failure = f"{type(error).__name__}: {brief(error, 300)}"
            if "No trials are completed" in failure:
                failure = f"no trial had {jobs[0].objective} at all its points"
            observer.message(f"the launcher or sweeper reports: {failure}")
            if not composition.searches:
                _record_unstarted(folder.path, _distinct(jobs), composition)
        done = merging.merge(
            folder, failure and f"it did not reach its end ({brief(failure, 120)})"
        )
        environment.pop("planned_points", None)  # only the nodes know them
        _record_jobs(folder, environment | {"finished": not stopped}, done)
        for key in composition.typed.settings:
            if (ran := [record for record in done if record.headline]) and all(
                key in r.unused for r in ran
            ):
                observer.unused(key)
        if composition.searches and not (stopped or failure):
            _announce_best(folder.path, jobs[0], observer)
        rows = resume.Table.read(folder.path, samples=False).rows
    statuses = Counter(row["status"] for row in rows)
    return Finished(folder.path, statuses, stopped, failed=failure is not None)


def _batches(
    composition: Composition, jobs: Sequence[Job], out: Path
) -> list[tuple[DictConfig, list[Job]]]:
    """Jobs by the config that launches them, which differs with `gpus_per_node=${gpus}`."""
    settings = f"{composition.hydra.launcher} {composition.hydra.job._get_node('name')}"
    if not re.search(r"\$\{(?!hydra\.(sweep\.dir|job\.name)\})", settings):
        return [(_sweep_config(composition, jobs[0], out), list(jobs))]
    batches: dict[str, tuple[DictConfig, list[Job]]] = {}
    for job in jobs:
        config = _sweep_config(composition, job, out)
        resolved = OmegaConf.to_container(config.hydra.launcher, resolve=True)
        batches.setdefault(repr(resolved), (config, []))[1].append(job)
    return list(batches.values())


def _sweep_config(composition: Composition, job: Job, out: Path) -> DictConfig:
    own = [each for each in composition.parts[0].fixed if each.startswith("hydra")]
    folder = Text.from_values(str(out).replace("${", r"\${")).text
    config = composition.load([*own, *job.overrides, f"hydra.sweep.dir={folder}"])
    sweeper = config.hydra.sweeper
    sweeper.params = None  # they are among the part's overrides
    if "direction" in sweeper and not composition.sets("hydra.sweeper.direction"):
        sweeper.direction = "minimize" if str(job.objective).startswith("time") else "maximize"
    if (
        "max_failure_rate" in sweeper
        and not sweeper.max_failure_rate
        and not composition.sets("hydra.sweeper.max_failure_rate")
    ):
        sweeper.max_failure_rate = 1.0  # a combination that cannot run does not end the search
    return config


def _launch(composition: Composition, jobs: Sequence[Job], out: Path, observer: Observer) -> None:
    batches = _batches(composition, _distinct(jobs), out)
    config = batches[0][0]
    name = config.hydra.runtime.choices["hydra/launcher"]
    variables = {name: os.environ.get(name) for name in workarounds.changed_variables(config)}
    numbers = {} if composition.searches else _numbers(composition)
    task = LaunchedJob(composition.typed, composition.swept(), numbers, out, variables)
    context = HydraContext(config_loader=composition.loader, callbacks=Callbacks(config))
    if composition.searches:
        observer.message(f"searching for the best {jobs[0].objective} with the {name} launcher")
        part = composition.parts[0]
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=task, config=config
        )
        with workarounds.all_jobs_ending(config), workarounds.grid_ending_quietly(config):
            sweeper.sweep(
                [*(each for each in part.fixed if not each.startswith("hydra")), *part.overrides]
            )
        return
    total = sum(len(own) for _, own in batches)
    observer.message(f"launching {counted(total, 'job')} with {name}; each says where it ran")
    launched, failures = 0, []
    for config, own in batches:
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        waiting = [job.overrides for job in own]
        while batch := waiting[: config.hydra.sweeper.max_batch_size or None]:
            try:
                with workarounds.all_jobs_ending(config):
                    launcher.launch(batch, initial_job_idx=launched)
            except Exception as error:
                failures.append(error)
                if workarounds.abandons_jobs(config):
                    batch = merging.had_their_turn(out, batch) or batch
            waiting, launched = (
                [each for each in waiting if each not in batch],
                launched + len(batch),
            )
    if failures:
        raise failures[0]


def _numbers(composition: Composition) -> dict[tuple[str, ...], int]:
    return {tuple(job.overrides): number for number, job in enumerate(composition.jobs)}


def _distinct(jobs: Sequence[Job]) -> list[Job]:
    """Without the jobs that differ only in an argument that their strategy does not take."""
    first: dict[str, Job] = {}
    for job in jobs:
        first.setdefault(_identity(job), job)
    return list(first.values())


def _identity(job: Job) -> str:
    strategy = job.code.get("strategy")
    taken = Strategy(strategy).all_keywords() if strategy else set()
    arguments = {name: value for name, value in job.strategy.items() if name in (*taken, "name")}
    return repr(job.config() | {"strategy": arguments})


@contextmanager
def _announcing(out: Path, observer: Observer) -> Iterator[None]:
    """Say of each job that it has ended, while the launcher blocks this thread."""
    over, seen = threading.Event(), set[Path]()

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
    numbers, swept = _numbers(composition), composition.swept()
    for job in jobs:
        path = merging.job_folder(out, job.overrides)
        if not JobRecord.read(path):
            record = JobRecord.of(numbers[tuple(job.overrides)], job.overrides, swept)
            record.planned = [merging.row_for(job)]
            path.mkdir(parents=True, exist_ok=True)
            record.save(path)


def _record_jobs(folder: Folder, environment: dict[str, Any], done: Sequence[JobRecord]) -> None:
    """The machines are the jobs' and not this one, which may be a login node."""
    machines = {record.host: record.machine for record in done if record.machine}
    facts = run_record.of_nodes(machines.values()) if machines else {}
    jobs = [{"number": r.number, "host": r.host, "overrides": r.overrides} for r in done]
    folder.write_environment(facts | environment | {"jobs": [*environment.get("jobs", []), *jobs]})


def _announce_best(out: Path, job: Job, observer: Observer) -> None:
    best = saved.companion(out / _BEST)
    if "best_params" in best:
        settings = " ".join(
            f"{key.lstrip('+')}={value}" for key, value in best["best_params"].items()
        )
        observer.message(f"best {job.objective}: {best['best_value']:.3g} with {settings}")
