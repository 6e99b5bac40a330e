"""What may explain a slow node: how it differs from the others, and its GPUs' own complaints."""

from collections.abc import Iterator

import pandas as pd

from runner.analysis.findings.summary import Level, Summary, joined
from runner.analysis.table import machines
from runner.model import differences
from runner.model.units import counted
from runner.results.saved import Saved


def add(summary: Summary, saved: Saved) -> None:
    lines = list(telemetry(saved.table))
    summary.add("Throttling and link errors", Level.WARNING, lines, leading=lines[:2])
    lines = [f"Nodes differ in {each.text}." for each in node_differences(machines.of(saved))]
    summary.add("Differences between nodes", Level.NOTE, lines, leading=lines[:3])


def node_differences(known: machines.Machines) -> list[differences.Difference]:
    nodes = {name: machine for own in known.values() for name, machine in own.items()}
    return differences.between(list(nodes.values()))


def telemetry(table: pd.DataFrame) -> Iterator[str]:
    expected = table["overlap"].notna() & (table["throttling"] == "power_cap")  # under full load
    for reasons, rows in table[table["throttling"].notna() & ~expected].groupby("throttling"):
        hottest = rows["temperature_c"].max()
        heat = "" if pd.isna(hottest) else f", at up to {hottest} °C"
        yield f"Throttled ({reasons}) in {counted(len(rows), 'row')}{heat}{_gpus(rows)}."
    if len(rows := table[table["link_errors"].fillna(0) > 0]):
        errors = counted(int(rows["link_errors"].sum()), "link error")
        yield f"{errors} in {counted(len(rows), 'row')}{_gpus(rows)}."


def _gpus(rows: pd.DataFrame) -> str:
    names = rows["affected_gpus"].dropna().str.split().explode().value_counts()
    return f": {joined(list(names.index), 6)}" if len(names) else ""
