"""Plan offload: the same function on the CPU, on the GPU with its transfers, and without them."""

from collections.abc import Iterator
from pathlib import Path

from runner.config.schema import Config
from runner.config.sizes import parse_counts
from runner.errors import UsageError, brief
from runner.harness.case import Operation
from runner.harness.placement import Site
from runner.harness.point import Point
from runner.operations import deferred

_VARIANTS = ("numpy", "cpu", "gpu", "gpu_kernel")
_MODES = ("pageable", "pinned", "staged")
_ELEMENTS = "[1e3,1e4,3e4,1e5,3e5,1e6,3e6,1e7,3e7]"
_SIDES = "[64,128,256,512,1024,2048]"
_ABOUT = {
    "axpy": "y = a*x + y on n elements, on the CPU and the GPU",
    "matmul": "the product of two n by n matrices, on the CPU and the GPU",
    "function": "your own function (function=FILE.py), on the CPU and the GPU",
}


def plan(job: Config, site: Site) -> Iterator[Point]:
    name = job.operation
    if job.function:
        _check_source(Path(job.function))
        name = f"function:{brief(Path(job.function).stem)}"
    counts = job.n or parse_counts(_SIDES if name == "matmul" else _ELEMENTS)
    if job.n is None and job.sweep.name == "quick":
        counts = counts[:6:2]
    common = {
        "operation": name,
        "dtype": job.dtype,
        "threads": job.threads or site.machine.cores,
        "tf32": job.tf32,
    }
    points = []
    for variant in [job.variant] if job.variant else _VARIANTS:
        if variant in ("numpy", "cpu"):
            points.append(
                site.point(job, **common, variant=variant, placement="cpu", backend="cpu")
            )
            continue
        point = site.point(job, **common, variant=variant)
        point = point.but(reason=site.needs_gpu(), refused=True) if site.on_cpu else point
        if variant == "gpu_kernel":
            points.append(point)
            continue
        for mode in _MODES if job.transfer.name == "auto" else [job.transfer.name]:
            objection = None if mode in _MODES else f"offload takes transfer={', '.join(_MODES)}"
            points.append(
                point.but(transfer=mode, numa_node=site.numa_node(job, 0)).refuse(objection)
            )
    for n in counts:  # variants of one size run side by side, so that drift hits them alike
        for point in points:
            wide = job.dtype in ("float32", "float64")
            point = point.refuse(None if wide else "offload takes dtype=float32 or float64")
            yield point.but(n=n, ranks=1, placement=point.placement.replace("shared", "dedicated"))


def _check_source(path: Path) -> None:
    """Catch what can be caught without running the file."""
    try:
        names = compile(path.read_bytes(), str(path), "exec").co_names
    except SyntaxError as error:
        raise UsageError(f"{path}, line {error.lineno}: {error.msg}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {path}: {brief(error)}") from None
    if not {"inputs", "function"} <= set(names):
        raise UsageError(f"{path} must define inputs(n) and function(*inputs)")


OPERATIONS = [
    Operation(name, about, plan, deferred("runner.offload.cases"), _VARIANTS, lambda gpus: 1)
    for name, about in _ABOUT.items()
]
