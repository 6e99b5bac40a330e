"""Timing for the baselines, which shares no code with the product's, and printing."""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections import defaultdict
from unittest.mock import patch

import runner
from runner.machine import host

MIB = 1 << 20


def per_call(call, wait=lambda: None, batch=True, agree=lambda seconds: seconds, seconds=0.4):
    """The median time of a call: back to back, or with `batch=False` one at a time.

    In several processes, `agree` returns the largest of their values and is also their barrier.
    """

    def sample(calls):
        agree(0.0)
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        return agree((time.perf_counter() - start) / calls)

    sample(1)
    estimate = min(sample(3), sample(3))
    calls = max(1, int(0.005 / estimate)) if batch else 1
    count = max(5, min(200, int(seconds / (estimate * calls))))
    return statistics.median(sample(calls) for _ in range(count))


def measured(*overrides):
    """The table of a real run, in which every point must be right."""
    with tempfile.TemporaryDirectory() as folder:
        table = runner.run(None, *overrides, "report=false", f"out={folder}/out")
    failed = table[table["status"] != "ok"]
    if len(failed):
        raise SystemExit(f"{' '.join(overrides)}: {failed['reason'].iloc[0]}")
    return table


def product(*overrides, by):
    """Median seconds of a real run, by the values of the columns `by`."""
    return measured(*overrides).groupby(by, dropna=False)["time_s"].median().to_dict()


def on_first_gpu():
    """A block whose runs see one GPU, so that their ranks share it."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    return patch.dict(os.environ, CUDA_VISIBLE_DEVICES=first)


def in_turns(*sides, rounds=3):
    """Run the sides in turn, so that drift hits all alike, and take each figure's median."""
    figures = defaultdict(list)
    for _ in range(rounds):
        for side in sides:
            for name, value in side().items():
                figures[name].append(value)
    return {name: statistics.median(values) for name, values in figures.items()}


def show(what, ours, theirs, ratio, least=None, most=None):
    target = f">= {least}" if least else f"<= {most}" if most else ""
    target = f"1 ± {most - 1:.2g}" if least and most else target
    met = (not least or ratio >= least) and (not most or ratio <= most)
    verdict = f"target {target:<8} {'met' if met else 'MISSED'}" if target else ""
    print(f"  {what:<52}{ours:>12} /{theirs:>12} = {ratio:7.3f}  {verdict}", flush=True)


def show_share(what, outcomes, least=None, under=None):
    share = statistics.fmean(outcomes)
    target = f">= {least:.0%}" if least else f"< {under:.0%}" if under else ""
    met = (not least or share >= least) and (not under or share < under)
    verdict = f"target {target:<8} {'met' if met else 'MISSED'}" if target else ""
    print(
        f"    {what:<50}{sum(outcomes):>12} /{len(outcomes):>12} = {share:7.1%}  {verdict}",
        flush=True,
    )


def on_all_cores(function, arguments):
    with multiprocessing.get_context("fork").Pool(host.cores()) as pool:
        return pool.starmap(function, arguments)


def rate(nbytes, seconds):
    return f"{nbytes / seconds / 1e9:.1f} GB/s"


def plain_ring(ranks, nbytes, device):
    """An in-place ring all-reduce as one would write it: a `copy_` and an `add_` per hop."""
    import torch

    data = torch.rand(ranks, nbytes // 4, device=device)
    chunks = [row.chunk(ranks) for row in data]
    inboxes = [torch.empty_like(row[0]) for row in chunks]

    def call():
        for step in range(2 * (ranks - 1)):
            for sender in range(ranks):
                receiver, chunk = (sender + 1) % ranks, (sender - step) % ranks
                if step < ranks - 1:
                    chunks[receiver][chunk].add_(inboxes[receiver].copy_(chunks[sender][chunk]))
                else:
                    chunks[receiver][chunk].copy_(chunks[sender][chunk])

    expected = data[:, -100:].sum(0)
    call()
    assert torch.allclose(data[0, -100:], expected)
    return call
