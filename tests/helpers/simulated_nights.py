"""Seeded nights and soaks of a cluster, for the tests and the benchmark of verdicts over time."""

import numpy as np
import pandas as pd

from runner.results.saved import Saved, numbered
from tests.helpers.simulated import rows_with

FIRST = pd.Timestamp("2026-01-01T02:00Z")
GB_S = 400


def nights(random, shares, noise=0.02, apart="1D", **columns):
    """An all-reduce on each node each night. `shares[node, night]` is NaN where it did not run."""
    shares = np.asarray(shares, float)
    night, node = np.nonzero(~np.isnan(shares.T))
    scatter = np.exp(random.normal(0, noise, len(node)))
    seconds = 1.75 * 2**30 / (GB_S * 1e9) / shares[node, night] * scatter
    dates = [when(number, apart) for number in range(shares.shape[1])]
    same = {"requested_bytes": 2**30, "size_bytes": 2**30, "group": "node"} | columns
    table = rows_with(
        seconds,
        host_names=[f"n{number}" for number in node],
        started_at=[dates[number] for number in night],
        **{name: [value] * len(node) for name, value in same.items()},
    )
    return Saved(numbered(table), {})


def soak(random, shares, noise=0.02):
    """The same, with five minutes from one pass to the next."""
    return nights(random, shares, noise, apart="5min")


def when(number, apart="1D"):
    return (FIRST + number * pd.Timedelta(apart)).isoformat()


def with_one(shares, nodes=4):
    """Return the shares of healthy nodes, of which n1 has these."""
    every = np.ones((nodes, len(shares)))
    every[min(1, nodes - 1)] = shares
    return every
