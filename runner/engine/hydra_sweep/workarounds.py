"""Guard against the limits and the quirks of Hydra's launchers and sweepers."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner.config import secret_input
from runner.model import secrets
from runner.model.errors import UsageError, brief

# joblib divides the cores between its workers through these.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS")
# These name the classes of the plug-ins themselves. Any other `_target_` is refused.
_PLUGIN_TARGETS = ("launcher._target_", "sweeper._target_", "sweeper.sampler._target_")


def refuse_bad_settings(config: DictConfig) -> None:
    """Refuse settings of the launcher and the sweeper that cannot work, or that are not safe.

    The values are resolved first, since an interpolation can bring in anything.
    """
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
        if key.endswith("_target_") and key not in _PLUGIN_TARGETS:
            raise UsageError(f"hydra.{key} is refused; a config cannot run code")
        if secrets.masked(str(value)) != str(value):
            raise secret_input.refusal(f"hydra.{key}")
        if not str(value).isprintable() and not key.startswith("launcher.setup"):
            raise UsageError(
                f"hydra.{key}={brief(value)} must be one line: it goes into a batch script"
            )


def require_scheduler(config: DictConfig) -> None:
    if _launcher_is(config, "SlurmLauncher") and not shutil.which("sbatch"):
        raise UsageError("there is no sbatch here. Submit from a Slurm node, or use submitit_local")


def changed_variables(config: DictConfig) -> tuple[str, ...]:
    """Return the variables that the launcher sets unasked, and that would change the results."""
    if _launcher_is(config, "JoblibLauncher"):
        return _THREAD_LIMITS
    if _launcher_is(config, "LocalLauncher") and config.hydra.launcher.gpus_per_node is None:
        return ("CUDA_VISIBLE_DEVICES",)  # it would hide all GPUs
    return ()


def abandons_jobs(config: DictConfig) -> bool:
    """Return whether the launcher drops the rest of a batch when one of its processes dies."""
    return _launcher_is(config, "JoblibLauncher")


@contextmanager
def all_jobs_ending(config: DictConfig) -> Iterator[None]:
    """Leave the block only when all of submitit's jobs have ended, or cancel them after Ctrl-C.

    submitit's launcher raises at the first job that died, while the others still run. It does not
    hand out its jobs, so they are noted as they are submitted.
    """
    if not (_launcher_is(config, "LocalLauncher") or _launcher_is(config, "SlurmLauncher")):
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
        with _attribute_replaced(submitit, "AutoExecutor", Noting):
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


@contextmanager
def grid_ending_quietly(config: DictConfig) -> Iterator[None]:
    """Keep Optuna's grid from stopping its study, which raises if the last trial has failed.

    The search ends all the same, because Hydra's sweeper counts the grid's trials itself.
    """
    sampler = OmegaConf.select(config, "hydra.sweeper.sampler._target_")
    if not str(sampler).endswith("GridSampler"):
        yield
        return
    import optuna

    with _attribute_replaced(optuna.Study, "stop", lambda study: None):
        yield


@contextmanager
def _attribute_replaced(owner: object, name: str, replacement: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _launcher_is(config: DictConfig, class_name: str) -> bool:
    return bool(config.hydra.launcher._target_.endswith(f".{class_name}"))


def _leaves(node: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Yield each plain value in nested mappings and lists, with its dotted key."""
    if not isinstance(node, dict | list):
        yield key, node
        return
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for name, child in children:
        yield from _leaves(child, f"{key}.{name}".lstrip("."))
