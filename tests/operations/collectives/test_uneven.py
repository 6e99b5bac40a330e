"""all_to_all_v: its skew, its matrix file, and what really moves."""

import io
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import runner
from runner.config import matrix_file
from runner.model import traffic
from runner.model.errors import UsageError
from runner.schedules.lowering import lower
from tests.helpers import faults
from tests.helpers.machines import machine
from tests.helpers.support import column, made_up, plan, save
from tests.schedules.test_routines import hops
from tests.schedules.test_schedules import verified

UNEVEN = "operation=all_to_all_v"
ROWS = ((0, 4096, 160), (0, 0, 0), (48, 1600, 32))
TEXT = "0 4096 160\n0 0 0\n48 1600 32\n"
IDLE = "0 64 0\n3200 16 0\n0 0 0\n"  # rank 2 neither sends nor receives


def points(*arguments):
    return list(plan(UNEVEN, *arguments, machine=machine()).points.values())


def test_a_skew_follows_zipfs_law():
    even, skewed = points("gpus=3", "sizes=1760", "skew=0,1")
    assert (even.counts, even.size_bytes) == ([[576] * 3] * 3, 1728)
    assert (skewed.counts, skewed.size_bytes) == ([[960, 480, 320]] * 3, 1760)
    assert points("gpus=3", "sizes=1760")[0].id == skewed.id


def test_a_matrix_runs_as_written_unless_sizes_are_given(write, tmp_path):
    matrix = f"matrix={tmp_path / write('my expert’s load.txt', TEXT)}"
    (point,) = points(matrix, "gpus=3")
    assert (point.counts, point.size_bytes) == ([list(row) for row in ROWS], 5936 // 3)
    (point,) = points(matrix, "gpus=3", "sizes=5936")  # the whole matrix, so three times the mean
    assert point.counts[0] == [0, 3 * 4096, 3 * 160]
    assert len(points(matrix, "gpus=3", "sweep=quick")) > 1
    assert points(matrix, "gpus=4")[0].reason == "the matrix is for 3 ranks, not 4"
    write("my expert’s load.txt", TEXT.replace("48", "64"))
    assert points(matrix, "gpus=3")[0].matrix != point.matrix


@given(st.sampled_from(["naive", "ring", "fused"]), st.integers(2, 6), st.data())
def test_a_schedule_moves_each_pairs_bytes_and_no_more(strategy, ranks, data):
    row = st.lists(st.sampled_from([0, 16, 48, 4096]), min_size=ranks, max_size=ranks)
    counts = data.draw(st.lists(row, min_size=ranks, max_size=ranks))
    lowered = lower(verified(strategy, "all_to_all_v", ranks), 4096, 1, counts=counts)
    wanted = Counter({(a, b): counts[a][b] for a in range(ranks) for b in range(ranks) if a != b})
    assert hops(lowered) == +wanted


@pytest.mark.parametrize(
    "way", ["strategy=ring,library executor=distributed", "strategy=naive executor=local,mapped"]
)
def test_every_executor_and_the_library(run, write, way):
    matrices = f"matrix={write('load.txt', TEXT)},{write('idle.txt', IDLE)}"
    rows = run(UNEVEN, matrices, "gpus=3", "dtype=bf16", *way.split()).ok_rows()
    assert sorted(column(rows, "size_bytes")) == ["1093", "1093", "1978", "1978"]
    busiest = [float(row["busbw_gb_s"]) * 1e9 * float(row["time_s"]) * 3 / 2 for row in rows]
    assert sorted(busiest) == pytest.approx([3216, 3216, 5696, 5696])
    assert {name.partition("-")[0] for name in column(rows, "matrix")} == {"load", "idle"}


@pytest.mark.long
def test_one_launch_with_an_idle_rank(run, write):
    way = "transfer=kernel", "launch=once", "executor=mapped", "timing.samples=1"
    matrix = f"matrix={write('idle.txt', IDLE)}"
    assert run(UNEVEN, matrix, "gpus=3", *way, env={"TRITON_INTERPRET": "1"}).ok_rows()


def test_a_call_that_moves_nothing_is_wrong_in_every_element(run, patched):
    variables = patched(faults.in_call("pass", rank=0, size=1760))
    (row,) = run(UNEVEN, "gpus=3", "sizes=1760", env=variables).rows
    assert (row["status"], row["wrong"]) == ("wrong", str(3 * 1760 // 4))


def saved_by_pandas(**options):
    return pd.read_csv(io.StringIO(TEXT), sep=" ", header=None).to_csv(**options)


@pytest.mark.parametrize(
    "content",
    [
        b"# tokens\n  0  4096  160\n\n  0 0 0  # idle\n48 1.6e3 32.0",
        TEXT.replace(" ", "\t").replace("\n", "\t\r\n").encode("utf-16"),
        ("sep=;\n" + TEXT.replace(" ", ";") + ";;\n").encode("utf-8-sig"),
        TEXT.replace(" ", ", ").encode(),
        saved_by_pandas().encode(),
        saved_by_pandas(index=False, header=["a", "b", "c"], quoting=1).encode(),
        b"from,gpu0,gpu1,gpu2\ngpu0,0,4096,160\ngpu1,0,0,0\ngpu2,48,1600,32\n",
        b"Bytes in layer three\n\n" + TEXT.encode(),
        b"gpu0 0 4096 160\ngpu1 0 0 0\ngpu2 48 1600 32\n",
    ],
)
def test_a_matrix_as_people_save_it(tmp_path, content):
    (tmp_path / "load.csv").write_bytes(content)
    assert matrix_file.read(tmp_path / "load.csv") == traffic.Matrix(
        "load", tuple(tuple(map(float, row)) for row in ROWS)
    )


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "holds no traffic"),
        ("0 0\n0 0", "holds no traffic"),
        ("1 2\n3", "line 2: 1 cell in a matrix of 2 rows"),
        ("1 2\n3 -4", "line 2: '-4' is not a number of bytes"),
        ("1 x\n3 4", "line 1: 'x' is not"),
        ("x 2\n3 4", "line 1: 'x' is not"),
        ("1;1,500\n3;4", "line 1: '1,500' may have a thousands separator"),
        ("1,024 2\n3 4", "line 2: 1 cell"),
        (saved_by_pandas(index=False), "line 1: 3 cells in a matrix of 4 rows"),
        ("0;4.096\n160;0", "'4.096' may have a thousands separator"),
        (",b,a\na,1,2\nb,3,4", "in different orders"),
        ("1,#N/A\n3,4", "line 1: '#N/A' is not"),
        ("1 " * (5 << 20), "larger than the limit of 8 MiB"),
        (TEXT + "Total 48 5696 192", "line 4: 'Total' is a row of totals"),
        ("from,0,1\n0,0,10\n1,5,0\nTOTAL,5,10", "line 4: 'TOTAL' is a row of totals"),
        (",a,b,All\na,0,10,10\nb,5,0,5\nAll,5,10,15", "line 1: 'All' is a column of totals"),
        (";a;b;Summe\na;0;10;10\nb;5;0;5\nSumme;5;10;15", "line 4: this row holds the totals"),
        ("0 10\n5 0\n5 10", "line 3: this row holds the totals"),
        ("0 10 10\n5 0 5\n5 10 15", "line 3: this row holds the totals"),
        ("0 10 10\n5 0 5", "the last column holds the totals"),
    ],
    ids=range(20),
)
def test_a_bad_matrix_is_refused_with_its_cause(call, write, text, message):
    result = call(UNEVEN, f"matrix={write('load.txt', text)}")
    assert result.code == 2 and message in result.err


