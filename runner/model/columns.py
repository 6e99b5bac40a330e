"""The columns of results.csv and samples.csv. Measuring code imports this: keep pandas out."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from runner.model import axes
from runner.model.collectives import COLLECTIVES
from runner.model.errors import brief
from runner.model.facts import FACTS
from runner.model.measures import MEASURES

SCHEMA_VERSION = 1
STATUSES = ("ok", "unsupported", "wrong", "error", "timeout")
FAILED = ("wrong", "error", "timeout")
TRACED = "pytorch-profiler"  # the `source` of rows that were timed within a training job
PREDICTED = "prediction"  # the `source` of rows that were not measured at all
NCCL_LINES = "nccl-log"  # the `source` of a row that has only what NCCL said of itself
# Ends the `reason` of a row whose process never joined the others that its launcher started.
RAN_ALONE = "its process ran alone"
NO_PEER_ACCESS = "no peer access"  # starts the `reason` of a direct copy that the driver staged
FORMULA_STARTS = ("=", "+", "-", "@", "'")

Row = dict[str, Any]

# A line ends in an axis, so that a cut in its last cell shows as a mismatch with the point's id.
_TYPES = {
    **{name: fact.type for name, fact in FACTS.items()},
    **{name: measure.type for name, measure in MEASURES.items()},
    **{name: axis.type for name, axis in axes.DECLARED.items()},
}

# These two lists are format 1's and never change: later columns follow them.
FIRST_COLUMNS = """
    schema_version experiment source operation variant strategy transfer executor backend timing
    graph dtype in_place placement ranks hosts src dst streams threads requested_bytes size_bytes n
    time_s time_min_s time_p25_s time_p75_s samples algbw_gb_s busbw_gb_s gflop_s wrong status
    reason reduce_op root numa_node tf32 flush_l2 library_env straggler_rank straggler_delay_s
    hardware host_names link_gb_s link_share calls control_s run repeat point
""".split()  # noqa: SIM905
_FIRST_ID_AXES = """
    operation variant strategy transfer executor ranks src dst streams dtype reduce_op timing
    placement hosts library_env straggler_delay_s straggler_rank source in_place graph threads tf32
    flush_l2 root numa_node backend hardware host_names experiment run repeat requested_bytes n
""".split()  # noqa: SIM905
_LATER_AXES = [name for name in axes.DECLARED if name not in _FIRST_ID_AXES]

COLUMNS: dict[str, type] = {name: _TYPES[name] for name in (*FIRST_COLUMNS, *_TYPES)}

SAMPLE_COLUMNS: dict[str, type] = {
    "point": str,
    "rank": int,
    "sample": int,
    "time_s": float,
    "in_call_s": float,
}

RATES = tuple(name for name, measure in MEASURES.items() if measure.is_rate)


def exit_code(statuses: Iterable[str], traced: bool = False) -> int:
    """Return 0 if something was measured and nothing failed. A trace's rows need no time."""
    seen = set(statuses)
    return 0 if ("ok" in seen or traced) and seen.isdisjoint(FAILED) else 1


def without_a_rate_on_one_rank(row: Row) -> Row:
    """Return the row, but without rates if it is a collective on one rank, which sends nothing."""
    if row.get("ranks") == 1 and row["operation"] in COLLECTIVES:
        return row | dict.fromkeys(RATES)
    return row


def ran_on_links(rows: Any) -> Any:
    """Return whether measured rows crossed real links, and so are taken to be on their `topology`.

    It takes one row, or a table and then answers for each row.
    """
    over_a_network = (rows["hosts"] > 1) & (rows["placement"] != "shared")
    return (rows["placement"] == "dedicated") | over_a_network


def rates(
    seconds: float, nbytes: int, bus_factor: float | None = None, flops: float = 0
) -> dict[str, float | None]:
    algbw = nbytes / seconds / 1e9
    return {
        "algbw_gb_s": algbw,
        "busbw_gb_s": None if bus_factor is None else algbw * bus_factor,
        "gflop_s": flops / seconds / 1e9 if flops else None,
    }


def hidden_share(row: Row) -> float:
    """Return what running an operation beside computation saves, as a share of the shorter."""
    alone = row["time_alone_s"], row["compute_alone_s"]
    saved: float = (sum(alone) - max(row["time_s"], row["compute_s"])) / min(alone)
    return min(max(saved, 0.0), 1.0)


def cell(value: object) -> str:
    """Return a value as CSV text: one line, which no spreadsheet takes for a formula."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.9g}"
    if not isinstance(value, str):
        return str(value)
    text = value.strip() if value.isprintable() else brief(value, 4000)
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def point_id(row: Mapping[str, Any]) -> str:
    """Return an id that is the same in every run of a point, and in every release.

    An axis that was added later counts only where it has a value. The letter in front stops
    spreadsheets from reading the id as a number.
    """
    later = sorted(name for name in (*_LATER_AXES, *axes.tags(row)) if row.get(name) is not None)
    parts = [cell(row.get(name)) for name in _FIRST_ID_AXES]
    parts += [
        f"{name}={cell(row[name])}" for name in later if row[name] not in axes.find(name).implied
    ]
    return "p" + hashlib.sha256("|".join(parts).encode()).hexdigest()[:14]
