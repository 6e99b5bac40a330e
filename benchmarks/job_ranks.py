"""A process for each rank of a `torch.distributed` job, and the timing of its calls."""

import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta


def run(function, ranks, *arguments, server=None):
    """Return rank 0's `function(*arguments)`. The default group is Gloo's.

    The ranks are forks of a fresh process, since this one may have started CUDA.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_fork, function, ranks, arguments, server).result()


def _fork(function, ranks, arguments, server):
    import torch

    results = multiprocessing.SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        parts = function, ranks, arguments, server, f"{folder}/store", results
        torch.multiprocessing.start_processes(_rank, parts, ranks, start_method="fork")
    return results.get()


def _rank(rank, function, ranks, arguments, server, path, results):
    import torch
    import torch.distributed as dist

    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    if server:
        server.join()
    torch.set_num_threads(1)
    store = dist.FileStore(path, ranks)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=ranks, timeout=timedelta(minutes=2)
    )
    result = function(*arguments)
    dist.barrier()
    if rank == 0:
        results.put(result)
    os._exit(0)  # NCCL would wait for the graphs that hold its communicator


def seconds(batch, calls, wait=lambda: None, samples=9):
    """The median time of one of the `calls` calls in `batch`, on each sample's slowest rank."""
    import torch
    import torch.distributed as dist

    times = []
    for _ in range(samples):
        dist.barrier()
        batch()  # brings the ranks closer together than the barrier does
        wait()
        start = time.perf_counter()
        batch()
        wait()
        times.append((time.perf_counter() - start) / calls)
    slowest = torch.tensor(times)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return statistics.median(slowest.tolist())


def repeated(call, calls):
    def batch():
        for _ in range(calls):
            call()

    return batch
