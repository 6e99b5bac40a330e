"""What series are called and in which order they stand, after the keys `labels` and `order`.

Take the name `mine, form=bw k=2, 8 ranks`. Its parts are `mine`, `form=bw`, `k=2` and `8 ranks`.
A user can refer to one part, to a part's bare value such as `bw` or `8`, or to several parts
together, as in `mine, form=bw`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from runner.model.axes import ARGUMENTS
from runner.model.figure import values

_SETTINGS = re.compile(r"[^\s=]+=\S*( [^\s=]+=\S*)+")
_OWNER = re.compile(rf"^({'|'.join(ARGUMENTS)})\.")  # as in `strategy.form=bw`


@dataclass(frozen=True)
class Names:
    """The methods take a `context`: more parts that are true of a series, but not in its name.

    A figure of `mine` alone calls a line `form=bw`. With the context `mine`, the label for
    `mine, form=bw` still finds that line.
    """

    labels: Mapping[str, str] = field(default_factory=dict)
    order: Sequence[str] = ()

    @classmethod
    def parse(cls, labels: object, order: object) -> Self:
        return cls(values.renamings(labels or {}), values.names_in_order(order or []))

    def under(self, other: "Names") -> "Names":
        """Return these names with `other` laid over them."""
        order = tuple(dict.fromkeys([*other.order, *self.order]))
        return Names({**self.labels, **other.labels}, order)

    def renamed(self, name: str, context: str = "", unsaid: Sequence[str] = ()) -> str:
        """Return the name after `labels`. A part that is renamed to nothing is left out.

        So are the parts `unsaid`, unless they have a label.
        """
        parts = parts_of(name)
        new_parts: dict[str, str] = {}
        for old in sorted(self.labels, key=lambda old: -len(parts_of(old))):
            found = _parts_meant(old, parts, context)
            if len(parts_of(old)) > 1 and found and new_parts.keys().isdisjoint(found):
                new_parts |= dict.fromkeys(found, "") | {found[0]: self.labels[old]}
        for part in parts:
            if word := next((word for word in _words_for(part) if word in self.labels), None):
                new_parts.setdefault(part, self.labels[word])
            elif part in unsaid:
                new_parts.setdefault(part, "")
        if not new_parts:
            return name
        return ", ".join(filter(None, (new_parts.get(part, part) for part in parts)))

    def all_renamed(
        self, names: Sequence[str], contexts: Sequence[str] = (), unsaid: Sequence[list[str]] = ()
    ) -> list[str]:
        """Return a different name for each series, so that none hides behind another."""
        contexts = contexts or [""] * len(names)
        new_names = list(map(self.renamed, names, contexts, unsaid or [[]] * len(names)))
        counts = Counter(new_names)
        seen: Counter[str] = Counter()
        result = []
        for old, new in zip(names, new_names, strict=True):
            name = new
            if counts[new] > 1 and new != old:
                name = f"{new} ({old})" if new else old
            seen[name] += 1  # long values are cut, and may then read alike
            result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return result

    def place(self, name: str, context: str = "") -> list[int]:
        """Return a sort key that follows `order`. A name that `order` does not list comes last."""
        order = enumerate(self.order)
        listed = [place for place, word in order if self.refers_to(word, name, context)]
        return [*listed, len(self.order)]

    def refers_to(self, word: str, name: str, context: str = "") -> bool:
        """Whether `word` means this series, by its old name or by its new one."""
        new_name = self.renamed(name, context)
        is_the_new_name = word == new_name or word in new_name.split(", ")
        return is_the_new_name or bool(_parts_meant(word, parts_of(name), context))


def parts_of(name: str) -> list[str]:
    parts = []
    for part in filter(None, name.split(", ")):
        parts += part.split(" ") if _SETTINGS.fullmatch(part) else [part]
    return parts


def shared_parts(names: Iterable[str]) -> list[str]:
    """Return the parts that each of one or more names has."""
    first, *others = map(parts_of, dict.fromkeys(names))
    return [part for part in first if all(part in other for other in others)]


def _parts_meant(words: str, parts: list[str], context: str) -> list[str]:
    """Return the `parts` that `words` refers to, or none unless every word refers to something."""
    wanted = set(parts_of(words))
    known = {word for part in (*parts, *parts_of(context)) for word in _words_for(part)}
    if not wanted <= known:
        return []
    return [part for part in parts if not wanted.isdisjoint(_words_for(part))]


def _words_for(part: str) -> tuple[str, ...]:
    """Return the words by which a user can refer to a part, the most exact first."""
    return part, _OWNER.sub("", part), _bare_value(part)


def _bare_value(part: str) -> str:
    """Return `580` for `driver=580`, `1024` for `1,024 ranks`, and `dgx1` for `on dgx1`."""
    _, _, value = part.partition("=")
    if value:
        return value
    if part[0].isdigit():
        return part.split(" ")[0].replace(",", "")
    return part.removeprefix("on ")
