"""Round trips in chunks of rows, so that upload, compute and download overlap."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from runner.gpu.program import Call, Program, on
from runner.operations.offload.workload import Problem
from runner.operations.transfers import relay
from runner.operations.transfers.memory import host_bytes
from runner.operations.transfers.relay import Chunk, dma
from runner.operations.transfers.relay_sizes import DEPTH

# A chunk moves about so many bytes, and a round trip has at most so many chunks.
_PINNED_CHUNK_BYTES = 4 << 20
_MOST_PINNED_CHUNKS = 16
_STAGED_CHUNK_BYTES = 12 << 20
_MOST_STAGED_CHUNKS = 32


def pinned_like(tensor: torch.Tensor, node: int | None) -> torch.Tensor:
    memory = host_bytes(max(tensor.nbytes, 16), pinned=True, node=node)
    return memory[: tensor.nbytes].view(tensor.dtype).view(tensor.shape)


def pinned(program: Program, problem: Problem, inputs: list[Any], result: torch.Tensor) -> None:
    """Add a round trip to `program`, for `inputs` and a `result` in pinned memory."""
    trip = _RoundTrip(program, problem, inputs, result, _PINNED_CHUNK_BYTES, _MOST_PINNED_CHUNKS)
    for index in trip.whole:
        program.add(dma(inputs[index], trip.inputs_on_gpu[index], program.origin))
    with program.branch(program.origin, trip.streams):
        for number, rows in enumerate(trip.chunks):
            stream = trip.streams[number % DEPTH]
            for index in problem.split:
                program.add(dma(inputs[index][rows], trip.inputs_on_gpu[index][rows], stream))
            program.launch(stream, trip.compute(rows))
            program.add(dma(trip.result_on_gpu[rows], result[rows], stream))


def staged(
    program: Program, problem: Problem, inputs: list[Any], result: torch.Tensor, node: int | None
) -> None:
    """Add a round trip to `program`, for `inputs` and a `result` in pageable memory."""
    trip = _RoundTrip(program, problem, inputs, result, _STAGED_CHUNK_BYTES, _MOST_STAGED_CHUNKS)
    for index in trip.whole:
        source = inputs[index].reshape(-1).view(torch.uint8)
        destination = trip.inputs_on_gpu[index].reshape(-1).view(torch.uint8)
        program.add(relay.staged_copy(source, destination, [program.origin], node), blocking=True)
    first = trip.chunks[0]
    hosts = [*(inputs[index] for index in problem.split), result]
    buffers = [[pinned_like(host[first], node) for host in hosts] for _ in trip.streams]
    chunks = []
    for number, rows in enumerate(trip.chunks):
        chunk = Chunk(trip.streams[number % DEPTH])
        *ups, down = (_fitted(buffer, result[rows]) for buffer in buffers[number % DEPTH])
        for index, up in zip(problem.split, ups, strict=True):
            chunk.before += [
                partial(up.copy_, inputs[index][rows]),
                dma(up, trip.inputs_on_gpu[index][rows], chunk.stream),
            ]
        chunk.before += [
            partial(on, chunk.stream, trip.compute(rows)),
            dma(trip.result_on_gpu[rows], down, chunk.stream),
        ]
        chunk.after = [partial(result[rows].copy_, down)]
        chunks.append(chunk)
    program.add(relay.relay(chunks), blocking=True)


def _fitted(buffer: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return buffer[: len(like)] if like.dim() else buffer


class _RoundTrip:
    """The device's side of a round trip, and how it is cut."""

    def __init__(
        self,
        program: Program,
        problem: Problem,
        inputs: Sequence[Any],
        result: torch.Tensor,
        chunk_bytes: int,
        most: int,
    ) -> None:
        self.problem = problem
        device = program.origin.device
        self.inputs_on_gpu = problem.mapped(lambda tensor: torch.empty_like(tensor, device=device))
        self.result_on_gpu = problem.empty_result(device)
        tensors = [
            i for i, value in enumerate(inputs) if isinstance(value, torch.Tensor) and value.numel()
        ]
        # The inputs at these indices are not cut, and go up before the first chunk.
        self.whole = [index for index in tensors if index not in problem.split]
        self.chunks: list[Any] = [...]  # the rows of each chunk; `...` selects a whole tensor
        if problem.split:
            moved = result.nbytes + sum(inputs[index].nbytes for index in problem.split)
            count = max(1, min(most, moved // chunk_bytes))
            rows = math.ceil(len(result) / count)
            if rows > 64:  # a multiple of 64 gives aligned copies and whole matrix tiles
                rows = math.ceil(rows / 64) * 64
            self.chunks = [slice(start, start + rows) for start in range(0, len(result), rows)]
        others = min(DEPTH, len(self.chunks)) - 1
        self.streams = [program.origin, *(program.streams.take(device) for _ in range(others))]

    def compute(self, rows: Any) -> Call:
        split = self.problem.split
        arguments = [
            value[rows] if i in split else value for i, value in enumerate(self.inputs_on_gpu)
        ]
        return self.problem.into(self.result_on_gpu[rows], arguments)
