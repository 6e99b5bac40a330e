"""What a fresh worker sets up before CUDA and the libraries start."""

import os

import torch

from runner.gpu import nccl_tuner
from runner.harness.protocol.messages import Task
from runner.machine import mps, network
from runner.model.rank_map import MPS


def set_up(task: Task, rank: int, server: mps.PrivateServer | None) -> None:
    point = task.points[0]
    for name, value in point.default_variables.items():
        os.environ.setdefault(name, value)
    if point.process_per_rank or point.backend == "nccl":
        _set_libraries_variables(task, rank)
    os.environ.update(point.variables)
    if (rules := getattr(point, "tuner_rules", None)) is not None:
        os.environ.update(nccl_tuner.variables_that_load(rules, point.rank_map.machine.rocm))
    if point.sharing == MPS:
        _require_mps(server)


def _set_libraries_variables(task: Task, rank: int) -> None:
    point = task.points[0]
    if task.meeting is None:
        os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    elif interface := network.interface_towards(task.meeting.towards):
        # Gloo otherwise goes by the host's name, which often resolves to a loopback address.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        if interface == "lo" and task.meeting.nodes == 1:
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    if point.over_sockets:
        member = point.rank_map.members[rank]
        os.environ.update(NCCL_HOSTID=f"busbench-rank-{member}", NCCL_IB_DISABLE="1")
    for name, value in task.env.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _require_mps(server: mps.PrivateServer | None) -> None:
    """Start CUDA under the server. Where CUDA finds none, it runs without one and says nothing."""
    if server:
        server.join()
    torch.cuda.init()
    if not mps.serves_this_process():
        cause = server.last_words() if server else "It has stopped since the run began"
        raise RuntimeError(f"CUDA does not use the MPS server. {cause}")
