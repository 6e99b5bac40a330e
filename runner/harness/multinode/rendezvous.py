"""How a launcher's processes find the store that rank 0 serves."""

import os
import re
import socket
import subprocess
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import msgspec

from runner.harness.multinode.launcher_env import MPIRUN, SRUN, LauncherEnv, number
from runner.harness.supervisor.pool import PoolError
from runner.machine import network
from runner.model import limits
from runner.model.errors import brief

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 29500
_SLURM_PORTS = range(20000, 30000)  # below the ports that Linux hands out to outgoing connections
_CONNECT_SECONDS = 5


class Rendezvous(NamedTuple):
    host: str
    port: int
    listener: socket.socket | None = None  # only in the process that is to serve the store


def rendezvous(env: LauncherEnv) -> Rendezvous:
    """Return the address of the store. Every process of the launcher calls this."""
    host = os.environ.get("MASTER_ADDR")
    if not host and env.launcher == MPIRUN:
        return _through_mpi(env)
    usual = _USUAL_PORT
    if env.launcher == SRUN:  # Slurm's jobs and steps that share a node need a port each
        turn = number("SLURM_JOB_ID", 0) * 101 + number("SLURM_STEP_ID", 0)
        usual = _SLURM_PORTS[turn % len(_SLURM_PORTS)]
    host = host or _first_slurm_node()
    port = number("MASTER_PORT", usual)
    if env.rank != 0 or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        return Rendezvous(host, port)
    return Rendezvous(host, port, _listen(host, port))


def _listen(host: str | None, port: int) -> socket.socket:
    """Listen on every interface, or only on loopback if `host` is the loopback address."""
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
    if number("SLURM_STEP_NUM_NODES", 0) == 1:
        return _LOOPBACK
    nodes = os.environ.get("SLURM_STEP_NODELIST", "")
    # The first node of gpu[03-05,09],login is gpu03.
    name = re.sub(r"\[(\d+)[^]]*]", r"\1", nodes).partition(",")[0]
    with suppress(OSError):
        if name and socket.getaddrinfo(name, None):
            return name
    with suppress(OSError):  # Slurm's name for a node need not be a host's name
        answer = subprocess.run(["scontrol", "show", "node", name], capture_output=True, text=True)
        if found := re.search(r"NodeAddr=(\S+)", answer.stdout):
            return found[1]
    raise PoolError(f"the first node, '{name}', has no address; export MASTER_ADDR with one")


def _through_mpi(env: LauncherEnv) -> Rendezvous:
    """Find rank 0 through MPI, since mpirun does not say where it is. MPI carries nothing else."""
    advice = "pass the address of rank 0's node, as in `mpirun -x MASTER_ADDR=HOST`"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise PoolError(f"MPI does not load ({brief(error, 200)}); {advice}") from None
    # This is how mpi4py is told to use another format than pickle.
    MPI.pickle.__init__(msgspec.msgpack.encode, msgspec.msgpack.decode)  # type: ignore[misc]
    world = MPI.COMM_WORLD
    if world.size != env.size:
        raise PoolError(f"mpi4py has loaded another MPI than mpirun's; {advice}")
    hosts = dict(world.allgather((socket.gethostname(), network.addresses())))
    listener = None
    port = None
    if env.rank == 0:
        listener = _listen(_LOOPBACK if len(hosts) == 1 else None, number("MASTER_PORT", 0))
        port = listener.getsockname()[1]
    port = world.bcast(port)
    MPI.Finalize()
    name, candidates = next(iter(hosts.items()))  # rank 0's host comes first
    if name == socket.gethostname():
        return Rendezvous(_LOOPBACK, port, listener)
    counts = Counter(address for addresses in hosts.values() for address in addresses)
    for address in candidates:
        if counts[address] > 1:  # an address that several hosts have is a container bridge
            continue
        with suppress(OSError), socket.create_connection((address, port), _CONNECT_SECONDS):
            return Rendezvous(address, port)
    raise PoolError(f"no address of {name} answers; {advice}")
