"""Every axis: a setting that tells one point from another.

An axis is declared here and nowhere else. Its column, its config key, its part in a point's id,
its lines in `list` and in the manual, and its label in figures all follow from the declaration.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

from runner.model import groups, limits
from runner.model.dtypes import DTYPE_ALIASES, ITEMSIZE, REDUCE_OP_ALIASES, REDUCE_OPS
from runner.model.errors import UsageError, brief
from runner.model.keys import Key
from runner.model.text import decoded
from runner.model.units import counted, format_size, format_time

TAG = re.compile(r"tag_[A-Za-z0-9_-]{1,60}")  # the column of `tags.NAME`, an axis of the user's
OWN = "own:"  # marks a column that a user added to a table, while a figure is drawn
IN_BYTES = ("size_bytes", "requested_bytes", "block_bytes")  # these are written as 4 KiB
# These hold arguments as `NAME=value`. Each comes with the axis that names whose they are.
ARGUMENTS = {"strategy": "strategy_params", "operation": "operation_params"}
STARTED_AT = "started_at"  # tells no points apart, and so is no axis, but may be a figure's x


class Role(Enum):
    WORKLOAD = auto()  # which work is done, and on what
    METHOD = auto()  # how it is done; rows that differ only in these are ranked
    LOCATION = auto()  # where it ran; a report pools over these, and `diagnose` compares them
    PROVENANCE = auto()  # which run a row is from; `compare` pools over these
    SIZE = auto()  # the x of a curve


@dataclass(frozen=True)
class Axis:
    name: str
    type: type[Any]
    about: str  # what its column holds, for the manual
    role: Role = Role.WORKLOAD
    label: str | Callable[[Any], str] = "{}"  # a value in a legend or a finding
    title: str | None = None  # on a figure's x axis; only an axis with a title is drawn as lines
    linear: bool = False  # that x axis is linear, since 0 is one of the values
    key: Key | None = None  # adds a config key, named `key_name` or else like the axis
    key_name: str | None = None  # without a `key`: the key, declared in job.py, that sets the axis
    key_type: Any = None  # where it is not the column's type
    common: bool = False  # every point takes the key's value; otherwise each operation decides
    by_size: bool = False  # `auto` may change it along a curve, which is still one curve
    implied: tuple[str, ...] = ()  # values that follow from other axes, and so are in no point's id

    @property
    def set_by(self) -> str:
        return self.key_name or self.name

    def text(self, value: Any) -> str:
        label = self.label.format if isinstance(self.label, str) else self.label
        return brief(label(value), 60)


def _count(noun: str) -> Callable[[Any], str]:
    return lambda count: counted(int(count), noun)


def _switch(off: str, on: str) -> Callable[[Any], str]:
    return lambda value: on if value else off


def _end_of_path(path: str) -> str:
    return path if len(path) <= 50 else "..." + path[-47:]


_A_RANK = (0, limits.RANKS)
_BUFFERS = ("plain", "registered", "symmetric")
_CACHES = ("warm", "cold")
_LAUNCHES = ("auto", "per_step", "once")
_SHARING = {"streams": "in one process", "mps": "under MPS", "turns": "in turns"}

# Labels name the axes in this order, so the ones that say most come first.
_DECLARED = (
    Axis(
        "operation",
        str,
        "What was measured, such as `all_reduce` or `host_to_device`.",
        key=Key("all_reduce", "what to measure: a name, or your own FILE.py"),
    ),
    Axis(
        "variant",
        str,
        "The form of the operation, such as `bidirectional`.",
        key=Key(None, "which form of the operation"),
    ),
    Axis(
        "operation_params",
        str,
        "The arguments of your own operation, such as `tile=64`, separated by spaces.",
        Role.METHOD,
    ),
    Axis("strategy", str, "The collective's algorithm, or the library that ran it.", Role.METHOD),
    Axis(
        "strategy_params",
        str,
        "The strategy's arguments, such as `group=2`, separated by spaces.",
        Role.METHOD,
    ),
    Axis(
        "virtual_nodes",
        int,
        "The number of nodes that a strategy was told of, while all ranks ran on one machine.",
        Role.METHOD,
        _count("virtual node"),
        "Virtual nodes, on one machine",
        key=Key(
            None,
            "tell a strategy that one machine's ranks are on this many nodes",
            (1, limits.RANKS_IN_A_SCHEDULE),
        ),
        key_name="nodes",
    ),
    Axis("transfer", str, "The transfer mode, which is how the bytes were moved.", Role.METHOD),
    Axis("executor", str, "How the ranks were spread over processes.", Role.METHOD),
    Axis(
        "launch",
        str,
        "`per_step` for a kernel in each step, or `once` for one kernel on each rank.",
        Role.METHOD,
        "launch {}",
        key=Key(
            "auto",
            "a kernel for each step (per_step), or one for each rank (once)",
            None,
            _LAUNCHES,
        ),
        by_size=True,
    ),
    Axis(
        "ranks",
        int,
        "The number of ranks.",
        label=_count("rank"),
        title="Ranks",
        key=Key(
            None,
            "the number of ranks (default: one for each GPU, or 2 if it takes 2)",
            (1, limits.RANKS),
        ),
        key_name="gpus",
    ),
    Axis(
        "src",
        str,
        "Where a copy starts: a rank or `host`. A total has `all`, or two ends joined by `+`.",
        label="from {}",
        key=Key(None, "copy only from this rank", _A_RANK),
        key_type=int,
    ),
    Axis(
        "dst",
        str,
        "Where a copy or a file's load ends, written as `src` is.",
        label="to {}",
        key=Key(None, "copy only to this rank", _A_RANK),
        key_type=int,
    ),
    Axis(
        "streams",
        int,
        "The number of streams that a copy was cut over.",
        Role.METHOD,
        _count("stream"),
        "Streams",
        key=Key(1, "the number of streams that a copy is cut over", (1, limits.STREAMS)),
    ),
    Axis(
        "block_bytes",
        int,
        "The size of a copy's scattered blocks.",
        label=lambda nbytes: f"{format_size(nbytes)} blocks",
        title="Block size",
        key_name="block_size",
    ),
    Axis(
        "sms",
        int,
        "The most multiprocessors that a copy, or a rank's collective, could take.",
        Role.METHOD,
        _count("SM"),
        "Multiprocessors",
        key=Key(None, "the most multiprocessors that a kernel may take", (1, limits.SMS)),
    ),
    Axis(
        "cache",
        str,
        "`warm` if a loaded file started in the page cache, and otherwise `cold`.",
        label="{} cache",
        key=Key("warm", "whether a file starts in the page cache: warm, cold", None, _CACHES),
    ),
    Axis(
        "file",
        str,
        "The loaded file's path as it was typed. It is empty for the run's own file.",
        label=_end_of_path,
        key=Key(None, "the file to load, which is only read (default: a temporary one)"),
    ),
    Axis(
        "dtype",
        str,
        "The type of the elements.",
        key=Key(
            "float32", f"the elements' type: {', '.join(ITEMSIZE)}", None, ITEMSIZE, DTYPE_ALIASES
        ),
    ),
    Axis(
        "reduce_op",
        str,
        "How a reduction combined the elements.",
        key=Key(
            "sum", f"how to reduce: {', '.join(REDUCE_OPS)}", None, REDUCE_OPS, REDUCE_OP_ALIASES
        ),
    ),
    Axis(
        "skew",
        float,
        "How uneven the slices of `all_to_all_v` were.",
        label="skew {:g}",
        title="Skew",
        linear=True,
        key=Key(None, "all_to_all_v: rank j gets a share of 1/(j+1)^skew (default: 1)", (0, 10)),
    ),
    Axis(
        "matrix",
        str,
        "The stem of an `all_to_all_v` matrix file, and a digest of its numbers.",
        key=Key(None, "all_to_all_v: a file of the bytes that each rank sends each"),
    ),
    Axis(
        "topology",
        str,
        "The topology's name, with a family's changed settings or a digest of a file's links.",
        label="on {}",
    ),
    Axis(
        "overlap",
        str,
        "The computation that ran beside the operation.",
        label="beside {}",
        key=Key(None, "matmul: run a collective or a copy beside computation", None, ("matmul",)),
    ),
    Axis("timing", str, "How a call was timed: `steady`, `call` or `device`.", label="{} timing"),
    Axis(
        "placement",
        str,
        "`dedicated` if each rank had its own GPU, `shared` if ranks shared one, or `cpu`.",
    ),
    Axis(
        "sharing",
        str,
        "How a collective's ranks shared a GPU: `streams`, `mps` or `turns`.",
        Role.METHOD,
        label=lambda way: _SHARING.get(way, way),
        key_name="device.mps",
        implied=("streams", "turns"),
    ),
    Axis("hosts", int, "The number of nodes.", label=_count("host"), title="Nodes"),
    Axis(
        "group",
        str,
        "The kind of group that ran, such as `node_pairs`. It is empty for `all`.",
        label="group={}",
        key=Key(
            groups.ALL,
            f"which groups of ranks run at once: {', '.join(groups.KINDS)}",
            None,
            groups.KINDS,
        ),
    ),
    Axis("job_group", str, "The ranks that made the call in a traced job.", label="ranks {}"),
    Axis(
        "job_call",
        str,
        "The traced operator or kernel, if it was no call to NCCL or Gloo of a known size.",
        label="{}",
    ),
    Axis(
        "resized_ranks",
        int,
        "The number of ranks that a traced job's groups were resized to.",
        label="on {:,} ranks",
    ),
    Axis(
        "library_env",
        str,
        "The library's settings as `NAME=value`, separated by spaces.",
        Role.METHOD,
        key_name="env",
    ),
    Axis(
        "tuner",
        str,
        "The trial of a tuner file: `half_channels`, `quarter_channels` or `double_channels`, and "
        "last `off` without the rules and `on` with them.",
        Role.METHOD,
        lambda trial: f"tuner {trial.replace('_', ' ')}",
    ),
    Axis(
        "straggler_delay_s",
        float,
        "How late one rank was made to arrive.",
        label=lambda seconds: f"{format_time(seconds)} delay",
        title="Delay of the late rank (s)",
        key_name="straggler.delay",
    ),
    Axis(
        "straggler_rank",
        int,
        "The rank that was made to arrive late.",
        label="rank {} late",
        key_name="straggler.rank",
    ),
    Axis(
        "source",
        str,
        "`busbench`, or `prediction` if nothing was measured. An import has its tool: "
        "`nccl-tests`, `rccl-tests`, `nvbandwidth`, `p2pBandwidthLatencyTest`, `bandwidthTest`, "
        "`TransferBench`, `rocm-bandwidth-test`, `osu` or `perftest`. NCCL's lines without times "
        "have `nccl-log`. Traces, dumps and NCCL Inspector's records have `pytorch-profiler`.",
        Role.METHOD,
    ),
    Axis(
        "in_place",
        bool,
        "Whether a collective's input and output shared a buffer.",
        Role.METHOD,
        _switch("out of place", "in place"),
        key=Key(None, "a collective's input and output share a buffer (default: only if it must)"),
    ),
    Axis(
        "buffers",
        str,
        "`registered` or `symmetric`. It is empty for plain buffers.",
        Role.METHOD,
        "{} buffers",
        key=Key(_BUFFERS[0], f"with strategy=nccl: {', '.join(_BUFFERS)}", None, _BUFFERS),
    ),
    Axis(
        "graph",
        bool,
        "Whether the call was replayed from a CUDA graph.",
        Role.METHOD,
        _switch("no graph", "graph"),
        key=Key(None, "replay a CUDA graph (default: where it saves launches)"),
    ),
    Axis(
        "threads",
        int,
        "The number of CPU threads in each process.",
        Role.METHOD,
        _count("thread"),
        "Threads",
        key=Key(
            None,
            "the CPU threads of each process (default: cores / processes)",
            (1, limits.THREADS),
        ),
    ),
    Axis(
        "tf32",
        bool,
        "Whether matrix products could use TF32.",
        label=_switch("no TF32", "TF32"),
        key=Key(False, "allow TF32 in offload's matrix products"),
    ),
    Axis(
        "flush_l2",
        bool,
        "Whether the L2 cache was emptied before each call.",
        label=_switch("warm L2", "L2 flushed"),
        key_name="timing.flush_l2",
    ),
    Axis(
        "root",
        int,
        "The root rank of a broadcast, reduce, gather or scatter.",
        label="root {}",
        key=Key(0, "the root rank of broadcast, reduce, gather and scatter", _A_RANK),
    ),
    Axis(
        "numa_node",
        int,
        "The NUMA node that held a copy's host memory.",
        Role.METHOD,
        "NUMA node {}",
        key=Key(None, "where a copy's host memory lies (default: the GPU's node)", (0, 1023)),
    ),
    Axis(
        "backend",
        str,
        "What did the work: `cpu`, `cuda`, `gloo`, `nccl` or `triton_interpreter`. Imports also "
        "have `rccl`, `mpi`, `verbs` and others.",
        Role.METHOD,
    ),
    Axis("library_version", str, "The version of NCCL or RCCL in an imported log.", Role.METHOD),
    Axis("hardware", str, "The name of the GPU, or of the CPU."),
    Axis(
        "host_names",
        str,
        "The names of the nodes, in imports and in runs over several nodes.",
        Role.LOCATION,
    ),
    Axis(
        "group_index",
        int,
        "The number of the group among those of its kind.",
        Role.LOCATION,
        label="group {}",
    ),
    Axis(
        "alone",
        bool,
        "True for a retest, which runs with no other group beside it.",
        label=_switch("beside others", "alone"),
    ),
    Axis("experiment", str, "The name of the preset.", Role.PROVENANCE),
    Axis(
        "trace",
        str,
        "The name of a traced job's files, and a digest of its calls.",
        Role.PROVENANCE,
        key=Key(None, "the trace of a job to replay, or a folder of traces"),
    ),
    Axis(
        "run",
        str,
        "An import's log and line, a prediction's series, or the folder if several are loaded.",
        Role.PROVENANCE,
        _end_of_path,
    ),
    Axis("repeat", int, "The repetition, counted from 0.", Role.PROVENANCE, "repeat {}"),
    Axis(
        "requested_bytes",
        int,
        "The size that was asked for.",
        Role.SIZE,
        format_size,
        "Size",
        key_name="sizes",
    ),
    Axis(
        "n",
        int,
        "The problem size of an offloaded function.",
        Role.SIZE,
        "n = {:,}",
        "Problem size n",
    ),
)

DECLARED = {axis.name: axis for axis in _DECLARED}
_BY_KEY = {axis.set_by: axis.name for axis in _DECLARED}


def _names(*roles: Role) -> tuple[str, ...]:
    return tuple(axis.name for axis in _DECLARED if axis.role in roles)


SIZE_AXES = _names(Role.SIZE)
METHOD = _names(Role.METHOD)
LOCATION = _names(Role.LOCATION)
PROVENANCE = _names(Role.PROVENANCE)
_OF_THE_SETTING = _names(Role.WORKLOAD, Role.METHOD, Role.LOCATION)
AXES = (*_OF_THE_SETTING, *PROVENANCE)  # what tells one curve from another
ENDS = ("src", "dst")  # of a copy: where it ran within its node
BY_SIZE = tuple(axis.name for axis in _DECLARED if axis.by_size)


def set_by(key: str) -> str | None:
    """Return the axis that a dotted config key sets, if any."""
    return _BY_KEY.get("env" if key.startswith("env.") else key)


def tags(columns: Iterable[object]) -> list[str]:
    # This runs for every point, and the test of the prefix spares nearly all matches.
    candidates = [name for name in columns if isinstance(name, str) and name[:4] == "tag_"]
    return [name for name in candidates if TAG.fullmatch(name)]


def is_tag_name(name: str) -> bool:
    return bool(TAG.fullmatch(f"tag_{name}"))


def tag_cells(texts: Mapping[str, Any]) -> dict[str, Any]:
    """Return the tags by the names of their columns."""
    return {f"tag_{name}": text for name, text in texts.items()}


def tag_text(key: str, value: object) -> str:
    text = decoded(str(value)).strip()
    if isinstance(value, dict | list) or not (0 < len(text) <= 200 and text.isprintable()):
        raise UsageError(f"{key} takes one plain value of up to 200 characters")
    return text


def with_tags(columns: Iterable[object]) -> list[str]:
    """Return `AXES` and the tags among `columns`, in the order in which labels name them."""
    return [*_OF_THE_SETTING, *tags(columns), *PROVENANCE]


def find(column: str) -> Axis:
    """Return a column's `Axis`. A tag, or a column that a user added, gets a plain one."""
    if column == "size_bytes":
        return DECLARED["requested_bytes"]
    if column in DECLARED:
        return DECLARED[column]
    name = column.removeprefix(OWN) if column.startswith(OWN) else column.removeprefix("tag_")
    return Axis(column, str, "A label of the user's.", label=partial(setting_text, name))


def setting_text(name: str, value: object) -> str:
    """Return `k=2` for 2.0 too, since a column of whole numbers is float if it has empty cells."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return f"{name}={value}"
