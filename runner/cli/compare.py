"""Say of each point whether NEW is faster, slower, the same or inconclusive against BASE.

Each side is a result folder, a folder of several runs, or folders joined by commas. Exits with 1
if a point is slower, wrong or newly failing, if NEW stopped early, or if no point matches.
"""

import os
from pathlib import Path

from runner.analysis.comparison import matching
from runner.analysis.comparison.intervals import ASSUMED_NOISE
from runner.analysis.comparison.significance import Rules
from runner.cli import summary, terminal
from runner.cli.parser import Parser
from runner.report.html import document
from runner.report.sections.comparison.page import comparison
from runner.results import folder as files
from runner.results import saved

_PAGE = "comparison.html"


def main(arguments: list[str]) -> int:
    parser = Parser("compare", __doc__)
    parser.add_argument("base", metavar="BASE")
    parser.add_argument("new", metavar="NEW")
    default = f"{Rules.threshold:.0%}"
    parser.add_argument(
        "--threshold",
        default=default,
        help=f"the least change that counts: 5%% or 0.05 (default {default}%)",
    )
    parser.add_argument(
        "--noise",
        help="the least standard deviation of a run "
        f"(default: as repeats show it, or {ASSUMED_NOISE:.1%}% without them)",
    )
    parser.add_argument("--strict", action="store_true", help="also exit 1 if NEW lacks a point")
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
    rules = Rules.parse(options.threshold, options.noise, options.strict)
    paths = map(_paths, (options.base, options.new))
    base, new = (saved.load(side).without_predictions("compare") for side in paths)
    ignore = [name for names in options.ignore for name in names.split(",")]
    result = matching.compare(base, new, rules, ignore)
    out = options.out or files.new_path("compare")
    files.writable(out)
    sides = {"BASE": (options.base, base), "NEW": (options.new, new)}
    page, drawings = comparison(result, sides)
    summary.show(page)
    document.write(page, drawings, out, _PAGE)
    files.replace(
        out / "comparison.csv", files.table_bytes(saved.to_rows(result.points), result.columns)
    )
    terminal.print_line()
    terminal.print_line(f"Comparison: {out / _PAGE}")
    return int(result.regressed)


def _paths(side: str) -> list[Path]:
    return [Path(name) for name in ([side] if os.path.exists(side) else side.split(","))]
