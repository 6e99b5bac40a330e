"""Whether a launcher started this process as one of several, read from the launcher's variables."""

import os
import socket
from dataclasses import dataclass

from runner.model import limits
from runner.model.errors import UsageError, brief

TORCHRUN, MPIRUN, SRUN = "torchrun", "mpirun", "srun"
# Kubernetes operators and scripts start each process with PyTorch's variables, and no torchrun.
BY_VARIABLES = "the launcher"
_PYTORCH_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


@dataclass(frozen=True)
class Launch:
    launcher: str
    rank: int
    size: int
    local_rank: int  # 0 if the launcher does not say. It only decides who prints for the node

    @property
    def node_name(self) -> str:
        own = os.environ.get("SLURMD_NODENAME") if self.launcher == SRUN else None
        return own or socket.gethostname()

    @property
    def node_number(self) -> int:
        """Tells apart nodes that share a name, where the launcher can."""
        return number("GROUP_RANK", 0) if self.launcher == TORCHRUN else 0

    @property
    def has_one_output(self) -> bool:
        """Whether the launcher shows what rank 0 prints, whichever node that runs on."""
        return self.launcher in (MPIRUN, SRUN)


def detect() -> Launch | None:
    """Return None for a process on its own, as the single task of any launcher is.

    A launcher that runs inside another inherits the outer one's variables, so Slurm comes last.
    """
    launch = _torchrun() or _mpirun() or _by_variables() or _srun()
    if launch is None or launch.size == 1:
        return None
    return launch


def is_under_mpirun() -> bool:
    return _mpirun() is not None


def command() -> str:
    """The start of the command that launches a run like this one."""
    launch = detect()
    if launch is None:
        return "python"
    if launch.launcher == MPIRUN:
        return f"mpirun -np {launch.size} python"
    if launch.launcher == SRUN:
        return f"srun -N{number('SLURM_STEP_NUM_NODES', 1)} -n{launch.size} python"
    if launch.launcher == BY_VARIABLES:
        return f"WORLD_SIZE={launch.size} python"
    start = f"torchrun --nproc-per-node={number('LOCAL_WORLD_SIZE', 1)}"
    start += " --master-port=29500"  # without a port, torchrun takes its unsafe c10d rendezvous
    nodes = number("GROUP_WORLD_SIZE", 1)
    if nodes == 1:
        return start
    return f"{start} --nnodes={nodes} --node-rank=$NODE_RANK --master-addr=$FIRST_NODE"


def number(name: str, default: int | None = None) -> int:
    """The value of a variable that must hold a whole number."""
    text = os.environ.get(name) or str(default)
    if not (text.strip().isdecimal() and len(text) < 20):
        raise UsageError(f"the variable {name} must be a number, not '{brief(text)}'")
    return int(text)


def _torchrun() -> Launch | None:
    if _are_set("TORCHELASTIC_RUN_ID", *_PYTORCH_VARIABLES):
        return _read(TORCHRUN, "RANK", "WORLD_SIZE", "LOCAL_RANK")
    return None


def _mpirun() -> Launch | None:
    open_mpi = "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"
    if _are_set(*open_mpi):
        return _read(MPIRUN, *open_mpi)
    # MPICH and its relatives set these. So does srun --mpi=pmi2, but without the local rank.
    set_by_srun = _are_set("SLURM_PROCID") and not _are_set("MPI_LOCALRANKID")
    if _are_set("PMI_RANK", "PMI_SIZE") and not set_by_srun:
        return _read(MPIRUN, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID")
    return None


def _by_variables() -> Launch | None:
    rank, size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if not (rank or size) or size == "1":
        return None
    # NVIDIA's containers and many batch scripts copy Slurm's numbers into these variables.
    # Slurm's own variables then describe the job better.
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS")
    if size and size == tasks:
        return None
    # What starts further processes inside a task sets LOCAL_RANK. Without it, these are left over.
    if tasks not in (None, "1") and not _are_set("LOCAL_RANK"):
        return None
    missing = [name for name in _PYTORCH_VARIABLES if not _are_set(name)]
    if not missing:
        return _read(BY_VARIABLES, "RANK", "WORLD_SIZE", "LOCAL_RANK")
    slurm_rank = os.environ.get("SLURM_PROCID")
    if slurm_rank and (not rank or rank == slurm_rank):
        return None
    given = " and ".join(name for name in ("RANK", "WORLD_SIZE") if _are_set(name))
    raise UsageError(
        f"the environment has {given}, as for one process of a larger job, but lacks "
        f"{', '.join(missing)}. Give every process all of {', '.join(_PYTORCH_VARIABLES)}; "
        f"or unset {given} for a run on this machine alone"
    )


def _srun() -> Launch | None:
    if "SLURM_PTY_PORT" in os.environ:  # in an interactive shell, only task 0 runs what is typed
        return None
    if _are_set("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"):
        return _read(SRUN, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID")
    return None


def _are_set(*names: str) -> bool:
    return all(os.environ.get(name) for name in names)


def _read(launcher: str, rank: str, size: str, local_rank: str) -> Launch:
    """The last three arguments are the names of variables."""
    launch = Launch(launcher, number(rank), number(size), number(local_rank, 0))
    if launch.size > limits.RANKS:
        raise UsageError(f"{launcher} started more ranks than the limit of {limits.RANKS:,}")
    if launch.rank >= launch.size:
        raise UsageError(f"{rank}={launch.rank} must be less than {size}={launch.size}")
    return launch
