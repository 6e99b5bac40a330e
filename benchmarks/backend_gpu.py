"""The torch.distributed backend, with 8 processes on one GPU (its memory, no interconnect)"""

import os
import re
import tempfile
from datetime import timedelta
from functools import partial
from itertools import product

import runner
from benchmarks import job_ranks
from benchmarks.common import MIB, in_turns, on_first_gpu, show
from runner.machine import mps
from runner.model.units import format_size, format_time

RANKS = 8
TARGETED = [4 << 10 << 2 * step for step in range(5)]
SIZES = [*TARGETED, 16 * MIB]
# Llama 3.2 1B's width and depth. A step's all-reduces are of `tokens` times 4 KiB.
WIDTH, HEAD_WIDTH, LAYERS = 2048, 64, 16
# A rank's whole share of the GPU, and the half that the backend takes by default. With the whole
# share, waiting ranks can leave no room for a late rank's matrix product.
WHOLE_SHARE, HALF_SHARE = 16, 8
ASYNC_NAME = f"eager with async_op, {format_size(SIZES[0])}"
ASYNC_CALLS = 200
TURNS = 15
PATIENCE = timedelta(seconds=30)
VARIABLES = {
    "NCCL_MULTI_RANK_GPU_ENABLE": "1",
    "NCCL_CGA_CLUSTER_SIZE": "0",  # not every card holds 128 blocks in clusters
    "NCCL_GRAPH_MIXING_SUPPORT": "0",  # which makes NCCL faster in graphs
    "TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES": "1",
}


def in_a_graph(batch):
    """Return a function that replays `batch`."""
    import torch

    batch()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=torch.cuda.current_stream()):
        batch()
    graph.batch = batch  # keeps the tensors that the graph reads
    return graph.replay


def eager_and_graphed(call, calls):
    import torch

    batch = job_ranks.repeated(call, calls)
    eager = job_ranks.seconds(batch, calls, torch.cuda.synchronize)
    return eager, job_ranks.seconds(in_a_graph(batch), calls, torch.cuda.synchronize)


def taking_turns(batches, calls):
    """Return a call's median time in each of `batches`. The host's speed drifts by the second."""
    import torch

    def side(number):
        return {number: job_ranks.seconds(batches[number], calls, torch.cuda.synchronize, 1)}

    return [*in_turns(*(partial(side, n) for n in range(len(batches))), rounds=TURNS).values()]


