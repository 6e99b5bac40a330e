"""busbench. The names below are its whole public Python API; submodules are private."""

from runner.api import load, plot, run
from runner.errors import UsageError

__all__ = ["UsageError", "load", "plot", "run"]
