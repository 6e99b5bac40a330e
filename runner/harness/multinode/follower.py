"""A launcher's process other than rank 0: it runs workers as rank 0 commands."""

import queue
import sys
import threading
from contextlib import suppress
from dataclasses import replace

from runner.harness.multinode.cluster import prefix, with_node
from runner.harness.multinode.launcher_env import LauncherEnv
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
from runner.machine import host
from runner.model.errors import brief
from runner.model.rank_map import Process


def serve(env: LauncherEnv, trusted: Trusted) -> int:
    """Obey rank 0 until the run ends, and return the exit code that rank 0 sends."""
    pool = Pool(env.rank)
    pool.warm()
    try:
        return _Follower(env, pool, trusted).follow()
    except RuntimeError as error:  # the store is gone, or never was
        if env.local_rank != 0:  # one process on each node prints the error
            return 1
        raise PoolError(
            f"{host.node_name()} has lost rank 0: {str(error).splitlines()[0]}"
        ) from None
    finally:
        pool.halt()


class _Follower:
    def __init__(self, env: LauncherEnv, pool: Pool, trusted: Trusted) -> None:
        self.env = env
        self.pool = pool
        self.trusted = trusted
        self.host, self.port, _ = rendezvous(env)
        self.store = stores.connect(self.host, self.port, prefix(), patient=False)
        self.commands: queue.SimpleQueue[Command | None] = queue.SimpleQueue()
        self.leader = "its node"  # messages call rank 0's node this until a `Pulse` names it

    def follow(self) -> int:
        """Obey commands until `Exit`, and return its code.

        A signal cannot interrupt a wait on the store, so other threads do that waiting.
        """
        for work in (self._listen, self._relay):
            threading.Thread(target=work, daemon=True).start()
        try:
            while not isinstance(command := self._next_command(), Exit):
                try:
                    self._obey(command)
                except wire.BadMessage as cause:
                    self._reject(cause)
        except KeyboardInterrupt:
            # Rank 0 reports the interrupt. It only needs to know that this node was not lost.
            with suppress(RuntimeError):
                self._answer(None)
            return 130
        if command.farewell and self.env.local_rank == 0 and not self.env.has_one_output:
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
        rank = self.env.rank
        self.pool.attempt = command.attempt
        if isinstance(command, Open):
            self.pool.send(command)
        elif isinstance(command, Stop):
            self._answer(command.attempt)
            self.pool.send(replace(command, rank=rank))
        else:
            task = self._own_task(command)
            is_survey = command.workers is None
            if task or is_survey:
                start = Start(command.attempt, {rank: task}, command.timeout, command.report_every)
                self.pool.send(start)

    def _own_task(self, command: Assign) -> Task | None:
        for number, workers in enumerate(command.workers or ()):
            if self.env.rank in workers:
                message = self.store.get(f"tasks/{command.attempt}/{number}")
                task = wire.decode_task(message, self.trusted)
                assert task.meeting
                return replace(task, meeting=task.meeting._replace(host=self.host, port=self.port))
        return None

    def _answer(self, attempt: int | None) -> None:
        self._report(Event(attempt, self.env.rank, Heard()))

    def _reject(self, cause: wire.BadMessage) -> None:
        self._report(Event(None, self.env.rank, Rejected(str(cause))))

    def _report(self, event: Event) -> None:
        stores.post(self.store, "up", wire.encode_event(event))

    def _listen(self) -> None:
        """Queue rank 0's commands for `follow`, and queue None if the store is lost."""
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
        """Pass the events of this process's workers on to rank 0."""
        with suppress(RuntimeError):
            while event := self.pool.events.get():
                if isinstance(event.body, Process):
                    process = replace(event.body, trusts=self.trusted.identities)
                    event = event._replace(body=with_node(process, self.env, self.host))
                self._report(event._replace(rank=self.env.rank))
