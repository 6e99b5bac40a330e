"""The file that a point loads: the user's, or one in the safetensors format that the run makes."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np

from runner.harness.worker.data import POISON_BYTE
from runner.model.errors import Unsupported
from runner.model.paths import with_home
from runner.model.units import format_size

_TENSOR_BYTES = 32 << 20
_LENGTH_BYTES = 8  # a file begins with the length of its header
_HEADER_BYTES_A_TENSOR = 128
_PERIOD = 8_388_593  # a prime, so that a piece in the wrong place shows
_USABLE_SHARE = 0.95  # of the disk's free space

_own: dict[int, IO[bytes]] = {}  # the worker's last file, by its size


def users_file(name: str, nbytes: int, cleanup: ExitStack) -> int:
    """Return a descriptor that can only read the file."""
    try:
        # Should a pipe have taken the file's place, opening it does not wait.
        descriptor = os.open(with_home(name), os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise Unsupported(f"cannot read {name}: {error.strerror}") from None
    cleanup.callback(os.close, descriptor)
    if (found := os.fstat(descriptor).st_size) != nbytes:
        raise Unsupported(f"{name} has {found:,} bytes here, and the run planned for {nbytes:,}")
    return descriptor


def own_file(nbytes: int, beat: Callable[[], None]) -> int:
    """Return the descriptor of a checkpoint of `nbytes`, which the next points may use as well.

    The file has no name, so it ends with the worker, however the worker ends.
    """
    if nbytes not in _own:
        while _own:
            _own.popitem()[1].close()
        _own[nbytes] = _written(nbytes, beat)
    return _own[nbytes].fileno()


def path_of(descriptor: int) -> str:
    """Return a path that opens the same file again, even one without a name."""
    return f"/proc/self/fd/{descriptor}"


def tensor_offsets(descriptor: int) -> dict[str, tuple[int, int]]:
    """Return where each tensor starts and ends in a valid safetensors file."""
    length = int.from_bytes(os.pread(descriptor, _LENGTH_BYTES, 0), "little")
    header = json.loads(os.pread(descriptor, length, _LENGTH_BYTES))
    header.pop("__metadata__", None)
    first = _LENGTH_BYTES + length
    return {
        name: (first + entry["data_offsets"][0], first + entry["data_offsets"][1])
        for name, entry in header.items()
    }


def _written(nbytes: int, beat: Callable[[], None]) -> IO[bytes]:
    folder = tempfile.gettempdir()
    advice = "set TMPDIR to another folder, or give file="
    free = shutil.disk_usage(folder).free
    if nbytes > free * _USABLE_SHARE:
        raise Unsupported(
            f"needs a file of {format_size(nbytes)} in {folder}, where {format_size(free)} are "
            f"free; {advice}"
        )
    try:
        with ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile(dir=folder))
            for piece in _content(nbytes):
                file.write(piece)
                beat()
            file.flush()
            os.fsync(file.fileno())  # no write-back may run beside the samples
            on_failure.pop_all()
    except OSError as error:
        raise Unsupported(
            f"cannot write a file of {format_size(nbytes)} in {folder}: {error.strerror}; {advice}"
        ) from None
    return file


def _content(nbytes: int) -> Iterator[bytes]:
    """Yield a header, and then random bytes, which no file system can compress."""
    header = _header(nbytes)
    yield header
    left = nbytes - len(header)
    period = np.random.default_rng(0).integers(POISON_BYTE, size=min(left, _PERIOD), dtype=np.uint8)
    content = period.tobytes()
    for start in range(0, left, _PERIOD):
        yield content[: left - start]


def _header(nbytes: int) -> bytes:
    """Return the header of a file of `nbytes` in all. The format lets spaces pad it."""
    room = _HEADER_BYTES_A_TENSOR * (nbytes // _TENSOR_BYTES + 1)
    data_bytes = nbytes - _LENGTH_BYTES - room
    tensors = {}
    for number, start in enumerate(range(0, data_bytes, _TENSOR_BYTES)):
        end = min(start + _TENSOR_BYTES, data_bytes)
        tensors[f"w{number}"] = {
            "dtype": "U8",
            "shape": [end - start],
            "data_offsets": [start, end],
        }
    return room.to_bytes(_LENGTH_BYTES, "little") + json.dumps(tensors).encode().ljust(room)
