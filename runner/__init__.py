"""busbench. Its public API is the names below, `runner.schedule` and `runner.operation`."""

from importlib import import_module

from runner.model.errors import UsageError

# `runner.report` is both a private package and a public function. Python binds a package to its
# name once, at the first import. Importing the empty package now leaves the name to the function.
import_module("runner.report")

from runner.api import (  # noqa: E402
    check,
    compare,
    diagnose,
    import_logs,
    load,
    plot,
    predict,
    report,
    rerun,
    run,
    samples,
)

__all__ = [
    "UsageError",
    "check",
    "compare",
    "diagnose",
    "import_logs",
    "load",
    "plot",
    "predict",
    "report",
    "rerun",
    "run",
    "samples",
]
