"""Compare NCCL's own choice with the values of NCCL_ALGO and NCCL_PROTO that a sweep tried."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from runner.analysis.performance import nccl_exports
from runner.analysis.performance.nccl_exports import TUNABLE, Setting
from runner.analysis.table import grouping
from runner.analysis.table.scatter import NOISE, TIE, noise_range
from runner.model.columns import Row
from runner.results.saved import to_rows

_VARIABLES = ("NCCL_ALGO", "NCCL_PROTO")
_SET = re.compile(r"(?<!\S)NCCL_(?:ALGO|PROTO)=[^\s:;]+(?!\S)")  # not those that name collectives
_CHOICE = ("nccl_algo", "nccl_proto", "nccl_channels")
_LEAST_GAIN = 1.05  # each setting runs in processes of its own, and those differ by a few percent
DEFAULT = Setting()
T = TypeVar("T")


class Range(NamedTuple):
    sizes: list[int]
    setting: Setting


@dataclass(frozen=True)
class Sweep:
    """One collective under several settings."""

    name: str
    operation: str
    held: str | None  # the other library settings, which all its rows share
    rows: Mapping[Setting, Mapping[int, Row]]  # by size
    trials: Mapping[str, Mapping[int, Row]]  # of a tuner file, by the column `tuner` and by size

    @property
    def first_row(self) -> Row:
        return next(iter(self.rows[DEFAULT].values()))

    @property
    def sizes(self) -> list[int]:
        return sorted(self.rows[DEFAULT])

    @property
    def shares_a_gpu(self) -> bool:
        return any(row["sharing"] for row in self.rows[DEFAULT].values())

    @property
    def exportable(self) -> list[Setting]:
        return [setting for setting in sorted(self.rows) if not self.why_not_exportable(setting)]

    def why_not_exportable(self, setting: Setting) -> str | None:
        version = next(iter(self.rows[setting].values()))["library_version"]
        return nccl_exports.why_not(self.operation, setting, version)

    def gain(self, setting: Setting, size: int) -> float:
        """Return the default's time over the setting's time, or 1 if the two do not differ."""
        tried = self.rows[setting].get(size)
        return gain_of(self.rows[DEFAULT][size], tried) if tried else 1

    def worst(self, setting: Setting) -> tuple[float, int]:
        """Return the setting's least gain, and its size. Where it did not run, the gain is 0."""
        ran = self.rows[setting]
        return min((self.gain(setting, size) if size in ran else 0, size) for size in self.sizes)

    def ranges(self, settings: Collection[Setting]) -> Iterator[Range]:
        """Yield the runs of neighbouring sizes that one of `settings` serves best.

        Among equally good settings, an exportable one wins, and then the least harmful elsewhere.
        """

        def merit(setting: Setting) -> tuple[bool, float]:
            return not self.why_not_exportable(setting), self.worst(setting)[0]

        gains = {size: {each: self.gain(each, size) for each in settings} for size in self.sizes}
        for sizes, equals in runs_of_best(gains):
            yield Range(sizes, max(sorted(equals), key=merit))

    def harmless(self) -> Range | None:
        """Return the exportable setting that is nowhere slower, and faster at the most sizes."""
        found = [
            Range([size for size in self.sizes if self.gain(setting, size) > 1], setting)
            for setting in self.exportable
            if self.worst(setting)[0] >= 1
        ]
        return max((each for each in found if each.sizes), key=lambda r: len(r.sizes), default=None)

    def advice(self) -> list[Range]:
        ranges = list(self.ranges(self.exportable))
        if (harmless := self.harmless()) and harmless.setting not in [r.setting for r in ranges]:
            ranges.append(harmless)
        return ranges

    def withheld(self) -> list[Range]:
        """Return the sizes at which the fastest setting is one that nobody should export."""
        return [each for each in self.ranges(self.rows) if self.why_not_exportable(each.setting)]


def gain_of(default: Row, tried: Row) -> float:
    """Return the first row's time over the second's, or 1 if the two do not differ."""
    if tried["nccl_algo"] and all(tried[name] == default[name] for name in _CHOICE):
        return 1  # NCCL ran the same thing both times
    fast, slow = sorted((default, tried), key=lambda row: row["time_s"])
    is_beyond_noise = fast["noise_high_s"] < slow["noise_low_s"]
    if is_beyond_noise and slow["time_s"] > _LEAST_GAIN * fast["time_s"]:
        return float(default["time_s"] / tried["time_s"])
    return 1


def runs_of_best(gains: Mapping[int, Mapping[T, float]]) -> list[tuple[list[int], set[T]]]:
    """Return the runs of neighbouring sizes that gain, each with what is best at all its sizes.

    `gains` has the ascending sizes, each with the gain of everything that was tried there.
    """
    runs: list[tuple[list[int], set[T]]] = []
    for size, at_this_size in gains.items():
        best = max(at_this_size.values(), default=1)
        equals = {each for each, gain in at_this_size.items() if gain * TIE >= best and gain > 1}
        if runs and (common := runs[-1][1] & equals):
            runs[-1] = [*runs[-1][0], size], common
        else:
            runs.append(([size], equals))
    return [(sizes, equals) for sizes, equals in runs if equals]


def sweeps_of(points: pd.DataFrame) -> Iterator[Sweep]:
    """Yield each collective that ran with the default and with another setting, all else equal."""
    rows = points[points["operation"].isin(TUNABLE) & points["backend"].isin(["nccl", "rccl"])]
    rows = rows[(rows["requested_bytes"].fillna(0) > 0) & (rows["ranks"].fillna(2) > 1)]
    if rows["library_env"].isna().all():
        return
    rows = rows.assign(**dict(zip(NOISE, noise_range(rows), strict=True)))
    axes = [*grouping.comparable(rows, but=["library_env", "tuner"]), "library_env"]
    all_settings = settings_of(rows)
    rows = rows.assign(library_env=_library_texts(rows).map(_other_settings))
    names = grouping.names(rows, axes)
    for positions in grouping.groups(rows, axes):
        settings = all_settings.iloc[positions]
        if settings.nunique() < 2:
            continue
        measured = to_rows(rows.iloc[positions])
        by_setting: dict[Setting, dict[int, Row]] = {}
        by_trial: dict[str, dict[int, Row]] = {}
        for setting, row in zip(settings, measured, strict=True):
            if row["tuner"]:
                by_trial.setdefault(row["tuner"], {})[row["requested_bytes"]] = row
            else:
                by_setting.setdefault(setting, {})[row["requested_bytes"]] = row
        if DEFAULT in by_setting:
            yield Sweep(
                name=names[positions[0]],
                operation=measured[0]["operation"],
                held=measured[0]["library_env"],
                rows=by_setting,
                trials=by_trial,
            )


def settings_of(rows: pd.DataFrame) -> "pd.Series[Any]":
    """Return each row's `Setting`."""
    return _library_texts(rows).map(setting_in)


def _library_texts(rows: pd.DataFrame) -> "pd.Series[Any]":
    return rows["library_env"].astype(object).fillna("")


def setting_in(text: str) -> Setting:
    """Return the setting in a row's `library_env`."""
    values = dict(found.split("=", 1) for found in _SET.findall(text))
    return Setting(*(values.get(name, "") for name in _VARIABLES))


def _other_settings(text: str) -> str | None:
    return " ".join(_SET.sub("", text).split()) or None
