"""The torch.distributed backend beside Gloo, on ordinary CPU tensors"""

import tempfile
from functools import partial

import runner
from benchmarks import job_ranks
from benchmarks.common import MIB, show
from runner.model.units import format_size, format_time

SIZES = [4 << 10, 64 << 10, MIB, 64 * MIB]
WIDTH, HEAD_WIDTH, LAYERS = 512, 64, 8


def both_ways(folder):
    import torch
    import torch.distributed as dist

    from runner import backend

    backend.register(folder)
    groups = dist.new_group(backend="busbench"), dist.new_group(backend="gloo")
    times = {}
    for size in SIZES:
        calls = 1 if size > MIB else 20
        for group in groups:
            tensor = torch.ones(size // 4)
            call = partial(dist.all_reduce, tensor, group=group)
            call()
            assert (tensor == dist.get_world_size()).all()
            tensor.zero_()
            batch = job_ranks.repeated(call, calls)
            times.setdefault(size, []).append(job_ranks.seconds(batch, calls, samples=5))
    return times


def model_steps(folder):
    """Time a tensor-parallel transformer, through the backend or, without a folder, by Gloo."""
    import torch
    import torch.distributed as dist
    from torch.distributed.device_mesh import DeviceMesh

    from examples.tensor_parallel import Block, split
    from runner import backend

    if folder:
        backend.register(folder)
    group = dist.new_group(backend="busbench" if folder else "gloo")
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(Block(WIDTH, HEAD_WIDTH) for _ in range(LAYERS)))
    split(model, DeviceMesh.from_group(group, "cpu"))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, foreach=False)
    few, many = torch.randn(1, 8, WIDTH), torch.randn(1, 128, WIDTH)

    @torch.no_grad()
    def forward():
        model(few).sum()

    def train():
        optimizer.zero_grad()
        model(many).square().mean().backward()
        optimizer.step()

    steps = {"forward, 8 tokens": forward, "training, 128 tokens": train}
    times = {name: job_ranks.seconds(step, 1, samples=15) for name, step in steps.items()}
    assert not folder or "library" not in {way for _, way in backend.calls(group)}
    return times


def main(machine):
    ranks = max(2, min(8, machine.cores))
    with tempfile.TemporaryDirectory() as folder:
        sweep = "strategy=naive,fused", "executor=mapped", "device=cpu", f"sizes={SIZES}"
        runner.run(None, *sweep, f"gpus={ranks}", "report=false", f"out={folder}/out")
        times = job_ranks.run(both_ways, ranks, f"{folder}/out")
        # DTensor takes two meshes of the same ranks for one, so each side has its own processes.
        steps = [job_ranks.run(model_steps, ranks, each) for each in (f"{folder}/out", None)]
    for size, (ours, gloo) in times.items():
        what = f"Gloo / busbench, {ranks} ranks, {format_size(size)}"
        show(what, format_time(gloo), format_time(ours), gloo / ours, least=3)
    for name, ours in steps[0].items():
        gloo = steps[1][name]
        show(f"busbench / Gloo, {name}", format_time(ours), format_time(gloo), ours / gloo)
