"""Find the rules that saved results are to be held to, and hold them to those."""

from runner.analysis.acceptance.evaluate import Rules, check
from runner.analysis.acceptance.result import Checked
from runner.config import expectations
from runner.model.errors import UsageError
from runner.results.folder import CONFIG
from runner.results.saved import Saved


def against(results: Saved, given: object = None) -> Checked:
    """`given` rules replace each folder's own."""
    if given is None:
        return check(results, _own_rules(results))
    return check(results, dict.fromkeys([*results.files, ""], expectations.parse(given)))


def _own_rules(results: Saved) -> Rules:
    rules = {}
    for label, config in results.configs.items():
        try:
            rules[label] = expectations.parse(config.get("expect") or [])
        except UsageError as error:
            raise UsageError(f"{results.files[label].with_name(CONFIG)}: {error}") from None
    return rules
