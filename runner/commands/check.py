"""The `check` command: hold results to their limits."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.analysis.acceptance.evaluate import evaluate
from runner.analysis.acceptance.limits import Rules
from runner.analysis.acceptance.result import CheckResult
from runner.analysis.table.pooling import PooledResults
from runner.analysis.verdict import Verdict
from runner.config import expectations
from runner.model.errors import UsageError
from runner.results import folder as files
from runner.results.saved import Saved


def check(results: Saved, expect: Sequence[Any] | None = None) -> CheckResult:
    """`expect` has rules as they are written in YAML. They replace each folder's own."""
    results = results.only_measured("check")
    if expect is None:
        rules = saved_rules(results)
    else:
        rules = dict.fromkeys([*results.files, ""], expectations.parse(expect))
    return evaluate(PooledResults(results), rules)


def saved_rules(results: Saved) -> Rules:
    """Return the rules that each folder was made with."""
    rules = {}
    for label, config in results.configs.items():
        try:
            rules[label] = expectations.parse(config.get("expect") or [])
        except UsageError as error:
            raise UsageError(f"{results.files[label].with_name(files.CONFIG)}: {error}") from None
    return rules


def write_verdict(verdict: Verdict, out: Path) -> None:
    contents = {"check.json": verdict.check.as_json()}
    if verdict.diagnosis:
        contents["diagnosis.json"] = verdict.diagnosis.as_json()
    for name, content in contents.items():
        files.replace(out / name, (json.dumps(content, indent=1) + "\n").encode())
