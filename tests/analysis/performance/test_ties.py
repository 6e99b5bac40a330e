"""When two times are within noise of each other."""

import random

import pytest

from runner.analysis.performance import rankings
from runner.analysis.table import pooling
from runner.results.saved import from_rows, numbered
from tests.helpers.support import made_up


def runs(strategy, microseconds, size=1024, spread=1.0):
    """The samples of each run lie within `spread` times its median."""
    return [
        made_up(size, time, strategy=strategy)
        | {"time_p25_s": time / spread, "time_p75_s": time * spread}
        for time in (each / 1e6 for each in microseconds)
    ]


def pooled(rows):
    return pooling.over_repeats(numbered(from_rows(rows)))


@pytest.mark.parametrize(
    "fast, slow, spread, is_tie",
    [
        ([11.8, 11.9, 12.0], [135, 137, 139], 20, False),  # scattered samples, steady runs
        ([11.8, 11.9, 12.0], [13.0, 13.1, 13.2], 1.3, False),
        ([11.8, 11.9, 400], [135, 137, 139], 1, False),  # one disturbed run
        ([11.8, 11.9, 12.0], [11.0, 137, 139], 1, False),
        ([11.9], [137], 20, False),
        ([10, 12, 14], [13.5, 15, 17], 1, True),  # steady samples, scattered runs
        ([11.9], [13.1], 1.3, True),
        ([11.9, 11.9], [12.1, 12.1], 1, True),
    ],
)
def test_a_tie_rests_on_the_runs_where_there_are_repeats(fast, slow, spread, is_tie):
    points = pooled(runs("ring", fast, spread=spread) + runs("tree", slow, spread=spread))
    (ranking,) = rankings.rankings_of(points)
    assert ranking.winners == (("ring", "tree") if is_tie else ("ring",))
    assert list(rankings.marks(points, "requested_bytes")) == ["best", "tie"][: 1 + is_tie]


@pytest.mark.parametrize("repeats", [3, 6, 20])
def test_noise_seldom_makes_a_winner_and_seldom_hides_one(repeats):
    noise = random.Random(repeats)

    def share_of_ties(factor):
        rows = [
            row
            for size in range(1, 61)
            for name, scale in (("ring", 1), ("tree", factor))
            for row in runs(name, [scale * noise.gauss(10, 1) for _ in range(repeats)], size)
        ]
        return sum(each.is_tie for each in rankings.rankings_of(pooled(rows))) / 60

    assert share_of_ties(1) > 0.8 and share_of_ties(1.5) < 0.1
