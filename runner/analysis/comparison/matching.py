"""Match the points of two sets of runs, and judge them."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from runner.analysis.comparison import environment_diff, significance
from runner.analysis.comparison.significance import Rules
from runner.analysis.table import grouping
from runner.model.axes import BY_SIZE, PROVENANCE, SIZE_AXES, tags
from runner.model.columns import FAILED
from runner.model.errors import choose
from runner.results.reading import completed
from runner.results.saved import Saved

_OF_THE_MACHINE = ("source", "hardware", "host_names", "library_version")
_NOT_IN_LOGS = ("threads", "numa_node", "graph", "library_env")
_RESULT_COLUMNS = """
    size_bytes n base_s new_s ratio ratio_low ratio_high verdict reason base_runs new_runs run_noise
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Comparison:
    points: pd.DataFrame  # NEW's rows, with the columns of `verdicts.judge`
    only_base: pd.DataFrame
    only_new: pd.DataFrame
    newly_failing: pd.DataFrame
    still_failing: pd.DataFrame
    unfinished: list[str]  # NEW's runs
    changes: list[tuple[str, str, str]]
    keys: list[str]
    pooled: list[str]  # ignored axes whose values on one side count as runs of one point
    rules: Rules

    @property
    def columns(self) -> list[str]:
        """Of comparison.csv."""
        return [*self.keys, *_RESULT_COLUMNS]

    @property
    def regressed(self) -> bool:
        return bool(
            self.points.empty
            or (self.points["verdict"] == "slower").any()
            or len(self.newly_failing)
            or self.unfinished
            or (self.rules.strict and len(self.only_base))
        )

    def axes_in_the_way(self) -> tuple[list[str], int]:
        """If under half the points match: the fewest axes to ignore, and how many more then do."""
        base, new = self.only_base, self.only_new
        if len(self.points) >= min(len(base), len(new)):
            return [], 0
        both = pd.concat([base, new], ignore_index=True)

        def matches(ignored: Sequence[str]) -> int:
            key = pd.Series(
                grouping.codes(both, [*(k for k in self.keys if k not in ignored), "size"])
            )
            return int(key[len(base) :].isin(key[: len(base)]).sum())

        ignored = grouping.varying(both, self.keys)
        while ignored:  # take back the axis that costs the fewest matches, while any are left
            fewer = max(([a for a in ignored if a != axis] for axis in ignored), key=matches)
            if not matches(fewer):
                break
            ignored = fewer
        return (ignored, count) if (count := matches(ignored)) else ([], 0)


def compare(base: Saved, new: Saved, rules: Rules, ignore: Sequence[str] = ()) -> Comparison:
    known = grouping.of(pd.concat([base.table[:0], new.table[:0]]))
    aliases = (
        {"gpus": "ranks"}
        | {f"tags.{tag[4:]}": tag for tag in tags(known)}
        | {tag[4:]: tag for tag in tags(known)}
    )
    ignore = [choose("column", name, known, aliases) for name in ignore]
    ignore += ["strategy_params"] * ("strategy" in ignore)
    tables = [
        completed(side.table.reindex(columns=list(dict.fromkeys([*side.table, *known]))))
        for side in (base, new)
    ]
    if "strategy" not in ignore:
        tables = [_as_direct_calls(*pair) for pair in (tables, tables[::-1])]
    keys = _keys(tables[0], tables[1], known, ignore)
    tables = _filled_in((base, new), tables, keys)
    both = pd.concat(
        [tables[0].assign(is_new=False), tables[1].assign(is_new=True)], ignore_index=True
    )
    both.loc[(both["wrong"].fillna(0) > 0) & (both["status"] == "ok"), "status"] = "wrong"
    # What really ran is what matches, but rows that never ran know only what was asked for.
    both["size"] = both["n"].fillna(both["size_bytes"]).fillna(both["requested_bytes"])
    both["curve"] = grouping.codes(both, keys)
    both["key"] = both.groupby(["curve", "size"], dropna=False).ngroup()
    both["run_number"] = grouping.codes(both, [axis for axis in known if axis not in keys])
    both = both[(both["size"].fillna(1) > 0) | both["status"].isin(FAILED)]
    old, now = both[~both["is_new"]], both[both["is_new"]]
    before, after = grouping.measured(old), grouping.measured(now)
    matched = after["key"].isin(before["key"])
    points = after[matched].drop_duplicates("key").set_index("key").sort_index()
    changed = _other_methods(before, after) + environment_diff.between(base, new)
    same_host = not {"cpu", "versions.python"} & {change[0] for change in changed}
    points = points.assign(**significance.judge(before, after, points, rules, same_host))
    newly_failing = now[_newly_failing(old, now)].drop_duplicates("key")
    failing = now[now["status"].isin(FAILED) & ~now["key"].isin(newly_failing["key"])]
    missing = ~before["key"].isin(pd.concat([after["key"], newly_failing["key"]]))
    return Comparison(
        points=points.reset_index(drop=True),
        only_base=before[missing].drop_duplicates("key"),
        only_new=after[~matched].drop_duplicates("key"),
        newly_failing=newly_failing,
        still_failing=failing.drop_duplicates("key"),
        unfinished=new.unfinished(),
        changes=changed,
        keys=keys,
        pooled=[
            axis
            for axis in ignore
            if any(
                grouping.count(side, [axis, "key"]) > side["key"].nunique()
                for side in (before, after)
            )
        ],
        rules=rules,
    )


