"""Rewrite a schedule for ranks whose input and output share one buffer."""

from runner.schedules.language import Op, Schedule
from runner.schedules.verifier import Verified, aliases, verify


def rewritten(schedule: Verified) -> Verified:
    """Return the in-place schedule. Raise `ScheduleError` if it overwrites an input too early."""
    alias = aliases(schedule.collective, schedule.ranks, schedule.root, schedule.chunks)

    def renamed(op: Op) -> Op:
        sources = [alias.get(slot, slot) for slot in op.sources]
        # A copy from a slot to the same slot has nothing left to do.
        destinations = [slot for slot in op.destinations if [slot] != sources]
        return Op(op.rank, sources, destinations)

    steps = [[op for op in map(renamed, step) if op.destinations] for step in schedule.operations]
    return verify(
        Schedule(steps, schedule.chunks),
        schedule.collective,
        schedule.ranks,
        schedule.root,
        in_place=True,
    )
