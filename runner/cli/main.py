"""The entry point: pick the subcommand, and turn expected failures into messages and exit codes."""

import errno
import os
import signal
import sys
import warnings
from collections.abc import Callable
from difflib import get_close_matches
from importlib import import_module
from typing import NoReturn

from runner import limits
from runner.errors import InputWarning, UsageError, brief

SUBCOMMANDS = {  # each is `main(arguments) -> exit code` in a module that is imported on demand
    "list": "listing",
    "info": "info",
    "report": "report",
    "compare": "compare",
    "import": "importing",
    "diagnose": "diagnose",
}


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is handled like Ctrl-C."""


def script() -> NoReturn:
    signal.signal(signal.SIGTERM, _terminate)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # shells start `job &` with it ignored
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]
    warnings.simplefilter("always", InputWarning)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    sys.exit(guarded(lambda: _dispatch(sys.argv[1:])))


def guarded(command: Callable[[], int]) -> int:
    from runner.harness.pool import PoolError

    try:
        return command()
    except UsageError as error:
        return _fail(f"error: {error}", 2)
    except KeyboardInterrupt as interrupt:
        return _fail(
            "interrupted", 128 + signal.SIGTERM if isinstance(interrupt, Terminated) else 130
        )
    except BrokenPipeError:  # `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 1
    except (PoolError, OSError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        advice = ". Free some space; `report DIR --out OTHER` writes elsewhere" * full
        return _fail(f"error: {error}{advice}", 1)
    except MemoryError:
        return _fail("error: out of memory", 1)


def _dispatch(arguments: list[str]) -> int:
    if any(len(argument) > limits.ARGUMENT_LENGTH for argument in arguments):
        raise UsageError(
            f"an argument is longer than the limit of {limits.ARGUMENT_LENGTH} characters"
        )
    first = arguments[0] if arguments else "--help"
    module, rest = SUBCOMMANDS.get(first, "run"), arguments[first in SUBCOMMANDS :]
    if module == "run":
        if first in ("--completion", "--complete", "-sc", "--shell-completion"):
            module = "completion"
        elif first == "help" or {"-h", "--help", "--version"} & {first, *arguments}:
            module = "help"
        elif "=" not in first and (near := get_close_matches(first[:30], SUBCOMMANDS, 1, 0.7)):
            raise UsageError(f"unknown command '{brief(first)}'. Did you mean {near[0]}?")
    code: int = import_module(f"runner.cli.{module}").main(rest)
    return code


def _terminate(*_: object) -> None:
    raise Terminated


def _fail(message: str, code: int) -> int:
    print(message, file=sys.stderr)
    return code
