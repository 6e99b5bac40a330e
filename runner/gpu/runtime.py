"""The few CUDA runtime calls that PyTorch does not offer, on the library it has loaded.

What PyTorch offers instead would distort a measurement or leave litter. `Tensor.copy_` between
devices fences both devices' current streams. The pinned allocator rounds up to a power of two.
PyTorch's IPC leaves files in /dev/shm when a process is killed.
"""

import ctypes
import weakref
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p
from functools import cache, partial
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from runner.model import loaded

Addresses = npt.NDArray[np.int64]

_INFER_DIRECTION = 4
_PORTABLE_AND_MAPPED = 3
_NON_BLOCKING = 1
_WITHOUT_TIMING = 2
_LAZY_PEER_ACCESS = 1
_PEER_ACCESS_ALREADY_ENABLED = 704
_TOO_MANY_PEERS = 711
_READS_IN_STREAM_ORDER = 1
_HIP_UNCACHED = 3
_HIP_NUMA_USER = 0x20000000
_HIP_NAMES = {"HostAlloc": "HostMalloc", "FreeHost": "HostFree"}


class TooManyPeers(RuntimeError):
    pass


class _Handle(ctypes.Structure):
    _fields_ = (("opaque", ctypes.c_ubyte * 64),)


class _CopyAttributes(ctypes.Structure):
    _fields_ = (("access_order", c_int), ("location_hints", c_int * 4), ("flags", c_uint))


@cache
def _library() -> ctypes.CDLL:
    stem = "libamdhip64" if torch.version.hip else "libcudart"
    paths = loaded.paths(stem)
    if not paths:
        raise RuntimeError(f"this build of PyTorch has not loaded {stem}")
    return ctypes.CDLL(paths[0])


@cache
def _function(name: str) -> Any:
    if torch.version.hip:
        return getattr(_library(), "hip" + _HIP_NAMES.get(name, name))
    return getattr(_library(), "cuda" + name)


def _call(name: str, *arguments: object, tolerate: int = 0) -> None:
    if code := _function(name)(*arguments):
        _fail(name, code, tolerate)


def _fail(name: str, code: int, tolerate: int = 0) -> None:
    _function("GetLastError")()  # clears the error, which PyTorch would otherwise report later
    if code != tolerate:
        describe = _function("GetErrorString")
        describe.restype = ctypes.c_char_p
        kind = TooManyPeers if code == _TOO_MANY_PEERS else RuntimeError
        raise kind(f"cuda{name}: {describe(code).decode()}")


def copier(
    source: int, destination: int, nbytes: int, stream: torch.cuda.Stream
) -> Callable[[], None]:
    """Return a callable that queues a DMA copy between two addresses on `stream`."""
    pointers = c_void_p(destination), c_void_p(source)
    queue = c_void_p(stream.cuda_stream)
    return partial(_call, "MemcpyAsync", *pointers, c_size_t(nbytes), _INFER_DIRECTION, queue)


def each_copier(
    sources: Addresses, destinations: Addresses, nbytes: int, stream: torch.cuda.Stream
) -> Callable[[], None]:
    """Return a callable that queues a DMA copy of `nbytes` for each pair of addresses."""
    copy = _function("MemcpyAsync")
    pairs = [
        (c_void_p(destination), c_void_p(source))
        for destination, source in zip(destinations.tolist(), sources.tolist(), strict=True)
    ]
    length, queue = c_size_t(nbytes), c_void_p(stream.cuda_stream)

    def copy_each() -> None:
        for destination, source in pairs:
            if code := copy(destination, source, length, _INFER_DIRECTION, queue):
                _fail("MemcpyAsync", code)

    return copy_each


def batch_copier(
    sources: Addresses, destinations: Addresses, nbytes: int, stream: torch.cuda.Stream
) -> Callable[[], None]:
    """Return a callable that queues the same copies in one call, which needs CUDA 12.8."""
    lengths = np.full(len(sources), nbytes, np.int64)
    tables = [table.ctypes.data_as(c_void_p) for table in (destinations, sources, lengths)]
    # One set of attributes holds for all copies from number 0 on.
    attributes = byref(_CopyAttributes(_READS_IN_STREAM_ORDER)), byref(c_size_t(0)), c_size_t(1)
    arguments = [*tables, c_size_t(len(sources)), *attributes]
    if str(torch.version.cuda).startswith("12."):
        arguments.append(byref(c_size_t()))  # CUDA 12 also reports which copy failed
    return partial(_call, "MemcpyBatchAsync", *arguments, c_void_p(stream.cuda_stream))


