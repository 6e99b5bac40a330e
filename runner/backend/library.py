"""Gloo and NCCL, which run whatever no strategy does."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

_KINDS = dist.ProcessGroup.BackendType


class OnLibrary(dist.ProcessGroup):
    """A process group whose inherited methods go to Gloo or NCCL, by their tensors' device.

    `library` is an ordinary group of the same two communicators.
    """

    def __init__(self, options: Any, nccl_options: Any) -> None:
        # PyTorch gives a subclass only the constructor without a store.
        super().__init__(options.group_rank, options.group_size)  # type: ignore[call-arg]
        self.library = dist.ProcessGroup(options.store, options.group_rank, options.group_size)
        gloo = _gloo(options)
        self._gloo_options = gloo.options
        self.longest_wait = math.inf
        backends: dict[str, Any] = {"cpu": (_KINDS.GLOO, gloo)}
        if torch.cuda.is_available() and dist.is_nccl_available():
            backends["cuda"] = _KINDS.NCCL, _nccl(options, nccl_options)
        for device, (kind, backend) in backends.items():
            backend._set_sequence_number_for_group()
            for group in (self, self.library):
                group._register_backend(torch.device(device), kind, backend)
                group._set_default_backend(kind)

    def timeout(self) -> float:
        """Return the seconds that a call may wait. A job changes them on the libraries alone."""
        return float(min(self._gloo_options._timeout.total_seconds(), self.longest_wait))

    def follow_earlier_calls(self) -> None:
        """Hold the current stream back until the calls that did not go to NCCL have ended."""

    def get_group_store(self) -> dist.Store:
        return self.library.get_group_store()

    def from_everyone(self, value: Any) -> list[Any]:
        """Return each rank's `value`, which must be plain data."""
        own = torch.frombuffer(bytearray(msgspec.msgpack.encode(value)), dtype=torch.uint8)
        lengths = [int(each) for each in self._gathered(torch.tensor([len(own)], device="cpu"))]
        texts = self._gathered(torch.cat([own, own.new_zeros(max(lengths) - len(own))]))
        return [
            msgspec.msgpack.decode(text[:length].numpy().tobytes())
            for text, length in zip(texts, lengths, strict=True)
        ]

    def _gathered(self, own: torch.Tensor) -> list[torch.Tensor]:
        every = [torch.empty_like(own) for _ in range(self.size())]
        self.library.allgather([every], [own]).wait()
        return every


def _gloo(options: Any) -> Any:
    store = dist.PrefixStore("gloo/", options.store)
    gloo = dist.ProcessGroupGloo(store, options.group_rank, options.group_size, options.timeout)
    gloo.options.global_ranks_in_group = options.global_ranks_in_group
    gloo.options.group_name = options.group_id
    return gloo


def _nccl(options: Any, nccl_options: Any) -> Any:
    nccl_options = nccl_options or dist.ProcessGroupNCCL.Options()
    nccl_options._timeout = options.timeout
    nccl_options.global_ranks_in_group = options.global_ranks_in_group
    nccl_options.group_name = options.group_id
    store = dist.PrefixStore("nccl/", options.store)
    return dist.ProcessGroupNCCL(store, options.group_rank, options.group_size, nccl_options)


@cache
def keep_batches_whole() -> None:
    """Let `batch_isend_irecv` start its sends and receives together, as it does on NCCL's groups.

    PyTorch starts them one by one on any subclass of its group, and then two ranks that both send
    first wait for each other. So the check that it begins with hands the batch to `library`.
    """
    check: Callable[[Any], None] = distributed_c10d._check_p2p_op_list

    def check_and_hand_over(batch: Any) -> None:
        if isinstance(batch, list):
            for operation in batch:
                if isinstance(operation, dist.P2POp) and isinstance(operation.group, OnLibrary):
                    operation.group.follow_earlier_calls()
                    operation.group = operation.group.library
        check(batch)

    distributed_c10d._check_p2p_op_list = check_and_hand_over  # type: ignore[assignment]
