"""Lines or bars of any measure against any axis: which rows share a line, and which a panel."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from runner.analysis.acceptance import published_lines
from runner.analysis.table import caveats, grouping, row_kinds, strategy_settings
from runner.analysis.table.strategy_settings import StrategySettings
from runner.model.axes import ARGUMENTS, OWN, SIZE_AXES, STARTED_AT
from runner.model.collectives import COLLECTIVES
from runner.model.errors import UsageError
from runner.model.figure.spec import FigureSpec
from runner.report.charts import bound, fastest, left_out, measures, predicted, scales, speedups
from runner.report.charts.bands import SCALES
from runner.report.charts.bars import Bars
from runner.report.charts.chart_rows import SIZES, chart_rows
from runner.report.charts.lines import IDEAL, WITH_IDEAL, Lines
from runner.report.plotting import palette
from runner.report.plotting.labels import Naming, no_effect, refuse_keys
from runner.report.plotting.sheet import MOST_PANELS, Sheet

_MOST_SERIES = 10
_MOST_BARS = 32


def sheet(table: pd.DataFrame, spec: FigureSpec, name: str, takes_a_filter: bool = True) -> Sheet:
    """Chart measured rows. Axes that `spec` does not place go to the series, or else the facets."""
    return _Chart(table, spec, spec.name or name, takes_a_filter).sheet()


def sheet_with_published(table: pd.DataFrame, spec: FigureSpec, name: str) -> Sheet:
    """Like `sheet`, with the published curves behind those of the same collective and GPUs."""
    return _Chart(table, spec, name, takes_a_filter=True, with_published=True).sheet()


class _Chart:
    def __init__(
        self,
        table: pd.DataFrame,
        spec: FigureSpec,
        name: str,
        takes_a_filter: bool,
        with_published: bool = False,
    ) -> None:
        self._spec = spec
        self._name = name
        self._takes_a_filter = takes_a_filter
        self._with_published = with_published
        self._naming = Naming(spec, name)
        self._data = chart_rows(table, spec, name)
        self._left_out = list(self._data.dropped)
        if self._data.left_out:
            self._note_a_part(self._data.left_out)

    def sheet(self) -> Sheet:
        data, spec = self._data, self._spec
        series, facets = set(spec.series), set(spec.facets)
        for axis in (series & facets) | ((series | facets) & {data.x}):
            no_effect(self._name, f"{axis} is named twice among x, series and facets")
        rows = data.bands.usual
        some_are_joined = data.x in SCALES or grouping.count(rows, data.line_axes) < len(rows)
        has_a_line = rows[data.x].nunique() > 1 and some_are_joined
        if data.x_title and (has_a_line or data.x == STARTED_AT):
            sheet = self._lines(data.x_title)
        else:
            sheet = self._bars()
        self._naming.check()
        return sheet

    def _note_a_part(self, shown: str) -> None:
        if self._takes_a_filter:
            shown += "; pick others with report --filter"
        self._left_out.append(shown)

    def _lines(self, x_title: str) -> Sheet:
        data, spec = self._data, self._spec
        x, y = data.x, data.y
        rows = data.bands.rows
        if x != STARTED_AT:  # those rows were cut to xlim before they were pooled
            rows = self._within_xlim(rows)
            self._left_out += left_out.notes(data.bands.rows, rows, "beyond xlim", data.line_axes)
        scales.refuse_bad_limits("y", scales.scale_of_y(y, spec), spec.ylim, rows["y"])
        order = [axis for axis in dict.fromkeys([*spec.series, *data.line_axes]) if axis != x]
        facets = _enough_facets(rows, order, self._facets(rows), spec.series)
        series = grouping.distinguishing(rows, order, given=facets)
        titles, rows = self._panels(rows, facets, MOST_PANELS)
        unsaid = strategy_settings.of_a_legend(rows, series, spec.series)
        groups = self._naming.groups(rows, series, unsaid=unsaid)
        numbers = np.empty(len(rows), int)
        for number, (_, positions) in enumerate(groups):
            numbers[positions] = number
        rows = rows.assign(series=numbers)

        some_are_joined = rows.groupby(["panel", "series"])[x].nunique().max() > 1
        if not some_are_joined and (apart := _changing_with(x, rows, [*facets, *series])):
            self._left_out.append(f"No line joins rows that differ in {', '.join(apart)}")
        spread = list(data.bands.spread)
        rows = self._with_the_fastest(rows)
        ideal = None
        if self._has_ideal(rows) and some_are_joined:
            ideal = self._naming.renamed(IDEAL)
            spread.append("the ideal keeps a line's best bus bandwidth")
        published = []
        if self._with_published and x == "size_bytes" and y in published_lines.MEASURES:
            published = published_lines.lines_behind(rows)
        if published:
            spread.append(published_lines.credit(published))
        rows, bound_name = self._with_the_bound(rows)
        if bound_name:
            spread.append(bound.meaning(rows))
        outliers = {name: self._naming.renamed(name) for name in data.bands.outliers}
        # A lone line needs a name only where something else is in the legend.
        has_predictions = row_kinds.is_predicted(rows).any()
        lone_name = ""
        if outliers or ideal or published or (bound_name and not has_predictions):
            lone_name = "median" if outliers else "measured"
        names = [name or self._naming.renamed(lone_name) for name, _ in groups]
        if not any(names) and not has_predictions:
            refuse_keys(spec, self._name, "one line, which has no legend", "legend")
        lines = Lines(
            spec=spec,
            x=x,
            y=y,
            labels=(x_title if spec.xlabel is None else spec.xlabel, self._y_label()),
            axes=series,
            firsts=rows.iloc[[positions[0] for _, positions in groups]],
            names=names,
            outliers=outliers,
            ideal=ideal,
            bound=bound_name,
            with_published=bool(published),
            span=(rows[x].min(), rows[x].max()),
        )
        return Sheet(
            name=self._name,
            title=self._title(rows, f" against {x_title.lower()}"),
            panels=[
                lines.panel(title, rows[rows["panel"] == at]) for at, title in enumerate(titles)
            ],
            rows=rows,
            spread=spread,
            warning=self._warning(rows, predicted.LINES),
            left_out=". ".join(self._left_out) or None,
            settings=[*self._settings(rows, unsaid), *predicted.notes_on_ties(rows, x, names)],
            legend_order=[*names, *outliers.values()],
        )

    def _settings(self, rows: pd.DataFrame, unsaid: StrategySettings) -> list[str]:
        """Return what the footer says in the legend's place."""
        texts = [unsaid.sentence(self._naming.names)]
        if not self._spec.baseline and caveats.has_unlike_set_ups(rows):  # speed-ups say so
            texts.append(caveats.UNLIKE_SET_UPS.removesuffix("."))
        return list(filter(None, texts))

    def _with_the_bound(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, str | None]:
        """Return the rows, and the bound's name in the legend if the figure draws a bound."""
        if self._spec.bound is not False:
            bounded = bound.with_the_bound(rows, self._data.y)
            if bounded[bound.COLUMN].notna().any():
                return bounded, self._naming.renamed(bound.NAME)
        if self._spec.bound:
            use = "it needs the time or bandwidth of rows on a topology's links"
            refuse_keys(self._spec, self._name, f"this figure: {use}", "bound")
        return rows, None

    def _with_the_fastest(self, rows: pd.DataFrame) -> pd.DataFrame:
        """By default, a figure of predictions against the scale names the fastest at each."""
        spec, x = self._spec, self._data.x
        is_usual = x in SCALES and row_kinds.is_predicted(rows).any()
        if spec.fastest or (spec.fastest is None and is_usual):
            rows = fastest.with_places(rows, x)
        if spec.fastest and not fastest.any_in(rows):
            use = "it needs a panel whose lines do the same work in several ways"
            refuse_keys(spec, self._name, f"this figure: {use}", "fastest")
        return rows

    def _warning(self, rows: pd.DataFrame, of_predictions: str) -> str | None:
        """Return what stands on the figure in every style."""
        texts = [self._data.warning]
        if row_kinds.is_predicted(rows).any():
            texts.append(of_predictions)
        if fastest.any_in(rows):
            texts.append(fastest.KEY)
        return ". ".join(filter(None, texts)) or None

    def _within_xlim(self, rows: pd.DataFrame) -> pd.DataFrame:
        x, spec = self._data.x, self._spec
        scales.refuse_bad_limits("x", scales.scale_of_x(x, spec), spec.xlim, rows[x])
        low, high = spec.xlim or (None, None)
        if low is not None:
            # A size that was rounded down to whole elements is within a limit of its own name.
            rows = rows[rows[x] >= low - 0.01 * abs(low)]
        if high is not None:
            rows = rows[rows[x] <= high]
        if rows.empty:
            raise UsageError(f"figure {self._name}: no measured row is within xlim")
        return rows

    def _has_ideal(self, rows: pd.DataFrame) -> bool:
        spec = self._spec
        has_a_collective = rows["operation"].isin(list(COLLECTIVES)).any()
        if not (self._data.x in SCALES and self._data.y in WITH_IDEAL and has_a_collective):
            if spec.ideal:
                use = "it is for a collective's time or bandwidth against ranks or hosts"
                refuse_keys(spec, self._name, f"this figure: {use}", "ideal")
            return False
        if spec.ideal is not None:
            return spec.ideal
        return not caveats.caveats(rows)  # ranks on one GPU or a CPU have no link's rate to keep

    def _bars(self) -> Sheet:
        data, spec = self._data, self._spec
        x = data.x
        rows, bound_name = self._with_the_bound(data.bands.rows)
        refuse_keys(spec, self._name, "bars", "xscale", "xlim", "ideal", "fastest")
        if not bound_name:
            refuse_keys(spec, self._name, "bars", "legend")
        scales.refuse_bad_limits("y", spec.yscale or "linear", spec.ylim, rows["y"])
        facets = self._facets(rows)
        order = list(dict.fromkeys([*spec.series, *data.line_axes, x]))
        if x in SIZES:
            series = grouping.distinguishing(rows, order, given=facets)
            if x not in series and grouping.varying(rows, SIZE_AXES):
                series.append(x)
        else:
            series = [x, *grouping.distinguishing(rows, order, given=[*facets, x])]
        titles, rows = self._panels(rows, facets, MOST_PANELS // 2)
        unsaid = strategy_settings.of_a_legend(rows, series, [x, *spec.series])
        parts = [self._named_bars(part, series, unsaid) for _, part in rows.groupby("panel")]
        shown = pd.concat(parts)
        if len(shown) < len(rows):
            self._note_a_part(f"Shows {len(shown):,} of {len(rows):,} bars")
        bars = Bars(spec, data.y, self._y_label(), bound_name)
        spread = list(data.bands.spread)
        if bound_name:
            spread += [bound.meaning(shown), "a percentage is the share of the bound"]
        return Sheet(
            name=self._name,
            title=self._title(shown, ""),
            panels=[bars.panel(title, part) for title, part in zip(titles, parts, strict=True)],
            rows=shown,
            spread=spread,
            warning=self._warning(shown, predicted.BARS),
            left_out=". ".join(self._left_out) or None,
            settings=self._settings(shown, unsaid),
            width=48,
            least_width=24,
            across=2,
        )

    def _named_bars(
        self, rows: pd.DataFrame, series: list[str], unsaid: StrategySettings
    ) -> pd.DataFrame:
        """Return one panel's first rows in their order, with the column `name`."""
        groups = self._naming.groups(rows, series or [self._data.x], unsaid=unsaid)
        bars = [(name, at) for name, positions in groups for at in positions][:_MOST_BARS]
        rows = rows.iloc[[at for _, at in bars]]
        names = [
            ", ".join(part for part in (name, self._naming.renamed(outlier)) if part)
            for (name, _), outlier in zip(bars, rows["outlier"], strict=True)
        ]
        is_predicted = row_kinds.is_predicted(rows)
        names = [
            f"{name}, {predicted.NAME}" if is_marked else name
            for name, is_marked in zip(names, is_predicted, strict=True)
        ]
        return rows.assign(name=names)

    def _facets(self, rows: pd.DataFrame) -> list[str]:
        return [axis for axis in grouping.varying(rows, self._spec.facets) if axis != self._data.x]

    def _panels(
        self, rows: pd.DataFrame, facets: list[str], most: int
    ) -> tuple[list[str], pd.DataFrame]:
        """Return the panels' titles, and their rows with the column `panel`."""
        groups = self._naming.groups(rows, facets)
        if len(groups) > most:
            self._note_a_part(f"Shows {most} of {len(groups):,} panels")
        groups = groups[:most]
        parts = [rows.iloc[at].assign(panel=number) for number, (_, at) in enumerate(groups)]
        return [title for title, _ in groups], pd.concat(parts)

    def _what_is_shown(self) -> str:
        spec = self._spec
        title = measures.measure_of(spec.y).title
        if not spec.baseline:
            return title
        base = speedups.baseline_name(self._data.bands.usual, spec, self._naming)
        measure = measures.measure_of(spec.y)
        if measures.follows_the_time(measure):
            return f"speed-up over {base}"
        if measure.is_time:
            return f"speed-up over {base} ({title})"
        return f"{title} relative to {base}"

    def _y_label(self) -> str:
        if self._spec.ylabel is not None:
            return self._spec.ylabel
        if self._spec.baseline:
            return self._what_is_shown().replace("speed-up", "Speed-up", 1)
        return measures.measure_of(self._spec.y).label

    def _title(self, rows: pd.DataFrame, against: str) -> str:
        # A step without a size, such as the tour's first, does not make the size vary.
        fixed = {
            axis: rows[axis].dropna().iloc[0]
            for axis in ("operation", "variant", "topology", *SIZE_AXES)
            if rows[axis].nunique() == 1
        }
        if rows["topology"].isna().any():
            fixed.pop("topology", None)
        if "operation" not in fixed or rows["variant"].isna().any():
            fixed.pop("variant", None)
        subject = self._naming.renamed(grouping.label(fixed))
        text = self._what_is_shown() + against
        if row_kinds.is_predicted(rows).all():
            text = f"{predicted.NAME} {text}"
        return f"{subject}: {text}" if subject else text[0].upper() + text[1:]


def _changing_with(x: str, rows: pd.DataFrame, among: list[str]) -> list[str]:
    """Return the axes that change with x, and have one value at each x."""
    count = grouping.count(rows, [x])
    return [axis.removeprefix(OWN) for axis in among if grouping.count(rows, [x, axis]) == count]


def _enough_facets(
    rows: pd.DataFrame, order: list[str], facets: list[str], kept: Sequence[str]
) -> list[str]:
    """Move axes from the series to the facets until the lines can be told apart."""
    stay_if_possible = (*kept, *palette.FIXED, *ARGUMENTS.values(), "in_place")
    while True:
        series = grouping.distinguishing(rows, order, given=facets)
        if grouping.count(rows, series) <= _MOST_SERIES:
            return facets
        movable = [axis for axis in series if axis not in stay_if_possible]
        facets = [*facets, movable[0] if movable else series[-1]]
