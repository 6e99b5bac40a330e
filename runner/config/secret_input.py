"""Keep secrets out of the config, since Hydra and the result folder save all that is in it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from omegaconf import OmegaConf
from omegaconf.resolvers import oc

from runner.config.named_files import NamedFiles
from runner.model import secrets
from runner.model.errors import UsageError, brief
from runner.model.variables import LIBRARY_VARIABLE

_ONE_LIBRARY_SETTING = re.compile(
    rf"""\+*(?:env\.)?(?P<name>{LIBRARY_VARIABLE.pattern})"""
    r"""=(?:(?P<bare>[^'",]+)|'(?P<single>[^']+)'|"(?P<double>[^"]+)")"""
)
_ADVICE = "Export it in the environment instead: workers inherit that, and it is never saved"


@contextmanager
def moved_to_the_environment(arguments: Sequence[str]) -> Iterator[list[str]]:
    """Export the secret library settings among `arguments`, and yield the other arguments."""
    others = []
    exports = {}
    for argument in arguments:
        if secrets.masked(argument) == argument:
            others.append(argument)
        elif setting := _ONE_LIBRARY_SETTING.fullmatch(argument):
            exports[setting["name"]] = setting["bare"] or setting["single"] or setting["double"]
        else:
            raise refusal(brief(argument))
    before = {name: os.environ[name] for name in exports if name in os.environ}
    os.environ.update(exports)
    try:
        yield others
    finally:
        for name in exports:
            del os.environ[name]
        os.environ.update(before)


def refusal(what: str) -> UsageError:
    return UsageError(f"{what} holds a secret, which would be saved with the results. {_ADVICE}")


@contextmanager
def no_secrets_from_the_environment(named: NamedFiles) -> Iterator[None]:
    """Within the block, `${oc.env:NAME}` refuses to read a secret, and `named` notes the rest."""

    def variable(name: str, *default: Any) -> str | None:
        value = os.environ.get(name, named.first_run.variables.get(name))
        if value is None:
            return oc.env(name, *default)
        if secrets.is_secret(name, value):
            raise UsageError(
                f"a config may not read the variable {brief(name)}: it looks like a secret, and a "
                "config is saved with the results"
            )
        named.variables[name] = value
        return value

    OmegaConf.register_new_resolver("oc.env", variable, replace=True)
    try:
        yield
    finally:
        OmegaConf.register_new_resolver("oc.env", oc.env, replace=True)
