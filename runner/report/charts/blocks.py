"""The figures of copies against their block size, and against their multiprocessors."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from runner.analysis.performance import blocks
from runner.model.figure.spec import FigureSpec
from runner.report.charts import chart
from runner.report.plotting.sheet import Sheet

_RATES = FigureSpec(y="algbw_gb_s", series=("transfer",), facets=("operation", "overlap"))


def sheets(measured: pd.DataFrame) -> Iterator[Sheet]:
    for axis, name in (("block_bytes", blocks.BLOCKS_FIGURE), ("sms", blocks.SMS_FIGURE)):
        rows = blocks.swept_over(measured, axis)
        if len(rows):
            yield chart.sheet(rows, replace(_RATES, x=axis), name)
        if rows["hidden_share"].notna().any():
            hidden = replace(_RATES, x=axis, y="hidden_share", ylim=(None, 1.05))
            yield chart.sheet(rows.dropna(subset="hidden_share"), hidden, f"{name}_overlap")
