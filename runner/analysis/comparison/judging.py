"""Hand matched rows to the statistics, and return the points with their verdicts."""

import numpy as np
import pandas as pd

from runner.analysis.comparison import significance
from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.populations import Sides
from runner.analysis.comparison.runs import Groups, Points, Runs
from runner.analysis.table import scatter

_HOST_BOUND = 1e-4  # seconds; a GPU call this short, on the host's clock, is mostly its launch


def judged(sides: Sides, criteria: Criteria, same_host: bool, units: str = "runs") -> pd.DataFrame:
    """Return NEW's first row of each point, with the columns of `significance.judge`."""
    rows = sides.new.drop_duplicates("key").set_index("key").sort_index()
    is_on_cpu = (rows["placement"] == "cpu").to_numpy(bool)
    is_mostly_launch = (rows["timing"] != "device") & (rows["time_s"] < _HOST_BOUND)
    follows_the_host = same_host & (is_on_cpu | is_mostly_launch.to_numpy(bool))

    def runs_of(side: pd.DataFrame) -> Runs:
        point = rows.index.get_indexer(pd.Index(side["key"]))
        control = side["control_s"].to_numpy(float)
        return Runs(
            point=point,
            number=side["run_number"].to_numpy(np.intp),
            time=np.log(side["time_s"].to_numpy(float)),
            deviation=np.asarray(scatter.of_samples(side), float),
            control=np.log(np.where(follows_the_host[point] & (control > 0), control, np.nan)),
        )

    points = Points(
        curves=Groups.by(rows["curve"].to_numpy()),
        size=rows["size"].to_numpy(float, na_value=np.nan),
        is_on_cpu=is_on_cpu,
    )
    columns = significance.judge(runs_of(sides.base), runs_of(sides.new), points, criteria, units)
    return rows.assign(**columns)
