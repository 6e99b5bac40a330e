"""Bare all-reduce loops: `python -m benchmarks.loops gloo RANKS`, `nccl BYTES` or `mpi`."""

import json
import os
import sys
import tempfile
from functools import partial

from benchmarks.common import MIB, per_call

SIZES = (4096, MIB, 64 * MIB)


def gloo(rank, ranks, meeting):
    import torch
    import torch.distributed as dist

    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=ranks)

    def agree(seconds):
        value = torch.tensor(seconds, dtype=torch.float64)
        dist.all_reduce(value, dist.ReduceOp.MAX)
        return value.item()

    times = [
        per_call(partial(dist.all_reduce, torch.rand(size // 4)), agree=agree) for size in SIZES
    ]
    if rank == 0:
        print(json.dumps(times), flush=True)
    dist.destroy_process_group()


def nccl(nbytes):
    import torch
    import torch.distributed as dist

    device = torch.device("cuda", 0)
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=device)
    data = torch.rand(nbytes // 4, device=device)
    call = partial(dist.all_reduce, data)
    print(per_call(call, torch.cuda.synchronize, seconds=1), flush=True)
    dist.destroy_process_group()


def mpi():
    import numpy as np
    from mpi4py import MPI

    world, random = MPI.COMM_WORLD, np.random.default_rng(0)
    agree = partial(world.allreduce, op=MPI.MAX)
    buffers = (random.random(size // 4, np.float32) for size in SIZES)
    times = [
        per_call(partial(world.Allreduce, MPI.IN_PLACE, data), agree=agree) for data in buffers
    ]
    if world.rank == 0:
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "mpi":
        mpi()
    elif sys.argv[1] == "nccl":
        nccl(int(sys.argv[2]))
    else:
        import torch.multiprocessing

        os.environ["GLOO_SOCKET_IFNAME"], count = "lo", int(sys.argv[2])
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.start_processes(
                gloo, (count, f"{folder}/store"), count, start_method="fork"
            )
