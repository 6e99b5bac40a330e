"""How a run tells its caller what happens."""

from collections.abc import Sequence

from runner.model import axes, groups
from runner.model.columns import Row
from runner.model.job import Job
from runner.model.units import format_number, format_size, format_time

_ALWAYS_SHOWN = {
    *("operation", "variant", "strategy", "transfer", "ranks", "src", "dst", "group"),
    *("streams", "block_bytes", "sms", "cache", "requested_bytes", "n"),
}


class Observer:
    """Is told how a run goes. This base class ignores everything."""

    swept: Sequence[str] = ()  # the axes to name in each line, besides the usual ones

    def message(self, line: str) -> None:
        pass

    def unused(self, key: str) -> None:
        """A key on the command line applies to nothing in the run."""

    def expect(self, points: int) -> None:
        """So many points are about to be measured. 0 means that measuring has ended."""

    def measured(self, row: Row) -> None:
        pass


def unused_key(key: str) -> str:
    return f"{key} does not apply to anything in this run, and has no effect"


def swept_axes(jobs: Sequence[Job]) -> list[str]:
    """Return the axes that differ between jobs of one operation, and that a line would not show."""
    swept: set[str | None] = {"repeat"} if jobs[0].repeats > 1 else set()
    first_by_operation: dict[str, dict[str, object]] = {}
    for job in jobs:
        config = job.flat()
        first = first_by_operation.setdefault(job.operation, config)
        for key in config | first:
            if config.get(key) != first.get(key):
                swept.add(_axis_set_by(key))
    return [name for name in axes.DECLARED if name in swept and name not in _ALWAYS_SHOWN]


def _axis_set_by(key: str) -> str | None:
    key = key.removesuffix(".name")
    return "placement" if key == "device" else axes.set_by(key)


def describe(row: Row, swept: Sequence[str] = ()) -> str:
    """Return one line for a finished point, such as `all_reduce ring x8 1 MiB: 52.0 µs`."""
    return f"{' '.join(_words_for_point(row, swept))}: {_result(row)}"


def _words_for_point(row: Row, swept: Sequence[str]) -> list[str]:
    names = ("operation", "variant", "strategy", "strategy_params", "transfer")
    words = [row[name] for name in names if row[name]]
    if row["launch"] == "once" and "launch" not in swept:
        words.append("once")
    words += [axes.find(axis).text(row[axis]) for axis in swept if row[axis] is not None]
    words += [axes.find(tag).text(row[tag]) for tag in axes.tags(row)]
    if row["src"]:
        words.append(f"{row['src']}>{row['dst']}")
    elif row["dst"]:
        words.append(f">{row['dst']}")
    elif not row["n"]:
        words.append(f"x{row['ranks']}")
    if row["group"] in groups.OF_NODES:
        words.append(f"on {row['host_names'].replace(' ', ' + ')}")
        if row["alone"]:
            words.append("again" if row["group"] == groups.NODE else "alone")
    elif row["group"]:
        words.append(f"{row['group']} {row['group_index']}")
    if (row["streams"] or 1) > 1:
        words.append(f"{row['streams']} streams")
    words += [axes.find(a).text(row[a]) for a in ("block_bytes", "sms", "cache") if row[a]]
    if row["n"]:
        words.append(f"n={row['n']:,}")
    elif size := row["size_bytes"] or row["requested_bytes"]:
        words.append(format_size(size))
    return words


def _result(row: Row) -> str:
    if row["status"] != "ok":
        return f"{row['status']}: {row['reason']}"
    text = format_time(row["time_s"])
    if row["algbw_gb_s"]:
        text += f", {format_number(row['algbw_gb_s'])} GB/s"
    if row["overlap"]:
        text += f", {row['hidden_share']:.0%} hidden"
    if nccl_choice := " ".join(filter(None, [row["nccl_algo"], row["nccl_proto"]])):
        text += f" ({nccl_choice})"
    return text
