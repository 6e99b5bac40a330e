"""The typed configuration of one job. Workers import this module, so it must not import Hydra."""

from dataclasses import dataclass, field
from typing import Any

GROUPS = ("device", "sweep", "transfer", "strategy", "executor", "timing")
ITEMSIZE = {"float32": 4, "float64": 8, "float16": 2, "bfloat16": 2, "int32": 4, "int64": 8}
_DTYPES = {
    "float32": ("fp32", "f32", "float", "single"),
    "float64": ("fp64", "f64", "double"),
    "float16": ("fp16", "f16", "half"),
    "bfloat16": ("bf16",),
    "int32": ("i32", "int"),
    "int64": ("i64", "long"),
}
DTYPE_ALIASES = {alias: name for name, aliases in _DTYPES.items() for alias in aliases}
REDUCE_OPS = ("sum", "prod", "min", "max", "avg")


def _key(default: Any, about: str) -> Any:
    if callable(default):
        return field(default_factory=default, metadata={"about": about})
    return field(default=default, metadata={"about": about})


@dataclass
class Choice:
    name: str = "auto"


@dataclass
class Device(Choice):
    separate: bool = _key(False, "order ranks that share a GPU as if each had its own (for tests)")


@dataclass
class Sweep(Choice):
    sizes: Any = _key("1MiB", "the sweep's sizes on GPUs")
    cpu_sizes: Any = _key(None, "its sizes on the CPU, if they differ")
    factor: float = _key(4.0, "the step of a range such as 1KiB..1GiB")


@dataclass
class Timing(Choice):
    warmup: int | None = _key(None, "untimed calls first (default: adaptive)")
    iterations: int | None = _key(None, "calls in a sample (default: enough for 5 ms)")
    samples: int | None = _key(None, "samples to take (default: adaptive)")
    budget: float = _key(0.3, "seconds of sampling for a point that stays noisy")
    spread: float = _key(0.02, "stop once interquartile range / median is this small")
    flush_l2: bool = _key(False, "with timing=device: empty the L2 cache before each call")


@dataclass
class Straggler:
    rank: int | None = _key(None, "the rank that arrives late (default: the last)")
    delay: float = _key(0.0, "how late, in seconds")


@dataclass
class Config:
    experiment: str = "custom"
    operation: str = _key("all_reduce", "what to measure")
    variant: str | None = _key(None, "which form of the operation")
    gpus: int | None = _key(None, "ranks (default: one a GPU, and 2 where the operation needs 2)")
    sizes: Any = _key(None, "1MiB, [4KiB,1MiB] or 1KiB..1GiB; replaces the sweep's own")
    n: Any = _key(None, "offload's problem sizes: 1000, [1e3,1e6] or 1e3..30M")
    dtype: str = _key("float32", ", ".join(ITEMSIZE))
    reduce_op: str = _key("sum", ", ".join(REDUCE_OPS))
    root: int = _key(0, "the root rank of broadcast and reduce")
    src: int | None = _key(None, "copy only from this rank")
    dst: int | None = _key(None, "copy only to this rank")
    streams: int = _key(1, "streams that a copy is cut over")
    threads: int | None = _key(None, "CPU threads of each process (default: cores / processes)")
    numa_node: int | None = _key(None, "where a copy's host memory lies (default: the GPU's node)")
    graph: bool | None = _key(None, "replay a CUDA graph (default: where it saves launches)")
    tf32: bool = _key(False, "allow TF32 in offload's matrix products")
    function: str | None = _key(None, "a Python file with a function of your own to offload")
    refine: int = _key(2, "rounds of extra sizes that narrow offload's crossovers")
    env: dict[str, Any] = _key(dict, "library settings: env.NCCL_ALGO=Ring,Tree")
    timeout: float = _key(120.0, "seconds without progress before a point is given up")
    repeats: int = _key(1, "run everything this many times, with fresh workers")
    out: str | None = _key(None, "the result folder (default: a new one under outputs/)")
    resume: bool = _key(False, "measure only what `out` still lacks")
    report: bool = _key(True, "draw figures and write the report")
    figure: dict[str, Any] = _key(dict, "one more figure: figure.x=ranks figure.y=time_s")
    figures: list[Any] = _key(list, "several of those, in a preset")
    straggler: Straggler = field(default_factory=Straggler)
    device: Device = field(default_factory=Device)
    sweep: Sweep = field(default_factory=Sweep)
    transfer: Choice = field(default_factory=Choice)
    strategy: Choice = field(default_factory=Choice)
    executor: Choice = field(default_factory=Choice)
    timing: Timing = field(default_factory=Timing)
