"""Every measure: a column of results that says how well a point ran.

A measure is declared here and nowhere else. Its column, its place in the table of results, its
label in figures, its pooling, and its use in `expect:` rules and `objective=` all follow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from runner.model.units import format_number, format_share, format_time

SECONDS, GB_S = "s", "GB/s"


class Pooled(Enum):
    """How the rows of several runs, or of several nodes, become one value."""

    MEDIAN = auto()
    LEAST = auto()
    GREATEST = auto()
    AT_THE_MEDIAN_TIME = auto()  # for a rate, so that it still agrees with the pooled time


@dataclass(frozen=True, kw_only=True)
class Measure:
    column: str
    unit: str | None  # None for a share or a count
    more_is_better: bool
    title: str  # within a sentence
    label: str  # on a figure's axis
    about: str = ""  # for the manual, where the title does not say enough
    heading: str | None = None  # in the table of results, which leaves out a measure without one
    text: Callable[[Any], str] = format_number
    aliases: tuple[str, ...] = ()
    pooled: Pooled = Pooled.MEDIAN
    type: type = float
    in_percent: bool = False  # on an axis, and in a table that has one unit for all its cells
    from_the_driver: bool = False  # every row that ran on a GPU here should have a value

    @property
    def is_time(self) -> bool:
        return self.unit == SECONDS

    @property
    def is_rate(self) -> bool:
        """Whether the measure is some amount divided by `time_s`."""
        return self.pooled is Pooled.AT_THE_MEDIAN_TIME


def _time(column: str, title: str, label: str, heading: str | None, **more: Any) -> Measure:
    return Measure(
        column=column,
        unit=SECONDS,
        more_is_better=False,
        title=title,
        label=label,
        heading=heading,
        text=format_time,
        **more,
    )


def _rate(column: str, unit: str | None, title: str, label: str, **more: Any) -> Measure:
    return Measure(
        column=column,
        unit=unit,
        more_is_better=True,
        title=title,
        label=label,
        pooled=Pooled.AT_THE_MEDIAN_TIME,
        **more,
    )


_PERCENT = "{:.0%}".format

# The table of results has its columns in this order.
_DECLARED = (
    _time(
        "time_s",
        "time per call",
        "Time per call",
        "time per call",
        aliases=("time",),
        about="The median time of one call.",
    ),
    _time("time_min_s", "best time per call", "Best time per call", "best", pooled=Pooled.LEAST),
    _time("time_p25_s", "lower quartile of the time", "Time per call, lower quartile", None),
    _time("time_p75_s", "upper quartile of the time", "Time per call, upper quartile", None),
    _time(
        "time_p99_s",
        "99th percentile of the time",
        "Time per call, 99th percentile",
        "p99",
        about="The 99th percentile of the time. It needs 100 samples.",
    ),
    _time(
        "time_max_s", "worst time per call", "Worst time per call", "worst", pooled=Pooled.GREATEST
    ),
    _rate(
        "algbw_gb_s",
        GB_S,
        "bandwidth",
        "Bandwidth (GB/s)",
        heading="algbw GB/s",
        aliases=("algbw",),
        about="The size divided by the time. A collective on one rank has no rates.",
    ),
    _rate(
        "busbw_gb_s",
        GB_S,
        "bus bandwidth",
        "Bus bandwidth (GB/s)",
        heading="busbw GB/s",
        aliases=("busbw",),
        about="algbw, scaled to the bytes that cross one rank's link.",
    ),
    _rate(
        "gflop_s", "GFLOP/s", "arithmetic rate", "GFLOP/s", heading="GFLOP/s", aliases=("gflops",)
    ),
    _rate(
        "link_share",
        None,
        "share of the link's rate",
        "Share of the link's nominal rate",
        heading="of link",
        about="algbw divided by `link_gb_s`.",
        text=_PERCENT,
    ),
    _rate(
        "bound_share",
        None,
        "share of the bound",
        "Share of the bound",
        heading="of bound",
        about="`bound_s` divided by the time. It is empty if the ranks did not run on the "
        "topology's links, or if they beat the bound by more than 5%.",
        text=format_share,
        in_percent=True,
    ),
    _time("time_alone_s", "time without computation", "Time per call, alone", "alone"),
    _time("compute_s", "time of the computation", "Time of the computation", "compute"),
    _time(
        "compute_alone_s",
        "time of the computation alone",
        "Time of the computation, alone",
        "compute alone",
    ),
    Measure(
        column="hidden_share",
        unit=None,
        more_is_better=True,
        title="share hidden by computation",
        label="Share of the time that is hidden",
        heading="hidden",
        about="The time that overlap saves, as a share of the shorter of the two parts.",
        text=_PERCENT,
    ),
    Measure(
        column="temperature_c",
        unit="°C",
        more_is_better=False,
        title="temperature",
        label="Temperature of the hottest GPU (°C)",
        about="The hottest GPU's temperature after the last sample.",
        pooled=Pooled.GREATEST,
        type=int,
        from_the_driver=True,
    ),
    Measure(
        column="link_errors",
        unit=None,
        more_is_better=False,
        title="link errors",
        label="Link errors",
        about="PCIe replays and NVLink errors during the point. It is empty if none was seen "
        "but a counter could not be read.",
        pooled=Pooled.GREATEST,
        type=int,
        from_the_driver=True,
    ),
)

MEASURES = {measure.column: measure for measure in _DECLARED}
MEASURE_ALIASES = {alias: measure.column for measure in _DECLARED for alias in measure.aliases}
