"""Time thousands of the product's points on one GPU, in one process and with one check each.

A point is planned, prepared and checked by the product, as in a run. A run would also start a
worker for each job, and sample and check each point for longer.
"""

import multiprocessing
import os
import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial

import torch

from benchmarks.common import MIB
from runner.gpu.program import run_all
from runner.gpu.streams import Streams
from runner.harness.worker import environment, group, worker
from runner.harness.worker.context import Context
from runner.harness.worker.heartbeat import Heartbeat
from runner.model import limits
from runner.model.job import Timing
from tests.helpers.support import plan

_SAMPLES = 5
_PATIENCE = 60  # seconds for one measurement
_COMPILERS = 6
_STREAMS = Streams()
_HEARTBEAT = Heartbeat(memoryview(bytearray(16)).cast("q"))


def calls_at(nbytes):
    """Return the calls in a sample, which make it last about a millisecond or more."""
    if nbytes <= MIB:
        return 200
    return 40 if nbytes <= 16 * MIB else 6


def median_seconds(sample, calls):
    """Return the time of a call by the host's clock. A first, untimed sample warms up."""
    times = []
    for _ in range(1 + _SAMPLES):
        torch.cuda.synchronize()
        start = time.perf_counter()
        sample()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def tasks(machine, *overrides):
    """Return a task for each point of a command that can run on the machine's first GPU."""
    jobs = plan(*overrides, machine=replace(machine, gpus=machine.gpus[:1])).jobs
    return [job.task([point]) for job in jobs for point in job.points if not point.refused]


@contextmanager
def _prepared(task):
    (point,) = task.points
    torch.cuda.empty_cache()
    context = Context(
        rank_map=point.rank_map,
        timing=task.timing,
        timeout=task.timeout,
        group=group.Group(),
        heartbeat=_HEARTBEAT,
        streams=_STREAMS,
        cleanup=ExitStack(),
    )
    yield task.prepare(point, context)
    context.cleanup.close()
    _STREAMS.recycle()


def seconds(task):
    """Return the time of a call of the task's point, whose results must be right."""
    (point,) = task.points
    calls = calls_at(point.size_bytes)
    with _prepared(task) as case:
        sample = case.batch(calls) if case.batch else partial(run_all, [case.call] * calls)
        case.poison()
        median = median_seconds(sample, calls)
        if case.check():
            raise RuntimeError(f"wrong results in {point}")
    return median


def _prepare(task):
    with _prepared(task):
        pass


def compile_kernels(all_tasks):
    """Fill Triton's cache on several cores, by preparing each task's point."""
    with _processes().Pool(_COMPILERS, worker.preload) as pool:
        pool.map(_prepare, all_tasks, chunksize=8)


def under_mps(all_tasks, server):
    """Return the times of points that have a process for each of the same number of ranks."""
    ranks = all_tasks[0].points[0].ranks
    with tempfile.NamedTemporaryFile() as store, _processes().Pool(ranks, worker.preload) as pool:
        arguments = [(all_tasks, rank, store.name, server) for rank in range(ranks)]
        of_ranks = pool.starmap_async(_as_a_rank, arguments, chunksize=1).get(_PATIENCE)
    return list(map(max, zip(*of_ranks, strict=True)))


def _as_a_rank(all_tasks, rank, store, server):
    environment.set_up(all_tasks[0], rank, server)
    peers = group.join(all_tasks[0], rank, store, _HEARTBEAT)
    medians = []
    for task in all_tasks:
        (point,) = task.points
        timing = Timing(warmup=0, iterations=calls_at(point.size_bytes), samples=1 + _SAMPLES)
        answer = worker.answer(replace(task, timing=timing), point, peers, _HEARTBEAT, _STREAMS)
        if answer.wrong:
            raise RuntimeError(f"wrong results in {point}")
        medians.append(statistics.median(answer.times[1:]))
    return medians


@cache
def _processes():
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__])
    return processes


def _start():
    # Kernels that wait for each other need a hardware queue each.
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = str(limits.HARDWARE_QUEUES)
    torch.set_num_threads(1)
    worker.preload()


@contextmanager
def fresh_process():
    """Yield a function that runs a call in a process of its own, and raises if the call hangs."""
    with _processes().Pool(1, _start) as pool:

        def there(function, *arguments, patience=_PATIENCE):
            return pool.apply_async(function, arguments).get(patience)

        yield there
