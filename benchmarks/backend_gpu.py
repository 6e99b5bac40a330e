"""The torch.distributed backend, with 8 processes on one GPU (its memory, no interconnect)"""

import os
import re
import tempfile
from datetime import timedelta
from functools import partial

import runner
from benchmarks import job_ranks
from benchmarks.common import MIB, on_first_gpu, show
from runner.machine import mps
from runner.model.units import format_size, format_time

RANKS = 8
TARGETED = [4 << 10 << 2 * step for step in range(5)]
SIZES = [*TARGETED, 16 * MIB]
# Llama 3.2 1B's width and depth. A step's all-reduces are of `tokens` times 4 KiB.
WIDTH, HEAD_WIDTH, LAYERS = 2048, 64, 16
# PyTorch's kernel works in a symmetric buffer. An ordinary tensor must first be copied there.
TWO_SHOT, WITH_A_COPY = "two_shot", "two_shot after a copy"
PATIENCE = timedelta(seconds=30)
VARIABLES = {
    "NCCL_MULTI_RANK_GPU_ENABLE": "1",
    "NCCL_MAX_CTAS": "16",  # the backend gets as many multiprocessors
    "NCCL_CGA_CLUSTER_SIZE": "0",  # not every card holds 128 blocks in clusters
    "NCCL_GRAPH_MIXING_SUPPORT": "0",  # which makes NCCL faster in graphs
    "TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES": "1",
}


def eager_and_graphed(call, calls, samples=9):
    import torch

    batch = job_ranks.repeated(call, calls)
    eager = job_ranks.seconds(batch, calls, torch.cuda.synchronize, samples)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=torch.cuda.current_stream()):
        batch()
    return eager, job_ranks.seconds(graph.replay, calls, torch.cuda.synchronize, samples)


def _two_shot(buffer, tensor, group_name):
    import torch

    torch.ops.symm_mem.two_shot_all_reduce_out(buffer.copy_(tensor), "sum", group_name, tensor)


def all_reduces(groups, sizes=SIZES):
    """Return the eager and the graphed time by size and by the group's name."""
    import torch
    import torch.distributed as dist
    import torch.distributed._symmetric_memory as symmetric

    times = {}
    for size in sizes:
        for name, group in groups.items():
            tensor = torch.empty(size // 4, device="cuda")
            call = partial(dist.all_reduce, tensor, group=group)
            if name in (TWO_SHOT, WITH_A_COPY):
                if size > MIB:  # the GPU cannot hold eight ranks' blocks
                    continue
                buffer = symmetric.empty(size // 4, device="cuda")
                symmetric.rendezvous(buffer, group.group_name)
                call = partial(_two_shot, buffer, tensor, group.group_name)
                if name == TWO_SHOT:
                    kernel = torch.ops.symm_mem.two_shot_all_reduce_
                    tensor, call = buffer, partial(kernel, buffer, "sum", group.group_name)
            tensor.fill_(dist.get_rank() + 1)
            call()
            assert (tensor == RANKS * (RANKS + 1) // 2).all()
            tensor.zero_()
            times[size, name] = eager_and_graphed(call, 200 if size <= MIB else 20)
    return times


def model_steps(group):
    """Return the times of a tensor-parallel transformer's steps, and a sum of its output."""
    import torch
    from torch.distributed.device_mesh import DeviceMesh

    from examples.tensor_parallel import Block, split

    mesh = DeviceMesh.from_group(group, "cuda")
    torch.manual_seed(0)
    model = torch.nn.Sequential()
    for _ in range(LAYERS):
        with torch.device("cuda"):
            layer = torch.nn.Sequential(Block(WIDTH, HEAD_WIDTH).bfloat16())
        model += split(layer, mesh)
    times = {}
    for tokens in (8, 128):
        inputs = torch.randn(1, tokens, WIDTH, device="cuda", dtype=torch.bfloat16)
        with torch.no_grad():
            size = model(inputs).float().norm().item()
            eager, graphed = eager_and_graphed(lambda x=inputs: model(x) + 0, calls=1, samples=5)
        times[f"forward, {tokens} tokens, in a graph"] = graphed
    times[f"forward, {tokens} tokens, eager"] = eager
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, foreach=False)

    def step():
        optimizer.zero_grad()
        model(inputs).float().square().mean().backward()
        optimizer.step()

    times[f"training, {tokens} tokens, eager"] = job_ranks.seconds(
        step, 1, torch.cuda.synchronize, samples=5
    )
    return times, size


def start():
    import torch

    os.environ.update(VARIABLES)
    torch.cuda.set_device(0)
    torch.cuda.set_stream(torch.cuda.Stream())


def both_groups(folder):
    import torch.distributed as dist

    from runner import backend

    start()
    backend.register(folder)
    return (dist.new_group(backend=name, timeout=PATIENCE) for name in ("busbench", "nccl"))


def measure_calls(folder):
    ours, nccl = both_groups(folder)
    return all_reduces({"ours": ours, "nccl": nccl, TWO_SHOT: nccl, WITH_A_COPY: nccl})


def measure_steps(folder):
    from runner import backend

    ours, nccl = both_groups(folder)
    (our_steps, our_size), (nccl_steps, nccl_size) = model_steps(ours), model_steps(nccl)
    assert abs(our_size / nccl_size - 1) < 0.01
    assert "library" not in {way for name, way in backend.calls(ours) if name == "all_reduce"}
    return {name: (our_steps[name], nccl_steps[name]) for name in our_steps}


def compare(what, ours, theirs, most=None):
    show(what, format_time(ours), format_time(theirs), ours / theirs, most=most)


def show_calls(times):
    contests = (
        ("nccl", True, 0.6),
        (TWO_SHOT, True, 1),
        (WITH_A_COPY, True, None),
        ("nccl", False, 1),
    )
    for rival, graphed, most in contests:
        how = "in a graph" if graphed else "eager"
        for size in (size for size in SIZES if (size, rival) in times):
            pair = (times[size, name][graphed] for name in ("ours", rival))
            target = most if size in TARGETED else None
            compare(f"ours / {rival}, {how}, {format_size(size)}", *pair, target)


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
            steps = job_ranks.run(measure_steps, RANKS, f"{folder}/out", server=server)
        finally:
            server.end()
    for name, pair in steps.items():
        compare(f"ours / nccl, {name}", *pair)
