"""Open a run's folder, and record how the run was made."""

import dataclasses
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from runner.config import show
from runner.model.errors import UsageError
from runner.model.job import Job
from runner.model.machine import Machine
from runner.model.text import decoded
from runner.results import folder as files
from runner.results.folder import Folder

# The names of digests in environment.json end in these, as in `strategy_star_sha256`.
_FILE = "_sha256"
_IMPORTS = "_imports"


def refuse_unusable_out(job: Job) -> None:
    """Refuse an `out` that holds a run, unless the job resumes it. A resume needs an `out`."""
    if job.out is None:
        if job.resume:
            raise UsageError("resume=true needs out=FOLDER, the folder of the run to finish")
    elif not job.resume:
        files.refuse_if_used(
            Path(job.out).expanduser(), "Add resume=true to finish that run, or name another out"
        )


def open_folder(job: Job) -> Folder:
    path = Path(job.out).expanduser() if job.out else files.new_path(job.experiment, "out=")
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
            digests[name + _FILE] = source.sha256
        if modules := source.imported_modules():
            digests[name + _IMPORTS] = modules
    return digests


def _refuse_changed_code(path: Path, earlier: dict[str, Any], now: dict[str, Any]) -> None:
    for name, value in now.items():
        key = name.partition("_")[0]
        if name.endswith(_FILE) and earlier.get(name, value) != value:
            raise UsageError(
                f"{path} holds results of another {key}, or of the file before an edit. "
                "Name another out"
            )
        if name.endswith(_IMPORTS):
            before = earlier.get(name, {})
            for module, digest in value.items():
                if before.get(module, digest) != digest:
                    raise UsageError(
                        f"{path} holds results from before an edit of the module {module}, which "
                        f"the {key} uses. Undo the edit, or name another out"
                    )


def write(folder: Folder, jobs: Sequence[Job], environment: dict[str, Any]) -> None:
    """Write environment.json and config.yaml, as a run does before it measures."""
    folder.write_environment(environment | {"finished": False})
    files.replace(folder.path / files.CONFIG, show.resolved(jobs).encode(errors="replace"))
