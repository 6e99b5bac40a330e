"""Run a function in a process for each rank. The processes are forks, so torch is imported once."""

import faulthandler
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from multiprocessing.connection import wait
from typing import NamedTuple

ENDED = "ended"  # the outcome of a rank that returned nothing, since its process ended
STOPPED = "stopped"  # or since its time was up
_GRACE_SECONDS = 20


class Raised(NamedTuple):
    kind: str
    text: str
    trace: str


class Rank(NamedTuple):
    rank: int
    ranks: int
    device: str
    folder: str

    def join(self, strategies, timeout=60, store="store", binds=False, **options):
        """Start the default group, on the library if `strategies` is None."""
        import torch
        import torch.distributed as dist

        from runner.backend import register

        backend = "gloo" if self.device == "cpu" else "nccl"
        if strategies is not None:
            register(strategies, **options)
            backend = "busbench"
        binds = binds and self.device == "cuda"
        dist.init_process_group(
            backend,
            store=dist.FileStore(f"{self.folder}/{store}", self.ranks),
            rank=self.rank,
            world_size=self.ranks,
            device_id=torch.device(torch.cuda.current_device()) if binds else None,
            timeout=timedelta(seconds=timeout),
        )


@contextmanager
def launcher(*modules):
    """Yield `launch(function, ranks, *arguments)`, which returns each rank's outcome."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for module in ("runner.backend", *modules):
            pool.submit(_load, module).result()
        yield lambda *arguments, **options: pool.submit(_launch, *arguments, **options).result()


def returned(outcomes):
    """Return the outcomes, none of which may be an error."""
    for outcome in outcomes:
        assert not isinstance(outcome, Raised), outcome.trace
    assert ENDED not in outcomes and STOPPED not in outcomes
    return outcomes


def _load(module):
    import_module(module)


def _launch(function, ranks, *arguments, device="cpu", variables=(), seconds=240, imports=()):
    """The ranks inherit `imports`, which each of them would otherwise load for itself."""
    from runner.machine import mps

    for module in imports:
        _load(module)
    has_server = device == "cuda" and "VIRTUAL_GPUS" not in os.environ
    server = mps.PrivateServer() if has_server else None
    forking = multiprocessing.get_context("fork")
    processes, pipes = [], []
    try:
        with tempfile.TemporaryDirectory() as folder:
            for number in range(ranks):
                ours, theirs = forking.Pipe(duplex=False)
                rank = Rank(number, ranks, device, folder)
                parts = rank, function, arguments, dict(variables), server, theirs, seconds
                processes.append(forking.Process(target=_run, args=parts))
                processes[-1].start()
                theirs.close()
                pipes.append(ours)
            return _outcomes(pipes, processes, seconds)
    finally:
        for process in processes:
            process.kill()
            process.join()
        if server:
            server.end()


def _outcomes(pipes, processes, seconds):
    """Once a rank has raised, the others may be waiting for it, and get little more time."""
    outcomes = {}
    deadline = time.monotonic() + seconds
    while waiting := [pipe for pipe in pipes if pipe not in outcomes]:
        ready = wait(waiting, deadline - time.monotonic())
        if not ready:
            for pipe in waiting:
                os.kill(processes[pipes.index(pipe)].pid, signal.SIGUSR1)  # prints its stack
            time.sleep(0.2)
            break
        for pipe in ready:
            try:
                outcomes[pipe] = pipe.recv()
            except EOFError:
                outcomes[pipe] = ENDED
            if isinstance(outcomes[pipe], Raised):
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
    return [outcomes.get(pipe, STOPPED) for pipe in pipes]


def _run(rank, function, arguments, variables, server, pipe, seconds):
    import torch

    faulthandler.register(signal.SIGUSR1)
    os.environ.pop("CUDA_DEVICE_MAX_CONNECTIONS", None)  # a GPU has too few queues for many such
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", **variables}
    torch.set_num_threads(1)
    try:
        if rank.device == "cpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        else:
            if server:
                server.join()
            torch.cuda.init()  # until then PyTorch does not count virtual GPUs
            if torch.cuda.device_count() < rank.ranks:
                os.environ |= {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_MAX_CTAS": "2"}
            torch.cuda.set_device(rank.rank % torch.cuda.device_count())
        pipe.send(function(rank, *arguments))
    except Exception as error:
        pipe.send(Raised(type(error).__name__, str(error), traceback.format_exc()))
    time.sleep(
        seconds
    )  # until all ranks are done, so that only a planned end is seen by the others
