"""An x axis of dates and times in UTC. The label says what all ticks share, such as the year."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from runner.model.figure.values import Limits
from runner.report.plotting import ticks

# Matplotlib gives these two no types.
_date2num: Callable[..., Any] = dates.date2num
_num2date: Callable[..., datetime] = dates.num2date

# Lengths on the axis are in days.
_MINUTE = 1 / (24 * 60)
_SECOND = _MINUTE / 60
_YEAR = 365.25

# The longest axes that are about seconds, minutes and days. A longer one is about months.
_WITH_SECONDS = 5 * _MINUTE
_WITH_MINUTES = 3
_WITH_DAYS = 200

_MOST_TICKS = 14
# The steps between ticks: a length, and pandas' name for the step.
_STEPS = (
    *((count * _SECOND, f"{count}s") for count in (1, 2, 5, 10, 15, 30)),
    *((count * _MINUTE, f"{count}min") for count in (1, 2, 5, 10, 15, 30)),
    *((count / 24, f"{count}h") for count in (1, 2, 3, 6, 12, 24, 48)),
    (7, "W-MON"),
    (14, "2W-MON"),
    *((count * _YEAR / 12, f"{count}MS") for count in (1, 2, 3, 6)),
    *((count * _YEAR, f"{count}YS") for count in (1, 2, 5, 10, 20, 50, 100, 500, 1000)),
)


def numbers(times: pd.Series) -> np.ndarray:
    """Return the x of each time, which is matplotlib's number for it. A missing time gives NaN."""
    return np.asarray(_date2num(times.dt.tz_convert(None).to_numpy()), float)


def limits(seconds: Limits | None) -> Limits:
    """Return the x of each end of a figure's `xlim`, which is in seconds since 1970."""
    first, last = (
        None if end is None else float(_date2num(np.datetime64(round(end * 1e6), "us")))
        for end in seconds or (None, None)
    )
    return first, last


def written(x: float) -> str:
    """Return the time as a user may type it in `xlim`."""
    return f"{_time_at(x):%Y-%m-%dT%H:%M:%SZ}"


def set_up(plot: Axes) -> None:
    """Give the x axis its ticks and its label, once the data are drawn and any limits are set."""
    first, last = _first_and_last(plot)
    low, high = _view(plot)
    plot.set_xlim(low, high)
    if high - low <= _WITH_MINUTES:
        pattern = "%H:%M:%S" if high - low <= _WITH_SECONDS else "%H:%M"
        text = partial(_time_text, pattern)
        label = f"Time (UTC), {_days(first, last)}"
    elif high - low <= _WITH_DAYS:
        text = partial(_time_text, "%H:%M")
        years = dict.fromkeys([str(first.year), str(last.year)])
        label = f"Date (UTC), {'–'.join(years)}"
    elif first.year == last.year:
        text = partial(_month_text, "%b")
        label = f"Date (UTC), {first.year}"
    else:
        text = partial(_month_text, "%Y")
        label = "Date (UTC)"
    ticks.place(plot.xaxis, _choices, text, gap=0.8)
    plot.set_xlabel(label)


def _first_and_last(plot: Axes) -> tuple[datetime, datetime]:
    """Return the times that the label names: those of the data, or else of the chosen limits."""
    if plot.get_autoscalex_on() and plot.dataLim.width >= 0:
        return _time_at(plot.dataLim.x0), _time_at(plot.dataLim.x1)
    low, high = _view(plot)
    return _time_at(low), _time_at(high - _SECOND)  # an axis up to midnight ends with its day


def _view(plot: Axes) -> tuple[float, float]:
    """Return the axis's limits, far enough apart for two ticks, and within the calendar."""
    low, high = plot.get_xlim()
    if plot.get_autoscalex_on() and plot.dataLim.width == 0:
        # Around a single time, matplotlib would show years.
        low, high = plot.dataLim.x0 - 30 * _MINUTE, plot.dataLim.x0 + 30 * _MINUTE
    lacking = max(0, 2 * _SECOND - (high - low))
    earliest, latest = _date2num([datetime(1, 1, 1), datetime(9999, 12, 31)])
    return max(low - lacking / 2, earliest), min(high + lacking / 2, latest)


def _time_at(x: float) -> datetime:
    """Return the time to the nearest second, since a number of days is not exact."""
    return _num2date(x + _SECOND / 2, UTC).replace(microsecond=0)


def _choices(low: float, high: float) -> Iterator[Sequence[float]]:
    first, last = pd.Timestamp(_time_at(low)), pd.Timestamp(_time_at(high))
    for length, step in _STEPS:
        if (high - low) / length > _MOST_TICKS:
            continue
        if length > 2 * (high - low):
            return
        if step.endswith(("MS", "YS")):  # every choice of months has January, which names the year
            start = first.normalize().replace(month=1, day=1)
        elif step.endswith("MON"):
            start = first.normalize()
        else:
            start = first.floor(step)
        yield numbers(pd.date_range(start, last, freq=step).to_series()).tolist()


def _time_text(pattern: str, x: float) -> str:
    """Return the time of day by `pattern`, or the day for a tick at midnight."""
    time = _time_at(x)
    if time.hour or time.minute or time.second:
        return time.strftime(pattern)
    return f"{time.day} {time:%b}"


def _month_text(pattern_for_january: str, x: float) -> str:
    time = _time_at(x)
    return time.strftime(pattern_for_january if time.month == 1 else "%b")


def _days(first: datetime, last: datetime) -> str:
    """Return a day such as `3 Mar 2026`, or a range of days that names each month once."""
    end = f"{last.day} {last:%b %Y}"
    if first.date() == last.date():
        return end
    if first.month == last.month:
        return f"{first.day}–{end}"
    if first.year == last.year:
        return f"{first.day} {first:%b} – {end}"
    return f"{first.day} {first:%b %Y} – {end}"
