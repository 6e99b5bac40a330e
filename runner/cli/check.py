"""Pass or fail: hold results to `expect:` rules, or else to what their hardware should give.

Exits with 0 only on a pass. A missed limit, a failed row, a rule that matches nothing, an
unfinished run and results without any reference all give 1.
"""

import json
from pathlib import Path

from runner.analysis.acceptance.result import PASS
from runner.analysis.table.caveats import caveats
from runner.cli.parser import Parser
from runner.cli.terminal import print_line
from runner.commands.check import check
from runner.config import expectations
from runner.results import saved


def main(arguments: list[str]) -> int:
    parser = Parser("check", __doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    parser.add_argument(
        "--expect",
        type=Path,
        action="append",
        metavar="FILE",
        help="YAML with `expect:` rules (default: those that each run was made with)",
    )
    parser.add_argument("--json", action="store_true", help="print an object with a `verdict`")
    options = parser.parse(arguments)
    rules = None
    if options.expect:
        rules = [rule for path in options.expect for rule in expectations.read(path)]
    results = saved.load(options.folders)
    result = check(results, rules)
    if options.json:
        print(json.dumps(result.as_json(), indent=1))
    else:
        for line in (*caveats(results.table), *result.lines(), result.sentence()):
            print_line(line)
    return 0 if result.verdict == PASS else 1