def graph_launcher(graph: torch.cuda.CUDAGraph, stream: torch.cuda.Stream) -> Callable[[], None]:
    """Return a callable that replays `graph` on `stream`, which need not be the current one."""
    arguments = c_void_p(graph.raw_cuda_graph_exec()), c_void_p(stream.cuda_stream)
    _call("GraphUpload", *arguments)  # otherwise the first launch would upload the graph
    return partial(_call, "GraphLaunch", *arguments)


def driver_version() -> int:
    """Return the newest CUDA that the driver supports, such as 12030 for 12.3."""
    version = c_int()
    _call("DriverGetVersion", byref(version))
    return version.value


def device_setter(device: torch.device) -> Callable[[], None]:
    return partial(_call, "SetDevice", c_int(device.index))


def new_stream(device: torch.device) -> torch.cuda.Stream:
    """Return a stream that nothing else has. `torch.cuda.Stream` repeats its streams after 32."""
    handle = c_void_p()
    with torch.cuda.device(device):
        _call("StreamCreateWithFlags", byref(handle), c_uint(_NON_BLOCKING))
    return torch.cuda.ExternalStream(handle.value or 0, device)


class Event:
    """An event on the current device. It takes streams by their handles, which costs less time."""

    def __init__(self) -> None:
        self.handle = c_void_p()
        _call("EventCreateWithFlags", byref(self.handle), c_uint(_WITHOUT_TIMING))
        weakref.finalize(self, _function("EventDestroy"), self.handle).atexit = False

    def record(self, stream: int) -> None:
        _call("EventRecord", self.handle, c_void_p(stream))

    def hold_back(self, stream: int, flags: int = 0) -> None:
        _call("StreamWaitEvent", c_void_p(stream), self.handle, flags)


def enable_peer_access(device: torch.device, peer: torch.device) -> None:
    """Let `device` address `peer`'s memory."""
    with torch.cuda.device(device):
        flags = c_uint(0)
        index = c_int(peer.index)
        _call("DeviceEnablePeerAccess", index, flags, tolerate=_PEER_ACCESS_ALREADY_ENABLED)


def disable_peer_access(device: torch.device, peer: torch.device) -> None:
    with torch.cuda.device(device):
        _call("DeviceDisablePeerAccess", c_int(peer.index))


def pinned(nbytes: int, placed: bool = False) -> torch.Tensor:
    """Return page-locked host bytes that every GPU can address. Their last view frees them.

    Set `placed` if the thread has chosen a NUMA node. ROCm otherwise takes the current GPU's node.
    """
    address = c_void_p()
    flags = _PORTABLE_AND_MAPPED
    if placed and torch.version.hip:
        flags |= _HIP_NUMA_USER
    _call("HostAlloc", byref(address), c_size_t(nbytes), c_uint(flags))
    memory = (ctypes.c_ubyte * nbytes).from_address(address.value or 0)
    weakref.finalize(memory, _function("FreeHost"), address)
    return torch.frombuffer(memory, dtype=torch.uint8)


def register(tensor: torch.Tensor) -> None:
    flags = c_uint(_PORTABLE_AND_MAPPED)
    _call("HostRegister", c_void_p(tensor.data_ptr()), c_size_t(tensor.nbytes), flags)


def unregister(tensor: torch.Tensor) -> None:
    _call("HostUnregister", c_void_p(tensor.data_ptr()))


class Span:
    """Bytes on a GPU that are not PyTorch's, in a form that `torch.as_tensor` takes."""

    def __init__(self, address: int, nbytes: int) -> None:
        self.__cuda_array_interface__ = {
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }


class Allocation(Span):
    """Bytes on the current device that other processes can map by `handle`.

    Set `polled` if a running kernel must see what peers write there: on ROCm, ordinary memory is
    coherent only between kernels.
    """

    def __init__(self, nbytes: int, polled: bool = False) -> None:
        self._address = c_void_p()
        if polled and torch.version.hip:
            flags = c_uint(_HIP_UNCACHED)
            _call("ExtMallocWithFlags", byref(self._address), c_size_t(nbytes), flags)
        else:
            _call("Malloc", byref(self._address), c_size_t(nbytes))
        super().__init__(self._address.value or 0, nbytes)

    def handle(self) -> bytes:
        handle = _Handle()
        _call("IpcGetMemHandle", byref(handle), self._address)
        return bytes(handle)

    def free(self) -> None:
        _call("Free", self._address)


def open_handle(handle: bytes) -> int:
    """Map another process's `Allocation` into the current device's address space."""
    address = c_void_p()
    opaque = _Handle.from_buffer_copy(handle)
    _call("IpcOpenMemHandle", byref(address), opaque, c_uint(_LAZY_PEER_ACCESS))
    return address.value or 0


def close_handle(address: int) -> None:
    _call("IpcCloseMemHandle", c_void_p(address))
