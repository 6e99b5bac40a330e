"""Prepare a barrier's point. It moves no data, so its check is that it waits."""

import time
from itertools import count

from runner.harness.worker.context import Context
from runner.model.case import Case
from runner.operations.collectives.execution import Bound
from runner.operations.collectives.library.bind import calls_of, tried
from runner.operations.collectives.point import CollectivePoint

_LATE_SECONDS = 0.02


def prepare(point: CollectivePoint, context: Context) -> Case:
    launches = None if point.through_torch else 1
    call = calls_of(point).barrier(context)
    device = context.device(context.rank)
    bound = tried(Bound(call, arenas={}, device=device, launches=launches), point, context)
    store = context.group.store
    turns = count()

    def check() -> int:
        """One rank comes late and leaves a mark, which the others must find once they are out."""
        turn = next(turns)
        mark = f"{point.id}/{turn}"
        if context.rank == turn % point.ranks:
            time.sleep(_LATE_SECONDS)
            store.add(mark, 1)
        bound.call()
        context.streams.synchronize()
        found_the_mark = store.add(mark, 0) > 0
        return 0 if found_the_mark else 1

    return bound.case(nbytes=0, check=check)
