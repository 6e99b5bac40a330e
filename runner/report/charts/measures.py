"""The rows of a chart: filtered, each with its value `y` and the spread `low` to `high`."""

import pandas as pd

from runner.analysis.table import grouping, selection
from runner.model.axes import METHOD, OWN, PROVENANCE, SIZE_AXES
from runner.model.errors import UsageError, brief
from runner.model.figure.spec import FigureSpec
from runner.model.units import format_size
from runner.report.plotting.labels import no_effect

RATIOS = ("speedup", "ratio")
_MOST_LISTED = 12
UNSPREAD = ("time_min_s", "time_p99_s", "time_max_s", "hidden_share")
_TITLES = {  # in a title, and on an axis
    "time_s": ("time per call", "Time per call"),
    "time_min_s": ("best time per call", "Best time per call"),
    "time_p99_s": ("99th percentile of the time", "Time per call, 99th percentile"),
    "time_max_s": ("worst time per call", "Worst time per call"),
    "algbw_gb_s": ("bandwidth", "Bandwidth (GB/s)"),
    "busbw_gb_s": ("bus bandwidth", "Bus bandwidth (GB/s)"),
    "gflop_s": ("arithmetic rate", "GFLOP/s"),
    "link_share": ("share of the link's rate", "Share of the link's nominal rate"),
    "hidden_share": ("share hidden by computation", "Share of the time that is hidden"),
    "ratio": ("new / base time", "Time ratio (above 1 is slower)"),
    "speedup": ("speed-up", "Speed-up"),
}
_PROCESSES = {
    "local": "one process",
    "mapped": "a process per rank",
    "distributed": "a process per rank",
}


def titles(y: str) -> tuple[str, str]:
    return _TITLES.get(y) or (y.removeprefix(OWN), y.removeprefix(OWN))


def axes_of(rows: pd.DataFrame, y: str | None = None) -> list[str]:
    """With those of the user's own columns that the figure names, apart from the one it shows."""
    own = [name for name in map(str, rows) if name.startswith(OWN) and name != y]
    return [*own, *grouping.of(rows)]


def filtered(rows: pd.DataFrame, spec: FigureSpec, name: str) -> pd.DataFrame:
    kept = rows[selection.matching(rows, spec.filter)]
    if kept.empty and len(rows):
        raise UsageError(f"figure {name}: no measured row passes the filter{_why_none(rows, spec)}")
    for value in selection.unmatched_values(kept, spec.filter) if len(kept) else ():
        no_effect(name, f"no measured row has {value} and passes the rest of the filter")
    return kept


def _why_none(rows: pd.DataFrame, spec: FigureSpec) -> str:
    """What the rows have in the first column of the filter that leaves none."""
    for column, values in spec.filter.items():
        if not (among := selection.among(rows, column, values)).any():
            present = rows[column].dropna().drop_duplicates().sort_values()
            text = format_size if column.endswith("_bytes") else brief
            texts = [text(value) for value in present[:_MOST_LISTED]]
            more = f" and {len(present) - len(texts):,} more" * (len(present) > len(texts))
            found = f"has {', '.join(texts)}{more}" if texts else "is empty"
            return f": {column.removeprefix(OWN)} {found}"
        rows = rows[among]
    return ""


def with_values(rows: pd.DataFrame, y: str) -> pd.DataFrame:
    values = rows[y].astype(float)
    if y == "ratio":
        return rows.assign(y=values, low=rows["ratio_low"], high=rows["ratio_high"])
    if y.startswith(OWN) or y in UNSPREAD:  # the samples' quartiles say nothing of these
        return rows.assign(y=values, low=values, high=values)
    quick, slow = ((rows[name] / rows["time_s"]).fillna(1) for name in ("time_p25_s", "time_p75_s"))
    if y == "time_s":
        return rows.assign(y=values, low=values * quick, high=values * slow)
    return rows.assign(y=values, low=values / slow, high=values / quick)


def baseline_name(spec: FigureSpec) -> str:
    return grouping.label({column: values[0] for column, values in spec.baseline.items()})


def with_speedups(rows: pd.DataFrame, spec: FigureSpec) -> tuple[pd.DataFrame, str | None]:
    """From rows with values. Also returns how their set-ups differ from their baselines'."""
    base = rows[selection.matching(rows, spec.baseline)]
    if base.empty:
        wanted = ", ".join(f"{column}={values[0]}" for column, values in spec.baseline.items())
        raise UsageError(f"no measured row is the baseline {wanted}")
    if several := grouping.varying(base, [c for c in spec.baseline if c != "size_bytes"]):
        raise UsageError(f"the baseline has several values of {several[0]}; name one")
    # Divide by the baseline of the same job. If it ran by several methods, take the row's own.
    follows = (*METHOD, "placement", "hardware", "host_names")
    loose = [
        *spec.baseline,
        *(["requested_bytes"] if "size_bytes" in spec.baseline else []),
        *PROVENANCE,
        *(follows if {*spec.baseline} & {"variant", "run", "source"} else METHOD),
        *(["hosts", "host_names"] if {*spec.baseline} & {"ranks", "hosts"} else []),
        *(["ranks"] if "hosts" in spec.baseline else []),
    ]
    keys = [axis for axis in (*axes_of(rows, spec.y), *SIZE_AXES) if axis not in loose]
    apart = [axis for axis in loose if axis != "repeat" or axis in spec.columns]
    keys += grouping.distinguishing(base, apart, given=keys)
    rows = rows.assign(match=grouping.codes(rows, keys))
    base = rows.loc[base.index]
    rows = rows[rows["match"].isin(base["match"])]
    y, low, high = (rows[name] for name in ("y", "low", "high"))
    if spec.y.startswith("time"):
        time = rows["match"].map(base.groupby("match")["y"].median())
        rows = rows.assign(y=time / y, low=time / high, high=time / low)
    else:
        value = rows["match"].map(base.groupby("match")["y"].median().replace(0, float("nan")))
        rows = rows.assign(y=y / value, low=low / value, high=high / value)
    return rows[rows["y"] > 0], _unlike(rows, base, spec)


def _unlike(rows: pd.DataFrame, base: pd.DataFrame, spec: FigureSpec) -> str | None:
    def set_ups(part: pd.DataFrame) -> pd.DataFrame:
        processes = part["executor"].map(_PROCESSES)
        placement = "placement " + part["placement"].astype("str")
        found = part[["hardware", "source"]].assign(processes=processes, placement=placement)
        return found[[name for name in found if name not in spec.baseline]]

    own = set_ups(rows)
    theirs = set_ups(base).groupby(base["match"]).first().loc[rows["match"]].set_axis(own.index)
    differences = []
    for name in own:
        pairs = pd.concat([own[name], theirs[name]], axis=1).dropna().drop_duplicates()
        differences += [
            f"{brief(mine, 40)} against {brief(other, 40)}"
            for mine, other in pairs.to_numpy(object)
            if mine != other
        ]
    return f"Unlike set-ups: {'; '.join(differences[:3])}" if differences else None
