"""Name slow GPUs, nodes and links, groups with a slow way between them, and failed runs.

Exits with 1 on any finding.
"""

import json
import sys
from pathlib import Path

from runner.cli import summary
from runner.cli.parser import Parser
from runner.commands.diagnose import diagnose
from runner.commands.inputs import destination
from runner.report.html import document
from runner.report.sections.diagnosis import page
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
    out = destination(results, options.out, "diagnose")
    made = page.document(result, results)
    if options.json:
        print(json.dumps(result.as_json(), indent=1))
    else:
        summary.show(made)
    document.write(made, page.drawings(result, results), out, _PAGE)
    print(f"Diagnosis: {out / _PAGE}", file=sys.stderr if options.json else sys.stdout)
    return int(result.has_fault)
