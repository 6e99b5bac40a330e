"""Which rows share a line or a band, and how lines are told apart."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import runner
from runner.analysis.performance.rankings import rankings_of
from runner.analysis.table import row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.commands.diagnose import diagnose
from runner.config import catalog
from runner.model.figure.spec import FigureSpec
from runner.report.charts import automatic, chart, heat_maps
from runner.report.plotting import palette
from runner.results import saved
from runner.results.saved import from_rows
from runner.schedules.strategy import shipped
from tests.helpers.drawn import SIZES, curve, faults, lines, names, painted, saved_preset, sheet
from tests.helpers.support import SCHEDULES, made_up, save

TIMES = np.array([row["time_s"] for row in curve()])


def band(figure):
    """The first one's lower and upper edge at the first size."""
    corners = figure.axes[0].collections[0].get_paths()[0].vertices
    at_first = corners[corners[:, 0] == SIZES[0], 1]
    return at_first.min(), at_first.max()


def automatic_figures(folder):
    rows = row_kinds.measured(saved.load([folder]).located)
    return {each.name: each for each in automatic.sheets(rows)}


@pytest.fixture
def imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *logs: runner.import_logs(*logs, out="out", report=False)


def test_repeats_are_one_line_with_a_band_unless_they_are_the_series():
    rows = curve(1) + curve(4) + curve(2)
    figure = runner.plot(from_rows(rows))
    (line,) = figure.axes[0].lines
    assert line.get_ydata() == pytest.approx(2 * TIMES)
    assert band(figure) == pytest.approx((TIMES[0], 4 * TIMES[0]))
    assert "median and range of 3 runs" in figure.caption
    assert sheet(rows, series="repeat").legend_order == [
        "repeat 0",
        "repeat 1",
        "repeat 2",
    ]


@pytest.mark.parametrize(
    "series",
    [
        [{"strategy": f"mine_{number}"} for number in range(10)],
        [{"strategy": name} for name in [*SCHEDULES.split(","), "library", "a", "b", "star"]],
        [{"strategy": name, "ranks": n} for name in ("ring", "mine") for n in range(2, 7)],
        [{"strategy": "mine", "strategy_params": f"k={k}"} for k in range(10)],
        [{"tag_driver": str(number)} for number in range(10)],
    ],
)
def test_any_ten_series_differ_in_colour_and_in_marker(series):
    drawn = lines(painted(sheet([row for each in series for row in curve(**each)])))
    assert len({line.get_color() for line in drawn}) == 10
    assert len({line.get_marker() for line in drawn}) == 10


def test_every_shipped_strategy_and_transfer_mode_has_its_own_look():
    assert {*shipped()} <= {*palette.FIXED["strategy"]}
    assert {*catalog.implemented("transfer")} <= {*palette.FIXED["transfer"]}


def nccl_log(ranks, size, microseconds):
    head = f"# nThread 1 nGpus 1 minBytes {size} maxBytes {size} step: 2(factor) warmup iters: 5\n"
    devices = [
        f"#  Rank {rank} Group 0 Pid 1 on n{rank // 8} device {rank % 8} [0x1b] Made-up GPU\n"
        for rank in range(ranks)
    ]
    algbw = size / microseconds / 1e3
    half = f"{microseconds} {algbw:.2f} {algbw * 2 * (ranks - 1) / ranks:.2f} 0"
    return (
        f"# Collective test starting: all_reduce_perf\n{head}# Using devices\n{''.join(devices)}"
        "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
        "# (B) (elements) (us) (GB/s) (GB/s) (us) (GB/s) (GB/s)\n"
        f"{size} {size // 4} float sum -1 {half} {half}\n"
        "# Out of bounds values : 0 OK\n# Avg bus bandwidth : 1\n"
    )


