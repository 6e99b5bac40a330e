"""Which NCCL_ALGO and NCCL_PROTO beat NCCL's own choice, at which sizes, and at what cost."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from runner.analysis import axes, pooling
from runner.analysis.summary import Level, Summary, span
from runner.analysis.winners import TIE
from runner.model.columns import Row
from runner.model.units import format_number, format_size
from runner.results.saved import of_table, to_rows

HEADING = "Tuning"
_TUNABLE = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce")
_VARIABLES = ("NCCL_ALGO", "NCCL_PROTO")
_SET = re.compile(r"(?<!\S)NCCL_(?:ALGO|PROTO)=[^\s:;]+(?!\S)")  # not those that name collectives
_CHOICE = ("nccl_algo", "nccl_proto", "nccl_channels")
_LEAST_GAIN = 1.05  # each setting runs in processes of its own, and those differ by a few percent

Setting = tuple[str, ...]  # a value for each of the variables, or ""
_DEFAULT: Setting = ("", "")


class Range(NamedTuple):
    sizes: list[int]
    setting: Setting


@dataclass(frozen=True)
class Sweep:
    """One collective under several settings."""

    name: str
    operation: str
    rows: Mapping[Setting, Mapping[int, Row]]  # by size

    @property
    def sizes(self) -> list[int]:
        return sorted(self.rows[_DEFAULT])

    def gain(self, setting: Setting, size: int) -> float:
        """The default's time over the setting's. It is 1 within noise, or where both ran alike."""
        default, own = self.rows[_DEFAULT][size], self.rows[setting].get(size)
        if not own or (own["nccl_algo"] and all(own[name] == default[name] for name in _CHOICE)):
            return 1
        fast, slow = sorted((default, own), key=lambda row: row["time_s"])
        apart = (fast["time_p75_s"] or 0) < (slow["time_p25_s"] or slow["time_s"])
        counts = apart and slow["time_s"] > _LEAST_GAIN * fast["time_s"]
        return default["time_s"] / own["time_s"] if counts else 1

    def worst(self, setting: Setting) -> tuple[float, int]:
        """Its least gain, and the size there. A size at which it did not run has a gain of 0."""
        return min(
            (self.gain(setting, size) * (size in self.rows[setting]), size) for size in self.sizes
        )

    def ranges(self) -> Iterator[Range]:
        """Runs of sizes that one setting serves best. Of equals, the least harmful elsewhere."""
        runs: list[tuple[list[int], set[Setting]]] = []
        for size in self.sizes:
            gains = {setting: self.gain(setting, size) for setting in self.rows}
            best = max(gains.values())
            equals = {setting for setting, gain in gains.items() if gain * TIE >= best and gain > 1}
            if runs and (common := runs[-1][1] & equals):
                runs[-1] = [*runs[-1][0], size], common
            else:
                runs.append(([size], equals))
        for sizes, equals in runs:
            if equals:
                yield Range(sizes, max(sorted(equals), key=lambda own: self.worst(own)[0]))

    def harmless(self) -> Range | None:
        """Of the settings that are nowhere slower, the one that is faster at the most sizes."""
        found = [
            Range([size for size in self.sizes if self.gain(setting, size) > 1], setting)
            for setting in sorted(self.rows)
            if self.worst(setting)[0] >= 1
        ]
        return max((each for each in found if each.sizes), key=lambda r: len(r.sizes), default=None)

    def advice(self) -> list[Range]:
        ranges = list(self.ranges())
        if (harmless := self.harmless()) and harmless.setting not in [r.setting for r in ranges]:
            ranges.append(harmless)
        return ranges


def add(summary: Summary, points: pd.DataFrame, table: pd.DataFrame) -> bool:
    """Returns whether there is advice. A setting that gave a wrong result in `table` gets none."""
    rows, wrong = _tunable(points), table["library_env"][table["status"] == "wrong"].dropna()
    rows = rows[~rows["library_env"].isin(wrong)]
    over_sockets = axes.over_sockets(rows)
    if not (found := list(_sweeps(rows[~over_sockets]))):
        if any(_sweeps(rows[over_sockets])):
            text = "No setting is recommended: ranks that share a GPU say nothing of NCCL's speed."
            summary.add(HEADING, Level.RESULT, [text])
        return False
    lines = [line for sweep in found for line in _lines(sweep)]
    summary.add(HEADING, Level.RESULT, [*lines, *_caution(found)], _verdict(found))
    return True


def passed_over(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Which of these measured rows have a setting that is best for their collective at no size."""
    points = pooling.over_members(pooling.over_repeats(of_table(rows)))
    tried, best = set(), set()
    for sweep in _sweeps(_tunable(points)):
        tried |= {(sweep.operation, setting) for setting in sweep.rows if setting != _DEFAULT}
        best |= {(sweep.operation, each.setting) for each in sweep.advice()}
    settings = rows["library_env"].astype(object).fillna("").map(_setting)
    pairs = pd.Series(list(zip(rows["operation"], settings, strict=True)), rows.index)
    return pairs.isin(tried - best)


