"""`launch=once` on a real GPU. With `device.separate=true` each rank's kernel waits for others."""

import json
import math
import random

import pytest

from runner.schedules import routines
from tests.helpers.support import (
    BRIEFLY,
    CHUNKED,
    COLLECTIVES,
    EXAMPLES,
    SCHEDULES,
    SEARCHED,
    column,
    measure_here,
    offered,
    right,
)

pytestmark = pytest.mark.gpu
ONCE = *BRIEFLY, "launch=once", "timing.iterations=3"
SEPARATE = "device.separate=true"


@pytest.fixture(params=["LL", "Simple"])
def protocol(request, monkeypatch):
    use(request.param, monkeypatch)


def use(protocol, monkeypatch):
    from runner.operations.collectives.execution import grid

    monkeypatch.setattr(grid, "LL_STEP_BYTES", 1 << 40 if protocol == "LL" else -1)


@pytest.mark.parametrize("strategy", SCHEDULES.split(","))
def test_every_schedule(protocol, strategy):
    sizes = "sizes=[4,100,1000012,9000004]"  # empty chunks, uneven ones, several tiles a stripe
    every = f"strategy={strategy}", f"operation={COLLECTIVES}"
    rows = measure_here(*ONCE, *every, sizes, "gpus=5", "root=3", SEPARATE)
    assert right(
        [row for row in rows if row["size_bytes"] and " has no " not in str(row["reason"])]
    )


@pytest.mark.parametrize("transfer", ["kernel", "push"])
def test_schedules_with_chunks_in_slices_or_with_phases(protocol, transfer):
    way = f"transfer={transfer}", SEPARATE
    rows = offered(measure_here(*ONCE, *CHUNKED, *way, "sizes=[300,1000012,9000004]"))
    assert right(rows) and len(rows) == 11 * 3


@pytest.mark.parametrize("transfer", ["kernel", "push"])
def test_searched_schedules(protocol, transfer):
    way = "strategy=search", "topology=dgx1", f"transfer={transfer}", SEPARATE
    rows = measure_here(*ONCE, *way, SEARCHED, "root=3", "sizes=[1000,1000012,9000004]")
    assert right(rows) and len(rows) == 6 * 3


@pytest.mark.parametrize(
    "dtype", ["float32,float64", "float16,bfloat16", "int32,int64", "int8,uint8", "e4m3,e5m2"]
)
def test_every_dtype_and_reduction(protocol, dtype):
    every = f"dtype={dtype}", "reduce_op=sum,prod,min,max,avg"
    assert right(measure_here(*ONCE, *every, "sizes=100010", "gpus=3"))


@pytest.mark.quick
def test_more_operands_than_a_row_holds_and_a_users_strategy(protocol):
    strategies = f"strategy=fused,{EXAMPLES}/star.py"
    assert right(
        measure_here(*ONCE, strategies, "gpus=20", "reduce_op=avg", "sizes=1MB", "timeout=2")
    )
    assert right(
        measure_here(*ONCE, "gpus=1,64", "transfer=kernel,push", "sizes=[1KiB,1MB]", "timeout=2")
    )


def test_a_worker_has_a_hardware_queue_for_each_of_32_ranks(run):
    assert run("gpus=32", "sizes=4KiB", "launch=once", SEPARATE, "timeout=60").ok_rows()


@pytest.mark.quick
def test_the_row_says_how_many_calls_a_graph_holds():
    common = "gpus=4", "sizes=4KiB", "launch=once", SEPARATE
    rows = measure_here(*common, "timing=steady,call,device", "graph=true,false")
    assert right(rows)
    steady, *others = column(rows, "graph_calls")
    assert steady == rows[0]["calls"] >= 32 and others == [None, 1, None, 32, None]
    (row,) = measure_here(*common, "timing.iterations=20")
    assert (row["calls"], row["graph_calls"]) == (20, 20)


