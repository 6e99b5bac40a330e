"""How a run tells its caller what happens."""

from collections.abc import Sequence

from runner.model import axes, groups
from runner.model.columns import Row
from runner.model.job import Job
from runner.model.units import format_number, format_size, format_time

_ALWAYS_SHOWN = "operation variant strategy transfer ranks src dst group streams requested_bytes n"


class Observer:
    """Hears how a run goes. This one ignores it all."""

    swept: Sequence[str] = ()  # the axes to name in each line, besides the usual ones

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


def swept_axes(jobs: Sequence[Job]) -> list[str]:
    """Those that the jobs of one operation set differently, and that a line would not show."""
    first: dict[str, dict[str, object]] = {}
    found: set[str | None] = {"repeat"} if jobs[0].repeats > 1 else set()
    for job in jobs:
        own = job.flat()
        other = first.setdefault(job.operation, own)
        keys = (key.removesuffix(".name") for key in own | other if own.get(key) != other.get(key))
        found |= {"placement" if key == "device" else axes.set_by(key) for key in keys}
    return [name for name in axes.DECLARED if name in found - {*_ALWAYS_SHOWN.split()}]


def describe(row: Row, swept: Sequence[str] = ()) -> str:
    """A finished point in one line."""
    names = ("operation", "variant", "strategy", "strategy_params", "transfer")
    words = [row[name] for name in names if row[name]]
    words += ["once"] * (row["launch"] == "once" and "launch" not in swept)
    words += [axes.find(axis).text(row[axis]) for axis in swept if row[axis] is not None]
    words += [axes.find(tag).text(row[tag]) for tag in axes.tags(row)]
    words += [f"{row['src']}>{row['dst']}"] if row["src"] else [f"x{row['ranks']}"] * (not row["n"])
    words += [_group(row)] if row["group"] else []
    words += [f"{row['streams']} streams"] if (row["streams"] or 1) > 1 else []
    size = row["size_bytes"] or row["requested_bytes"]
    words += [f"n={row['n']:,}"] if row["n"] else [format_size(size)] if size else []
    if row["status"] != "ok":
        return f"{' '.join(words)}: {row['status']}: {row['reason']}"
    rate = f", {format_number(row['algbw_gb_s'])} GB/s" if row["algbw_gb_s"] else ""
    rate += f", {row['hidden_share']:.0%} hidden" if row["overlap"] else ""
    chosen = " ".join(filter(None, [row["nccl_algo"], row["nccl_proto"]]))
    return f"{' '.join(words)}: {format_time(row['time_s'])}{rate}" + f" ({chosen})" * bool(chosen)
