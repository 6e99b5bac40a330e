"""Give a collective's job the topology that `topology=` names."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from runner.config import topologies
from runner.config.grammar import Text
from runner.config.named_files import Reference
from runner.config.overrides import CommandLine
from runner.config.topologies import KEY
from runner.model import groups
from runner.model.collectives import COLLECTIVES
from runner.model.errors import UsageError, brief
from runner.model.job import Job
from runner.model.topology import Topology


def attach(job: Job, command_line: CommandLine) -> None:
    if job.topology is None:
        for name in job.topology_params:
            raise UsageError(f"{KEY}.{brief(name)} needs a family, such as {KEY}=ring_8")
        return
    if job.operation not in COLLECTIVES or "operation" in job.code:
        return
    job.wiring = _topology_of(job, command_line)
    if job.group == groups.ALL and job.gpus not in (None, job.wiring.gpus):
        raise UsageError(
            f"gpus={job.gpus} was asked for, and the topology {job.wiring.name} has "
            f"{job.wiring.gpus} GPUs. Give gpus={job.wiring.gpus}, or another topology"
        )


def _topology_of(job: Job, command_line: CommandLine) -> Topology:
    size = job.group_size if job.group in groups.SIZED else job.gpus
    if isinstance(job.topology, dict):
        return topologies.written_inline(job.topology, job.topology_params, size)
    if isinstance(job.topology, list):
        raise UsageError(
            f"{KEY} takes one name or file, and no list. A sweep is written {KEY}=dgx1,ring_8, or "
            "under sweeper.params in a preset"
        )
    text = str(job.topology)
    search = partial(topologies.file_named, text, command_line.folders)
    path = command_line.named.find(Reference(KEY, text), search)
    return topologies.topology_at(path, text, job.topology_params, size)


def beside_the_preset(value: Any, preset: Path, command_line: CommandLine) -> Any:
    """Return a preset's value of `topology`, with the paths of the files that lie beside it."""
    if isinstance(value, Text):
        values = command_line.values(KEY, value)
        return Text.from_values(*(beside_the_preset(each, preset, command_line) for each in values))
    if not isinstance(value, str) or KEY in command_line.settings:
        return value

    def search() -> Path | None:
        found = topologies.file_named(value, command_line.folders, beside=preset.parent)
        return None if found == topologies.file_named(value, command_line.folders) else found

    path = command_line.named.find(Reference(KEY, value, named_in=preset), search)
    return str(path) if path else value


def require_a_collective(jobs: Sequence[Job]) -> None:
    """In a run of several operations, only the collectives get the topology."""
    with_key = [job for job in jobs if job.topology is not None]
    if with_key and not any(job.wiring for job in with_key):
        raise UsageError(
            f"{KEY}= applies to collectives such as operation=all_gather, and not to "
            f"{with_key[0].operation}. Leave it out"
        )
