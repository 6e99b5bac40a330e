"""Which NCCL_ALGO and NCCL_PROTO beat NCCL's own choice, at which sizes, and at what cost."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from runner.analysis.findings.summary import Level, Summary, span
from runner.analysis.performance import nccl_exports
from runner.analysis.performance.nccl_exports import TUNABLE, Setting
from runner.analysis.performance.winners import TIE
from runner.analysis.table import grouping, pooling
from runner.model.columns import FAILED, Row
from runner.model.errors import brief
from runner.model.units import format_number, format_size
from runner.results.saved import of_table, to_rows

HEADING = "Tuning"
_VARIABLES = ("NCCL_ALGO", "NCCL_PROTO")
_SET = re.compile(r"(?<!\S)NCCL_(?:ALGO|PROTO)=[^\s:;]+(?!\S)")  # not those that name collectives
_CHOICE = ("nccl_algo", "nccl_proto", "nccl_channels")
_LEAST_GAIN = 1.05  # each setting runs in processes of its own, and those differ by a few percent
_DEFAULT = Setting()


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

    @property
    def sizes(self) -> list[int]:
        return sorted(self.rows[_DEFAULT])

    @property
    def exportable(self) -> list[Setting]:
        return [setting for setting in sorted(self.rows) if not self.why_not_exportable(setting)]

    def why_not_exportable(self, setting: Setting) -> str | None:
        version = next(iter(self.rows[setting].values()))["library_version"]
        return nccl_exports.why_not(self.operation, setting, version)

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

    def ranges(self, settings: Collection[Setting]) -> Iterator[Range]:
        """Runs of sizes that one of `settings` serves best.

        Of equals, an exportable one is taken, and then the one that is least harmful elsewhere.
        """

        def merit(setting: Setting) -> tuple[bool, float]:
            return not self.why_not_exportable(setting), self.worst(setting)[0]

        runs: list[tuple[list[int], set[Setting]]] = []
        for size in self.sizes:
            gains = {setting: self.gain(setting, size) for setting in settings}
            best = max(gains.values(), default=1)
            equals = {setting for setting, gain in gains.items() if gain * TIE >= best and gain > 1}
            if runs and (common := runs[-1][1] & equals):
                runs[-1] = [*runs[-1][0], size], common
            else:
                runs.append(([size], equals))
        for sizes, equals in runs:
            if equals:
                yield Range(sizes, max(sorted(equals), key=merit))

    def harmless(self) -> Range | None:
        """The exportable setting that is nowhere slower, and faster at the most sizes."""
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
        """Where the fastest setting is one that a job should not export."""
        return [each for each in self.ranges(self.rows) if self.why_not_exportable(each.setting)]


def add(summary: Summary, points: pd.DataFrame, table: pd.DataFrame) -> bool:
    """Returns whether there is advice. A setting that failed anywhere in `table` gets none."""
    failed = table["library_env"][table["status"].isin(FAILED)].dropna()
    rows = _tunable(points)
    is_default = rows["library_env"].astype(object).fillna("").map(_setting) == _DEFAULT
    rows = rows[is_default | ~rows["library_env"].isin(failed)]
    over_sockets = grouping.over_sockets(rows)
    if not (found := list(_sweeps(rows[~over_sockets]))):
        if any(_sweeps(rows[over_sockets])):
            text = "No setting is recommended: ranks that share a GPU say nothing of NCCL's speed."
            summary.add(HEADING, Level.RESULT, [text])
        return False
    lines = [line for sweep in found for line in _lines(sweep)]
    summary.add(HEADING, Level.RESULT, lines, _verdict(found))
    return True


def passed_over(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Which of these measured rows have a setting that is best for their collective at no size."""
    points = pooling.over_members(pooling.over_repeats(of_table(rows)))
    tried, best = set(), set()
    for sweep in _sweeps(_tunable(points)):
        tried |= {(sweep.operation, setting) for setting in sweep.rows if setting != _DEFAULT}
        best |= {(sweep.operation, each.setting) for each in sweep.advice() + sweep.withheld()}
    settings = rows["library_env"].astype(object).fillna("").map(_setting)
    pairs = pd.Series(list(zip(rows["operation"], settings, strict=True)), rows.index)
    return pairs.isin(tried - best)