def wrong_calls(monkeypatch, arguments, calls):
    """Queue `calls` back to back, each with inputs of its own and ranks delayed at random.

    A rank writes its input just before its kernel and clears its arena just after, so any peer
    that comes early or stays late meets other values. Returns how many calls went wrong.
    """
    import torch

    from runner.model.errors import Unsupported
    from runner.operations.collectives.execution import once

    draw = random.Random(0)
    wrong = []

    def stress(tables, launches, arenas, context):
        work = tables.work
        ranks = work.point.ranks
        lowered = work.lowered
        root = work.point.root or 0
        inputs = torch.randint(1, 1000, (ranks, lowered.inputs[root].stop), device="cuda").float()
        shifts = torch.arange(calls, device="cuda").float()
        outputs = [torch.zeros(calls, part.stop - part.start).cuda() for part in lowered.outputs]

        def call(number, launching):
            for rank, (stream, launch) in enumerate(launches.items()):
                taken = arenas[rank][lowered.inputs[rank]]
                with torch.cuda.stream(stream):
                    torch.cuda._sleep(draw.choice([0, 0, 0, 20_000, 1_000_000 // ranks, 500_000]))
                    torch.add(inputs[rank, : len(taken)], shifts[number], out=taken)
                    if launching:
                        launch()
                    torch.abs(arenas[rank][lowered.outputs[rank]], out=outputs[rank][number])
                    arenas[rank].fill_(-1)

        torch.cuda.synchronize()
        call(0, launching=False)  # loads PyTorch's kernels, which would wait for ours
        torch.cuda.synchronize()
        with torch.cuda.stream(list(launches)[-1]):  # the others get ahead even on a busy host
            torch.cuda._sleep(400_000_000)
        for number in range(calls):
            call(number, launching=True)
        torch.cuda.synchronize()
        bad = torch.zeros(calls, dtype=torch.bool, device="cuda")
        block = inputs.shape[1]
        block //= work.schedule.collective.takes(root, ranks, root)
        for rank, output in enumerate(outputs):
            gives = work.schedule.collective.gives(rank, ranks, root)
            for got, (origins, part) in zip(output.split(block, 1), gives, strict=False):
                total = inputs[list(origins), part * block :][:, :block].sum(0)
                bad |= (got != total + len(origins) * shifts[:, None]).any(1)
        wrong.append(int(bad.sum()))
        raise Unsupported("the test has done the measuring")

    monkeypatch.setattr(once, "bound", stress)
    measure_here(*ONCE, SEPARATE, "gpus=6", "sizes=48000", *arguments.split())
    return wrong


@pytest.mark.parametrize(
    "arguments",
    [
        "strategy=ring operation=all_reduce,reduce_scatter,broadcast",
        "strategy=fused,tree,halving_doubling",
        "strategy=ring,naive transfer=push",
    ],
)
@pytest.mark.quick
def test_thousands_of_calls_with_ranks_delayed_at_random(monkeypatch, protocol, arguments):
    assert set(wrong_calls(monkeypatch, arguments, 1000)) == {0}


def test_delays_with_several_tiles_in_a_stripe(monkeypatch):
    """A ring's programs keep to their stripes, and those of `fused` claim their tiles."""
    assert wrong_calls(monkeypatch, "strategy=ring,fused sizes=48MB", 20) == [0, 0]


def wrong_after_a_chain(monkeypatch, arguments):
    """Replay a graph of in-place all-reduces, each of which starts before the last has ended.

    Each call sums what the last one left. Returns whether each point's final result is wrong.
    """
    import torch

    from runner.gpu import graphs
    from runner.model.errors import Unsupported
    from runner.operations.collectives.execution import once

    calls = 200
    wrong = []

    def chain(tables, launches, arenas, context):
        buffers = [arenas[rank][part] for rank, part in enumerate(tables.work.lowered.inputs)]
        total = sum(buffer.random_(1, 1000).long() for buffer in buffers)
        expected = (total * pow(len(buffers), calls - 1, 1 << 32)).int()
        torch.cuda.synchronize()
        replay = graphs.EachStream(launches, calls)
        replay()
        torch.cuda.synchronize()
        wrong.append(not all(torch.equal(buffer, expected) for buffer in buffers))
        raise Unsupported("the test has done the measuring")

    monkeypatch.setattr(once, "bound", chain)
    measure_here(*ONCE, "gpus=5", "in_place=true", "dtype=int32", *arguments.split())
    return wrong


@pytest.mark.quick
def test_calls_that_start_early_see_the_results_of_the_call_before(monkeypatch):
    arguments = "strategy=ring,fused device.separate=true,false sizes=[4000,1MB,48MB]"
    assert wrong_after_a_chain(monkeypatch, arguments) == [False] * 12


@pytest.mark.quick
def test_without_its_wait_for_the_call_before_an_early_call_goes_wrong(monkeypatch):
    import torch
    import triton

    from runner.gpu.kernels import schedule, signals

    if not signals.starts_early(torch.device("cuda")):
        pytest.skip("this GPU starts no kernel early")
    monkeypatch.setattr(signals, "await_earlier_kernel", signals.invite_next_kernel)
    uncompiled = triton.jit(schedule.run.fn, do_not_specialize=schedule.run.do_not_specialize)
    monkeypatch.setattr(schedule, "run", uncompiled)
    assert wrong_after_a_chain(monkeypatch, "strategy=fused sizes=2MB") == [True]


@pytest.mark.quick
def test_a_rank_launches_no_more_blocks_than_its_multiprocessors(tmp_path):
    from torch.profiler import ProfilerActivity, profile

    common = *BRIEFLY, "gpus=4", SEPARATE, "sms=3", "graph=false", "sizes=[512,1MB,48MB]"
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        rows = measure_here(*common, "strategy=ring,fused", "operation=all_reduce,all_to_all")
    assert right(rows) and set(column(rows, "launch")) == {"once"}
    assert set(column(rows, "protocol")) == {"LL", "Simple"}
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    grids = [event["args"]["grid"] for event in events if event.get("name") == "run"]
    assert max(map(math.prod, grids)) == 3


@pytest.mark.parametrize(
    "arguments, remove",
    [
        ("strategy=ring", lambda routine: routine.instructions[1].waits.clear()),
        ("strategy=fused", lambda routine: routine.awaits_entry.clear()),
        ("strategy=naive operation=sendrecv", lambda routine: routine.awaits_exit.clear()),
    ],
    ids=["between steps", "on entry", "on exit"],
)
@pytest.mark.quick
def test_without_one_ranks_wait_calls_go_wrong(monkeypatch, arguments, remove):
    from runner.operations.collectives.execution import grid

    simple = routines.simple

    def faulty(steps, ranks):
        made = simple(steps, ranks)
        remove(made[2])
        return made

    use("Simple", monkeypatch)
    monkeypatch.setattr(grid, "_CHANNELS", 1)
    monkeypatch.setattr(routines, "simple", faulty)
    assert wrong_calls(monkeypatch, arguments, 300)[0] > 0


@pytest.mark.quick
def test_without_its_wait_a_sender_overwrites_messages_and_the_kernel_gives_up(monkeypatch):
    low_latency = routines.low_latency
    broadcast = "strategy=naive operation=broadcast timeout=0.2"

    def faulty(steps):
        made = low_latency(steps)
        for routine in made.values():
            routine.awaits_entry.clear()
            routine.signals_exit.clear()
        return made

    use("LL", monkeypatch)
    with monkeypatch.context() as patch, pytest.raises(TimeoutError, match="gave up"):
        patch.setattr(routines, "low_latency", faulty)
        wrong_calls(patch, broadcast, 300)
    assert wrong_calls(monkeypatch, broadcast.replace("0.2", "60"), 10) == [0]


@pytest.mark.parametrize(
    "way, polls, reason",
    [
        (f"{SEPARATE} timeout=30", 1e9, "made no progress for 30 s"),
        ("executor=mapped", 1e4, "gave up waiting"),
    ],
    ids=["the worker is killed", "the kernel gives up"],
)
def test_a_wait_that_never_ends_costs_one_point(run, patched, mps, way, polls, reason):
    variables = patched(
        f"""
from runner.operations.collectives.execution import once
once.signals.POLLS_PER_SECOND = {polls}
launcher = once.launcher
def faulty(tables, launch, mailbox, *rest):
    call = launcher(tables, launch, mailbox, *rest)
    return mailbox.zero_ if launch == 1 and tables.work.point.size_bytes == 4096 else call
once.launcher = faulty
"""
    )
    sharing = [mps] if "mapped" in way else []
    command = "gpus=2", "sizes=[4KiB,16KiB]", "launch=once", *way.split(), *sharing
    rows = run(*command, env=variables).rows
    assert column(rows, "status") == ["timeout", "ok"] and reason in rows[0]["reason"]


def test_mapped_with_a_late_rank_and_every_call_checked(run, mps):
    late = "straggler.delay=0.002", "straggler.rank=1", "check_every=1", "timing.samples=30"
    command = "gpus=3", "sizes=[100,3000004]", "executor=mapped", "launch=once", mps
    rows = run(*command, *late).ok_rows()
    assert column(rows, "checks") == ["32", "32"]
