"""Pipe pageable memory through a few pinned buffers, so that host copies and DMA overlap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch

from runner.gpu import runtime
from runner.gpu.program import Call, Stream, run_all
from runner.operations.transfers.memory import host_bytes
from runner.operations.transfers.modes.staged import CHUNK, DEPTH, DOWNLOAD_DEPTH

_LEAST_CHUNK = 1 << 20
_ROW = 16 << 10  # bytes; `index_select` shares longer rows out by `copy_`


@dataclass
class Chunk:
    """One piece of a staged copy. Chunk i uses the pinned buffers number i % depth."""

    stream: Stream
    before: list[Call] = field(default_factory=list)  # fills pinned buffers, queues on `stream`
    after: list[Call] = field(default_factory=list)  # empties them, once that has finished


def relay(chunks: Sequence[Chunk], depth: int = DEPTH) -> Callable[[], None]:
    """A callable that runs the chunks and returns when all have ended."""
    events = [torch.cuda.Event() for _ in range(depth)]
    calls: list[Call] = []
    for number in range(len(chunks) + depth):
        event = events[number % depth]
        if number >= depth:
            calls += [event.synchronize, *chunks[number - depth].after]
        if number < len(chunks):
            calls += [*chunks[number].before, partial(event.record, chunks[number].stream)]
    return partial(run_all, calls)


def staged_copy(
    source: torch.Tensor, destination: torch.Tensor, streams: Sequence[Stream], node: int | None
) -> Call:
    """Bytes between pageable memory and a GPU. Each direction takes what measured fastest."""
    return (_download if source.is_cuda else _upload)(source, destination, streams, node)


def between_gpus(
    source: torch.Tensor,
    destination: torch.Tensor,
    downs: Sequence[Stream],
    ups: Sequence[Stream],
    node: int | None,
) -> Call:
    """Each chunk comes down into a pinned buffer and goes up from there; the CPU copies nothing."""
    size = _chunk_bytes(len(source), 16)
    pieces = list(zip(source.split(size), destination.split(size), strict=True))
    buffers = host_bytes(min(DEPTH, len(pieces)) * size, True, node).split(size)
    chunks = []
    for number, (read, write) in enumerate(pieces):
        buffer, arrived = buffers[number % len(buffers)][: len(read)], torch.cuda.Event()
        down, up = downs[number % len(downs)], ups[number % len(ups)]
        order: list[Call] = [partial(arrived.record, down), partial(arrived.wait, up)]
        chunks.append(Chunk(up, [dma(read, buffer, down), *order, dma(buffer, write, up)]))
    return relay(chunks, len(buffers))


def _chunk_bytes(nbytes: int, chunks: int) -> int:
    return min(nbytes, max(_LEAST_CHUNK, min(CHUNK, nbytes // chunks // 4096 * 4096)))


def _upload(
    source: torch.Tensor, destination: torch.Tensor, streams: Sequence[Stream], node: int | None
) -> Call:
    """All of torch's threads fill one buffer at a time, which DMA then finds in the L3 cache."""
    size = _chunk_bytes(len(source), 8)
    buffers = host_bytes(DEPTH * size, True, node).split(size)
    chunks = []
    for number, (read, write) in enumerate(
        zip(source.split(size), destination.split(size), strict=True)
    ):
        buffer, stream = buffers[number % DEPTH][: len(read)], streams[number % len(streams)]
        chunks.append(Chunk(stream, [partial(buffer.copy_, read), dma(buffer, write, stream)]))
    return relay(chunks)


def _download(
    source: torch.Tensor, destination: torch.Tensor, streams: Sequence[Stream], node: int | None
) -> Call:
    """All of torch's threads empty one buffer at a time.

    DMA into lines that a core still has in its own cache runs at half its rate, so the buffers
    together are larger than those caches.
    """
    size = _chunk_bytes(len(source), 4)
    pieces = list(zip(source.split(size), destination.split(size), strict=True))
    buffers = host_bytes(min(DOWNLOAD_DEPTH, len(pieces)) * size, True, node).split(size)
    chunks = []
    for number, (read, write) in enumerate(pieces):
        buffer, stream = buffers[number % len(buffers)][: len(read)], streams[number % len(streams)]
        chunks.append(Chunk(stream, [dma(read, buffer, stream)], _memcpy(buffer, write)))
    return relay(chunks, len(buffers))


def _memcpy(source: torch.Tensor, destination: torch.Tensor) -> list[Call]:
    """`index_select` has torch's threads call memcpy, which writes a line without reading it."""
    rows = len(source) // _ROW if len(source) > _LEAST_CHUNK else 0
    whole = rows * _ROW
    calls: list[Call] = []
    if rows:
        read, write = (tensor[:whole].view(rows, _ROW) for tensor in (source, destination))
        calls.append(partial(torch.index_select, read, 0, torch.arange(rows), out=write))
    if whole < len(source):
        calls.append(partial(destination[whole:].copy_, source[whole:]))
    return calls


def dma(source: torch.Tensor, destination: torch.Tensor, stream: Stream) -> Call:
    """Like `runtime.copier`, and keeps both tensors alive."""
    call = partial(runtime.copier(source.data_ptr(), destination.data_ptr(), source.nbytes, stream))
    call.tensors = source, destination  # type: ignore[attr-defined]
    return call