def test_imports_against_ranks_are_a_line_in_numeric_order_beside_the_ideal(imported, write):
    times = {8: 4000, 1024: 9000, 2160: 12000, 32: 6000}
    logs = [write(f"{n}.log", nccl_log(n, 1 << 30, time)) for n, time in times.items()]
    figure = runner.plot(imported(*logs), "ranks", filter={"in_place": False})
    measured, ideal = lines(figure)
    assert list(measured.get_xdata()) == list(ideal.get_xdata()) == sorted(times)
    assert measured.get_ydata() == pytest.approx([times[n] / 1e6 for n in sorted(times)])
    assert ideal.get_ydata() == pytest.approx([4e-3 * (n - 1) / n * 8 / 7 for n in sorted(times)])


def test_a_sweep_of_ranks_on_each_count_of_hosts_is_a_line_for_each():
    def drawn(shapes, x):
        rows = [made_up(hosts=hosts, ranks=hosts * each) for hosts, each in shapes]
        return [
            list(line.get_xdata()) for line in painted(sheet(rows, x=x, ideal=False)).axes[0].lines
        ]

    assert drawn([(1, 2), (1, 8), (2, 8), (4, 8)], "ranks") == [[2, 8, 16, 32]]
    both = [(1, 4), (1, 8), (10, 1), (10, 8)]
    assert drawn(both, "ranks") == [[4, 8], [10, 80]]
    assert drawn(both, "hosts") == [[10], [1], [1, 10]]


def test_points_that_no_line_joins_say_why_and_have_no_ideal():
    rows = [made_up(ranks=8, hardware="A100"), made_up(ranks=16, hardware="H100")]
    found = sheet(rows, x="ranks")
    assert found.left_out == "No line joins rows that differ in hardware"
    assert "ideal" not in " ".join(found.spread)


def test_ranks_that_share_a_gpu_have_no_ideal_unless_asked():
    rows = [made_up(ranks=n, placement="shared") for n in (2, 4)]
    assert lines(painted(sheet(rows, x="ranks"))) == []
    assert lines(painted(sheet(rows, x="ranks", ideal=True)))[1].get_label() == "ideal"


def test_nodes_are_a_band_and_the_slow_one_is_named():
    scales = {f"n{number}": 1 + number / 100 for number in range(11)} | {"sick": 3}
    rows = [row for n, scale in scales.items() for row in curve(scale, host_names=n)]
    figure = painted(sheet(rows))
    assert [line.get_label() for line in lines(figure)] == ["median", "sick"]
    assert band(figure) == pytest.approx((TIMES[0], 1.1 * TIMES[0]))
    assert lines(figure)[1].get_ydata() == pytest.approx(3 * TIMES)
    two = sheet(rows, series="host_names", filter={"host_names": ["n0", "sick"]})
    assert two.legend_order == ["n0", "sick"]


@pytest.mark.parametrize(
    "powers, slow, is_named",
    [
        *(([24, 26, 28, 30][:count], [at], False) for count in (2, 3, 4) for at in (0, count - 1)),
        (range(16, 32, 2), [0], False),
        ([12, 30], [0], False),
        ([12, 30], [1], True),
        ([30], [0], True),
        ([12, 30, 33], [1, 2], True),
        (range(16, 32, 2), [6, 7], True),
    ],
)
def test_one_slow_point_makes_no_outlier_if_a_like_size_is_healthy(powers, slow, is_named):
    rows = [
        made_up(
            1 << power, 2**power / 1e11 * (3 if n == 2 and at in slow else 1), host_names=f"n{n}"
        )
        for n in range(6)
        for at, power in enumerate(powers)
    ]
    assert set(sheet(rows).rows["outlier"]) == ({"", "n2"} if is_named else {""})


