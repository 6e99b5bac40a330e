"""A move as a list of ready-made library calls, for memory that this process can address."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from runner.collectives.executors import Work, view
from runner.collectives.lowering import Move

Call = Callable[[], object]

_TILE_BYTES = 256 << 10  # for each thread: a running total that stays in its L2 cache
_THREADED_FROM = 128 << 10  # bytes; below, waking threads costs more than it saves
_TORCH: dict[str, Any] = {"prod": torch.mul, "min": torch.minimum, "max": torch.maximum}
_NUMPY: dict[str, Any] = {"prod": np.multiply, "min": np.minimum, "max": np.maximum}


def calls(work: Work, move: Move, arenas: dict[int, torch.Tensor]) -> list[Call]:
    # The total is kept in one destination. If that is a source too, it must be read first.
    first, *others = sorted(move.destinations, key=lambda place: place.rank != move.rank)
    ordered = sorted(move.sources, key=lambda place: place != first)
    tensors = [view(arenas, place, move.length) for place in (*ordered, first, *others)]
    count, divisor = len(ordered), work.divisor(move)
    if tensors[0].is_cuda:
        return _with_torch(tensors[:count], tensors[count:], work.reduce_op, divisor)
    threads = torch.get_num_threads()
    if tensors[0].nbytes < _THREADED_FROM:
        threads = 1
    # NumPy's calls cost a quarter of torch's, but it has one thread and no fast 16-bit floats.
    plain = threads == 1 and (work.dtype.itemsize > 2 or count == 1)
    one_pass = count <= 2 and not others and divisor == 1
    tile = move.length if one_pass else threads * _TILE_BYTES // work.dtype.itemsize
    build = _with_numpy if plain else _with_torch
    return [
        call
        for tiles in zip(*(tensor.split(tile) for tensor in tensors), strict=True)
        for call in build(list(tiles[:count]), list(tiles[count:]), work.reduce_op, divisor)
    ]


def _reduction(combine: Any, sources: list[Any], total: Any) -> list[Call]:
    return [
        partial(combine, total if index else sources[0], source, out=total)
        for index, source in enumerate(sources[1:])
    ]


def _with_torch(
    sources: list[torch.Tensor], destinations: list[torch.Tensor], reduce_op: str, divisor: int
) -> list[Call]:
    if len(sources) == 1:
        return [partial(destination.copy_, sources[0]) for destination in destinations]
    total = destinations[0]
    result = _reduction(_TORCH.get(reduce_op, torch.add), sources, total)
    if divisor > 1:
        rounding = None if total.dtype.is_floating_point else "trunc"
        result.append(partial(total.div_, divisor, rounding_mode=rounding))
    return result + [partial(destination.copy_, total) for destination in destinations[1:]]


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
    read, write = (tensor.view(torch.uint8).numpy().data for tensor in (source, destination))
    return partial(write.__setitem__, slice(None), read)
