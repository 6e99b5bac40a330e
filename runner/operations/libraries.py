"""Points whose ranks talk through NCCL or Gloo: which library, with which settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from runner.model.job import Job
from runner.model.machine import Machine
from runner.model.nccl_rules import RULES_VARIABLE, Rule
from runner.model.point import Point
from runner.model.rank_map import MPS, SOCKETS, STREAMS, TURNS
from runner.model.units import counted
from runner.model.variables import OF_NCCL

_INHERITED_SETTINGS = (
    "NCCL_ALGO",
    "NCCL_PROTO",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_MIN_NCHANNELS",
    "NCCL_MAX_NCHANNELS",
    "NCCL_NVLS_ENABLE",
)
# With one of these, NCCL launches that many blocks whatever NCCL_MAX_CTAS says.
_RAISE_THE_BLOCKS = (
    "NCCL_MIN_CTAS",
    "NCCL_MIN_NCHANNELS",
    "NCCL_MIN_NRINGS",
    "NCCL_MIN_P2P_NCHANNELS",
    "NCCL_SYM_CTAS",
)
_CLUSTER = 4  # blocks that NCCL launches together by default, from Hopper on
_OVER_SOCKETS = "NCCL over sockets, as ranks share a GPU: not NCCL's speed"


@dataclass(frozen=True, kw_only=True)
class LibraryPoint(Point):
    """The fields of a point whose ranks may talk through a library."""

    library_env: str | None = None
    transfer: str | None = None
    sms: int | None = None  # the most multiprocessors that a rank's kernels may take
    nccl_blocks: int | None = None  # the most blocks that NCCL may launch for a rank
    tuner: str | None = None
    tuner_rule: str | None = None
    tuner_rules: tuple[Rule, ...] | None = None  # what the workers load as their tuner file
    hides_tuner_file: bool = False  # from the workers, although the user's shell names one

    @property
    def over_sockets(self) -> bool:
        return self.backend == "nccl" and (self.sharing == TURNS or self.transfer == SOCKETS)

    @property
    def variables(self) -> Mapping[str, str]:
        variables = {}
        if self.nccl_blocks:
            variables["NCCL_MAX_CTAS"] = str(self.nccl_blocks)
        if self.backend == "nccl" and self.sharing and not self.over_sockets:
            variables["NCCL_MULTI_RANK_GPU_ENABLE"] = "1"
        if self.hides_tuner_file:
            variables[RULES_VARIABLE] = ""
        return variables

    @property
    def default_variables(self) -> Mapping[str, str]:
        variables = {}
        if self.nccl_blocks:  # NCCL rounds the blocks for sends up to a power of two
            variables["NCCL_MAX_P2P_NCHANNELS"] = str(1 << self.nccl_blocks.bit_length() - 1)
        shares_a_gpu = self.sharing and not self.over_sockets
        if self.backend == "nccl" and (shares_a_gpu or not self.process_per_rank):
            # No graph of ours runs beside a call outside it. NCCL's support for that costs time,
            # and can hang a thread that launches the graphs of several ranks.
            variables["NCCL_GRAPH_MIXING_SUPPORT"] = "0"
        if self.backend == "nccl" and shares_a_gpu:
            # A cluster needs its multiprocessors in one part of the GPU, and the parts' sizes
            # differ from card to card. So on some cards the ranks' clusters would not all fit.
            variables["NCCL_CGA_CLUSTER_SIZE"] = "0"
        return variables


P = TypeVar("P", bound=LibraryPoint)


def on_library(point: P, job: Job) -> P:
    """Return `point` with NCCL or Gloo as its backend. It must have its `sharing`."""
    machine = point.rank_map.machine
    backend = "gloo" if point.rank_map.on_cpu else "nccl"
    names = _INHERITED_SETTINGS if backend == "nccl" else ()
    settings = {name: machine.variables.get(name) for name in names} | job.env
    listed = " ".join(f"{name}={value}" for name, value in sorted(settings.items()) if value)
    point = point.replace(backend=backend, library_env=listed or None)
    if backend not in machine.backends:
        return point.refuse(f"this build of PyTorch has no {backend}")
    if backend == "nccl":
        point = _without_an_earlier_tuner_file(point, job)
        return _with_nccl_blocks(_on_a_shared_gpu(point, job), job)
    if ignored := [name for name, value in job.env.items() if value and OF_NCCL.fullmatch(name)]:
        return point.remark(
            f"Gloo ignores {', '.join(ignored)}: such settings do nothing here, and are not ranked"
        )
    return point


def why_one_rank_a_gpu(machine: Machine) -> str | None:
    """Return why the machine's NCCL cannot run several ranks on one GPU, or None if it can."""
    if machine.rocm:
        return "RCCL takes only one rank on a GPU"
    version = machine.versions.get("nccl", "older")
    if [int(number) for number in re.findall(r"\d+", version)] >= [2, 30]:
        return None
    cuda = machine.versions.get("cuda", "13").partition(".")[0]
    return (
        f"several ranks on one GPU need NCCL 2.30, and this one is {version}: "
        f"pip install 'nvidia-nccl-cu{cuda}>=2.30'"
    )


def _without_an_earlier_tuner_file(point: P, job: Job) -> P:
    """A new file takes the place of the exported one, so it must hold that one's gains too."""
    is_exported = point.rank_map.machine.variables.get(RULES_VARIABLE)
    if not (job.tuner_file and is_exported) or RULES_VARIABLE in job.env:
        return point
    point = point.replace(hides_tuner_file=True)
    return point.remark(f"the exported {RULES_VARIABLE} is left out while a new file is measured")


def _on_a_shared_gpu(point: P, job: Job) -> P:
    """Settle whether ranks that share a GPU get NCCL's own kernels, or talk over sockets."""
    if point.sharing is None:
        return point
    too_old = why_one_rank_a_gpu(point.rank_map.machine)
    if point.sharing == TURNS:
        if point.rank_map.machine.rocm:
            return point.remark(_OVER_SOCKETS)
        advice = "device.mps=true and NCCL 2.30" if too_old else "device.mps=true"
        return point.remark(f"{_OVER_SOCKETS}; its own kernels need {advice}")
    if too_old and point.sharing == STREAMS:
        return point.refuse(too_old)
    if too_old:
        return point.replace(transfer=SOCKETS).remark(f"{_OVER_SOCKETS}; {too_old}")
    if job.overlap:
        return point.refuse("NCCL's ranks on one GPU can deadlock beside computation")
    return point


def _with_nccl_blocks(point: P, job: Job) -> P:
    """Limit NCCL to `sms` blocks, and to a rank's share of a GPU. A block fills a multiprocessor.

    The ranks' kernels wait for each other, so they hang unless one GPU holds all of them at once.
    """
    rank_map = point.rank_map
    limits = [point.sms] if point.sms else []
    if point.sharing in (STREAMS, MPS) and not point.over_sockets:
        share = rank_map.multiprocessors_for_a_rank
        if not share:
            return point.refuse(f"the GPU cannot hold {rank_map.ranks_on_a_gpu} ranks at once")
        limits.append(share - share % _CLUSTER or share)
    if not limits:
        return point
    settings = {**rank_map.machine.variables, **job.env}
    counts = {name: int(value) for name, value in settings.items() if value and value.isdecimal()}
    most = min(limits)
    for name in _RAISE_THE_BLOCKS:
        if counts.get(name, 0) > most:
            room = counted(most, "multiprocessor")
            return point.refuse(f"{name}={counts[name]} is more than a rank's {room}")
    return point.replace(nccl_blocks=min(most, counts.get("NCCL_MAX_CTAS") or most))
