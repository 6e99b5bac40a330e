"""Write a report: figures in three formats, tables in two, and one self-contained HTML page."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from runner.analysis import diagnose
from runner.analysis.changes import flatten
from runner.analysis.findings import OFFLOAD_SCOPE, Findings, unmeasured
from runner.model.errors import brief
from runner.report import captions, style, tables
from runner.report.figures import Options, of_report, save
from runner.report.style import Drawing
from runner.results.folder import replace, writable
from runner.results.saved import Saved

PAGE = "report.html"
_MOST_ROWS = 3000  # of one table on the page; a browser sorts that many at once


@dataclass
class Document:
    title: str
    notes: list[str]
    findings: dict[str, list[str]]
    tables: list[tables.Table]
    unmeasured: list[tuple[str, str, str]] = field(default_factory=list)
    environments: dict[str, dict[str, Any]] = field(default_factory=dict)


def write_report(
    saved: Saved,
    findings: Findings,
    listed: list[tables.Table],
    out: Path,
    options: Options | None = None,
) -> list[str]:
    """Returns what it has to say of declared figures that could not be drawn."""
    table, problems = saved.table, list[str]()
    sections = dict(findings.sections)
    if lines := list(diagnose.diagnose(saved, thorough=False).findings()):
        sections["Slow parts"] = lines[:60]
    if table["n"].notna().any():
        sections["What offload does and does not show"] = [OFFLOAD_SCOPE]

    title = (
        ", ".join(brief(name) for name in table["experiment"].dropna().unique()[:6]) or "results"
    )
    notes = (
        captions.footer(table, captions.quartiles(table)) if len(table) else ["There are no rows."]
    )
    write(
        Document(title, notes, sections, listed, unmeasured(table), saved.environments),
        of_report(saved, findings.per_rank, options, problems),
        out,
    )
    return problems


def write(document: Document, drawings: Iterable[Drawing], out: Path, page: str = PAGE) -> None:
    writable(out / "figures")
    figures: dict[str, dict[str, Any]] = {}
    with style.styled():
        for drawing in drawings:
            name = drawing.name + (f"_{len(figures)}" if drawing.name in figures else "")
            picture = base64.b64encode(save(drawing, out / "figures", name)).decode()
            figures[name] = {"title": drawing.title, "left_out": drawing.left_out, "data": picture}
    if document.tables:
        writable(out / "tables")
        stem = "results" if page == PAGE else Path(page).stem
        replace(
            out / "tables" / f"{stem}.md", tables.markdown(document.tables, document.notes).encode()
        )
        replace(
            out / "tables" / f"{stem}.tex", tables.latex(document.tables, document.notes).encode()
        )
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    facts = {
        label: list(flatten(environment)) for label, environment in document.environments.items()
    }
    html = templates.get_template("page.html").render(
        document=document, figures=figures, facts=facts, most_rows=_MOST_ROWS
    )
    replace(out / page, html.encode(errors="replace"))