def _as_direct_calls(table: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """nccl-tests' rows say `library`. They stand against `nccl` where the other side has that."""
    direct = other["operation"][(other["strategy"] == "nccl") & (other["status"] != "unsupported")]
    renamed = (table["source"] == "nccl-tests") & table["operation"].isin(direct)
    if not renamed.any() or (other["source"] == "nccl-tests").any():
        return table
    return table.assign(strategy=table["strategy"].astype(object).mask(renamed, "nccl"))


def _newly_failing(old: pd.DataFrame, now: pd.DataFrame) -> "pd.Series[bool]":
    """Rows that are wrong, that fail more often than in BASE, or that can no longer run."""
    before, after = (
        now["key"].map(side["status"].isin(FAILED).groupby(side["key"]).mean()).fillna(0)
        for side in (old, now)
    )
    ran, runs = (now["key"].isin(grouping.measured(side)["key"]) for side in (old, now))
    status = now["status"]
    return (
        (status == "wrong")
        | (status.isin(FAILED) & (after > before))
        | ((status == "unsupported") & ran & ~runs)
    )


def _keys(
    base: pd.DataFrame, new: pd.DataFrame, known: list[str], ignore: Sequence[str]
) -> list[str]:
    loose = {*PROVENANCE, *_OF_THE_MACHINE, *ignore}
    loose |= {*BY_SIZE}
    sources = [set(side["source"].dropna()) for side in (base, new)]
    if sources[0] != sources[1]:
        loose |= {*_NOT_IN_LOGS}
    elif sources[0] and "busbench" not in sources[0]:
        loose.add("library_env")  # a log shows its settings only with NCCL_DEBUG=INFO
    keys = [axis for axis in known if axis not in loose]
    # One machine may stand against another, but several on one side are never pooled.
    for axis in (*_OF_THE_MACHINE, *_NOT_IN_LOGS, "trace"):
        if axis not in (*keys, *ignore) and any(
            grouping.distinguishing(side, [axis], keys) for side in (base, new)
        ):
            keys.append(axis)
    for axis in (axis for axis in BY_SIZE if axis not in ignore):
        point = [*keys, *SIZE_AXES]
        if any(
            grouping.count(side, [*point, axis]) > grouping.count(side, point)
            for side in (base, new)
        ):
            keys.append(axis)
    return keys


def _other_methods(before: pd.DataFrame, after: pd.DataFrame) -> list[tuple[str, str, str]]:
    """Where points match although `auto`, or the user, took another way on each side.

    Also where a traced job makes another number of calls, which a call's time does not show.
    """
    found = []
    for axis in (*BY_SIZE, "occurrences"):
        old, new = (side.groupby("key")[axis].first() for side in (before, after))
        pairs = pd.DataFrame({"old": old, "new": new}).loc[old.index.intersection(new.index)]
        texts = pairs.astype(object).fillna("(none)").drop_duplicates().to_numpy()
        found += [(axis, str(was), str(now)) for was, now in texts if was != now]
    return found


def _filled_in(
    sides: Sequence[Saved], tables: Sequence[pd.DataFrame], keys: list[str]
) -> list[pd.DataFrame]:
    """A row that was saved without a column stands for each value that the other side has in it."""
    lacking = [pd.DataFrame({key: side.lacks(key) for key in keys}) for side in sides]
    shared = [key for key in keys if not any(each[key].any() for each in lacking)]
    result = []
    for table, lacks, other in zip(tables, lacking, tables[::-1], strict=True):
        parts = [table[:0]]
        for positions in grouping.groups(lacks, keys):
            missing, rows = (
                [key for key in keys if lacks[key].iloc[positions[0]]],
                table.iloc[positions],
            )
            values = other[[*shared, *missing]].drop_duplicates()
            parts.append(
                rows.drop(columns=missing).merge(values, "left", shared)
                if missing and shared
                else rows
            )
        result.append(pd.concat(parts))
    return result
