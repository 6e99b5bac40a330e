"""A process that imports torch once and forks fresh workers on command, in milliseconds.

It never touches CUDA or starts a thread pool, so forking stays safe. When its supervisor dies it
ends its workers and all that they started; multiprocessing's fork server does not.
"""

import gc
import mmap
import os
import signal
import socket
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from types import ModuleType

from runner.gpu import nccl_capture
from runner.harness.protocol import wire
from runner.harness.protocol.messages import (
    CLEAN_UP,
    OPEN_GATE,
    STAGE,
    STAGES,
    START_UP,
    TICKS,
    Event,
    Failed,
    Idle,
    Open,
    Progress,
    Start,
    Task,
)
from runner.machine import mps, processes
from runner.model.rank_map import MPS

_IDLE_SECONDS = 1.0


@dataclass
class _Child:
    pid: int
    counters: memoryview  # shared with the worker, and indexed by TICKS, STAGE and OPEN_GATE
    capture: nccl_capture.Capture
    stopped: bool = False
    reported: Progress | None = None
    reported_at: float = 0.0

    @property
    def may_run_kernels(self) -> bool:
        return STAGES[self.counters[STAGE]] not in (START_UP, CLEAN_UP)


class _Zygote:
    def __init__(self, events: socket.socket, worker: ModuleType) -> None:
        self.events = events
        self.worker = worker
        self.children: dict[int, _Child] = {}
        self.attempt = 0
        self.interval = 0.25  # seconds between two looks at the workers
        self.report_every = 0.0
        self.under_mps = False
        self.server: mps.PrivateServer | None = None  # lives as long as one set of workers

    def serve(self, commands: Connection, parent: int) -> None:
        while os.getppid() == parent:  # a fork of the supervisor may keep `commands` open
            if not commands.poll(self.interval if self.children else _IDLE_SECONDS):
                self.watch()
            elif isinstance(command := commands.recv(), Start):
                self.start(command)
            elif isinstance(command, Open):
                for child in self.children.values():
                    child.counters[OPEN_GATE] = command.gate
                self.watch()  # gates may follow each other with no pause in which to look
            else:
                self.stop()
                self.send(Event(command.attempt, command.rank, Idle()))

    def send(self, event: Event) -> None:
        self.events.send(wire.encode_event(event))  # one datagram, so senders cannot interleave

    def start(self, command: Start) -> None:
        self.attempt = command.attempt
        self.interval = min(0.25, command.timeout / 5)
        self.report_every = command.report_every
        points = [task.points[0] for task in command.tasks.values() if task]
        servers = {point.rank_map.mps for point in points if point.sharing == MPS}
        self.under_mps = bool(servers)
        if "private" in servers:
            try:
                self.server = mps.PrivateServer()
            except OSError as error:
                for rank in command.tasks:
                    self.fail_to_start(rank, error)
                return
        parent = os.getpid()
        rendezvous = os.memfd_create("busbench-rendezvous")
        for rank, task in command.tasks.items():
            counters = memoryview(mmap.mmap(-1, 24)).cast("q")
            capture = _capture_for(task)
            try:
                pid = os.fork()
            except OSError as error:
                capture.end()
                self.fail_to_start(rank, error)
                break
            if pid == 0:
                try:
                    processes.signal_at_death_of(parent)
                    os.setpgid(0, 0)
                    path = f"/proc/self/fd/{rendezvous}"
                    self.worker.run(command, rank, counters, path, self.send, self.server, capture)
                finally:
                    os._exit(1)
            self.children[rank] = _Child(pid, counters, capture)
        os.close(rendezvous)

    def fail_to_start(self, rank: int, error: OSError) -> None:
        self.send(Event(self.attempt, rank, Failed(START_UP, f"failed ({error})", died=True)))

    def watch(self) -> None:
        """Report each worker that has died or has made progress."""
        for rank, child in list(self.children.items()):
            pid, status = os.waitpid(child.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            stage = STAGES[child.counters[STAGE]]
            if pid and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
                _kill_group(self.children.pop(rank).pid)
                child.capture.end()
                self.send(
                    Event(self.attempt, rank, Failed(stage, _describe_exit(status), died=True))
                )
                continue
            if pid:  # waitpid gives 0 while the worker's state has not changed
                child.stopped = os.WIFSTOPPED(status)
            progress = Progress(child.counters[TICKS], stage, child.stopped)
            now = time.monotonic()
            if progress != child.reported and now >= child.reported_at + self.report_every:
                child.reported = progress
                child.reported_at = now
                self.send(Event(self.attempt, rank, progress))

    def stop(self) -> None:
        busy = [child.pid for child in self.children.values() if child.may_run_kernels]
        if self.under_mps and busy:
            mps.stop_kernels(busy, self.server.folder if self.server else None)
        for child in self.children.values():
            os.kill(child.pid, signal.SIGKILL)
            _kill_group(child.pid)
        if self.server:
            self.server.end()
            self.server = None
        while self.children:
            _, child = self.children.popitem()
            os.waitpid(child.pid, 0)
            child.capture.end()
        processes.end_children()  # those that left their worker's process group are ours by now


def _capture_for(task: Task | None) -> nccl_capture.Capture:
    """Ranks that share a GPU cross no link, so how NCCL joins them explains nothing."""
    if task and task.points[0].backend == "nccl" and not task.points[0].sharing:
        return nccl_capture.prepared(task.env, task.log, task.points[0].rank_map.machine.rocm)
    return nccl_capture.Capture()


def _kill_group(leader: int) -> None:
    """End what a worker started: compilers, or a user's function's own children."""
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def _describe_exit(status: int) -> str:
    code = os.waitstatus_to_exitcode(status)
    if code >= 0:
        return f"exited with code {code}"
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL, which is also how the kernel answers a lack of memory)"
    return f"was killed (signal {-code}, {signal.strsignal(-code)})"


def main(parent: int, commands: int, events: int) -> None:
    processes.signal_at_death_of(parent)
    warnings.filterwarnings("ignore", ".*multi-threaded, use of fork.*")  # OpenBLAS's idle pool
    for descriptor in (commands, events):
        os.set_inheritable(descriptor, False)
    link = socket.socket(fileno=events)
    try:
        gc.disable()  # collections would take a quarter of the time that importing torch takes
        from runner.harness.worker import worker

        worker.preload()
        gc.enable()
    except Exception as error:
        link.send(
            wire.encode_event(Event(None, 0, Failed(START_UP, f"failed ({error!r})", died=True)))
        )
        os._exit(1)
    zygote = _Zygote(link, worker)
    processes.adopt_orphans()
    # From here on there is something to clean up, so the supervisor's death only wakes us.
    processes.signal_at_death_of(parent, signal.SIGCONT)
    with suppress(EOFError, OSError):
        zygote.serve(Connection(commands), parent)
    zygote.stop()
    os._exit(0)
