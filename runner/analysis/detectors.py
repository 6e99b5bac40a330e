"""Find and run the detectors.

A detector is a module in one of the features' folders with a function
`detect(results: PooledResults) -> Iterable[Finding]`. Adding such a file is all that it takes.
"""

import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module

from runner.analysis.findings.finding import Finding
from runner.analysis.table.pooling import PooledResults

Detector = Callable[[PooledResults], Iterable[Finding]]

_FEATURES = ("health", "training", "prediction", "performance")
# Among findings of one level, a page lists those of these detectors first, and in this order.
_FIRST = (
    "health.hangs",
    "health.completeness",
    "health.failures",
    "health.nccl_transport",
    "health.nccl_in_a_node",
    "health.nccl_cards",
    "health.peer_copies",
    "health.soak",
    "health.telemetry",
    "health.stragglers",
    "training.findings",
    "prediction.findings",
    "prediction.gaps",
    "performance.nccl_tuning",
    "performance.nccl_tuner_file",
    "performance.winners",
    "performance.bounds",
    "prediction.topology_findings",
    "performance.nccl_calls",
    "performance.overlap",
    "performance.offload",
    "performance.tour",
)


def findings_in(results: PooledResults, present: PooledResults) -> list[Finding]:
    """`present` are those of the results that no later run has replaced. Health is read in them."""
    return [
        finding
        for name, detect in _detectors().items()
        for finding in detect(present if name.startswith("health.") else results)
    ]


@cache
def _detectors() -> dict[str, Detector]:
    every = [
        f"{feature}.{module.name}"
        for feature in _FEATURES
        for module in pkgutil.iter_modules(import_module(f"{__package__}.{feature}").__path__)
    ]
    modules = {name: import_module(f"{__package__}.{name}") for name in (*_FIRST, *every)}
    return {name: module.detect for name, module in modules.items() if hasattr(module, "detect")}
