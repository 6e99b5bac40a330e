"""The torch.distributed backend beside Gloo, on ordinary CPU tensors"""

import tempfile
from functools import partial

import runner
from benchmarks import job_ranks
from benchmarks.common import MIB, show
from runner.model.units import format_size, format_time

SIZES = [4 << 10, 64 << 10, MIB, 64 * MIB]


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


def main(machine):
    ranks = max(2, min(8, machine.cores))
    with tempfile.TemporaryDirectory() as folder:
        sweep = "strategy=naive,fused", "executor=mapped", "device=cpu", f"sizes={SIZES}"
        runner.run(None, *sweep, f"gpus={ranks}", "report=false", f"out={folder}/out")
        times = job_ranks.run(both_ways, ranks, f"{folder}/out")
    for size, (ours, gloo) in times.items():
        what = f"Gloo / busbench, {ranks} ranks, {format_size(size)}"
        show(what, format_time(gloo), format_time(ours), gloo / ours, least=3)