def _tunable(points: pd.DataFrame) -> pd.DataFrame:
    rows = points[points["operation"].isin(_TUNABLE) & points["backend"].isin(["nccl", "rccl"])]
    return rows[(rows["requested_bytes"].fillna(0) > 0) & (rows["ranks"].fillna(2) > 1)]


def _sweeps(rows: pd.DataFrame) -> Iterator[Sweep]:
    """Those that have the default and another setting, all else being equal."""
    if rows["library_env"].isna().all():
        return
    texts = rows["library_env"].astype(object).fillna("")
    job = axes.comparable(rows, but=["library_env"])
    others = texts.map(lambda text: " ".join(_SET.sub("", text).split()) or None)
    rows = rows.assign(library_env=others, setting=texts.map(_setting))
    names = axes.names(rows, [*job, "library_env"])
    for positions in axes.groups(rows, [*job, "library_env"]):
        own, settings = dict[Setting, dict[int, Row]](), rows["setting"].iloc[positions]
        if settings.nunique() > 1 and _DEFAULT in set(settings):
            measured = to_rows(rows.iloc[positions].drop(columns="setting"))
            for setting, row in zip(settings, measured, strict=True):
                own.setdefault(setting, {})[row["requested_bytes"]] = row
            yield Sweep(names[positions[0]], measured[0]["operation"], own)


def _setting(text: str) -> Setting:
    values = dict(found.split("=", 1) for found in _SET.findall(text))
    return tuple(values.get(name, "") for name in _VARIABLES)


def _export(chosen: Iterable[tuple[Sweep, Setting]]) -> str:
    """With the collective's name in front, or every other one would get the setting too."""
    parts: dict[str, list[str]] = {name: [] for name in _VARIABLES}
    for sweep, setting in chosen:
        for name, value in zip(_VARIABLES, setting, strict=True):
            parts[name] += [f"{sweep.operation.replace('_', '')}:{value}"] * bool(value)
    words = [f"{name}={shlex.quote(';'.join(values))}" for name, values in parts.items() if values]
    return " ".join(["export", *words])


def _lines(sweep: Sweep) -> Iterator[str]:
    ranges = sweep.advice()
    for sizes, setting in ranges:
        gains = sorted(sweep.gain(setting, size) for size in sizes)
        least, where = sweep.worst(setting)
        cost = (
            "nowhere slower"
            if least >= 1
            else f"{format_number(1 / least)}× slower at {format_size(where)}"
            if least
            else f"not measured at {format_size(where)}"
        )
        yield (
            f"{sweep.name}, {span(map(format_size, sizes))}: {span(map(format_number, gains))}× "
            f"as fast as the default, and {cost}: {_export([(sweep, setting)])}"
        )
    gaining = {size for each in ranges for size in each.sizes}
    if len(gaining) < len(sweep.sizes):
        where_else = " at the other sizes" if gaining else ""
        yield f"{sweep.name}: the default is as good{where_else}."


def _verdict(found: list[Sweep]) -> str:
    harmless = [(sweep, own.setting) for sweep in found if (own := sweep.harmless())]
    if harmless and len({sweep.operation for sweep in found}) == len(found):
        export = _export(harmless)
        return f"This beats NCCL's default at some sizes, and loses at none measured: `{export}`."
    if any(sweep.advice() for sweep in found):
        return "Some settings beat NCCL's default" + (
            "." if harmless else ", each at a cost at other sizes."
        )
    return "NCCL's default is as good as every setting that was tried."


def _caution(found: list[Sweep]) -> Iterator[str]:
    defaults = (row["nccl_proto"] for sweep in found for row in sweep.rows[_DEFAULT].values())
    advised = (each for sweep in found for each in sweep.advice())
    if any(each.setting[1].upper() == "LL128" for each in advised) and "LL128" not in defaults:
        yield (
            "NCCL was not seen to choose LL128 here. It turns that protocol off where it can "
            "corrupt data, so force it only if your platform is known to support it."
        )