def all_reduces(groups, sizes=SIZES):
    """Return the eager and the graphed time by size and by the group's name."""
    import torch
    import torch.distributed as dist
    import torch.distributed._symmetric_memory as symmetric

    times = {}
    for size in sizes:
        for name, group in groups.items():
            if name != "two_shot":
                tensor = torch.empty(size // 4, device="cuda")
                call = partial(dist.all_reduce, tensor, group=group)
            elif size <= MIB:  # above, the GPU cannot hold eight ranks' blocks
                tensor = symmetric.empty(size // 4, device="cuda")
                symmetric.rendezvous(tensor, group.group_name)
                kernel = torch.ops.symm_mem.two_shot_all_reduce_
                call = partial(kernel, tensor, "sum", group.group_name)
            else:
                continue
            tensor.fill_(dist.get_rank() + 1)
            call()
            assert (tensor == RANKS * (RANKS + 1) // 2).all()
            tensor.zero_()
            times[size, name] = eager_and_graphed(call, 200 if size <= MIB else 20)
    return times


def async_all_reduce(group):
    """Return a batch of small calls with `async_op`, as DTensor and DDP make them."""
    import torch
    import torch.distributed as dist

    tensor = torch.zeros(SIZES[0] // 4, device="cuda")
    return job_ranks.repeated(
        lambda: dist.all_reduce(tensor, group=group, async_op=True).wait(), ASYNC_CALLS
    )


def model_steps(side, group):
    """Return a tensor-parallel transformer's steps by name, and its output's norm."""
    import torch
    from torch.distributed.device_mesh import DeviceMesh

    from examples.tensor_parallel import Block, split

    # Without names, DTensor takes two meshes of the same ranks for one.
    mesh = DeviceMesh.from_group(group, "cuda", mesh_dim_names=(side,))
    torch.manual_seed(0)
    model = torch.nn.Sequential()
    for _ in range(LAYERS):
        with torch.device("cuda"):
            layer = torch.nn.Sequential(Block(WIDTH, HEAD_WIDTH).bfloat16())
        model += split(layer, mesh)
    few, many = (torch.randn(1, tokens, WIDTH, device="cuda").bfloat16() for tokens in (8, 128))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, foreach=False)

    @torch.no_grad()
    def forward(inputs):
        return model(inputs) + 0  # the sum waits for the last all-reduce

    def train():
        optimizer.zero_grad()
        model(many).float().square().mean().backward()
        optimizer.step()

    steps = {
        "forward, 8 tokens, in a graph": in_a_graph(partial(forward, few)),
        "forward, 128 tokens, in a graph": in_a_graph(partial(forward, many)),
        "forward, 128 tokens, eager": partial(forward, many),
        "training, 128 tokens, eager": train,
    }
    return steps, forward(many).float().norm().item()


def start(nccl_blocks):
    import torch

    os.environ.update(VARIABLES, NCCL_MAX_CTAS=str(nccl_blocks))
    torch.cuda.set_device(0)
    torch.cuda.set_stream(torch.cuda.Stream())


def group_of(strategies, **options):
    """Return a group of the backend's, or of NCCL's if `strategies` is None."""
    import torch.distributed as dist

    from runner import backend

    if strategies is not None:
        backend.register(strategies, **options)
    return dist.new_group(backend="nccl" if strategies is None else "busbench", timeout=PATIENCE)


def measure_calls(folder):
    start(WHOLE_SHARE)
    groups = {"sms=16": group_of(folder, sms=WHOLE_SHARE), "default": group_of(folder)}
    return all_reduces(groups | dict.fromkeys(["nccl", "two_shot"], group_of(None)))


def measure_steps(folder):
    """Return the backend's and NCCL's time by the step's name."""
    from runner import backend

    start(HALF_SHARE)
    our_group, nccl_group = group_of(folder), group_of(None)
    ours, our_norm = model_steps("busbench", our_group)
    counts = backend.calls(our_group)
    assert counts and all(way != "library" for _, way in counts)
    nccl, nccl_norm = model_steps("nccl", nccl_group)
    assert backend.calls(our_group) == counts and abs(our_norm / nccl_norm - 1) < 0.01
    times = {name: taking_turns([ours[name], nccl[name]], calls=1) for name in ours}
    assert all(way != "library" for _, way in backend.calls(our_group))
    batches = [async_all_reduce(our_group), async_all_reduce(nccl_group)]
    return times | {ASYNC_NAME: taking_turns(batches, ASYNC_CALLS)}


def compare(what, ours, theirs, most=None):
    show(what, format_time(ours), format_time(theirs), ours / theirs, most=most)


def show_calls(times):
    contests = ("nccl", True, 0.6), ("two_shot", True, 1), ("nccl", False, 1)
    for ours, (rival, graphed, most), size in product(["sms=16", "default"], contests, SIZES):
        if (size, rival) in times:
            what = f"{ours} / {rival}, {'in a graph' if graphed else 'eager'}, {format_size(size)}"
            pair = (times[size, name][graphed] for name in (ours, rival))
            compare(what, *pair, most if size in TARGETED else None)


def show_steps(times):
    for name, pair in times.items():
        compare(f"default / nccl, {name}", *pair, most=1 if name == ASYNC_NAME else None)


def main(machine):
    version = machine.versions.get("nccl", "none")
    if machine.no_mps or [int(number) for number in re.findall(r"\d+", version)] < [2, 30]:
        print(f"  skipped: needs MPS and NCCL 2.30, and this one is {version}")
        return
    with tempfile.TemporaryDirectory() as folder, on_first_gpu():
        sweep = "strategy=naive,fused", "dtype=float32,bfloat16", f"sizes={SIZES}", "sms=16"
        where = f"gpus={RANKS}", "device.separate=true", "report=false", f"out={folder}/out"
        runner.run(None, *sweep, *where)
        server = mps.PrivateServer()
        try:
            show_calls(job_ranks.run(measure_calls, RANKS, f"{folder}/out", server=server))
            show_steps(job_ranks.run(measure_steps, RANKS, f"{folder}/out", server=server))
        finally:
            server.end()
