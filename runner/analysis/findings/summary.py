"""What a page and the terminal lead with: a verdict, and at most ten findings, worst first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

MOST_FINDINGS = 10
_MOST_LINES = 200  # of one section


class Level(IntEnum):
    FAULT = 0
    WARNING = 1
    RESULT = 2
    NOTE = 3
    DETAIL = 4  # never among the leading findings


@dataclass(frozen=True)
class Section:
    heading: str
    level: Level
    lines: list[str]
    leading: list[str]
    verdict: str
    figure: str


@dataclass
class Summary:
    all_clear: str = ""  # opens the verdict unless there is a fault or a warning
    sections: list[Section] = field(default_factory=list)
    outcome: str = ""  # a pass or a fail, which opens it in any case

    def add(
        self,
        heading: str,
        level: Level,
        lines: Iterable[str],
        verdict: str = "",
        leading: Sequence[str] | None = None,
        figure: str = "",
    ) -> None:
        """One source of findings. `lines` are sentences, worst first.

        `verdict` is its sentence in the verdict. `leading` stands for `lines` among the leading
        findings, where those are many and alike. `figure` names the figure that shows the first.
        """
        listed = list(lines)
        leading = list(listed if leading is None else leading)[:MOST_FINDINGS]
        if len(listed) > _MOST_LINES:
            listed[_MOST_LINES:] = [f"... and {len(listed) - _MOST_LINES:,} more."]
        if listed or verdict:
            self.sections.append(Section(heading, level, listed, leading, verdict, figure))
            self.sections.sort(key=lambda section: section.level)

    def lines(self, heading: str) -> list[str]:
        return [line for each in self.sections if each.heading == heading for line in each.lines]

    @property
    def level(self) -> Level:
        return min([Level.RESULT, *(section.level for section in self.sections)])

    @property
    def verdict(self) -> str:
        opening = self.outcome or (self.all_clear if self.level > Level.WARNING else "")
        return " ".join(filter(None, [opening, *(section.verdict for section in self.sections)]))

    def figures(self, level: Level = Level.DETAIL) -> list[str]:
        """The names of the figures that show the findings down to `level`, worst first."""
        return [each.figure for each in self.sections if each.figure and each.level <= level]

    def leading(self, most: int = MOST_FINDINGS) -> list[tuple[Level, str]]:
        """Problems before results. Sections take turns, so that no long one hides another."""
        turns = sorted(
            (section.level > Level.WARNING, turn, place)
            for place, section in enumerate(self.sections)
            if section.level < Level.DETAIL
            for turn in range(len(section.leading))
        )
        chosen = sorted((place, turn) for _, turn, place in turns[:most])
        return [(self.sections[at].level, self.sections[at].leading[turn]) for at, turn in chosen]

    def has_more(self, most: int = MOST_FINDINGS) -> bool:
        """Whether the sections hold findings beyond the leading ones."""
        held = (max(len(s.lines), len(s.leading)) for s in self.sections if s.level < Level.DETAIL)
        return sum(held) > len(self.leading(most))


def joined(names: Sequence[str], most: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 9 more`."""
    parts = list(names) if len(names) <= most else [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def span(texts: Iterable[str]) -> str:
    """`a to z` from the first and the last, or `a` if they read alike."""
    listed = list(texts)
    return " to ".join(dict.fromkeys([*listed[:1], *listed[-1:]]))
