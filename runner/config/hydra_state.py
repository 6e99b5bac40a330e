"""Run Hydra without disturbing a caller's Hydra program, and turn its errors into `UsageError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from hydra import version
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException
from omegaconf import errors

from runner.config import hydra_internals, names, secret_input
from runner.config.named_files import NamedFiles
from runner.model.errors import UsageError, brief
from runner.model.job import Config

E = TypeVar("E", bound=BaseException)

_EXPECTED = {"Integer": "a whole number", "Float": "a number", "bool": "true or false"}
_EXTRAS = {  # for each option, the extra of busbench that installs it, and the package
    "hydra/launcher/submitit_slurm": ("submitit", "hydra-submitit-launcher"),
    "hydra/launcher/submitit_local": ("submitit", "hydra-submitit-launcher"),
    "hydra/launcher/joblib": ("joblib", "hydra-joblib-launcher"),
    "hydra/sweeper/optuna": ("optuna", "hydra-optuna-sweeper"),
}


@contextmanager
def own_state(named: NamedFiles) -> Iterator[None]:
    """Give Hydra busbench's global state within the block, and the caller's again after it."""
    with hydra_internals.singletons_set_aside([version.VersionBase, HydraConfig, JobRuntime]):
        version.setbase("1.3")
        setup_globals()
        JobRuntime().set("name", "busbench")
        _store_schema(ConfigStore.instance())
        with secret_input.no_secrets_from_the_environment(named):
            yield


@cache
def _store_schema(store: ConfigStore) -> None:
    """Store the schema once for each store, since that is slow. Launchers may replace the store."""
    store.store("busbench_schema", Config)


@contextmanager
def usage_errors() -> Iterator[None]:
    """Report the errors that Hydra and OmegaConf raise within the block as bad input."""
    try:
        yield
    except RecursionError:
        raise UsageError("configs include each other in a circle") from None
    except MissingConfigException as error:
        raise _missing_config(error) from None
    except (HydraException, errors.OmegaConfBaseException) as error:
        raise _explained(error) from None
    except (ValueError, OverflowError, AssertionError) as error:  # from a malformed defaults list
        raise _explained(error) from None


def _missing_config(error: MissingConfigException) -> UsageError:
    path = str(error.missing_cfg_file)
    if path not in _EXTRAS:
        return UsageError(brief(str(error).partition("Config search path")[0], 600))
    group, _, option = path.rpartition("/")
    extra, package = _EXTRAS[path]
    return UsageError(
        f"{group}={option} is not installed. Run `pip install {package}`, or in a clone "
        f"`pip install '.[{extra}]'`"
    )


def _explained(error: BaseException) -> UsageError:
    if refusal := _among_causes(error, UsageError):  # OmegaConf wraps what a resolver raises
        return refusal
    cause = _among_causes(error, errors.OmegaConfBaseException)
    if cause is None:
        return UsageError(brief(error, 600) or "Hydra cannot compose these configs")
    key = str(cause.full_key)
    problem = brief(str(cause).partition("\n")[0], 300)
    if isinstance(cause, errors.ConfigKeyError | errors.ConfigAttributeError):
        if not key.startswith("hydra"):
            return names.unknown_key(key)
        return UsageError(f"{key}: the chosen launcher or sweeper has no such setting")
    if isinstance(cause, errors.ValidationError):
        for kind, expected in _EXPECTED.items():
            if f"to {kind}" in problem:
                return UsageError(f"{key}={brief(cause.value)}: expected {expected}")
    return UsageError(f"{key}: {problem}")


def _among_causes(error: BaseException | None, kind: type[E]) -> E | None:
    """Return the first exception of this kind among `error` and the exceptions that led to it."""
    while error:
        if isinstance(error, kind):
            return error
        error = error.__cause__ or error.__context__
    return None