@pytest.mark.parametrize("text", ["8 8\n8 8", "0 4 0\n4 0 0\n4 4 0", "0 0 0\n4 0 0\n0 0 0"])
def test_a_rank_whose_traffic_only_happens_to_be_a_sum_stays(tmp_path, text):
    (tmp_path / "load.txt").write_text(text)
    assert len(matrix_file.read(tmp_path / "load.txt").rows) == len(text.splitlines())


@given(st.text('0123456789 ,;\t\n"e.-#x\0', max_size=30))
def test_any_text_is_a_square_matrix_or_is_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "matrix.txt"
    path.write_text(text)
    try:
        rows = matrix_file.read(path).rows
    except UsageError:
        return
    assert {len(row) for row in rows} == {len(rows)} and min(map(min, rows)) >= 0


def test_a_skew_and_a_matrix_exclude_each_other(call, write):
    result = call(UNEVEN, f"matrix={write('load.txt', TEXT)}", "skew=1")
    assert result.code == 2 and "give one of them" in result.err


def test_a_figure_against_skew_keeps_the_even_case(tmp_path):
    rows = [made_up(operation="all_to_all_v", skew=skew) for skew in (0.0, 0.5, 2.0)]
    figure = runner.plot(runner.load(save(tmp_path, rows)), x="skew")
    assert list(figure.axes[0].lines[0].get_xdata()) == [0, 0.5, 2]
