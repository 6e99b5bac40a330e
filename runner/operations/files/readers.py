"""Read a file in pieces on several threads, through the page cache or past it."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle

import torch

from runner.gpu import runtime
from runner.gpu.program import Call, Stream
from runner.model.errors import Unsupported
from runner.operations.files import checkpoint
from runner.operations.transfers.memory import host_bytes

# With smaller pieces the threads wait for the GIL. With larger ones the link starts later.
PIECE_BYTES = 4 << 20
BUFFERS_A_THREAD = 2  # a thread fills one while the other goes to the GPU
_SECTOR = 4096  # direct I/O moves whole sectors, between aligned places

# A lane is one thread's work. It reads the pieces whose starts it gets, until none is left.
Lane = Callable[[Iterator[int]], None]


def padded(nbytes: int) -> int:
    """Return the room that direct I/O needs for `nbytes`."""
    return -(-nbytes // _SECTOR) * _SECTOR


def piece_bytes(nbytes: int) -> int:
    return min(padded(nbytes), PIECE_BYTES)


def read_into(buffer: memoryview, descriptor: int, start: int, nbytes: int) -> int:
    """Fill `buffer` from `start` on, up to the end of a file of `nbytes`. Return the length."""
    wanted = min(len(buffer), nbytes - start)
    done = 0
    while done < wanted:
        count = os.preadv(descriptor, [buffer[done:]], start + done)
        if not count:
            raise EOFError("the file has become shorter")
        done += count
    return wanted


def view(tensor: torch.Tensor) -> memoryview:
    return tensor.numpy().data


def direct(descriptor: int, cleanup: ExitStack) -> int:
    """Return another descriptor of the file, whose reads go past the page cache."""
    try:
        other = os.open(checkpoint.path_of(descriptor), os.O_RDONLY | os.O_DIRECT)
        cleanup.callback(os.close, other)
        os.preadv(other, [view(host_bytes(_SECTOR, pinned=False))], 0)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        raise Unsupported("the file's file system has no direct I/O") from None
    return other


def uploading_lane(
    descriptor: int, nbytes: int, destination: torch.Tensor, stream: Stream, node: int | None
) -> Lane:
    """Return a lane that reads into pinned buffers, and queues each one's copy on `stream`."""
    size = piece_bytes(nbytes)
    buffers = host_bytes(BUFFERS_A_THREAD * size, pinned=True, node=node).split(size)
    slots = [(view(buffer), buffer.data_ptr(), torch.cuda.Event()) for buffer in buffers]
    first = destination.data_ptr()

    def lane(starts: Iterator[int]) -> None:
        torch.cuda.set_device(stream.device)  # a new thread starts on GPU 0
        for start, (buffer, address, uploaded) in zip(starts, cycle(slots)):
            uploaded.synchronize()
            length = read_into(buffer, descriptor, start, nbytes)
            runtime.copier(address, first + start, length, stream)()
            uploaded.record(stream)

    return lane


def host_lane(descriptor: int, nbytes: int, destination: torch.Tensor) -> Lane:
    """Return a lane that reads straight into host memory of `padded(nbytes)`."""
    whole = view(destination)

    def lane(starts: Iterator[int]) -> None:
        for start in starts:
            read_into(whole[start : start + PIECE_BYTES], descriptor, start, nbytes)

    return lane


def together(lanes: Sequence[Lane], nbytes: int, cleanup: ExitStack) -> Call:
    """Return a call that runs each lane on a thread. Whichever is free takes the next piece."""
    pool = cleanup.enter_context(ThreadPoolExecutor(len(lanes)))
    every_start = list(range(0, nbytes, PIECE_BYTES))

    def call() -> None:
        starts = iter(every_start)
        for running in [pool.submit(lane, starts) for lane in lanes]:
            running.result()

    return call
