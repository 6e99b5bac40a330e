"""From workers' answers to a row and its samples."""

import statistics
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from runner.harness.protocol.messages import Measured, Refused
from runner.harness.protocol.quartiles import quartiles
from runner.machine import link_errors
from runner.model import secrets
from runner.model.columns import Row, hidden_share, rates
from runner.model.errors import brief
from runner.model.point import Point
from runner.model.units import counted

_MOST_AFFECTED = 64


class Outcome(NamedTuple):
    row: Row
    samples: list[Row]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def unmeasured(point: Point, status: str, reason: str | None) -> Outcome:
    row = point.columns() | {"point": point.id, "status": status, "started_at": now()}
    return Outcome(row | {"reason": reason and brief(secrets.scrubbed(reason), 600)}, [])


def answered(point: Point, answers: Sequence[Measured | Refused]) -> Outcome:
    for answer in answers:
        if isinstance(answer, Refused):
            return unmeasured(point, "unsupported", answer.reason)
    measured = [answer for answer in answers if isinstance(answer, Measured)]
    first = measured[0]
    wrong = None if first.wrong is None else sum(answer.wrong or 0 for answer in measured)
    if wrong:
        where = [rank for rank, answer in enumerate(measured) if answer.wrong]
        names = ", ".join(map(point.topology.name, where[:8]))
        suffix = f" on {names}" if len(measured) > 1 else ""
        row = unmeasured(point, "wrong", counted(wrong, "wrong element") + suffix).row
        row |= {"wrong": wrong, "checks": first.checks, "size_bytes": first.nbytes, **first.columns}
        return Outcome(row | _telemetry(point, measured), [])
    row = unmeasured(
        point, "ok", (point.remark(first.remark) if first.remark else point).reason
    ).row
    slowest = [max(times) for times in zip(*(answer.times for answer in measured), strict=True)]
    low, median, high = quartiles(slowest)
    if first.nbytes:
        row |= rates(median, first.nbytes, first.bus_factor, first.flops)
    row |= {"size_bytes": first.nbytes or None, "wrong": wrong, "samples": len(slowest)}
    row |= {"time_s": median, "time_min_s": min(slowest), "time_p25_s": low, "time_p75_s": high}
    row |= {"time_p99_s": _p99(slowest), "time_max_s": max(slowest)}
    controls = [answer.control for answer in measured if answer.control]
    row |= {"calls": first.calls, "checks": first.checks, "control_s": max(controls, default=None)}
    row |= {"graph_calls": first.graph_calls, **first.columns} | _telemetry(point, measured)
    row |= {"hidden_share": hidden_share(row)} if point.overlap else {}
    # Far above 1, the bytes took another way than the link we know of: a coherent bus, a cache.
    if point.link_gb_s and (share := row["algbw_gb_s"] / point.link_gb_s) < 1.05:
        row["link_share"] = share
    samples = [
        {
            "point": row["point"],
            "rank": rank if point.processes == point.ranks else None,
            "sample": number,
            "time_s": seconds,
            "in_call_s": seconds - late,
        }
        for rank, answer in enumerate(measured)
        for number, (seconds, late) in enumerate(zip(answer.times, answer.late, strict=True))
    ]
    return Outcome(row, samples)


def _telemetry(point: Point, measured: Sequence[Measured]) -> Row:
    """Over all of the row's GPUs, each once however many ranks share it."""
    gpus = {
        f"{point.topology.node_of(rank)}/{reading.bus_id}": reading
        for rank, answer in enumerate(measured)
        for reading in answer.readings
    }
    reasons = {reason for gpu in gpus.values() for reason in gpu.throttling}
    affected = [name for name, gpu in gpus.items() if gpu.throttling or gpu.link_errors]
    return {
        "temperature_c": max(filter(None, (g.temperature_c for g in gpus.values())), default=None),
        "throttling": " ".join(sorted(reasons)) or None,
        "link_errors": link_errors.total([gpu.link_errors for gpu in gpus.values()]),
        "affected_gpus": " ".join(affected[:_MOST_AFFECTED]) or None,
    }


def _p99(values: Sequence[float]) -> float | None:
    """Of fewer than a hundred, it would only be the maximum again."""
    if len(values) < 100:
        return None
    return statistics.quantiles(values, n=100, method="inclusive")[-1]
