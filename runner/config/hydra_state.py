"""Run Hydra without disturbing a caller's own Hydra program, and give its errors our form."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from hydra import version
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException
from omegaconf import errors

from runner.config import names, secret_input
from runner.model.errors import UsageError, brief
from runner.model.job import Config

E = TypeVar("E", bound=BaseException)

_EXPECTED = {"Integer": "a whole number", "Float": "a number", "bool": "true or false"}
_EXTRAS = {  # option: our extra, and the package in it
    "hydra/launcher/submitit_slurm": ("submitit", "hydra-submitit-launcher"),
    "hydra/launcher/submitit_local": ("submitit", "hydra-submitit-launcher"),
    "hydra/launcher/joblib": ("joblib", "hydra-joblib-launcher"),
    "hydra/sweeper/optuna": ("optuna", "hydra-optuna-sweeper"),
}


@contextmanager
def own_state() -> Iterator[None]:
    kinds: list[type] = [version.VersionBase, HydraConfig, JobRuntime]
    callers = {
        kind: Singleton._instances.pop(kind) for kind in kinds if kind in Singleton._instances
    }
    try:
        version.setbase("1.3")
        setup_globals()
        JobRuntime().set("name", "busbench")
        ConfigStore.instance().store("busbench_schema", Config)
        with secret_input.no_secrets_from_the_environment():
            yield
    finally:
        for kind in kinds:
            Singleton._instances.pop(kind, None)
        Singleton._instances.update(callers)


@contextmanager
def usage_errors() -> Iterator[None]:
    """Hydra answers a malformed defaults list with plain Python errors too."""
    try:
        yield
    except RecursionError:
        raise UsageError("configs include each other in a circle") from None
    except MissingConfigException as error:
        if extra := _EXTRAS.get(str(error.missing_cfg_file)):
            group, _, option = str(error.missing_cfg_file).rpartition("/")
            raise UsageError(
                f"{group}={option} is not installed. Run `pip install {extra[1]}`, or in a clone "
                f"`pip install '.[{extra[0]}]'`"
            ) from None
        raise UsageError(brief(str(error).partition("Config search path")[0], 600)) from None
    except (
        HydraException,
        errors.OmegaConfBaseException,
        ValueError,
        OverflowError,
        AssertionError,
    ) as error:
        raise _explained(error) from None


def _explained(error: BaseException) -> UsageError:
    if refusal := _among_causes(error, UsageError):  # OmegaConf wraps what our resolver raises
        return refusal
    cause = _among_causes(error, errors.OmegaConfBaseException)
    if cause is None:
        return UsageError(brief(error, 600) or "Hydra cannot compose these configs")
    key, problem = str(cause.full_key), brief(str(cause).partition("\n")[0], 300)
    if isinstance(cause, errors.ConfigKeyError | errors.ConfigAttributeError):
        if not key.startswith("hydra"):
            return names.unknown_key(key)
        return UsageError(f"{key}: the chosen launcher or sweeper has no such setting")
    if isinstance(cause, errors.ValidationError):
        wanted = next((text for kind, text in _EXPECTED.items() if f"to {kind}" in problem), None)
        if wanted:
            return UsageError(f"{key}={brief(cause.value)}: expected {wanted}")
    return UsageError(f"{key}: {problem}")


def _among_causes(error: BaseException | None, kind: type[E]) -> E | None:
    """The first exception of this kind among `error` and the exceptions that led to it."""
    while error:
        if isinstance(error, kind):
            return error
        error = error.__cause__ or error.__context__
    return None
