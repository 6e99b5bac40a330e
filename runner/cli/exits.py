"""Turn expected failures into messages and exit codes."""

import errno
import os
import signal
import sys
from collections.abc import Callable

from runner.model import secrets
from runner.model.errors import UsageError


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is handled like Ctrl-C."""


def guarded(command: Callable[[], int]) -> int:
    from runner.harness.supervisor.pool import PoolError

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
        advice = ". Free some space; `report DIR --out OTHER` writes elsewhere" if full else ""
        return _fail(f"error: {error}{advice}", 1)
    except MemoryError:
        return _fail("error: out of memory", 1)


def _fail(message: str, code: int) -> int:
    print(secrets.scrubbed(message), file=sys.stderr)
    return code
