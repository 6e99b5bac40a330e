"""Hold a resumed command to the config that its folder was made with."""

from collections.abc import Collection, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from runner.engine.folder.resume import Table
from runner.model.errors import UsageError, brief
from runner.model.job import Job, flattened, keys
from runner.model.paths import with_home
from runner.results import folder as files

_NOT_IN_ROWS = (
    *("jobs", "sizes", "n", "sweep", "out", "resume", "report", "repeats", "rounds"),
    *("figures", "objective", "function", "retest", "duration", "expect", "verdict", "overwrite"),
    *("tables", "labels", "order", "predict"),
)
_NOT_AXES = [name for name, key in keys().items() if not key.sweepable]
_METHOD = [name for name in _NOT_AXES if name.startswith("timing.") or name == "check_every"]
_NVLINK_BETWEEN_NODES = "NCCL_MNNVL_ENABLE"

Flat = dict[str, Any]


def with_saved_launch(jobs: list[Job]) -> list[Job]:
    """Return the jobs with `launch=per_step` for `auto`, if the resumed run began that way."""
    if not (jobs[0].resume and jobs[0].out):
        return jobs
    out = with_home(jobs[0].out)
    saved = {job["launch"] for job in _saved_jobs(out) if "timing.name" in job}
    jobs = [copy(job) for job in jobs]
    if saved == {"per_step"} and all(job.launch == "auto" for job in jobs):
        for job in jobs:
            job.launch = "per_step"
            job.overrides = [*job.overrides, "launch=per_step"]
    if lost := saved - {"auto", *(job.launch for job in jobs)}:
        raise UsageError(
            f"{out} holds another run: it had launch={brief(min(map(str, lost)))}, where this "
            f"command has launch={jobs[0].launch}. Repeat the first command, or name another out"
        )
    return jobs


def with_saved_pairs(jobs: list[Job]) -> list[Job]:
    """Return the jobs with `cluster`'s earlier test of pairs, if the resumed run began with it.

    That was an all-reduce, and it left NVLink between nodes on.
    """
    if not (jobs[0].resume and jobs[0].out):
        return jobs
    saved = [job for job in _saved_jobs(with_home(jobs[0].out)) if _tests_clusters_pairs(job)]
    if not saved or any(f"env.{_NVLINK_BETWEEN_NODES}" in job for job in saved):
        return jobs
    jobs = [copy(job) for job in jobs]
    for job in jobs:
        if _tests_clusters_pairs(job.flat()):
            job.env = {name: job.env[name] for name in job.env if name != _NVLINK_BETWEEN_NODES}
            if all(before.get("operation") == "all_reduce" for before in saved):
                job.operation = "all_reduce"
    return jobs


def _tests_clusters_pairs(job: Flat) -> bool:
    return (job["experiment"], job.get("group")) == ("cluster", "node_pairs")


def require_same_jobs(out: Path, jobs: Sequence[Job], searched: Collection[str]) -> None:
    """Refuse a resumed sweep that lacks one of the saved jobs.

    With a Hydra launcher only the nodes know the points, so the jobs are compared instead.
    """
    loose = [name for key in searched for name in (key.lstrip("+"), f"{key}.name")]
    now = [job.flat() for job in jobs]
    for before in _saved_jobs(out):
        nearest = min(now, key=lambda job: len(_other_axes(before, job, loose)))
        if names := _other_axes(before, nearest, loose):
            raise UsageError(
                f"{out} holds another run: it had {_settings(before, names[:1])}, where this "
                f"command has {_settings(nearest, names[:1])}. Repeat the first command, or name "
                "another out"
            )
    if not any(key.startswith("topology") for key in loose):
        _require_same_topologies(out, jobs)


def _require_same_topologies(out: Path, jobs: Sequence[Job]) -> None:
    """A topology's file may have been edited, which the config does not show."""
    planned = {job.wiring.name for job in jobs if job.wiring}
    if not planned:
        return
    measured = {row["topology"] for row in Table.read(out, samples=False).rows}
    if lost := measured - {None, *planned}:
        raise UsageError(
            f"{out} holds another run: its rows have topology={brief(min(lost))}, where this "
            f"command has topology={','.join(sorted(planned))}. Repeat the first command with "
            "the first files, or name another out"
        )


def require_same_method(out: Path, jobs: Sequence[Job]) -> None:
    """Refuse other timing counts. Rows do not record them, so one curve would mix two methods."""
    rows = Table.read(out, samples=False).rows
    measured = {row["experiment"] for row in rows if row["status"] == "ok"}
    now = [job.flat() for job in jobs]
    for before in _saved_jobs(out) if measured else ():
        if "timing.name" not in before or measured.isdisjoint({before["experiment"], None}):
            continue
        nearest = min(
            now, key=lambda job: (len(_other_axes(before, job)), len(_other_method(before, job)))
        )
        if names := _other_method(before, nearest):
            raise UsageError(
                f"{out} was measured with {_settings(before, names)}, and this command has "
                f"{_settings(nearest, names)}. Resume with the same, or name another out"
            )


def _saved_jobs(out: Path) -> list[Flat]:
    from runner.results import saved, upgrade  # need pandas, which a new run does without

    config = saved.companion(out / files.CONFIG)
    if not config:
        return []
    jobs = [upgrade.upgraded_job(job) for job in saved.jobs_in(config)]
    return [flattened({"experiment": None} | job) for job in jobs]


def _other_axes(before: Flat, now: Flat, loose: Collection[str] = ()) -> list[str]:
    skipped = {*_NOT_IN_ROWS, *_NOT_AXES, *loose}
    return [
        name
        for name, value in before.items()
        if now.get(name) != value and skipped.isdisjoint({name, name.partition(".")[0]})
    ]


def _other_method(before: Flat, now: Flat) -> list[str]:
    return [name for name in _METHOD if before.get(name) != now[name]]


def _settings(job: Flat, names: Sequence[str]) -> str:
    return " ".join(f"{n}={'null' if job.get(n) is None else brief(job[n])}" for n in names)
