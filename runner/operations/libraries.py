"""Points whose ranks talk through torch.distributed: which library, with which settings."""

from typing import TypeVar

from runner.model.job import Job
from runner.model.point import Point
from runner.model.variables import OF_NCCL

P = TypeVar("P", bound=Point)

_INHERITED_SETTINGS = (
    "NCCL_ALGO",
    "NCCL_PROTO",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_MIN_NCHANNELS",
    "NCCL_MAX_NCHANNELS",
    "NCCL_NVLS_ENABLE",
)


def on_library(point: P, job: Job) -> P:
    """Return `point` with NCCL or Gloo as its backend. It must have the field `library_env`."""
    machine = point.topology.machine
    backend = "gloo" if point.topology.on_cpu else "nccl"
    names = _INHERITED_SETTINGS if backend == "nccl" else ()
    settings = {name: machine.variables.get(name) for name in names} | job.env
    listed = " ".join(f"{name}={value}" for name, value in sorted(settings.items()) if value)
    point = point.replace(backend=backend, library_env=listed or None)
    if backend not in machine.backends:
        return point.refuse(f"this build of PyTorch has no {backend}")
    ignored = [name for name, value in job.env.items() if value and OF_NCCL.fullmatch(name)]
    if ignored and backend == "gloo":
        point = point.remark(
            f"Gloo ignores {', '.join(ignored)}: such settings do nothing here, and are not ranked"
        )
    if point.placement == "shared" and not point.refused:
        return point.replace(reason="NCCL over sockets, as ranks share a GPU: not NCCL's speed")
    return point
