"""The `compare` command: say of each point whether NEW is slower than BASE."""

from collections.abc import Sequence

from runner.analysis.comparison import matching
from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.result import Comparison
from runner.results.saved import Saved


def compare(
    base: Saved,
    new: Saved,
    *,
    threshold: float | str,
    noise: float | str | None,
    strict: bool,
    ignore: Sequence[str],
) -> Comparison:
    """Each item of `ignore` is a column, or several with commas between them."""
    return matching.compare(
        base.only_measured("compare"),
        new.only_measured("compare"),
        Criteria.parse(threshold, noise, strict),
        [name for names in ignore for name in names.split(",")],
    )
