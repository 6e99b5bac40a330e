"""Reduce rows to readings: one rate for each node and test, in each run and each of its passes.

A *test* is a curve's largest size, whichever nodes, GPUs or library version ran it. A reading's
*place* is a node, or the names of several nodes that ran only with each other.
"""

from collections import defaultdict
from typing import Any

import pandas as pd

from runner.analysis.table import grouping, pairs, row_kinds
from runner.model import families
from runner.model.axes import AXES, BY_SIZE, ENDS, LOCATION, PROVENANCE, find
from runner.model.columns import TRACED
from runner.results.digest import Rates
from runner.results.saved import NODES, to_rows

# The columns that `runs.dated_rows` adds.
TIME = "history:time"
RUN = "history:run"

_LEAST_BYTES = 1 << 20  # smaller sizes measure latency
_OF_THE_MACHINE = (*LOCATION, *ENDS, "numa_node", "threads", "library_version")
_LOOSE = {*_OF_THE_MACHINE, *PROVENANCE, *BY_SIZE, "alone"}
_CURVE_AXES = [axis for axis in AXES if axis not in _LOOSE]
_TEST_AXES = [*_CURVE_AXES, "requested_bytes"]
_KEYS = ["run", "test", "place", "repeat"]

TestAxes = dict[str, Any]


def readings_of(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[TestAxes]]:
    """Return the readings, and the axes of each test by its number.

    The columns are `run`, `test`, `place`, `repeat`, `gb_s` and `time`. Within a node the slowest
    path counts. Of a node's pairs the fastest counts, since a slow partner is not its fault.
    """
    rows = _at_the_largest_size(rows)
    tests = grouping.codes(rows, _TEST_AXES)
    moved = rows["size_bytes"].astype(float) / rows["time_s"] / 1e9
    paths = pd.DataFrame(
        {
            "run": rows[RUN],
            "test": tests,
            "place": rows[NODES].fillna(""),
            "repeat": rows["repeat"],
            "gb_s": rows["busbw_gb_s"].where(rows["busbw_gb_s"] > 0, moved),
            "time": rows[TIME],
        }
    )
    by_place = paths.groupby(_KEYS, as_index=False, sort=False).min()
    firsts = to_rows(rows[_TEST_AXES].iloc[grouping.first_rows(tests)])
    return _with_pairs_by_node(by_place), list(map(_naming_a_test, firsts))


def _naming_a_test(row: dict[str, Any]) -> TestAxes:
    """Leave out the values that follow from others, which the digests of older runs lack."""
    return {axis: value for axis, value in row.items() if value not in (None, *find(axis).implied)}


def _at_the_largest_size(rows: pd.DataFrame) -> pd.DataFrame:
    is_a_rate = (
        (rows["requested_bytes"].fillna(0) >= _LEAST_BYTES)
        & (rows["size_bytes"].fillna(0) > 0)
        & ~rows["operation_family"].isin([families.LATENCY, families.OFFLOAD])
        & (rows["source"] != TRACED)
        & rows["tuner"].isna()
        & (rows["straggler_delay_s"].fillna(0) == 0)
    )
    rows = row_kinds.measured(rows[is_a_rate])
    if pairs.is_retest(rows).any():  # a retest replaces a row of its own run
        rows = pairs.after_retests(
            rows.assign(run=rows["run"].fillna("") + rows[RUN].astype("str"))
        )
    sizes = rows["requested_bytes"]
    curves = grouping.codes(rows, [RUN, *_CURVE_AXES])
    return rows[sizes == sizes.groupby(curves).transform("max")]


def _with_pairs_by_node(readings: pd.DataFrame) -> pd.DataFrame:
    """Give the readings of pairs to their ends, where an end had several partners."""
    is_pair = readings["place"].str.count(" ") == 1
    if not is_pair.any():
        return readings
    of_pairs = readings[is_pair]
    ends = of_pairs.assign(end=of_pairs["place"].str.split(" ")).explode("end")
    partners = ends.groupby(["run", "test", "end"])["place"].transform("nunique")
    ends["place"] = ends["place"].where(partners == 1, ends["end"])
    best = ends.groupby(_KEYS, as_index=False).agg({"gb_s": "max", "time": "min"})
    return pd.concat([readings[~is_pair], best], ignore_index=True)


def rates_by_run(rows: pd.DataFrame) -> dict[Any, list[Rates]]:
    """Return each run's tests by the run's number. A place's rate is the median of its passes."""
    readings, axes = readings_of(rows)
    medians = readings.groupby(["run", "test", "place"])["gb_s"].median().reset_index()
    places, rates = medians["place"].to_numpy(object), medians["gb_s"].to_numpy(float)
    found = defaultdict(list)
    for positions in grouping.groups(medians, ["run", "test"]):
        run, test = (medians[name].iloc[positions[0]] for name in ("run", "test"))
        rounded = [float(f"{rate:.5g}") for rate in rates[positions]]
        found[run].append(Rates(axes[test], dict(zip(places[positions], rounded, strict=True))))
    return found
