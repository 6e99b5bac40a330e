"""NCCL's own functions, through nccl4py's low-level bindings.

Its `Communicator` class looks at the buffers in every call, which takes longer than the call.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import torch
from nccl.bindings import nccl

from runner.gpu import runtime
from runner.gpu.program import Call, run_all
from runner.harness.worker.context import Context
from runner.harness.worker.group import Group
from runner.model.errors import Unsupported
from runner.operations.collectives.layout import Layout

_SYMMETRIC = 1  # NCCL_WIN_COLL_SYMMETRIC


def memory(nbytes: int, buffers: str, device: torch.device, context: Context) -> torch.Tensor:
    """Return bytes from NCCL's allocator, registered until the point ends."""
    communicator = _communicator(context.group)
    address = nccl.mem_alloc(nbytes)
    context.cleanup.callback(nccl.mem_free, address)
    if buffers == "registered":
        handle = nccl.comm_register(communicator, address, nbytes)
        context.cleanup.callback(nccl.comm_deregister, communicator, handle)
    else:
        window = nccl.comm_window_register(communicator, address, nbytes, _SYMMETRIC)
        if window:
            context.cleanup.callback(nccl.comm_window_deregister, communicator, window)
        if not all(context.group.gather(bool(window))):
            raise Unsupported("NCCL has no symmetric memory between these GPUs")
    context.cleanup.callback(context.group.barrier)  # peers may still be writing to the memory
    context.cleanup.callback(context.streams.synchronize)
    return torch.as_tensor(runtime.Span(address, nbytes), device=device)


def caller(layout: Layout, given: torch.Tensor, result: torch.Tensor, context: Context) -> Call:
    point = layout.point
    rank = context.rank
    datatype = int(nccl.DataType[str(point.dtype).replace("_", "").capitalize()])
    queue = _communicator(context.group), context.streams.home(context.device(rank)).cuda_stream

    def messages(function: Any, buffer: torch.Tensor, lengths: Sequence[int]) -> Iterator[Call]:
        for peer, part in enumerate(buffer.split(list(lengths))):
            if len(part):
                yield partial(function, part.data_ptr(), len(part), datatype, peer, *queue)

    def exchange(sent: Sequence[int], received: Sequence[int]) -> Call:
        both = *messages(nccl.send, given, sent), *messages(nccl.recv, result, received)
        return partial(run_all, [nccl.group_start, *both, nccl.group_end])

    def only(peer: int) -> list[int]:
        """Return a length for each rank, which is 0 for all but `peer`."""
        lengths = [0] * point.ranks
        lengths[peer % point.ranks] = layout.block
        return lengths

    if point.operation == "sendrecv":
        return exchange(only(rank + 1), only(rank - 1))
    if point.operation == "all_to_all_v":
        return exchange(layout.sent(rank), layout.received(rank))
    options = []
    if point.reduce_op:
        options.append(int(nccl.RedOp[point.reduce_op.capitalize()]))
    if point.root is not None:
        options.append(point.root)
    function = getattr(nccl, point.operation.replace("all_to_all", "allto_all"))
    buffers = _address(given), _address(result)
    return partial(function, *buffers, layout.block, datatype, *options, *queue)


def barrier(context: Context) -> Call:
    """Return an all-reduce of one element, since NCCL has no barrier.

    It ends on no rank before all ranks have begun it.
    """
    device = context.device(context.rank)
    cell = torch.zeros(1, device=device)
    context.cleanup.callback(cell.zero_)  # keeps the cell alive until the point ends
    kind = int(nccl.DataType.Float32), int(nccl.RedOp.Sum)
    queue = _communicator(context.group), context.streams.home(device).cuda_stream
    return partial(nccl.all_reduce, cell.data_ptr(), cell.data_ptr(), 1, *kind, *queue)


def last_error() -> str:
    """Return the text of NCCL's last error in this process. An exception has only the code."""
    return str(nccl.get_last_error(nccl.Comm()))


def _address(tensor: torch.Tensor) -> int:
    """Return a tensor's address, even for an empty view, for which PyTorch gives 0.

    NCCL finds registered memory by that address.
    """
    return int(tensor.untyped_storage().data_ptr() + tensor.storage_offset() * tensor.itemsize)


@cache
def _communicator(group: Group) -> Any:
    """Return the communicator on the current device, which lasts for the worker's life."""
    unique = group.gather(bytes(nccl.get_unique_id()) if group.rank == 0 else None)[0]
    try:
        return nccl.comm_init_rank_scalable(group.size, group.rank, 1, bytearray(unique), 0)
    except nccl.NCCLError as error:  # a misspelt NCCL_ALGO, for example
        raise RuntimeError(f"{error} {last_error()}") from error
