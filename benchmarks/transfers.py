"""Copies on one GPU"""

import json
import shutil
import statistics
import subprocess

import torch

from benchmarks.common import MIB, in_turns, product, rate, show

SIZE = 512 * MIB
CASES = {
    "host_to_device_memcpy_ce": ("host_to_device", "pinned"),
    "device_to_host_memcpy_ce": ("device_to_host", "pinned"),
    "host_to_device_memcpy_sm": ("host_to_device", "kernel"),
    "device_to_host_memcpy_sm": ("device_to_host", "kernel"),
    "device_local_copy": ("device_local", "peer"),
    "host_to_device_bidirectional_memcpy_sm": ("both ways", "kernel"),
}
CHASE, LATENCY = "host_device_latency_sm", ("host_device_latency", "kernel")
BY = ["operation", "transfer"]


def nvbandwidth():
    done = subprocess.run(
        ["nvbandwidth", "-j", "-t", *CASES, CHASE], capture_output=True, check=True, timeout=600
    )
    cases = json.loads(done.stdout)["nvbandwidth"]["testcases"]
    figures = {case["name"]: float(case["bandwidth_matrix"][0][0]) for case in cases}
    times = {("peer", *case): SIZE / figures[name] / 1e9 for name, case in CASES.items()}
    return times | {("peer", *LATENCY): figures[CHASE] / 1e9}


def event_loops():
    """DMA copies between CUDA events. Kernel copies are then held to the DMA engines' rate."""
    host = torch.randint(255, (SIZE,), dtype=torch.uint8).pin_memory()
    device, other = host.cuda(), host.cuda()
    routes = {
        "host_to_device": (host, device),
        "device_to_host": (device, host),
        "device_local": (device, other),
    }

    def sample(source, destination):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        destination.copy_(source, non_blocking=True)
        start.record()
        for _ in range(8):
            destination.copy_(source, non_blocking=True)
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 8e3

    times = {
        name: statistics.median(sample(*ends) for _ in range(3)) for name, ends in routes.items()
    }
    return {("peer", *case): times[case[0]] for case in CASES.values() if case[0] in times}


def ours():
    common = f"sizes={SIZE}", "gpus=1", "timing=device", "timing.iterations=16", "timing.samples=3"
    host = product(
        *common, "operation=host_to_device,device_to_host", "transfer=pinned,kernel", by=BY
    )
    latency = product("operation=host_device_latency", "gpus=1", "timing=device", by=BY)
    return host | latency | product(*common, "operation=device_local", by=BY)


def main(machine):
    found = shutil.which("nvbandwidth")
    name = "nvbandwidth" if found else "CUDA-event loop"
    times = in_turns(nvbandwidth if found else event_loops, ours)
    for case in list(CASES.values())[:5]:
        mine, theirs = times[case], times["peer", *case]
        show(
            f"512 MiB: {' '.join(case)} / {name}",
            rate(SIZE, mine),
            rate(SIZE, theirs),
            theirs / mine,
            0.97,
        )
    if found:
        mine, theirs = times[LATENCY], times["peer", *LATENCY]
        figures = f"{mine * 1e9:.0f} ns", f"{theirs * 1e9:.0f} ns"
        show("a load from the host / nvbandwidth", *figures, mine / theirs, 0.95, 1.05)
