"""Merge the folders that launched jobs wrote into the sweep's one table."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.engine.folder import resume
from runner.model import axes
from runner.model.collectives import BARRIER, COLLECTIVES
from runner.model.columns import COLUMNS, SCHEMA_VERSION, Row
from runner.model.job import Job
from runner.results import folder as files
from runner.results.folder import Folder

_UNMERGED, _RECORD = Path("jobs", "unmerged"), "job.json"


@dataclass
class JobRecord:
    """What a launched job says about itself, from when it has the machine."""

    number: int
    overrides: list[str]
    label: str  # its number, and the overrides that tell it from the other jobs
    host: str
    planned: list[Row] = field(default_factory=list)  # those still missing at the end have failed
    kept: dict[str, Row] = field(default_factory=dict)  # saved rows with all axes, by `identity`
    headline: str | None = None
    unused: list[str] = field(default_factory=list)
    machine: dict[str, Any] = field(default_factory=dict)
    failed_points: list[str] = field(default_factory=list)  # the first few, described
    failure: str | None = None
    ended: bool = False

    @classmethod
    def of(
        cls, number: int, overrides: Sequence[str], swept: Collection[str], host: str = ""
    ) -> "JobRecord":
        own = [text.lstrip("+") for text in overrides if text.partition("=")[0] in swept]
        return cls(
            number, list(overrides), f"job {number}" + (f" ({' '.join(own)})" if own else ""), host
        )

    def save(self, path: Path) -> None:
        with suppress(FileNotFoundError):  # a cancelled job may outlive its merged folder
            files.replace(path / _RECORD, json.dumps(dataclasses.asdict(self)).encode())

    @classmethod
    def read(cls, path: Path) -> "JobRecord | None":
        return (
            cls(**json.loads((path / _RECORD).read_text())) if (path / _RECORD).exists() else None
        )


def job_folder(out: Path, overrides: Sequence[str]) -> Path:
    """Named by the overrides, so that the same job always finds its own rows."""
    return out / _UNMERGED / hashlib.sha256(repr(list(overrides)).encode()).hexdigest()[:16]


def job_folders(out: Path) -> list[Path]:
    return sorted((out / _UNMERGED).glob("*/"))


def had_their_turn(out: Path, jobs: Sequence[list[str]]) -> list[list[str]]:
    """After one job died and took the others with it: that one, and those that had ended.

    Jobs take turns, so it is the first that did not end. The next may have begun as it died.
    """
    records = [(job, JobRecord.read(job_folder(out, job))) for job in jobs]
    cut_short = [job for job, record in records if record and not record.ended]
    cut_short.sort(key=lambda job: (job_folder(out, job) / _RECORD).stat().st_mtime_ns)
    return [job for job, record in records if record and record.ended] + cut_short[:1]


def row_for(job: Job | str) -> Row:
    """Stands for a job whose points are not known. Without a job, its operation."""
    row = dict.fromkeys(COLUMNS) | {"schema_version": SCHEMA_VERSION, "source": "busbench"}
    if isinstance(job, str):
        return row | {"operation": job}
    collective = job.operation in (*COLLECTIVES, BARRIER.name)
    row |= {"experiment": job.experiment, "operation": job.operation, "ranks": job.gpus}
    row |= {"strategy": job.strategy["name"] if collective else None, "variant": job.variant}
    return row | axes.tag_cells(job.tags)


def identity(row: Row) -> str:
    """Of a saved row, which may lack an id."""
    return hashlib.sha256(repr(row).encode()).hexdigest()[:16]


def merge_leftovers(folder: Folder) -> None:
    """Collect the rows of jobs that outlived the command that launched them."""
    for path in job_folders(folder.path):
        Folder(path).close()  # refuses while that job is still measuring
    merge(folder)


def merge(folder: Folder, failure: str | None = None) -> list[JobRecord]:
    """Move all jobs' rows, samples and logs into `folder`, in the jobs' order.

    A point that is missing becomes an `error` row if its job failed. `failure` is the reason for
    jobs that did not end by themselves; without it they count as interrupted.
    """
    found = [
        (record, path) for path in job_folders(folder.path) if (record := JobRecord.read(path))
    ]
    if not found:
        return []
    found.sort(key=lambda pair: pair[0].number)
    saved = resume.Table.read(folder.path)
    rows: dict[str, Row] = {}
    completed: dict[str, Row] = {}
    samples: list[Row] = []
    failed: list[Row] = []
    for record, path in found:
        completed |= record.kept
        own = resume.Table.read(path)
        fresh = {row["point"]: row for row in own.rows if row["point"] not in rows}
        rows |= fresh
        samples += [sample for sample in own.samples if sample["point"] in fresh]
        if reason := record.failure or (None if record.ended else failure):
            failed += [
                row | {"status": "error", "reason": f"{record.label} failed: {reason}"}
                for row in record.planned
            ]
        if (path / files.LOG).exists():
            with open(folder.path / files.LOG, "ab") as log:
                log.write((path / files.LOG).read_bytes())
    saved.rows = [completed.get(identity(row), row) for row in saved.rows]
    done = {
        row["point"] for row in saved.rows if row["point"] and row["status"] not in resume.RETRIED
    }
    failed = [row for row in failed if row["point"] not in rows and row["point"] not in done]
    again = {*rows, *(row["point"] for row in failed if row["point"])}
    kept = [
        row for row in saved.rows if row["point"] not in again and not resume.stands_for_a_job(row)
    ]
    earlier = [sample for sample in saved.samples if sample["point"] not in again]
    resume.rewrite(folder, [*kept, *rows.values(), *failed], [*earlier, *samples])
    shutil.rmtree(folder.path / _UNMERGED, ignore_errors=True)
    return [record for record, _ in found]
