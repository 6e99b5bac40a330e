"""Match the points of two sets of runs, and list what else differs between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from runner.analysis import axes, verdicts
from runner.results.columns import AXES, FAILED
from runner.results.saved import Saved

DEFAULT_THRESHOLD = 0.1
_NOT_MATCHED = (*axes.PROVENANCE, "source", "hardware", "host_names")
_NOT_IN_LOGS = ("threads", "numa_node", "graph", "library_env")
_VOLATILE = ("command", "started", "resumed", "uuid", "path")


@dataclass(frozen=True)
class Comparison:
    points: pd.DataFrame  # NEW's rows, with base_s, new_s, ratio, ratio_low, ratio_high, verdict
    only_base: pd.DataFrame
    only_new: pd.DataFrame
    newly_failing: pd.DataFrame
    changes: list[tuple[str, str, str]]
    runs: tuple[int, int]
    keys: list[str]

    @property
    def columns(self) -> list[str]:
        """Of comparison.csv."""
        return [
            *self.keys,
            "size_bytes",
            "n",
            "base_s",
            "new_s",
            "ratio",
            "ratio_low",
            "ratio_high",
            "verdict",
        ]

    @property
    def regressed(self) -> bool:
        return bool((self.points["verdict"] == "slower").any()) or not self.newly_failing.empty


def compare(
    base: Saved, new: Saved, threshold: float = DEFAULT_THRESHOLD, ignore: Sequence[str] = ()
) -> Comparison:
    both = pd.concat(
        [base.table.assign(is_new=False), new.table.assign(is_new=True)], ignore_index=True
    )
    keys = _keys(base.table, new.table, ignore)
    # What really ran is what matches, but rows that never ran know only what was asked for.
    both["size"] = both["n"].fillna(both["size_bytes"]).fillna(both["requested_bytes"])
    both["key"] = axes.codes(both, [*keys, "size"])
    both = both[(both["size"].fillna(1) > 0) | both["status"].isin(FAILED)]
    old, now = both[~both["is_new"]], both[both["is_new"]]
    before, after = verdicts.side(axes.measured(old)), verdicts.side(axes.measured(now))
    matched = before.index.intersection(after.index)
    points = axes.measured(now).drop_duplicates("key").set_index("key").loc[matched]
    changes = _changes(base, new)
    same_host = not {"cpu", "versions.python"} & {change[0] for change in changes}
    sides = before.loc[matched], after.loc[matched]
    points = points.assign(
        **verdicts.judge(*sides, points, axes.codes(points, keys), threshold, same_host)
    )
    failing = now["status"].isin(FAILED) & ~now["key"].isin(old["key"][old["status"].isin(FAILED)])
    lost = (
        now["status"].eq("unsupported")
        & now["key"].isin(before.index)
        & ~now["key"].isin(after.index)
    )
    newly_failing = now[failing | lost]
    return Comparison(
        points.reset_index(drop=True),
        axes.measured(old[~old["key"].isin([*matched, *newly_failing["key"]])]).drop_duplicates(
            "key"
        ),
        axes.measured(now[~now["key"].isin(matched)]).drop_duplicates("key"),
        newly_failing.drop_duplicates("key"),
        changes,
        (
            int(before["runs"].max()) if len(before) else 0,
            int(after["runs"].max()) if len(after) else 0,
        ),
        keys,
    )


def _keys(base: pd.DataFrame, new: pd.DataFrame, ignore: Sequence[str]) -> list[str]:
    loose = {*_NOT_MATCHED, *ignore}
    if set(base["source"].dropna()) != set(new["source"].dropna()):
        loose |= {*_NOT_IN_LOGS}
    keys = [axis for axis in AXES if axis not in loose]
    # One machine may stand against another, but several on one side are never pooled.
    for axis in ("source", "hardware", "host_names", *_NOT_IN_LOGS):
        if axis not in (*keys, *ignore) and any(
            axes.telling(side, [axis], keys) for side in (base, new)
        ):
            keys.append(axis)
    return keys


def _changes(base: Saved, new: Saved) -> list[tuple[str, str, str]]:
    """(what, before, after) for everything in the environments that differs."""
    sides = []
    for saved in (base, new):
        facts: dict[str, dict[str, None]] = {}
        for environment in saved.environments.values():
            for name, value in flatten(environment):
                facts.setdefault(name, {})[value] = None
        facts["hardware"] = dict.fromkeys(saved.table["hardware"].dropna())
        sides.append({name: " / ".join(sorted(values)) for name, values in facts.items()})
    return [
        (name, sides[0].get(name, "(none)"), sides[1].get(name, "(none)"))
        for name in sides[0] | sides[1]
        if sides[0].get(name) != sides[1].get(name) and not set(name.split(".")) & set(_VOLATILE)
    ]


def flatten(node: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested JSON as dotted names and texts."""
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        for name, value in node.items():
            yield from flatten(value, f"{prefix}.{name}" if prefix else str(name))
    elif node not in (None, []):
        yield prefix, ", ".join(map(str, node)) if isinstance(node, list) else str(node)
