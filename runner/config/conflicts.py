"""Refuse jobs that are each valid, but that cannot form one run."""

from collections.abc import Sequence
from typing import Any

from runner.config.overrides import CommandLine
from runner.model.errors import UsageError, hint
from runner.model.job import Job, keys
from runner.model.trace import NEEDS_A_TRACE, REPLAY
from runner.operations import user
from runner.schedules.strategy import AUTO, LIBRARY, NCCL, SYMM_MEM, Strategy

_FOR_THE_WHOLE_RUN = ("resume", "overwrite", "report", "repeats", "duration", "objective")


def settle_keys_of_presets(jobs: Sequence[Job], command_line: CommandLine) -> None:
    """Let a preset such as `health`, which keeps little, share a sweep with others.

    The run then writes a report if any preset does, and replaces its last run only if all do.
    """
    if len({job.experiment for job in jobs}) < 2:
        return
    for key, choice in (("report", any), ("overwrite", all)):
        if key not in command_line.settings:
            value = choice(getattr(job, key) for job in jobs)
            for job in jobs:
                setattr(job, key, value)


def refuse_differing_run_keys(jobs: Sequence[Job], searches: bool) -> None:
    run_keys = [*_FOR_THE_WHOLE_RUN, "out"] if searches else _FOR_THE_WHOLE_RUN
    for key in run_keys:
        if len({getattr(job, key) for job in jobs}) > 1:
            raise UsageError(f"{key} applies to the whole run, so it cannot differ between jobs")


def refuse_unsuited_plugins(job: Job, has_launcher: bool, searches: bool) -> None:
    """Refuse a Hydra launcher or sweeper that does not suit the job's other keys."""
    if job.duration and (has_launcher or searches):
        raise UsageError(
            "duration repeats one run; leave out hydra/launcher and hydra/sweeper, and start "
            "it with srun, mpirun or torchrun"
        )
    if job.overwrite and (has_launcher or searches):
        raise UsageError(
            "overwrite=true cannot replace a run of hydra/launcher or hydra/sweeper, whose jobs "
            "may outlive it. Add overwrite=false, or start the run with srun, mpirun or torchrun"
        )
    if searches and not job.objective:
        raise UsageError("the sweeper needs a column to optimise, such as objective=time_s")
    if job.objective and not searches:
        raise UsageError("objective= needs a sweeper that searches: add hydra/sweeper=optuna")


def require_trace_with_replay(jobs: Sequence[Job]) -> None:
    """A trace needs a replay, and a run of nothing but replays needs a trace.

    Among other operations, a replay without a trace is only an unsupported row.
    """
    replays = [job for job in jobs if job.operation == REPLAY and "operation" not in job.code]
    has_trace = any(job.trace for job in jobs)
    if has_trace and not replays:
        raise UsageError("trace= needs +experiment=replay, and no other operation=")
    if len(replays) == len(jobs) and not has_trace:
        raise UsageError(NEEDS_A_TRACE)


def refuse_unknown_strategy_arguments(jobs: Sequence[Job], command_line: CommandLine) -> None:
    """Refuse an argument that no strategy of the run takes.

    `strategy=ring,hierarchical strategy.group=2` is valid, although `ring` has no `group`.
    """
    strategies = {Strategy(job.code["strategy"]) for job in jobs if "strategy" in job.code}
    taken = {name for strategy in strategies for name in strategy.all_keywords()}
    if any(job.strategy["name"] == SYMM_MEM and "strategy" not in job.code for job in jobs):
        taken.add("kernel")
    given = {name for job in jobs for name in job.strategy_arguments}
    typed = command_line.settings.keys() - command_line.named.first_run.inherited
    for name in given - taken:
        if "strategy" in command_line.settings and f"strategy.{name}" not in typed:
            continue  # it belongs to a strategy that the command line has replaced
        raise _not_an_argument(f"strategy.{name}", [job.strategy["name"] for job in jobs], taken)


def refuse_unknown_operation_arguments(jobs: Sequence[Job], command_line: CommandLine) -> None:
    """Refuse an argument that no operation of the run takes. Only a user's operation takes any."""
    taken = {name for job in jobs for name in user.keywords(job)}
    typed = command_line.settings.keys() - command_line.named.first_run.inherited
    for name in sorted({name for job in jobs for name in job.operation_params} - taken):
        is_typed = not typed.isdisjoint(["operation_params", f"operation_params.{name}"])
        if "operation" in command_line.settings and not is_typed:
            continue  # it belongs to an operation that the command line has replaced
        raise _not_an_argument(f"operation.{name}", [job.operation for job in jobs], taken)


def _not_an_argument(key: str, owners: Sequence[str], taken: set[str]) -> UsageError:
    advice = hint(key.partition(".")[2], sorted(taken)) if taken else "It takes none."
    names = ", ".join(dict.fromkeys(owners))
    return UsageError(f"{key} is not a keyword argument of {names}. {advice}")


def refuse_auto_beside_hidden_library(jobs: Sequence[Job]) -> None:
    """The rows of `strategy=auto` say `nccl` or `library`, as those of a user's nccl.py would."""
    if not any(job.strategy["name"] == AUTO and "strategy" not in job.code for job in jobs):
        return
    for job in jobs:
        if "strategy" in job.hiding and job.strategy["name"] in (LIBRARY, NCCL, AUTO):
            raise UsageError(
                f"strategy=auto may choose busbench's {job.strategy['name']}, and rows would not "
                f"tell that from {job.code['strategy'].location}. Rename yours, or leave auto out"
            )


def refuse_indistinguishable_jobs(jobs: Sequence[Job]) -> None:
    """Refuse jobs that differ only in a key without a column, since they would share their rows."""
    unsweepable = [name for name, key in keys().items() if not key.sweepable]
    first_seen: dict[str, dict[str, Any]] = {}  # the unsweepable values, by all other values
    for job in jobs:
        others = job.flat()
        values = {name: others.pop(name) for name in unsweepable}
        expected = first_seen.setdefault(repr(others), values)
        for name in unsweepable:
            if values[name] != expected[name]:
                raise UsageError(
                    f"{name} cannot be swept: rows would not tell its values apart. "
                    "Make a run for each"
                )
