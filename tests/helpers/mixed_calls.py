"""Collectives drawn at random, whose results every rank can work out for itself.

All ranks draw the same collective, size, dtype and reduction. Each draws its own delay, strides,
alignment, stream and `async_op`.
"""

import random
import time
import warnings
from contextlib import nullcontext
from unittest.mock import patch

import torch
import torch.distributed as dist

from runner import backend
from runner.backend.choices import COLLECTIVES

FLOATS = torch.float32, torch.bfloat16, torch.float64
DTYPES = *FLOATS, torch.float16, torch.int32, torch.int64, torch.int8, torch.uint8
REDUCTIONS = {
    "SUM": lambda rows: rows.sum(0),
    "PRODUCT": lambda rows: rows.prod(0),
    "MIN": lambda rows: rows.amin(0),
    "MAX": lambda rows: rows.amax(0),
    "AVG": lambda rows: rows.double().mean(0),
}
_GUARD = 77  # fills the memory around a tensor
_APART = 977  # elements of the pool between two ranks' inputs


class Caller:
    def __init__(
        self, device, lengths, kinds=None, collectives=COLLECTIVES, shifts=(0, 0, 0, 1, 3)
    ):
        """`kinds` are the pairs of a dtype and a reduction to draw from; by default, all."""
        self.device = device
        self.lengths = lengths
        self.collectives = collectives
        self.shifts = shifts
        self.kinds = kinds or [
            (dtype, op) for dtype in DTYPES for op in REDUCTIONS if op != "AVG" or dtype in FLOATS
        ]
        self.own = random.Random(dist.get_rank() + 1)
        size = (max(lengths) + _APART) * dist.get_world_size() + 4096
        generator = torch.Generator().manual_seed(0)
        self.pool = torch.randint(8, (size,), generator=generator, dtype=torch.int32).to(device)
        self.wrong = []  # what was called, and a tensor that tells whether it went wrong
        self.streams = [nullcontext()]
        if device == "cuda":
            self.streams += [torch.cuda.stream(torch.cuda.Stream()) for _ in range(2)]
            torch.cuda.synchronize()

    def delay(self):
        if self.device == "cuda":
            torch.cuda._sleep(self.own.choice([0, 0, 0, 20_000, 200_000, 1_000_000]))
        if self.own.random() < 0.03:
            time.sleep(self.own.random() * 0.004)

    def placed(self, values, guards):
        """Return a copy of `values`, perhaps with gaps or off its alignment, in guarded memory."""
        start = 16 + self.own.choice(self.shifts)
        step = self.own.choice([1, 1, 1, 1, 2])
        memory = values.new_full((start + len(values) * step + 16,), _GUARD)
        tensor = memory[start : start + len(values) * step : step].copy_(values)
        guards.append((memory, tensor))
        return tensor

    def start(self, shared, group=None):
        """Make a call, and return a function that waits for it and checks it."""
        rank, ranks = dist.get_rank(group), dist.get_world_size(group)
        name, length = shared.choice(self.collectives), shared.choice(self.lengths)
        dtype, op = shared.choice(self.kinds)
        root, offset = shared.randrange(ranks), shared.randrange(4096)
        form = shared.choice(["apart", "in place", "list"])
        blocks = ranks if name in ("reduce_scatter", "all_to_all", "scatter") else 1
        inputs = self.pool.as_strided((ranks, blocks * length), (_APART, 1), offset)
        if op == "PRODUCT":
            inputs = inputs % 2 + 1
        own_block = slice(rank * length, (rank + 1) * length)
        expected = {
            "all_reduce": lambda: REDUCTIONS[op](inputs),
            "reduce": lambda: REDUCTIONS[op](inputs) if rank == root else inputs[rank],
            "reduce_scatter": lambda: REDUCTIONS[op](inputs[:, own_block]),
            "broadcast": lambda: inputs[root],
            "scatter": lambda: inputs[root, own_block],
            "all_to_all": lambda: inputs[:, own_block].flatten(),
        }.get(name, inputs.flatten)().to(dtype)
        guards = []
        given = result = self.placed(inputs[rank].to(dtype), guards)
        if name not in ("all_reduce", "reduce", "broadcast"):
            result = self.placed(torch.full_like(expected, _GUARD), guards)
        if form == "in place" and name == "all_gather":
            given = result[own_block].copy_(given)
        elif form == "in place" and name == "reduce_scatter":
            result = given[own_block]
        elif form == "in place" and name == "all_to_all":
            result = given
        options = {"group": group, "async_op": self.own.random() < 0.4}
        self.delay()
        work = _call(name, form, result, given, getattr(dist.ReduceOp, op), root, options)

        def finish():
            if work:
                work.wait()
            is_wrong = (result - expected).abs() > 0.05 if op == "AVG" else result != expected
            is_wrong = is_wrong.any() & (name != "gather" or rank == root)
            for memory, tensor in guards:
                tensor.fill_(_GUARD)  # a peer that is still reading would now meet other values
                is_wrong |= (memory != _GUARD).any()
            self.wrong.append((f"{name} of {length} {dtype}, {op}, {form}", is_wrong))

        return finish

    def run(self, calls, seed=0, groups=(None,)):
        """Make the calls, with several in flight at a time. Each group draws its own."""
        order = random.Random(seed)
        draws = [random.Random(seed + 1 + number) for number in range(len(groups))]
        pending = []
        for _ in range(calls):
            number = order.randrange(len(groups))
            with (stream := self.own.choice(self.streams)):
                pending.append((stream, self.start(draws[number], groups[number])))
            while len(pending) > self.own.randrange(4):
                stream, finish = pending.pop(self.own.randrange(len(pending)))
                with stream:
                    finish()
        for stream, finish in pending:
            with stream:
                finish()

    def failures(self):
        if self.device == "cuda":
            torch.cuda.synchronize()
        return [what for what, is_wrong in self.wrong if is_wrong]


