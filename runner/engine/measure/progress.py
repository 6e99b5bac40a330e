"""How a run tells its caller what happens."""

from collections.abc import Sequence

from runner.model import axes, groups
from runner.model.columns import Row
from runner.model.job import Job
from runner.model.units import counted, format_number, format_size, format_time

_ALWAYS_SHOWN = {
    *("operation", "variant", "strategy", "ranks", "src", "dst", "group"),
    *("virtual_nodes", "streams", "block_bytes", "sms", "cache", "requested_bytes", "n"),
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
    if key.startswith("topology"):  # also its settings, and the keys of one in a preset
        return "topology"
    return "placement" if key == "device" else axes.set_by(key)


def describe(row: Row, swept: Sequence[str] = ()) -> str:
    """Return a finished point's line: `all_reduce (ring) on 8 ranks, 1 MiB: 52.0 µs, ...`."""
    how = ", ".join(_how(row, swept))
    what = f"{row['operation']} ({how})" if how else row["operation"]
    where = " ".join([what, *_where(row)])
    return f"{', '.join([where, *_size(row)])}: {_result(row)}"


def _how(row: Row, swept: Sequence[str]) -> list[str]:
    first = "variant", "operation_params", "strategy", "strategy_params"
    words = [row[name] for name in first if row[name]]
    mode = None if row["transfer"] == "memory" else row["transfer"]  # the CPU's usual way
    if mode and not row["strategy"]:
        words.append(mode)
    elif mode and "transfer" in swept:
        words.append(f"transfer {mode}")
    if row["launch"] == "once" and "launch" not in swept:
        words.append("launch once")
    named = [axis for axis in swept if axis != "transfer" and row[axis] is not None]
    named += axes.tags(row)
    if (row["streams"] or 1) > 1:
        named.append("streams")
    named += [axis for axis in ("virtual_nodes", "block_bytes", "sms", "cache") if row[axis]]
    return [*words, *(axes.find(axis).text(row[axis]) for axis in named)]


def _where(row: Row) -> list[str]:
    words = []
    if row["src"] and "+" in row["src"]:  # the total of both directions
        words.append(f"both ways between {' and '.join(map(_end, row['src'].split('+')))}")
    elif row["src"]:
        words.append(f"from {_end(row['src'])} to {_end(row['dst'])}")
    elif row["dst"]:
        words.append(f"to {_end(row['dst'])}")
    elif not row["n"]:
        words.append(f"on {counted(row['ranks'], 'rank')}")
    if row["group"] in groups.OF_NODES:
        words.append(f"of {row['host_names'].replace(' ', ' + ')}")
        if row["alone"]:
            words.append("again" if row["group"] == groups.NODE else "alone")
    elif row["group"]:
        words.append(f"in {row['group']} {row['group_index']}")
    return words


def _end(name: str | None) -> str:
    return f"rank {name}" if str(name).isdecimal() else str(name)


def _size(row: Row) -> list[str]:
    if row["n"]:
        return [f"n = {row['n']:,}"]
    size = row["size_bytes"] or row["requested_bytes"]
    return [format_size(size)] if size else []


def _result(row: Row) -> str:
    if row["status"] != "ok":
        return f"{row['status']}: {row['reason']}"
    text = format_time(row["time_s"])
    if row["algbw_gb_s"]:
        text += f", {format_number(row['algbw_gb_s'])} GB/s"
        if row["busbw_gb_s"] and row["busbw_gb_s"] != row["algbw_gb_s"]:
            text += f" (bus bandwidth {format_number(row['busbw_gb_s'])})"
    if row["overlap"]:
        text += f", {row['hidden_share']:.0%} hidden"
    if nccl_choice := " ".join(filter(None, [row["nccl_algo"], row["nccl_proto"]])):
        text += f"; NCCL chose {nccl_choice}"
    return text
