"""The typed configuration of one job. Keys that set an axis directly come from axes.py."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, make_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from runner.model import axes, limits
from runner.model.code import Source
from runner.model.columns import METRICS
from runner.model.groups import Ranks
from runner.model.keys import Key, key
from runner.model.trace import Trace, Traced
from runner.model.traffic import Matrix

GROUPS = ("device", "sweep", "transfer", "strategy", "executor", "timing")
_DAY = 86400


@dataclass
class Choice:
    name: str = "auto"


@dataclass
class Device(Choice):
    separate: bool = key(False, "order ranks that share a GPU as if each had its own (for tests)")


@dataclass
class Sweep(Choice):
    sizes: Any = key("1MiB", "the sweep's sizes on GPUs")
    cpu_sizes: Any = key(None, "its sizes on the CPU, if they differ")
    factor: float = key(4.0, "the step of a range such as 1KiB..1GiB", (1.01, 1 << 20))
    few_n: bool = key(False, "offload takes only three of its default problem sizes")


def _count(default: Any, help: str, low: float, high: float) -> Any:
    return key(default, help, (low, high), sweepable=False)


@dataclass
class Timing(Choice):
    name: str = "steady"
    warmup: int | None = _count(None, "untimed calls first (default: adaptive)", 0, limits.CALLS)
    iterations: int | None = _count(
        None, "calls in a sample (default: enough for 5 ms)", 1, limits.CALLS
    )
    samples: int | None = _count(None, "samples to take (default: adaptive)", 1, limits.SAMPLES)
    budget: float = _count(0.3, "seconds of sampling for a point that stays noisy", 0, _DAY)
    spread: float = _count(0.02, "stop once interquartile range / median is this small", 0, 10)
    flush_l2: bool = key(False, "with timing=device: empty the L2 cache before each call")


@dataclass
class Straggler:
    rank: int | None = key(
        None, "the rank that arrives late (default: the last)", (0, limits.RANKS)
    )
    delay: float = key(0.0, "how late, in seconds", (0, _DAY))


def _axis_field(axis: axes.Axis, declared: Key) -> tuple[str, Any, Any]:
    kind = axis.key_type or axis.type
    return axis.set_by, kind | None if declared.default is None else kind, declared.as_field()


if TYPE_CHECKING:

    class _AxisKeys:
        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

else:
    _AxisKeys = make_dataclass(
        "_AxisKeys", [_axis_field(axis, axis.key) for axis in axes.DECLARED.values() if axis.key]
    )


@dataclass
class Config(_AxisKeys):
    experiment: str = "custom"
    sizes: Any = key(None, "1MiB, [4KiB,1MiB] or 1KiB..1GiB; replaces the sweep's own")
    n: Any = key(None, "offload's problem sizes: 1000, [1e3,1e6] or 1e3..30M")
    function: str | None = key(None, "a Python file with a function of your own to offload")
    refine: int = _count(2, "rounds of extra sizes that narrow offload's crossovers", 0, 10)
    env: dict[str, Any] = key(dict, "library settings: env.NCCL_ALGO=Ring,Tree")
    tags: dict[str, Any] = key(
        dict, "labels of your own, each a column and an axis: tags.driver=580"
    )
    timeout: float = _count(120.0, "seconds without progress before a point is given up", 0.1, _DAY)
    check_every: int | None = _count(
        None, "also check one poisoned call for every N timed ones", 1, limits.CALLS
    )
    group_size: int | None = key(None, "ranks in each block or stride", (1, limits.RANKS))
    rounds: int | None = _count(
        None, "the most rounds of group=node_pairs (default: all pairs)", 1, limits.RANKS
    )
    retest: int = _count(0, "the most slow node_pairs to measure again alone", 0, limits.POINTS)
    repeats: int = key(1, "run everything this many times, with fresh workers", (1, 100))
    duration: Any = key(None, "a soak: repeat the run for this long, such as 90s, 30m or 2h")
    expect: Any = key(list, "limits that decide a pass or a fail: rules, or a YAML file of them")
    verdict: bool = key(False, "end with diagnose and check, and exit with 1 on what they find")
    objective: str | None = key(
        None, "the column that hydra/sweeper=optuna optimises", choices=METRICS
    )
    out: str | None = key(None, "the result folder (default: a new one under outputs/)")
    resume: bool = key(False, "measure only what `out` still lacks")
    report: bool = key(True, "draw figures and write the report")
    figure: dict[str, Any] = key(dict, "one more figure: figure.x=ranks figure.y=time_s")
    figures: list[Any] = key(list, "several of those, in a preset")
    straggler: Straggler = field(default_factory=Straggler)
    device: Device = field(default_factory=Device)
    sweep: Sweep = field(default_factory=Sweep)
    transfer: Choice = field(default_factory=Choice)
    strategy: dict[str, Any] = field(default_factory=dict)  # `name`, and keyword arguments
    executor: Choice = field(default_factory=Choice)
    timing: Timing = field(default_factory=Timing)


@dataclass
class Job(Config):
    """A checked config, with the code that it names. `Config` alone is Hydra's schema."""

    code: dict[str, Source] = field(default_factory=dict)  # by key: strategy, operation, function
    overrides: list[str] = field(default_factory=list)  # with which Hydra composes it
    traffic: Matrix | None = None  # what the file `matrix` holds
    traced: Trace | None = None  # what the files `trace` hold
    # In a part of a replay: some of those collectives, and the groups that they run in.
    replayed: tuple[Traced, ...] = ()
    members: tuple[Ranks, ...] = ()

    @property
    def strategy_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.strategy.items() if name != "name"}

    def replace(self, **changes: Any) -> "Job":
        return replace(self, **changes)

    def config(self) -> dict[str, Any]:
        values = asdict(replace(self, traffic=None, traced=None, replayed=()))
        return {entry.name: values[entry.name] for entry in fields(Config)}

    def flat(self) -> dict[str, Any]:
        return flattened(self.config())


def flattened(config: Mapping[str, Any]) -> dict[str, Any]:
    """A job's config by dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        inner = value.items() if isinstance(value, dict) else None
        flat |= {name: value} if inner is None else {f"{name}.{key}": item for key, item in inner}
    return flat


@cache
def keys() -> dict[str, Key]:
    """Every plain key, by its dotted name."""
    return dict(_keys(Config(), ""))


def _keys(node: Any, prefix: str) -> Iterator[tuple[str, Key]]:
    for entry in fields(node):
        if "key" in entry.metadata:
            yield prefix + entry.name, entry.metadata["key"]
        elif is_dataclass(child := getattr(node, entry.name)):
            yield from _keys(child, f"{entry.name}.")
