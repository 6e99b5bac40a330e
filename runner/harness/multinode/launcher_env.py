"""Read a launcher's variables to tell whether it started this process as one of several."""

import os
from dataclasses import dataclass

from runner.model import limits
from runner.model.errors import UsageError, brief

TORCHRUN, MPIRUN, SRUN = "torchrun", "mpirun", "srun"
# Kubernetes operators and scripts start each process with PyTorch's variables, and no torchrun.
BY_VARIABLES = "the launcher"
_PYTORCH_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


@dataclass(frozen=True)
class LauncherEnv:
    """The launcher that started this process, and the process's place among the others."""

    launcher: str
    rank: int
    size: int
    local_rank: int  # 0 if the launcher does not say. It only decides who prints for the node

    @property
    def node_number(self) -> int:
        """A number that tells apart nodes with the same name. Only torchrun gives one."""
        return number("GROUP_RANK", 0) if self.launcher == TORCHRUN else 0

    @property
    def has_one_output(self) -> bool:
        """Whether the launcher shows what rank 0 prints, whichever node that runs on."""
        return self.launcher in (MPIRUN, SRUN)


def detect() -> LauncherEnv | None:
    """Return None for a process on its own, as the single task of any launcher is.

    A launcher that runs inside another inherits the outer one's variables, so Slurm comes last.
    """
    env = _torchrun() or _mpirun() or _by_variables() or _srun()
    if env is None or env.size == 1:
        return None
    return env


def is_under_mpirun() -> bool:
    return _mpirun() is not None


def command() -> str:
    """Return the start of a command that runs as many processes under the same launcher."""
    env = detect()
    if env is None:
        return "python"
    if env.launcher == MPIRUN:
        return f"mpirun -np {env.size} python"
    if env.launcher == SRUN:
        return f"srun -N{number('SLURM_STEP_NUM_NODES', 1)} -n{env.size} python"
    if env.launcher == BY_VARIABLES:
        return f"WORLD_SIZE={env.size} python"
    start = f"torchrun --nproc-per-node={number('LOCAL_WORLD_SIZE', 1)}"
    start += " --master-port=29500"  # without a port, torchrun takes its unsafe c10d rendezvous
    nodes = number("GROUP_WORLD_SIZE", 1)
    if nodes == 1:
        return start
    return f"{start} --nnodes={nodes} --node-rank=$NODE_RANK --master-addr=$FIRST_NODE"


def number(name: str, default: int | None = None) -> int:
    """Return the value of a variable that must hold a whole number."""
    text = os.environ.get(name) or str(default)
    if not (text.strip().isdecimal() and len(text) < 20):
        raise UsageError(f"the variable {name} must be a number, not '{brief(text)}'")
    return int(text)


def _torchrun() -> LauncherEnv | None:
    if _are_set("TORCHELASTIC_RUN_ID", *_PYTORCH_VARIABLES):
        return _read(TORCHRUN, "RANK", "WORLD_SIZE", "LOCAL_RANK")
    return None


def _mpirun() -> LauncherEnv | None:
    open_mpi = "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"
    if _are_set(*open_mpi):
        return _read(MPIRUN, *open_mpi)
    # MPICH and its relatives set PMI_RANK and PMI_SIZE. So does srun --mpi=pmi2, but srun does
    # not set MPI_LOCALRANKID.
    set_by_srun = _are_set("SLURM_PROCID") and not _are_set("MPI_LOCALRANKID")
    if _are_set("PMI_RANK", "PMI_SIZE") and not set_by_srun:
        return _read(MPIRUN, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID")
    return None


def _by_variables() -> LauncherEnv | None:
    rank = os.environ.get("RANK")
    size = os.environ.get("WORLD_SIZE")
    if not (rank or size) or size == "1":
        return None
    # NVIDIA's containers and many batch scripts copy Slurm's numbers into these variables.
    # Slurm's variables then describe the processes better.
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS")
    if size and size == tasks:
        return None
    # A program that starts further processes inside a Slurm task sets LOCAL_RANK. Without
    # LOCAL_RANK, RANK and WORLD_SIZE are only left over from something else.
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


def _srun() -> LauncherEnv | None:
    if "SLURM_PTY_PORT" in os.environ:  # in an interactive shell, only task 0 runs what is typed
        return None
    if _are_set("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"):
        return _read(SRUN, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID")
    return None


def _are_set(*names: str) -> bool:
    return all(os.environ.get(name) for name in names)


def _read(launcher: str, rank_name: str, size_name: str, local_rank_name: str) -> LauncherEnv:
    """Return what the three named variables say about this process."""
    rank = number(rank_name)
    size = number(size_name)
    local_rank = number(local_rank_name, 0)
    if size > limits.RANKS:
        raise UsageError(f"{launcher} started more ranks than the limit of {limits.RANKS:,}")
    if rank >= size:
        raise UsageError(f"{rank_name}={rank} must be less than {size_name}={size}")
    return LauncherEnv(launcher=launcher, rank=rank, size=size, local_rank=local_rank)
