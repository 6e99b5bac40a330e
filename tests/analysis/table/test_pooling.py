"""Findings, tables and figures give the same number for the same rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runner
from runner.analysis.overview import overview_of
from runner.analysis.table import grouping
from runner.analysis.table.pooling import PooledResults
from runner.report import results_page
from runner.results import saved
from runner.results.saved import FOLDER, NODES, from_rows, from_table
from tests.helpers.drawn import sheet
from tests.helpers.pages import cells, overview
from tests.helpers.support import made_up, save

SECONDS = st.floats(1e-3, 1e-1)


def on_nodes(times_by_node, **columns):
    return [
        made_up(1 << 30, seconds, host_names=f"n{node}", repeat=repeat, **columns)
        for node, times in enumerate(times_by_node)
        for repeat, seconds in enumerate(times)
    ]


@given(st.lists(st.lists(SECONDS, min_size=1, max_size=4), min_size=5, max_size=9))
@settings(max_examples=10)
@pytest.mark.long
def test_the_line_the_table_and_the_finding_are_the_median_of_the_nodes_medians(times_by_node):
    expected = 1.75 * (1 << 30) / 1e9 / np.median([np.median(times) for times in times_by_node])
    rows = on_nodes(times_by_node)
    found = overview_of(from_table(from_rows(rows)))
    (finding,) = (each for each in found.summary.findings if each.code == "single_size")
    drawn = sheet(rows, y="busbw").rows
    (line,) = drawn["y"][drawn["outlier"] == ""]
    (listed,) = found.results.typical["busbw_gb_s"]
    assert [line, listed, finding.measured] == pytest.approx([expected] * 3)


@pytest.mark.parametrize(
    "slow_repeats, state, share", [(2, "slow", "7%"), (1, "no finding", "100%")]
)
def test_the_diagnosis_and_the_table_of_nodes_judge_the_same_run(
    tmp_path, slow_repeats, state, share
):
    uneven = [0.01 / 0.07] * slow_repeats + [0.01] * (3 - slow_repeats)
    found = overview(save(tmp_path, on_nodes([uneven, *[[0.01] * 3] * 3])))
    row = next(row for row in cells(results_page.document(found).faults[0]) if row["node"] == "n0")
    assert (row["state"], row["alone"]) == (state, share)
    slow = [each.text for each in found.summary.findings if each.code == "slow_node"]
    assert [f"{share} of" in text for text in slow] == [True] * (state == "slow")
    warned = [each.names for each in found.summary.findings if each.code == "slow_in_some_runs"]
    assert warned == ([] if state == "slow" else [["n0"]])


def test_where_most_nodes_are_slow_the_table_has_the_findings_share(tmp_path):
    found = overview(save(tmp_path, on_nodes([[0.04]] * 5 + [[0.01]] * 3)))
    rows = cells(results_page.document(found).faults[0])
    assert [row["alone"] for row in rows] == ["25%"] * 5 + ["100%"] * 3


def test_a_retest_replaces_the_first_row_in_a_figure_too():
    pair = {"host_names": "a b", "hosts": 2, "group": "node_pairs"}
    rows = [made_up(seconds=4, **pair), made_up(seconds=1, alone=True, **pair)]
    assert list(sheet(rows).rows["y"]) == [1]
    assert sorted(sheet(rows, series="alone").rows["y"]) == [1, 4]


def test_a_node_in_several_logs_counts_once():
    logs = [("n0", 9), ("n0", 9), ("n0", 9), ("n1", 1), ("n2", 2)]
    rows = [made_up(seconds=t, host_names=node, run=str(at)) for at, (node, t) in enumerate(logs)]
    typical = PooledResults(from_table(from_rows(rows))).typical
    assert typical[["time_s", "members", "slowest"]].to_numpy().tolist() == [[2, 3, "n0"]]


def test_two_folders_stay_apart_in_tables_and_figures(tmp_path):
    for name, seconds, first in (("before", 1, 0), ("after", 2, 5)):
        rows = [made_up(seconds=seconds, host_names=f"n{first + at}") for at in range(5)]
        save(tmp_path / name, rows)
    typical = PooledResults(saved.load([tmp_path])).typical
    assert dict(zip(typical["run"], typical["time_s"], strict=True)) == {"before": 1, "after": 2}
    (plot,) = runner.plot(runner.load(tmp_path)).axes
    assert sorted(bar.get_width() for bar in plot.patches) == [1, 2]


def test_each_row_finds_its_folder_and_its_nodes(tmp_path):
    save(tmp_path / "a", [made_up(), made_up(64, host_names="x y")], host="alpha")
    save(tmp_path / "a" / "b", [made_up(run="logs/one.log:3")])
    located = saved.load([tmp_path / "a", tmp_path / "a" / "b"]).located
    assert located[[FOLDER, NODES]].fillna("").to_numpy().tolist() == [
        ["a", "alpha"],
        ["a", "x y"],
        ["b", ""],
    ]


CELLS = st.tuples(st.sampled_from([None, "a", "b"]), st.sampled_from([None, 1, 2]), st.booleans())


@given(st.lists(CELLS, min_size=1, max_size=12))
@settings(max_examples=25)
def test_groups_are_numbered_by_first_appearance_and_empty_cells_are_alike(rows):
    axes = ["variant", "ranks", "graph"]
    table = from_rows([made_up(**dict(zip(axes, row, strict=True))) for row in rows])
    distinct = list(dict.fromkeys(rows))
    assert list(grouping.codes(table, axes)) == [distinct.index(row) for row in rows]


def test_a_point_of_one_node_keeps_the_range_of_its_repeats():
    shared = [made_up(1, host_names=node) for node in "abc"]
    own = [made_up(2, seconds, host_names="a", repeat=n) for n, seconds in enumerate([1, 2, 3])]
    row = PooledResults(from_table(from_rows(shared + own))).typical.iloc[-1]
    assert (row["fastest_s"], row["time_s"], row["slowest_s"]) == (1, 2, 3)
