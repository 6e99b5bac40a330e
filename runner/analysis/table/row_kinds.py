"""Tell rows apart by what they are: measured or not, of which family, and fit to compete."""

import pandas as pd

from runner.analysis.table import grouping
from runner.analysis.table.selection import rows_where
from runner.model import families
from runner.model.axes import SIZE_AXES
from runner.model.columns import FAILED, PREDICTED, ran_on_links
from runner.model.rank_map import SOCKETS, TURNS
from runner.model.variables import OF_NCCL


def measured(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["status"] == "ok") & (table["source"] != PREDICTED)]


def timed(table: pd.DataFrame) -> pd.DataFrame:
    """Return the measured and the predicted rows. Only figures and tables may take both."""
    return table[table["status"] == "ok"]


def is_predicted(table: pd.DataFrame) -> "pd.Series[bool]":
    return table["source"].isin([PREDICTED])


def is_predicted_on_a_topology(table: pd.DataFrame) -> "pd.Series[bool]":
    """Such rows have no hardware, placement, executor or timing to speak of."""
    return is_predicted(table) & table["topology"].notna()


def has_a_bound(table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows that were predicted on a topology, or measured on its links."""
    on_the_links = is_predicted(table) | ran_on_links(table).fillna(False).astype(bool)
    return pd.Series(table["bound_s"].notna() & on_the_links)


def failed(table: pd.DataFrame) -> pd.DataFrame:
    return rows_where(table, table["status"].isin(FAILED))


def by_family(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split the rows into those that belong in the same tables and figures."""
    family = table["operation_family"]
    return {str(name): table[family == name] for name in family.unique()}


def rate_column(table: pd.DataFrame) -> str:
    """Return the column by which these rows' speed is best told."""
    return "busbw_gb_s" if (table["busbw_gb_s"] > 0).any() else "algbw_gb_s"


def is_latency(table: pd.DataFrame) -> "pd.Series[bool]":
    return table["operation_family"] == families.LATENCY


def is_total(table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows that hold the total of a copy's two directions."""
    return table["src"].str.contains("+", regex=False)


def is_over_sockets(table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark NCCL's way round for ranks on one GPU, which says nothing of NCCL's speed."""
    without_its_kernels = (table["sharing"] == TURNS) | (table["transfer"] == SOCKETS)
    return (table["backend"] == "nccl") & without_its_kernels


def has_idle_settings(table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark rows that differ from an earlier one only in NCCL's settings, which Gloo ignores."""
    on_gloo = table["backend"] == "gloo"
    if table["library_env"][on_gloo].isna().all():
        return pd.Series(False, table.index)
    texts = table["library_env"].astype(object).fillna("")
    in_effect = texts.str.replace(rf"(?<!\S){OF_NCCL.pattern}=\S*", "", regex=True).str.strip()
    axes = [*grouping.axes_of(table), *SIZE_AXES]
    points = grouping.codes(table.assign(library_env=in_effect), axes)
    return on_gloo & pd.Series(points, table.index).duplicated()
