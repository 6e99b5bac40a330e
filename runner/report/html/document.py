"""Write a page that stands alone, with its figures and tables as files beside it."""

import base64
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2

from runner.analysis.findings.finding import Level
from runner.analysis.findings.onset import HISTORY_FIGURE
from runner.analysis.findings.summary import Summary
from runner.model import forks
from runner.report.charts.figures import rendered, save
from runner.report.html import explorer
from runner.report.plotting import style
from runner.report.plotting.style import Drawing
from runner.report.tables import latex, markdown
from runner.report.tables.table import Table
from runner.results.environment import flattened_facts
from runner.results.folder import replace, writable

PAGE = "report.html"
FIGURES = "figures"
TABLES = "tables"
_MOST_ROWS = 3000  # of one table on the page; a browser sorts that many at once
_MOST_ENVIRONMENTS, _MOST_FACTS = 20, 500
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(kw_only=True)
class Document:
    """A page's parts, in their order. From `pivots` on, the parts are folded away."""

    title: str
    summary: Summary
    facts: list[str] = field(default_factory=list)  # what the results are
    caveats: list[str] = field(default_factory=list)
    setting: str = ""  # how they were measured
    links: list[Table] = field(default_factory=list)  # stands directly under the headline
    contract: list[Table] = field(default_factory=list)
    faults: list[Table] = field(default_factory=list)
    history: list[Table] = field(default_factory=list)
    leading: list[Table] = field(default_factory=list)  # the terminal shows these before others
    own_tables: dict[str, Table] = field(default_factory=dict)  # a user's, by their files' name
    curves: list[explorer.View] = field(default_factory=list)
    pivots: dict[str, Table] = field(default_factory=dict)  # by the name of their files
    more_workloads: int = 0  # that have neither curves nor pivots
    tables: list[Table] = field(default_factory=list)
    table_files: list[Table] = field(default_factory=list)  # may have more rows than `tables`
    unmeasured: list[Table] = field(default_factory=list)
    environments: dict[str, dict[str, Any]] = field(default_factory=dict)


def write(
    document: Document,
    drawings: Iterable[Drawing],
    out: Path,
    page: str = PAGE,
    asked: bool = False,
) -> None:
    """Write the page and its files.

    With `asked`, the first drawing is the user's own, and it leads unless there is a problem.
    """
    writable(out / FIGURES)
    figures: dict[str, dict[str, Any]] = {}
    with style.styled(), closing(forks.with_results(rendered, drawings)) as results:
        for drawing, contents in results:
            name = drawing.name
            if name in figures:
                name += f"_{len(figures)}"
            save(drawing, contents, out / FIGURES, name)
            picture = base64.b64encode(contents["svg"]).decode()
            figures[name] = {"title": drawing.title, "left_out": drawing.left_out, "data": picture}
    _write_tables(document, out / TABLES, "results" if page == PAGE else Path(page).stem)
    environments = {
        label: list(islice(flattened_facts(environment), _MOST_FACTS))
        for label, environment in islice(document.environments.items(), _MOST_ENVIRONMENTS)
    }
    leading = document.summary.figures(Level.WARNING if asked else Level.DETAIL)
    wanted = [name for name in (*leading, *figures) if name in figures]
    html = _TEMPLATES.get_template("page.html").render(
        document=document,
        figures=figures,
        lead=wanted[0] if wanted else None,
        against_time=HISTORY_FIGURE,
        environments=environments,
        most_rows=_MOST_ROWS,
        most_facts=_MOST_FACTS,
        plotly=explorer.library,
    )
    replace(out / page, html.encode(errors="replace"))


def _write_tables(document: Document, folder: Path, stem: str) -> None:
    if not document.table_files:
        return
    writable(folder)
    notes = list(filter(None, [*document.facts, document.setting, *document.caveats]))
    texts = {
        f"{stem}.md": markdown.tables(document.table_files, notes),
        f"{stem}.tex": latex.plain(document.table_files, notes),
    }
    for name, pivot in (document.pivots | document.own_tables).items():
        texts[f"{name}.md"] = markdown.tables([pivot])
        texts[f"{name}.tex"] = latex.booktabs(pivot, name)
    for name, text in texts.items():
        replace(folder / name, text.encode(errors="replace"))
