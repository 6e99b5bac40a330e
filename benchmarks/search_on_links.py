"""A searched schedule on real links: four network namespaces, with a CPU rank and Gloo in each

Each pair of nodes has a link that the kernel holds to a rate. The links are measured, the search
gets only that folder, and all strategies then run in one job. It needs root and iproute2.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import runner
from benchmarks.common import show
from tests.helpers import namespaces

MBIT_S = {(0, 1): 100, (0, 2): 400, (0, 3): 300, (1, 2): 400, (1, 3): 200, (2, 3): 300}
OPERATIONS = "all_gather,reduce_scatter,all_reduce,broadcast,reduce,all_to_all"
SIZE = "16MiB"


def on_all_nodes(names, *overrides):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={len(names)}"]
    launcher += [f"--master-addr={namespaces.FIRST_ADDRESS}", "--master-port=29500"]
    command = ["-m", "runner", "device=cpu", "report=false", *overrides]
    processes = [
        subprocess.Popen(
            [*namespaces.prefix(name), *launcher, f"--node-rank={number}", *command],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "eth0", "OMP_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
        )
        for number, name in enumerate(names)
    ]
    if any([process.wait() for process in processes]):
        raise SystemExit(f"{' '.join(overrides)} failed")


def measure(links, run):
    with namespaces.nodes(4) as names:
        for (one, other), rate in MBIT_S.items():
            namespaces.wire(names[one], names[other], f"{rate}mbit")
        pairs = ["operation=sendrecv", "strategy=library", "group=node_pairs", "sizes=[1KiB,8MiB]"]
        on_all_nodes(names, *pairs, f"out={links}")
        sweep = [f"operation={OPERATIONS}", "strategy=search,ring,library", f"sizes={SIZE}"]
        on_all_nodes(names, *sweep, f"topology={links}", "timing.samples=5", f"out={run}")


def milliseconds(seconds):
    return f"{seconds * 1e3:.0f} ms"


def main(machine):
    if os.geteuid() or not shutil.which("tc"):
        print("  skipped: needs root and iproute2")
        return
    with tempfile.TemporaryDirectory() as folder:
        links, run, predictions = (Path(folder, name) for name in ("links", "run", "predictions"))
        try:
            measure(links, run)
        except pytest.skip.Exception as reason:
            print(f"  skipped: {reason}")
            return
        measured = runner.load(run).set_index(["operation", "strategy"])
        predicted = runner.predict(
            topology=links,
            strategy="search,ring",
            operation=OPERATIONS,
            sizes=SIZE,
            out=predictions,
        ).set_index(["operation", "strategy"])
    for operation in OPERATIONS.split(","):
        times = measured.loc[operation, "time_s"]
        others = {
            "ring": times["ring"],
            "Gloo": times["library"],
            "its prediction": predicted.loc[(operation, "search"), "time_s"],
            "the bound": measured.loc[(operation, "search"), "bound_s"],
        }
        for name, seconds in others.items():
            ours = times["search"]
            most = 1 if name in ("ring", "Gloo") else None
            cells = milliseconds(ours), milliseconds(seconds), ours / seconds
            show(f"{operation}, {SIZE}: search / {name}", *cells, most=most)
        ring = times["ring"], predicted.loc[(operation, "ring"), "time_s"]
        show("  ring / its prediction", *map(milliseconds, ring), ring[0] / ring[1])
