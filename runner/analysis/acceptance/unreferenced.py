"""Find the links on which no row has a limit, and say what is missing."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from runner.analysis.acceptance import missing
from runner.analysis.acceptance.findings import NoReference
from runner.analysis.acceptance.reference import Missing, Reference
from runner.analysis.acceptance.references import HOST_COPIES, References
from runner.model import families
from runner.model.columns import TRACED, Row
from runner.model.rank_map import CAVEATS
from runner.results.saved import to_rows

_UNLISTED = "of an unknown number of nodes"
_WITHOUT_LINKS = {
    "cpu": "the ranks ran on the CPU, and measured no link of a GPU",
    "shared": "the ranks shared a GPU, and measured no link between GPUs",
}
_ONLY_SMALL = Missing(
    "sizes under 32 MiB show the host's speed more than the links'",
    "Run sizes from 64 MiB: `-e 1G -f 2` in nccl-tests, or `sizes=1GiB`.",
    1,
)


def without_a_reference(
    rows: pd.DataFrame, checked: Collection[Any], references: References
) -> Iterator[NoReference]:
    """Yield each kind of link on which no row has a limit, and the rows that measure no link."""
    is_traced = rows["source"] == TRACED
    has_a_caveat = rows["placement"].isin(list(CAVEATS)) & ~is_traced
    on_links = rows[~has_a_caveat & ~is_traced & (rows["operation_family"] != families.OFFLOAD)]
    on_links = on_links.assign(route=_routes(on_links), has_a_limit=on_links.index.isin(checked))
    alone = (on_links["operation_family"] == families.COLLECTIVES) & (on_links["ranks"] == 1)
    if count := int(alone.sum()):
        yield NoReference(
            rows=count, missing="one rank crosses no link", advice="Run on two GPUs or more."
        )
    on_links = on_links[on_links["route"] != ""]
    models = on_links["hardware"].fillna("")
    for (model, route), alike in on_links.groupby([models, "route"]):
        if not alike["has_a_limit"].any():
            reason = _nearest_reason(alike, references)
            yield NoReference(
                rows=len(alike),
                route=str(route),
                hardware=str(model) or None,
                missing=reason.what,
                advice=reason.remedy,
                tests_a_link=reason.distance < missing.OTHER_KIND,
            )
    if is_traced.any():
        yield NoReference(
            rows=int(is_traced.sum()),
            missing="a call's time in a training job includes its wait for the other ranks",
            advice="Measure the same calls by themselves: `python -m runner +experiment=replay "
            "trace=FOLDER`.",
        )
    for placement in CAVEATS:
        if count := int((rows["placement"][has_a_caveat] == placement).sum()):
            yield NoReference(
                rows=count,
                placement=placement,
                missing=_WITHOUT_LINKS[placement],
                advice="Run with a GPU for each rank, or give `expect:` rules.",
            )


def _routes(rows: pd.DataFrame) -> np.ndarray:
    """Name the links that each row crossed. The name is empty for a row that crossed none."""
    operation = rows["operation"]
    hosts = rows["hosts"].fillna(0)
    routes = {
        "between nodes": hosts > 1,
        "to and from the host": operation.isin(HOST_COPIES),
        _UNLISTED: (hosts == 0) & (rows["ranks"].fillna(2) > 1) & (operation != "device_to_device"),
        "between GPUs": (operation == "device_to_device") | (rows["busbw_gb_s"].fillna(0) > 0),
    }
    return np.select([mask.to_numpy(bool) for mask in routes.values()], list(routes), "")


def _nearest_reason(rows: pd.DataFrame, references: References) -> Missing:
    """Of equally near reasons, return that of the largest size, whose rule is the most use."""
    rows = rows.sort_values("size_bytes", ascending=False, kind="stable")
    found = [references[label] for label in rows.index if label in references]
    reasons = [_ONLY_SMALL if isinstance(each, Reference) else each for each in found]
    if reasons:
        return min(reasons, key=lambda reason: reason.distance)
    return _why_left_out(to_rows(rows.head(1))[0])


def _why_left_out(row: Row) -> Missing:
    is_collective = row["operation_family"] == families.COLLECTIVES
    if is_collective and row["route"] == _UNLISTED:
        options = ["--nodes N"]
        if not row["ranks"]:
            options.append("--ranks N")
        if not row["hardware"]:
            options.append("--gpu NAME")
        return Missing(
            "the log does not say how many nodes it ran on",
            f"Import it with `{' '.join(options)}`.",
        )
    for column, what in {
        "overlap": "they ran beside computation",
        "straggler_delay_s": "a rank was delayed on purpose",
        "block_bytes": "they are copies of scattered blocks",
        "sms": "they were held to some of the GPU's multiprocessors",
    }.items():
        if row[column]:
            return missing.only_a_rule(row, what, missing.OTHER_KIND)
    if not row["placement"] and is_collective:
        return missing.only_a_rule(row, "the log does not show that each rank had its own GPU")
    return missing.only_a_rule(row, "nothing is published for rows of this kind")
