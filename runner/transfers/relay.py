"""Pipe pageable memory through a few pinned buffers, so that host copies and DMA overlap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch

from runner.gpu import runtime
from runner.gpu.program import Call, Stream, run_all
from runner.transfers.memory import host_bytes

DEPTH = 3  # one buffer with the CPU, one with the DMA engine, one waiting between them
_CHUNK_LEAST, _CHUNK_MOST = 1 << 20, 8 << 20  # three of the largest still fit a server's L3 cache


@dataclass
class Leg:
    """One chunk's trip. Leg i uses the pinned buffers number i % DEPTH."""

    stream: Stream
    before: list[Call] = field(default_factory=list)  # fills pinned buffers, queues on `stream`
    after: list[Call] = field(default_factory=list)  # empties them, once that has finished


def relay(legs: Sequence[Leg]) -> Callable[[], None]:
    """A callable that runs the legs and returns when all have ended."""
    events = [torch.cuda.Event() for _ in range(DEPTH)]
    calls: list[Call] = []
    for number in range(len(legs) + DEPTH):
        event = events[number % DEPTH]
        if number >= DEPTH:
            calls += [event.synchronize, *legs[number - DEPTH].after]
        if number < len(legs):
            calls += [*legs[number].before, partial(event.record, legs[number].stream)]
    return partial(run_all, calls)


def buffer_bytes(nbytes: int) -> int:
    return min(nbytes, max(_CHUNK_LEAST, min(_CHUNK_MOST, nbytes // 8 // 4096 * 4096)))


def staged_copy(
    source: torch.Tensor, destination: torch.Tensor, streams: Sequence[Stream], node: int | None
) -> Callable[[], None]:
    """Bytes between pageable memory and a GPU.

    The host copies use torch's threads. They spin between chunks, where Python's would queue for
    the interpreter lock and need chunks too large for the cache.
    """
    size = buffer_bytes(len(source))
    buffers = host_bytes(DEPTH * size, True, node).split(size)
    legs = []
    for number, (read, write) in enumerate(
        zip(source.split(size), destination.split(size), strict=True)
    ):
        buffer, leg = buffers[number % DEPTH][: len(read)], Leg(streams[number % len(streams)])
        if source.is_cuda:
            leg.before = [dma(read, buffer, leg.stream)]
            leg.after = [partial(write.copy_, buffer)]
        else:
            leg.before = [partial(buffer.copy_, read), dma(buffer, write, leg.stream)]
        legs.append(leg)
    return relay(legs)


def dma(source: torch.Tensor, destination: torch.Tensor, stream: Stream) -> Call:
    """Like `runtime.copier`, and keeps both tensors alive."""
    call = partial(runtime.copier(source.data_ptr(), destination.data_ptr(), source.nbytes, stream))
    call.tensors = source, destination  # type: ignore[attr-defined]
    return call
