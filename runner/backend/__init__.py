"""A backend for `torch.distributed`, which runs each collective by the strategy that won.

from runner.backend import register

register("outputs/my_sweep")
torch.distributed.init_process_group("busbench")
"""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch.distributed as dist

from runner.backend import choices, library
from runner.backend.group import NAME, Group
from runner.model import limits
from runner.model.errors import UsageError, brief

__all__ = ["calls", "register"]


def register(
    strategies: str | os.PathLike[str] | Mapping[str, Any],
    *,
    verbose: bool = False,
    sms: int | None = None,
) -> None:
    """Make "busbench" a backend of `torch.distributed`. Every rank must make the same call.

    `strategies` is a result folder, whose winners then run, or a dict such as
    `{"all_reduce": "fused"}`. With `verbose`, each group prints its choices when it starts.
    A collective takes at most `sms` of a GPU's multiprocessors. The default is 32, or half of the
    rank's share if ranks share a GPU.
    """
    if sms is not None and not (type(sms) is int and 1 <= sms <= limits.SMS):
        raise UsageError(f"sms={brief(sms)} is not a number from 1 to {limits.SMS}")
    if isinstance(strategies, Mapping):
        chosen = choices.of_dict(strategies)
    elif isinstance(strategies, str | os.PathLike) and strategies:
        from runner.backend import winners  # only a folder needs pandas

        chosen = winners.of_folder(Path(strategies).expanduser())
    else:
        raise UsageError(
            f"register takes a result folder or a dict, such as {{'all_reduce': 'fused'}}, "
            f"and not {brief(repr(strategies))}"
        )
    create = partial(Group, choices.Settings(chosen, verbose, sms))
    dist.Backend.register_backend(NAME, create, extended_api=True, devices=["cpu", "cuda"])
    library.keep_batches_whole()


def calls(group: dist.ProcessGroup | None = None) -> dict[tuple[str, str], int]:
    """Return how often this rank has called each collective by each strategy, or by `library`.

    A call in a CUDA graph counts once, when it is captured.
    """
    group = group or dist.group.WORLD
    if not isinstance(group, Group):
        raise UsageError(f"this is no process group of the backend {NAME}")
    return dict(group.counts)
