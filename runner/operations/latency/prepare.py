"""Prepare a pointer chase. The chain is nvbandwidth's: a ring of 2 MiB, one load a cache line."""

from itertools import cycle

import torch

from runner.gpu import peers
from runner.gpu.kernels import chase
from runner.harness.worker.context import CPU, Context
from runner.model.case import Case
from runner.operations.copies.traffic import HOST
from runner.operations.latency.plan import LatencyPoint
from runner.operations.transfers.memory import host_bytes

_RING_BYTES = 2 << 20
_LINE_BYTES = 128
_LOADS = 8000  # a call makes so many loads that its launch adds under a nanosecond to each


def prepare(point: LatencyPoint, context: Context) -> Case:
    assert point.src and point.dst
    reader = context.device(int(point.dst))
    owner = CPU if point.src == HOST else context.device(int(point.src))
    context.require({owner: _RING_BYTES})
    if owner == CPU:
        ring = host_bytes(_RING_BYTES, pinned=True, node=point.numa_node)
    else:
        ring = torch.empty(_RING_BYTES, dtype=torch.uint8, device=owner)
        peers.connect_only([(reader, owner)])
    chain = ring.view(torch.int64)
    stride = _LINE_BYTES // chain.itemsize
    chain.copy_(torch.arange(len(chain)).roll(-stride))
    context.streams.synchronize()
    torch.cuda.set_device(reader)
    end = torch.zeros(1, dtype=torch.int64, device=reader)
    cores = torch.cuda.get_device_properties(reader).multi_processor_count
    turns = cycle(range(cores))  # some cores are further from the link than others

    def call() -> None:
        chase.follow[(cores,)](chain, end, _LOADS, next(turns), num_warps=1)

    def check() -> int:
        return int(end.item() != _LOADS * stride % len(chain))

    return Case(
        call, nbytes=0, poison=end.zero_, check=check, device=reader, launches=1, repetitions=_LOADS
    )
