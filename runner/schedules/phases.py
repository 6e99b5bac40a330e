"""Join a list of phases into one schedule.

A phase is a collective within groups of ranks, or plain steps. Each rank holds a list of slots, at
first its input. A phase takes that list as its input, and leaves a list of new scratch slots. The
slots that the last phases leave become the output, each in the place where its content belongs.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import count, zip_longest
from math import lcm
from typing import NamedTuple

from runner.model import limits
from runner.model.collectives import Collective
from runner.schedules import verifier
from runner.schedules.language import Op, Schedule, Slot, given, pull, scratch
from runner.schedules.verifier import Content, ScheduleError, Verified

# Each rank ends with its own slice of these collectives' inputs.
_DEALING = ("reduce_scatter", "scatter", "all_to_all", "all_to_all_v")


class Part(NamedTuple):
    """A phase on one group: a schedule whose rank i is `ranks[i]`."""

    schedule: Verified
    ranks: Sequence[int]

    def inputs(self, member: int) -> int:
        """Return the number of input slots that the group's rank `member` has."""
        schedule = self.schedule
        return schedule.collective.takes(member, schedule.ranks, 0) * schedule.chunks

    def outputs(self, member: int) -> int:
        schedule = self.schedule
        return len(schedule.collective.gives(member, schedule.ranks, 0)) * schedule.chunks


AnyPhase = Sequence[Part] | Schedule


@contextmanager
def blamed(number: int) -> Iterator[None]:
    """Name the phase, counted from 1, in any error."""
    try:
        yield
    except ScheduleError as error:
        raise ScheduleError(f"phase {number}: {error}") from None


def join(phases: Sequence[AnyPhase], collective: Collective, ranks: int, root: int) -> Schedule:
    chunks = _chunks(phases, [collective.takes(rank, ranks, root) for rank in range(ranks)])
    joined = _Joined(verifier.given_inputs(collective, ranks, root, chunks), ranks, chunks)
    for number, phase in enumerate(phases, 1):
        with blamed(number):
            if isinstance(phase, Schedule):
                joined.add_steps(phase)
                continue
            if collective.name in _DEALING:
                joined.sort_by_destination(phase, _reach(phases[number:], ranks))
            joined.add_parts(phase)
    joined.finish(verifier.wanted_outputs(collective, ranks, root, chunks))
    return Schedule(joined.steps, chunks)


def _chunks(phases: Sequence[AnyPhase], blocks: Sequence[int]) -> int:
    """Return the fewest chunks in a block with which each phase's slots hold whole chunks."""
    held = dict(enumerate(map(Fraction, blocks)))  # how many blocks each rank holds
    chunks = 1
    for number, phase in enumerate(phases, 1):
        with blamed(number):
            if isinstance(phase, Schedule):
                _require_whole_chunks(phase, held)
                chunks = lcm(chunks, phase.chunks)
                for rank, slots in _results(phase).items():
                    held[rank] = Fraction(len(slots), phase.chunks)
                continue
            for part in phase:
                share = _share_of_a_slot(part, held)
                chunks = lcm(chunks, share.denominator)
                for member, rank in enumerate(part.ranks):
                    held[rank] = share * part.outputs(member)
    if chunks > limits.CHUNKS:
        raise ScheduleError(f"the phases need {chunks} chunks; the limit is {limits.CHUNKS}")
    return chunks


def _share_of_a_slot(part: Part, held: Mapping[int, Fraction]) -> Fraction:
    """Return how many blocks each of the part's slots stands for."""
    shares = {
        rank: held[rank] / part.inputs(member)
        for member, rank in enumerate(part.ranks)
        if part.inputs(member)
    }
    for rank, share in shares.items():
        if not share:
            raise ScheduleError(f"the earlier phases have left nothing on rank {rank}")
    if len(set(shares.values())) > 1:
        raise ScheduleError(f"ranks {list(part.ranks)} do not hold equal amounts of data")
    return shares[part.ranks[0]]


