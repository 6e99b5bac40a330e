"""How a run tells its caller what happens."""

from runner.model import axes, groups
from runner.model.columns import Row
from runner.model.units import format_number, format_size, format_time


class Observer:
    """Hears how a run goes. This one ignores it all."""

    def message(self, line: str) -> None:
        pass

    def unused(self, key: str) -> None:
        """A key on the command line applies to nothing in the run."""

    def expect(self, points: int) -> None:
        """Measuring starts, or with 0 has ended."""

    def measured(self, row: Row) -> None:
        pass


def unused_key(key: str) -> str:
    return f"{key} does not apply to anything in this run, and has no effect"


def _group(row: Row) -> str:
    if row["group"] in groups.OF_NODES:
        return f"on {row['host_names'].replace(' ', ' + ')}" + " alone" * bool(row["alone"])
    return f"{row['group']} {row['group_index']}"


def describe(row: Row) -> str:
    """A finished point in one line."""
    names = ("operation", "variant", "strategy", "strategy_params", "transfer")
    words = [row[name] for name in names if row[name]]
    words += ["once"] * (row["launch"] == "once")
    words += [axes.find(tag).text(row[tag]) for tag in axes.tags(row)]
    words += [f"{row['src']}>{row['dst']}"] if row["src"] else [f"x{row['ranks']}"] * (not row["n"])
    words += [_group(row)] if row["group"] else []
    words += [f"{row['streams']} streams"] if (row["streams"] or 1) > 1 else []
    size = row["size_bytes"] or row["requested_bytes"]
    words += [f"n={row['n']:,}"] if row["n"] else [format_size(size)] if size else []
    if row["status"] != "ok":
        return f"{' '.join(words)}: {row['status']}: {row['reason']}"
    rate = f", {format_number(row['algbw_gb_s'])} GB/s" if row["algbw_gb_s"] else ""
    return f"{' '.join(words)}: {format_time(row['time_s'])}{rate}"
