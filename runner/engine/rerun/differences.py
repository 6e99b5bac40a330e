"""Say how a rerun's config and environment differ from the first run's."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from runner.engine.folder.made_from import WHERE_RESULTS_GO
from runner.engine.measure.progress import Observer
from runner.engine.measure.request import Request
from runner.model.errors import brief
from runner.model.job import Job, flattened
from runner.results import folder as files
from runner.results.environment import (
    ABSENT,
    OF_A_FILE,
    OF_IMPORTS,
    Change,
    changed_facts,
    flattened_facts,
)

_MOST_LINES = 20


def announce(request: Request, environment: Mapping[str, Any], observer: Observer) -> None:
    """`environment` is what the new environment.json holds. Only a rerun has anything to say."""
    if request.repeated is None:
        return
    composition = request.composition
    command_line = composition.command_line
    typed = {*command_line.settings, *command_line.deleted} - composition.named.first_run.inherited
    for line in _of_config(request.repeated, composition.jobs, typed):
        observer.message(line)
    for line in _of_environment(request.repeated, environment):
        observer.message(line)


def _of_config(folder: Path, jobs: Sequence[Job], typed: Collection[str]) -> list[str]:
    """Name the settings that changed without an override, as a new release's defaults can."""
    from runner.results import saved, upgrade  # need pandas, which other runs do without

    saved_jobs = saved.jobs_in(saved.companion(folder / files.CONFIG))
    before = _values(flattened(upgrade.upgraded_job(job)) for job in saved_jobs)
    after = _values(job.flat() for job in jobs)
    skipped = {*WHERE_RESULTS_GO, "function", "figures", "expect"}
    skipped |= {key.partition(".")[0] for key in typed}
    if "sweep" in skipped:
        skipped.add("sizes")
    changes = [
        Change(key, " / ".join(sorted(before[key])), " / ".join(sorted(after[key])))
        for key in before
        if key in after and not after[key] <= before[key] and key.partition(".")[0] not in skipped
    ]
    return list(_listed("the config differs from the first run's:", changes))


def _of_environment(folder: Path, environment: Mapping[str, Any]) -> list[str]:
    from runner.results import saved, upgrade

    before = upgrade.upgraded_environment(saved.companion(folder / files.ENVIRONMENT))
    if not before:
        return ["the first run's environment was not saved"]
    changes = [
        change
        for change in changed_facts(_facts(before), _facts(environment))
        if not (_is_of_code_or_a_node(change) and ABSENT in (change.before, change.after))
    ]
    if not changes:
        return ["the environment is the same as the first run's"]
    changes.sort(key=lambda change: ABSENT in (change.before, change.after))
    return list(_listed("the environment differs from the first run's:", changes))


def _facts(environment: Mapping[str, Any]) -> dict[str, str]:
    nodes = 1 + len(environment.get("other_nodes") or ())
    return {"nodes": str(nodes), **dict(flattened_facts(environment))}


def _is_of_code_or_a_node(change: Change) -> bool:
    """Code or a node that only one of the runs has would fill the list with its facts."""
    return change.what.partition(".")[0].endswith((OF_A_FILE, OF_IMPORTS, "other_nodes"))


def _values(jobs: Iterable[Mapping[str, Any]]) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    for job in jobs:
        for key, value in job.items():
            values.setdefault(key, set()).add("null" if value is None else str(value))
    return values


def _short(value: str) -> str:
    is_a_hash = re.fullmatch(r"[0-9a-f]{64}", value)
    return value[:12] if is_a_hash else brief(value)


def _listed(heading: str, changes: Sequence[Change]) -> Iterator[str]:
    if changes:
        yield heading
    for what, before, after in changes[:_MOST_LINES]:
        yield f"  {what}: {_short(before)} → {_short(after)}"
    if len(changes) > _MOST_LINES:
        yield f"  and {len(changes) - _MOST_LINES:,} more, which the comparison's page lists"
