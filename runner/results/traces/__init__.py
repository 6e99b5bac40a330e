"""Read a training job's profiler traces or Flight Recorder dumps, as a stream."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from runner.model.collectives import COLLECTIVES
from runner.model.columns import SCHEMA_VERSION, TRACED, Row, rates
from runner.model.errors import InputWarning, UsageError, brief
from runner.model.groups import ALL
from runner.model.text import decoded
from runner.model.trace import Trace, Traced
from runner.results import importers
from runner.results.traces import files, flight_recorder, profiler
from runner.results.traces.calls import RankTrace
from runner.results.traces.summary import summarise

_READERS = {files.PROFILER: profiler.read, files.FLIGHT_RECORDER: flight_recorder.read}
_UNTIMED = "the trace has no time for it"


def is_trace(path: Path) -> bool:
    return files.kind(path) is not None


def refuse_if_pickled(path: Path) -> None:
    if files.is_pickle(path):
        raise UsageError(
            f"{path} is a pickle, which could run code and so is not opened. If it is a Flight "
            "Recorder dump that you trust, convert it: "
            "json.dump(pickle.load(open(FILE, 'rb')), open(FILE + '.json', 'w'))"
        )


def jobs(paths: Iterable[Path]) -> list[list[Path]]:
    """Traces of one kind in one folder are one job's. Profiler traces come first."""
    found = defaultdict(list)
    for path in paths:
        found[files.kind(path) != files.PROFILER, path.parent].append(path)
    return [found[key] for key in sorted(found)]


def read(paths: Sequence[Path], ranks: int | None, warn: Callable[[str], None]) -> Trace:
    """One job's files. `ranks` is its count, for files that do not give it."""
    traces = sorted((_READERS[str(files.kind(path))](path) for path in paths), key=_rank)
    if unnamed := [trace.path for trace in traces if trace.rank is None and paths[1:]]:
        raise UsageError(f"{unnamed[0]} does not say which rank's it is; end its name in the rank")
    if len(worlds := {trace.world: trace.path for trace in traces if trace.world}) > 1:
        (one, path), (other, other_path), *_ = worlds.items()
        raise UsageError(
            f"{path} is of a job of {one} ranks, and {other_path} of {other}. "
            "Keep each job's traces in a folder of their own"
        )
    if ranks and worlds and ranks not in worlds:
        warn(f"the rank count given had no effect on {paths[0]}, which has its own")
    stem = paths[0].resolve().parent.name if paths[1:] else paths[0].name.partition(".")[0]
    return summarise(brief(decoded(stem), 50), traces, ranks, warn)


def of_one_job(path: Path) -> Trace:
    """From a file or a folder that the user names."""
    if not os.path.exists(path):
        raise UsageError(f"there is no trace {brief(path, 200)}")
    listed = importers.files(path) if path.is_dir() else [path]
    if not (found := jobs(filter(is_trace, listed))):
        for each in listed[:1]:
            refuse_if_pickled(each)
        raise UsageError(f"{path} holds no trace of torch.profiler and no Flight Recorder dump")
    first, *others = found
    if others := [job for job in others if files.kind(job[0]) == files.kind(first[0])]:
        raise UsageError(
            f"{path} holds several jobs' traces. Name one folder, such as {first[0].parent} "
            f"or {others[0][0].parent}"
        )
    return read(first, None, lambda text: warnings.warn(text, InputWarning, stacklevel=1))


def rows(trace: Trace) -> Iterator[Row]:
    for traced in trace.collectives:
        group, on_cpu = traced.group, traced.backend == "gloo"
        row = {"schema_version": SCHEMA_VERSION, "experiment": "import", "source": TRACED}
        row |= {"operation": traced.operation, "strategy": "library", "dtype": traced.dtype}
        row |= {"backend": traced.backend, "timing": "in_job", "ranks": group.size}
        row |= {"placement": "cpu" if on_cpu else "dedicated", "reason": traced.remark}
        row |= {"hardware": None if on_cpu else trace.gpu}
        row |= {"group": None if group.kind == ALL else group.kind}
        row |= dict.fromkeys(("requested_bytes", "size_bytes"), traced.nbytes or None)
        yield row | trace.columns(traced) | _measures(traced)


def _measures(traced: Traced) -> Row:
    if not (times := traced.times):
        reason = "; ".join(filter(None, [_UNTIMED, traced.remark]))
        return {"status": "unsupported", "reason": reason}
    row: Row = {"status": "ok", "time_s": times.median, "samples": times.samples}
    row |= {"time_min_s": times.least, "time_p25_s": times.p25}
    row |= {"time_p75_s": times.p75, "time_max_s": times.most}
    if collective := COLLECTIVES.get(traced.operation):
        row |= rates(times.median, traced.nbytes, collective.bus_factor(traced.group.size))
    return row


def _rank(trace: RankTrace) -> int:
    return trace.rank or 0
