"""Which values of NCCL_ALGO and NCCL_PROTO a job can export, and how the export is written.

An export holds for every communicator of the job, and NCCL has no fallback: a collective that
finds none of the listed algorithms fails. A sweep sees only one group, dtype and reduction.
"""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

_ALGORITHMS = ("tree", "ring", "collnetdirect", "collnetchain", "nvls", "nvlstree", "pat")
_EVERY_ALGORITHM_OF = {
    "all_reduce": "Ring,Tree,NVLS,NVLSTree,CollNetDirect,CollNetChain",
    "all_gather": "Ring,PAT,NVLS,CollNetDirect",
    "reduce_scatter": "Ring,PAT,NVLS,CollNetDirect",
    "broadcast": "Ring",
    "reduce": "Ring",
}
TUNABLE = tuple(_EVERY_ALGORITHM_OF)  # the other collectives are sends and receives
_PROTOCOLS = ("ll", "ll128", "simple")
_FIRST_VERSION_BY_COLLECTIVE = (2, 24)


class Setting(NamedTuple):
    """The values of the two variables. An empty one leaves the choice to NCCL."""

    algorithm: str = ""
    protocol: str = ""

    @property
    def text(self) -> str:
        return " with ".join(value for value in self if value)


def why_not(operation: str, setting: Setting, library_version: str | None) -> str | None:
    """The reason why a job should not export this setting for the collective, if there is one."""
    algorithms = _enabled(setting.algorithm, _ALGORITHMS)
    protocols = _enabled(setting.protocol, _PROTOCOLS)
    if not algorithms or not protocols:
        return "it is no list of NCCL's algorithms or protocols"
    # The others are missing within one node, or for some dtypes and reductions, such as avg.
    always_there = {"ring", "tree"} if operation == "all_reduce" else {"ring"}
    if algorithms.isdisjoint(always_there):
        return (
            "a job fails in each group, dtype and reduction that lacks the algorithm, unless Ring "
            "is listed too"
        )
    if setting.protocol and "ll128" in protocols:
        return "forcing LL128 also turns it on for links on which it can corrupt data"
    version = re.search(r"(\d+)\.(\d+)", library_version or "")
    if version and (int(version[1]), int(version[2])) < _FIRST_VERSION_BY_COLLECTIVE:
        return "before 2.24, the library cannot take a setting for one collective alone"
    return None


def command(chosen: Sequence[tuple[str, Setting]]) -> str:
    """The shell command for these collectives' settings. Other collectives keep NCCL's choice."""
    parts: dict[str, list[str]] = {"NCCL_ALGO": [], "NCCL_PROTO": []}
    sets_algorithms = any(setting.algorithm for _, setting in chosen)
    for operation, setting in chosen:
        if sets_algorithms and not setting.algorithm:
            # NCCL 2.32 fails in a collective that NCCL_PROTO names and NCCL_ALGO leaves out.
            setting = setting._replace(algorithm=_EVERY_ALGORITHM_OF[operation])
        for values, value in zip(parts.values(), setting, strict=True):
            if value:
                values.append(f"{operation.replace('_', '')}:{value}")
    words = [f"{name}={shlex.quote(';'.join(values))}" for name, values in parts.items() if values]
    return " ".join(["export", *words])


def _enabled(value: str, known: tuple[str, ...]) -> set[str]:
    """What a list such as `Ring,Tree` or `^Tree` leaves on. It is empty if NCCL would refuse it."""
    if not value:
        return set(known)
    listed = set(value.lower().removeprefix("^").split(","))
    if not listed.issubset(known):
        return set()
    return set(known) - listed if value.startswith("^") else listed
