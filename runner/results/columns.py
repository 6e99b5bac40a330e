"""The columns of results.csv and samples.csv. Measuring code imports this: keep pandas out."""

from collections.abc import Iterable
from typing import Any

SCHEMA_VERSION = 1
STATUSES = ("ok", "unsupported", "wrong", "error", "timeout")
FAILED = ("wrong", "error", "timeout")

Row = dict[str, Any]

COLUMNS: dict[str, type] = {
    "schema_version": int,
    "experiment": str,
    "source": str,
    "operation": str,
    "variant": str,
    "strategy": str,
    "transfer": str,
    "executor": str,
    "backend": str,
    "timing": str,
    "graph": bool,
    "dtype": str,
    "in_place": bool,
    "placement": str,
    "ranks": int,
    "hosts": int,
    "src": str,
    "dst": str,
    "streams": int,
    "threads": int,
    "requested_bytes": int,
    "size_bytes": int,
    "n": int,
    "time_s": float,
    "time_min_s": float,
    "time_p25_s": float,
    "time_p75_s": float,
    "samples": int,
    "algbw_gb_s": float,
    "busbw_gb_s": float,
    "gflop_s": float,
    "wrong": int,
    "status": str,
    "reason": str,
    "reduce_op": str,
    "root": int,
    "numa_node": int,
    "tf32": bool,
    "flush_l2": bool,
    "library_env": str,
    "straggler_rank": int,
    "straggler_delay_s": float,
    "hardware": str,
    "host_names": str,
    "link_gb_s": float,
    "link_share": float,
    "calls": int,
    "control_s": float,
    "run": str,
    "repeat": int,
    "point": str,
}

SAMPLE_COLUMNS: dict[str, type] = {
    "point": str,
    "rank": int,
    "sample": int,
    "time_s": float,
    "in_call_s": float,
}

# What tells one point from another, apart from its size; the most telling axes come first.
AXES = (
    "operation",
    "variant",
    "strategy",
    "transfer",
    "executor",
    "ranks",
    "src",
    "dst",
    "streams",
    "dtype",
    "reduce_op",
    "timing",
    "placement",
    "hosts",
    "library_env",
    "straggler_delay_s",
    "straggler_rank",
    "source",
    "in_place",
    "graph",
    "threads",
    "tf32",
    "flush_l2",
    "root",
    "numa_node",
    "backend",
    "hardware",
    "host_names",
    "experiment",
    "run",
    "repeat",
)
SIZE_AXES = ("requested_bytes", "n")
RATES = ("algbw_gb_s", "busbw_gb_s", "gflop_s")
METRICS = ("time_s", "time_min_s", *RATES, "link_share")


def exit_code(statuses: Iterable[str]) -> int:
    """0 when something was measured and nothing failed."""
    seen = set(statuses)
    return 0 if "ok" in seen and seen.isdisjoint(FAILED) else 1


def rates(
    seconds: float, nbytes: int, bus_factor: float | None = None, flops: float = 0
) -> dict[str, float | None]:
    algbw = nbytes / seconds / 1e9
    return {
        "algbw_gb_s": algbw,
        "busbw_gb_s": None if bus_factor is None else algbw * bus_factor,
        "gflop_s": flops / seconds / 1e9 if flops else None,
    }
