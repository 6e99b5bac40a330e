"""Figures against `started_at`."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num

import runner
from runner.model.errors import UsageError
from runner.model.figure.selectors import conditions_in
from runner.model.figure.spec import FigureSpec
from runner.results.saved import from_rows
from tests.helpers.drawn import faults, lines, painted, sheet
from tests.helpers.support import made_up, save

FIRST = datetime(2026, 11, 1, 2, tzinfo=UTC)
DAY = timedelta(days=1)


def row(node, at, slower=1, **columns):
    columns = {"group": "node", "host_names": f"n{node}", "started_at": at.isoformat()} | columns
    return made_up(seconds=1e-3 * slower, **columns)


def nights(nodes, count, slower=lambda node, night: 1, step=DAY, apart=timedelta(minutes=2)):
    """Rows with 3% noise. Nodes take turns, and their `group_index` changes every night."""
    noise = np.random.default_rng(0)
    return [
        row(
            node,
            FIRST + night * step + node * apart,
            slower(node, night) * noise.lognormal(0, 0.03),
            group_index=(node + night) % nodes,
        )
        for night in range(count)
        for node in range(nodes)
    ]


def drawn(rows, **keys):
    found = painted(sheet(rows, x="started_at", **keys))
    return {line.get_label(): line for line in lines(found)}


def test_a_line_goes_through_all_runs_of_a_node_unless_the_figure_parts_them():
    rows = nights(3, 4)
    for number, each in enumerate(rows):
        night = number // 3
        each |= {
            "run": f"night{night}",
            "library_version": f"2.{night // 2}",
            "tag_job": str(night),
        }
    found = drawn(rows[::-1])
    assert list(found) == ["n2", "n1", "n0"]
    assert found["n0"].get_xdata() == pytest.approx(date2num(FIRST) + np.arange(4), abs=1e-6)
    assert list(found["n0"].get_ydata()) == [each["time_s"] for each in rows[::3]]
    assert "library versions 2.0, 2.1" in sheet(rows, x="started_at").spread
    assert len(drawn(rows, series="library_version")) == 6


def test_a_tag_that_is_swept_or_lasts_parts_the_lines():
    swept = [row(0, FIRST + n * DAY, run=f"r{n}", tag_cable=c) for n in (0, 1) for c in "ab"]
    lasting = [row(0, FIRST + n * DAY, run=f"r{n}", tag_cable="aabb"[n]) for n in range(4)]
    assert list(drawn(swept)) == list(drawn(lasting)) == ["cable=a", "cable=b"]


def test_folders_of_single_nodes_go_by_their_hosts(tmp_path):
    for night in range(3):
        for host in ("a", "b"):
            at = (FIRST + night * DAY).isoformat()
            save(tmp_path / f"{host}{night}", [made_up(started_at=at)], host=host)
    figure = runner.plot(runner.load(tmp_path), x="started_at", series="host_names")
    assert {line.get_label(): len(line.get_xdata()) for line in lines(figure)} == {"a": 3, "b": 3}


def test_a_retest_stands_in_the_place_of_its_own_nights_measurement():
    rows = [row(node, FIRST + night * DAY, 2) for night in range(3) for node in range(2)]
    rows.append(row(0, FIRST + DAY + timedelta(minutes=9), 1, alone=True))
    line = drawn(rows)["n0"]
    assert list(line.get_ydata()) == [2e-3, 1e-3, 2e-3]
    assert np.diff(line.get_xdata()) == pytest.approx(1)
    assert len(drawn(rows, series="alone")) == 3


def test_a_retest_without_a_first_measurement_replaces_nothing():
    rows = [row(node, FIRST, 2, repeat=0) for node in range(2)]
    rows.append(row(0, FIRST + timedelta(minutes=9), 1, alone=True, repeat=1))
    assert list(drawn(rows)["n0"].get_ydata()) == [2e-3, 1e-3]


@pytest.mark.parametrize("step", [DAY, timedelta(minutes=32)], ids=["nights", "soak"])
def test_many_nodes_form_a_band_that_names_those_that_were_slow_for_a_while(step):
    def slower(node, night):
        lately, for_a_week = node == 3 and night >= 58, node == 9 and 10 <= night < 17
        once, everyone = node == 5 and night == 30, night >= 40
        return (2 if lately or once else 1.5 if for_a_week else 1) * (3 if everyone else 1)

    rows = nights(16, 60, slower, step)
    found = drawn(rows)
    assert list(found) == ["median", "n3", "n9"]
    assert [len(line.get_xdata()) for line in found.values()] == [60] * 3
    assert sheet(rows, x="started_at").spread == ["median and range of 16 nodes, outliers apart"]
    assert list(drawn(rows, xlim=[FIRST + 20 * step, None])) == ["median", "n3"]


@pytest.mark.long
def test_a_short_dip_of_all_nodes_in_a_long_soak_names_none():
    def slower(node, turn):
        return 2 if turn % 100 == 50 or turn % 100 == 51 else 1

    rows = nights(5, 2200, slower, timedelta(seconds=5), timedelta(seconds=1))
    assert sheet(rows, x="started_at").legend_order == [""]


def test_a_node_that_missed_a_round_does_not_join_it_late():
    rows = nights(6, 4, step=timedelta(minutes=30), apart=timedelta(seconds=5))[1:]
    (line,) = painted(sheet(rows, x="started_at")).axes[0].lines
    assert np.diff(line.get_xdata()) == pytest.approx(1 / 48, rel=0.01)


def test_nodes_that_are_never_measured_together_still_have_their_outlier():
    rows = nights(6, 8, lambda node, _: 2 if node == 2 else 1, apart=timedelta(hours=4))
    found = drawn(rows)
    assert list(found) == ["median", "n2"]
    assert found["median"].get_ydata().max() < 1.2e-3


def test_outliers_beyond_the_legend_are_listed():
    rows = nights(20, 24, lambda node, night: 3 - node / 5 if night // 3 == node else 1)
    found = sheet(rows, x="started_at")
    assert found.legend_order == ["median", "n0", "n1", "n2", "n3", "other outliers"]
    assert found.spread[-1] == "other outliers: n4, n5, n6, n7"


def test_dates_may_be_spelled_in_any_iso_way_and_the_figure_counts_the_rest():
    spellings = ["2026-11-01T03:00+01:00", "2026-11-02 02:00:00", "2026-11-03T02:00:00.000Z"]
    rows = [made_up(started_at=text) for text in (*spellings, None, "11/5/26")]
    found = sheet(rows, x="started_at")
    (line,) = painted(found).axes[0].lines
    assert line.get_xdata() == pytest.approx(date2num(FIRST) + np.arange(3), abs=1e-6)
    assert "2 of 5 rows" in found.warning and "11/5/26" in found.warning
    with pytest.raises(UsageError, match=r"no measured row has a date.*imported logs"):
        sheet(rows[3:4], x="started_at")
    with pytest.raises(UsageError, match=r"no measured row has a date.*11/5/26"):
        sheet(rows[3:], x="started_at")


@pytest.mark.parametrize(
    ("xlim", "count"),
    [
        ("2026-11-02..2026-11-03", 2),
        ("..2026-11-02T02:30+01:00", 1),
        ((date(2026, 11, 3), None), 3),
        ((pd.Timestamp(FIRST + DAY), FIRST + 3 * DAY), 3),
    ],
)
def test_xlim_takes_dates(xlim, count):
    assert len(drawn(nights(2, 5), xlim=xlim)["n0"].get_xdata()) == count


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"xscale": "log"}, "a log scale cannot show the dates"),
        ({"xlim": "1KiB..1MiB"}, "is not FIRST..LAST in dates"),
        ({"xlim": "2026-11-05..2026-11-01"}, "does not run from low to high"),
        ({"xlim": "2027-01-01.."}, "from 2026-11-01T02:00:00Z to 2026-11-02T02:02:00Z"),
        ({"series": "started_at"}, "can only be a figure's x"),
        ({"filter": "started_at=2026-11-01"}, "can only be a figure's x"),
    ],
)
def test_what_dates_cannot_do_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        sheet(nights(2, 2), x="started_at", **keys)


def test_an_open_end_of_xlim_follows_a_single_date():
    figure = painted(sheet(nights(1, 1), x="started_at", xlim="2026-10-30.."))
    assert 0 < figure.axes[0].get_xlim()[1] - date2num(FIRST) < 1


def test_a_node_may_be_the_baseline_of_the_others():
    rows = [row(node, FIRST, 1 + node, group_index=node) for node in range(2)]
    found = drawn(rows, baseline="host_names=n0")
    assert {name: line.get_ydata()[0] for name, line in found.items()} == {"n0": 1, "n1": 0.5}


def test_a_rule_cannot_choose_rows_by_their_date():
    with pytest.raises(UsageError, match="can only be a figure's x"):
        conditions_in({"started_at": "2026-11-01"}, None, {})
    assert FigureSpec.parse({"x": "Started-At"}).x == "started_at"


@pytest.mark.parametrize(
    ("step", "label", "tick"),
    [
        (timedelta(seconds=1), "Time (UTC), 1 Nov 2026", "02:00:02"),
        (timedelta(hours=8), "Time (UTC), 1–2 Nov 2026", "2 Nov"),
        (DAY, "Date (UTC), 2026", "3 Nov"),
        (20 * DAY, "Date (UTC), 2026–2027", "1 Dec"),
        (400 * DAY, "Date (UTC)", "2029"),
    ],
)
@pytest.mark.long
def test_the_dates_fit_a_column_and_the_label_says_what_they_share(step, label, tick):
    table = from_rows(nights(1, 5, step=step))
    figure = runner.plot(table, x="started_at", style="paper", size="column")
    assert not faults(figure)
    (plot,) = figure.axes
    texts = [text.get_text() for text in plot.get_xticklabels()]
    assert plot.get_xlabel() == label
    assert tick in texts and len(texts) >= 2