def _require_whole_chunks(phase: Schedule, held: Mapping[int, Fraction]) -> None:
    verifier.require_chunks(phase.chunks)
    sources = (slot for step in phase.steps for op in step for slot in op.sources)
    for rank in sorted({slot.rank for slot in sources if slot.buffer == "input"} & held.keys()):
        if (held[rank] * phase.chunks).denominator > 1:
            raise ScheduleError(
                f"rank {rank} holds {held[rank]} of a buffer or slice here, so the Schedule's "
                f"`chunks` must be a multiple of {held[rank].denominator}"
            )


def _results(phase: Schedule) -> dict[int, list[Slot]]:
    """Return the output slots that plain steps write, in order, by rank."""
    written = {slot for step in phase.steps for op in step for slot in op.destinations}
    by_rank: dict[int, list[Slot]] = {}
    for slot in sorted(written):
        if slot.buffer == "output":
            by_rank.setdefault(slot.rank, []).append(slot)
    return by_rank


def _reach(phases: Sequence[AnyPhase], ranks: int) -> list[set[int]]:
    """Return, for each rank, the ranks to which `phases` can take what it holds."""
    reach = [{rank} for rank in range(ranks)]
    for phase in reversed(phases):
        if isinstance(phase, Schedule):
            for step in reversed(phase.steps):
                later = dict(enumerate(reach))  # a rank that does not exist is refused elsewhere
                for op in step:
                    onward = set().union(*(later.get(slot.rank, ()) for slot in op.destinations))
                    for rank in {slot.rank for slot in op.sources} & later.keys():
                        reach[rank] = reach[rank] | onward
        else:
            for part in phase:
                onward = set().union(*(reach[rank] for rank in part.ranks))
                for rank in part.ranks:
                    reach[rank] = onward
    return reach


