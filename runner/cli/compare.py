"""Compare two sets of results, and call each point faster, slower, the same or inconclusive.

Nodes are matched by name. A node that only NEW has is compared with all of BASE's nodes. Exits
with 1 if a point is slower, newly erratic, wrong or newly failing, if NEW stopped early, or if no
point matches.
"""

import os
from pathlib import Path

from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.intervals import ASSUMED_NOISE
from runner.cli import summary, terminal
from runner.cli.parser import Parser
from runner.commands.compare import PAGE, compare, write
from runner.report.sections.comparison import page
from runner.results import folder as files
from runner.results import saved


def main(arguments: list[str]) -> int:
    parser = Parser("compare", __doc__)
    parser.add_argument(
        "base",
        metavar="BASE",
        help="the earlier results: a result folder, a folder of them, or a,b,c",
    )
    parser.add_argument("new", metavar="NEW", help="the results to judge, in the same forms")
    default = f"{Criteria.threshold:.0%}"
    parser.add_argument(
        "--threshold",
        default=default,
        help=f"the least change that counts: 5%% or 0.05 (default {default}%)",
    )
    parser.add_argument(
        "--noise",
        help="assume at least this standard deviation between runs "
        f"(default: what the repeats show, or {ASSUMED_NOISE:.1%}% without them)",
    )
    parser.add_argument("--strict", action="store_true", help="also exit 1 if NEW lacks a point")
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="COLUMN,...",
        help="match points that differ in these columns",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="where to write (default: a new folder under outputs/)",
    )
    options = parser.parse(arguments)
    base = page.Side(options.base, saved.load(_paths(options.base)))
    new = page.Side(options.new, saved.load(_paths(options.new)))
    result = compare(
        base.saved,
        new.saved,
        threshold=options.threshold,
        noise=options.noise,
        strict=options.strict,
        ignore=options.ignore,
    )
    out = options.out or files.new_path("compare")
    summary.show(write(result, base, new, out))
    terminal.print_line()
    terminal.print_line(f"Comparison: {out / PAGE}")
    return int(result.regressed)


def _paths(side: str) -> list[Path]:
    return [Path(name) for name in ([side] if os.path.exists(side) else side.split(","))]
