"""Many processes under a launcher. Rank 0 supervises, and commands them all through a store."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from runner.harness.multinode.launcher_env import Launch
from runner.harness.multinode.rendezvous import rendezvous
from runner.harness.protocol import stores, wire
from runner.harness.protocol.messages import (
    START_UP_TIMEOUT,
    Assign,
    Command,
    Event,
    Exit,
    Failed,
    Heard,
    Idle,
    Meeting,
    Open,
    Pulse,
    Rejected,
    Start,
    Stop,
    Task,
)
from runner.harness.supervisor.pool import Pool, PoolError
from runner.machine import network
from runner.model.errors import brief
from runner.model.topology import Process

PULSE_SECONDS = 20.0
_LAST_MESSAGE = b"end"  # rank 0 posts it to end its own collecting thread
_ANSWER_SECONDS = (10.0, 30.0)  # for a process to read a command: the job's timeout, within these
_PARTING_SECONDS = 2.0
_REPORTS_A_SECOND = (
    1000  # of progress, from all workers together; the store takes several times that
)


def prefix() -> str:
    return f"busbench/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}"


def described(process: Process, launch: Launch, store_host: str) -> Process:
    """A worker's survey, with what only the launcher's process knows."""
    machine = replace(process.machine, host=launch.node_name)
    address = network.address_towards(store_host)
    return replace(process, machine=machine, node=launch.node_number, address=address)


class ClusterPool(Pool):
    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.launch, self.launcher, self.size = launch, launch.launcher, launch.size
        self.warm()
        self._host, self._port, listener = rendezvous(launch)
        with self._talking():
            self._server = listener and stores.serve(listener)
            self._store = stores.connect(self._host, self._port, prefix(), patient=False)
        self._processes: Sequence[Process] = ()
        self._lost: dict[int, str] = {}
        self._left: set[int] = set()  # those that a signal has ended
        self._read_keys: list[str] = []  # of no use once all have answered the next `Stop`
        self._timeout = START_UP_TIMEOUT
        self._bad_message: wire.BadMessage | None = None
        self._over = threading.Event()
        self._threads = [
            threading.Thread(target=work, daemon=True) for work in (self._collect, self._pulse)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def lost(self) -> Mapping[int, str]:
        return self._lost

    def start(self, tasks: Sequence[Task], timeout: float) -> None:
        self.attempt += 1
        self._timeout = timeout
        tasks = [replace(task, meeting=self._meeting()) for task in tasks]
        workers = [task.points[0].workers for task in tasks]
        report_every = min(self.size / _REPORTS_A_SECOND, timeout / 5)
        with self._talking():
            for number, task in enumerate(tasks):
                self._read_keys.append(key := f"tasks/{self.attempt}/{number}")
                self._store.set(key, wire.encode_task(task))
        self._post(Assign(self.attempt, workers or None, timeout, report_every))
        own = [task for task, its in zip(tasks, workers, strict=True) if self.rank in its]
        if own or not tasks:
            self.send(Start(self.attempt, {0: own[0] if own else None}, timeout, report_every))

    def open(self, gate: int) -> None:
        self._post(Open(self.attempt, gate))
        super().open(gate)

    def receive(self, deadline: float) -> Event | None:
        event = super().receive(deadline)
        if self._bad_message:
            cause, self._bad_message = self._bad_message, None
            raise PoolError(
                f"a message in {self._address()} was refused ({cause}). Either the nodes have "
                "different versions of busbench, or something else writes to that port"
            )
        return event

    def introduce(self, processes: Sequence[Process]) -> list[Process]:
        """Number the nodes and the ranks on each, and give every node a name of its own."""
        nodes: dict[tuple[int, str], list[int]] = {}
        found = [described(processes[0], self.launch, self._host), *processes[1:]]
        for rank, process in enumerate(found):
            nodes.setdefault((process.node, process.machine.host), []).append(rank)
        names: set[str] = set()
        for number, ((_, name), ranks) in enumerate(nodes.items()):
            names.add(name := f"{name}-{number}" if name in names else name)
            for local_rank, rank in enumerate(ranks):
                machine = replace(found[rank].machine, host=name)
                found[rank] = replace(
                    found[rank], machine=machine, node=number, local_rank=local_rank
                )
        self._processes = found
        return found

    def stop(self) -> None:
        """A node whose processes do not answer, or whose workers do not end, is lost."""
        read, self._read_keys = self._read_keys, []
        started = self.attempt
        self.attempt += 1
        self._post(Stop(self.attempt, 0))
        self.send(Stop(self.attempt, 0))
        busy = set(range(self.size)) - self._lost.keys()
        silent, began = busy - {0}, time.monotonic()
        low, high = _ANSWER_SECONDS if self._processes else (START_UP_TIMEOUT,) * 2
        while busy:
            patience = min(max(self._timeout, low), high) if silent else max(self._timeout, 60.0)
            event = self.receive(began + patience)
            if event is None:
                self._lose(silent or busy, patience)
                silent, busy = set(), busy - self._lost.keys()
            elif isinstance(event.body, Heard | Idle) and event.attempt:
                silent.discard(event.rank)
                busy -= {event.rank} if isinstance(event.body, Idle) else set()
            elif event.attempt is None and isinstance(event.body, Failed):
                where, what = self._name(event.rank), brief(event.body.what, 500)
                raise PoolError(f"the process that starts {where}'s workers {what}")
        with self._talking():  # a soak would otherwise fill the store
            read += [k for k in self._store.list_keys() if k.startswith(f"workers/{started}/")]
            for key in read:
                self._store.delete_key(key)

    def call_the_roll(self, ending: bool = False) -> None:
        """Launchers end a job that has lost a node. The other processes then say goodbye."""
        if not ending:
            return self.stop()
        with suppress(PoolError):
            self.attempt += 1
            self._post(Stop(self.attempt, 0))
            silent = self._await_answers()
            self._post(Pulse(self.launch.node_name))  # the silence is not the store's
            nodes = {
                process.node for rank, process in enumerate(self._processes) if rank not in silent
            }
            gone = [
                rank for rank, process in enumerate(self._processes) if process.node not in nodes
            ]
            if 2 * len(gone) <= self.size:
                self._lose(gone, _PARTING_SECONDS)

    def close(self, exit_code: int) -> None:
        self.halt()
        self._over.set()
        with suppress(PoolError, RuntimeError):
            self.attempt += 1
            self._post(Exit(self.attempt, exit_code, self.farewell))
            if self._server:  # it must outlast the others' reading of the exit code
                self._await_answers(_PARTING_SECONDS if self._processes else 60.0)
            stores.post(self._store, "up", _LAST_MESSAGE)
        for thread in self._threads:
            thread.join(5)

    def _await_answers(self, patience: float = _PARTING_SECONDS) -> set[int]:
        """Those that have not answered the last command when no more answers come."""
        silent = set(range(1, self.size)) - self._lost.keys() - self._left
        while silent and (event := self.receive(time.monotonic() + patience)):
            silent -= {event.rank} if isinstance(event.body, Heard) else set()
        return silent

    def _lose(self, ranks: Iterable[int], seconds: float) -> None:
        if not self._processes:
            ranks = sorted(ranks)
            listed = brief(", ".join(map(str, ranks)))
            raise PoolError(f"rank {listed} did not reach {self._address()} in {seconds:g} s")
        nodes = {self._processes[rank].node for rank in ranks}
        for rank, process in enumerate(self._processes):
            if process.node in nodes:
                self._lost[rank] = process.machine.host

    def _name(self, rank: int) -> str:
        return self._processes[rank].machine.host if self._processes else f"rank {rank}"

    def _address(self) -> str:
        return f"the job's store at {self._host}:{self._port}"

    def _meeting(self) -> Meeting:
        """The store's host may know itself by a loopback address, which no other node reaches."""
        addresses = (process.address for process in self._processes if process.address)
        towards = next((a for a in addresses if not network.is_loopback(a)), self._host)
        nodes = len({process.node for process in self._processes})
        return Meeting(self._host, self._port, f"{prefix()}/workers/{self.attempt}", towards, nodes)

    def _post(self, command: Command) -> None:
        with self._talking():
            key = stores.post(self._store, "down", wire.encode_command(command))
        self._read_keys.append(key)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise PoolError(f"{self._address()} is lost ({brief(error)})") from None

    def _collect(self) -> None:
        with suppress(RuntimeError):
            store = stores.connect(self._host, self._port, prefix())
            for message in stores.read(store, "up", consume=True):
                if message == _LAST_MESSAGE and self._over.is_set():
                    return
                try:
                    self._take(wire.decode_event(message))
                except wire.BadMessage as cause:
                    self._bad_message = cause
                    self.events.put(Event(None, 0, Idle()))  # wakes `receive`, which then raises

    def _take(self, event: Event) -> None:
        if not 0 < event.rank < self.size:
            raise wire.BadMessage(f"the job has no other process of rank {event.rank}")
        if isinstance(event.body, Rejected):
            raise wire.BadMessage(f"rank {event.rank}: {brief(event.body.cause, 300)}")
        if event.attempt is None and isinstance(event.body, Heard):
            self._left.add(event.rank)
        self.events.put(event)

    def _pulse(self) -> None:
        with suppress(PoolError):
            self._post(Pulse(self.launch.node_name))
            while not self._over.wait(PULSE_SECONDS):
                self._post(Pulse(self.launch.node_name))
