"""What Hydra's launchers need from us beyond Hydra's own interface."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

from omegaconf import DictConfig, OmegaConf

from runner.config import secret_input
from runner.model import secrets
from runner.model.errors import UsageError, brief

# joblib divides the cores between its workers through these.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS")
_OWN_TARGETS = ("launcher._target_", "sweeper._target_", "sweeper.sampler._target_")


def check(config: DictConfig) -> None:
    """On resolved values, since an interpolation can bring in anything."""
    launcher = config.hydra.launcher
    for key in ("nodes", "tasks_per_node"):
        if launcher.get(key, 1) != 1:
            raise UsageError(
                f"hydra.launcher.{key} must be 1: a job starts its own ranks, on one node. "
                "For several nodes, use torchrun, srun or mpirun"
            )
    if "submitit_folder" in launcher and "%" in config.hydra.sweep.dir:
        raise UsageError("submitit reads % in a path as a placeholder; name an out without it")
    nodes = {
        name: OmegaConf.to_container(config.hydra[name], resolve=True)
        for name in ("launcher", "sweeper")
    }
    for key, value in _leaves(nodes, ""):
        if key.endswith("_target_") and key not in _OWN_TARGETS:
            raise UsageError(f"hydra.{key} is refused; a config cannot run code")
        if secrets.masked(str(value)) != str(value):
            raise secret_input.refusal(f"hydra.{key}")
        if not str(value).isprintable() and not key.startswith("launcher.setup"):
            raise UsageError(
                f"hydra.{key}={brief(value)} must be one line: it goes into a batch script"
            )


def check_scheduler(config: DictConfig) -> None:
    if _is(config, "SlurmLauncher") and not shutil.which("sbatch"):
        raise UsageError("there is no sbatch here. Submit from a Slurm node, or use submitit_local")


def changed_variables(config: DictConfig) -> tuple[str, ...]:
    """Variables that the launcher sets unasked, and that would change what is measured."""
    if _is(config, "JoblibLauncher"):
        return _THREAD_LIMITS
    if _is(config, "LocalLauncher") and config.hydra.launcher.gpus_per_node is None:
        return ("CUDA_VISIBLE_DEVICES",)  # it would hide all GPUs
    return ()


def abandons_jobs(config: DictConfig) -> bool:
    """joblib drops the rest of a batch when one of its processes dies."""
    return _is(config, "JoblibLauncher")


@contextmanager
def all_jobs_ending(config: DictConfig) -> Iterator[None]:
    """submitit's launcher raises at the first job that died, while the others still run.

    It does not hand out its jobs, so they are noted as they are submitted. They are then awaited,
    or after Ctrl-C cancelled.
    """
    if not (_is(config, "LocalLauncher") or _is(config, "SlurmLauncher")):
        yield
        return
    import submitit

    jobs: list[Any] = []

    class Noting(submitit.AutoExecutor):
        def map_array(self, *arguments: Any) -> list[Any]:
            submitted = super().map_array(*arguments)
            jobs.extend(submitted)
            return submitted

    try:
        with patch.object(submitit, "AutoExecutor", Noting):
            try:
                yield
            except Exception:
                for job in jobs:
                    job.wait()
                raise
    except KeyboardInterrupt:
        for job in jobs:
            if not job.done():
                job.cancel(check=False)
        raise


def grid_ending_quietly(config: DictConfig) -> AbstractContextManager[Any]:
    """Optuna's grid ends by stopping the study, which under Hydra raises if the last trial failed.

    The sweeper counts the grid's trials itself.
    """
    is_grid = str(OmegaConf.select(config, "hydra.sweeper.sampler._target_")).endswith(
        "GridSampler"
    )
    return patch("optuna.Study.stop") if is_grid else nullcontext()


def _is(config: DictConfig, name: str) -> bool:
    return bool(config.hydra.launcher._target_.endswith(f".{name}"))


def _leaves(node: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict | list):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _leaves(child, f"{key}.{name}".lstrip("."))
    else:
        yield key, node
