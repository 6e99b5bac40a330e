"""Under a Hydra launcher each job writes a folder. Merge those into the sweep's one table."""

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
from runner.results import nccl_setups
from runner.results.folder import Folder

_UNMERGED = Path("jobs", "unmerged")
_RECORD = "job.json"


@dataclass
class JobRecord:
    """What a job reports about itself. It is first saved when the job's turn on a node begins."""

    number: int
    overrides: list[str]
    label: str  # the job's number, and the overrides that tell it from the other jobs
    host: str
    planned: list[Row] = field(default_factory=list)  # a row that is missing at the end has failed
    kept: dict[str, Row] = field(default_factory=dict)  # resumed rows, by `saved_row_digest`
    headline: str | None = None
    unused: list[str] = field(default_factory=list)  # typed keys that apply to nothing in the job
    machine: dict[str, Any] = field(default_factory=dict)
    failed_points: list[str] = field(default_factory=list)  # a line for each of the first few
    failure: str | None = None
    ended: bool = False

    @classmethod
    def for_new_job(
        cls, number: int, overrides: Sequence[str], swept: Collection[str], host: str = ""
    ) -> "JobRecord":
        label = f"job {number}"
        if telling := [text.lstrip("+") for text in overrides if text.partition("=")[0] in swept]:
            label += f" ({' '.join(telling)})"
        return cls(number=number, overrides=list(overrides), label=label, host=host)

    def save(self, path: Path) -> None:
        with suppress(FileNotFoundError):  # a cancelled job may outlive its merged folder
            files.replace(path / _RECORD, json.dumps(dataclasses.asdict(self)).encode())

    @classmethod
    def read(cls, path: Path) -> "JobRecord | None":
        if not (path / _RECORD).exists():
            return None
        return cls(**json.loads((path / _RECORD).read_text()))


def job_folder(out: Path, overrides: Sequence[str]) -> Path:
    """Return a job's folder. Its name follows from the overrides, so a rerun finds its rows."""
    return out / _UNMERGED / hashlib.sha256(repr(list(overrides)).encode()).hexdigest()[:16]


def job_folders(out: Path) -> list[Path]:
    return sorted((out / _UNMERGED).glob("*/"))


def finished_or_crashed(out: Path, jobs: Sequence[list[str]]) -> list[list[str]]:
    """Return the jobs not to resubmit after joblib drops a batch, each as its overrides.

    These are the finished jobs and the one that crashed. Jobs take turns, so the one that crashed
    is the earliest that did not end. The next job may have begun just as it died.
    """
    records = [(job, JobRecord.read(job_folder(out, job))) for job in jobs]
    finished = [job for job, record in records if record and record.ended]
    cut_short = [job for job, record in records if record and not record.ended]
    if not cut_short:
        return finished
    crashed = min(cut_short, key=lambda job: (job_folder(out, job) / _RECORD).stat().st_mtime_ns)
    return [*finished, crashed]


def row_for_operation(operation: str) -> Row:
    """Return the row that stands for a job whose config is not yet validated."""
    known = {"schema_version": SCHEMA_VERSION, "source": "busbench", "operation": operation}
    return dict.fromkeys(COLUMNS) | known


def row_for_job(job: Job) -> Row:
    """Return the row that stands for a job whose points are not yet known."""
    row = row_for_operation(job.operation)
    row |= {"experiment": job.experiment, "ranks": job.gpus, "variant": job.variant}
    if job.operation in (*COLLECTIVES, BARRIER.name) and "operation" not in job.code:
        row["strategy"] = job.strategy["name"]
    return row | axes.tag_cells(job.tags)


def saved_row_digest(row: Row) -> str:
    """Return a name for a saved row, which may lack a point id."""
    return hashlib.sha256(repr(row).encode()).hexdigest()[:16]


def merge_leftovers(folder: Folder) -> None:
    """Collect the rows of jobs that outlived the command that launched them."""
    for path in job_folders(folder.path):
        Folder(path).close()  # refuses while that job is still measuring
    merge(folder)


def merge(folder: Folder, failure: str | None = None) -> list[JobRecord]:
    """Move all jobs' rows, samples and logs into `folder`, in the jobs' order.

    A missing point becomes an `error` row if its job failed. A job that did not reach its end has
    failed for the reason `failure`. Without that reason, the job counts as interrupted.
    """
    found = [
        (record, path) for path in job_folders(folder.path) if (record := JobRecord.read(path))
    ]
    if not found:
        return []
    found.sort(key=lambda pair: pair[0].number)
    saved = resume.Table.read(folder.path)
    new_rows: dict[str, Row] = {}  # by point id
    new_samples: list[Row] = []
    resumed: dict[str, Row] = {}
    errors: list[Row] = []
    for record, path in found:
        resumed |= record.kept
        table = resume.Table.read(path)
        fresh = {row["point"]: row for row in table.rows if row["point"] not in new_rows}
        new_rows |= fresh
        new_samples += [sample for sample in table.samples if sample["point"] in fresh]
        errors += _error_rows(record, failure)
        nccl_setups.add(folder.path, nccl_setups.read(path).values())
        if (path / files.LOG).exists():
            with open(folder.path / files.LOG, "ab") as log:
                log.write((path / files.LOG).read_bytes())

    # The jobs have filled in the axes and ids that an older table lacks.
    old_rows = [resumed.get(saved_row_digest(row), row) for row in saved.rows]
    done = {
        row["point"] for row in old_rows if row["point"] and row["status"] not in resume.RETRIED
    }
    errors = [row for row in errors if row["point"] not in new_rows and row["point"] not in done]
    replaced = {*new_rows, *(row["point"] for row in errors if row["point"])}
    old_rows = [
        row for row in old_rows if row["point"] not in replaced and not resume.stands_for_a_job(row)
    ]
    old_samples = [sample for sample in saved.samples if sample["point"] not in replaced]
    resume.rewrite(folder, [*old_rows, *new_rows.values(), *errors], [*old_samples, *new_samples])
    shutil.rmtree(folder.path / _UNMERGED, ignore_errors=True)
    return [record for record, _ in found]


def _error_rows(record: JobRecord, failure_if_cut_short: str | None) -> list[Row]:
    """Return an `error` row for each planned point of a job that failed."""
    reason = record.failure
    if not reason and not record.ended:
        reason = failure_if_cut_short
    if not reason:
        return []
    error = {"status": "error", "reason": f"{record.label} failed: {reason}"}
    node = record.host or None  # a job that never began has none
    return [
        row | error | {"measured_on": None if row["host_names"] else node} for row in record.planned
    ]
