"""The configuration of one job: `Config` as Hydra composes it, and `Job` once it is validated.

A key that sets an axis directly, such as `dtype`, is declared in axes.py.
"""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields, is_dataclass, make_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from runner.model import axes, limits
from runner.model.code import Source
from runner.model.expectation import Expectation
from runner.model.groups import Ranks
from runner.model.keys import Key, key
from runner.model.measures import MEASURE_ALIASES, MEASURES
from runner.model.topology import Topology
from runner.model.trace import Trace, Traced
from runner.model.traffic import Matrix

GROUPS = ("device", "sweep", "transfer", "strategy", "executor", "timing")
# Users see `topology` as a group too. Hydra gets it as a plain key, since it may also be a path.
LISTED_GROUPS = (*GROUPS, "topology")
_DAY = 86400


@dataclass
class Choice:
    """The chosen option of a config group, such as `transfer=pinned`."""

    name: str = "auto"


@dataclass
class Device(Choice):
    separate: bool = key(False, "give ranks that share a GPU in one process a stream each")
    mps: bool = key(False, "run processes that share a GPU at once, under a private MPS server")


@dataclass
class Sweep(Choice):
    sizes: Any = key("1MiB", "the sweep's sizes on GPUs")
    cpu_sizes: Any = key(None, "the sweep's sizes on the CPU, if they differ")
    shared_sizes: Any = key(None, "the sweep's sizes on a shared GPU, if they differ")
    factor: float = key(
        4.0, "the factor between the sizes of a range such as 1KiB..1GiB", (1.01, 1 << 20)
    )
    few_n: bool = key(False, "offload takes only three of its default problem sizes")


@dataclass(frozen=True)
class TooManySizes:
    """Stands for a sweep's sizes that exceed the limit. Only a run that uses them is refused.

    `sizes=1..2 sweep.factor=1.01` is valid, although that factor gives the default sweep too many.
    """

    written: object
    message: str


@dataclass
class ParsedSweep(Sweep):
    """A sweep whose sizes are in bytes."""

    sizes: list[int] | TooManySizes = field(default_factory=list)
    cpu_sizes: list[int] | TooManySizes | None = None
    shared_sizes: list[int] | TooManySizes | None = None

    def config(self) -> dict[str, Any]:
        return {
            name: value.written if isinstance(value, TooManySizes) else deepcopy(value)
            for name, value in vars(self).items()
        }


def _unsweepable(default: Any, help: str, low: float, high: float) -> Any:
    """Declare a number that no column records, so that rows could not tell its values apart."""
    return key(default, help, (low, high), sweepable=False)


@dataclass
class Timing(Choice):
    name: str = "steady"
    warmup: int | None = _unsweepable(
        None, "the number of untimed calls first (default: adaptive)", 0, limits.CALLS
    )
    iterations: int | None = _unsweepable(
        None, "the number of calls in a sample (default: enough for 5 ms)", 1, limits.CALLS
    )
    samples: int | None = _unsweepable(
        None, "the number of samples to take (default: adaptive)", 1, limits.SAMPLES
    )
    budget: float = _unsweepable(
        0.3, "how many seconds to sample a point that stays noisy", 0, _DAY
    )
    spread: float = _unsweepable(
        0.02, "stop sampling once the interquartile range is this share of the median", 0, 10
    )
    flush_l2: bool = key(False, "with timing=device: empty the L2 cache before each call")


@dataclass
class Straggler:
    rank: int | None = key(
        None, "the rank that arrives late (default: the last)", (0, limits.RANKS)
    )
    delay: float = key(0.0, "how many seconds late that rank arrives", (0, _DAY))


@dataclass
class Predict:
    nodes: Any = key(
        None, "end by predicting the run's strategies on these nodes: [16,64] or 4..512"
    )
    sizes: Any = key(None, "the sizes to predict (default: the measured ones)")
    ranks_per_node: int | None = key(
        None,
        "the ranks on each predicted node (default: as measured)",
        (1, limits.RANKS_ON_ONE_MACHINE),
    )