def _tunable(points: pd.DataFrame) -> pd.DataFrame:
    rows = points[points["operation"].isin(TUNABLE) & points["backend"].isin(["nccl", "rccl"])]
    return rows[(rows["requested_bytes"].fillna(0) > 0) & (rows["ranks"].fillna(2) > 1)]


def _sweeps(rows: pd.DataFrame) -> Iterator[Sweep]:
    """Those that have the default and another setting, all else being equal."""
    if rows["library_env"].isna().all():
        return
    texts = rows["library_env"].astype(object).fillna("")
    job = grouping.comparable(rows, but=["library_env"])
    others = texts.map(lambda text: " ".join(_SET.sub("", text).split()) or None)
    rows = rows.assign(library_env=others, setting=texts.map(_setting))
    names = grouping.names(rows, [*job, "library_env"])
    for positions in grouping.groups(rows, [*job, "library_env"]):
        own, settings = dict[Setting, dict[int, Row]](), rows["setting"].iloc[positions]
        if settings.nunique() > 1 and _DEFAULT in set(settings):
            measured = to_rows(rows.iloc[positions].drop(columns="setting"))
            for setting, row in zip(settings, measured, strict=True):
                own.setdefault(setting, {})[row["requested_bytes"]] = row
            first = measured[0]
            yield Sweep(names[positions[0]], first["operation"], first["library_env"], own)


def _setting(text: str) -> Setting:
    values = dict(found.split("=", 1) for found in _SET.findall(text))
    return Setting(*(values.get(name, "") for name in _VARIABLES))


def _lines(sweep: Sweep) -> Iterator[str]:
    advice, withheld = sweep.advice(), sweep.withheld()
    for each in advice:
        export = nccl_exports.command([(sweep.operation, each.setting)])
        yield f"{_gain_text(sweep, each)}, and {_cost_text(sweep, each.setting)}: {export}"
    for each in withheld:
        reason = sweep.why_not_exportable(each.setting)
        yield f"{_gain_text(sweep, each)} by {each.setting.text}, which is not advised: {reason}."
    gaining = {size for each in (*advice, *withheld) for size in each.sizes}
    if len(gaining) < len(sweep.sizes):
        where_else = " at the other sizes" if gaining else ""
        yield f"{sweep.name}: the default is as good{where_else}."


def _gain_text(sweep: Sweep, best: Range) -> str:
    sizes = span(map(format_size, best.sizes))
    gains = sorted(sweep.gain(best.setting, size) for size in best.sizes)
    text = f"{sweep.name}, {sizes}: {span(map(format_number, gains))}× as fast as the default"
    return text + _held_text(sweep)


def _cost_text(sweep: Sweep, setting: Setting) -> str:
    least, where = sweep.worst(setting)
    if least >= 1:
        return "nowhere slower"
    if least == 0:
        return f"not measured at {format_size(where)}"
    return f"{format_number(1 / least)}× slower at {format_size(where)}"


def _held_text(sweep: Sweep) -> str:
    """A gain is known only under the other settings that it was measured with."""
    return f" (both with {brief(sweep.held, 200)})" if sweep.held else ""


def _verdict(found: list[Sweep]) -> str:
    harmless = [(sweep.operation, own.setting) for sweep in found if (own := sweep.harmless())]
    each_collective_once = len({sweep.operation for sweep in found}) == len(found)
    if harmless and each_collective_once and len({sweep.held for sweep in found}) == 1:
        return (
            f"This beats NCCL's default at some sizes{_held_text(found[0])}, and loses at none "
            f"measured: `{nccl_exports.command(harmless)}`."
        )
    if harmless:
        return "Some settings beat NCCL's default."
    if any(sweep.advice() for sweep in found):
        return "Some settings beat NCCL's default, each at a cost at other sizes."
    if any(sweep.withheld() for sweep in found):
        return "The settings that beat NCCL's default are not safe for a job to export."
    return "NCCL's default is as good as every setting that was tried."
