"""The tables that a user declares or asks for: a figure's numbers, set for a paper."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from runner.analysis.performance import rankings
from runner.analysis.table import caveats, grouping, row_kinds, series_names
from runner.model.axes import ARGUMENTS, OWN, SIZE_AXES, find, tags
from runner.model.columns import PREDICTED
from runner.model.errors import InputWarning, UsageError, brief, hint
from runner.model.figure.selectors import ARGUMENT
from runner.model.figure.spec import TABLE, FigureSpec, is_a_table
from runner.report.charts import measures, predicted, speedups
from runner.report.charts.chart_rows import chart_rows
from runner.report.charts.figures import FigureOptions, notes_of_unmeasured
from runner.report.plotting import captions
from runner.report.plotting.labels import Naming
from runner.report.tables import pivots
from runner.report.tables.grids import RIVALS
from runner.report.tables.table import PREDICTED_KEY, Column, Table, as_predicted, naming

ASKED = "custom"
_MOST_SERIES = 40
_SPEEDUP = "Speed-up"
_IN_A_TITLE = ("operation", "variant", "strategy", "strategy_params")


def tables(
    rows: pd.DataFrame, declared: Sequence[object], options: FigureOptions
) -> dict[str, Table]:
    """Return the command line's table, and then those of the saved configs, by their files' names.

    If the command line's table cannot be made, the command fails. Any other gives a warning.
    """
    found = {}
    if options.extra and options.extra.kind == TABLE:
        name = options.extra.name or ASKED
        found[name] = _PaperTable(rows, options.extra, name).table()
    for name, table in _declared(rows, declared):
        free_name = f"{name}_{len(found)}" if name in found else name
        found[free_name] = replace(table, width=options.size.width) if options.size else table
    return found


def table_of(rows: pd.DataFrame, spec: FigureSpec, name: str) -> Table:
    """Return a table that nobody asked for. Only its caption says what it leaves out."""
    return _PaperTable(rows, spec, name).table(warns=False)


def _declared(rows: pd.DataFrame, declared: Sequence[object]) -> Iterator[tuple[str, Table]]:
    for number, keys in enumerate(filter(is_a_table, declared), 1):
        try:
            spec = FigureSpec.parse(keys)
            name = spec.name or f"table_{number}"
            yield name, _PaperTable(rows, spec, name).table()
        except UsageError as error:
            warnings.warn(str(error), InputWarning, stacklevel=1)


class _PaperTable:
    """The series stand across. The x runs down, within whatever else says which work was done."""

    def __init__(self, table: pd.DataFrame, spec: FigureSpec, name: str) -> None:
        if table.empty:
            raise UsageError(f"table {name}: nothing was measured, so there is nothing to list")
        self._spec = spec
        self._name = name
        self._naming = Naming(spec, name)
        self._measure = measures.measure_of(spec.y)
        self._named = [
            axis
            for axis in dict.fromkeys([*spec.series, *spec.baseline])
            if axis not in (spec.x, "size_bytes")
        ]
        data = chart_rows(table, replace(spec, baseline={}, series=tuple(self._named)), name)
        self._rows = data.bands.usual.reset_index(drop=True)
        self._x = "requested_bytes" if data.x == "size_bytes" else data.x
        self._notes = [*notes_of_unmeasured(spec, name), *data.dropped]
        self._notes += filter(None, [data.left_out])
        self._spread = [text for text in data.bands.spread if " of " in text]
        self._line_axes = [axis for axis in data.line_axes if axis != self._x]
        self._methods = self._method_axes()
        self._across, self._down = self._layout()

    def _method_axes(self) -> list[str]:
        """A key that names `strategy.form` has moved that argument into a column of its own."""
        rows = self._rows
        families = rows["operation_family"].unique()
        axes = [axis for family in families for axis in rankings.method_axes(rows, family)]
        return axes + [axis for axis in self._spec.columns if axis.startswith(f"{OWN}strategy.")]

    def _with_its_arguments(self, axis: str) -> list[str]:
        """Where the strategies run down, each form of a strategy has a line of its own."""
        arguments = ARGUMENTS["strategy"]
        if axis == "strategy" and arguments not in self._spec.columns:
            return [axis, arguments]
        return [axis]

    def _layout(self) -> tuple[list[str], list[str]]:
        """Return the axes of the columns, and those of the lines."""
        rows, axes = self._rows, self._line_axes
        placed = (*self._methods, *self._named)
        workload = [axis for axis in axes if axis not in placed and _is_swept(rows, axis)]
        facets = [axis for axis in self._spec.facets if axis not in (*self._named, self._x)]
        down = [*facets, *grouping.fewest(rows, workload, given=[*facets, self._x])]
        methods = [axis for axis in axes if axis in self._methods]
        if "strategy" in methods and "strategy" not in (*self._named, *down):
            named = [*self._named, "strategy"]
        else:
            named = self._named
        of_a_line = [each for axis in (*down, self._x) for each in self._with_its_arguments(axis)]
        across = [*named, *grouping.fewest(rows, [*methods, *axes], [*named, *of_a_line])]
        return grouping.varying(rows, across), [*down, self._x]

    def table(self, warns: bool = True) -> Table:
        rows, spec = self._rows, self._spec
        series = self._naming.groups(rows, self._across, short=True)
        if len(series) > _MOST_SERIES:
            raise UsageError(
                f"table {self._name} would have {len(series):,} columns, and the limit is "
                f"{_MOST_SERIES}. Give a filter, or move an axis down with facets"
            )
        leading, rows["line"] = self._leading_columns()
        unit, scale = pivots.unit_of(self._measure, rows["y"])
        marks = self._marks()
        over = spec.ylabel or pivots.with_unit(self._measure.title, unit)
        rows_of_values = rows.assign(y=rows["y"] / scale, mark=marks)
        columns = [
            _column(
                name or self._measure.title, over, rows_of_values.iloc[at], len(leading[0].cells)
            )
            for name, at in series
        ]
        setting = []
        if spec.baseline:
            gains, sentence = self._speedups(series, len(leading[0].cells))
            columns += gains
            setting.append(sentence)
        if (rows["source"] == PREDICTED).any():
            setting.append(PREDICTED_KEY)
        title = self._title()
        self._naming.check()
        if caveats.has_unlike_set_ups(rows) and not spec.baseline:  # else the speed-ups say so
            setting.append(caveats.UNLIKE_SET_UPS)
        for note in self._notes if warns else ():
            warnings.warn(f"table {self._name}: {note}", InputWarning, stacklevel=1)
        in_the_title = ["topology"] if spec.title is None else []
        headings = np.empty(len(rows), object)
        for name, at in series:
            headings[at] = name
        setting += [
            pivots.setting_of(rows, said=[*self._across, *self._down, *in_the_title]),
            captions.sentences(_capital(text.replace(" and range", "s")) for text in self._spread),
            pivots.unsaid_set_ups(rows.assign(heading=headings), self._across, self._naming.names),
            captions.sentences(self._notes),
        ]
        return Table(
            title=title,
            columns=[*leading, *columns],
            setting=" ".join(filter(None, setting)),
            key=pivots.key_of(set(marks.dropna())),
            measure=self._measure,
            unit=unit,
            width=spec.size.width if spec.size else None,
        )

    def _leading_columns(self) -> tuple[list[Column], grouping.Positions]:
        """Return the columns that name the table's lines, and each row's line."""
        rows = self._rows
        columns = []
        places = np.empty((len(self._down), len(rows)), np.intp)
        texts = []
        for axis, of_the_axis in zip(self._down, places, strict=True):
            by = self._with_its_arguments(axis)
            groups = self._naming.groups(rows, by, short=len(by) > 1)
            for place, (_, at) in enumerate(groups):
                of_the_axis[at] = place
            texts.append([_bare(name, rows[axis].iloc[at[0]], axis) for name, at in groups])
        # A point may be both measured and predicted, so predictions have lines of their own.
        places = np.vstack([places, row_kinds.is_predicted(rows)])
        lines, line_of_each_row = np.unique(places, axis=1, return_inverse=True)
        for axis, names, line in zip(self._down, texts, lines[:-1], strict=True):
            heading = find(axis).title or _heading(axis)
            if axis == self._x and self._spec.xlabel is not None:
                heading = self._spec.xlabel
            values = line.tolist() if pd.api.types.is_numeric_dtype(rows[axis]) else None
            columns.append(naming(Column(heading, [names[place] for place in line], values)))
        return columns, line_of_each_row

    def _marks(self) -> "pd.Series[str]":
        """Mark the fastest among the cells that did the same work."""
        rows = self._rows
        if not measures.follows_the_time(self._measure):
            return pd.Series(None, rows.index, object)
        rivals = {*self._methods, *RIVALS, *tags(rows.columns), *self._spec.baseline}
        rivals -= {"ranks", "hosts", *SIZE_AXES, *self._spec.facets}
        of_the_work = [axis for axis in self._across if axis not in rivals]
        of_the_work += [axis for axis in self._down if axis != self._x or axis not in self._methods]
        rows = rows.assign(is_predicted=rows["source"] == PREDICTED)
        rows = rows.assign(contest=grouping.codes(rows, [*of_the_work, "is_predicted"]))
        competes = ~row_kinds.is_over_sockets(rows) & ~row_kinds.has_idle_settings(rows)
        return rankings.marks(rows[competes], "contest").reindex(rows.index)

    def _speedups(
        self, series: list[tuple[str, grouping.Positions]], lines: int
    ) -> tuple[list[Column], str]:
        """Return the columns of speed-ups, and the sentence that says what they are."""
        rows, spec = self._rows, self._spec
        gains, warning = predicted.with_speedups(rows, spec)
        is_base = speedups.is_baseline(rows, spec)
        chosen = [(name, at) for name, at in self._picked(series) if not is_base.iloc[at].all()]
        if spec.speedup and not chosen:
            raise UsageError(f"table {self._name}: speedup names only the baseline. Name another")
        if row_kinds.is_predicted(rows[is_base]).all():  # so even a measured row's ratio is one
            gains = gains.assign(source=PREDICTED)
        is_wanted = rows.index.isin([row for _, at in chosen for row in at])
        kept = rows[rows.index.isin(gains.index) | ~is_wanted]
        self._notes += speedups.notes_of_the_unmatched(rows, kept)
        base = speedups.baseline_name(rows, spec, self._naming)
        is_a_speedup = measures.follows_the_time(self._measure) or self._measure.is_time
        word = _SPEEDUP if is_a_speedup else "Ratio"
        columns = []
        for name, at in chosen:
            column = _column(name, word, gains[gains.index.isin(at)].assign(mark=None), lines)
            if len(chosen) == 1:
                columns.append(replace(column, heading=word, over=""))
            else:
                columns.append(replace(column, heading=f"{word.lower()} of {name}", under=name))
        sentence = f"{word}s are over {base}"
        if len(chosen) == 1 and chosen[0][0]:
            sentence = f"The {word.lower()} is that of {chosen[0][0]} over {base}"
        return columns, captions.sentences([sentence, warning])

    def _picked(
        self, series: list[tuple[str, grouping.Positions]]
    ) -> list[tuple[str, grouping.Positions]]:
        """Return the series that the key `speedup` names, or else all."""
        words = self._spec.speedup
        if not words:
            return series
        firsts = self._rows.iloc[[at[0] for _, at in series]]
        old = series_names.shortest(firsts, self._across)
        contexts = series_names.contexts(firsts, self._across)
        picked: set[int] = set()
        for word in words:
            is_meant = list(map(self._naming.names.refers_to, [word] * len(old), old, contexts))
            if not any(is_meant):
                advice = hint(word, [name for name, _ in series])
                message = f"speedup has '{brief(word)}', which names no column. {advice}"
                raise UsageError(f"table {self._name}: {message}")
            picked |= set(np.flatnonzero(is_meant))
        return [series[place] for place in sorted(picked)]

    def _title(self) -> str:
        if self._spec.title is not None:
            return self._spec.title.removesuffix(".")
        rows = self._rows
        said = (*self._across, *self._down)
        moved = filter(ARGUMENT.fullmatch, rows.columns)
        fixed = [
            axis
            for axis in (*_IN_A_TITLE, *moved, "topology", *SIZE_AXES)
            if axis not in said and rows[axis].notna().all() and rows[axis].nunique() == 1
        ]
        subject = self._naming.renamed(grouping.label({axis: rows[axis][0] for axis in fixed}))
        shown = self._measure.title
        if (is_predicted := row_kinds.is_predicted(rows)).any():
            shown = (
                f"predicted {shown}" if is_predicted.all() else f"measured and predicted {shown}"
            )
        return f"{subject}: {shown}" if subject else _capital(shown)


def _is_swept(rows: pd.DataFrame, axis: str) -> bool:
    """An axis is not swept if it has one value, and is empty only for a user's operation."""
    return rows[axis].nunique() > 1 or bool(grouping.fewest(rows, [axis], given=["operation"]))


def _column(heading: str, over: str, rows: pd.DataFrame, lines: int) -> Column:
    cells = [pivots.EMPTY] * lines
    values: list[float | None] = [None] * lines
    marks = {}
    for line, value, source, mark in rows[["line", "y", "source", "mark"]].to_numpy(object):
        text = pivots.number_text(value)
        cells[line] = as_predicted(text) if source == PREDICTED else text
        values[line] = value
        if pd.notna(mark):
            marks[line] = mark
    return Column(heading, cells, values, marks, over=_capital(over))


def _bare(name: str, value: object, axis: str) -> str:
    """Under the heading `Ranks`, the name `8 ranks` is just `8`. A user's label stays."""
    if name != grouping.label({axis: value}) or axis.endswith("_bytes") or pd.isna(value):
        return name
    if isinstance(value, bool | np.bool_):
        return name
    return f"{value:,g}" if isinstance(value, float) else brief(value, 60)


def _heading(axis: str) -> str:
    if argument := ARGUMENT.fullmatch(axis.removeprefix(OWN)):
        return _capital(argument[2])
    if axis.startswith((OWN, "tag_")):  # the user chose this name
        return _capital(axis.removeprefix(OWN).removeprefix("tag_"))
    return _capital(axis.replace("_", " "))


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
