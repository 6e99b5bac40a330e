"""Read tags, hosts and a rank count off the end of a log's path: `{algo}/{host}_{host}.log`."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from runner.model import axes
from runner.model.errors import UsageError, brief

_FIELD = re.compile(r"(\{[^{}]*\}|\*+)")
_MOST_FIELDS = 8
_FIELD_FORMS = {"{ranks}": r"[1-9][0-9]{0,6}", "{host}": r"[^/\s]+"}


@dataclass
class Labels:
    tags: dict[str, str] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    ranks: int | None = None


class PathPattern:
    def __init__(self, text: str) -> None:
        self.text = brief(text, 200)
        parts = _FIELD.split(text.removeprefix("./"))
        literals, fields = parts[::2], parts[1::2]
        self.names = [part[1:-1] for part in fields if part[0] == "{"]
        self.tags = [name for name in self.names if name not in ("host", "ranks")]
        unique_names = [name for name in self.names if name != "host"]
        has_stray_brace = any("{" in literal or "}" in literal for literal in literals)
        if not self.names or has_stray_brace:
            raise self._refusal("needs fields in braces, as in '{algo}/{host}_{host}.log'")
        if len(fields) > _MOST_FIELDS:
            raise self._refusal(f"has more than the limit of {_MOST_FIELDS} fields")
        if "" in literals[1:-1]:
            raise self._refusal("has two fields with nothing between them")
        repeats_a_name = len(set(unique_names)) < len(unique_names)
        if repeats_a_name or not all(map(axes.is_tag_name, unique_names)):
            raise self._refusal("needs names of letters, digits, _ and -. Only {host} may repeat")
        self._greedy = _compiled(literals, fields, lazy=False)
        self._lazy = _compiled(literals, fields, lazy=True)

    def labels(self, path: Path) -> Labels | None:
        """Return what the path says, or None if the pattern does not fit it.

        `{a}_{b}` fits `x_y_z` in two ways, and is refused: the longest and the shortest reading
        of each field must agree.
        """
        absolute = os.path.abspath(path)
        greedy = self._greedy.search(absolute)
        lazy = self._lazy.search(absolute)
        if not (greedy and lazy):
            return None
        labels = Labels()
        for name, value, other in zip(self.names, greedy.groups(), lazy.groups(), strict=True):
            if value != other:
                both = f"'{brief(value)}' or '{brief(other)}'"
                raise self._refusal(f"fits {brief(path, 200)} in two ways: {{{name}}} is {both}")
            if name == "host":
                labels.hosts.append(value)
            elif name == "ranks":
                labels.ranks = int(value)
            else:
                labels.tags[name] = value
        return labels

    def _refusal(self, why: str) -> UsageError:
        return UsageError(f"--pattern '{self.text}' {why}")


def _compiled(literals: list[str], fields: list[str], lazy: bool) -> re.Pattern[str]:
    """Return a regular expression for a path's end, with a group for each field in braces."""
    suffix = "?" if lazy else ""
    pattern = "(?:^|/)" + re.escape(literals[0])
    for text, literal in zip(fields, literals[1:], strict=True):
        if text.startswith("*"):
            pattern += f"[^/]*{suffix}"
        else:
            form = _FIELD_FORMS.get(text, "[^/]+")
            pattern += f"({form}{suffix})"
        pattern += re.escape(literal)
    return re.compile(pattern + r"\Z")
