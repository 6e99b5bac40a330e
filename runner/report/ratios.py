"""A comparison's figure: each point's ratio, against the threshold."""

from collections.abc import Iterator

from runner.analysis import axes
from runner.analysis.compare import Comparison
from runner.report import charts
from runner.report.figure_spec import FigureSpec
from runner.report.style import Drawing


def worst(result: Comparison) -> str:
    return "ratio"


def drawings(result: Comparison) -> Iterator[Drawing]:
    # A point stands for all its runs, so what told those apart is no longer an axis.
    pooled = [
        axis for axis in axes.of(result.points) if axis not in (*result.keys, "hardware", "source")
    ]
    parts = axes.families(result.points.assign(**dict.fromkeys(pooled)))
    for family, rows in parts.items():
        x = "variant" if family in ("tour", "latency") or rows["size_bytes"].isna().all() else None
        spec = FigureSpec(x, "ratio", facets=("operation",))
        yield charts.draw(rows, spec, "ratio" if len(parts) == 1 else f"{family}_ratio")
