"""Loading a checkpoint of 2 GiB from the page cache, on one GPU"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor

import torch
from safetensors.torch import load_file, save_file

from benchmarks.common import MIB, in_turns, per_call, product, rate, show

TENSORS, TENSOR_BYTES = 64, 32 * MIB
THREADS, PIECE = 12, 4 * MIB


def timed(call):
    return per_call(call, torch.cuda.synchronize, batch=False, seconds=0)


def plain_threads(path, nbytes):
    """Each thread reads every twelfth piece into its pinned buffer, and waits for the upload."""
    loaded = torch.empty(nbytes, dtype=torch.uint8, device="cuda")
    buffers = torch.empty(THREADS, PIECE, dtype=torch.uint8, pin_memory=True)
    streams = [torch.cuda.Stream() for _ in range(THREADS)]

    with open(path, "rb") as file, ThreadPoolExecutor(THREADS) as pool:

        def work(thread):
            buffer = buffers[thread]
            with torch.cuda.stream(streams[thread]):
                for at in range(thread * PIECE, nbytes, THREADS * PIECE):
                    length = os.preadv(file.fileno(), [buffer.numpy()], at)
                    loaded[at : at + length].copy_(buffer[:length], non_blocking=True)
                    streams[thread].synchronize()

        return timed(lambda: list(pool.map(work, range(THREADS))))


def pinned(nbytes):
    host = torch.empty(nbytes, dtype=torch.uint8, pin_memory=True).fill_(1)
    device = host.cuda()
    return timed(lambda: device.copy_(host, non_blocking=True))


def main(machine):
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.safetensors"
        weight = torch.randint(255, (TENSOR_BYTES,), dtype=torch.uint8)
        save_file({f"w{number}": weight.roll(number) for number in range(TENSORS)}, path)
        os.sync()
        nbytes = os.path.getsize(path)
        load = "operation=file_to_device", "variant=threads", "gpus=1", f"file={path}"
        times = in_turns(
            lambda: product(*load, by="variant"),
            lambda: {f"{THREADS} plain threads": plain_threads(path, nbytes)},
            rounds=2,
        )
        times["safetensors' load_file"] = timed(lambda: load_file(path, device="cuda"))
    times["a pinned copy"] = pinned(nbytes)
    ours = times.pop("threads")
    for (name, theirs), least in zip(times.items(), (1, 4, 0.9), strict=True):
        show(f"threads / {name}", rate(nbytes, ours), rate(nbytes, theirs), theirs / ours, least)
