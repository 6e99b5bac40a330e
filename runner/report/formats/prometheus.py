"""A verdict as Prometheus metrics, for the node exporter's folder of text files."""

from collections import Counter
from datetime import datetime

import numpy as np
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from runner.analysis.findings.onset import Datable
from runner.analysis.verdict import Verdict


def text(verdict: Verdict) -> str:
    """No sample carries a time stamp, since the node exporter refuses a file that has any."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"busbench_{name}", meaning, labels, registry=registry)

    gauge("passed", "1 if the verdict is a pass, and otherwise 0.").set(verdict.passed)
    faults = gauge("faults", "How many faults of each kind the verdict has.", "code")
    for code, count in Counter(fault.code for fault in verdict.faults).items():
        faults.labels(code).set(count)

    drain = gauge("node_drain", "1 if the node should be taken out, and otherwise 0.", "node")
    for node in verdict.nodes:
        drain.labels(node).set(node in verdict.drain)

    since = gauge("node_slow_since_timestamp_seconds", "When the node became slow.", "node")
    for node, time in _slow_since(verdict).items():
        since.labels(node).set(time.timestamp())

    history = verdict.state.history
    measured = gauge("node_measured_timestamp_seconds", "When its latest run began.", "node")
    for node, time in history.last_measured.items():
        measured.labels(node).set(time.timestamp())

    meaning = "The node's rate in its latest run. Only placement dedicated measures a link."
    rates = gauge("node_bandwidth_bytes_per_second", meaning, "node", "test", "placement")
    for timeline in history.present_tests:
        labels = timeline.test.name, timeline.axes.get("placement", "")
        for node in sorted({*timeline.places} & {*verdict.nodes}):
            rates.labels(node, *labels).set(round(1e9 * np.exp(timeline.present(node))))
    return generate_latest(registry).decode()


def _slow_since(verdict: Verdict) -> dict[str, datetime]:
    """Return each node's earliest onset."""
    found: dict[str, datetime] = {}
    for fault in verdict.faults:
        if isinstance(fault, Datable) and fault.since and len(fault.nodes) == 1:
            time = datetime.fromisoformat(fault.since)
            found[fault.nodes[0]] = min(time, found.get(fault.nodes[0], time))
    return found
