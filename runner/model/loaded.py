"""The shared libraries that this process has loaded."""

from pathlib import Path


def paths(stem: str) -> list[str]:
    """Of those whose file name starts with `stem`."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return list(dict.fromkeys(line.split(maxsplit=5)[5] for line in lines if f"/{stem}" in line))
