"""NCCL in one process on several GPUs, with stand-ins for NCCL and for CUDA's devices."""

import ctypes
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from runner.gpu import runtime
from runner.gpu.streams import Streams
from runner.harness.worker.group import Group
from runner.operations.collectives.prepare import prepare
from tests.helpers.machines import machine
from tests.helpers.support import plan

nccl = pytest.importorskip("nccl.bindings.nccl")


@dataclass(frozen=True)
class Stream:
    device: torch.device
    cuda_stream: int

    def synchronize(self):
        pass


class Gpus:
    """Sums in host memory, and holds its caller to NCCL's rules for one thread with many ranks."""

    def __init__(self):
        self.current = 0
        self.streams = []
        self.memory = {}  # the GPU and the bytes at each address
        self.windows = set()
        self.group = None

    @contextmanager
    def device(self, device):
        before, self.current = self.current, device.index
        yield
        self.current = before

    def new_stream(self, device):
        self.streams.append(Stream(device, len(self.streams)))
        return self.streams[-1]

    def comm_init_all(self, count, gpus):
        return list(enumerate(gpus))

    def mem_alloc(self, nbytes):
        memory = np.zeros(nbytes, np.uint8)
        self.memory[memory.ctypes.data] = self.current, memory
        return memory.ctypes.data

    def mem_free(self, address):
        assert address not in self.windows
        del self.memory[address]

    def comm_window_register(self, communicator, address, nbytes, flags):
        assert self.group is not None and self.memory[address][0] == communicator[1]
        self.windows.add(address)
        return address

    def comm_window_deregister(self, communicator, window):
        self.windows.remove(window)

    def group_start(self):
        self.group = {}

    def all_reduce(self, given, result, count, datatype, op, communicator, stream):
        assert self.streams[stream].device.index == communicator[1] and stream not in self.group
        floats = ctypes.c_float * count
        self.group[stream] = [np.asarray(floats.from_address(at)) for at in (given, result)]

    def group_end(self):
        total = sum(given for given, _ in self.group.values())
        for _, result in self.group.values():
            result[:] = total
        self.group = None


@pytest.fixture
def gpus(monkeypatch):
    fake = Gpus()
    for name in vars(Gpus).keys() & vars(nccl).keys():
        if not name.startswith("_"):
            monkeypatch.setattr(nccl, name, getattr(fake, name))
    monkeypatch.setattr(torch.cuda, "device", fake.device)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.cuda, "set_stream", lambda stream: None)
    monkeypatch.setattr(runtime, "new_stream", fake.new_stream)
    monkeypatch.setattr(runtime, "Span", lambda address, nbytes: fake.memory[address][1])
    monkeypatch.setattr(torch, "as_tensor", lambda memory, device: torch.from_numpy(memory))
    return fake


@pytest.mark.parametrize("count, ranks", [(4, 4), (2, 3)])
@pytest.mark.parametrize("buffers", ["plain", "symmetric"])
def test_each_rank_has_its_own_gpus_memory_and_a_stream_of_its_own(gpus, count, ranks, buffers):
    command = "strategy=nccl", "executor=local", "graph=false", "sizes=4KiB", f"buffers={buffers}"
    on = replace(machine(count), versions={"nccl": "2.30.7"})
    (point,) = plan(*command, f"gpus={ranks}", machine=on).points.values()
    needs = {}
    streams = Streams()
    context = SimpleNamespace(
        rank=0,
        device=lambda rank: streams.home(torch.device("cpu", point.rank_map.gpu(rank))).device,
        require=needs.update,
        streams=streams,
        group=Group(),
        heartbeat=SimpleNamespace(beat=lambda: None),
        cleanup=ExitStack(),
    )
    with context.cleanup:
        case = prepare(point, context)
        case.poison()
        assert case.check() == ranks * 1024
        case.call()
        assert case.check() == 0
    assert len(needs) == count and sum(needs.values()) == ranks * 8192
    assert len({*case.streams, streams.home(case.device)}) == ranks + (count < ranks)
    assert not gpus.memory