def test_a_line_joins_one_node_a_pair_and_the_cluster_but_no_rail():
    rows = [made_up(group="node", host_names=name) for name in "abcd"]
    rows += [
        made_up(group="node_pairs", host_names=two, hosts=2, ranks=16) for two in ("a b", "c d")
    ]
    rows += [made_up(host_names="a b c d", hosts=4, ranks=32)]
    rows += [made_up(group="rail", host_names="a b c d", hosts=4, ranks=4)]
    drawn = lines(painted(sheet(rows, x="ranks", ideal=False)))
    assert sorted(list(line.get_xdata()) for line in drawn) == [[4], [8, 16, 32]]


def test_a_node_that_is_slow_throughout_has_a_panel_on_the_scale_of_the_others():
    copy = {"operation": "device_to_device", "strategy": None, "variant": "alone"}
    rows = [
        made_up(10**9, 0.02 if n == 7 else 0.01, src=a, dst=b, host_names=f"n{n}", **copy)
        for n in range(9)
        for a, b in ("01", "10")
    ]
    rows += [row | {"alone": True} for row in rows if row["host_names"] == "n7"]
    found = next(automatic.sheets(saved.from_table(from_rows(rows)).located))
    assert found.left_out == "Shows 6 of 9 matrices, of the nodes with the slowest pairs"
    last = found.panels[-1]
    (image,) = painted(replace(found, panels=[last])).axes[0].images
    assert last.title.startswith("n7")
    assert (image.get_array().max(), image.get_clim()) == (50, (0, 100))


def test_rows_that_come_pooled_say_over_what():
    table = from_rows([row for n in range(3) for row in curve(1 + n, host_names=f"n{n}")])
    typical = PooledResults(saved.from_table(table)).typical
    assert chart.sheet(typical, FigureSpec(), "fall").spread == ["median and quartiles of 3 nodes"]


def test_slow_pairs_go_by_the_node_that_they_share():
    rows = [
        row
        for a, b in itertools.combinations("abcdefghijkl", 2)
        for row in curve(
            3 if "c" in (a, b) else 2 if (a, b) == ("e", "f") else 1, host_names=f"{a} {b}", hosts=2
        )
    ]
    figure = runner.plot(from_rows(rows), style="paper")
    assert (names(figure), faults(figure)) == (["median", "with c", "e – f"], [])


def test_a_slow_rail_goes_by_its_number():
    rails = [
        curve(1 + 2 * (rail == 5), group="rail", group_index=rail, host_names="a b c", hosts=3)
        for rail in range(8)
    ]
    assert sheet([*itertools.chain(*rails)]).legend_order == ["median", "rail 5"]


def test_outliers_beyond_the_legend_are_in_the_footer():
    rows = [row for n in range(40) for row in curve(2 + n if n < 7 else 1, host_names=f"n{n}")]
    found = sheet(rows)
    assert found.legend_order == ["median", "n6", "n5", "n4", "n3", "other outliers"]
    assert "other outliers: n2, n1, n0" in found.spread


@pytest.mark.long
def test_a_total_is_not_pooled_with_its_parts(tmp_path):
    folder = saved_preset(tmp_path / "r", "operation=host_to_device", "variant=all", "sizes=1MiB")
    (plot,) = runner.plot(runner.load(folder), y="algbw").axes
    assert len(plot.patches) == 9


@pytest.mark.long
def test_the_map_of_winners(tmp_path):
    def seconds(strategy, ranks, size):
        best = "tree" if size == SIZES[0] else "ring" if ranks == 8 else None
        return 1e-3 * (1 if best in (strategy, None) else 2)

    rows = [
        made_up(size, seconds(strategy, ranks, size), strategy=strategy, ranks=ranks)
        for strategy in ("ring", "tree")
        for ranks in (16, 8)
        for size in SIZES * 2
    ]
    figure = runner.plot(from_rows(rows), kind="winners", style="paper")
    cells = {line.get_label(): line.get_xydata().round().tolist() for line in lines(figure)}
    assert {name: sorted(own) for name, own in cells.items()} == {
        "tree": [[0, 0], [0, 1]],
        "ring": [[1, 0], [2, 0]],
        "tie": [[1, 1], [2, 1]],
    }
    assert faults(figure) == []
    assert [tick.get_text() for tick in figure.axes[0].get_yticklabels()] == ["8", "16"]
    assert "winners" in automatic_figures(save(tmp_path / "r", rows))


