"""A launcher's process other than rank 0: it runs workers as rank 0 commands."""

import pickle
import queue
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any

from runner.harness import stores
from runner.harness.cluster import Assign, Exit, Pulse, described, prefix
from runner.harness.launch import Launch
from runner.harness.messages import Event, Heard, Open, Start, Stop, Task
from runner.harness.pool import START_UP_TIMEOUT, Pool, PoolError
from runner.harness.rendezvous import rendezvous
from runner.model.topology import Process


def serve(launch: Launch) -> int:
    """Returns the exit code that rank 0 sends."""
    pool = Pool(launch.rank)
    pool.warm()
    try:
        return _Follower(launch, pool).follow()
    except RuntimeError as error:  # the store is gone, or never was
        if launch.local_rank:
            return 1
        raise PoolError(
            f"{launch.node_name} has lost rank 0: {str(error).splitlines()[0]}"
        ) from None
    finally:
        pool.halt()


class _Follower:
    def __init__(self, launch: Launch, pool: Pool) -> None:
        self.launch, self.pool = launch, pool
        self.host, self.port, _ = rendezvous(launch)
        self.store = stores.connect(self.host, self.port, prefix(), patient=False)
        self.commands: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.leader = "its node"

    def follow(self) -> int:
        """Other threads wait on the store, where a signal could not interrupt this one."""
        for work in (self._listen, self._relay):
            threading.Thread(target=work, daemon=True).start()
        try:
            while not isinstance(command := self._next_command(), Exit):
                self._obey(command)
        except KeyboardInterrupt:  # rank 0 says so, and is to know that this node was not lost
            with suppress(RuntimeError):
                self._answer(None)
            return 130
        if command.farewell and self.launch.local_rank == 0 and not self.launch.has_one_output:
            print(command.farewell, file=sys.stderr)
        with suppress(RuntimeError):
            self._answer(command.attempt)
        return command.code

    def _next_command(self) -> Any:
        with suppress(queue.Empty):
            if (command := self.commands.get(timeout=START_UP_TIMEOUT)) is not None:
                return command
        raise RuntimeError(f"{self.leader} does not answer. Finished rows are in the folder there")

    def _obey(self, command: Assign | Open | Stop | Pulse) -> None:
        if isinstance(command, Pulse):
            self.leader = command.node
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
                task: Task = pickle.loads(self.store.get(f"tasks/{command.attempt}/{number}"))
                assert task.meeting
                return replace(task, meeting=task.meeting._replace(host=self.host))
        return None

    def _answer(self, attempt: int | None) -> None:
        stores.post(self.store, "up", Event(attempt, self.launch.rank, Heard()))

    def _listen(self) -> None:
        with suppress(RuntimeError):
            for command in stores.read(stores.connect(self.host, self.port, prefix()), "down"):
                self.commands.put(command)
                if isinstance(command, Exit):
                    return
        self.commands.put(None)

    def _relay(self) -> None:
        with suppress(RuntimeError):
            while event := self.pool.events.get():
                if isinstance(event.body, Process):
                    event = event._replace(body=described(event.body, self.launch, self.host))
                stores.post(self.store, "up", event)
