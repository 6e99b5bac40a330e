"""A run's folder: open or resume it, and record how the run was made."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from runner.cli.planning import Plan
from runner.config.schema import Config
from runner.errors import UsageError, brief
from runner.harness.placement import Seat
from runner.results import folder as files
from runner.results.columns import AXES, Row
from runner.results.folder import Folder, cell

_RETRIED = ("error", "timeout")


def check_out(job: Config) -> None:
    """Refuse a bad `out` before any time is spent."""
    if job.out is None:
        if job.resume:
            raise UsageError("resume=true needs out=FOLDER, the folder of the run to finish")
    elif not job.resume:
        files.refuse_if_used(
            Path(job.out).expanduser(), "Add resume=true to finish that run, or name another out"
        )


def begin(
    folder: Folder, plan: Plan, jobs: Sequence[Config], seats: Sequence[Seat], command: str
) -> dict[str, Row]:
    """Write the folder's first files. Returns the rows that are already there, by point."""
    check_out(jobs[0])  # again, now that the folder is locked
    now = datetime.now(UTC).isoformat(timespec="seconds")
    machines = list({seat.node: dataclasses.asdict(seat.machine) for seat in seats}.values())
    environment = {"command": command, "started": now, **machines[0]}
    if len(machines) > 1:
        environment["other_nodes"] = machines[1:]
    if function := jobs[0].function:
        environment["function_sha256"] = hashlib.sha256(Path(function).read_bytes()).hexdigest()
    kept: list[Row] = []
    if (folder.path / files.RESULTS).exists():
        kept, earlier = _resume(folder, plan, environment.get("function_sha256"))
        if earlier:
            changed = {
                name: value for name, value in environment.items() if earlier.get(name) != value
            }
            environment = earlier | {"resumed": [*earlier.get("resumed", []), changed]}
    else:
        folder.start()
    folder.write_environment(environment)
    files.replace(folder.path / files.CONFIG, resolved(jobs).encode(errors="replace"))
    return {row["point"]: row for row in kept}


def resolved(jobs: Sequence[Config]) -> str:
    """The config as YAML. For a sweep: what all jobs share, then what differs under `jobs`."""
    plain = json.loads(json.dumps([dataclasses.asdict(job) for job in jobs]))  # no YAML aliases
    content: dict[str, Any] = {
        k: v for k, v in plain[0].items() if all(job[k] == v for job in plain)
    }
    if len(jobs) > 1:
        content["jobs"] = [{k: v for k, v in job.items() if k not in content} for job in plain]
        figures = {json.dumps(figure): None for job in plain for figure in job["figures"]}
        content["figures"] = [json.loads(figure) for figure in figures]
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _resume(folder: Folder, plan: Plan, function: object) -> tuple[list[Row], dict[str, Any]]:
    from runner.results import saved

    earlier = saved.load([folder.path / files.RESULTS])
    (environment,) = earlier.environments.values()
    if environment.get("function_sha256", function) != function:
        raise UsageError(
            f"{folder.path} holds results of another function, or of the file before an edit. "
            "Name another out"
        )
    rows = saved.to_rows(earlier.table)
    planned = {
        tuple(cell(getattr(point, axis, None)) for axis in AXES) for point in plan.points.values()
    }
    for row in rows:
        curve = tuple(cell(row[axis]) for axis in AXES)
        if curve not in planned:
            nearest = max(planned, key=lambda other: sum(map(str.__eq__, curve, other)))
            axis, was, now = next(
                item for item in zip(AXES, curve, nearest, strict=True) if item[1] != item[2]
            )
            raise UsageError(
                f"{folder.path} holds another run: its rows have {axis}={brief(was)}, where this "
                f"command has {axis}={brief(now)}. Repeat the first command, or name another out"
            )
    kept = [row for row in rows if row["status"] not in _RETRIED or row["point"] not in plan.points]
    samples = earlier.samples[earlier.samples["point"].isin([row["point"] for row in kept])]
    before = (folder.path / files.RESULTS).read_bytes()
    if before != files.table_bytes(kept):  # failed rows to retry, or a user's own columns
        names = (folder.path / f"results.before-resume-{number}.csv" for number in count(1))
        shutil.copyfile(
            folder.path / files.RESULTS, next(name for name in names if not name.exists())
        )
    folder.start(kept, saved.to_rows(samples))
    return kept, environment
