"""Seeded tables with planted faults, for the tests and the benchmark of the verdicts."""

import numpy as np
import pandas as pd

from runner.results.saved import Saved, from_rows
from tests.helpers.support import made_up

TIMES = ["time_s", "time_min_s", "time_p25_s", "time_p75_s"]
SINGLE_NODE_TESTS = ["all_reduce", "all_to_all", "all_gather", "reduce_scatter", "broadcast"]
_ROW = from_rows([made_up(seconds=1)])


def rows_with(seconds, **columns):
    table = _ROW.iloc[np.zeros(len(seconds), int)].reset_index(drop=True)
    table[TIMES] = table[TIMES].mul(seconds, axis=0)
    table = table.assign(
        **{name: pd.array(values, table[name].dtype) for name, values in columns.items()}
    )
    rate = table["size_bytes"].astype(float) / table["time_s"] / 1e9
    return table.assign(algbw_gb_s=rate, busbw_gb_s=1.75 * rate)


def cluster(random, nodes, noise=0.03, pairs=None, links=None, alone=()):
    """All pairs of `nodes`, which are shares of the full rate, as is the matrix `links`.

    `alone` has the nodes' shares in each test of single nodes. Every reading scatters by `noise`,
    and a node has half as much again, which all of its readings share.
    """
    luck = np.exp(random.normal(0, noise / 2, len(nodes)))
    nodes = np.array(nodes) * luck
    if pairs is None:
        a, b = np.triu_indices(len(nodes), 1)
    else:
        a, b = np.array(pairs, int).reshape(-1, 2).T
    shares = np.minimum(np.minimum(nodes[a], nodes[b]), np.inf if links is None else links[a, b])
    names = [f"n{first} n{second}" for first, second in zip(a, b, strict=True)]
    tables = [_readings(random, shares, noise, host_names=names, run=names, hosts=2, ranks=16)]
    names = [f"n{node}" for node in range(len(nodes))]
    for operation, shares in zip(SINGLE_NODE_TESTS, alone, strict=False):
        tables.append(
            _readings(random, shares * luck, noise, host_names=names, operation=operation)
        )
    return Saved(pd.concat(tables, ignore_index=True), {})


def machine(random, shares, noise=0.02, rated=None):
    """Copies between the GPUs of one machine.

    `shares[a, b]` is a share of the full rate, or NaN for a copy that never ran. `rated` has the
    links' nominal shares.
    """
    a, b = np.nonzero(~np.isnan(shares) & ~np.eye(len(shares), dtype=bool))
    columns = {"src": list(map(str, a)), "dst": list(map(str, b))}
    if rated is not None:
        columns["link_gb_s"] = 450 * rated[a, b]
    copy = {"operation": "device_to_device", "strategy": None, "variant": "alone"}
    return Saved(_readings(random, shares[a, b], noise, host_names="box", **copy, **columns), {})


def _readings(random, shares, noise, **columns):
    """A row of 1 GiB for each share of 200 GB/s. A column may be one value for all rows."""
    seconds = 1.75 * 2**30 / 2e11 / shares * np.exp(random.normal(0, noise, len(shares)))
    columns |= {"requested_bytes": 2**30, "size_bytes": 2**30}
    for name, value in columns.items():
        if np.isscalar(value) or value is None:
            columns[name] = [value] * len(shares)
    return rows_with(seconds, **columns)
