"""Turn a result folder's winners into rules."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from runner.analysis.history.result import History
from runner.analysis.performance.rankings import places_by_row, rankings_of
from runner.analysis.table import row_kinds
from runner.backend.choices import COLLECTIVES, Choices, Rule, Site, Way, ranges
from runner.config import users_code
from runner.model.code import Source
from runner.model.errors import UsageError, brief
from runner.model.wording import joined
from runner.operations.transfers import modes
from runner.results import recipe, saved
from runner.results.environment import file_digest, ran_users_code
from runner.results.saved import FOLDER, Saved
from runner.schedules.strategy import (
    LIBRARIES,
    LIBRARY,
    NCCL,
    SYMM_MEM,
    Strategy,
    describe,
    shipped,
)

# What a call must have in common with a row, apart from its size.
_CASE = ["operation", "dtype", "ranks", "placement", "hardware"]
_SourceOf = Callable[[str, str], Source]  # from a folder's label and a strategy's name


def of_folder(path: Path) -> Choices:
    results = saved.load([path])
    origin = brief(path, 200)
    present = History(results).present
    rows = _without_the_faulty(_contenders(present.typical_and_replayed), present.rows)
    if rows.empty:
        raise UsageError(
            f"{origin} has no collective that busbench measured within one node. Imported, "
            "predicted and failed rows choose nothing"
        )
    source_of = cache(lambda label, name: _source(results, label, name))
    rows = _without_schedules_for_a_topology(rows, source_of, origin)
    sites = sorted({Site(*pair) for pair in zip(rows["placement"], rows["hardware"], strict=True)})
    return Choices(origin, list(_rules(rows, results, source_of)), sites)


def _contenders(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the measurements of what a job on one node can do with ordinary tensors."""
    through_the_host = [mode.name for mode in modes.known().values() if mode.peers == "bounce"]
    return rows[
        (rows["source"] == "busbench")
        & rows["operation"].isin(COLLECTIVES)
        & (rows["hosts"].fillna(1) == 1)
        & (rows["time_s"] > 0)
        & (rows["size_bytes"].fillna(0) > 0)
        & rows[[*_CASE, "strategy"]].notna().all(axis="columns")
        & (rows["strategy"] != SYMM_MEM)
        & ~rows["transfer"].isin(through_the_host)
        & rows[["buffers", "tuner", "virtual_nodes"]].isna().all(axis="columns")
        & ~row_kinds.is_over_sockets(rows)
    ]


def _without_the_faulty(rows: pd.DataFrame, every: pd.DataFrame) -> pd.DataFrame:
    """Leave out a strategy that was wrong or hung at one size: its others would cover that."""
    keys = [*_CASE, "strategy"]
    faulty = every[every["status"].isin(["wrong", "timeout"]) & ~every["strategy"].isin(LIBRARIES)]
    return rows[~pd.MultiIndex.from_frame(rows[keys]).isin([*faulty[keys].itertuples(False, None)])]


def _without_schedules_for_a_topology(
    rows: pd.DataFrame, source_of: _SourceOf, origin: str
) -> pd.DataFrame:
    """Leave out strategies that take a topology, since a job's groups may lie on other links."""

    def takes_topology(label: str, name: str, collective: str) -> bool:
        strategy = Strategy(source_of(label, name))
        return collective in strategy.functions() and strategy.takes_topology(collective, {})

    ours = rows[rows["topology"].notna() & ~rows["strategy"].isin(LIBRARIES)]
    cases = ours[[FOLDER, "strategy", "operation"]].itertuples(index=False)
    left_out = ours.loc[[takes_topology(*case) for case in cases]]
    if left_out.empty:
        return rows
    names = joined(sorted(set(left_out["strategy"])))
    problem = (
        f"{origin} has rows of {names}, whose schedules are built for a topology, and the backend "
        "knows none. Save a schedule with `python -m runner search`, and measure that file or "
        "give it to `register`"
    )
    if len(left_out) == len(rows):
        raise UsageError(problem)
    print(f"busbench: {problem}. The other rows choose for now", file=sys.stderr)
    return rows.drop(left_out.index)


