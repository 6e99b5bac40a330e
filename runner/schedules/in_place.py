"""Rewrite a schedule for ranks whose input and output share one buffer."""

from runner.schedules.language import Op, Schedule
from runner.schedules.verifier import Verified, aliases, verify


def rewritten(schedule: Verified) -> Verified:
    """Raises `ScheduleError` if it would overwrite an input that it still needs."""
    alias = aliases(schedule.collective, schedule.ranks, schedule.root, schedule.chunks)

    def of(op: Op) -> Op:
        sources = [alias.get(slot, slot) for slot in op.sources]
        return Op(op.rank, sources, [slot for slot in op.destinations if [slot] != sources])

    steps = [[op for op in map(of, step) if op.destinations] for step in schedule.operations]
    where = schedule.collective, schedule.ranks, schedule.root
    return verify(Schedule(steps, schedule.chunks), *where, in_place=True)
