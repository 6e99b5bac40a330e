"""Match the points of two sets of runs, and judge each match.

Runs are not pooled here as they are in a report, since the statistics need each run by itself.
"""

from collections.abc import Collection, Sequence

import pandas as pd

from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.environment_diff import changes_between
from runner.analysis.comparison.judging import judged
from runner.analysis.comparison.locations import named_by_nodes
from runner.analysis.comparison.owners import named_by_owner
from runner.analysis.comparison.populations import Sides, populations
from runner.analysis.comparison.result import Comparison
from runner.analysis.health.completeness import unfinished_runs
from runner.analysis.table import grouping, nodes, row_kinds
from runner.model.axes import ARGUMENTS, BY_SIZE, PROVENANCE, SIZE_AXES, find, tags, with_tags
from runner.model.columns import FAILED
from runner.model.errors import choose
from runner.model.units import format_time
from runner.results import upgrade
from runner.results.environment import ABSENT, Change
from runner.results.saved import Saved

_OF_THE_MACHINE = ("source", "hardware", "host_names", "library_version")
_NOT_IN_LOGS = ("threads", "numa_node", "graph", "library_env")
_NOTICEABLE = 0.05  # as a change in a traced job's times


def compare(base: Saved, new: Saved, criteria: Criteria, ignore: Sequence[str] = ()) -> Comparison:
    axes = with_tags(dict.fromkeys([*base.table.columns, *new.table.columns]))
    ignored = _ignored_axes(ignore, axes, [base, new])
    old, now, keys = _matched_rows(base, new, axes, ignored)
    before, after = row_kinds.measured(old), row_kinds.measured(now)
    changes = _changed_methods(before, after) + changes_between(base, new)
    same_host = {"cpu", "versions.python"}.isdisjoint(change.what for change in changes)

    by_name = Sides(
        before[before["key"].isin(after["key"])], after[after["key"].isin(before["key"])]
    )
    unshared = populations(before, after, criteria)
    by_runs = Sides(*map(pd.concat, zip(by_name, unshared.singly, strict=True)))
    points = judged(by_runs, criteria, same_host).assign(is_pool=False)
    if len(unshared.pooled.new):
        # Nodes differ more than runs do, so the pools share no estimate of noise with other points.
        pools = judged(unshared.pooled, criteria, same_host, units="nodes or groups")
        pools = pools.assign(is_pool=True, curve=pools["curve"] + now["curve"].max() + 1)
        points = pd.concat([points, pools])
    points["as_population"] = ~points.index.isin(by_name.new["key"]) | points["is_pool"]

    newly_failing = now[_is_newly_failing(old, now)].drop_duplicates("key")
    still_failing = row_kinds.failed(now[~now["key"].isin(newly_failing["key"])])
    accounted_for = pd.concat([after["key"], newly_failing["key"], unshared.replaced["key"]])
    compared = pd.concat([before["key"], unshared.newcomers["key"]])
    return Comparison(
        points=points.reset_index(drop=True),
        only_base=before[~before["key"].isin(accounted_for)].drop_duplicates("key"),
        only_new=after[~after["key"].isin(compared)].drop_duplicates("key"),
        newcomers=unshared.newcomers,
        base_nodes=nodes.names(before),
        newly_failing=newly_failing,
        still_failing=still_failing.drop_duplicates("key"),
        unfinished=unfinished_runs(new),
        changes=changes,
        keys=keys,
        pooled=[axis for axis in ignored if _varies_at_a_point(axis, [before, after])],
        criteria=criteria,
    )


def _ignored_axes(typed: Sequence[str], axes: list[str], sides: Sequence[Saved]) -> list[str]:
    def is_empty(column: str) -> bool:
        return not any(column in side.table and side.table[column].count() for side in sides)

    aliases = {"gpus": "ranks"}
    for tag in tags(axes):
        name = tag.removeprefix("tag_")
        aliases |= {f"tags.{name}": tag, name: tag}
    ignored = [choose("column", name, axes, aliases) for name in typed]
    # A name such as `topology` means the tag, if the column of that name is empty.
    ignored = [aliases[name] if name in aliases and is_empty(name) else name for name in ignored]
    return ignored + [column for owner, column in ARGUMENTS.items() if owner in ignored]


