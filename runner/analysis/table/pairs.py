"""Rows that measure a pair: two GPUs, or two nodes."""

from collections.abc import Iterator

import pandas as pd

from runner.analysis.diagnosis.cohorts import SLOW
from runner.analysis.diagnosis.result import listed
from runner.analysis.table import grouping
from runner.model.axes import PROVENANCE, SIZE_AXES


def of_devices(table: pd.DataFrame) -> pd.DataFrame:
    """Copies between two ranks, with the columns `a` (source) and `b`. Contended ones aside.

    A total of both directions stands for its pair where a log gives neither by itself.
    """
    uncontended = table["variant"].fillna("alone").str.match("alone|bidirectional")
    rows = table[(table["operation"] == "device_to_device") & uncontended]
    plain = rows["src"].str.fullmatch(r"\d{1,6}") & rows["dst"].str.fullmatch(r"\d{1,6}")
    has_directions = plain.groupby(grouping.codes(rows, alike(rows, hosts=False))).transform("any")
    both = rows["src"].str.extract(r"^(\d{1,6})\+(\d{1,6})$")
    rows = rows.assign(a=both[0].fillna(rows["src"]), b=both[1].fillna(rows["dst"]))
    return rows[(plain | (both[0].notna() & ~has_directions)) & (rows["a"] != rows["b"])]


def of_hosts(table: pd.DataFrame) -> pd.DataFrame:
    """Collectives over exactly two nodes, with the columns `a` and `b`."""
    rows = table[table["host_names"].str.fullmatch(r"\S+ \S+") & table["src"].isna()]
    ends = [sorted(names.split()) for names in rows["host_names"]]
    rows = rows.assign(a=[end[0] for end in ends], b=[end[1] for end in ends])
    return rows[rows["a"] != rows["b"]]


def after_retests(table: pd.DataFrame, level: bool = False) -> pd.DataFrame:
    """A pair that was measured again alone counts with that row only.

    With `level` it counts as no faster than healthy pairs were beside each other, since those
    were not given the network to themselves.
    """
    if not (alone := table["alone"].fillna(False).astype(bool)).any():
        return table
    replaced = _times_alone(table).notna() & ~alone & (table["status"] == "ok")
    if level:
        kind = grouping.codes(table, [*(a for a in alike(table, True) if a != "alone"), *SIZE_AXES])
        usual = table["time_s"].where(~alone).groupby(kind).transform("quantile", 0.25)
        table = table.assign(time_s=table["time_s"].mask(alone & (table["time_s"] < usual), usual))
    return table.assign(alone=table["alone"].mask(alone))[~replaced]


def retest_notes(table: pd.DataFrame) -> Iterator[str]:
    if not table["alone"].fillna(False).any():
        return
    large = table["requested_bytes"].fillna(0)
    large = large == large.groupby(grouping.codes(table, grouping.of(table))).transform("max")
    rows = table[large & (_times_alone(table) / table["time_s"] < SLOW)]
    if names := [text.replace(" ", " - ") for text in rows["host_names"].dropna().unique()]:
        yield (
            "Faster alone than beside other pairs, as if they share a switch or an uplink with "
            f"those, and judged by the rate alone: {listed(names)}."
        )


def _times_alone(table: pd.DataFrame) -> "pd.Series[float]":
    """For each row, its point's time when it was measured again alone."""
    points = grouping.codes(
        table, [*(axis for axis in grouping.of(table) if axis != "alone"), *SIZE_AXES]
    )
    return table["time_s"].where(table["alone"].fillna(False)).groupby(points).transform("min")


def alike(table: pd.DataFrame, hosts: bool) -> list[str]:
    """The axes in which pairs must agree to be compared, apart from the size."""
    loose = ["host_names", "group_index", *PROVENANCE] if hosts else ["src", "dst", "numa_node"]
    loose += incidental(table)
    return [axis for axis in grouping.of(table) if axis not in loose]


def incidental(table: pd.DataFrame) -> list[str]:
    """What logs say of their library keeps runs apart only where the same hosts ran with several.

    Otherwise it is a trait of those hosts, and may be why they are slow.
    """
    library = ["library_version", "library_env"]
    if (table["source"] == "busbench").any() or not grouping.varying(table, library):
        return []
    given = [axis for axis in grouping.of(table) if axis not in (*PROVENANCE, *library)]
    return [
        axis
        for axis in library
        if not grouping.distinguishing(grouping.measured(table), [axis], given)
    ]


def natural(name: str) -> tuple[int, str]:
    """A sort key that puts 2 before 10."""
    return len(name), name
