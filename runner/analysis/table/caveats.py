"""What anyone who quotes some rows must know of how they were measured."""

import pandas as pd

from runner.analysis.table import grouping, row_kinds
from runner.model import families
from runner.model.axes import tags
from runner.model.columns import PREDICTED
from runner.model.rank_map import CAVEATS

UNLIKE_SET_UPS = (
    "Unlike set-ups: executor local runs all ranks in one process, while the other executors pay "
    "for a process for each rank."
)


def caveats(table: pd.DataFrame) -> list[str]:
    """Return a warning for each way in which these rows could be taken for more than they are."""
    notes = of_the_set_up(table)
    if (table["source"] == PREDICTED).any():
        notes.append(f"rows with source {PREDICTED} were not measured")
    return notes


def of_the_set_up(table: pd.DataFrame) -> list[str]:
    """Return the caveats for a figure or a table, which marks its predictions by itself."""
    notes = [f"placement {name}: {CAVEATS[name]}" for name in placements_without_links(table)]
    if table["virtual_nodes"].notna().any():
        notes.append("virtual nodes are groups of one machine's ranks, with no network between")
    if row_kinds.is_over_sockets(table).any():
        notes.append(
            "NCCL ran over sockets, as ranks share a GPU, so those times are not NCCL's speed"
        )
    return notes


def placements_without_links(table: pd.DataFrame) -> list[str]:
    """Return the placements, such as `cpu`, under which these rows measure no interconnect."""
    expects_a_link = ~table["operation_family"].isin([families.OFFLOAD, families.MEMCPY])
    placements = set(table["placement"][expects_a_link].unique())
    return [name for name in CAVEATS if name in placements]


def has_unlike_set_ups(rows: pd.DataFrame) -> bool:
    """Whether only some of the rows that compete pay for going between processes."""
    return _mixes_set_ups(rows) and not tags_between_set_ups(rows)


def tags_between_set_ups(rows: pd.DataFrame) -> list[str]:
    """Return the tags that keep the rows of one process from competing with those of several."""
    if not _mixes_set_ups(rows):
        return []
    return [
        tag
        for tag in tags(rows.columns)
        if not any(_mixes_set_ups(rows.iloc[at]) for at in grouping.groups(rows, [tag]))
    ]


def _mixes_set_ups(rows: pd.DataFrame) -> bool:
    executors = set(rows["executor"].dropna())
    return "local" in executors and len(executors) > 1
