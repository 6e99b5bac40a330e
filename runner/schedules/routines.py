"""A channel's steps as a list of instructions for each rank, for a kernel that runs them all.

There are two protocols, named as in NCCL. In Simple, ranks reach into each other's buffers, and
flags beside the data keep them in order. In LL (low latency) a rank touches only its own buffers,
and every hop is a message whose words carry their own flag.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.schedules import ordering
from runner.schedules.channels import Steps
from runner.schedules.lowering import Move, Place


class Message(NamedTuple):
    rank: int  # the receiver
    number: int  # counts the messages of this channel to that rank
    sender: int


@dataclass
class Instruction:
    """Wait, reduce what is read and received, write and send the result, then signal."""

    move: Move  # gives the length, and whether a reduction ends here
    reads: list[Place] = field(default_factory=list)
    receives: list[Message] = field(default_factory=list)
    writes: list[Place] = field(default_factory=list)
    sends: list[Message] = field(default_factory=list)
    waits: ordering.Waits = field(default_factory=dict)
    signals: set[int] = field(default_factory=set)  # the ranks that learn of `tick`
    tick: int = 0
    pairs: bool = False  # instead of reducing, it copies each read to the write at the same index
    has_met_all: bool = False  # once its wait is over, every peer is known to be in the call


@dataclass
class Routine:
    """One rank's part of one channel.

    The four sets hold the other ranks that it signals or awaits as it enters and leaves a call.
    """

    instructions: list[Instruction] = field(default_factory=list)
    inbox: list[int] = field(default_factory=list)  # the length of each message that it receives
    signals_entry: set[int] = field(default_factory=set)
    awaits_entry: set[int] = field(default_factory=set)
    signals_exit: set[int] = field(default_factory=set)
    awaits_exit: set[int] = field(default_factory=set)

    @property
    def peers(self) -> list[int]:
        """The ranks with which the routine exchanges flags."""
        sets = [self.signals_entry, self.awaits_entry, self.signals_exit, self.awaits_exit]
        sets += [{*each.waits, *each.signals} for each in self.instructions]
        return sorted(set().union(*sets))


def simple(steps: Steps, ranks: int) -> dict[int, Routine]:
    """Return each rank's routine in the Simple protocol."""
    routines: dict[int, Routine] = defaultdict(Routine)
    *table, leaving = ordering.of_steps(steps, ranks)
    last: dict[tuple[int, int], Instruction] = {}  # each rank's last instruction in each tick
    for number, (moves, row) in enumerate(zip(steps, table, strict=True)):
        tick = ordering.tick_after(number)
        for move in moves:
            instruction = Instruction(move, [*move.sources], writes=[*move.destinations], tick=tick)
            if (move.rank, tick) not in last:  # a step's first instruction does the waiting
                for other, awaited in row[move.rank].items():
                    if awaited == ordering.ENTERED:
                        routines[move.rank].awaits_entry.add(other)
                        routines[other].signals_entry.add(move.rank)
                    else:
                        instruction.waits[other] = awaited
                        last[other, awaited].signals.add(move.rank)
            routines[move.rank].instructions.append(instruction)
            last[move.rank, tick] = instruction
    for rank, visitors in enumerate(leaving):
        for visitor in visitors:
            routines[rank].awaits_exit.add(visitor)
            routines[visitor].signals_exit.add(rank)
    return dict(routines)


def pair_copies(routine: Routine, most: int) -> None:
    """Join a step's plain copies, `most` at a time, so that their loads are in flight together."""

    def can_join(last: Instruction, new: Instruction) -> bool:
        is_alike = (last.tick, last.move.length) == (new.tick, new.move.length)
        return is_alike and last.pairs and new.pairs and len(last.reads) < most

    joined: list[Instruction] = []
    for instruction in routine.instructions:
        instruction.pairs = len(instruction.reads) == len(instruction.writes) == 1
        if joined and can_join(joined[-1], instruction):
            joined[-1].reads += instruction.reads
            joined[-1].writes += instruction.writes
            joined[-1].signals = instruction.signals  # a step's first waits, and its last signals
        else:
            joined.append(instruction)
    routine.instructions = joined


def mark_meetings(by_rank: dict[int, Routine]) -> None:
    """Mark the instruction by which each rank has heard from all others, if it ever has."""
    for rank, routine in by_rank.items():
        heard = [{*each.waits, *(m.sender for m in each.receives)} for each in routine.instructions]
        unheard = by_rank.keys() - {rank}
        for instruction, ranks in zip(routine.instructions, heard, strict=True):
            unheard -= ranks
            if not unheard:
                instruction.has_met_all = True
                break


def low_latency(steps: Steps, in_order: bool = False) -> dict[int, Routine]:
    """Return each rank's routine in the LL protocol.

    Each message has room of its own, so a send never waits. That room exists twice, for even and
    odd calls. Here `awaits_entry` names the ranks that must have left the call before the last, so
    that no message is overwritten unread.

    The kernel reduces what it receives before what it reads. With `in_order`, a rank sends itself
    its own operands too, so that all ranks reduce in the order of the sources.
    """
    routines: dict[int, Routine] = defaultdict(Routine)
    # Each place's value is in the registers of one instruction of the place's rank. That
    # instruction sends the value to the ranks that need it.
    holders: dict[Place, Instruction] = {}
    # These instructions only read an input in order to send it. They run before all others.
    inputs: dict[int, list[Instruction]] = defaultdict(list)

    def send(sender: Instruction, source: int, destination: int) -> Message:
        inbox = routines[destination].inbox
        inbox.append(sender.move.length)
        message = Message(destination, len(inbox) - 1, source)
        sender.sends.append(message)
        if source != destination:
            routines[source].awaits_entry.add(destination)
            routines[destination].signals_exit.add(source)
        return message

    def add(rank: int, instruction: Instruction) -> None:
        routines[rank].instructions.append(instruction)
        holders.update(dict.fromkeys(instruction.writes, instruction))

    for moves in steps:
        # A delivery writes a message to its destination. Deliveries come last in a step, so that
        # they hold up none of the step's work.
        deliveries: list[Instruction] = []
        for move in moves:
            instruction = Instruction(move)
            plain = move._replace(final=False)
            receives_all = in_order and any(place.rank != move.rank for place in move.sources)
            for place in move.sources:
                if place.rank == move.rank and not receives_all:
                    instruction.reads.append(place)
                    continue
                if place not in holders:
                    holders[place] = Instruction(plain, [place])
                    inputs[place.rank].append(holders[place])
                instruction.receives.append(send(holders[place], place.rank, move.rank))
            for place in move.destinations:
                if place.rank == move.rank:
                    instruction.writes.append(place)
                else:
                    message = send(instruction, move.rank, place.rank)
                    deliveries.append(Instruction(plain, receives=[message], writes=[place]))
            add(move.rank, instruction)
        for delivery in deliveries:
            add(delivery.writes[0].rank, delivery)
    for rank, instructions in inputs.items():
        routines[rank].instructions = instructions + routines[rank].instructions
    return dict(routines)
