"""Run a request: in this process, or through one of Hydra's launchers and sweepers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress

from runner.config import code_folder
from runner.engine import trust
from runner.engine.folder import (
    made_from,
    merging,
    overwrite,
    resume,
    resume_checks,
    run_record,
    saved_launches,
)
from runner.engine.measure.loop import Loop
from runner.engine.measure.progress import Observer, swept_axes
from runner.engine.measure.request import Finished, Request
from runner.engine.measure.soak import Soak
from runner.engine.plan.planning import Plan
from runner.engine.rerun import differences
from runner.harness.supervisor import supervisor
from runner.harness.supervisor.pool import Pool, PoolError
from runner.model import forks
from runner.model.columns import Row
from runner.model.errors import UsageError
from runner.model.job import Job
from runner.model.rank_map import Process, of_nodes
from runner.model.units import counted


def run(request: Request, pool: Pool, observer: Observer) -> Iterator[Finished]:
    """Yield a result for each folder. There is one, unless `out` interpolates a swept key."""
    composition = request.composition
    observer.swept = swept_axes(composition.jobs)
    by_folder: dict[str | None, list[Job]] = {}
    for job in composition.jobs:
        by_folder.setdefault(job.out, []).append(job)
    for jobs in by_folder.values():
        run_record.refuse_unusable_out(jobs[0])
    # The files are read now, since `overwrite=true` may remove them.
    all_inputs = [
        made_from.gathered(composition, request.overrides, jobs) for jobs in by_folder.values()
    ]
    for sentence in dict.fromkeys(text for each in all_inputs for text in each.recipe.left_out):
        observer.message(f"note: {sentence}")
    if composition.ignores_code_folder():
        observer.unused(code_folder.KEY)
    for out, jobs in by_folder.items():
        by_folder[out] = resume_checks.with_saved_pairs(resume_checks.with_saved_launch(jobs))
    if composition.has_launcher or composition.searches:
        from runner.engine.hydra_sweep import sweep

        if pool.launcher:
            raise UsageError(
                f"{pool.launcher} has started the ranks already; leave out hydra/launcher and "
                "hydra/sweeper"
            )
        pool.halt()  # the jobs have pools of their own
        sweep.refuse_before_submitting(composition)
        if any(job.tuner_file for job in composition.jobs):
            observer.message(
                "note: a tuner file needs trials after the sweep, so a run with hydra/launcher or "
                "hydra/sweeper writes none"
            )
        for jobs, inputs in zip(by_folder.values(), all_inputs, strict=True):
            yield sweep.run(request, jobs, inputs, observer)
        return
    # The caller writes each folder's verdict and report at the `yield`, and so within this block.
    with overwrite.taking_over(list(by_folder.values()), observer.message):
        processes = supervisor.survey(pool)
        trust.require_on_every_node(composition.jobs, processes)
        plans = [Plan(jobs, processes, pool.launcher) for jobs in by_folder.values()]
        for plan, jobs, inputs in zip(plans, by_folder.values(), all_inputs, strict=True):
            finished = _run_here(request, jobs, inputs, plan, processes, pool, observer)
            if forks.allowed and plan is plans[-1] and not pool.launcher:
                pool.halt()  # its threads would keep the report from using forks
            yield finished


def _run_here(
    request: Request,
    jobs: Sequence[Job],
    inputs: made_from.MadeFrom,
    plan: Plan,
    processes: Sequence[Process],
    pool: Pool,
    observer: Observer,
) -> Finished:
    stopped: BaseException | None = None
    duration = jobs[0].duration
    with closing(run_record.open_folder(jobs[0])) as folder:
        machines = of_nodes(processes)
        merging.merge_leftovers(folder)
        environment = run_record.environment(
            folder, jobs, request.command, run_record.machine_facts(machines)
        )
        if jobs[0].resume:
            resume_checks.require_same_method(folder.path, jobs)
            saved_launches.adopt(plan, resume.Table.read(folder.path, samples=False))
        kept = resume.reopen(folder, plan.points, soak=bool(duration))
        rows = {row["point"]: row for row in kept}
        environment.pop("lost", None)
        environment |= {"planned_points": len(plan.points), "finished": False}
        if duration:
            environment["duration_s"] = duration
        run_record.write(folder, jobs, environment, inputs)
        statuses = Counter(row["status"] for row in rows.values())
        soak = Soak(duration or 0, environment.get("soaked_s"))

        def measured(row: Row) -> None:
            statuses[row["status"]] += 1
            observer.measured(row)

        def save_environment() -> None:
            if duration:
                environment["soaked_s"] = round(soak.seconds, 1)
            folder.write_environment(environment)

        try:
            differences.announce(request, environment, observer)
            _announce(request, plan, rows, observer)
            loop = Loop(pool, folder, measured, machines)
            loop.measure(plan.jobs, rows)
            if duration:
                for _ in soak.further_passes(loop, plan, rows, observer):
                    save_environment()
            if any(job.tuner_file for job in jobs):
                from runner.engine.measure import tuner  # needs pandas

                tuner.search(plan, loop, rows, observer)
            environment["finished"] = soak.seconds >= soak.duration
            save_environment()
            pool.stop()
        except (KeyboardInterrupt, PoolError, OSError) as error:
            stopped = error
            pool.halt()
            pool.call_the_roll(ending=True)
        finally:
            observer.expect(0)
        lost = list(dict.fromkeys(pool.lost.values()))
        if lost:
            environment["lost"] = lost
        with suppress(OSError):
            save_environment()
    host = machines[0].host if len(machines) > 1 else None
    return Finished(folder.path, statuses, stopped, lost=lost, host=host)


def _announce(request: Request, plan: Plan, rows: Mapping[str, Row], observer: Observer) -> None:
    observer.message(plan.headline())
    for remark in plan.remarks():
        observer.message(f"note: {remark}")
    for key in plan.unused(request.composition.command_line.settings):
        observer.unused(key)
    missing = len(plan.points.keys() - rows.keys())
    if rows:
        observer.message(f"resuming: {counted(len(rows), 'row')} kept, {missing:,} to measure")
    observer.expect(missing)
