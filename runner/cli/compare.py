"""Say of each point whether NEW is faster, slower, the same or inconclusive against BASE.

Each side is a result folder, a folder of several runs, or folders joined by commas. Exits with 1
if a point is slower or newly fails, or if none matches.
"""

import os
from pathlib import Path

from runner.analysis import compare
from runner.cli import terminal
from runner.cli.parser import Parser
from runner.errors import UsageError, brief, choose
from runner.report import document, verdicts
from runner.results import folder as files
from runner.results import saved
from runner.results.columns import AXES

_PAGE = "comparison.html"


def main(arguments: list[str]) -> int:
    parser = Parser("compare", __doc__)
    parser.add_argument("base", metavar="BASE")
    parser.add_argument("new", metavar="NEW")
    default = f"{compare.DEFAULT_THRESHOLD:.0%}"
    parser.add_argument(
        "--threshold",
        default=default,
        help=f"the least change that counts: 5%% or 0.05 (default {default}%)",
    )
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="COLUMN,...",
        help="match points that differ in these",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: a new folder under outputs/"
    )
    options = parser.parse(arguments)
    threshold = _fraction(options.threshold)
    ignore = [
        choose("column", name, AXES, {"gpus": "ranks"})
        for names in options.ignore
        for name in names.split(",")
    ]
    base, new = (saved.load(_paths(side)) for side in (options.base, options.new))
    result = compare.compare(base, new, threshold, ignore)
    out = options.out or files.new_path("compare")
    files.writable(out)
    page, drawings = verdicts.comparison(result, threshold)
    for note in page.notes:
        terminal.say(note)
    terminal.show_tables(page.tables)
    terminal.show_sections(page.findings)
    if result.points.empty:
        terminal.say(
            "  No point was measured on both sides. --ignore COLUMN matches across a difference."
        )
    page.findings = {"Verdict": page.findings["Verdict"]} | page.findings
    document.write(page, drawings, out, _PAGE)
    files.replace(
        out / "comparison.csv", files.table_bytes(saved.to_rows(result.points), result.columns)
    )
    terminal.say()
    terminal.say(f"Comparison: {out / _PAGE}")
    return int(result.regressed or result.points.empty)


def _paths(side: str) -> list[Path]:
    return [Path(name) for name in ([side] if os.path.exists(side) else side.split(","))]


def _fraction(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = -1
    if not 0 < value < 1000:
        raise UsageError(f"--threshold {brief(text)}: write a share above 0, such as 5% or 0.05")
    return value / 100 if text.endswith("%") or value >= 1 else value
