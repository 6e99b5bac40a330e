"""Give a replay's job the trace that `trace=` names."""

from functools import lru_cache
from pathlib import Path

from runner.config.overrides import CommandLine
from runner.model.errors import UsageError
from runner.model.job import Job, keys
from runner.model.trace import REPLAY, Trace
from runner.results import kept_traces

_DECIDED_BY_THE_TRACE = ("dtype", "group", "group_size", "skew", "matrix")


def attach(job: Job, typed: CommandLine) -> None:
    if job.trace is None or job.operation != REPLAY or "operation" in job.code:
        return
    given = [key for key in _DECIDED_BY_THE_TRACE if getattr(job, key) != keys()[key].default]
    given += [key for key in typed.settings if key.partition(".")[0] == "sweep"]
    if given:
        raise UsageError(f"{given[0]} does not apply to a replay: the trace decides that")
    path = typed.named.path("trace", job.trace)
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    modified = tuple((file, file.stat().st_mtime_ns) for file in files if file.is_file())
    job.traced = _read(path, modified)


@lru_cache(maxsize=16)
def _read(path: Path, modified: object) -> Trace:
    """Read a trace once for all jobs. `modified` makes the cache miss after a file has changed."""
    from runner.results import traces  # needs NumPy

    if path.name.endswith(kept_traces.SUFFIX):
        return kept_traces.read(path)
    return traces.of_one_job(path)
