"""Match the points of two sets of runs and judge each: faster, slower, same or inconclusive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis import axes
from runner.results.columns import AXES, FAILED
from runner.results.saved import Saved

DEFAULT_THRESHOLD = 0.1
VERDICTS = ("slower", "faster", "inconclusive", "same")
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
    before, after = _side(axes.measured(old)), _side(axes.measured(now))
    matched = before.index.intersection(after.index)
    points = axes.measured(now).drop_duplicates("key").set_index("key").loc[matched]
    points = points.assign(**_judge(before.loc[matched], after.loc[matched], threshold))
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
        _changes(base, new),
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


def _side(rows: pd.DataFrame) -> pd.DataFrame:
    """For each point, in logarithms: the middle run's time, and how samples and runs scatter."""
    times = np.log(rows["time_s"])
    within = np.log(rows["time_p75_s"] / rows["time_p25_s"]).fillna(0).clip(0, 10)
    grouped = pd.DataFrame({"time": times, "within": within}).groupby(rows["key"])
    return pd.DataFrame(
        {
            "time": grouped["time"].median(),
            "least": grouped["time"].min(),
            "most": grouped["time"].max(),
            "within": grouped["within"].median(),
            "runs": grouped.size(),
        }
    )


def _judge(base: pd.DataFrame, new: pd.DataFrame, threshold: float) -> dict[str, Any]:
    change, limit = new["time"] - base["time"], np.log1p(threshold)
    noise = _noise(base, new)
    verdict = np.select(
        [
            (change > limit) & (change > noise),
            (change < -limit) & (change < -noise),
            (change.abs() <= limit) & (noise <= 2 * limit),
        ],
        ["slower", "faster", "same"],
        "inconclusive",
    )
    return {
        "base_s": np.exp(base["time"]),
        "new_s": np.exp(new["time"]),
        "ratio": np.exp(change),
        "ratio_low": np.exp(change - noise),
        "ratio_high": np.exp(change + noise),
        "verdict": verdict,
    }


def _noise(base: pd.DataFrame, new: pd.DataFrame) -> "pd.Series[float]":
    return np.hypot(base["within"], new["within"])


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
