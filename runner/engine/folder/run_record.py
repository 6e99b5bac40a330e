"""Open a run's folder, and record how the run was made."""

import dataclasses
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from runner.config import show, users_code
from runner.engine.folder import overwrite, resume
from runner.engine.folder.made_from import MadeFrom
from runner.model.errors import UsageError
from runner.model.job import Job
from runner.model.machine import Machine
from runner.model.paths import with_home
from runner.model.text import decoded
from runner.results import folder as files
from runner.results import recipe, timelines
from runner.results.environment import OF_A_FILE, OF_IMPORTS, ran_users_code
from runner.results.folder import Folder
from runner.schedules.strategy import AUTO, LIBRARY, NCCL


def refuse_unusable_out(job: Job) -> None:
    """Refuse an `out` that holds a run, unless the job resumes or overwrites it."""
    if job.out is None:
        if job.resume:
            raise UsageError("resume=true needs out=FOLDER, the folder of the run to finish")
    elif not (job.resume or job.overwrite):
        files.refuse_if_used(
            with_home(job.out),
            "Delete the folder or name another out=. If that run was cut short, resume=true "
            "finishes it",
        )
    if job.out:
        recipe.refuse_if_in_the_way(with_home(job.out))


def open_folder(job: Job) -> Folder:
    if job.overwrite:
        path = overwrite.folder_of(job)
    else:
        path = with_home(job.out) if job.out else files.new_path(job.experiment, "out=")
    folder = Folder(path)
    try:
        refuse_unusable_out(job)  # again, now that the folder is locked
    except UsageError:
        folder.close()
        raise
    return folder


def machine_facts(machines: Iterable[Machine]) -> dict[str, Any]:
    return combined_node_facts(map(dataclasses.asdict, machines))


def combined_node_facts(facts: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Return the first node's facts, with those of the other nodes under `other_nodes`."""
    first, *others = facts
    return first | {"other_nodes": others} if others else dict(first)


def environment(
    folder: Folder, jobs: Sequence[Job], command: str, facts: dict[str, Any]
) -> dict[str, Any]:
    """Return the content of environment.json. Refuse to resume with other code than before.

    A resumed run keeps the first run's facts, and lists what has changed under `resumed`.
    """
    now = {
        "command": decoded(command),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        **facts,
        **_digests_of_code(jobs),
    }
    if not (folder.path / files.RESULTS).exists():
        return now
    from runner.results import saved

    earlier = saved.companion(folder.path / files.ENVIRONMENT)
    _refuse_changed_code(folder.path, earlier, now)
    _refuse_changed_owner(folder.path, jobs, earlier)
    if not earlier:
        return now
    changed = {name: value for name, value in now.items() if earlier.get(name) != value}
    return now | earlier | {"resumed": [*earlier.get("resumed", []), changed]}


def _digests_of_code(jobs: Sequence[Job]) -> dict[str, Any]:
    """Return digests of users' files and entry points, and of the modules that they import."""
    used = {(key, source) for job in jobs for key, source in job.code.items()}
    digests: dict[str, Any] = {}
    for key, source in sorted(used, key=repr):
        name = key if key == "function" else f"{key}_{source.name}"
        if source.sha256:
            digests[name + OF_A_FILE] = source.sha256
        if modules := source.imported_modules():
            digests[name + OF_IMPORTS] = {module.name: module.digest for module in modules}
    return digests


def _refuse_changed_code(path: Path, earlier: dict[str, Any], now: dict[str, Any]) -> None:
    for name, value in now.items():
        key = name.partition("_")[0]
        if name.endswith(OF_A_FILE) and earlier.get(name, value) != value:
            raise UsageError(
                f"{path} holds results of another {key}, or of the file before an edit. "
                "Name another out"
            )
        if name.endswith(OF_IMPORTS):
            before = earlier.get(name, {})
            for module, digest in value.items():
                if before.get(module, digest) != digest:
                    raise UsageError(
                        f"{path} holds results from before an edit of the module {module}, which "
                        f"the {key} uses. Undo the edit, or name another out"
                    )


def _refuse_changed_owner(path: Path, jobs: Sequence[Job], earlier: dict[str, Any]) -> None:
    """Refuse to mix the rows of a user's ring.py with those of the shipped `ring`, in either order.

    Rows of both have the same ids. Only the user's code leaves digests in environment.json.
    """
    shipped: set[tuple[str, str]] = set()
    hidden: set[tuple[str, str]] = set()
    for job in jobs:
        for key, name in _named_code(job):
            if key in job.hiding:
                hidden.add((key, name))
            elif name in users_code.shipped_names(key):
                shipped.add((key, name))

    for key, name in sorted(shipped):
        if ran_users_code(earlier, key, name):
            raise UsageError(
                f"{path} holds results of your own {key}={name}, and this command runs "
                "busbench's. Repeat the first command, or name another out"
            )
    for key, name in sorted(hidden):
        if not ran_users_code(earlier, key, name) and _has_rows_of(path, key, name):
            raise UsageError(
                f"{path} holds results of busbench's {key}={name}, and this command runs your "
                "own. Repeat the first command, or name another out"
            )


def _named_code(job: Job) -> list[tuple[str, str]]:
    """Return the operation and the strategies that the job's rows may name, each with its key."""
    strategies = [job.strategy["name"]]
    if job.strategy["name"] == AUTO and "strategy" not in job.code:
        strategies = [LIBRARY, NCCL]
    return [("operation", job.operation), *(("strategy", name) for name in strategies)]


def _has_rows_of(path: Path, column: str, name: str) -> bool:
    return any(row[column] == name for row in resume.Table.read(path, samples=False).rows)


def write(
    folder: Folder, jobs: Sequence[Job], environment: dict[str, Any], inputs: MadeFrom
) -> None:
    """Write all that says how the run was made, as a run does before it measures."""
    folder.write_environment(environment | {"finished": False})
    files.replace(folder.path / files.CONFIG, show.resolved(jobs).encode(errors="replace"))
    recipe.write(folder.path, inputs.recipe, inputs.copies)
    timelines.write(folder.path, timelines.of_traces(job.traced for job in jobs if job.traced))
