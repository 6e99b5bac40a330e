"""What results.csv and a matrix file share: one way to split lines and one way to read cells."""

import csv
import subprocess
import sys

import pytest

from runner.config import matrix_file
from runner.model.errors import UsageError
from runner.results.reading import read_results
from tests.helpers.support import ROOT

HEADER = "schema_version,operation,status,time_s,reason\n"


@pytest.fixture
def saved(tmp_path):
    def path_of(text):
        (tmp_path / "file.csv").write_text(text)
        return tmp_path / "file.csv"

    return path_of


def test_a_quote_that_never_closes_does_not_swallow_the_rows_below(saved):
    with pytest.raises(UsageError, match="line 2: a quote opens and is never closed"):
        read_results(saved(HEADER + '1,gather,ok,1,"slow\n1,gather,ok,2,\n'))


def test_a_cell_of_two_lines_does_not_shift_the_line_in_a_message(saved):
    with pytest.raises(UsageError, match="line 4: time_s 'fast' is not a number"):
        read_results(saved(HEADER + '1,gather,ok,1,"two\nlines"\n1,gather,ok,fast,\n'))


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_heading_may_hold_another_delimiter(saved, delimiter):
    text = HEADER.replace(",", delimiter).replace("reason", '"a,b;c"')
    table = read_results(saved(text + delimiter.join(["1", "gather", "ok", "0.5", "x\n"])))
    assert (table["time_s"][0], table["a,b;c"][0]) == (0.5, "x")


def test_rows_beyond_the_first_chunk_and_long_cells_are_read(saved):
    rows = "".join(f"1,gather,ok,{number},\n" for number in range(1, 25_000))
    table = read_results(saved(f"{HEADER}{rows}1,gather,ok,25000,{'x' * 200_000}\n"))
    assert list(table["time_s"]) == list(range(1, 25_001))
    assert len(table["reason"].iloc[-1]) == 200_000
    assert matrix_file.read(saved(f"{'x' * 200_000}\n1 2\n3 4")).rows[0] == (1, 2)
    assert csv.field_size_limit() == 128 << 10  # the module's default, for the user's own files


@pytest.mark.parametrize(
    "text, first_row",
    [
        ("1;1,5\n3;4", (1, 1.5)),
        ("1.048.576;4\u00a0096\n3;4", (1 << 20, 4096)),
        ("1.000 2.500\n3.000 4.000", (1, 2.5)),
        ("4.096 .5\n3 4", (4.096, 0.5)),
        ("Traffic - 4KB blocks\n1 2\n3 4", (1, 2)),
        ("Llama 70B\n1 2\n3 4", (1, 2)),
        ("a b\n--- ---\n1 2\n3 4", (1, 2)),
        ("10.0.0.1,10.0.0.2\n1,2\n3,4", (1, 2)),
        ("from,a,b\n0,7,8\n1,3,4", (7, 8)),
        ("from,gpu4,gpu6\n4,7,8\n6,3,4", (7, 8)),
        (",a,b\n4,7,8\n6,3,4", (7, 8)),
    ],
)
def test_a_matrix_has_the_numbers_of_a_table(saved, text, first_row):
    assert matrix_file.read(saved(text)).rows[0] == first_row


@pytest.mark.parametrize(
    "text, message",
    [
        ("0,4.096\n160,0", "line 1: '4.096' may have a thousands separator"),
        ("1,512 200\n3,512 400", "line 1: '512 200' is not a number of bytes"),
        ("0,\t4.096\n160,\t0", "line 1: '4.096' may have a thousands separator"),
        ("0\t,5\n160\t,0", "line 1: ',5' is not a number of bytes"),
        ("4KB 8KB 1MiB\n0 2 3\n1 5 6", "line 1: '4KB' is not a number of bytes"),
        ("4KB 8KB\n1 2\n3 4", "line 1: 2 cells in a matrix of 3 rows"),
        ("-,-,-\n0,2,3\n1,5,6", "line 1: '-' is not a number of bytes"),
        ("nan;#REF!\n1;2", "line 1: 'nan' is not a number of bytes"),
        ("from,a,b\na,n/a,n/a\nb,1,2", "line 2: 'n/a' is not a number of bytes"),
        ("O l x\n1 2 3\n4 5 6", "line 2: 3 cells in a matrix of 2 rows"),
        ("Bytes sent\n1 2 3\n4 5 6", "line 2: 3 cells in a matrix of 2 rows"),
        ("1e30 1e30 1e30\n1 2 3\n4 5 6", "line 1: '1e30' is not a number of bytes"),
    ],
)
def test_a_matrix_is_never_guessed(saved, text, message):
    with pytest.raises(UsageError, match=message):
        matrix_file.read(saved(text))


def test_reading_a_matrix_needs_neither_pandas_nor_numpy():
    code = "import sys, runner.config.matrix_file; print({'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
