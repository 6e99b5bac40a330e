import re
import shutil
import subprocess

import pytest

from tests.helpers.pages import (
    NASTY,
    cells,
    lines_by_heading,
    page_of,
    without_figures,
)
from tests.helpers.support import made_up

PAPER = r"""\documentclass[%s]{article}
\usepackage[textwidth=6.75in,textheight=9in,columnsep=0.25in]{geometry}
\usepackage{booktabs}
\begin{document}
See Table~\ref{tab:time_all_reduce}.
\input{tables/time_all_reduce}
\end{document}
"""


def compiled(folder):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout
    return done.stdout


def race(seconds, **columns):
    """`seconds` has each strategy's times at 1 KiB, 1 MiB and 1 GiB."""
    return [
        made_up(1024**power, time, strategy=strategy, **columns)
        for strategy, times in seconds.items()
        for power, time in enumerate(times, 1)
    ]


def test_a_pivot_has_sizes_down_strategies_across_one_unit_and_the_best_in_bold(tmp_path):
    rows = race({"ring": [2e-5, 5e-5, 0.02], "tree": [1e-5, 5.1e-5]}, placement="shared")
    tables = without_figures(tmp_path, rows) / "tables"
    text = (tables / "time_all_reduce.md").read_text()
    assert text.splitlines()[:7] == [
        "## all_reduce: time per call (µs)",
        "",
        "| size | ring | tree |",
        "|--:|--:|--:|",
        "| 1 KiB | 20.0 | **10.0** |",
        "| 1 MiB | **50.0** | *51.0* |",
        "| 1 GiB | 20,000 | – |",
    ]
    assert "| 1 MiB | **36.7** | *36.0* |" in (tables / "bandwidth_all_reduce.md").read_text()
    latex = (tables / "time_all_reduce.tex").read_text()
    assert r"1 KiB & 20.0 & \textbf{10.0} \\" in latex and r"\toprule" in latex
    assert "not an interconnect" in text and re.search(r"\\caption.*not an interconnect", latex)


def test_unlike_work_has_no_best_and_unlike_set_ups_say_so(tmp_path):
    by_ranks = [row for ranks in (8, 2) for row in race({"ring": [ranks, ranks]}, ranks=ranks)]
    pivot = page_of(tmp_path / "a", by_ranks).pivots["time_all_reduce"]
    assert list(cells(pivot)[0]) == ["size", "2 ranks", "8 ranks"]
    assert not any(column.marks for column in pivot.columns)
    rows = race({"ring": [1, 1]}, executor="local") + race({"library": [2, 2]}, executor="mapped")
    page = page_of(tmp_path / "b", rows)
    assert "Unlike set-ups" in page.pivots["time_all_reduce"].note
    assert any("Unlike set-ups" in line for _, line in page.summary.leading())


def test_repeats_are_one_row_and_one_winner(tmp_path):
    rows = [
        row
        for repeat, ring in enumerate([1, 1.1, 2.5, 0.9, 1.2])
        for row in race({"ring": [ring * 1e-3], "tree": [2e-3]}, repeat=repeat)
    ]
    page = page_of(tmp_path, rows)
    shown = ("strategy", "time per call", "runs", "fastest", "slowest", "winner")
    assert [[row[name] for name in shown] for row in cells(page.tables[0])] == [
        ["ring", "1.10 ms", "5", "900 µs", "2.50 ms", "fastest"],
        ["tree", "2.00 ms", "5", "2.00 ms", "2.00 ms", ""],
    ]
    assert lines_by_heading(page.summary)["Fastest"] == [
        "all_reduce: ring is fastest at 1 KiB (1.82× as fast as the next)."
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
@pytest.mark.parametrize(
    "names, sizes, options",
    [
        (["naive", "ring", "tree", "halving_doubling", "library"], 10, "twocolumn,11pt"),
        (
            [NASTY, "Zürich--µ→", "環", "W" * 70, *(f"halving_{n}" for n in range(6))],
            9,
            "twocolumn",
        ),
        pytest.param(
            ["ring", "tree", "halving_doubling", "hierarchical", "library"],
            150,
            "twocolumn,11pt",
            marks=pytest.mark.long,
        ),
        pytest.param(["ring", "tree"], 150, "onecolumn,12pt", marks=pytest.mark.long),
    ],
    ids=["plain", "wide", "long", "one column"],
)
def test_latex_fits_its_column_and_breaks_over_pages(tmp_path, names, sizes, options):
    rows = [
        made_up(1000 * step, 1e-5 * step**2.5 * (1 + number), strategy=name, hardware=NASTY)
        for number, name in enumerate(names)
        for step in range(1, sizes + 1)
    ]
    (without_figures(tmp_path, rows) / "paper.tex").write_text(PAPER % options)
    compiled(tmp_path)  # the second pass resolves the label
    log = compiled(tmp_path)
    assert not re.search("Overfull|too large|undefined|multiply", log), log
    assert (int(re.search(r"\((\d+) page", log)[1]) > 2) == (sizes > 100)
    latex = (tmp_path / "tables" / "time_all_reduce.tex").read_text()
    assert len(re.findall(r"& (\\textbf\{)?\d", latex)) == len(rows)
    assert latex.count(r"\textbf") == sizes
    assert (latex.count(r"\toprule") == 1) == (len(rows) == 50)  # five strategies stay together


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
@pytest.mark.long
def test_the_table_of_all_results_compiles_without_a_package(tmp_path):
    rows = [made_up(size, strategy=name) for name in (NASTY, "環") for size in range(1, 500)]
    paper = r"\documentclass{article}\begin{document}\input{tables/results}\end{document}"
    (without_figures(tmp_path, rows) / "paper.tex").write_text(paper)
    assert "too large" not in compiled(tmp_path)
