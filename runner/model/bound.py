"""A row's share of its topology's bound."""

from typing import Any

from runner.model.columns import PREDICTED, Row, ran_on_links

# A measured time may lie this factor below the bound, since a link's rate is only nominal.
_WITHIN_NOISE = 1.05


def share_of_the_bound(row: Row) -> float | None:
    """Return the cell of `bound_share`. A row that beats the bound has a finding in its place."""
    if not row.get("bound_s") or beats_the_bound(row):
        return None
    if row.get("source") != PREDICTED and not ran_on_links(row):
        return None
    return float(row["bound_s"] / row["time_s"])


def beats_the_bound(rows: Any) -> Any:
    """It takes one row, or a table and then answers for each row."""
    return rows["bound_s"] > _WITHIN_NOISE * rows["time_s"]
