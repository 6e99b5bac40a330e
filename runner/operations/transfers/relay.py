"""Pipe pageable memory through a few pinned buffers, so that host copies and DMA overlap."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch

from runner.gpu import runtime
from runner.gpu.program import Call, Stream, run_all
from runner.operations.transfers.memory import host_bytes
from runner.operations.transfers.relay_sizes import CHUNK, DEPTH, DOWNLOAD_DEPTH

_LEAST_CHUNK = 1 << 20
_ROW = 16 << 10  # bytes; `index_select` would hand longer rows to `copy_`


@dataclass
class Chunk:
    """One piece of a staged copy. Chunk i uses the pinned buffers number i % depth."""

    stream: Stream
    # `before` fills the pinned buffers and queues work on `stream`. Once that work has finished,
    # `after` empties the buffers.
    before: list[Call] = field(default_factory=list)
    after: list[Call] = field(default_factory=list)


def relay(chunks: Sequence[Chunk], depth: int = DEPTH) -> Callable[[], None]:
    """Return a callable that runs the chunks and waits until all have ended."""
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
    """Return a call that copies bytes between pageable memory and a GPU.

    Each direction uses the method that measured fastest for it.
    """
    if source.is_cuda:
        return _download(source, destination, streams, node)
    return _upload(source, destination, streams, node)


def between_gpus(
    source: torch.Tensor,
    destination: torch.Tensor,
    downs: Sequence[Stream],
    ups: Sequence[Stream],
    node: int | None,
) -> Call:
    """Each chunk comes down into a pinned buffer and goes up from there; the CPU copies nothing."""
    size = _chunk_bytes(len(source), 16)
    depth = min(DEPTH, math.ceil(len(source) / size))
    chunks = []
    for number, (read, buffer, write) in enumerate(_pieces(source, destination, size, depth, node)):
        down = downs[number % len(downs)]
        up = ups[number % len(ups)]
        arrived = torch.cuda.Event()
        calls: list[Call] = [
            dma(read, buffer, down),
            partial(arrived.record, down),
            partial(arrived.wait, up),
            dma(buffer, write, up),
        ]
        chunks.append(Chunk(up, before=calls))
    return relay(chunks, depth)


def _chunk_bytes(nbytes: int, chunks: int) -> int:
    """Return a chunk's size: `nbytes` over `chunks` in whole pages, within the limits."""
    whole_pages = nbytes // chunks // 4096 * 4096
    within_limits = max(_LEAST_CHUNK, min(CHUNK, whole_pages))
    return min(nbytes, within_limits)


def _pieces(
    source: torch.Tensor, destination: torch.Tensor, size: int, depth: int, node: int | None
) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
    """Yield each chunk's source, pinned buffer and destination. `depth` buffers take turns."""
    buffers = host_bytes(depth * size, pinned=True, node=node).split(size)
    pairs = zip(source.split(size), destination.split(size), strict=True)
    for number, (read, write) in enumerate(pairs):
        yield read, buffers[number % depth][: len(read)], write


def _upload(
    source: torch.Tensor, destination: torch.Tensor, streams: Sequence[Stream], node: int | None
) -> Call:
    """All of torch's threads fill one buffer at a time, which DMA then finds in the L3 cache."""
    size = _chunk_bytes(len(source), 8)
    chunks = []
    for number, (read, buffer, write) in enumerate(_pieces(source, destination, size, DEPTH, node)):
        stream = streams[number % len(streams)]
        calls: list[Call] = [partial(buffer.copy_, read), dma(buffer, write, stream)]
        chunks.append(Chunk(stream, before=calls))
    return relay(chunks)


def _download(
    source: torch.Tensor, destination: torch.Tensor, streams: Sequence[Stream], node: int | None
) -> Call:
    """All of torch's threads empty one buffer at a time.

    DMA into lines that a core still has in its own cache runs at half its rate, so the buffers
    together are larger than those caches.
    """
    size = _chunk_bytes(len(source), 4)
    depth = min(DOWNLOAD_DEPTH, math.ceil(len(source) / size))
    chunks = []
    for number, (read, buffer, write) in enumerate(_pieces(source, destination, size, depth, node)):
        stream = streams[number % len(streams)]
        chunks.append(
            Chunk(stream, before=[dma(read, buffer, stream)], after=_memcpy(buffer, write))
        )
    return relay(chunks, depth)


def _memcpy(source: torch.Tensor, destination: torch.Tensor) -> list[Call]:
    """Return calls that copy on the host.

    `index_select` has torch's threads call memcpy, which writes a cache line without reading it.
    """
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
    """Return a call like that of `runtime.copier`, which also keeps both tensors alive."""
    call = partial(runtime.copier(source.data_ptr(), destination.data_ptr(), source.nbytes, stream))
    call.tensors = source, destination  # type: ignore[attr-defined]
    return call
