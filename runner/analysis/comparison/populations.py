"""Compare the nodes that only NEW has with BASE's nodes, as populations.

A *member* is whatever `host_names` names: a node, a pair, or all nodes of a larger group. Members
that both sides have are matched by name. The others in NEW are the *newcomers*, and stand against
all of BASE's members, since the few that NEW lacks may be untypical, or there may be none.

The rows have these numbers:

    key, curve                  the point and the curve of one member
    common_key, common_curve    the same point and curve on any member
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from runner.analysis.comparison.criteria import Criteria
from runner.analysis.table import grouping, nodes
from runner.analysis.table.scatter import SLOW
from runner.results.saved import NODES

POOL = "only-in-NEW"  # the `host_names` of a point that stands for several newcomers


class Sides(NamedTuple):
    """Measured rows that match by `key`."""

    base: pd.DataFrame
    new: pd.DataFrame


class Populations(NamedTuple):
    """In both sets of rows, NEW's have `base_members` and `new_members`, the populations' sizes."""

    singly: Sides  # a newcomer's runs, against those of BASE's median member
    pooled: Sides  # each member counts as one run
    newcomers: pd.DataFrame  # the rows of NEW that these stand for
    replaced: pd.DataFrame  # BASE's rows at the points where NEW has as many members as BASE


def populations(before: pd.DataFrame, after: pd.DataFrame, criteria: Criteria) -> Populations:
    """Return what is to be compared besides the points that match by name.

    A pool would hide one slow newcomer, so one that stands out is also compared by itself.
    """
    newcomers = after[~after["key"].isin(before["key"])]
    population = before[before["common_key"].isin(newcomers["common_key"])]
    if len(population):
        known = _known_slow_nodes(population, after)
        population, newcomers = _without(known, population), _without(known, newcomers)
    newcomers = newcomers[newcomers["common_key"].isin(population["common_key"])]
    population = population[population["common_key"].isin(newcomers["common_key"])]
    if newcomers.empty:
        nothing = Sides(population, newcomers)
        return Populations(nothing, nothing, newcomers, population)

    common_curve = newcomers["common_curve"]
    newcomers = newcomers.assign(
        base_members=common_curve.map(population.groupby("common_curve")["curve"].nunique()),
        new_members=newcomers["curve"].groupby(common_curve).transform("nunique"),
    )
    is_alone = newcomers["new_members"] == 1
    is_one_against_one = is_alone & (newcomers["base_members"] == 1)
    goes_singly = is_one_against_one | _stands_out(newcomers, population, criteria)
    base_count, new_count = (
        before["common_key"].map(side.groupby("common_key")["key"].nunique())
        for side in (before, after)
    )
    return Populations(
        singly=_against_the_median_member(newcomers[goes_singly], population),
        pooled=_members_as_runs(newcomers[~(goes_singly & is_alone)], population),
        newcomers=newcomers,
        replaced=before[new_count >= base_count],
    )


def _nodes_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each node of each member at each point."""
    members = rows.drop_duplicates("key")[["key", "common_key", "host_names"]]
    return members.assign(node=members["host_names"].map(nodes.split)).explode("node").dropna()


def _known_slow_nodes(population: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Return the `common_key` and `node` of the nodes that were slow in BASE and are still in NEW.

    Such a node slows every pair that it is in, and that is no fault of a new partner.
    """
    members = _nodes_of(population)
    members["time_s"] = members["key"].map(population.groupby("key")["time_s"].median())
    best = members.groupby(["common_key", "node"], as_index=False)[["time_s"]].min()
    is_slow = best.groupby("common_key")["time_s"].transform("median") / best["time_s"] < SLOW
    in_new = _nodes_of(after)[["common_key", "node"]].drop_duplicates()
    return best[is_slow][["common_key", "node"]].merge(in_new)


def _without(known: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    if known.empty:
        return rows
    return rows[~rows["key"].isin(_nodes_of(rows).merge(known)["key"])]


def _stands_out(
    newcomers: pd.DataFrame, population: pd.DataFrame, criteria: Criteria
) -> "pd.Series[bool]":
    """Mark the curves that at some size are slow for BASE, and beyond even its slowest member.

    A newcomer's time is its mean here, so that one with some very slow runs stands out too.
    """
    members = population.groupby(["common_key", "key"])["time_s"].median().groupby("common_key")
    least = np.maximum(members.median() / SLOW, members.max() * (1 + criteria.threshold))
    mean = newcomers.groupby("key")["time_s"].transform("mean")
    is_beyond = mean > newcomers["common_key"].map(pd.Series(least))
    return is_beyond.groupby(newcomers["curve"]).transform("any")


def _against_the_median_member(newcomers: pd.DataFrame, population: pd.DataFrame) -> Sides:
    times = population.groupby(["common_key", "key"], as_index=False)[["time_s"]].median()
    by_point = times.groupby("common_key")["time_s"]
    is_median = by_point.rank("first") == (by_point.transform("size") + 1) // 2
    typical = population[population["key"].isin(times["key"][is_median])]
    keys = newcomers[["common_key", "key", "curve"]].drop_duplicates()
    base = typical.drop(columns=["key", "curve"]).merge(keys, on="common_key")
    return Sides(base, newcomers)


def _members_as_runs(newcomers: pd.DataFrame, population: pd.DataFrame) -> Sides:
    """Make each member's median run a run of one point, whose noise then includes the members'."""

    def median_runs(rows: pd.DataFrame) -> pd.DataFrame:
        medians = rows.groupby("key")[["time_s", "time_p25_s", "time_p75_s", "control_s"]].median()
        members = rows.drop(columns=medians.columns).drop_duplicates("key").join(medians, "key")
        return members.assign(
            run_number=members["curve"], key=members["common_key"], curve=members["common_curve"]
        )

    new = median_runs(newcomers)
    for positions in grouping.groups(new, ["curve"]):
        if new["new_members"].iloc[positions[0]] > 1:
            rows = new.index[positions]
            new.loc[rows, NODES] = " ".join(nodes.names(new.loc[rows]))
            new.loc[rows, "host_names"] = POOL
    return Sides(median_runs(population[population["common_key"].isin(new["key"])]), new)
