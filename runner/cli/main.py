"""The entry point, which picks the subcommand."""

import gc
import os
import signal
import sys
import warnings
from difflib import get_close_matches
from importlib import import_module
from typing import NoReturn

from runner.cli.exits import Terminated, guarded
from runner.model import forks, limits
from runner.model.errors import InputWarning, UsageError, brief

SUBCOMMANDS = {  # each is `main(arguments) -> exit code` in a module that is imported on demand
    "list": "listing",
    "info": "info",
    "rerun": "rerun",
    "report": "report",
    "compare": "compare",
    "import": "importing",
    "diagnose": "diagnose",
    "check": "check",
    "draw": "draw",
    "topology": "topology",
    "predict": "predict",
}
# At Python's default of 700, the garbage collector takes a fifth of a short command's time.
OBJECTS_BETWEEN_COLLECTIONS = 20_000


def script() -> NoReturn:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    forks.allowed = True
    signal.signal(signal.SIGTERM, _terminate)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # shells start `job &` with it ignored
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed: its number must not go to a result file
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]
    warnings.simplefilter("always", InputWarning)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    code = guarded(lambda: _dispatch(sys.argv[1:]))
    gc.freeze()  # or Python would walk all of pandas and matplotlib several times as it exits
    sys.exit(code)


def _dispatch(arguments: list[str]) -> int:
    if any(len(argument) > limits.ARGUMENT_LENGTH for argument in arguments):
        raise UsageError(
            f"an argument is longer than the limit of {limits.ARGUMENT_LENGTH} characters"
        )
    first = arguments[0] if arguments else "--help"
    if first in SUBCOMMANDS:
        module, arguments = SUBCOMMANDS[first], arguments[1:]
    elif first in ("--completion", "--complete", "-sc", "--shell-completion"):
        module = "completion"
    elif first == "help" or {"-h", "--help", "--hydra-help", "--version"} & {first, *arguments}:
        module = "help"
    else:
        _refuse_a_misspelt_command(first)
        module = "run"
    code: int = import_module(f"runner.cli.{module}").main(arguments)
    return code


def _refuse_a_misspelt_command(word: str) -> None:
    is_an_override_or_a_flag = "=" in word or word.startswith("-")
    near = get_close_matches(word[:30], SUBCOMMANDS, n=1, cutoff=0.7)
    if near and not is_an_override_or_a_flag:
        raise UsageError(f"unknown command '{brief(word)}'. Did you mean {near[0]}?")


def _terminate(*_: object) -> None:
    raise Terminated
