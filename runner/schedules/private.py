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
    made = Schedule(_Rewriting(schedule, by_messages).steps(), schedule.chunks)
    return verify(made, schedule.collective, schedule.ranks, schedule.root)


class _Rewriting:
    def __init__(self, schedule: Verified, by_messages: bool) -> None:
        self._schedule = schedule
        self._by_messages = by_messages
        self._ops = {
            (number, place): op
            for number, step in enumerate(schedule.operations)
            for place, op in enumerate(step)
        }
        ops = self._ops.items()
        self._last_write = {slot: at for at, op in ops for slot in op.destinations}
        self._last_read = {slot: at for at, op in ops for slot in op.sources}
        # A schedule that only writes to peers may be meant for links on which reading is slow.
        self._may_fetch = any(slot.rank != op.rank for _, op in ops for slot in op.sources)
        self._alias = aliases(schedule.collective, schedule.ranks, schedule.root, schedule.chunks)
        first_free = first_free_scratch(schedule)
        self._free = [count(first_free) for _ in range(schedule.ranks)]
        self._stand_ins: dict[Slot, Slot] = {}
        self._copies_out: list[Op] = []

    def steps(self) -> list[list[Op]]:
        steps: list[list[Op]] = [[] for _ in self._schedule.steps]
        for at, op in self._ops.items():
            sources = [self._source(slot, at) for slot in op.sources]
            steps[at[0]].append(Op(op.rank, sources, self._destinations(at)))
        stand_ins = self._stand_ins.items()
        copies_in = [pull(copy, slot) for slot, copy in stand_ins if slot.buffer == "input"]
        return [copies_in, *steps, self._copies_out]

    def _new_scratch(self, rank: int) -> Slot:
        return scratch(rank, next(self._free[rank]))

    def _stand_in(self, slot: Slot) -> Slot:
        if slot not in self._stand_ins:
            self._stand_ins[slot] = self._new_scratch(slot.rank)
        return self._stand_ins[slot]

    def _source(self, slot: Slot, at: Position) -> Slot:
        if slot.buffer == "scratch" or (slot.buffer == "input" and self._can_read(slot, at)):
            return slot
        return self._stand_in(slot)

    def _can_read(self, given: Slot, at: Position) -> bool:
        if given.rank != self._ops[at].rank:
            return self._by_messages
        if not self._schedule.collective.reduces or given not in self._alias:
            return True  # even in place, it keeps its content
        overwritten = self._last_write[self._alias[given]]
        return at[0] < overwritten[0] or at == overwritten

    def _destinations(self, at: Position) -> list[Slot]:
        op = self._ops[at]
        written = []
        delivered = []  # other ranks' outputs, which need nothing but a last copy
        for slot in op.destinations:
            is_read_later = self._last_read.get(slot, at) > at
            if slot.buffer == "scratch":
                written.append(slot)
            elif at != self._last_write[slot]:
                written.append(self._stand_in(slot))
            elif slot.rank == op.rank or self._by_messages:
                written += [slot, self._stand_in(slot)] if is_read_later else [slot]
            elif is_read_later:
                written.append(self._stand_in(slot))
                self._copies_out.append(pull(slot, written[-1]))
            else:
                delivered.append(slot)
        if len(delivered) > 1 and self._may_fetch:  # one copy, which they all fetch, is less work
            written.append(self._new_scratch(op.rank))
            self._copies_out += [pull(slot, written[-1]) for slot in delivered]
        else:
            written += map(self._stand_in, delivered)
            self._copies_out += [pull(slot, self._stand_in(slot)) for slot in delivered]
        return written
