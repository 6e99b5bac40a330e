"""What torchrun, mpirun or srun tells the processes that it starts, and how they find rank 0."""

import os
import re
import socket
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from runner.harness.pool import PoolError
from runner.machine import network
from runner.model import limits
from runner.model.errors import UsageError, brief

_TORCHRUN = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")
# Rank, size and rank on the node. An inner launcher inherits an outer one's, so srun comes last.
_OTHERS = (
    ("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),  # MPICH and Intel MPI
    ("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)
_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 29500
_SLURM_PORTS = range(20000, 30000)  # below those that Linux hands out to outgoing connections
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Launch:
    launcher: str
    rank: int
    size: int
    local_rank: int

    @property
    def node_name(self) -> str:
        own = os.environ.get("SLURMD_NODENAME") if self.launcher == "srun" else None
        return own or socket.gethostname()

    @property
    def node_number(self) -> int:
        """Tells apart nodes that share a name, where the launcher can."""
        return _number("GROUP_RANK", 0) if self.launcher == "torchrun" else 0


class Rendezvous(NamedTuple):
    host: str
    port: int
    listener: socket.socket | None = None  # in the process that is to serve the store


def detect() -> Launch | None:
    """None for a process on its own, as a single task of srun or mpirun is."""
    if all(name in os.environ for name in _TORCHRUN):
        return _launch("torchrun", *_TORCHRUN[:3])
    for launcher, *names in _OTHERS:
        if all(name in os.environ for name in names):
            shell = launcher == "srun" and "SLURM_PTY_PORT" in os.environ  # only task 0 is typed in
            return None if shell or _number(names[1]) < 2 else _launch(launcher, *names)
    return None


def command() -> str:
    """The start of the command that launches a run like this one."""
    if (launch := detect()) is None:
        return "python"
    if launch.launcher == "mpirun":
        return f"mpirun -np {launch.size} python"
    if launch.launcher == "srun":
        return f"srun -N{_number('SLURM_STEP_NUM_NODES', 1)} -n{launch.size} python"
    nodes, each = (_number(name, 1) for name in ("GROUP_WORLD_SIZE", "LOCAL_WORLD_SIZE"))
    meeting = "--standalone" if nodes == 1 else "--rdzv-backend=c10d --rdzv-endpoint=$FIRST_NODE"
    return f"torchrun --nnodes={nodes} --nproc-per-node={each} {meeting}"


def rendezvous(launch: Launch) -> Rendezvous:
    """Where the job's store is. Every process calls this."""
    host = os.environ.get("MASTER_ADDR")
    if not host and launch.launcher == "mpirun":
        return _through_mpi(launch)
    usual = _USUAL_PORT
    if launch.launcher == "srun":  # jobs and steps that share a node need a port each
        turn = _number("SLURM_JOB_ID", 0) * 101 + _number("SLURM_STEP_ID", 0)
        usual = _SLURM_PORTS[turn % len(_SLURM_PORTS)]
    host, port = host or _first_slurm_node(), _number("MASTER_PORT", usual)
    if launch.rank or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        return Rendezvous(host, port)
    return Rendezvous(host, port, _listen(host, port))


def _launch(launcher: str, *names: str) -> Launch:
    launch = Launch(launcher, *map(_number, names))
    if launch.size > limits.RANKS:
        raise UsageError(f"{launcher} started more ranks than the limit of {limits.RANKS:,}")
    return launch


def _number(name: str, default: int | None = None) -> int:
    text = os.environ.get(name) or str(default)
    if not text.strip().isdecimal():
        raise UsageError(f"the variable {name} must be a number, not '{brief(text)}'")
    return int(text)


def _listen(host: str | None, port: int) -> socket.socket:
    """On every interface, unless `host` says that the job is on one machine."""
    try:
        if host in (_LOOPBACK, "localhost"):
            return socket.create_server((_LOOPBACK, port), backlog=limits.RANKS)
        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        return socket.create_server(
            ("", port), family=family, backlog=limits.RANKS, dualstack_ipv6=both
        )
    except (OSError, OverflowError) as error:
        raise PoolError(
            f"cannot listen on port {port} ({error}); set another MASTER_PORT"
        ) from None


def _first_slurm_node() -> str:
    if _number("SLURM_STEP_NUM_NODES", 0) == 1:
        return _LOOPBACK
    nodes = os.environ.get("SLURM_STEP_NODELIST", "")
    name = re.sub(r"\[(\d+)[^]]*]", r"\1", nodes).partition(",")[0]
    with suppress(OSError):
        if name and socket.getaddrinfo(name, None):
            return name
    with suppress(OSError):  # Slurm's name for a node need not be a host's name
        answer = subprocess.run(["scontrol", "show", "node", name], capture_output=True, text=True)
        if found := re.search(r"NodeAddr=(\S+)", answer.stdout):
            return found[1]
    raise PoolError(f"the first node, '{name}', has no address; export MASTER_ADDR with one")


def _through_mpi(launch: Launch) -> Rendezvous:
    """mpirun does not say where rank 0 is, so MPI carries that and nothing else."""
    advice = "pass the address of rank 0's node, as in `mpirun -x MASTER_ADDR=HOST`"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise PoolError(f"MPI does not load ({brief(error, 200)}); {advice}") from None
    world = MPI.COMM_WORLD
    if world.size != launch.size:
        raise PoolError(f"mpi4py has loaded another MPI than mpirun's; {advice}")
    hosts = dict(world.allgather((socket.gethostname(), network.addresses())))
    listener = None
    if launch.rank == 0:
        listener = _listen(_LOOPBACK if len(hosts) == 1 else None, _number("MASTER_PORT", 0))
    port = world.bcast(listener and listener.getsockname()[1])
    MPI.Finalize()
    name, own = next(iter(hosts.items()))
    if name == socket.gethostname():
        return Rendezvous(_LOOPBACK, port, listener)
    counts = Counter(address for addresses in hosts.values() for address in addresses)
    for address in (address for address in own if counts[address] == 1):  # not a container bridge
        with suppress(OSError), socket.create_connection((address, port), _CONNECT_SECONDS):
            return Rendezvous(address, port)
    raise PoolError(f"no address of {name} answers; {advice}")
