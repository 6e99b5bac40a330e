"""Under a launcher, rank 0 supervises and commands all the other processes through a store."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from runner.harness.multinode.launcher_env import SRUN, LauncherEnv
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
from runner.machine import host, network
from runner.model.errors import brief
from runner.model.rank_map import Process

PULSE_SECONDS = 20.0
_LAST_MESSAGE = b"end"  # rank 0 posts it to end its own collecting thread
# A process gets the job's timeout to answer a command, but no less and no more than these.
_LEAST_ANSWER_SECONDS = 10.0
_MOST_ANSWER_SECONDS = 30.0
_PARTING_SECONDS = 2.0
# All workers together report their progress this often. The store can take several times that.
_REPORTS_A_SECOND = 1000


def prefix() -> str:
    return f"busbench/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}"


def with_node(process: Process, env: LauncherEnv, store_host: str) -> Process:
    """Return a worker's survey with the node's number and address filled in."""
    address = network.address_towards(store_host)
    return replace(process, node=env.node_number, address=address)


def without_copied_names(processes: Sequence[Process]) -> list[Process]:
    """Name the nodes by their host names if several hosts claim one Slurm name.

    An mpirun in a batch script may copy the first node's SLURMD_NODENAME to every node.
    """
    machines = [process.machine for process in processes]
    slurm_names = {machine.host for machine in machines}
    if len({(machine.host, machine.hostname) for machine in machines}) == len(slurm_names):
        return list(processes)
    return [
        replace(process, machine=replace(old, host=old.hostname or old.host, hostname=None))
        for process, old in zip(processes, machines, strict=True)
    ]


class ClusterPool(Pool):
    """Rank 0's pool, which also starts and stops the workers of the launcher's other processes."""

    def __init__(self, env: LauncherEnv) -> None:
        super().__init__()
        self.env = env
        self.launcher = env.launcher
        self.size = env.size
        self.warm()
        self._host, self._port, listener = rendezvous(env)
        with self._talking():
            self._server = stores.serve(listener) if listener else None
            self._store = stores.connect(self._host, self._port, prefix(), patient=False)
        self._processes: Sequence[Process] = ()
        self._lost: dict[int, str] = {}
        self._left: set[int] = set()  # the ranks that a signal has ended
        self._read_keys: list[str] = []  # can be deleted once all have answered the next `Stop`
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
                key = f"tasks/{self.attempt}/{number}"
                self._read_keys.append(key)
                self._store.set(key, wire.encode_task(task))
        is_survey = not tasks
        self._post(Assign(self.attempt, None if is_survey else workers, timeout, report_every))
        own_task = next((task for task in tasks if self.rank in task.points[0].workers), None)
        if own_task or is_survey:
            self.send(Start(self.attempt, {0: own_task}, timeout, report_every))

    def open(self, gate: int) -> None:
        self._post(Open(self.attempt, gate))
        super().open(gate)

    def receive(self, deadline: float) -> Event | None:
        event = super().receive(deadline)
        if self._bad_message:
            cause = self._bad_message
            self._bad_message = None
            raise PoolError(
                f"a message in {self._address()} was refused ({cause}). Either the nodes have "
                "different versions of busbench, or something else writes to that port"
            )
        return event

    def introduce(self, processes: Sequence[Process]) -> list[Process]:
        """Number the nodes and the ranks on each, and give every node a name of its own."""
        nodes: dict[tuple[int, str], list[int]] = {}
        found = [with_node(processes[0], self.env, self._host), *processes[1:]]
        if self.launcher != SRUN:
            found = without_copied_names(found)
        for rank, process in enumerate(found):
            nodes.setdefault((process.node, process.machine.host), []).append(rank)
        names: set[str] = set()
        for number, ((_, name), ranks) in enumerate(nodes.items()):
            if name in names:
                name = f"{name}-{number}"
            names.add(name)
            for local_rank, rank in enumerate(ranks):
                machine = replace(found[rank].machine, host=name)
                found[rank] = replace(
                    found[rank], machine=machine, node=number, local_rank=local_rank
                )
        self._processes = found
        return found

    def stop(self) -> None:
        """End every process's workers.

        A node counts as lost if its processes do not answer, or if their workers do not end.
        """
        stale_keys = self._read_keys
        self._read_keys = []
        workers_prefix = f"workers/{self.attempt}/"
        self.attempt += 1
        self._post(Stop(self.attempt, 0))
        self.send(Stop(self.attempt, 0))
        self._await_idle()
        with self._talking():  # a soak would otherwise fill the store
            stale_keys += [key for key in self._store.list_keys() if key.startswith(workers_prefix)]
            for key in stale_keys:
                self._store.delete_key(key)

    def _await_idle(self) -> None:
        """Wait until each process is idle or lost. A process answers `Heard`, and then `Idle`."""
        busy = set(range(self.size)) - self._lost.keys()
        silent = busy - {0}
        began = time.monotonic()
        while busy:
            patience = self._seconds_to_answer() if silent else max(self._timeout, 60.0)
            event = self.receive(began + patience)
            if event is None:
                self._lose(silent or busy, patience)
                silent = set()
                busy -= self._lost.keys()
            elif isinstance(event.body, Heard | Idle) and event.attempt:
                silent.discard(event.rank)
                if isinstance(event.body, Idle):
                    busy.discard(event.rank)
            elif event.attempt is None and isinstance(event.body, Failed):
                where = self._name(event.rank)
                what = brief(event.body.what, 500)
                raise PoolError(f"the process that starts {where}'s workers {what}")

    def _seconds_to_answer(self) -> float:
        if not self._processes:  # before the survey, the other processes may still be starting
            return START_UP_TIMEOUT
        return min(max(self._timeout, _LEAST_ANSWER_SECONDS), _MOST_ANSWER_SECONDS)

    def call_the_roll(self, ending: bool = False) -> None:
        """Find out which nodes are lost.

        A launcher that has lost a node ends the whole run. `ending` says that this may be under
        way. The surviving processes then say goodbye, so a node that says nothing is the lost one.
        """
        if not ending:
            self.stop()
            return
        with suppress(PoolError):
            self.attempt += 1
            self._post(Stop(self.attempt, 0))
            silent = self._await_answers()
            self._post(Pulse(host.node_name()))  # raises if the store caused the silence
            nodes = [process.node for process in self._processes]
            answering = {node for rank, node in enumerate(nodes) if rank not in silent}
            gone = [rank for rank, node in enumerate(nodes) if node not in answering]
            if 2 * len(gone) <= self.size:
                self._lose(gone, _PARTING_SECONDS)

    def close(self, exit_code: int) -> None:
        self.halt()
        self._over.set()
        with suppress(PoolError, RuntimeError):
            self.attempt += 1
            self._post(Exit(self.attempt, exit_code, self.farewell))
            if self._server:  # the store must last until the others have read the exit code
                self._await_answers(_PARTING_SECONDS if self._processes else 60.0)
            stores.post(self._store, "up", _LAST_MESSAGE)
        for thread in self._threads:
            thread.join(5)

    def _await_answers(self, patience: float = _PARTING_SECONDS) -> set[int]:
        """Collect answers to the last command, and return the ranks that gave none."""
        silent = set(range(1, self.size)) - self._lost.keys() - self._left
        while silent and (event := self.receive(time.monotonic() + patience)):
            if isinstance(event.body, Heard):
                silent.discard(event.rank)
        return silent

    def _lose(self, ranks: Iterable[int], seconds: float) -> None:
        """Mark the nodes of `ranks` as lost. Before the survey no node is known, so raise."""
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
        """Return where this attempt's workers find each other.

        The store's host may know itself by a loopback address, which no other node reaches. So the
        network is named by the first process's address that is not a loopback address.
        """
        addresses = (process.address for process in self._processes if process.address)
        towards = next((a for a in addresses if not network.is_loopback(a)), self._host)
        nodes = len({process.node for process in self._processes})
        return Meeting(
            host=self._host,
            port=self._port,
            prefix=f"{prefix()}/workers/{self.attempt}",
            towards=towards,
            nodes=nodes,
        )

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
        """Move the other processes' events from the store to `events`, until `close`."""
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
            self._post(Pulse(host.node_name()))
            while not self._over.wait(PULSE_SECONDS):
                self._post(Pulse(host.node_name()))
