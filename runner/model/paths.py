"""Paths as users type them."""

import os
from pathlib import Path


def with_home(path: str | Path) -> Path:
    """Expand a leading `~`. As in a shell, one that names no user stays as it is."""
    return Path(os.path.expanduser(path))
