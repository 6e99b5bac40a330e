"""The `diagnose` command: name the slow GPUs, nodes and links."""

from typing import Any

from runner.analysis.overview import Overview, diagnosis_of
from runner.commands.check import Expect, rules_if_judged
from runner.results.saved import Saved


def diagnose(results: Saved, expect: Expect = None) -> Overview:
    results = results.only_measured("diagnose")
    return diagnosis_of(results, rules_if_judged(results, expect))


def as_json(found: Overview) -> dict[str, Any]:
    return found.verdict.diagnosis_json() if found.verdict else found.state.as_json()
