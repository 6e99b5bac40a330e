"""The fastest way to do a collective, for each size and rank count."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from runner.analysis.prediction import beside
from runner.analysis.table import caveats, grouping, row_kinds, series_names, strategy_settings
from runner.model import families
from runner.model.axes import ARGUMENTS, METHOD
from runner.model.errors import UsageError
from runner.model.figure.spec import FigureSpec
from runner.model.measures import MEASURES
from runner.model.units import format_number, format_size
from runner.report.charts import left_out, measures, predicted
from runner.report.charts.user_columns import with_own_columns
from runner.report.plotting import legends, palette, text_metrics, ticks
from runner.report.plotting.labels import Naming
from runner.report.plotting.sheet import MOST_PANELS, Finish, Panel, Sheet

_TIE = "tie"
_PREDICTED = (
    "Hatched cells are predicted, not measured. They have no number where another is too close to "
    "tell"
)
_TIE_LOOK = "#BBBBBB", "_"


def sheet(table: pd.DataFrame, spec: FigureSpec, name: str) -> Sheet:
    name = spec.name or name
    table = predicted.wanted(table, spec)
    rows = measures.filtered(with_own_columns(table, spec, name), spec, name)
    # The key `filter` may have moved an argument to a column of its own, but it tells ways apart.
    rows = rows.assign(**{column: table[column] for column in ARGUMENTS.values()})
    if found := _sheet(rows, spec, name):
        return found
    raise UsageError(
        f"figure {name}: a map of winners needs a collective that was measured in two or more ways "
        "at one size and rank count, as with strategy=ring,tree"
    )


def if_any(rows: pd.DataFrame, name: str, facets: Sequence[str] = ()) -> Sheet | None:
    return _sheet(rows, FigureSpec(facets=tuple(facets)), name)


def _sheet(rows: pd.DataFrame, spec: FigureSpec, name: str) -> Sheet | None:
    chosen = rows
    rows = rows[rows["operation_family"] == families.COLLECTIVES].dropna(subset="ranks")
    if rows.empty:
        return None
    notes = left_out.notes(chosen, rows, "as no collective")
    placed = ["ranks", *spec.facets]
    rows = measures.with_values(predicted.joinable(rows, placed), "time_s")
    rows = predicted.banded(rows, grouping.axes_of(rows), "ranks", MEASURES["time_s"], placed).usual
    rankings = beside.deciding(rows)
    if not rankings:
        return None
    cells = rows.loc[[ranking.rows[0] for ranking in rankings]]
    # Wide intervals would make a tie of most predicted cells, so those always name their fastest.
    is_predicted = row_kinds.is_predicted(cells).to_numpy()
    is_tie = np.array([ranking.is_tie for ranking in rankings])
    cells = cells.assign(
        winner=np.where(is_tie & ~is_predicted, _TIE, [ranking.fastest for ranking in rankings]),
        margin=np.array([None if each.is_tie else each.margin for each in rankings], float),
    )
    contenders = [row for ranking in beside.rankings_apart(rows) for row in ranking.all_rows]
    notes += left_out.notes(rows, rows.loc[contenders], "for lack of a fair rival")
    naming = Naming(spec, name)
    facets = grouping.varying(cells, spec.facets)
    of_the_workload = [*grouping.axes_but(cells, [*METHOD, "variant", "ranks"]), "sms"]
    of_the_workload = predicted.shared_axes(cells, of_the_workload, "ranks", placed)
    facets += grouping.distinguishing(cells, of_the_workload, given=[*facets, "ranks"])
    facets += grouping.distinguishing(cells, ["operation"], given=facets)
    named = naming.groups(cells, facets)
    firsts = cells[cells["winner"] != _TIE].drop_duplicates("winner")
    unsaid = strategy_settings.of_a_legend(rows, grouping.varying(rows, METHOD), asked=facets)
    contexts = series_names.contexts(firsts, ["strategy"])
    labels = naming.ordered(list(firsts["winner"]), contexts, unsaid.parts(firsts["strategy"]))
    if (cells["winner"] == _TIE).any():
        labels[_TIE] = naming.renamed(_TIE)
    drawn = _Map(spec, firsts, labels)
    subject = "The"
    if cells["operation"].nunique() == 1:
        subject = f"{naming.renamed(cells['operation'].iloc[0])}: the"
    warning = None
    if caveats.has_unlike_set_ups(rows[~row_kinds.is_over_sockets(rows)]):
        warning = caveats.UNLIKE_SET_UPS.removesuffix(".")
    if is_predicted.any():
        warning = ". ".join(filter(None, [warning, _PREDICTED]))
    naming.check()
    if (hidden := len(named) - MOST_PANELS) > 0:
        notes.append(f"{hidden} more maps are not shown; pick others with report --filter")
    return Sheet(
        name,
        f"{subject} fastest at each size and rank count",
        [drawn.panel(title, cells.iloc[at]) for title, at in named[:MOST_PANELS]],
        rows,
        ["a number is the lead over the next; a tie is within noise"],
        warning=warning,
        left_out=". ".join(notes) or None,
        settings=list(filter(None, [unsaid.sentence(naming.names)])),
        legend_order=list(drawn.names.values()),
        width=40,
        least_width=20,
    )


def _lead(margin: float) -> str:
    return f"{margin - 1:+.0%}" if margin < 1.095 else f"{format_number(margin, 2)}×"


@dataclass(frozen=True)
class _Map:
    spec: FigureSpec
    firsts: pd.DataFrame  # a cell of each winner
    names: dict[str, str]  # in the legend, by winner

    def panel(self, title: str, cells: pd.DataFrame) -> Panel:
        count = cells["ranks"].nunique()
        return Panel(
            title, partial(self._paint, cells), lambda width: (9, min(36, max(15, 6 + 3 * count)))
        )

    def _paint(self, cells: pd.DataFrame, plot: Axes, width: float) -> Finish:
        sizes, x = np.unique(cells["requested_bytes"].to_numpy(int), return_inverse=True)
        ranks, y = np.unique(cells["ranks"].to_numpy(int), return_inverse=True)
        own = [(look["color"], look["marker"]) for look in palette.of_series(self.firsts)]
        looks = dict(zip(self.firsts["winner"], own, strict=True)) | {_TIE: _TIE_LOOK}
        colours, markers = np.zeros((len(ranks), len(sizes), 4)), []
        is_predicted = row_kinds.is_predicted(cells).to_numpy()
        for winner, name in self.names.items():
            if (won := (cells["winner"] == winner).to_numpy()).any():
                colour, marker = looks[winner]
                colours[y[won], x[won]] = to_rgba(colour, 0.35)
                if winner == _TIE:
                    colour = palette.GREY
                label = legends.labelled(name)
                look: dict[str, Any] = {"ls": "", "marker": marker, "color": colour}
                shown = won & ~is_predicted
                markers += plot.plot(x[shown], y[shown], label=label, **look)
                if (shown := won & is_predicted).any():
                    markers += plot.plot(x[shown], y[shown], **palette.as_predicted(look) | look)
        for across, up in zip(x[is_predicted], y[is_predicted], strict=True):
            corner = across - 0.5, up - 0.5
            plot.add_patch(Rectangle(corner, 1, 1, fill=False, hatch="///", ec="white", lw=0))
        plot.imshow(colours, origin="lower", aspect="auto", interpolation="none")
        ticks.cells(plot.xaxis, [format_size(size) for size in sizes])
        ticks.cells(plot.yaxis, [str(count) for count in ranks])
        plot.set_xlabel("Size" if self.spec.xlabel is None else self.spec.xlabel)
        plot.set_ylabel("Ranks" if self.spec.ylabel is None else self.spec.ylabel)
        plot.grid(False)

        def margins() -> None:
            """Write each winner's lead below its marker, if all cells have room."""
            face = text_metrics.small()
            led = cells["margin"].notna().to_numpy()
            texts = list(map(_lead, cells["margin"][led]))
            room = np.array(plot.bbox.size) / plot.figure.dpi / (len(sizes), len(ranks))
            widest = max((text_metrics.width(text, face) for text in texts), default=np.inf)
            if widest < 0.95 * room[0] and 2.4 * text_metrics.height(face) < room[1]:
                shift = text_metrics.height(face) / room[1] / 2
                for line in markers:
                    line.set_ydata(np.array(line.get_ydata()) + shift)
                for across, up, text in zip(x[led], y[led], texts, strict=True):
                    plot.text(
                        across, up - shift, text, ha="center", va="center", fontproperties=face
                    )

        return margins
