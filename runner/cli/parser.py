"""Subcommands' arguments, with errors in the same form as all others."""

import argparse
from typing import NoReturn

from runner.model.errors import UsageError, brief, hint


class Listed(argparse.Action):
    """An option that takes a list with commas. `--sizes 1MiB --sizes 1GiB` names both sizes."""

    def __call__(
        self, parser: object, namespace: object, values: object, option_string: str | None = None
    ) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, values if earlier is self.default else f"{earlier},{values}")


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(prog=f"busbench {command}", description=description)

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        known = [option for action in self._actions for option in action.option_strings]
        # In the habit of the run command, people write out=DIR and topology=dgx1.
        as_keys = ("out=", "topology=") if "--topology" in known else "out="
        arguments = [f"--{text}" if text.startswith(as_keys) else text for text in arguments]
        options, unknown = self.parse_known_intermixed_args(arguments)
        if unknown:
            raise UsageError(f"unknown argument '{brief(unknown[0])}'. {hint(unknown[0], known)}")
        return options

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`")