def test_the_map_of_winners_agrees_with_the_summary_on_noisy_repeats(tmp_path):
    times = {
        ("ring", 1 << 10): (1, 1, 1, 1, 3),
        ("tree", 1 << 10): (2, 2, 2, 2, 2),
        ("ring", 1 << 20): (1, 1, 1, 3, 3),
        ("tree", 1 << 20): (2, 2, 2, 2, 2),
    }
    rows = [made_up(size, t, strategy=name) for (name, size), own in times.items() for t in own]
    rankings = rankings_of(PooledResults(saved.load([save(tmp_path / "r", rows)])).typical)
    assert [each.winners for each in rankings] == [("ring",), ("ring", "tree")]
    drawn = lines(painted(sheet(rows, kind="winners")))
    assert {line.get_label(): list(line.get_xdata()) for line in drawn} == {"ring": [0], "tie": [1]}


def test_the_map_of_winners_shows_a_narrow_lead_and_unlike_set_ups():
    rows = curve(executor="local") + curve(1.04, strategy="library", executor="distributed")
    figure = runner.plot(from_rows(rows), kind="winners", style="paper")
    assert [text.get_text() for text in figure.axes[0].texts] == ["+4%"] * 3
    assert "Unlike set-ups" in figure.get_supxlabel()


def test_a_speed_up_between_unlike_set_ups_says_so_on_the_figure():
    library = curve(2, strategy="library", executor="distributed")
    ways = SCHEDULES.split(",")  # flat lines from edge to edge leave no corner for a tall legend
    own = [row for at, s in enumerate(ways, 1) for row in curve(at, strategy=s, executor="local")]
    table = from_rows(own + library)
    figure = runner.plot(table, baseline="library", style="paper", size=(3.3, 2.4))
    assert "one process against a process per rank" in figure.get_supxlabel()
    assert faults(figure) == []
    assert sheet(curve(executor="mapped") + library, baseline="library").warning is None


def test_a_copy_both_ways_is_drawn_once(imported, logs):
    table = imported(logs / "cases" / "nvbandwidth_bidirectional.json")
    assert table["src"].str.contains("+", regex=False).any()
    (plot,) = runner.plot(table, y="algbw").axes
    assert sorted(tick.get_text() for tick in plot.get_yticklabels()) == ["0 → 1", "1 → 0"]


def test_a_map_of_totals_is_drawn_once_with_each_pair_once_and_no_direction(tmp_path):
    copy = {"operation": "device_to_device", "variant": "bidirectional", "strategy": None}
    rows = [
        made_up(seconds=slow if b == 3 else 1, src=f"{a}+{b}", dst=f"{a}+{b}", **copy)
        for slow in (1, 1.01, 4)
        for a, b in itertools.combinations(range(4), 2)
    ]
    (matrix,) = diagnose(saved.load([save(tmp_path / "r", rows)])).diagnosis.matrices
    assert not matrix.has_finding
    plot = painted(heat_maps.sheet_of_shares(matrix, "map")).axes[0]
    assert (~plot.images[0].get_array().mask == np.triu(np.ones((4, 4), bool), 1)).all()
    assert (plot.get_xlabel(), plot.get_ylabel()) == ("GPU", "GPU")


@pytest.mark.long
def test_many_logs_are_drawn_out_of_place_and_say_so(tmp_path):
    rows = [
        row
        for ranks in (2, 4, 8, 16)
        for in_place in (False, True)[ranks == 16 :]
        for row in curve(ranks=ranks, in_place=in_place)
    ]
    found = automatic_figures(save(tmp_path / "r", rows))["time"]
    assert (found.left_out, len(found.legend_order)) == ("In-place runs are not shown", 4)
