"""Prepare the load of a file in each of its ways, with the state of the cache and the check."""

import ctypes
import mmap
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from runner.gpu import runtime
from runner.gpu.program import Call
from runner.harness.worker import data
from runner.harness.worker.context import CPU, Context
from runner.model.case import Case
from runner.model.errors import Unsupported, brief
from runner.operations.files import checkpoint, page_cache, readers
from runner.operations.files.plan import THREADED, FilePoint
from runner.operations.transfers.memory import host_bytes

_BUFFER_BYTES = 32 << 20  # of a plain read, and of the check


def prepare_load(point: FilePoint, context: Context) -> Case:
    assert point.size_bytes
    device = context.device(point.used_ranks[0])
    if device != CPU:
        torch.cuda.set_device(device)
    needs = Counter({CPU: _host_bytes_needed(point)})
    needs[device] += point.size_bytes
    context.require(needs)
    load = _Load(point, context, device)
    case = load.by_safetensors() if point.variant == "safetensors" else load.as_bytes()
    if point.cache == "warm":
        return case
    page_cache.require_eviction(load.descriptor, load.nbytes)

    def start_cold() -> None:
        if case.reset:
            case.reset()
        page_cache.evict(load.descriptor, load.nbytes)

    return replace(case, reset=start_cold)


def prepare_disk_read(point: FilePoint, context: Context) -> Case:
    assert point.size_bytes
    nbytes = point.size_bytes
    context.require({CPU: _host_bytes_needed(point)})
    cached = _opened(point, context)
    descriptor = readers.direct(cached, context.cleanup)
    # Some file systems take direct I/O and serve it from memory all the same.
    page_cache.require_eviction(cached, nbytes)
    lengths: list[int] = []

    def lane(buffer: memoryview, starts: Iterator[int]) -> None:
        for start in starts:
            lengths.append(readers.read_into(buffer, descriptor, start, nbytes))

    def reset() -> None:
        lengths.clear()
        page_cache.evict(cached, nbytes)

    buffers = [host_bytes(readers.piece_bytes(nbytes), pinned=False) for _ in _lanes(point)]
    lanes = [partial(lane, readers.view(buffer)) for buffer in buffers]
    call = readers.together(lanes, nbytes, context.cleanup)
    return Case(call, nbytes, check=lambda: abs(nbytes - sum(lengths)), reset=reset)


