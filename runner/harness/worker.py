"""A worker's life: join the others, then prepare, check and time each point."""

import ctypes
import faulthandler
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

import torch

from runner import operations
from runner.errors import Unsupported, brief
from runner.gpu.streams import Streams
from runner.harness import group, probe, timing
from runner.harness.context import Context, Pulse
from runner.harness.messages import Event, Failed, Measured, Refused, Start, Task
from runner.harness.placement import Seat
from runner.harness.point import Point

_UNBUFFERED = 2


def preload() -> None:
    """Do in the zygote what would cost every worker the same time."""
    operations.known()
    if torch.version.cuda or torch.version.hip:
        with suppress(Exception):  # the probe says what is wrong with Triton
            from triton.runtime.cache import triton_key

            triton_key()  # hashes all of Triton's files
    gc.freeze()  # or each collection would walk, and so copy, all of torch's objects


def run(
    command: Start, rank: int, board: memoryview, rendezvous: str, send: Callable[[Event], None]
) -> None:
    """Never returns: the zygote ends a worker, so its peers never see a connection drop."""
    pulse, event = Pulse(board), partial(Event, command.attempt, rank)
    try:
        if (task := command.task) is None:
            node, local_rank = (
                int(os.environ.get(name, 0)) for name in ("GROUP_RANK", "LOCAL_RANK")
            )
            send(event(Seat(probe.probe(), node, local_rank)))
        else:
            _redirect_output(task.log)
            peers = group.join(task, rank, rendezvous, command.attempt, pulse)
            streams = Streams()
            for point in task.points:
                context = Context(task.job, task.site, peers, pulse, streams, ExitStack())
                send(event(answer(task, point, context)))
    except BaseException as error:
        memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
        what = "ran out of memory" if memory else "failed"
        send(event(Failed(pulse.stage, f"{what}: {type(error).__name__}: {brief(error, 400)}")))
        with suppress(OSError):
            traceback.print_exc()
    while True:
        signal.pause()


def answer(task: Task, point: Point, context: Context) -> Measured | Refused:
    """On an error nothing is cleaned up: that might wait for the other ranks, and we are killed."""
    context.pulse.enter("set-up")
    torch.set_num_threads(point.threads or max(1, task.site.machine.cores // point.processes))
    outcome: Measured | Refused
    try:
        prepare = operations.known()[task.job.operation].prepare
        outcome = timing.measure(prepare(point, context), point, context)
    except Unsupported as reason:
        outcome = Refused(str(reason))
    context.pulse.enter("clean-up")
    context.release()
    return outcome


def _redirect_output(log: str | None) -> None:
    if log is not None:
        descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        for standard in (1, 2):
            os.dup2(descriptor, standard)
    sys.stdout = sys.stderr  # line-buffered, so nothing is lost when the worker is killed
    libc = ctypes.CDLL(None)  # the same for NCCL_DEBUG's output
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _UNBUFFERED, ctypes.c_size_t(0))
    faulthandler.enable()
