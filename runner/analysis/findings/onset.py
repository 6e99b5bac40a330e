"""When a node became slow, as findings about that node tell it."""

from dataclasses import dataclass
from datetime import datetime

from runner.analysis.findings.finding import Finding
from runner.model.units import format_number

HISTORY_FIGURE = "history"


def clock_text(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


@dataclass(frozen=True, kw_only=True)
class Onset:
    time: datetime  # of the first slow reading, in UTC
    before_gb_s: float | None = None  # None if the node was never faster
    is_gradual: bool = False

    @property
    def since(self) -> str:
        return self.time.isoformat(timespec="seconds")

    @property
    def text(self) -> str:
        if self.before_gb_s is None:
            return f"It has been slow since it was first measured, at {clock_text(self.time)}."
        how = "declined" if self.is_gradual else "been slow"
        before = format_number(self.before_gb_s)
        return f"It has {how} since {clock_text(self.time)}, and ran at {before} GB/s before."


@dataclass(frozen=True, kw_only=True, eq=False)
class Datable(Finding):
    """A finding that earlier runs or passes can give an onset."""

    onset: Onset | None = None

    def _dated(self, sentence: str) -> str:
        return f"{sentence} {self.onset.text}" if self.onset else sentence
