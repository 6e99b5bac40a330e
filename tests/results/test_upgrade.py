"""Folders of earlier releases, and rows of other tools, in today's shape."""

import json
import shutil

import pandas as pd
import pytest

import runner
from runner import operations
from runner.machine import host
from runner.model.errors import InputWarning
from runner.results import upgrade
from runner.results.reading import read_results
from runner.results.saved import from_rows
from tests.helpers.support import EXAMPLES, SAMPLES, column, made_up, read_rows, save

BEFORE_FAMILIES = SAMPLES / "before_families"


def test_a_folder_from_before_families_opens_whole_and_keeps_its_verdict():
    table = runner.load(BEFORE_FAMILIES)
    saved = pd.read_csv(BEFORE_FAMILIES / "results.csv")
    assert set(saved.columns) < set(table.columns)
    assert list(table["time_s"].dropna()) == list(saved["time_s"].dropna())
    assert list(table["operation_family"]) == ["collectives"] * 2 + ["memcpy"] * 6
    before = json.loads((BEFORE_FAMILIES / "check.json").read_text())
    assert before.items() <= runner.check(BEFORE_FAMILIES).items()


def test_a_folder_from_before_families_resumes_and_compares(call, tmp_path):
    shutil.copytree(BEFORE_FAMILIES, tmp_path / "out")
    table = pd.read_csv(BEFORE_FAMILIES / "results.csv", dtype=str, keep_default_na=False)
    cpu = json.loads((BEFORE_FAMILIES / "environment.json").read_text())["cpu"]
    table["hardware"] = table["hardware"].replace(cpu, host.survey().cpu)
    table.drop(index=1).to_csv(tmp_path / "out" / "results.csv", index=False)
    preset = f"+experiment={BEFORE_FAMILIES}/preset.yaml"
    result = call(preset, "report=false", "out=out", "resume=true")
    assert (result.code, "7 rows kept, 1 to measure" in result.out) == (0, True), result
    assert column(result.rows, "time_s")[0] == column(read_rows(BEFORE_FAMILIES), "time_s")[0]
    compared = runner.compare(BEFORE_FAMILIES, tmp_path / "out")
    assert compared["ratio"].notna().sum() == len(compared) == 6


@pytest.mark.parametrize("name", [name for name in operations.known() if name != "replay"])
def test_an_older_row_gets_the_family_that_its_operation_declares(name):
    declared = operations.known()[name].family
    row = made_up(operation=name, strategy=None, n=10 if declared == "offload" else None)
    assert declared and list(from_rows([row])["operation_family"]) == [declared]


@pytest.mark.parametrize(
    "log, families",
    [("nccl.log", {"collectives"}), ("bandwidthTest.txt", {"copies"})],
)
def test_imported_rows_get_a_family(log, families, tmp_path):
    table = runner.import_logs(SAMPLES / log, out=tmp_path / "out", report=False)
    assert set(table["operation_family"]) == families


def test_an_imported_latency_test_is_one():
    row = made_up(operation="rdma_write_latency", strategy=None, source="perftest")
    assert list(from_rows([row])["operation_family"]) == ["latency"]


@pytest.mark.parametrize(
    "declaration, family, has_rates",
    [("", "operations", True), ('FAMILY = "latency"', "latency", False)],
)
@pytest.mark.figure_files
def test_a_users_operation_has_the_family_that_it_declares_whatever_its_name(
    run, write, declaration, family, has_rates
):
    file = write("fill_latency.py", f"{(EXAMPLES / 'fill.py').read_text()}\n{declaration}\n")
    folder = run(f"operation={file}", "sizes=[4KiB,8KiB]").folder
    assert set(runner.load(folder)["operation_family"]) == {family}
    runner.report(folder)
    assert (folder / "figures" / "bandwidth.png").exists() == has_rates


def test_a_misspelt_family_is_refused(run, write):
    file = write("mine.py", f"{(EXAMPLES / 'fill.py').read_text()}\nFAMILY = 'latencies'\n")
    result = run(f"operation={file}")
    assert (result.code, "Did you mean latency?" in result.err) == (2, True)


@pytest.mark.parametrize("axis", ["block_bytes", "sms"])
def test_a_row_from_before_blocks_stands_only_for_a_copy_in_one_piece(axis, tmp_path):
    copy = {"operation": "host_to_device", "strategy": None, "transfer": "kernel"}
    old = save(tmp_path / "old", [made_up(**copy)])
    table = pd.read_csv(old / "results.csv", dtype=str)
    table.drop(columns=["block_bytes", "sms"]).to_csv(old / "results.csv", index=False)
    new = save(tmp_path / "new", [made_up(**copy), made_up(seconds=1, **copy, **{axis: 16})])
    assert list(runner.compare(old, new)["ratio"].dropna()) == [1]
    assert upgrade.with_planned_axes({}, {axis: 16}, [axis]).get(axis) is None


@pytest.mark.parametrize("name", ["topology", "steps", "hops", "measured_on"])
def test_a_users_column_in_an_older_file_stays_the_users(tmp_path, name):
    heading, *lines = (SAMPLES / "format_1" / "results.csv").read_text().splitlines()
    path = tmp_path / "results.csv"
    path.write_text(f"{heading},{name}\n" + "".join(f"{line},mine\n" for line in lines))
    with pytest.warns(InputWarning, match=f"read as own_{name}"):
        table = read_results(path)
    assert table[name].isna().all() and set(table[f"own_{name}"]) == {"mine"}
