"""Moves as a list of ready-made library calls, for memory that this process can address."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from runner.gpu.program import Call, run_all
from runner.harness.worker.data import is_float8
from runner.operations.collectives.execution import Computation, view
from runner.schedules.lowering import Move

_TILE_BYTES = 256 << 10  # a running total that stays in a core's L2 cache
_THREADED_FROM = 128 << 10  # bytes; below, waking threads costs more than it saves
# Each of torch's threads gets this much. It is large, since the threads join after every call.
_TORCH_TILE_BYTES = 1 << 20
# This is multiplied by the thread count, to limit contention for the GIL.
_POOLED_TILE_BYTES = 256 << 10
_TORCH: dict[str, Any] = {"prod": torch.mul, "min": torch.minimum, "max": torch.maximum}
_NUMPY: dict[str, Any] = {"prod": np.multiply, "min": np.minimum, "max": np.maximum}

Builder = Callable[[list[torch.Tensor], list[torch.Tensor], str, int], list[Call]]


def calls(
    work: Computation,
    moves: Sequence[Move],
    arenas: dict[int, torch.Tensor],
    threads: int | None = None,
) -> list[Call]:
    """Return the calls that carry out `moves`. The moves are of one step, so any order will do."""
    itemsize = work.dtype.itemsize
    threads = threads or torch.get_num_threads()

    def tiles(move: Move, build: Builder, tile_bytes: int | None) -> list[list[Call]]:
        """Cut a move into tiles, and return each tile's calls. None leaves the move whole."""
        # The total is kept in the first destination, which is on the move's rank if possible.
        destinations = sorted(move.destinations, key=lambda place: place.rank != move.rank)
        # If that destination is a source too, it must be read first.
        sources = sorted(move.sources, key=lambda place: place != destinations[0])
        length = tile_bytes // itemsize if tile_bytes else move.length
        cut = (view(arenas, place, move.length).split(length) for place in sources + destinations)
        count = len(sources)
        divisor = work.divisor(move)
        return [
            build(list(tile[:count]), list(tile[count:]), work.reduce_op, divisor)
            for tile in zip(*cut, strict=True)
        ]

    def several_passes(move: Move) -> bool:
        return len(move.sources) > 2 or len(move.destinations) > 1 or work.divisor(move) > 1

    def numpy_can(move: Move) -> bool:
        # A NumPy call has a quarter of torch's overhead, but no fast arithmetic in narrow floats.
        return itemsize > 2 or not work.dtype.is_floating_point or len(move.sources) == 1

    if any(arena.is_cuda for arena in arenas.values()):
        return [call for move in moves for call in tiles(move, _with_torch, None)[0]]
    # A pool is faster than torch's threads here: each thread finishes whole tiles without
    # synchronising, and memmove does not read the destination before writing it.
    pooled_tile = min(threads, 16) * _POOLED_TILE_BYTES
    enough = sum(move.length for move in moves) * itemsize >= threads * pooled_tile
    if threads > 1 and enough and all(several_passes(m) and numpy_can(m) for m in moves):
        every = [tile for move in moves for tile in tiles(move, _with_numpy, pooled_tile)]
        shares = [[*chain(*every[start::threads])] for start in range(threads)]
        return [lambda: list(_pool(threads).map(run_all, shares))]
    result: list[Call] = []
    for move in moves:
        if numpy_can(move) and (threads == 1 or move.length * itemsize < _THREADED_FROM):
            build = _with_numpy
            tile_bytes = _TILE_BYTES
        else:
            build = _with_torch
            tile_bytes = threads * _TORCH_TILE_BYTES
        result += chain(*tiles(move, build, tile_bytes if several_passes(move) else None))
    return result


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def _reduction(combine: Any, sources: list[Any], total: Any) -> list[Call]:
    """Return the calls that combine two or more sources into `total`."""
    first, second, *others = sources
    result: list[Call] = [partial(combine, first, second, out=total)]
    return result + [partial(combine, total, source, out=total) for source in others]


def _with_torch(
    sources: list[torch.Tensor], destinations: list[torch.Tensor], reduce_op: str, divisor: int
) -> list[Call]:
    if len(sources) == 1:
        return [partial(destination.copy_, sources[0]) for destination in destinations]
    total = destinations[0]
    if is_float8(total.dtype):
        return [partial(_widened, sources, destinations, reduce_op, divisor)]
    result = _reduction(_TORCH.get(reduce_op, torch.add), sources, total)
    if divisor > 1:
        rounding = None if total.dtype.is_floating_point else "trunc"
        result.append(partial(total.div_, divisor, rounding_mode=rounding))
    return result + [partial(destination.copy_, total) for destination in destinations[1:]]


def _widened(
    sources: list[torch.Tensor], destinations: list[torch.Tensor], reduce_op: str, divisor: int
) -> None:
    """Reduce in float32, since PyTorch has no arithmetic in float8."""
    total = sources[0].float()
    for source in sources[1:]:
        _TORCH.get(reduce_op, torch.add)(total, source.float(), out=total)
    if divisor > 1:
        total /= divisor
    for destination in destinations:
        destination.copy_(total)


def _with_numpy(
    sources: list[torch.Tensor], destinations: list[torch.Tensor], reduce_op: str, divisor: int
) -> list[Call]:
    if len(sources) == 1:
        return [_memmove(sources[0], destination) for destination in destinations]
    total = destinations[0].numpy()
    result = _reduction(_NUMPY.get(reduce_op, np.add), [s.numpy() for s in sources], total)
    if divisor > 1:  # inputs are never negative for avg, so flooring is truncating
        divide = np.divide if total.dtype.kind == "f" else np.floor_divide
        result.append(partial(divide, total, divisor, out=total))
    return result + [_memmove(destinations[0], destination) for destination in destinations[1:]]


def _memmove(source: torch.Tensor, destination: torch.Tensor) -> Call:
    read, write = (tensor.view(torch.uint8).numpy() for tensor in (source, destination))
    if source.nbytes >= _THREADED_FROM:
        return partial(np.copyto, write, read)  # lets go of the GIL
    return partial(write.data.__setitem__, slice(None), read.data)  # the cheapest call there is
