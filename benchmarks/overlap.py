"""Copies beside matrix products, against a bare loop on two streams of one GPU"""

import time

import torch

from benchmarks.common import MIB, in_turns, measured
from runner.model.units import format_time

SIZE, SIDE, PRODUCTS = 256 * MIB, 8192, 8
TIMES = "time_alone_s", "time_s", "compute_alone_s", "compute_s"


def bare(copy):
    """The hidden share, with all work queued by one thread."""
    left, right, out = torch.randint(-1, 2, (3, SIDE, SIDE), device="cuda").half()
    copying, computing = torch.cuda.Stream(), torch.cuda.Stream()

    def queue(products, copies):
        with torch.cuda.stream(computing):
            for _ in range(products):
                torch.mm(left, right, out=out)
        with torch.cuda.stream(copying):
            for _ in range(copies):
                copy()

    def seconds(*counts):
        torch.cuda.synchronize()
        start = time.perf_counter()
        queue(*counts)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    seconds(PRODUCTS, 8)
    copies = round(8 * seconds(PRODUCTS, 0) / seconds(0, 8))
    counts = {"products": (PRODUCTS, 0), "copies": (0, copies), "both": (PRODUCTS, copies)}
    # One sample each in turn: many products in a row reach the power cap, and slow down.
    medians = in_turns(lambda: {name: seconds(*own) for name, own in counts.items()}, rounds=25)
    *alone, both = medians.values()
    return (sum(alone) - both) / min(alone)


def ours(operation, transfer):
    point = f"operation={operation}", f"transfer={transfer}", f"sizes={SIZE}", "gpus=1"
    return measured(*point, "overlap=matmul", "repeats=3")[[*TIMES, "hidden_share"]].median()


def main(machine):
    source, destination = torch.randint(255, (2, SIZE // 4), dtype=torch.int32, device="cuda")
    host = source.cpu().pin_memory()
    copies = {
        ("host_to_device", "pinned"): lambda: destination.copy_(host, non_blocking=True),
        ("device_local", "peer"): lambda: destination.copy_(source),
        ("device_local", "kernel"): lambda: torch.bitwise_or(source, 0, out=destination),
    }
    for point, copy in copies.items():
        row = ours(*point)
        print(f"  {', '.join(point)}: {row['hidden_share']:.1%} hidden; bare {bare(copy):.1%}")
        print("    " + ", ".join(f"{name} {format_time(row[name])}" for name in TIMES), flush=True)
