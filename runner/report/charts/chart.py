"""Lines or bars of any measure against any axis: which rows share a line, and which a panel."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from runner.analysis.detectors import caveats
from runner.analysis.table import grouping
from runner.model.axes import OWN, SIZE_AXES, find, tags
from runner.model.collectives import COLLECTIVES
from runner.model.errors import UsageError
from runner.model.figure.spec import FigureSpec
from runner.report.charts import bands, measures, scales
from runner.report.charts.bars import Bars
from runner.report.charts.lines import IDEAL, WITH_IDEAL, Lines
from runner.report.charts.user_columns import with_own_columns
from runner.report.plotting import layout, palette
from runner.report.plotting.labels import Naming, no_effect, refuse_keys
from runner.report.plotting.sheet import MOST_PANELS, Sheet
from runner.report.plotting.style import Drawing

_MOST_SERIES, _MOST_BARS = 10, 32
_MOST_SIZES = 5  # as the series of a figure over something else
_SCALES = ("ranks", "hosts")
_FOLLOW_THE_SCALE = ("host_names", "group_index", "threads", *_SCALES, "run")
_PER_HOST = f"{OWN}ranks_per_host"  # stays the same along a line against hosts


def draw(table: pd.DataFrame, spec: FigureSpec, name: str) -> Drawing:
    """One figure, which is never split."""
    return layout.drawing(sheet(table, spec, name), spec)


def sheet(table: pd.DataFrame, spec: FigureSpec, name: str) -> Sheet:
    """From measured rows. Axes that `spec` does not place go to the series, or else the facets."""
    return _Chart(table, spec, spec.name or name).sheet()


class _Chart:
    def __init__(self, table: pd.DataFrame, spec: FigureSpec, name: str) -> None:
        self._spec, self._name, self._naming = spec, name, Naming(spec, name)
        self._left_out: list[str] = []
        rows = measures.filtered(with_own_columns(table, spec, name), spec, name)
        self._x = x = spec.x or ("n" if rows["n"].notna().all() and len(rows) else "size_bytes")
        self._y = "speedup" if spec.baseline else spec.y
        self._sized = x in ("size_bytes", *SIZE_AXES)
        self._placed = {x, *spec.series, *spec.facets, *spec.baseline}
        rows = measures.with_values(rows, spec.y)
        rows, self._warning = rows[rows["y"].notna()], None
        if spec.baseline and len(rows):
            rows, self._warning = measures.with_speedups(rows, spec)
        if find(x).title:
            rows = rows[rows[x].notna() if find(x).linear else rows[x].fillna(0) > 0]
        rows = rows.dropna(subset=[x] if x.startswith(OWN) else [])
        if rows.empty:
            raise UsageError(
                f"figure {name}: no measured row has {spec.y.removeprefix(OWN)} and "
                f"{x.removeprefix(OWN)} and passes the filter"
            )
        is_own_number = x.startswith(OWN) and pd.api.types.is_numeric_dtype(rows[x])
        self._x_title = x.removeprefix(OWN) if is_own_number else find(x).title
        if not self._sized and self._x_title:
            rows = self._with_few_sizes(rows)
        if not {"src", "dst"} & self._placed:
            rows = _without_totals(rows)
        if x == "hosts" and "ranks" not in self._placed:
            rows = rows.assign(**{_PER_HOST: rows["ranks"] // rows["hosts"]})
        every = measures.axes_of(rows, spec.y)
        self._pooled = bands.pooled(rows, every, x, self._y, self._placed)
        self._free = self._free_axes(every)

    def sheet(self) -> Sheet:
        rows, x, spec = self._usual(self._pooled.rows), self._x, self._spec
        for axis in {*spec.series} & {x, *spec.facets} | {*spec.facets} & {x}:
            no_effect(self._name, f"{axis} is named twice among x, series and facets")
        joined = x in _SCALES or grouping.count(rows, self._free) < len(rows)
        lines = self._x_title and rows[x].nunique() > 1 and joined
        sheet = self._lines() if lines else self._bars()
        self._naming.check()
        return sheet

    def _with_few_sizes(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Of a whole sweep, a few of the sizes that were measured at the most values of x."""
        named = {*self._spec.filter, *self._spec.series} & {"size_bytes", *SIZE_AXES}
        if self._x in _SCALES:
            rows = rows.assign(requested_bytes=_nominal(rows["requested_bytes"]))
        reach = rows[self._x].groupby(rows["requested_bytes"]).nunique()
        if named or len(reach) <= _MOST_SIZES:
            return rows
        sizes = reach.index[(reach == reach.max()) & (reach.index > 0)]
        picked = sizes[sorted({0, len(sizes) // 2, len(sizes) - 1})]
        self._left_out.append(f"Shows {len(picked)} of {len(reach)} sizes; a filter picks others")
        return rows[rows["requested_bytes"].isin(picked)]

    def _free_axes(self, every: list[str]) -> list[str]:
        """Those that are constant along a line."""
        rows, x = self._usual(self._pooled.rows), self._x
        free = [axis for axis in (*every, *(() if self._sized else SIZE_AXES)) if axis != x]
        if x.startswith(OWN) and self._x_title:
            return _without_source_of(x, rows, free)
        if x in _SCALES:  # more ranks take other nodes, and are in another log
            loose = [
                axis for axis in _FOLLOW_THE_SCALE if axis in free and axis not in self._placed
            ]
            fixed = [axis for axis in free if axis not in loose]
            if "hosts" in loose and _sweeps_within_hosts(rows, fixed):
                fixed.append("hosts")
            return [*fixed, *grouping.distinguishing(rows, loose[::-1], given=[*fixed, x])]
        return free

    @staticmethod
    def _usual(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["outlier"] == ""]

    def _lines(self) -> Sheet:
        rows, x, y, spec = self._pooled.rows, self._x, self._y, self._spec
        scales.check("x", scales.of_x(x, spec), spec.xlim, rows[x].min(), rows[x].max())
        if spec.xlim:
            low, high = (-np.inf if spec.xlim[0] is None else spec.xlim[0]), spec.xlim[1]
            # Sizes that were rounded down to whole elements are within a limit of their name.
            rows = rows[(rows[x] >= low - 0.01 * abs(low)) & (high is None or rows[x] <= high)]
            if rows.empty:
                raise UsageError(f"figure {self._name}: no measured row is within xlim")
        scales.check("y", scales.of_y(y, spec), spec.ylim, rows["y"].min(), rows["y"].max())
        order = [axis for axis in dict.fromkeys([*spec.series, *self._free]) if axis != x]
        facets = [axis for axis in grouping.varying(rows, spec.facets) if axis != x]
        facets = _enough_facets(rows, order, facets, spec.series)
        series = grouping.distinguishing(rows, order, given=facets)
        titles, rows = self._panels(rows, facets, MOST_PANELS)
        named = self._naming.groups(rows, series)
        numbers = np.empty(len(rows), int)
        for number, (_, positions) in enumerate(named):
            numbers[positions] = number
        rows = rows.assign(series=numbers)
        outliers = {name: self._naming.renamed(name) for name in self._pooled.outliers}
        joined = rows.groupby(["panel", "series"])[x].nunique().max() > 1
        if not joined and (apart := _following(rows, x, [*facets, *series])):
            self._left_out.append(f"No line joins rows that differ in {', '.join(apart)}")
        ideal = self._naming.renamed(IDEAL) if self._has_ideal(rows) and joined else None
        unnamed = "median" if outliers else "measured" if ideal else ""
        names = [name or self._naming.renamed(unnamed) for name, _ in named]
        if not any(names):
            refuse_keys(spec, self._name, "one line, which has no legend", "legend")
        labels = str(self._x_title if spec.xlabel is None else spec.xlabel), self._y_label()
        firsts = rows.iloc[[positions[0] for _, positions in named]]
        lines = Lines(spec, x, y, labels, series, firsts, names, outliers, ideal)
        return Sheet(
            self._name,
            self._title(rows, f" against {str(self._x_title).lower()}"),
            [lines.panel(title, rows[rows["panel"] == at]) for at, title in enumerate(titles)],
            rows,
            [
                *self._pooled.spread,
                *["the ideal keeps a line's best bus bandwidth"] * bool(ideal),
            ],
            self._warning,
            ". ".join(self._left_out) or None,
            [*names, *outliers.values()],
        )

    def _has_ideal(self, rows: pd.DataFrame) -> bool:
        possible = self._x in _SCALES and self._y in WITH_IDEAL
        if not (possible and rows["operation"].isin(list(COLLECTIVES)).any()):
            what = "this figure: it is for a collective's time or bandwidth against ranks or hosts"
            refuse_keys(self._spec, self._name, what, *["ideal"] * bool(self._spec.ideal))
            return False
        # Ranks that share a GPU or a CPU have no links whose rate they could keep.
        return not caveats(rows) if self._spec.ideal is None else self._spec.ideal

    def _bars(self) -> Sheet:
        rows, x, spec = self._pooled.rows, self._x, self._spec
        refuse_keys(spec, self._name, "bars", "xscale", "xlim", "legend", "ideal")
        scales.check("y", spec.yscale or "linear", spec.ylim, rows["y"].min(), rows["y"].max())
        facets = [axis for axis in grouping.varying(rows, spec.facets) if axis != x]
        order = list(dict.fromkeys([*spec.series, *self._free, x]))
        if self._sized:
            series = grouping.distinguishing(rows, order, given=facets)
            series += [x] if x not in series and grouping.varying(rows, SIZE_AXES) else []
        else:
            series = [x, *grouping.distinguishing(rows, order, given=[*facets, x])]
        titles, rows = self._panels(rows, facets, MOST_PANELS // 2)
        bars, panels, shown = Bars(spec, self._y, self._y_label()), [], []
        for number, title in enumerate(titles):
            part = rows[rows["panel"] == number]
            named = self._naming.groups(part, series or [x])
            names = [name for name, positions in named for _ in positions]
            part = part.iloc[np.concatenate([positions for _, positions in named])][:_MOST_BARS]
            outliers = map(self._naming.renamed, part["outlier"])
            names = [", ".join(filter(None, both)) for both in zip(names, outliers, strict=False)]
            shown.append(part.assign(name=names))
            panels.append(bars.panel(title, shown[-1]))
        if (count := sum(map(len, shown))) < len(rows):
            self._left_out.append(f"Shows {count:,} of {len(rows):,} bars; a filter picks others")
        rows = pd.concat(shown)
        return Sheet(
            self._name,
            self._title(rows, ""),
            panels,
            rows,
            self._pooled.spread,
            self._warning,
            ". ".join(self._left_out) or None,
            width=48,
            least_width=24,
            across=2,
        )

    def _panels(
        self, rows: pd.DataFrame, facets: list[str], most: int
    ) -> tuple[list[str], pd.DataFrame]:
        """Their titles, and their rows with the column `panel`."""
        named = self._naming.groups(rows, facets)
        if len(named) > most:
            self._left_out.append(f"Shows {most} of {len(named):,} panels; a filter picks others")
        parts = [rows.iloc[at].assign(panel=number) for number, (_, at) in enumerate(named[:most])]
        return [title for title, _ in named[:most]], pd.concat(parts)

    def _measure(self) -> str:
        spec, base = self._spec, self._naming.renamed(measures.baseline_name(self._spec))
        if not spec.baseline:
            return measures.titles(spec.y)[0]
        if spec.y.startswith(OWN):
            return f"{measures.titles(spec.y)[0]} relative to {base}"
        which = {"time_min_s": "best", "time_p99_s": "99th-percentile", "time_max_s": "worst"}
        return f"speed-up over {base}" + (f" ({which[spec.y]} times)" if spec.y in which else "")

    def _y_label(self) -> str:
        if self._spec.ylabel is not None:
            return self._spec.ylabel
        if self._spec.baseline:
            return self._measure().replace("speed-up", "Speed-up", 1)
        return measures.titles(self._y)[1]

    def _title(self, rows: pd.DataFrame, against: str) -> str:
        # A step without a size, such as the tour's first, does not make the size vary.
        fixed = {
            axis: rows[axis].dropna().iloc[0]
            for axis in ("operation", "variant", *SIZE_AXES)
            if rows[axis].nunique() == 1
        }
        if "operation" not in fixed or rows["variant"].isna().any():
            fixed.pop("variant", None)
        subject, text = self._naming.renamed(grouping.label(fixed)), self._measure() + against
        return f"{subject}: {text}" if subject else text[0].upper() + text[1:]


def _sweeps_within_hosts(rows: pd.DataFrame, fixed: list[str]) -> bool:
    """Whether several counts of hosts each have several of ranks. One line would zigzag."""
    swept = rows["ranks"].groupby(grouping.codes(rows, [*fixed, "hosts"])).transform("nunique") > 1
    return rows["hosts"][swept].nunique() > 1


def _following(rows: pd.DataFrame, x: str, among: list[str]) -> list[str]:
    """The axes that change with x, and not at one value of it."""
    count = grouping.count(rows, [x])
    return [axis.removeprefix(OWN) for axis in among if grouping.count(rows, [x, axis]) == count]


def _nominal(sizes: "pd.Series[int]") -> "pd.Series[int]":
    """nccl-tests prints a size after rounding it down to the ranks, so each count has its own."""
    exact = sizes.astype(float)
    power = pd.Series(2 ** np.ceil(np.log2(exact.where(exact > 0))), sizes.index)
    return exact.mask(exact > 0.99 * power, power).astype("Int64")


def _without_totals(rows: pd.DataFrame) -> pd.DataFrame:
    """A copy both ways is drawn once: by direction where a log gives those, or as its total."""
    if rows["src"].isna().all():
        return rows
    total = rows["src"].str.contains("+", regex=False)
    kinds = grouping.codes(
        rows, [axis for axis in grouping.of(rows) if axis not in ("src", "dst", "repeat")]
    )
    return rows[~total | total.groupby(kinds).transform("all")]


def _without_source_of(x: str, rows: pd.DataFrame, free: list[str]) -> list[str]:
    """If a user computed x from a quantity or a label, that varies along a line as x does."""
    if grouping.count(rows, free) == len(rows):
        for axis in grouping.varying(rows, free):
            others = [other for other in free if other != axis]
            is_source = axis in ("strategy_params", *tags(free)) or find(axis).title
            if is_source and grouping.count(rows, others) < grouping.count(
                rows, [*others, x]
            ) == len(rows):
                return others
    return free


def _enough_facets(
    rows: pd.DataFrame, order: list[str], facets: list[str], kept: Sequence[str]
) -> list[str]:
    """Move axes from the series to the facets until the lines can be told apart."""
    while (
        grouping.count(rows, series := grouping.distinguishing(rows, order, given=facets))
        > _MOST_SERIES
    ):
        preferred = [
            axis
            for axis in series
            if axis not in (*kept, *palette.FIXED, "strategy_params", "in_place")
        ]
        facets = [*facets, (preferred or series[::-1])[0]]
    return facets
