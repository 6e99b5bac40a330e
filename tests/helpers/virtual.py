"""One GPU shown as several, by virtual_gpus.c. Results on them count; times do not."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

NEEDS = "virtual GPUs need x86-64, a C compiler and CUDA's headers (set CUDA_HOME)"


def build(folder):
    """The library to preload, or None where it cannot be built."""
    import torch

    headers = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    tools = shutil.which("cc") and (headers / "cuda.h").exists()
    if not (tools and torch.version.cuda and platform.machine() == "x86_64"):
        return None
    source, library = Path(__file__).with_name("virtual_gpus.c"), Path(folder, "virtual_gpus.so")
    options = "-O1", "-shared", "-fPIC", f"-I{headers}", f"-DCUDA_MAJOR={torch.version.cuda[:2]}"
    subprocess.run(["cc", *options, source, "-o", library, "-ldl"], check=True)
    return library


def variables(library, count, peers=True):
    return {"LD_PRELOAD": str(library), "VIRTUAL_GPUS": str(count), "VIRTUAL_PEERS": f"{peers:d}"}
