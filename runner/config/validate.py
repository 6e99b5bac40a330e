"""Check a composed config's values and bring them to one spelling."""

from operator import attrgetter
from pathlib import Path

from runner import limits, operations
from runner.config.schema import DTYPE_ALIASES, ITEMSIZE, REDUCE_OPS, Config
from runner.config.sizes import parse_counts, parse_sizes
from runner.errors import UsageError, brief, choose
from runner.report.declared import Declared
from runner.results.variables import LIBRARY_VARIABLE

_OP_ALIASES = {"mean": "avg", "average": "avg", "product": "prod", "add": "sum"}
_OPERATION_ALIASES = {
    "h2d": "host_to_device",
    "d2h": "device_to_host",
    "d2d": "device_to_device",
}
_DAY = 86400
_RANGES: dict[str, tuple[float, float]] = {
    "gpus": (1, limits.RANKS),
    "root": (0, limits.RANKS),
    "src": (0, limits.RANKS),
    "dst": (0, limits.RANKS),
    "streams": (1, limits.STREAMS),
    "threads": (1, limits.THREADS),
    "numa_node": (0, 1023),
    "refine": (0, 10),
    "repeats": (1, 100),
    "timeout": (0.1, _DAY),
    "sweep.factor": (1.01, 1 << 20),
    "straggler.rank": (0, limits.RANKS),
    "straggler.delay": (0, _DAY),
    "timing.warmup": (0, limits.CALLS),
    "timing.iterations": (1, limits.CALLS),
    "timing.samples": (1, limits.SAMPLES),
    "timing.budget": (0, _DAY),
    "timing.spread": (0, 10),
}


def validate(job: Config) -> Config:
    for key, (low, high) in _RANGES.items():
        value = attrgetter(key)(job)
        if value is not None and not low <= value <= high:
            raise UsageError(f"{key}={brief(value)} is out of range: use {low} to {high}")
    if job.straggler.delay >= job.timeout / 2:
        raise UsageError(
            f"straggler.delay={job.straggler.delay:g} needs a timeout of more than twice that"
        )
    if job.timing.flush_l2 and job.timing.name != "device":
        raise UsageError("timing.flush_l2=true needs timing=device")
    job.dtype = choose("dtype", job.dtype.removeprefix("torch."), ITEMSIZE, DTYPE_ALIASES)
    job.reduce_op = choose("reduce_op", job.reduce_op, REDUCE_OPS, _OP_ALIASES)
    _operation(job)
    _sizes(job)
    job.env = dict(_variable(name, value) for name, value in sorted(job.env.items()))
    job.figures, job.figure = [*job.figures, *([job.figure] if job.figure else [])], {}
    if len(job.figures) > limits.FIGURES:
        raise UsageError(f"more than the limit of {limits.FIGURES} figures")
    for figure in job.figures:
        Declared.parse(figure)
    return job


def _operation(job: Config) -> None:
    job.operation = choose("operation", job.operation, operations.known(), _OPERATION_ALIASES)
    if job.function is not None:
        path = Path(job.function).expanduser()
        if len(job.function) > 4000 or not path.is_file():
            raise UsageError(f"function={brief(job.function, 200)}: there is no such file")
        job.operation, job.function = "function", str(path.resolve())
    elif job.operation == "function":
        raise UsageError("operation=function needs function=FILE.py")
    if job.variant is not None:
        variants = operations.known()[job.operation].variants
        if not variants:
            raise UsageError(f"variant={brief(job.variant)}: {job.operation} has no variants")
        job.variant = choose(f"{job.operation} variant", job.variant, variants)


def _sizes(job: Config) -> None:
    sweep = job.sweep
    if job.n is not None:
        job.n = parse_counts(job.n, sweep.factor)
    if job.sizes is not None:
        job.sizes = parse_sizes(job.sizes, sweep.factor)
    sweep.sizes = parse_sizes(sweep.sizes, sweep.factor, "sweep.sizes")
    if sweep.cpu_sizes is not None:
        sweep.cpu_sizes = parse_sizes(sweep.cpu_sizes, sweep.factor, "sweep.cpu_sizes")


def _variable(name: str, value: object) -> tuple[str, str | None]:
    if not LIBRARY_VARIABLE.fullmatch(name):
        raise UsageError(
            f"env.{brief(name)} is not a library setting. Names are in capitals and start with "
            "NCCL_, RCCL_, GLOO_, TORCH_NCCL_, FI_ or UCX_"
        )
    if isinstance(value, dict | list) or not str(value).isprintable():
        raise UsageError(f"env.{name} takes one plain value; quote one that has commas")
    if value is None:
        return name, None
    return name, str(int(value) if isinstance(value, bool) else value)
