"""Seeded tables with planted faults, for the tests and the benchmark of the verdicts."""

import numpy as np
import pandas as pd

from runner.results.saved import Saved, from_rows
from tests.helpers.support import made_up

TIMES = ["time_s", "time_min_s", "time_p25_s", "time_p75_s"]
_ROW = from_rows([made_up(seconds=1)])


def rows_with(seconds, **columns):
    table = _ROW.iloc[np.zeros(len(seconds), int)].reset_index(drop=True)
    table[TIMES] = table[TIMES].mul(seconds, axis=0)
    table = table.assign(
        **{name: pd.array(values, table[name].dtype) for name, values in columns.items()}
    )
    rate = table["size_bytes"].astype(float) / table["time_s"] / 1e9
    return table.assign(algbw_gb_s=rate, busbw_gb_s=1.75 * rate)


def runs(random, count, factors, noise=0.05, shared=0.0):
    """`count` runs of a curve with a size for each factor. All sizes share part of the variance."""
    own, common = (random.normal(0, noise, (count, width)) for width in (len(factors), 1))
    sizes = np.tile(1024 * 4 ** np.arange(len(factors)), count)
    scatter = np.exp(np.sqrt(1 - shared) * own + np.sqrt(shared) * common)
    seconds = (2e-5 + sizes / 2e11) * (np.array(factors) * scatter).ravel()
    repeats = np.repeat(np.arange(count), len(factors))
    return Saved(rows_with(seconds, requested_bytes=sizes, size_bytes=sizes, repeat=repeats), {})


def cluster(random, nodes, noise=0.03, pairs=None, links=None):
    """All pairs of `nodes`, which are shares of the full rate, as is the matrix `links`."""
    nodes = np.array(nodes) * np.exp(random.normal(0, noise / 2, len(nodes)))
    a, b = np.triu_indices(len(nodes), 1) if pairs is None else np.transpose(pairs)
    shares = np.minimum(np.minimum(nodes[a], nodes[b]), np.inf if links is None else links[a, b])
    seconds = 1.75 * 2**30 / 2e11 / shares * np.exp(random.normal(0, noise, len(a)))
    same = {"requested_bytes": 2**30, "size_bytes": 2**30, "hosts": 2, "ranks": 16}
    columns = {name: [value] * len(a) for name, value in same.items()}
    names = [f"n{first} n{second}" for first, second in zip(a, b, strict=True)]
    return Saved(rows_with(seconds, host_names=names, run=names, **columns), {})