def _axis_field(axis: axes.Axis, declared: Key) -> tuple[str, Any, Any]:
    """Return the name, the type and the dataclass field of an axis's key."""
    kind = axis.key_type or axis.type
    if declared.default is None:
        kind = kind | None
    return axis.set_by, kind, declared.as_field()


if TYPE_CHECKING:
    # mypy cannot follow `make_dataclass`, so it reads this class instead. A test holds the two
    # to each other. A new axis runs without a line here, and needs one for mypy to know its key.
    @dataclass
    class _AxisKeys:
        operation: str
        variant: str | None
        nodes: int | None
        launch: str
        gpus: int | None
        src: int | None
        dst: int | None
        streams: int
        sms: int | None
        cache: str
        file: str | None
        dtype: str
        reduce_op: str
        skew: float | None
        matrix: str | None
        overlap: str | None
        group: str
        in_place: bool | None
        buffers: str
        graph: bool | None
        threads: int | None
        tf32: bool
        root: int
        numa_node: int | None
        trace: str | None

else:
    _AxisKeys = make_dataclass(
        "_AxisKeys", [_axis_field(axis, axis.key) for axis in axes.DECLARED.values() if axis.key]
    )


@dataclass
class Config(_AxisKeys):
    """Hydra's schema. A key of type `Any` has several written forms, which `Job` holds parsed."""

    experiment: str = "custom"
    sizes: Any = key(
        None, "the message sizes, in place of the sweep's: 1MiB, [4KiB,1MiB] or 1KiB..1GiB"
    )
    block_size: Any = key(None, "copy scattered blocks of this size, which is written like sizes")
    n: Any = key(None, "offload's problem sizes: 1000, [1e3,1e6] or 1e3..30M")
    function: str | None = key(None, "a Python file with a function of your own to offload")
    operation_params: dict[str, Any] = key(
        dict, "the arguments of your own operation, each written as operation.tile=64"
    )
    topology: Any = key(None, "the machine's links: a name, a YAML file, or a result folder")
    topology_params: dict[str, Any] = key(
        dict, "the settings of a family of topologies, each written as topology.gb_s=100"
    )
    refine: int = _unsweepable(2, "rounds of extra sizes that narrow offload's crossovers", 0, 10)
    env: dict[str, Any] = key(dict, "library settings: env.NCCL_ALGO=Ring,Tree")
    tags: dict[str, Any] = key(
        dict, "labels of your own, each a column and an axis: tags.driver=580"
    )
    timeout: float = _unsweepable(
        120.0, "give up a point after this many seconds without progress", 0.1, _DAY
    )
    check_every: int | None = _unsweepable(
        None, "also check the result of one call for every N timed calls", 1, limits.CALLS
    )
    group_size: int | None = key(
        None, "the number of ranks in each group of group=block or group=stride", (1, limits.RANKS)
    )
    rounds: int | None = _unsweepable(
        None, "the most rounds of group=node_pairs (default: all pairs)", 1, limits.RANKS
    )
    retest: int = _unsweepable(
        0, "the most slow node_pairs, or slow points of a node, to measure again", 0, limits.POINTS
    )
    tuner_file: bool = key(
        False, "after a sweep of NCCL's settings, measure and write its tuner file", sweepable=False
    )
    share_workers: bool = key(
        False, "jobs of copies that follow each other use the same workers", sweepable=False
    )
    repeats: int = key(1, "run everything this many times, with fresh workers", (1, 100))
    duration: Any = key(None, "repeat the run for this long, as a soak: 90s, 30m or 2h")
    expect: Any = key(list, "limits that decide a pass or a fail: rules, or a YAML file of them")
    verdict: bool = key(False, "end with a pass or a fail, and exit with 0 only on a pass")
    objective: str | None = key(
        None,
        "the column that hydra/sweeper=optuna optimises",
        choices=MEASURES,
        aliases=MEASURE_ALIASES,
    )
    out: str | None = key(None, "the result folder (default: a new one under outputs/)")
    resume: bool = key(False, "measure only what `out` still lacks")
    overwrite: bool = key(False, "replace this experiment's last run, if that had this key too")
    report: bool = key(True, "draw figures and write the report")
    figure: dict[str, Any] = key(dict, "one more figure: figure.x=ranks figure.y=time_s")
    figures: list[Any] = key(list, "a list of more figures, in a preset")
    tables: list[Any] = key(list, "a list of tables for a paper, in a preset")
    labels: Any = key(None, "new names in all figures and tables: ring=Ring,form=bw=Fast")
    order: Any = key(None, "the series that come first in all figures and tables: tree,ring")
    predict: Predict = field(default_factory=Predict)
    straggler: Straggler = field(default_factory=Straggler)
    device: Device = field(default_factory=Device)
    sweep: Sweep = field(default_factory=Sweep)
    transfer: Choice = field(default_factory=Choice)
    strategy: dict[str, Any] = field(default_factory=dict)  # `name`, and keyword arguments
    executor: Choice = field(default_factory=Choice)
    timing: Timing = field(default_factory=Timing)


