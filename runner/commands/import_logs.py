"""The `import` command: turn other tools' logs into a result folder."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import yaml

from runner.commands.new_folder import NewFolder
from runner.model import axes, network
from runner.model.collectives import COLLECTIVES
from runner.model.columns import COLUMNS, Row, exit_code
from runner.model.errors import UsageError, brief, choose
from runner.model.hang import JobState
from runner.model.nccl_setup import NcclSetup
from runner.model.sizes import parse_sizes
from runner.model.trace import Trace
from runner.results import folder as files
from runner.results import importers, nccl_setups, timelines, traces
from runner.results.importers.log import Log
from runner.results.importers.messages import Messages
from runner.results.importers.nccl_lines import BareLogs
from runner.results.importers.path_pattern import Labels, PathPattern

_OPERATIONS = (*(name for name, own in COLLECTIVES.items() if not own.uneven), "hypercube")
_WITHOUT_EFFECT = {
    "operation": "--operation had no effect: these logs show their collectives",
    "size": "--size had no effect: these logs print their sizes",
    "ranks": "the rank count given had no effect: it fits no log that lacks its own",
    "hosts": "{host} had no effect: these logs name their hosts",
    "nodes": "--nodes had no effect: these logs show their node counts",
    "gpu": "--gpu had no effect: these logs name their GPUs, or measure none",
    "network": f"{network.WITHOUT_EFFECT}; see --nodes",
    "host_link": "--host-link had no effect: no log has copies between the host and one GPU",
}


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    operation: str | None = None
    size: object = None
    ranks: int | None = None
    nodes: int | None = None
    gpu: str | None = None
    host_link: float | None = None  # in GB/s
    network: str | None = None
    tags: Mapping[str, object] = field(default_factory=dict)
    pattern: str | None = None
    expect: Sequence[Any] | None = None  # rules, which stay with the folder

    def as_arguments(self) -> list[str]:
        names = ("operation", "size", "ranks", "nodes", "gpu", "host_link", "network", "pattern")
        named = {name.replace("_", "-"): getattr(self, name) for name in names}
        return [
            *(f"--{name}={value}" for name, value in named.items() if value),
            *(f"--tag={name}={value}" for name, value in self.tags.items()),
        ]


@dataclass(frozen=True)
class Imported:
    folder: Path
    statuses: Counter[str]
    logs: int
    is_judged: bool  # even without a report
    exit_code: int


def import_logs(
    paths: Sequence[Path],
    out: Path | None,
    options: ImportOptions,
    warn: Callable[[str], None],
) -> Imported:
    reading = _Reading(options)
    advice = "Name another --out; report, compare and diagnose take several folders"
    folder = NewFolder(out, "import", advice)
    try:
        for path, named in dict(_files(paths)).items():
            reading.add(path, named)
        reading.add_traces()
        reading.add_bare_logs()
        reading.finish()
    finally:
        for message in reading.messages:
            warn(message)
    command = f"python -m runner import {shlex.join([*map(str, paths), *options.as_arguments()])}"
    environment = {"command": command, "logs": reading.logs}
    if reading.dumped_jobs:
        environment[files.DUMPED_JOBS] = msgspec.to_builtins(reading.dumped_jobs)
    with folder.written(reading.rows, [*COLUMNS, *reading.tag_columns], environment) as written:
        nccl_setups.add(written, reading.nccl_setups)
        timelines.write(written, timelines.of_traces(reading.jobs))
        if options.expect:
            config = yaml.safe_dump({"expect": options.expect}, sort_keys=False)
            files.replace(written / files.CONFIG, config.encode())
    statuses = [row["status"] for row in reading.rows]
    needs_no_time = bool(reading.traces or reading.bare_logs)
    has_a_hang = any(job.hung for job in reading.dumped_jobs)
    return Imported(
        folder=written,
        statuses=Counter(statuses),
        logs=len(reading.logs),
        is_judged=bool(options.expect) or has_a_hang,
        exit_code=1 if has_a_hang else exit_code(statuses, traced=needs_no_time),
    )


class _Reading:
    """The logs read so far, with the user's options checked and applied."""

    def __init__(self, options: ImportOptions) -> None:
        self.ranks = _count("--ranks", options.ranks)
        self.nodes = _count("--nodes", options.nodes)
        self.gpu = None if options.gpu is None else axes.tag_text("--gpu", options.gpu)
        self.host_link = options.host_link
        if self.host_link is not None and not 0 < self.host_link < 1e4:
            raise UsageError("--host-link takes the link's rate in GB/s, such as 15.8")
        self.network = None if options.network is None else network.checked_text(options.network)
        if self.network and options.expect:
            raise UsageError(network.NOT_WITH_RULES)
        self.operation = None
        if options.operation:
            name = options.operation.removesuffix("_perf")
            self.operation = choose("operation", name, _OPERATIONS)
        self.size = parse_sizes(options.size, key="--size")[0] if options.size else None
        self.tags = {name: _tag(name, value) for name, value in options.tags.items()}
        self.pattern = None if options.pattern is None else PathPattern(options.pattern)
        fields = self.pattern.names if self.pattern else []
        if twice := [n for n in fields if n in self.tags or (n == "ranks" and self.ranks)]:
            raise UsageError(f"{twice[0]} is given both by an option and by --pattern")
        names = [*self.tags, *(self.pattern.tags if self.pattern else ())]
        self.tag_columns = [f"tag_{name}" for name in names]
        given = {
            "operation": self.operation,
            "size": self.size,
            "ranks": self.ranks or "ranks" in fields,
            "hosts": "host" in fields,
            "nodes": self.nodes,
            "gpu": self.gpu,
            "host_link": self.host_link,
            "network": self.network,
        }
        self.unused = [name for name, value in given.items() if value]  # until a log uses it
        self.messages = Messages()
        self.matched = False  # whether the pattern has fitted any path
        self.rows: list[Row] = []
        self.logs: list[dict[str, Any]] = []
        self.traces: list[Path] = []
        self.dumped_jobs: list[JobState] = []
        self.jobs: list[Trace] = []
        self.skipped: list[Path] = []
        self.nccl_setups: list[NcclSetup] = []
        self.bare_logs = BareLogs()

    def add(self, path: Path, named: bool) -> None:
        if traces.is_trace(path):
            self.traces.append(path)
            return
        labels = self._labels(path)
        ranks = labels.ranks or self.ranks
        log = Log(
            path,
            operation=self.operation,
            size=self.size,
            ranks=ranks,
            hosts=labels.hosts,
            nodes=self.nodes,
            gpu=self.gpu,
            messages=self.messages,
        )
        tags = axes.tag_cells(self.tags | labels.tags)
        before = len(self.rows)
        self.rows.extend(row | tags for row in importers.read(log))
        self.nccl_setups += log.nccl_setups
        if len(self.rows) == before and not labels.hosts and self.bare_logs.take(log):
            self.logs.append({"path": str(path)})
            return
        if len(self.rows) == before and labels.hosts:  # a run that never began is a finding
            log.add(
                "unknown", 1, operation="unknown", status="error", reason="no results in the log"
            )
            self.rows.extend(row | tags for row in log.take())
        if len(self.rows) == before:
            if named:
                traces.refuse_if_pickled(path)
                raise UsageError(log.first_limit_passed or f"{path} holds no results of {_tools()}")
            self.skipped.append(path)
            self.messages.add("skipped files", f"{path}: skipped, as it holds no results")
            return
        for row in self.rows[before:]:
            if self.host_link and _is_between_the_host_and_one_gpu(row):
                row["link_gb_s"] = self.host_link
                log.used.add("host_link")
            if self.network and network.is_judged_by_a_network(row.get("hosts"), row["source"]):
                row["network"] = self.network
                log.used.add("network")
        self.logs.append({"path": str(path), **log.facts})
        self.unused = [name for name in self.unused if name not in log.used]
        self._note_pattern(path)

    def add_traces(self) -> None:
        """A training job's rows come from all its ranks' files. The first file labels them."""
        for paths in traces.jobs(self.traces):
            labels = self._labels(paths[0])
            ranks = labels.ranks or self.ranks
            job = traces.read_job(paths, ranks, partial(self.messages.add, "on traces"))
            cells = axes.tag_cells(self.tags | labels.tags)
            cells["run"] = str(paths[0].parent if len(paths) > 1 else paths[0])
            self.rows.extend(row | cells for row in job.rows())
            if job.state:
                self.dumped_jobs.append(job.state)
            self.jobs.append(job.trace)
            self.logs += [{"path": str(path)} for path in paths]
            self.unused = [name for name in self.unused if name != "ranks"]
            self._note_pattern(paths[0])

    def add_bare_logs(self) -> None:
        for log in self.bare_logs.jobs():
            tags = axes.tag_cells(self.tags | self._labels(log.path).tags)
            self.rows.extend(row | tags for row in log.take())
            self.nccl_setups += log.nccl_setups
            self._note_pattern(log.path)

    def _labels(self, path: Path) -> Labels:
        return (self.pattern and self.pattern.labels(path)) or Labels()

    def _note_pattern(self, path: Path) -> None:
        if self.pattern and self.pattern.labels(path):
            self.matched = True
        elif self.pattern:
            self.messages.add("unlabelled files", f"{path}: --pattern does not fit its path")

    def finish(self) -> None:
        if not self.rows:
            for path in self.skipped:
                traces.refuse_if_pickled(path)
            raise UsageError(f"no file holds results of {_tools()}")
        if self.pattern and not self.matched:
            raise UsageError(f"--pattern '{self.pattern.text}' fits the end of no log's path")
        for name in self.unused:
            self.messages.add(name, _WITHOUT_EFFECT[name])


def _count(option: str, value: int | None) -> int | None:
    if value is not None and not (isinstance(value, int) and 0 < value < 1e7):
        raise UsageError(f"{option} takes a whole number from 1 to 9,999,999")
    return value


def _is_between_the_host_and_one_gpu(row: Row) -> bool:
    ends = {row.get("src"), row.get("dst")}
    is_a_copy = row["operation"] in ("host_to_device", "device_to_host")
    return is_a_copy and "host" in ends and "all" not in ends


def _tag(name: str, value: object) -> str:
    if not axes.is_tag_name(name):
        raise UsageError(f"the tag '{brief(name)}' needs a name of letters, digits, _ and -")
    return axes.tag_text(f"--tag {name}", value)


def _tools() -> str:
    names = [
        "the PyTorch profiler",
        "NCCL Inspector",
        *(importer.name for importer in importers.known()),
    ]
    *others, last = sorted(names, key=str.lower)
    return f"{', '.join(others)} or {last}"


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Yield each file, and whether the user named it or only its folder."""
    for path in paths:
        if os.path.isdir(path):
            yield from ((file, False) for file in importers.files(path))
        elif os.path.exists(path):
            yield path, True
        else:
            raise UsageError(f"there is no file or folder {brief(path, 200)}")
