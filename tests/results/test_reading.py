import csv
import io
import re

import pytest

import runner
from runner.model.columns import COLUMNS
from runner.model.errors import InputWarning
from tests.helpers.support import SAMPLES, made_up, read_rows, save

ROWS = [
    made_up(1 << 20, 1.234, graph=True, reason="Größe, 1;2"),
    made_up(1 << 30, 2.5e-5, graph=False),
    made_up(1024, status="error", reason='=cmd|"/c calc"!A1'),
]


def resaved(text, delimiter=",", cell=lambda text: text, **options):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, **options)
    writer.writerows([map(cell, row) for row in csv.reader(io.StringIO(text))])
    return out.getvalue()


def german(text):
    if text.isdigit():
        return f"{int(text):,}".replace(",", ".")
    if re.fullmatch(r"[\d.e-]+", text):
        return text.replace(".", ",").upper()
    return {"True": "WAHR", "False": "FALSCH"}.get(text, text)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: resaved(text, ";", german).encode("utf-8-sig"),
        lambda text: ("sep=;\n" + resaved(text, ";", german)).encode("cp1252"),
        lambda text: resaved(text, ",", german, quoting=csv.QUOTE_ALL).encode(),
        lambda text: resaved(text, "\t").encode("utf-16"),
        lambda text: ("My results,,\n\n" + text.replace("\n", "\n,,,\n\n")).encode(),
        lambda text: (
            text.replace("True", "TRUE")
            .replace("False", "FALSE")
            .replace("time_s", "Time_S")
            .rstrip()
            .encode()
        ),
    ],
)
def test_a_table_saved_again_by_a_spreadsheet(tmp_path, change):
    file = save(tmp_path, ROWS) / "results.csv"
    clean = runner.load(tmp_path)
    assert (clean["time_s"][0], clean["size_bytes"][1], clean["reason"][2]) == (
        1.234,
        1 << 30,
        ROWS[2]["reason"],
    )
    file.write_bytes(change(file.read_text()))
    assert runner.load(tmp_path).equals(clean)


@pytest.mark.parametrize(
    "change, message",
    [
        (
            lambda text: text.replace("\n1,", "\n2,"),
            "schema_version 2, and this busbench reads up to 1",
        ),
        (
            lambda text: resaved(text, ";").replace("2.5e-05", "2,5e-05"),
            "line 2: time_s '1.234' could be a fraction or thousands",
        ),
        (
            lambda text: text.replace("2.5e-05", "2,5e-05"),
            f"line 3 has {len(COLUMNS) + 1} cells under {len(COLUMNS)} headings",
        ),
        (
            lambda text: text.replace("2.5e-05", "0.00"),
            "line 3: time_s '0.0' is not a time; was the column rounded",
        ),
        (lambda text: text.replace("2.5e-05", "fast"), "line 3: time_s 'fast' is not a number"),
        (lambda text: text.replace(",status,", ",state,"), "the column status is missing"),
        (lambda text: "a,b\n1,2\n", "is not a busbench table"),
        (lambda text: text + "x" * (2 << 20), "line 5 is longer"),
    ],
)
def test_what_cannot_be_read_says_why(call, tmp_path, change, message):
    file = save(tmp_path / "r", [row | {"point": "p"} for row in ROWS]) / "results.csv"
    file.write_text(change(file.read_text()))
    result = call("report", "r")
    assert (result.code, message in result.err) == (2, True), result.err


def test_a_row_cut_short_by_a_crash_is_left_out(tmp_path):
    file = save(tmp_path, ROWS[:2]) / "results.csv"
    file.write_bytes(file.read_bytes()[:-70])
    with pytest.warns(InputWarning, match="line 3 was cut short"):
        assert len(runner.load(tmp_path)) == 1


def test_text_is_never_a_formula(tmp_path):
    texts = ["=1+1", "+a", "-b", "@c", "'=d", "\t=e"]
    save(tmp_path, [made_up(experiment=text) for text in texts])
    assert all(row["experiment"].startswith("'") for row in read_rows(tmp_path))
    assert list(runner.load(tmp_path)["experiment"]) == [text.strip() for text in texts]


def test_format_1_opens_whole(call):
    """Results and a preset as the first release saved them. Never regenerate these files."""
    folder = SAMPLES / "format_1"
    table, rows = runner.load(folder), read_rows(folder)
    assert set(rows[0]) <= set(COLUMNS) and len(table) == len(rows) == 4
    assert list(table["time_s"]) == [float(row["time_s"]) for row in rows]
    assert call("report", folder, "--out", "out").code == 0
    assert "jobs:" in call(f"+experiment={folder}/preset.yaml", "--cfg", "job").out


def test_an_accent_far_down_a_windows_file(tmp_path):
    file = save(tmp_path, [*[made_up()] * 3000, made_up(reason="Größe")]) / "results.csv"
    file.write_bytes(file.read_text().encode("cp1252"))
    assert runner.load(tmp_path)["reason"].iloc[-1] == "Größe"


def test_a_table_of_only_sizes_and_times_gets_its_rates(tmp_path):
    header = "schema_version,operation,ranks,size_bytes,time_s,status\n"
    (tmp_path / "t.csv").write_text(
        header + "1,all_reduce,4,2000,1e-6,ok\n1,broadcast,4,1000,1e-6,ok\n"
    )
    table = runner.load(tmp_path / "t.csv")
    assert list(table["algbw_gb_s"]) == pytest.approx([2, 1])
    assert list(table["busbw_gb_s"]) == pytest.approx([3, 1])
