"""What differs between the environments of two sets of runs."""

import re

from runner.results.environment import Change, changed_facts, flattened_facts
from runner.results.saved import Saved


def changes_between(base: Saved, new: Saved) -> list[Change]:
    return changed_facts(_facts(base), _facts(new))


def _facts(saved: Saved) -> dict[str, str]:
    """Return each fact's values in all folders of one side, by its dotted name."""
    values: dict[str, set[str]] = {}
    for environment in saved.environments.values():
        for name, value in flattened_facts(environment):
            values.setdefault(re.sub(r"^logs\.\d+", "logs", name), set()).add(value)
    table = saved.table
    values["hardware"] = set(table["hardware"].dropna())
    is_imported = table["source"].fillna("busbench") != "busbench"
    if settings := set(table["library_env"][is_imported].dropna()):
        values["library_env"] = settings
    return {name: " / ".join(sorted(texts)) for name, texts in values.items()}
