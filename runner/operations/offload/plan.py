"""Plan offload: the same function on the CPU, on the GPU with its transfers, and without them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from runner.model import families
from runner.model.code import Source
from runner.model.columns import Row
from runner.model.errors import UsageError
from runner.model.job import Job
from runner.model.operation import Operation
from runner.model.plugins import Deferred
from runner.model.point import Point
from runner.model.rank_map import RankMap

_VARIANTS = ("numpy", "cpu", "gpu", "gpu_kernel")
_MODES = ("pageable", "pinned", "staged")
_ELEMENTS = (1000, 10_000, 30_000, 100_000, 300_000, 10**6, 3 * 10**6, 10**7, 3 * 10**7)
_SIDES = (64, 128, 256, 512, 1024, 2048)


@dataclass(frozen=True, kw_only=True)
class OffloadPoint(Point):
    function: Source | None  # a user's file; None for the shipped workloads
    dtype: str
    tf32: bool
    n: int | None = None
    transfer: str | None = None
    numa_node: int | None = None


def plan(job: Job, rank_map: RankMap, default_counts: Sequence[int]) -> Iterator[Point]:
    name = job.operation
    function = job.code.get("function")
    if function:
        _require_functions(function)
        name = f"function:{function.name}"
    counts = job.n or (default_counts[:6:2] if job.sweep.few_n else default_counts)
    common = {
        "operation": name,
        "function": function,
        "dtype": job.dtype,
        "threads": job.threads or rank_map.machine.cores,
        "tf32": job.tf32,
    }
    points = []
    for variant in [job.variant] if job.variant else _VARIANTS:
        if variant in ("numpy", "cpu"):
            points.append(
                OffloadPoint.of(
                    job, rank_map, **common, variant=variant, placement="cpu", backend="cpu"
                )
            )
            continue
        point = OffloadPoint.of(job, rank_map, **common, variant=variant)
        if rank_map.on_cpu:
            point = point.replace(reason=rank_map.needs_gpu(), refused=True)
        if variant == "gpu_kernel":
            points.append(point)
            continue
        chosen = _MODES if job.transfer.name == "auto" else [job.transfer.name]
        for mode in chosen:
            round_trip = point.replace(transfer=mode, numa_node=rank_map.numa_node(job, 0))
            if mode not in _MODES:
                round_trip = round_trip.refuse(f"offload takes transfer={', '.join(_MODES)}")
            points.append(round_trip)
    if job.dtype not in ("float32", "float64"):
        points = [point.refuse("offload takes dtype=float32 or float64") for point in points]
    for n in counts:  # variants of one size run side by side, so that drift hits them alike
        for point in points:
            # One rank has its GPU to itself, however many ranks the job asked for.
            placement = "dedicated" if point.placement == "shared" else point.placement
            yield point.replace(n=n, ranks=1, placement=placement)


def _require_functions(source: Source) -> None:
    """Refuse a file that does not compile or lacks the two functions, without running the file."""
    with source.blamed():
        names = compile(source.text or b"", source.location, "exec").co_names
    if not {"inputs", "function"} <= set(names):
        raise UsageError(f"{source.location} must define inputs(n) and function(*inputs)")


def _refine(job: Job, rows: Sequence[Row]) -> Job | None:
    """Return the job again, with a size in the middle of each crossover's bracket."""
    if not any(row["backend"] == "cuda" for row in rows):
        return None
    from runner.analysis.performance.crossovers import next_sizes
    from runner.results.saved import from_rows

    sizes = next_sizes(from_rows(rows))
    return replace(job, n=sizes) if sizes else None


OPERATIONS = [
    Operation(
        name,
        f"{about}, on the CPU and the GPU",
        partial(plan, default_counts=counts),
        Deferred("runner.operations.offload.prepare", "prepare"),
        variants=_VARIANTS,
        default_ranks=lambda gpus: 1,
        family=families.OFFLOAD,
        refine=_refine,
    )
    for name, about, counts in (
        ("axpy", "y = a*x + y on n elements", _ELEMENTS),
        ("matmul", "the product of two n by n matrices", _SIDES),
        ("function", "your own function (function=FILE.py)", _ELEMENTS),
    )
]
