"""Prepare a copy from host memory to host memory, by the CPU or through GPUs."""

import ctypes
from collections import Counter
from functools import partial

import torch

from runner.gpu.program import Call, Program, Stream
from runner.harness.worker import data
from runner.harness.worker.context import CPU, Context
from runner.model.case import Case
from runner.operations.memcpy.plan import MemcpyPoint
from runner.operations.transfers.copy import Copy
from runner.operations.transfers.memory import byte_period, host_bytes, pieces
from runner.operations.transfers.relay import dma


def prepare(point: MemcpyPoint, context: Context) -> Case:
    assert point.size_bytes
    size = point.size_bytes
    through_gpus = point.variant == "gpu"
    devices = [context.device(rank) for rank in range(point.ranks)] if through_gpus else []
    needs = Counter({CPU: 2 * size})
    if point.transfer == "pinned":  # it stops over in the GPUs' memory
        for gpu in devices:
            needs[gpu] += size // len(devices)
    context.require(needs)
    source = host_bytes(size, pinned=through_gpus, node=point.numa_node)
    destination = host_bytes(size, pinned=through_gpus, node=point.numa_node)
    data.fill(source, byte_period(0))
    device = None
    launches = None
    call: Call
    if through_gpus:
        program = context.program(devices[0])
        _through_gpus(program, source, destination, devices, point)
        call = program.finish(point.graph)
        device = devices[0]
        launches = program.launches
    elif point.variant == "cpu":
        call = partial(ctypes.memmove, destination.data_ptr(), source.data_ptr(), size)
    else:
        call = partial(destination.copy_, source)

    def poison() -> None:
        data.fill(source, byte_period(0))
        data.poison(destination)

    check = partial(data.count_wrong, destination, byte_period(0))
    return Case(call, nbytes=size, poison=poison, check=check, device=device, launches=launches)


def _through_gpus(
    program: Program,
    source: torch.Tensor,
    destination: torch.Tensor,
    devices: list[torch.device],
    point: MemcpyPoint,
) -> None:
    streams_each = point.streams or 1
    reads, writes = (
        pieces(tensor, len(devices) * streams_each) for tensor in (source, destination)
    )
    streams: list[Stream] = [program.origin]
    streams += [program.streams.take(devices[n % len(devices)]) for n in range(1, len(reads))]
    with program.branch(program.origin, streams):
        for read, write, stream in zip(reads, writes, streams, strict=True):
            if point.transfer == "kernel":  # it loads from the host and stores to the host
                Copy(read, write, sms=point.sms).add_kernel(program, stream, streams_each)
            elif point.transfer == "tma":
                Copy(read, write, sms=point.sms).add_tma(program, stream, streams_each)
            elif point.transfer == "batch":
                # This call gives the copy to a copy engine. cudaMemcpyAsync would use the CPU.
                Copy(read, write).add_batch(program, stream)
            else:  # one piece goes down while the next comes up
                stopover = torch.empty_like(read, device=stream.device)
                program.add(dma(read, stopover, stream))
                program.add(dma(stopover, write, stream))
