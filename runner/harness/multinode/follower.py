"""A launcher's process other than rank 0: it runs workers as rank 0 commands."""

import queue
import sys
import threading
from contextlib import suppress
from dataclasses import replace

from runner.harness.multinode.cluster import described, prefix
from runner.harness.multinode.launcher_env import Launch
from runner.harness.multinode.rendezvous import rendezvous
from runner.harness.protocol import stores, wire
from runner.harness.protocol.messages import (
    START_UP_TIMEOUT,
    Assign,
    Command,
    Event,
    Exit,
    Heard,
    Open,
    Pulse,
    Rejected,
    Start,
    Stop,
    Task,
)
from runner.harness.protocol.trust import Trusted
from runner.harness.supervisor.pool import Pool, PoolError
from runner.model.errors import brief
from runner.model.topology import Process


def serve(launch: Launch, trusted: Trusted) -> int:
    """Returns the exit code that rank 0 sends."""
    pool = Pool(launch.rank)
    pool.warm()
    try:
        return _Follower(launch, pool, trusted).follow()
    except RuntimeError as error:  # the store is gone, or never was
        if launch.local_rank:
            return 1
        raise PoolError(
            f"{launch.node_name} has lost rank 0: {str(error).splitlines()[0]}"
        ) from None
    finally:
        pool.halt()


class _Follower:
    def __init__(self, launch: Launch, pool: Pool, trusted: Trusted) -> None:
        self.launch, self.pool, self.trusted = launch, pool, trusted
        self.host, self.port, _ = rendezvous(launch)
        self.store = stores.connect(self.host, self.port, prefix(), patient=False)
        self.commands: queue.SimpleQueue[Command | None] = queue.SimpleQueue()
        self.leader = "its node"

    def follow(self) -> int:
        """Other threads wait on the store, where a signal could not interrupt this one."""
        for work in (self._listen, self._relay):
            threading.Thread(target=work, daemon=True).start()
        try:
            while not isinstance(command := self._next_command(), Exit):
                try:
                    self._obey(command)
                except wire.BadMessage as cause:
                    self._reject(cause)
        except KeyboardInterrupt:  # rank 0 says so, and is to know that this node was not lost
            with suppress(RuntimeError):
                self._answer(None)
            return 130
        if command.farewell and self.launch.local_rank == 0 and not self.launch.has_one_output:
            print(brief(command.farewell, 5000), file=sys.stderr)
        with suppress(RuntimeError):
            self._answer(command.attempt)
        return command.code

    def _next_command(self) -> Command:
        with suppress(queue.Empty):
            if (command := self.commands.get(timeout=START_UP_TIMEOUT)) is not None:
                return command
        raise RuntimeError(f"{self.leader} does not answer. Finished rows are in the folder there")

    def _obey(self, command: Assign | Open | Stop | Pulse) -> None:
        if isinstance(command, Pulse):
            self.leader = brief(command.node)
            return
        rank, self.pool.attempt = self.launch.rank, command.attempt
        if isinstance(command, Open):
            self.pool.send(command)
        elif isinstance(command, Stop):
            self._answer(command.attempt)
            self.pool.send(replace(command, rank=rank))
        elif (task := self._own_task(command)) or command.workers is None:
            self.pool.send(
                Start(command.attempt, {rank: task}, command.timeout, command.report_every)
            )

    def _own_task(self, command: Assign) -> Task | None:
        for number, workers in enumerate(command.workers or ()):
            if self.launch.rank in workers:
                message = self.store.get(f"tasks/{command.attempt}/{number}")
                task = wire.decode_task(message, self.trusted)
                assert task.meeting
                return replace(task, meeting=task.meeting._replace(host=self.host, port=self.port))
        return None

    def _answer(self, attempt: int | None) -> None:
        self._report(Event(attempt, self.launch.rank, Heard()))

    def _reject(self, cause: wire.BadMessage) -> None:
        self._report(Event(None, self.launch.rank, Rejected(str(cause))))

    def _report(self, event: Event) -> None:
        stores.post(self.store, "up", wire.encode_event(event))

    def _listen(self) -> None:
        with suppress(RuntimeError):
            for message in stores.read(stores.connect(self.host, self.port, prefix()), "down"):
                try:
                    command = wire.decode_command(message)
                except wire.BadMessage as cause:
                    self._reject(cause)
                    continue
                self.commands.put(command)
                if isinstance(command, Exit):
                    return
        self.commands.put(None)

    def _relay(self) -> None:
        with suppress(RuntimeError):
            while event := self.pool.events.get():
                if isinstance(event.body, Process):
                    process = replace(event.body, trusts=self.trusted.identities)
                    event = event._replace(body=described(process, self.launch, self.host))
                self._report(event._replace(rank=self.launch.rank))
