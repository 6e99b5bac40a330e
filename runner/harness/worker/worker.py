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
from dataclasses import replace
from functools import partial

import torch

from runner.gpu.nccl_capture import Capture
from runner.gpu.streams import Streams
from runner.harness.protocol.messages import (
    CLEAN_UP,
    Arrived,
    Event,
    Failed,
    Measured,
    Refused,
    Start,
    Task,
)
from runner.harness.worker import environment, group, timing
from runner.harness.worker.context import Context
from runner.harness.worker.gates import Gates, SharedGates
from runner.harness.worker.heartbeat import Heartbeat
from runner.machine import mps, nvml, probe
from runner.model import secrets
from runner.model.errors import Unsupported, UsageError, brief
from runner.model.point import Point
from runner.model.rank_map import Process

_UNBUFFERED = 2


def preload() -> None:
    """Do in the zygote what would cost every worker the same time."""
    if torch.version.cuda or torch.version.hip:
        with suppress(Exception):  # the probe says what is wrong with Triton
            from triton.runtime.cache import triton_key

            triton_key()  # hashes all of Triton's files
    gc.freeze()  # a collection would touch, and so copy, all of torch's objects in each worker


def run(
    command: Start,
    rank: int,
    counters: memoryview,
    rendezvous: str,
    send: Callable[[Event], None],
    server: mps.PrivateServer | None,
    capture: Capture,
) -> None:
    """Run the task of `rank`, send its results, and then wait to be killed.

    This never returns. The zygote ends all workers, so that no worker sees a connection drop.
    """
    heartbeat = Heartbeat(counters)
    event = partial(Event, command.attempt, rank)
    try:
        if (task := command.tasks[rank]) is None:
            send(event(_survey()))
        else:
            _redirect_output(task.log)
            rank_in_group = task.points[0].workers.index(rank)
            environment.set_up(task, rank_in_group, server)
            capture.begin()
            peers = group.join(task, rank_in_group, rendezvous, heartbeat)
            streams = Streams()
            gates = Gates()
            if task.in_step:
                gates = SharedGates(counters, peers, lambda gate: send(event(Arrived(gate))))
            for point in task.points:
                gates.next_point()
                outcome = answer(task, point, peers, heartbeat, streams, gates)
                if isinstance(outcome, Measured):
                    outcome = replace(outcome, nccl_setup=capture.setup())
                send(event(outcome))
    except BaseException as error:
        send(event(_failure(error, heartbeat.stage)))
        with suppress(OSError):
            sys.stderr.write(secrets.scrubbed(traceback.format_exc()))
    while True:
        signal.pause()


def _survey() -> Process:
    driver, seen = nvml.survey()
    machine = probe.probe_with(driver, seen)
    return Process(machine, permitted_gpus=frozenset(gpu.uuid for gpu in seen))


def _failure(error: BaseException, stage: str) -> Failed:
    out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
    what = "ran out of memory" if out_of_memory else "failed"
    kind = "" if isinstance(error, UsageError) else f"{type(error).__name__}: "
    text = f"{what}: {kind}{brief(secrets.scrubbed(str(error)), 400)}"
    return Failed(stage, text, timed_out=isinstance(error, TimeoutError))


def answer(
    task: Task,
    point: Point,
    peers: group.Group,
    heartbeat: Heartbeat,
    streams: Streams,
    gates: Gates | None = None,
) -> Measured | Refused:
    """Prepare and measure a point. An error skips the clean-up, which could wait for peers."""
    context = Context(
        rank_map=point.rank_map,
        timing=task.timing,
        timeout=task.timeout,
        group=peers,
        heartbeat=heartbeat,
        streams=streams,
        cleanup=ExitStack(),
        check_every=task.check_every,
        gates=gates or Gates(),
    )
    context.heartbeat.enter("set-up")
    torch.set_num_threads(point.threads or max(1, point.rank_map.machine.cores // point.processes))
    outcome: Measured | Refused
    try:
        outcome = timing.measure(task.prepare(point, context), point, context)
    except Unsupported as reason:
        outcome = Refused(secrets.scrubbed(str(reason)))
    context.heartbeat.enter(CLEAN_UP)
    context.release()
    return outcome


def _redirect_output(log: str | None) -> None:
    if log is not None:
        descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        for standard in (1, 2):
            os.dup2(descriptor, standard)
    sys.stdout = sys.stderr  # line-buffered, so nothing is lost when the worker is killed
    libc = ctypes.CDLL(None)  # NCCL_DEBUG's output goes through C's stdout, so unbuffer that too
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _UNBUFFERED, ctypes.c_size_t(0))
    faulthandler.enable()
