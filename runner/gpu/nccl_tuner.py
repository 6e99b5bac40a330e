"""Build the tuner plug-in, and load it with some rules into a worker's NCCL."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from runner.model import nccl_rules
from runner.model.errors import brief
from runner.model.nccl_rules import Rule

SOURCE = Path(__file__).with_suffix(".c")


class NotBuilt(Exception):
    """The message says why."""


def built_plugin() -> bytes:
    """Return the plug-in, as compiled by `CC` or else by `cc`."""
    compiler = os.environ.get("CC") or "cc"
    with tempfile.TemporaryDirectory(prefix="busbench-tuner-") as folder:
        library = Path(folder, nccl_rules.PLUGIN_FILE)
        arguments = ["-O2", "-shared", "-fPIC", "-o", str(library), str(SOURCE)]
        try:
            subprocess.run([*shlex.split(compiler), *arguments], check=True, capture_output=True)
            return library.read_bytes()
        except subprocess.CalledProcessError as error:
            said = brief(error.stderr.decode(errors="replace"), 300)
            raise NotBuilt(f"{brief(compiler)} could not build the tuner plug-in: {said}") from None
        except (OSError, ValueError):
            raise NotBuilt(
                f"the tuner plug-in needs a C compiler, and {brief(compiler)} is none. Install "
                "gcc or clang, or name one in CC"
            ) from None


def variables_that_load(rules: Iterable[Rule], rocm: bool) -> dict[str, str]:
    """Return the variables under which this process's NCCL follows the rules.

    A worker builds the plug-in from its own installation, and keeps both files in memory. So no
    node takes a library or a path from rank 0, and the nodes need no shared file system.
    """
    variables = {nccl_rules.RULES_VARIABLE: _in_memory(nccl_rules.file_text(rules).encode())}
    if not rocm:  # RCCL reads the file itself
        variables[nccl_rules.PLUGIN_VARIABLE] = _in_memory(built_plugin())
    return variables


def _in_memory(content: bytes) -> str:
    """Return the path of a file with this content, which lasts as long as this process."""
    descriptor = os.memfd_create("busbench-tuner")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    return f"/proc/self/fd/{descriptor}"
