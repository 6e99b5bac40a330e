"""Rewrite a schedule for inputs and outputs that are a job's own tensors.

Peers cannot address those tensors, and an output may be the same memory as an input. So scratch
slots stand in for them on the way, and an output is written once, with its final content.
"""

from itertools import count

from runner.schedules.language import Op, Schedule, Slot, pull, scratch
from runner.schedules.pushing import first_free_scratch
from runner.schedules.verifier import Verified, aliases, verify

Position = tuple[int, int]  # of an operation: its step, and its place in the step


def rewritten(schedule: Verified, by_messages: bool) -> Verified:
    """Return a schedule with the same hops, which is right both in place and out of place.

    Only a slot's own rank touches an input or an output. With `by_messages` that is left to the LL
    protocol, in which a rank sends its inputs first and writes what it receives itself.
    """
    ops = {
        (number, place): op
        for number, step in enumerate(schedule.operations)
        for place, op in enumerate(step)
    }
    last_write = {slot: at for at, op in ops.items() for slot in op.destinations}
    last_read = {slot: at for at, op in ops.items() for slot in op.sources}
    first_free = first_free_scratch(schedule)
    free = [count(first_free) for _ in range(schedule.ranks)]
    stand_ins: dict[Slot, Slot] = {}

    def stand_in(slot: Slot) -> Slot:
        if slot not in stand_ins:
            stand_ins[slot] = scratch(slot.rank, next(free[slot.rank]))
        return stand_ins[slot]

    collective = schedule.collective
    alias = aliases(collective, schedule.ranks, schedule.root, schedule.chunks)

    def can_read_directly(slot: Slot, at: Position) -> bool:
        if slot.buffer != "input":
            return slot.buffer == "scratch"
        if slot.rank != ops[at].rank:
            return by_messages
        if not collective.reduces or slot not in alias:  # in place, it would keep its content
            return True
        overwritten = last_write[alias[slot]]
        return at[0] < overwritten[0] or at == overwritten

    def destinations_for(slot: Slot, at: Position) -> list[Slot]:
        if slot.buffer == "scratch":
            return [slot]
        if at != last_write[slot]:
            return [stand_in(slot)]
        if slot.rank != ops[at].rank and not by_messages:
            copies_out.append(pull(slot, stand_in(slot)))
            return [stand_in(slot)]
        is_read_later = last_read.get(slot, at) > at
        return [slot, stand_in(slot)] if is_read_later else [slot]

    copies_out: list[Op] = []
    steps: list[list[Op]] = [[] for _ in schedule.steps]
    for at, op in ops.items():
        sources = [slot if can_read_directly(slot, at) else stand_in(slot) for slot in op.sources]
        destinations = [each for slot in op.destinations for each in destinations_for(slot, at)]
        steps[at[0]].append(Op(op.rank, sources, destinations))
    copies_in = [pull(copy, slot) for slot, copy in stand_ins.items() if slot.buffer == "input"]
    made = Schedule([copies_in, *steps, copies_out], schedule.chunks)
    return verify(made, collective, schedule.ranks, schedule.root)
