"""The supervisor's handle on the workers of its own machine."""

import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from runner.harness.protocol import wire
from runner.harness.protocol.messages import (
    START_UP,
    START_UP_TIMEOUT,
    Event,
    Failed,
    Idle,
    Open,
    Start,
    Stop,
    Task,
)
from runner.model.rank_map import Process

# Workers do not get these variables. Training set-ups often use them to ask for
# expandable segments, which peer access does not reach.
_WITHHELD = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF")
_DATAGRAM = 1 << 20
_BOOT = (
    "import sys; home = sys.argv.pop(1); home in sys.path or sys.path.insert(0, home); "
    "from runner.harness.zygote import main; main(*map(int, sys.argv[1:]))"
)


class PoolError(Exception):
    """The pool can start no more workers."""


class Pool:
    """Starts and stops workers through a zygote, which it replaces if that dies."""

    launcher: str | None = None
    size = 1
    farewell: str | None = None  # the other nodes print this when the run ends

    def __init__(self, rank: int = 0) -> None:
        self.rank = rank
        self.events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self.attempt = 0
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def lost(self) -> Mapping[int, str]:
        """The ranks of the processes that no longer answer, each with its node's name."""
        return {}

    def start(self, tasks: Sequence[Task], timeout: float) -> None:
        """Start the workers of `tasks`. Call `stop` first.

        With no tasks, start one worker that surveys its machine.
        """
        self.attempt += 1
        by_rank = {rank: task for task in tasks for rank in task.points[0].workers}
        survey = {self.rank: None}
        self.send(Start(self.attempt, by_rank or survey, timeout))

    def open(self, gate: int) -> None:
        self.send(Open(self.attempt, gate))

    def introduce(self, processes: Sequence[Process]) -> list[Process]:
        """Return the processes that the survey found, each with its place among the nodes."""
        return list(processes)

    def call_the_roll(self, ending: bool = False) -> None:
        """Bring `lost` up to date. This may end the workers."""

    def stop(self) -> None:
        """End all workers, and return once their memory is free."""
        self.attempt += 1
        self.send(Stop(self.attempt, self.rank))
        deadline = time.monotonic() + START_UP_TIMEOUT
        while event := self.receive(deadline):
            if isinstance(event.body, Idle):
                return
            if event.attempt is None and isinstance(event.body, Failed):
                raise PoolError(f"the process that starts workers {event.body.what}")
        raise PoolError(f"the workers did not end in {START_UP_TIMEOUT:g} s")

    def receive(self, deadline: float) -> Event | None:
        """Return the current attempt's next event, or None at `deadline` (`time.monotonic`)."""
        with suppress(queue.Empty):
            while True:
                event = self.events.get(timeout=max(0.0, deadline - time.monotonic()))
                if event.attempt in (self.attempt, None):
                    return event
        return None

    def send(self, command: Start | Stop | Open) -> None:
        if self._process is None or self._process.poll() is not None:
            self._spawn()
        with suppress(OSError):  # if the zygote has died, that arrives as an event
            self._commands.send(command)

    def warm(self) -> None:
        """Start the zygote now, so that it imports torch while the caller does something else."""
        if self._process is None:
            self._spawn()

    def halt(self) -> None:
        """End this machine's zygote and workers."""
        if process := self._process:
            self._process = None
            self._commands.close()
            self._watcher.join(2 if self.attempt else 0)
            if self._watcher.is_alive():
                with suppress(psutil.Error):
                    for descendant in psutil.Process(process.pid).children(recursive=True):
                        _kill(descendant.pid)
                process.kill()
                self._watcher.join()

    def close(self, exit_code: int) -> None:
        self.halt()

    def _spawn(self) -> None:
        self.halt()
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        reader, writer = os.pipe()
        descriptors = reader, theirs.fileno()
        home = Path(__file__).resolve().parents[3]  # the folder that holds the package `runner`
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, *map(str, (home, os.getpid(), *descriptors))],
            env={name: value for name, value in os.environ.items() if name not in _WITHHELD},
            stdin=subprocess.DEVNULL,
            stdout=2,
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C is for the supervisor alone
        )
        os.close(reader)
        theirs.close()
        self._commands = Connection(writer, readable=False)
        self._watcher = threading.Thread(
            target=self._watch, args=(ours, self._process), daemon=True
        )
        self._watcher.start()

    def _watch(self, link: socket.socket, process: "subprocess.Popen[bytes]") -> None:
        """Keep the zygote running, and clean up after it if it is killed."""
        pump = threading.Thread(target=self._pump, args=(link,), daemon=True)
        pump.start()
        changes = os.WEXITED | os.WSTOPPED | os.WNOWAIT
        with suppress(ChildProcessError):  # another thread has reaped the zygote
            while True:
                change = os.waitid(os.P_PID, process.pid, changes)
                if change is None or change.si_code != os.CLD_STOPPED:
                    break
                process.send_signal(signal.SIGCONT)
        for pid in psutil.pids():
            with suppress(OSError):
                if os.getsid(pid) == process.pid:
                    _kill(pid)
        process.wait()
        if process is self._process:
            pump.join(1)  # the zygote's last events come first
            self.events.put(Event(None, self.rank, Failed(START_UP, "lost its parent", died=True)))

    def _pump(self, link: socket.socket) -> None:
        with link:
            while data := link.recv(_DATAGRAM):
                self.events.put(wire.decode_event(data))


def _kill(pid: int) -> None:
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
