"""A move as a list of ready-made library calls, for memory that this process can address."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from runner.collectives.executors import Work, view
from runner.collectives.lowering import Move
from runner.gpu.program import Call, run_all

_TILE_BYTES = 256 << 10  # a running total that stays in a core's L2 cache
_TORCH_TILE_BYTES = 1 << 20  # for each thread; its threads meet after every call, which costs
# A few Python threads that each finish their own tiles never meet. More queue for the GIL.
_PYTHON_THREADS = 4
_POOLED_FROM = 4 << 20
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
    nbytes = tensors[0].nbytes
    threads = torch.get_num_threads() if nbytes >= _THREADED_FROM else 1
    one_pass = count <= 2 and not others and divisor == 1
    # NumPy's calls cost a quarter of torch's, but it has one thread and no fast 16-bit floats.
    numpy_can = work.dtype.itemsize > 2 or count == 1

    def tiled(build: Callable[..., list[Call]], tile_bytes: int) -> list[list[Call]]:
        length = move.length if one_pass else tile_bytes // work.dtype.itemsize
        return [
            build(list(tiles[:count]), list(tiles[count:]), work.reduce_op, divisor)
            for tiles in zip(*(tensor.split(length) for tensor in tensors), strict=True)
        ]

    if numpy_can and threads == 1:
        return [*chain(*tiled(_with_numpy, _TILE_BYTES))]
    if numpy_can and threads <= _PYTHON_THREADS and not one_pass and nbytes >= _POOLED_FROM:
        tiles = tiled(_with_numpy, 2 * _TILE_BYTES)
        shares = [[*chain(*tiles[start::threads])] for start in range(threads)]
        return [lambda: list(_pool().map(run_all, shares))]
    return [*chain(*tiled(_with_torch, threads * _TORCH_TILE_BYTES))]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_PYTHON_THREADS)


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
    read, write = (tensor.view(torch.uint8).numpy() for tensor in (source, destination))
    if source.nbytes >= _THREADED_FROM:
        return partial(np.copyto, write, read)  # lets go of the GIL
    return partial(write.data.__setitem__, slice(None), read.data)  # the cheapest call there is
