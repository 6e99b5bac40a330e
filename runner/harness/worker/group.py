"""How a group's workers agree with each other, and the library's communicator for their data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import msgspec
import torch
import torch.distributed as dist

from runner.harness.protocol import stores
from runner.harness.protocol.messages import Task
from runner.harness.worker.heartbeat import Heartbeat
from runner.harness.worker.shared import Counters


class Group:
    """The processes that measure a point together. This base class is a process on its own."""

    rank = 0
    size = 1
    data: Any = None  # the process group that carries measured data
    store: Any = None  # the store through which the processes met

    def gather(self, value: Any) -> list[Any]:
        """Return every rank's `value`.

        The value must be plain data. Tuples and sets may come back as lists.
        """
        return [value]

    def maximum(self, values: list[float]) -> list[float]:
        """Return the largest of the ranks' values at each position."""
        return values

    def is_true_anywhere(self, condition: bool) -> bool:
        return bool(self.maximum([float(condition)])[0])

    def barrier(self) -> None:
        pass


class _Joined(Group):
    """Several processes. They agree over Gloo, so that agreeing queues nothing on a GPU."""

    def __init__(self, rank: int, size: int, one_host: bool, heartbeat: Heartbeat) -> None:
        self.rank = rank
        self.size = size
        self._heartbeat = heartbeat
        # Ranks leave a barrier of shared counters within microseconds of each other, and Gloo's
        # barrier within hundreds.
        self._counters = Counters(rank, self.gather) if one_host else None

    def gather(self, value: Any) -> list[Any]:
        """Gather as MessagePack, since anyone can join through the store.

        torch's `all_gather_object` would unpickle whatever such a process sends.
        """
        self._heartbeat.beat()
        own = msgspec.msgpack.encode(value)
        lengths = torch.zeros(self.size, dtype=torch.int64)
        lengths[self.rank] = len(own)
        dist.all_reduce(lengths)
        padded = torch.frombuffer(bytearray(own.ljust(int(lengths.max()))), dtype=torch.uint8)
        everyone = torch.empty(self.size, len(padded), dtype=torch.uint8)
        dist.all_gather(list(everyone), padded)
        rows = zip(everyone.numpy(), lengths.tolist(), strict=True)
        return [msgspec.msgpack.decode(row[:length].tobytes()) for row, length in rows]

    def maximum(self, values: list[float]) -> list[float]:
        self._heartbeat.beat()
        tensor = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return tensor.tolist()

    def barrier(self) -> None:
        self._heartbeat.beat()
        if self._counters:
            self._counters.barrier()
        else:
            dist.barrier()


def join(task: Task, rank: int, rendezvous: str, heartbeat: Heartbeat) -> Group:
    point = task.points[0]
    rank_map = point.rank_map
    if not point.process_per_rank:
        return Group()
    if meeting := task.meeting:
        with _silenced():  # torch warns, in every fresh worker, if an address has no name in DNS
            store = stores.connect(meeting.host, meeting.port, meeting.prefix)
    else:
        store = dist.FileStore(rendezvous, -1)
    store = dist.PrefixStore(f"group-{rank_map.members[0]}", store)
    timeout = timedelta(seconds=10 * task.timeout + 600)  # the supervisor's deadline comes first
    heartbeat.beat()
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=rank_map.ranks, timeout=timeout
    )
    group = _Joined(rank, rank_map.ranks, point.hosts == 1, heartbeat)
    group.store = dist.PrefixStore("marks", store)
    if point.backend == "nccl":
        device = torch.device("cuda", rank_map.gpu(rank))
        torch.cuda.set_device(device)
    if point.backend == "nccl" and point.through_torch:
        heartbeat.beat()
        group.data = dist.new_group(backend="nccl", timeout=timeout)
        # Sends and receives among some of the ranks need a communicator that all have opened.
        # An empty collective opens it and needs no algorithm, so NCCL_ALGO cannot make it fail.
        dist.all_reduce(torch.zeros(0, device=device), group=group.data)
        torch.cuda.synchronize()
    return group


@contextmanager
def _silenced() -> Iterator[None]:
    standard_error = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
