"""busbench. Its public API is the names below, `runner.schedule` and `runner.operation`."""

from runner.api import check, compare, diagnose, import_logs, load, plot, run, samples
from runner.model.errors import UsageError

__all__ = [
    "UsageError",
    "check",
    "compare",
    "diagnose",
    "import_logs",
    "load",
    "plot",
    "run",
    "samples",
]
