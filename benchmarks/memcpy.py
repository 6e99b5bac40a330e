"""From host to host through one GPU"""

import shutil

import torch

from benchmarks import transfers
from benchmarks.common import MIB, in_turns, per_call, product, rate, show
from runner.operations.transfers import modes

SIZE = 96 * MIB


def recipe():
    """The classic: 16 streams, each taking its piece up and down again."""
    source = torch.randint(255, (SIZE,), dtype=torch.uint8).pin_memory()
    stop, destination = source.cuda(), torch.empty_like(source).pin_memory()
    streams = [torch.cuda.Stream() for _ in range(16)]
    pieces = list(
        zip(streams, source.chunk(16), stop.chunk(16), destination.chunk(16), strict=True)
    )

    def call():
        for stream, read, middle, write in pieces:
            with torch.cuda.stream(stream):
                write.copy_(middle.copy_(read, non_blocking=True), non_blocking=True)

    return {"16-stream recipe": per_call(call, torch.cuda.synchronize, batch=False)}


def both_ways():
    """One DMA copy up and another down, neither of which waits for the other."""
    source = torch.randint(255, (SIZE,), dtype=torch.uint8).pin_memory()
    routes = [(source, source.cuda()), (source.cuda(), source.clone().pin_memory())]
    streams = [torch.cuda.Stream() for _ in routes]

    def call():
        for stream, (read, write) in zip(streams, routes, strict=True):
            with torch.cuda.stream(stream):
                write.copy_(read, non_blocking=True)

    return {"DMA both ways": per_call(call, torch.cuda.synchronize, batch=False)}


def ours(names):
    memcpy = "operation=memcpy", "variant=gpu", "gpus=1", "timing=call", f"sizes={SIZE}"
    return product(*memcpy, f"transfer={','.join(names)}", by="transfer")


def main(machine):
    names = [name for name in ("batch", "kernel") if not modes.known()[name].unavailable(machine)]
    times = in_turns(lambda: ours(names), recipe, both_ways)
    best = min(names, key=times.get)
    pairs = [(best, "16-stream recipe", 1.1), (best, "DMA both ways", 0.97)]
    pairs += [(mode, "DMA both ways", None) for mode in names if mode != best]
    if shutil.which("nvbandwidth"):
        seconds = transfers.nvbandwidth()["peer", "both ways", "kernel"]
        times["nvbandwidth both ways"] = seconds * SIZE / transfers.SIZE
        pairs.append(("kernel", "nvbandwidth both ways", 0.97))
    for mode, other, least in pairs:
        mine, theirs = times[mode], times[other]
        what = f"96 MiB: memcpy {mode} / {other}"
        show(what, rate(SIZE, mine), rate(SIZE, theirs), theirs / mine, least)
