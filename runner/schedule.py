"""The public names that a strategy file imports; see docs/reference/extending.md."""

from runner.model.errors import Unsupported
from runner.model.topology import Link, Topology
from runner.schedules.language import Op, Phase, Schedule, given, pull, push, result, scratch

__all__ = [
    "Link",
    "Op",
    "Phase",
    "Schedule",
    "Topology",
    "Unsupported",
    "given",
    "pull",
    "push",
    "result",
    "scratch",
]
