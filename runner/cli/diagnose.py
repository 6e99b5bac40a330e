"""Name the GPU or node that slow pairs have in common, apart from slow links and failed runs.

Exits with 1 on any finding.
"""

import json
import sys
from pathlib import Path

from runner.analysis.diagnose import diagnose
from runner.cli import terminal
from runner.cli.parser import Parser
from runner.cli.report import destination
from runner.errors import UsageError
from runner.report import document, verdicts
from runner.results import saved

_PAGE = "diagnosis.html"


def main(arguments: list[str]) -> int:
    parser = Parser("diagnose", __doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    parser.add_argument(
        "--json",
        action="store_true",
        help="print an object; `slow` lists hosts or devices, worst first",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="default: the result folder, or a new one for several",
    )
    options = parser.parse(arguments)
    results = saved.load(options.folders)
    result = diagnose(results)
    if not result.compared and not result.failed:
        raise UsageError(
            "there is nothing to compare. diagnose takes a pair matrix of 3 or more ranks "
            "(+experiment=p2p, or nvbandwidth's), runs over 3 or more pairs of nodes, "
            "or per-rank times"
        )
    page, drawings = verdicts.diagnosis(result, results.table)
    out = destination(results, options.out, "diagnose")
    if options.json:
        print(json.dumps(result.as_json(), indent=1))
    else:
        for line in (*page.notes, *page.findings["Diagnosis"]):
            terminal.say(line)
    document.write(page, drawings, out, _PAGE)
    print(f"Diagnosis: {out / _PAGE}", file=sys.stderr if options.json else sys.stdout)
    return int(result.found)
