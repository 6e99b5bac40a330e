"""An import's messages to the user. The first few of each kind are shown, and the rest counted."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from runner.model.errors import brief

_SHOWN = 3


class Messages:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, text: str) -> None:
        text = brief(text, 600)
        if text not in self._first[kind]:
            self._counts[kind] += 1
            if self._counts[kind] <= _SHOWN:
                self._first[kind].append(text)

    def __iter__(self) -> Iterator[str]:
        for kind, count in self._counts.items():
            yield from self._first[kind]
            if count > _SHOWN:
                yield f"... and {count - _SHOWN:,} more like these ({kind})"