def _lanes(point: FilePoint) -> range:
    """Return a number for each thread that reads. A small file has too few pieces for all."""
    assert point.size_bytes
    return range(min(point.threads or 0, -(-point.size_bytes // readers.PIECE_BYTES)))


def _host_bytes_needed(point: FilePoint) -> int:
    """A warm file must fit in the page cache. So must the run's own, in case it lies in a tmpfs."""
    assert point.size_bytes
    in_memory = point.size_bytes if point.cache == "warm" or point.file is None else 0
    buffers = len(_lanes(point)) * readers.BUFFERS_A_THREAD * readers.PIECE_BYTES
    return in_memory + buffers + 3 * min(point.size_bytes, _BUFFER_BYTES)


def _opened(point: FilePoint, context: Context) -> int:
    assert point.size_bytes
    if point.file is None:
        return checkpoint.own_file(point.size_bytes, context.heartbeat.beat)
    return checkpoint.users_file(point.file, point.size_bytes, context.cleanup)


class _Load:
    def __init__(self, point: FilePoint, context: Context, device: torch.device) -> None:
        assert point.size_bytes
        self.point = point
        self.context = context
        self.device = device
        self.nbytes = point.size_bytes
        self.descriptor = _opened(point, context)

    def by_safetensors(self) -> Case:
        """The library makes a tensor for each entry of the file, as it does in a server."""
        try:
            from safetensors import SafetensorError, safe_open
            from safetensors.torch import load_file
        except ImportError:
            raise Unsupported("safetensors is not installed; pip install safetensors") from None
        path = checkpoint.path_of(self.descriptor)
        try:
            with safe_open(path, "pt"):
                offsets = checkpoint.tensor_offsets(self.descriptor)
        except SafetensorError as error:
            raise Unsupported(f"safetensors cannot read the file: {brief(error, 150)}") from None
        tensors: dict[str, torch.Tensor] = {}

        def call() -> None:
            for name, tensor in load_file(path, device=str(self.device)).items():
                # On the CPU the library only maps the file, and has not read anything yet.
                tensors[name] = tensor.clone() if self.device == CPU else tensor

        def poison() -> None:  # the next call gets the same memory from the allocator
            for tensor in tensors.values():
                data.poison(_as_bytes(tensor))

        def check() -> int:
            return sum(
                self._count_wrong(_as_bytes(tensors[name]), start)
                if name in tensors
                else end - start
                for name, (start, end) in offsets.items()
            )

        return self._case(call, poison, check, reset=tensors.clear)

    def as_bytes(self) -> Case:
        """The whole file goes into one buffer, of which a server's tensors would be views."""
        room = readers.padded(self.nbytes)
        if self.device == CPU:
            destination = host_bytes(room, pinned=False)
        else:
            destination = torch.empty(room, dtype=torch.uint8, device=self.device)
        if self.point.variant in THREADED:
            call = self._by_threads(destination)
        elif self.point.variant == "mmap":
            call = partial(self._through_mmap, destination)
        else:
            call = self._by_one_thread(destination)
        loaded = destination[: self.nbytes]
        return self._case(call, partial(data.poison, loaded), partial(self._count_wrong, loaded, 0))

    def _case(
        self, call: Call, poison: Call, check: Callable[[], int], reset: Call | None = None
    ) -> Case:
        device = None if self.device == CPU else self.device
        return Case(call, self.nbytes, poison=poison, check=check, reset=reset, device=device)

    def _by_threads(self, destination: torch.Tensor) -> Call:
        descriptor = self.descriptor
        if self.point.variant == "direct":
            descriptor = readers.direct(descriptor, self.context.cleanup)
        make_lane = partial(readers.host_lane, descriptor, self.nbytes, destination)
        if self.device != CPU:
            stream = self.context.streams.home(self.device)
            node = self.point.numa_node
            make_lane = partial(
                readers.uploading_lane, descriptor, self.nbytes, destination, stream, node
            )
        lanes = [make_lane() for _ in _lanes(self.point)]
        return readers.together(lanes, self.nbytes, self.context.cleanup)

    def _by_one_thread(self, destination: torch.Tensor) -> Call:
        if self.device == CPU:
            return partial(
                readers.read_into, readers.view(destination), self.descriptor, 0, self.nbytes
            )
        buffer = host_bytes(min(self.nbytes, _BUFFER_BYTES), pinned=False)

        def call() -> None:
            for start in range(0, self.nbytes, len(buffer)):
                length = readers.read_into(
                    readers.view(buffer), self.descriptor, start, self.nbytes
                )
                destination[start : start + length].copy_(buffer[:length])

        return call

    def _through_mmap(self, destination: torch.Tensor) -> None:
        with mmap.mmap(self.descriptor, self.nbytes, prot=mmap.PROT_READ) as mapped:
            address = np.frombuffer(mapped, np.uint8).ctypes.data
            if self.device == CPU:
                ctypes.memmove(destination.data_ptr(), address, self.nbytes)
                return
            stream = self.context.streams.home(self.device)
            runtime.copier(address, destination.data_ptr(), self.nbytes, stream)()
            stream.synchronize()

    def _count_wrong(self, loaded: torch.Tensor, start: int) -> int:
        """Count the bytes that differ from the file's at `start`. This also warms the cache."""
        buffer = torch.empty(min(len(loaded), _BUFFER_BYTES), dtype=torch.uint8)
        wrong = 0
        for at in range(0, len(loaded), _BUFFER_BYTES):
            actual = loaded[at : at + _BUFFER_BYTES]
            expected = buffer[: len(actual)]
            readers.read_into(readers.view(expected), self.descriptor, start + at, self.nbytes)
            wrong += int((actual != expected.to(self.device)).count_nonzero())
            self.context.heartbeat.beat()
        return wrong


def _as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(-1).view(torch.uint8)