@dataclass
class Job(Config):
    """A validated config, with its values parsed and with the code and the files that it names."""

    # These keys of `Config` have one form here. config/validate.py parses them.
    sizes: list[int] | None = None  # bytes, ascending
    block_size: list[int] | None = None
    n: list[int] | None = None
    sweep: ParsedSweep = field(default_factory=ParsedSweep)
    duration: float | None = None  # seconds
    env: dict[str, str | None] = field(default_factory=dict)  # None unsets a variable
    tags: dict[str, str] = field(default_factory=dict)

    # config.yaml saves rules and figures as they were written. A report draws the saved figures.
    expect: list[dict[str, object]] = field(default_factory=list)
    rules: list[Expectation] = field(default_factory=list)
    figures: list[dict[str, object]] = field(default_factory=list)  # with `tables`, as kind: table

    code: dict[str, Source] = field(default_factory=dict)  # by key: strategy, operation, function
    # The keys, among strategy and operation, whose code is a user's under a shipped name.
    hiding: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)  # Hydra composes the job from these
    traffic: Matrix | None = None  # the content of the file that `matrix` names
    traced: Trace | None = None  # the content of the files that `trace` names
    wiring: Topology | None = None  # what `topology` names, if the operation is a collective

    # A replay is split into parts. Each has some of the traced collectives, and their groups.
    replayed: tuple[Traced, ...] = ()
    members: tuple[Ranks, ...] = ()

    @property
    def strategy_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.strategy.items() if name != "name"}

    def replace(self, **changes: Any) -> "Job":
        return replace(self, **changes)

    def config(self) -> dict[str, Any]:
        """Return the job's keys as plain data, which is what config.yaml saves."""
        return {entry.name: _plain(getattr(self, entry.name)) for entry in fields(Config)}

    def flat(self) -> dict[str, Any]:
        return flattened(self.config())


def _plain(value: Any) -> Any:
    if isinstance(value, ParsedSweep):
        return value.config()
    if isinstance(value, Choice | Straggler | Predict):
        return asdict(value)
    return deepcopy(value)


def flattened(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a job's config by dotted keys, such as `timing.samples`."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": item for inner, item in value.items()}
        else:
            flat[name] = value
    return flat


@cache
def keys() -> dict[str, Key]:
    """Return the declaration of every plain key, by its dotted name."""
    return dict(_declared_keys(Config, prefix=""))


def _declared_keys(schema: Any, prefix: str) -> Iterator[tuple[str, Key]]:
    for entry in fields(schema):
        if "key" in entry.metadata:
            yield prefix + entry.name, entry.metadata["key"]
        elif is_dataclass(entry.type):
            yield from _declared_keys(entry.type, prefix=f"{entry.name}.")
