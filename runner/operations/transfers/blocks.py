"""The table of a copy in scattered blocks, and the check of what such a copy has left."""

import ctypes
from dataclasses import dataclass, replace

import numpy as np
import torch

from runner.gpu.program import Call
from runner.gpu.runtime import Addresses
from runner.harness.worker import data

_POOL_FACTOR = 2  # a pool has this many times as many blocks as are copied
_CHECKED_ON_THE_CPU = 1 << 20  # bytes at once, which then stay in its caches
_CHECKED_ON_A_GPU = 32 << 20


@dataclass(frozen=True)
class Blocks:
    """Block `reads[i]` of the source goes to block `writes[i]` of the destination."""

    nbytes: int  # of each block
    reads: torch.Tensor
    writes: torch.Tensor

    @classmethod
    def whole(cls, nbytes: int) -> "Blocks":
        """Return the table of a copy in one piece."""
        first = torch.zeros(1, dtype=torch.int64)
        return cls(nbytes, reads=first, writes=first)

    @property
    def count(self) -> int:
        return len(self.reads)

    def parts(self, count: int) -> list["Blocks"]:
        """Cut the table into at most `count` nearly equal tables."""
        pairs = zip(self.reads.chunk(count), self.writes.chunk(count), strict=True)
        return [replace(self, reads=reads, writes=writes) for reads, writes in pairs]

    def tables(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        return self.reads.to(device), self.writes.to(device)

    def addresses(
        self, source: torch.Tensor, destination: torch.Tensor
    ) -> tuple[Addresses, Addresses]:
        return (
            source.data_ptr() + self.reads.numpy() * self.nbytes,
            destination.data_ptr() + self.writes.numpy() * self.nbytes,
        )

    def host_copier(self, source: torch.Tensor, destination: torch.Tensor) -> Call:
        """Return a call that copies between pools in host memory, with a `memmove` a block."""
        reads, writes = self.addresses(source, destination)
        pairs = list(zip(writes.tolist(), reads.tolist(), strict=True))

        def copy_each() -> None:
            for write, read in pairs:
                ctypes.memmove(write, read, self.nbytes)

        return copy_each

    def count_wrong(self, destination: torch.Tensor, period: torch.Tensor, on_host: bool) -> int:
        """Count the wrong bytes in a whole pool, which was poisoned before the copy.

        The source repeats `period`. A block that the table does not name must still be poisoned.
        """
        device = torch.device("cpu") if on_host else destination.device
        pool = destination.view(-1, self.nbytes)
        starts = torch.full((len(pool),), -1)  # where in the period each block's bytes begin
        starts[self.writes] = self.reads * self.nbytes % len(period)
        starts = starts.to(device)
        repeated = period.to(device).repeat(self.nbytes // len(period) + 2)
        block_from = repeated.unfold(0, self.nbytes, 1)  # a view, with a row for each start
        at_once = _CHECKED_ON_THE_CPU if device.type == "cpu" else _CHECKED_ON_A_GPU
        rows = max(1, at_once // self.nbytes)
        wrong = 0
        for actual, start in zip(pool.split(rows), starts.split(rows), strict=True):
            expected = block_from.index_select(0, start.clamp(min=0))
            expected[start < 0] = data.POISON_BYTE
            wrong += int((actual.to(device) != expected).count_nonzero())
        return wrong


def pool_bytes(nbytes: int, block_bytes: int) -> int:
    """Return the size of each pool for a copy of `nbytes`."""
    return nbytes // block_bytes * _POOL_FACTOR * block_bytes


def scattered(nbytes: int, block_bytes: int) -> Blocks:
    """Return the table for a copy of `nbytes`. It is the same in every run and every mode."""
    count = nbytes // block_bytes
    generator = np.random.default_rng(count)
    reads, writes = (
        torch.from_numpy(generator.permutation(_POOL_FACTOR * count)[:count]) for _ in range(2)
    )
    return Blocks(block_bytes, reads, writes)
