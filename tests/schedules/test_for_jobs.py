"""The rewritings that let a schedule run on a job's own tensors, with the same bits everywhere."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.schedules import private, pushing, routines, same_bits
from runner.schedules.language import Op, Schedule, result, scratch
from runner.schedules.language import given as given_slot
from runner.schedules.lowering import Place, lower
from runner.schedules.verifier import verify
from tests.schedules.test_routines import Broken, Model, parts_of
from tests.schedules.test_schedules import ALL_REDUCE, PAIRS, verified


@st.composite
def sums_on_every_rank(draw):
    """Each rank sums all inputs for itself, in an order and in groups of its own."""
    ranks = draw(st.integers(2, 5))
    steps = [[] for _ in range(ranks)]
    for rank in range(ranks):
        left = [given_slot(other) for other in draw(st.permutations(range(ranks)))]
        held = []
        for step in steps:
            count = draw(st.integers(1, len(left)))
            sources = draw(st.permutations(held + left[:count]))
            left = left[count:]
            held = [draw(st.sampled_from([result(rank), scratch(rank)])) if left else result(rank)]
            step.append(Op(rank, sources, held))
            if not left:
                break
    return verify(Schedule(steps), ALL_REDUCE, ranks)


@st.composite
def shipped_schedules(draw):
    strategy, name = draw(st.sampled_from([pair for pair in PAIRS if pair[1] != "sendrecv"]))
    ranks = draw(st.integers(2, 5))
    return verified(strategy, name, ranks, draw(st.integers(0, ranks - 1)))


def run_in_place(schedule, low_latency, seed):
    """Run the kernel's model with each input moved to where it lies in place."""
    collective, ranks = schedule.collective, schedule.ranks
    block = 16 * schedule.chunks
    lowered = lower(schedule, block, 4, merge=False)
    parts = parts_of(schedule, lowered, 3 if low_latency else 1, low_latency)
    inputs, outputs = [*lowered.inputs], [*lowered.outputs]
    shifts = {}  # of the smaller buffer, into the larger
    for rank in range(ranks if collective.has_in_place else 0):
        in_output, in_input = collective.in_place_offsets(rank, ranks, schedule.root)
        small, large = inputs, outputs
        if inputs[rank].stop - inputs[rank].start > outputs[rank].stop - outputs[rank].start:
            small, large = outputs, inputs
        shift = large[rank].start + (in_output + in_input) * block - small[rank].start
        shifts[rank] = range(small[rank].start, small[rank].stop), shift
        small[rank] = slice(small[rank].start + shift, small[rank].stop + shift)

    def moved(place):
        span, shift = shifts.get(place.rank, ((), 0))
        return Place(place.rank, place.start + shift) if place.start in span else place

    for each in (i for part in parts for routine in part.values() for i in routine.instructions):
        each.reads, each.writes = [*map(moved, each.reads)], [*map(moved, each.writes)]
    Model(
        schedule, replace(lowered, inputs=inputs, outputs=outputs), parts, low_latency, seed
    ).run()


@given(shipped_schedules() | sums_on_every_rank(), st.booleans(), st.booleans(), st.integers(0, 99))
def test_a_rewritten_schedule_is_right_in_place_at_any_pace(schedule, pushed, low_latency, seed):
    if pushed:
        schedule = pushing.without_remote_reads(schedule)
    rewritten = private.rewritten(same_bits.rewritten(schedule), by_messages=low_latency)
    run_in_place(rewritten, low_latency, seed)
    ops = [op for step in rewritten.operations for op in step]
    remote = [s for op in ops for s in (*op.sources, *op.destinations) if s.rank != op.rank]
    assert low_latency or {slot.buffer for slot in remote} == {"scratch"}
    if pushed:
        assert all(slot.rank == op.rank for op in ops for slot in op.sources)


def test_as_it_is_written_a_naive_all_reduce_is_wrong_in_place():
    with pytest.raises(Broken):
        run_in_place(verified("naive", "all_reduce", 3), low_latency=False, seed=0)


def results_by_messages(schedule, in_order):
    """Return each rank's sum of floats, with the operands in the order that the kernel takes."""
    lowered = lower(schedule, 256, 4, merge=False)
    draw = np.random.default_rng(0)
    memory = {
        Place(rank, 0): draw.normal(size=256) * 10 ** draw.normal(size=256)
        for rank in range(schedule.ranks)
    }
    by_rank = routines.low_latency(lowered.steps, in_order)
    queues = [routine.instructions for routine in by_rank.values()]
    while any(queues):
        for queue in queues:
            if queue and all(message in memory for message in queue[0].receives):
                each = queue.pop(0)
                total = sum(memory[operand] for operand in (*each.receives, *each.reads))
                memory |= dict.fromkeys((*each.writes, *each.sends), total)
    return {memory[Place(rank, part.start)].tobytes() for rank, part in enumerate(lowered.outputs)}


@given(sums_on_every_rank())
def test_all_ranks_end_with_the_same_bits(schedule):
    assert len(results_by_messages(same_bits.rewritten(schedule), in_order=True)) == 1


def test_messages_alone_would_change_the_order_of_a_sum():
    assert len(results_by_messages(verified("naive", "all_reduce", 4), in_order=False)) > 1


@pytest.mark.parametrize("strategy", [name for name, each in PAIRS if each == "all_reduce"])
def test_no_shipped_strategy_needs_a_further_step(strategy):
    schedule = verified(strategy, "all_reduce", 6)
    assert len(same_bits.rewritten(schedule).steps) == len(schedule.steps)