class _Joined:
    """The steps of the phases so far, and what those leave on each rank."""

    def __init__(self, inputs: dict[Slot, Content], ranks: int, chunks: int) -> None:
        self.steps: list[list[Op]] = []
        self._operations = 0
        self._chunks = chunks
        self._contents = inputs  # of every slot that a rank holds between two phases
        self._held: list[list[Slot]] = [[] for _ in range(ranks)]
        for slot in inputs:
            self._held[slot.rank].append(slot)
        self._unused = [count() for _ in range(ranks)]  # gives each rank's next scratch slot

    def add_parts(self, parts: Sequence[Part]) -> None:
        side_by_side = [self._steps_of(part) for part in parts]
        for step_of_each in zip_longest(*side_by_side, fillvalue=()):
            self.steps.append([op for ops in step_of_each for op in ops])

    def _steps_of(self, part: Part) -> list[list[Op]]:
        schedule = part.schedule
        width = len(self._held[part.ranks[0]]) // part.inputs(0)
        results = {}
        for slot, (chunk, origins) in schedule.outputs.items():
            givers = [rank for member, rank in enumerate(part.ranks) if origins >> member & 1]
            results[slot] = [
                verifier.combined([(f"rank {rank}", self._content(rank, at)) for rank in givers])
                for at in range(chunk * width, (chunk + 1) * width)
            ]
        return self._widened(schedule.operations, part.ranks, width, results, part.ranks)

    def add_steps(self, phase: Schedule) -> None:
        """Add plain steps. They are checked here, so that errors name the author's own slots."""
        ranks = len(self._held)
        width = self._chunks // phase.chunks
        written = _results(phase)
        results: dict[Slot, list[Content]] = {
            slot: [] for rank, slots in written.items() if 0 <= rank < ranks for slot in slots
        }
        for offset in range(width):
            held = {
                given(rank, chunk): self._contents[slot]
                for rank, slots in enumerate(self._held)
                for chunk, slot in enumerate(slots[offset::width])
            }
            try:
                verifier.follow(phase.steps, held, ranks, results, len(self.steps) + 1)
            except verifier.EmptySlot as error:
                raise ScheduleError(f"{error}. What earlier phases left is in `given`") from None
            for slot, contents in results.items():
                contents.append(held[slot])
        self.steps += self._widened(phase.steps, range(ranks), width, results, list(written))

    def _content(self, rank: int, place: int) -> Content:
        return self._contents[self._held[rank][place]]

    def _widened(
        self,
        steps: Sequence[Sequence[Op]],
        ranks: Sequence[int],
        width: int,
        results: Mapping[Slot, Sequence[Content]],
        replaced: Sequence[int],
    ) -> list[list[Op]]:
        """Return a phase's steps on the held slots, of which each of its own stands for `width`.

        The phase's rank i is `ranks[i]`. The ranks in `replaced` then hold its `results`.
        """
        known: dict[Slot, list[Slot]] = {}

        def slots(slot: Slot) -> list[Slot]:
            if slot not in known:
                rank = ranks[slot.rank]
                if slot.buffer == "input":
                    first = slot.chunk * width
                    known[slot] = self._held[rank][first : first + width]
                else:
                    known[slot] = [scratch(rank, next(self._unused[rank])) for _ in range(width)]
            return known[slot]

        # Number the results first and in order, so that the next phase has its input in one piece.
        left: dict[int, list[Slot]] = {rank: [] for rank in replaced}
        for slot, contents in results.items():
            left[ranks[slot.rank]] += slots(slot)
            self._contents.update(zip(slots(slot), contents, strict=True))
        self._operations += width * sum(map(len, steps))
        if self._operations > limits.SCHEDULE_OPERATIONS:
            raise ScheduleError(f"it has more than {limits.SCHEDULE_OPERATIONS:,} operations")
        widened = [
            [
                Op(
                    ranks[op.rank],
                    [slots(source)[offset] for source in op.sources],
                    [slots(destination)[offset] for destination in op.destinations],
                )
                for op in step
                for offset in range(width)
            ]
            for step in steps
        ]
        for rank, slots_left in left.items():
            self._held[rank] = slots_left
        return widened

    def sort_by_destination(self, parts: Sequence[Part], reach: Sequence[set[int]]) -> None:
        """Order the held slots so that each is dealt to the member that can take it to its rank.

        Where the later phases do not single out such a member, the order stays.
        """
        renamed: dict[Slot, Slot] = {}
        for part in parts:
            if part.schedule.collective.name not in _DEALING:
                continue
            members_towards: dict[int, list[int]] = {}
            for member, rank in enumerate(part.ranks):
                for destination in reach[rank]:
                    members_towards.setdefault(destination, []).append(member)
            for rank in part.ranks:
                held = self._held[rank]
                members = {
                    slot: members_towards.get(self._contents[slot].chunk // self._chunks, [])
                    for slot in held
                }
                if any(len(each) != 1 for each in members.values()):
                    continue
                in_order = sorted(held, key=members.__getitem__)
                if held and held[0].buffer == "input":
                    self._held[rank] = in_order
                else:  # the earlier phase writes them in this order, so they travel as one message
                    renamed.update(zip(in_order, held, strict=True))
        self._contents |= {new: self._contents[old] for old, new in renamed.items()}
        self._rename(renamed)

    def finish(self, wanted: Mapping[Slot, Content]) -> None:
        """Make each held slot the output slot that must end with its content."""
        holders = {
            (slot.rank, self._contents[slot]): slot for slots in self._held for slot in slots
        }
        renamed = {}
        copies = []
        for output, content in wanted.items():
            slot = holders.get((output.rank, content))
            if slot is None:
                raise ScheduleError(
                    f"{output} must end with {content}, but the phases leave that rank with "
                    f"{self._described(output.rank, content.chunk)}"
                )
            if slot.buffer == "input":  # the rank sat out every phase
                copies.append(pull(output, slot))
            else:
                renamed[slot] = output
        self._rename(renamed)
        self.steps.append(copies)

    def _described(self, rank: int, wanted_chunk: int) -> str:
        """Say what a rank holds, starting with what it has of `wanted_chunk`."""
        contents = [self._contents[slot] for slot in self._held[rank]]
        contents.sort(key=lambda content: content.chunk != wanted_chunk)
        shown = ", ".join(map(str, contents[:3])) or "nothing"
        return f"{shown} and {len(contents) - 3} more" if len(contents) > 3 else shown

    def _rename(self, names: Mapping[Slot, Slot]) -> None:
        def renamed(slots: Sequence[Slot]) -> list[Slot]:
            return [names.get(slot, slot) for slot in slots]

        self.steps = [
            [Op(op.rank, renamed(op.sources), renamed(op.destinations)) for op in step]
            for step in self.steps
        ]
