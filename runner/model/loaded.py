"""The shared libraries that this process has loaded."""

import ctypes
from pathlib import Path
from typing import Any


def paths(stem: str) -> list[str]:
    """Return the paths of the loaded libraries whose file names start with `stem`."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return list(dict.fromkeys(line.split(maxsplit=5)[5] for line in lines if f"/{stem}" in line))


def nccl_function(*names: str) -> Any:
    """Return the function of the NCCL or RCCL in use that has one of these names, or None.

    With a newer NCCL in LD_PRELOAD, PyTorch's own is loaded too, but never called. So the search
    starts with the process's global symbols, as the dynamic linker's search does.
    """
    for path in (None, *paths("libnccl.so"), *paths("librccl.so")):
        for name in names:
            if function := getattr(ctypes.CDLL(path), name, None):
                return function
    return None
