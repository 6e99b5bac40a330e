"""The `compare` command: say of each point whether NEW is slower than BASE."""

from collections.abc import Sequence
from pathlib import Path

from runner.analysis.comparison import matching
from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.result import Comparison
from runner.report.html import document
from runner.report.plotting import scheme
from runner.report.sections.comparison import page, ratios
from runner.results import folder as files
from runner.results.saved import Saved, to_rows

PAGE = "comparison.html"


def compare(
    base: Saved,
    new: Saved,
    *,
    threshold: float | str = Criteria.threshold,
    noise: float | str | None = None,
    strict: bool = False,
    ignore: Sequence[str] = (),
) -> Comparison:
    """Each item of `ignore` is a column, or several with commas between them."""
    return matching.compare(
        base.only_measured("compare"),
        new.only_measured("compare"),
        Criteria.parse(threshold, noise, strict),
        [name for names in ignore for name in names.split(",")],
    )


def write(result: Comparison, base: page.Side, new: page.Side, out: Path) -> document.Document:
    """Write the comparison's page, figures and table, and return the page."""
    files.writable(out)
    made = page.document(result, base, new)
    with scheme.in_force(scheme.Scheme.of(new.saved)):
        document.write(made, ratios.drawings(result), out, PAGE)
    files.replace(out / "comparison.csv", files.table_bytes(to_rows(result.points), result.columns))
    return made
