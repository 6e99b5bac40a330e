"""Reduce each dated run to its digest."""

import hashlib
import json
from typing import Any

import pandas as pd

from runner.analysis.history import readings
from runner.analysis.history.readings import RUN, TIME
from runner.analysis.table import blame, grouping, nodes, pairs, row_kinds
from runner.analysis.table.machines import machines_of
from runner.analysis.table.scatter import SLOW
from runner.model import differences
from runner.model.axes import ARGUMENTS, SIZE_AXES
from runner.model.columns import FAILED
from runner.model.job import flattened, keys
from runner.model.machine import Machine
from runner.results.digest import Digest
from runner.results.environment import ran_users_code
from runner.results.saved import FOLDER, NODES, Saved, jobs_in

_NOT_OF_THE_COMMAND = {
    *("out", "overwrite", "resume", "report", "figure", "figures", "predict"),
    *("tags", "expect", "verdict", "tables", "labels", "order"),
}
_WEAKER = 0.05  # of the usual rate, between the means of two nodes' pairs


def digests_of(rows: pd.DataFrame, saved: Saved) -> list[Digest]:
    """Return a digest of each run among the `dated_rows`, in the order of their numbers."""
    rows = rows[rows[RUN] >= 0]
    rates = readings.rates_by_run(rows)
    with_failures = set(row_kinds.failed(rows)[RUN])
    unfinished = {run.folder for run in saved.unfinished()}
    machines = machines_of(saved)
    digests = []
    columns = [RUN, TIME, FOLDER, NODES, "placement", "hosts", *ARGUMENTS]
    for number, run in rows[columns].groupby(RUN):
        folder = run[FOLDER].iloc[0]
        described = list(machines.get(folder, {}).values())
        jobs = _hash_of_the_command(saved.configs.get(folder, {}))
        failed_rows, failed_nodes = 0, set()
        if number in with_failures:
            whole = rows.loc[run.index]
            failed_rows = len(row_kinds.failed(whole))
            failed_nodes = blame.culprits(blame.failures_by_place(whole), whole)
        has_pairs = (run["hosts"] == 2).any()
        digests.append(
            Digest(
                started_at=run[TIME].min().to_pydatetime(),
                ended_at=run[TIME].max().to_pydatetime(),
                jobs=jobs,
                is_whole=folder not in unfinished and not _fell_back_to_the_cpu(run, described),
                nodes=nodes.names(run),
                gpus=_counts_of_gpus(described),
                failed_rows=failed_rows,
                failed_nodes=sorted(failed_nodes),
                bad_pairs=_bad_pairs(rows.loc[run.index]) if jobs and has_pairs else {},
                tests=rates.get(number, []),
                users_code=_users_code(run, saved.environments.get(folder)),
            )
        )
    return digests


def _hash_of_the_command(config: dict[str, Any]) -> str | None:
    """Keys at their defaults are left out, so that a key of a later release changes nothing."""
    if not config:
        return None
    defaults = {name: key.default for name, key in keys().items()}
    jobs = []
    for job in jobs_in(config):
        own = flattened({str(k): value for k, value in job.items() if k not in _NOT_OF_THE_COMMAND})
        jobs.append(
            [(key, own[key]) for key in sorted(own) if own[key] not in (defaults.get(key), [])]
        )
    text = json.dumps(jobs, default=str, skipkeys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _users_code(run: pd.DataFrame, environment: dict[str, Any] | None) -> list[str] | None:
    if not environment:
        return None
    return [
        f"{key}={name}"
        for key in ARGUMENTS
        for name in sorted(run[key].dropna().unique())
        if ran_users_code(environment, key, name)
    ]


def _fell_back_to_the_cpu(run: pd.DataFrame, machines: list[Machine]) -> bool:
    could_use_gpus = any(machine.gpus or machine.gpu_build for machine in machines)
    return could_use_gpus and bool((run["placement"] == "cpu").all())


def _counts_of_gpus(machines: list[Machine]) -> dict[str, tuple[int, int]]:
    counts = {machine.host: (len(machine.gpus), len(machine.gpus)) for machine in machines}
    for node, what, amount, usual in differences.shortfalls(machines):
        if what == "gpus":
            counts[node] = int(amount), int(usual)
    return counts


def _bad_pairs(run: pd.DataFrame) -> dict[str, str | None]:
    """Return the pairs that have a clearly weaker end, and the others that are slow or failed."""
    rows = pairs.after_retests(run[(run["hosts"] == 2) & (run["status"] != "unsupported")])
    rows = rows[rows[NODES].str.count(" ") == 1]
    if rows.empty:
        return {}
    points = grouping.codes(rows, [*pairs.axes_of_like_node_pairs(rows), *SIZE_AXES])
    times = rows["time_s"]
    of_rows = (times.groupby(points).transform("quantile", 0.25) / times).clip(upper=1)
    has_failed = rows["status"].isin(FAILED).groupby(rows[NODES]).any()
    shares = of_rows.groupby(rows[NODES]).median().mask(has_failed, 0)
    ends = shares.index.to_series().str.split(" ").explode()
    means = shares[ends.index].groupby(ends.to_numpy()).mean().to_dict()
    found: dict[str, str | None] = {}
    for pair, share in shares.items():
        weaker, stronger = sorted(nodes.split(pair), key=means.__getitem__)
        if means[stronger] - means[weaker] > _WEAKER:
            found[str(pair)] = weaker
        elif share < SLOW:
            found[str(pair)] = None
    return found