def _call(name, form, result, given, op, root, options):
    group = options["group"]
    ranks, is_root = dist.get_world_size(group), dist.get_rank(group) == root
    warnings.filterwarnings("ignore", ".*deprecated")  # PyTorch 2.11 lacks the newer names
    match name:
        case "all_reduce":
            return dist.all_reduce(given, op, **options)
        case "reduce":
            return dist.reduce(given, op=op, group_dst=root, **options)
        case "broadcast":
            return dist.broadcast(given, group_src=root, **options)
        case "all_gather" if form == "list":
            return dist.all_gather([*result.chunk(ranks)], given, **options)
        case "all_gather":
            return dist.all_gather_into_tensor(result, given, **options)
        case "reduce_scatter" if form == "list":
            return dist.reduce_scatter(result, [*given.chunk(ranks)], op, **options)
        case "reduce_scatter":
            return dist.reduce_scatter_tensor(result, given, op, **options)
        case "all_to_all":
            return dist.all_to_all_single(result, given, **options)
        case "gather":
            blocks = [*result.chunk(ranks)] if is_root else None
            return dist.gather(given, blocks, group_dst=root, **options)
        case "scatter":
            blocks = [*given.chunk(ranks)] if is_root else None
            return dist.scatter(result, blocks, group_src=root, **options)


def _three_groups(job, strategies, store):
    job.join(strategies, store=store)
    groups = [None]
    if job.ranks >= 4:
        everyone = list(range(job.ranks))
        half = job.ranks // 2
        for parts in ([everyone[:half], everyone[half:]], [everyone[::2], everyone[1::2]]):
            groups.append(dist.new_subgroups_by_enumeration(parts)[0])
    return groups


def _compile_side_by_side(job, strategies, lengths, options):
    """Fill Triton's cache. In the real calls all ranks would wait for each rank's compiling."""
    from runner.backend.launches import Launches

    groups = _three_groups(job, strategies, "compiling")
    for group in groups:
        dist.all_reduce(torch.ones(1, device="cuda"), group=group)
    kernel = Launches._kernel

    def never_started(*arguments):
        kernel(*arguments)
        return lambda *_: None

    with patch.object(Launches, "_kernel", never_started):
        for group in groups:
            made = (group or dist.group.WORLD)._sides[torch.empty(0).cuda().device].engine._launches
            made._kernels.clear()
            (group or dist.group.WORLD)._prepared.cache_clear()
        Caller("cuda", lengths, collectives=list(strategies), **options).run(400, job.rank, groups)
    dist.barrier()
    dist.destroy_process_group()


def on_three_groups(job, strategies, calls, lengths, options=None):
    """Mix calls on the whole group, on its halves, and on its even and odd ranks."""
    options = options or {}
    if job.device == "cuda":
        _compile_side_by_side(job, strategies, lengths, options)
    groups = _three_groups(job, strategies, "store")
    caller = Caller(job.device, lengths, collectives=list(strategies), **options)
    caller.run(calls, groups=groups)
    failures = caller.failures()
    used = {strategy for group in groups for _, strategy in backend.calls(group)}
    dist.destroy_process_group()
    return failures, used


def in_graphs(job, strategies, rounds, lengths, options):
    """Replay two graphs and make eager calls, each on a stream of its own, and never synchronise.

    The group's very first call is captured. Every replay has other inputs.
    """
    job.join(strategies)
    eager, *captured = (
        Caller("cuda", lengths, collectives=list(strategies), **options) for _ in range(3)
    )
    replays = []
    wrong = torch.zeros(2, dtype=torch.bool, device="cuda")
    for number, caller in enumerate(captured):
        caller.streams = [nullcontext()]
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            caller.pool.copy_((caller.pool * 5 + 1) % 8)
            caller.run(10, seed=10 * number)
            wrong[number] |= torch.stack([is_wrong for _, is_wrong in caller.wrong]).any()
        replays.append((graph, torch.cuda.Stream()))
    torch.cuda.synchronize()
    for number in range(rounds):
        for graph, stream in replays:
            with torch.cuda.stream(stream):
                eager.delay()
                graph.replay()
        eager.run(2, seed=number % 5)
    return eager.failures(), wrong.tolist()


def on_gpus_of_their_own(job, options):
    """Return the failures, and the error for a tensor on another GPU than the group's."""
    job.join({"all_reduce": "fused", "all_gather": "ring"})
    own, other = (torch.device("cuda", index) for index in (job.rank, 1 - job.rank))
    tensor = torch.ones(256, device=own)
    with torch.cuda.device(other):  # the tensor decides, and not the current device
        dist.all_reduce(tensor)
        dist.all_reduce(tensor, async_op=True).wait()
    assert (tensor == job.ranks**2).all()
    caller = Caller("cuda", [256, 40_000], collectives=["all_reduce", "all_gather"], **options)
    caller.run(30)
    try:
        dist.all_reduce(tensor.to(other))
    except dist.DistBackendError as error:
        return caller.failures(), str(error)
