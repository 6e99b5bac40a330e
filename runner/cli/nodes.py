"""Run a command that needs workers: on this machine, or as one of a launcher's processes."""

from collections.abc import Callable
from functools import partial

from runner.cli.exits import guarded
from runner.engine import trust
from runner.harness.multinode import cluster, follower, launcher_env
from runner.harness.protocol.trust import Trusted
from runner.harness.supervisor.pool import Pool


def on_every_node(
    command: Callable[[list[str], Pool], int],
    arguments: list[str],
    trusted: Callable[[list[str]], Trusted] = trust.of_command_line,
) -> int:
    """Rank 0 runs `command`. The others exit as it does, once any error has been printed.

    `trusted` returns the code and the settings that the others take from their own arguments.
    """
    launched = launcher_env.detect()
    if launched and launched.rank:
        return follower.serve(launched, trusted(arguments))
    pool = cluster.ClusterPool(launched) if launched else Pool()
    code = 1
    try:
        code = guarded(partial(command, arguments, pool))
    finally:
        pool.close(code)
    return code
