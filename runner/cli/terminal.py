"""What the user sees: a progress bar on a terminal, plain lines in a pipe, tables and findings."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

from rich import box, progress
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from runner.errors import brief
from runner.results.columns import FAILED, Row
from runner.units import format_number, format_size, format_time

if TYPE_CHECKING:
    from runner.report.tables import Table

_MOST_ROWS = 200


def say(line: str = "") -> None:
    try:
        print(brief(line, 5000) if not line.isprintable() else line)
    except BrokenPipeError:  # after `| head`, the results still have to reach the disk
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


@contextmanager
def progress_display(total: int) -> Iterator[Callable[[Row], None]]:
    done = 0
    bar = progress.Progress(
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        refresh_per_second=2,  # drawing takes time from a core that is being measured
        transient=True,
        disable=not sys.stdout.isatty(),
    )
    task = bar.add_task("starting workers", total=total)

    def show(row: Row) -> None:
        nonlocal done
        done += 1
        line = _described(row)
        bar.update(task, completed=done, total=max(total, done), description=line[:90])
        if bar.disable or row["status"] in FAILED:
            say(f"[{done}/{max(total, done)}] {line}")

    if bar.disable:
        yield show
    else:
        with bar:
            yield show


def _described(row: Row) -> str:
    words = [row[name] for name in ("operation", "variant", "strategy", "transfer") if row[name]]
    words += [f"{row['src']}>{row['dst']}"] if row["src"] else [f"x{row['ranks']}"] * (not row["n"])
    words += [f"{row['streams']} streams"] if (row["streams"] or 1) > 1 else []
    size = row["size_bytes"] or row["requested_bytes"]
    words += [f"n={row['n']:,}"] if row["n"] else [format_size(size)] if size else []
    if row["status"] != "ok":
        return f"{' '.join(words)}: {row['status']}: {row['reason']}"
    rate = f", {format_number(row['algbw_gb_s'])} GB/s" if row["algbw_gb_s"] else ""
    return f"{' '.join(words)}: {format_time(row['time_s'])}{rate}"


def show_tables(tables: Sequence["Table"]) -> None:
    console = Console(width=10_000)  # a cut number is a wrong number; let the terminal wrap
    for table in tables[:20]:
        grid = RichTable(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for column in table.columns:
            grid.add_column(
                Text(column.heading), justify="left" if column.values is None else "right"
            )
        for row in islice(table.rows(), _MOST_ROWS):
            grid.add_row(*map(Text, row))
        say()
        say(table.title)
        for segments in console.render_lines(grid, pad=False):
            say("".join(segment.text for segment in segments).rstrip())
        if len(table) > _MOST_ROWS:
            say(f"... and {len(table) - _MOST_ROWS:,} more rows")


def show_sections(sections: Mapping[str, Sequence[str]]) -> None:
    for heading, lines in sections.items():
        if lines:
            say()
            say(heading)
            for line in lines:
                say(f"  {line}")