def _rules(rows: pd.DataFrame, results: Saved, source_of: _SourceOf) -> Iterator[Rule]:
    has_won = rows.index.isin(list(places_by_row(rankings_of(rows))))
    case: Any
    for case, curve in rows.assign(has_won=has_won).groupby(_CASE):
        collective, dtype, ranks, placement, hardware = case
        ways: dict[int, Way | None] = {}
        for _, at_a_size in curve.groupby("size_bytes"):
            row = _winner(at_a_size)
            way = None
            if row is not None:
                way = _way(row, source_of(row[FOLDER], row["strategy"]), results)
            # A size that is rounded down for its slices also stands for the size that was asked.
            for size in (*at_a_size["size_bytes"], *at_a_size["requested_bytes"].dropna()):
                ways.setdefault(int(size), way)
        for way, least, most in ranges(ways):
            yield Rule(collective, way, least, most, dtype, int(ranks), Site(placement, hardware))


def _winner(rows: pd.DataFrame) -> "pd.Series[Any] | None":
    """Return the row that won at one size, or None if the library won or tied."""
    of_library = rows[rows["strategy"].isin([LIBRARY, NCCL])]
    ours = rows.drop(of_library.index)
    if ours["has_won"].any():  # otherwise they lost, or had no rivals
        ours = ours[ours["has_won"]]
    if ours.empty or of_library["has_won"].any():
        return None
    best = ours.sort_values("time_s", kind="stable").iloc[0]
    # The library may be in no ranking with it, as when only one of the two has a tag.
    return None if (of_library["time_s"] <= best["time_s"]).any() else best


def _way(row: "pd.Series[Any]", source: Source, results: Saved) -> Way:
    strategy = Strategy(source)
    collective = row["operation"]
    if collective not in strategy.functions():
        raise UsageError(f"{source.location} no longer has the {collective} that was measured")
    mode = modes.known().get(row["transfer"]) if pd.notna(row["transfer"]) else None
    way = Way(
        source,
        _arguments(row, strategy, results),
        pushes=bool(mode and mode.writes_only),
    )
    if strategy.takes_size(collective, way.arguments):
        return replace(way, size_bytes=int(row["size_bytes"]))
    return way


def _arguments(row: "pd.Series[Any]", strategy: Strategy, results: Saved) -> dict[str, Any]:
    """Return the arguments of the job that made the row. The row has them only as a text."""
    shown = row["strategy_params"] if pd.notna(row["strategy_params"]) else ""
    configs = [job.get("strategy") for job in results.jobs]
    name = row["strategy"]
    of_jobs = [each for each in configs if isinstance(each, dict) and each.get("name") == name]
    for chosen in (*of_jobs, {}):
        arguments = strategy.arguments(row["operation"], chosen)
        if describe(arguments) == shown:
            return arguments
    raise UsageError(f"{name} won with {brief(shown)}, but no job in config.yaml has that")


def _source(results: Saved, label: str, name: str) -> Source:
    """Return the code that was measured. A user's strategy may have a shipped strategy's name."""
    folder = results.files[label].parent
    facts = results.environments[label]
    advice = "Measure again, or give `register` a dict"
    if digest := file_digest(facts, "strategy", name):
        source = recipe.saved_strategies(folder).get(name)
        if source is None:
            raise UsageError(f"{brief(name)} won, but {folder} has no copy of its file. {advice}")
        if source.sha256 != digest or _has_edited_code(folder):
            raise UsageError(f"the code in {folder} has changed since it was measured. {advice}")
        notice = f"busbench: {folder} holds code, which this job runs: {source.location}"
        print(notice, file=sys.stderr)
        return source
    known = (
        users_code.installed("strategy") if ran_users_code(facts, "strategy", name) else shipped()
    )
    if name not in known:
        raise UsageError(f"{brief(name)} won in {folder}, but is not installed here. {advice}")
    return known[name]


def _has_edited_code(folder: Path) -> bool:
    kept = recipe.read(folder)
    assert kept
    return any(recipe.state_of(folder, kept, copy) for copy in kept.sha256 if copy.endswith(".py"))
