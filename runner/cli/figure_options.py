"""A figure's keys as options of the command line."""

import argparse
from collections.abc import Mapping
from typing import Any

from runner.cli.parser import Parser
from runner.model.errors import UsageError
from runner.model.figure.spec import LEGENDS, FigureSpec
from runner.report.charts.figures import FigureOptions

_LOOK = {
    "style": ("NAME,...", "paper, slides, or a matplotlib style's name or file"),
    "size": ("WIDTHxHEIGHT", "in inches; or a width alone, or column (3.3) or double (7)"),
}
_CONTENT = {
    "kind": ("KIND", "chart (default), table, or winners: the fastest at each size and rank count"),
    "x": ("COLUMN", "default: the size; started_at draws against time"),
    "y": ("COLUMN", "default: time_s"),
    "series": ("COLUMN,...", "a line for each value; repeat shows the runs apart"),
    "facets": ("COLUMN,...", "a panel for each value"),
    "filter": ("COLUMN=VALUE,...", "as in ranks=4,8,dtype=fp16"),
    "baseline": ("COLUMN=VALUE", "draw speed-ups over these rows"),
    "speedup": ("NAME,...", "the series of a table that get a speed-up column (default: all)"),
    "title": ("TEXT", "'' for none"),
    "xlabel": ("TEXT", None),
    "ylabel": ("TEXT", None),
    "labels": ("OLD=NEW,...", "rename series and panels in the whole report, as in library=NCCL"),
    "order": ("NAME,...", "the series, bars or panels that come first, in the whole report"),
    "legend": ("PLACE", ", ".join(LEGENDS)),
    "xscale": ("SCALE", "linear or log"),
    "yscale": ("SCALE", "linear or log"),
    "xlim": ("LOW..HIGH", "as in 1MiB..1GiB or 2026-11-01..2026-11-07; an end may be left out"),
    "ylim": ("LOW..HIGH", "as in 0..400 or 10us..1ms"),
    "ideal": ("BOOLEAN", "the line of constant bus bandwidth, with --x ranks"),
    "fastest": ("BOOLEAN", "mark the fastest line at each x (default: with predictions)"),
    "bound": ("BOOLEAN", "the topology's bound (default: where the rows have one)"),
    "name": ("NAME", "the name of the figure's files"),
}
_WITH_COMMAS = ("style", "series", "facets", "order", "speedup")
_WITH_PAIRS = ("filter", "baseline", "labels")


def add_to(parser: Parser) -> None:
    look = parser.add_argument_group(
        "every figure (if you add a figure, --size applies only to it)"
    )
    for key in _LOOK:
        add(look, key)
    content = parser.add_argument_group("add a figure or a table of your own")
    for key in _CONTENT:
        add(content, key)


def add(parser: Parser | argparse._ArgumentGroup, key: str) -> None:
    metavar, text = (_LOOK | _CONTENT)[key]
    parser.add_argument(f"--{key}", action="append", metavar=metavar, help=text)


def spec(
    given: Mapping[str, list[str] | None], own: Mapping[str, type] | None = None
) -> FigureSpec:
    """An option that takes a list gains from being repeated. Any other may be given once."""
    keys: dict[str, Any] = {}
    for key, values in given.items():
        if not values:
            continue
        if len(values) > 1 and key not in (*_WITH_COMMAS, *_WITH_PAIRS):
            raise UsageError(f"--{key} is given {len(values)} times, and takes one value")
        keys[key] = values if key in _WITH_PAIRS else ",".join(values)
    return FigureSpec.parse(keys, own, files=True)


def options_from(given: Mapping[str, list[str] | None], own: Mapping[str, type]) -> FigureOptions:
    return FigureOptions.of_spec(spec(given, own), asks_for_a_figure(given))


def asks_for_a_figure(given: Mapping[str, list[str] | None]) -> bool:
    return any(given[key] for key in _CONTENT)