def _matched_rows(
    base: Saved, new: Saved, axes: list[str], ignored: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return both sides' rows, and the axes in which two rows must agree to match.

    The rows gain the numbers `key` (of their point), `curve` and `run_number`. `common_key`
    and `common_curve` are the same on all nodes.
    """
    old, now = (_with_columns(named_by_nodes(rows), axes) for rows in named_by_owner([base, new]))
    old, now = _without_trials(old), _without_trials(now)
    old, now = _without_implied_values(old), _without_implied_values(now)
    if "strategy" not in ignored:
        old, now = _as_direct_calls(old, now), _as_direct_calls(now, old)
    keys = _keys(old, now, axes, ignored)
    common = [key for key in keys if key != "host_names"]
    old, now = _with_lacking_axes_filled([base, new], [old, now], common)
    both = pd.concat([old.assign(is_new=False), now.assign(is_new=True)], ignore_index=True)
    both.loc[(both["wrong"].fillna(0) > 0) & (both["status"] == "ok"), "status"] = "wrong"
    # What really ran is what matches, but rows that never ran know only what was asked for.
    both["size"] = both["n"].fillna(both["size_bytes"]).fillna(both["requested_bytes"])
    both["curve"] = grouping.codes(both, keys)
    both["key"] = both.groupby(["curve", "size"], dropna=False).ngroup()
    both["common_curve"] = grouping.codes(both, common)
    both["common_key"] = both.groupby(["common_curve", "size"], dropna=False).ngroup()
    both["run_number"] = grouping.codes(both, [axis for axis in axes if axis not in keys])
    both = both[(both["size"].fillna(1) > 0) | both["status"].isin(FAILED)]
    return both[~both["is_new"]], both[both["is_new"]], keys


def _with_columns(table: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """Give a side the tags that only the other side has."""
    lacking = [axis for axis in axes if axis not in table]
    return table.assign(**{axis: pd.Series(None, table.index, "str") for axis in lacking})


def _without_trials(table: pd.DataFrame) -> pd.DataFrame:
    """Each run tries its own rules for a tuner file, so only the trials' failures count."""
    return table[table["tuner"].isna() | (table["status"] != "ok")]


def _without_implied_values(table: pd.DataFrame) -> pd.DataFrame:
    """Ignoring `executor` must also ignore the way of sharing a GPU that follows from it."""
    is_implied = table["sharing"].isin(find("sharing").implied)
    return table.assign(sharing=table["sharing"].mask(is_implied))


def _as_direct_calls(table: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """nccl-tests' rows say `library`. They stand against `nccl` where the other side has that."""
    direct = other["operation"][(other["strategy"] == "nccl") & (other["status"] != "unsupported")]
    renamed = (table["source"] == "nccl-tests") & table["operation"].isin(direct)
    if not renamed.any() or (other["source"] == "nccl-tests").any():
        return table
    return table.assign(strategy=table["strategy"].mask(renamed, "nccl"))


def _keys(base: pd.DataFrame, new: pd.DataFrame, axes: list[str], ignored: list[str]) -> list[str]:
    loose = {*PROVENANCE, *_OF_THE_MACHINE, *BY_SIZE, "alone", *ignored}
    base_sources, new_sources = (set(side["source"].dropna()) for side in (base, new))
    if base_sources != new_sources:
        loose.update(_NOT_IN_LOGS)
    elif base_sources and "busbench" not in base_sources:
        loose.add("library_env")  # a log shows its settings only with NCCL_DEBUG=INFO
    keys = [axis for axis in axes if axis not in loose]
    # One machine may stand against another, but several on one side are never pooled.
    for axis in (*_OF_THE_MACHINE, *_NOT_IN_LOGS, "trace"):
        if axis not in (*keys, *ignored) and _varies_at_a_point(axis, [base, new], keys):
            keys.append(axis)
    for axis in BY_SIZE:
        if axis not in ignored and _varies_at_a_point(axis, [base, new], [*keys, *SIZE_AXES]):
            keys.append(axis)
    return keys


def _varies_at_a_point(
    axis: str, sides: Sequence[pd.DataFrame], point: Sequence[str] = ("key",)
) -> bool:
    """Whether some side has rows that agree in the axes `point`, and differ in `axis`."""
    return any(
        grouping.varying(side, [axis])
        and grouping.count(side, [*point, axis]) > grouping.count(side, point)
        for side in sides
    )


def _with_lacking_axes_filled(
    sides: Sequence[Saved], tables: Sequence[pd.DataFrame], keys: list[str]
) -> list[pd.DataFrame]:
    """A row that was saved without a column stands for each value that the other side has in it."""
    lacking = [
        pd.DataFrame({key: side.lacks(key) for key in keys}, side.table.index).loc[table.index]
        for side, table in zip(sides, tables, strict=True)
    ]
    shared = [key for key in keys if not any(each[key].any() for each in lacking)]
    filled = []
    for table, lacks, other in zip(tables, lacking, reversed(tables), strict=True):
        parts = [table[:0]]
        for positions in grouping.groups(lacks, [key for key in keys if key not in shared]):
            missing = [key for key in keys if lacks[key].iloc[positions[0]]]
            rows = table.iloc[positions]
            parts.append(upgrade.rows_for_each_value(rows, missing, shared, other))
        filled.append(pd.concat(parts))
    return filled


def _is_newly_failing(old: pd.DataFrame, now: pd.DataFrame) -> "pd.Series[bool]":
    """Mark NEW's rows that are wrong, that fail more often than in BASE, or that no longer run.

    Nodes that BASE lacks are held against all of BASE's nodes.
    """

    def share(side: pd.DataFrame, statuses: Collection[str]) -> "pd.Series[float]":
        has_one = side["status"].isin(statuses).astype(float)
        on_its_nodes, on_any_nodes = (
            now[key].map(has_one.groupby(side[key]).mean()) for key in ("key", "common_key")
        )
        return on_its_nodes.fillna(on_any_nodes).fillna(0)

    status = now["status"]
    fails_more_often = status.isin(FAILED) & (share(now, FAILED) > share(old, FAILED))
    no_longer_runs = (
        (status == "unsupported") & (share(old, ["ok"]) > 0) & (share(now, ["ok"]) == 0)
    )
    return (status == "wrong") | fails_more_often | no_longer_runs


def _changed_methods(before: pd.DataFrame, after: pd.DataFrame) -> list[Change]:
    """Return what differs at points that match all the same.

    Either `auto` or the user launched in another way, or a traced job makes another number of
    calls or hides another part of them, which the time of one call does not show.
    """
    found = []
    for column in (*BY_SIZE, "occurrences"):
        old, new = (side.groupby("key")[column].first() for side in (before, after))
        both = pd.DataFrame({"old": old, "new": new}).loc[old.index.intersection(new.index)]
        distinct = both.astype(object).fillna(ABSENT).drop_duplicates().to_numpy()
        found += [Change(column, str(was), str(now)) for was, now in distinct if was != now]
    for column in ("job_exposed_s", "job_step_s"):
        traced_before, traced_after = before[column].mean(), after[column].mean()
        if abs(traced_after - traced_before) > _NOTICEABLE * traced_before:
            found.append(Change(column, format_time(traced_before), format_time(traced_after)))
    return found
