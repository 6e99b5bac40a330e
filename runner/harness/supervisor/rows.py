"""Turn the workers' answers into a row and its samples."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from runner.harness.protocol.messages import Measured, Refused
from runner.harness.protocol.quartiles import quartiles
from runner.machine import link_errors
from runner.model import secrets
from runner.model.bound import share_of_the_bound
from runner.model.columns import Row, hidden_share, rates, without_a_rate_on_one_rank
from runner.model.errors import brief
from runner.model.nccl_log import reader
from runner.model.nccl_setup import NcclSetup
from runner.model.point import Point
from runner.model.units import counted

_MOST_AFFECTED = 64


class Outcome(NamedTuple):
    row: Row
    samples: list[Row]
    nccl_setup: NcclSetup | None = None  # that the row names


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def unmeasured(point: Point, status: str, reason: str | None) -> Outcome:
    row = point.columns() | {"point": point.id, "status": status, "started_at": now()}
    row["reason"] = brief(secrets.scrubbed(reason), 600) if reason else reason
    if not point.host_names:  # a launcher's next job, or a resumed run, may get another node
        row["measured_on"] = point.rank_map.node_of(0)
    return Outcome(row, [])


def answered(point: Point, answers: Sequence[Measured | Refused]) -> Outcome:
    """Return the outcome of a point for which every worker has answered."""
    for answer in answers:
        if isinstance(answer, Refused):
            return unmeasured(point, "unsupported", answer.reason)
    measured = [answer for answer in answers if isinstance(answer, Measured)]
    wrong = None  # the case has no check
    if measured[0].wrong is not None:
        wrong = sum(answer.wrong or 0 for answer in measured)
    if wrong:
        return Outcome(_wrong_row(point, measured, wrong), [])
    row = _ok_row(point, measured) | {"wrong": wrong}
    if setup := _nccl_setup(point, measured):
        row["nccl_setup"] = setup.id
    return Outcome(row, _samples(point, measured), setup)


def _nccl_setup(point: Point, measured: Sequence[Measured]) -> NcclSetup | None:
    """Join the processes' accounts. Each node is named as in the rows, and not as by NCCL."""
    parts = []
    for rank, answer in enumerate(measured):
        if own := answer.nccl_setup:
            host = point.rank_map.node_of(rank)
            parts.append(replace(own, nodes=tuple(replace(node, host=host) for node in own.nodes)))
    return reader.joined(parts) if parts else None


def _wrong_row(point: Point, measured: Sequence[Measured], wrong: int) -> Row:
    first = measured[0]
    reason = counted(wrong, "wrong element")
    if len(measured) > 1:
        ranks = [rank for rank, answer in enumerate(measured) if answer.wrong]
        reason += " on " + ", ".join(map(point.rank_map.name, ranks[:8]))
    row = unmeasured(point, "wrong", reason).row
    row |= {"wrong": wrong, "checks": first.checks, "size_bytes": first.nbytes, **first.columns}
    return row | _telemetry(point, measured)


def _ok_row(point: Point, measured: Sequence[Measured]) -> Row:
    """Return the row of a point with right results. Each sample counts with its slowest rank."""
    first = measured[0]
    reason = point.remark(first.remark).reason if first.remark else point.reason
    row = unmeasured(point, "ok", reason).row
    slowest = [max(times) for times in zip(*(answer.times for answer in measured), strict=True)]
    low, median, high = quartiles(slowest)
    if first.nbytes:
        row |= rates(median, first.nbytes, first.bus_factor, first.flops)
    controls = [answer.control for answer in measured if answer.control]
    row |= {
        "size_bytes": first.nbytes or None,
        "samples": len(slowest),
        "time_s": median,
        "time_min_s": min(slowest),
        "time_p25_s": low,
        "time_p75_s": high,
        "time_p99_s": _p99(slowest),
        "time_max_s": max(slowest),
        "calls": first.calls,
        "checks": first.checks,
        "control_s": max(controls, default=None),
        "graph_calls": first.graph_calls,
        **first.columns,
        **_telemetry(point, measured),
    }
    if point.overlap:
        row["hidden_share"] = hidden_share(row)
    if point.link_gb_s:
        share = row["algbw_gb_s"] / point.link_gb_s
        # A share well above 1 means that the bytes took another way than the link that we know
        # of, such as a coherent bus or a cache.
        if share < 1.05:
            row["link_share"] = share
    row["bound_share"] = share_of_the_bound(row)
    return without_a_rate_on_one_rank(row)


def _samples(point: Point, measured: Sequence[Measured]) -> list[Row]:
    return [
        {
            "point": point.id,
            "rank": rank if point.processes == point.ranks else None,
            "sample": number,
            "time_s": seconds,
            "in_call_s": seconds - late,
        }
        for rank, answer in enumerate(measured)
        for number, (seconds, late) in enumerate(zip(answer.times, answer.late, strict=True))
    ]


def _telemetry(point: Point, measured: Sequence[Measured]) -> Row:
    """Return the columns about the health of the row's GPUs. A GPU that ranks share counts once."""
    gpus = {
        f"{point.rank_map.node_of(rank)}/{reading.bus_id}": reading
        for rank, answer in enumerate(measured)
        for reading in answer.readings
    }
    temperatures = [gpu.temperature_c for gpu in gpus.values() if gpu.temperature_c]
    reasons = {reason for gpu in gpus.values() for reason in gpu.throttling}
    affected = [name for name, gpu in gpus.items() if gpu.throttling or gpu.link_errors]
    return {
        "temperature_c": max(temperatures, default=None),
        "throttling": " ".join(sorted(reasons)) or None,
        "link_errors": link_errors.total([gpu.link_errors for gpu in gpus.values()]),
        "affected_gpus": " ".join(affected[:_MOST_AFFECTED]) or None,
    }


def _p99(values: Sequence[float]) -> float | None:
    """Return the 99th percentile, or None under 100 values, where it would repeat the maximum."""
    if len(values) < 100:
        return None
    return statistics.quantiles(values, n=100, method="inclusive")[-1]
