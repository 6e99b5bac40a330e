"""Print tables in a terminal."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from runner.report.tables.table import Table


def lines_of(tables: Sequence[Table]) -> Iterator[str]:
    """Yield each table with a blank line and its title in front."""
    console = Console(width=10_000)  # a cut number is a wrong number; let the terminal wrap
    for table in tables:
        grid = RichTable(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for column in table.columns:
            grid.add_column(
                Text(column.heading), justify="left" if column.values is None else "right"
            )
        for row in table.rows():
            grid.add_row(*map(Text, row))
        yield ""
        yield table.title_with_unit
        for segments in console.render_lines(grid, pad=False):
            yield "".join(segment.text for segment in segments).rstrip()
        if table.setting:
            yield table.setting
