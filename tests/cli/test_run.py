import json
import os
import pty
import re
import subprocess
import sys

import pytest
import yaml

from runner.config import catalog
from runner.model.columns import COLUMNS
from runner.model.errors import UsageError
from runner.results.saved import companion
from tests.helpers.machines import machine
from tests.helpers.support import (
    BRIEFLY,
    COMMAND,
    SAMPLES,
    column,
    environment,
    made_up,
    plan,
    read_rows,
    save,
)


def test_the_headline_command(cli, tmp_path):
    result = cli("+experiment=ring", "gpus=8", env={"MY_TOKEN": "hunter2", "NCCL_ALGO": "Ring"})
    (folder,) = (tmp_path / "outputs").iterdir()
    lines, rows = result.out.splitlines(), read_rows(folder)
    assert result.code == 0 and "placement cpu" in lines[0] and folder.name in lines[-1]
    assert all(word in result.out for word in ("time per call", "algbw", "busbw", "GFLOP/s"))
    assert "\x1b" not in result.out
    assert list(rows[0]) == list(COLUMNS)
    assert column(rows, "size_bytes") == [str(1024 * 4**power) for power in range(9)]
    assert {(r["placement"], r["ranks"], r["strategy"], r["wrong"]) for r in rows} == {
        ("cpu", "8", "ring", "0")
    }
    assert yaml.safe_load((folder / "config.yaml").read_text())["gpus"] == 8
    facts = json.loads((folder / "environment.json").read_text())
    assert facts["variables"]["NCCL_ALGO"] == "Ring" and facts["versions"]["torch"]
    assert facts["command"] == "python -m runner +experiment=ring gpus=8"
    files = {path.name: path.read_bytes() for path in folder.rglob("*.*")}
    assert {"time.png", "bandwidth.svg", "bandwidth.pdf", "report.html", "samples.csv"} <= set(
        files
    )
    assert not any(b"hunter2" in content for content in files.values())


@pytest.mark.figure_files
def test_a_sweep_merges_its_jobs_and_compares_them(run):
    result = run("+experiment=allreduce", "gpus=2,4", "sizes=[4KiB,64KiB]", "report=true")
    assert len(result.ok_rows()) == 16
    assert re.search("all_reduce, 4 ranks: .*(is fastest|tie).* 4 KiB", result.out)
    assert {path.stem for path in (result.folder / "figures").iterdir()} == {
        "time",
        "bandwidth",
        "speedup",
        "scaling",
        "winners",
    }


@pytest.mark.long
def test_every_shipped_preset(run):
    result = run("+experiment=glob(*)", "sizes=4KiB", "n=16", "report=true")
    # The presets cluster and health ask for a verdict, and the CPU has no reference.
    assert result.code == 1 and (result.folder / "report.html").exists(), result.err
    names = {path.stem for path in catalog.SHIPPED.glob("*.yaml")}
    assert set(column(result.rows, "experiment")) == names
    measured = {row["experiment"] for row in result.rows if row["status"] == "ok"}
    assert measured == names - {"replay", "transfer", "tune"}
    for row in result.rows:
        assert row["placement"] == "cpu"
        lacking = "two or more" if row["group"] == "node_pairs" else "needs a GPU"
        lacking = "needs trace=FILE" if row["experiment"] == "replay" else lacking
        lacking = "add topology=" if row["strategy"] == "search" else lacking
        if row["block_bytes"]:
            lacking += "|than one block"
        if row["operation_family"] == "files":  # the test's folder may lie in memory
            lacking = "direct I/O|cache=cold"
        assert row["status"] == "ok" or (
            row["status"] == "unsupported" and re.search(lacking, row["reason"])
        )
    assert not json.loads((result.folder / "diagnosis.json").read_text())["slow"]


def test_a_run_that_measures_nothing_exits_1(run):
    result = run("operation=host_to_device", "sizes=4KiB")
    assert (result.code, column(result.rows, "status")) == (1, ["unsupported"])


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    variables = environment({"TERM": "xterm"})
    with subprocess.Popen(
        [*COMMAND, *BRIEFLY, "sweep=quick"], cwd=tmp_path, env=variables, stdout=theirs
    ) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):
            while True:
                shown += os.read(ours, 4096)
    assert process.returncode == 0 and "━".encode() in shown and b"[1/3]" not in shown


def test_a_closed_pipe_loses_no_row(tmp_path):
    command = [*COMMAND, *BRIEFLY, "sweep=quick", "out=out"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment(), stdout=subprocess.PIPE
    ) as process:
        process.stdout.close()
    assert (process.returncode, len(read_rows(tmp_path / "out"))) == (0, 3)


def test_list_help_and_info_work_without_torch(cli, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "torch.py").write_text("raise ImportError('torch was imported')")
    variables = {"PYTHONPATH": str(tmp_path / "broken")}
    for argument, expected in (
        ("list", "halving_doubling"),
        ("--help", "+experiment=ring"),
        ("info", "torch is missing"),
    ):
        result = cli(argument, env=variables)
        assert (result.code, expected in result.out) == (0, True)
    assert "gloo" in cli("info").out


@pytest.mark.parametrize(
    "line, expected",
    [
        ("+exp", ["+experiment="]),
        ("+experiment=ri", ["ring", "rivals"]),
        ("gpus=2 strategy=ring,f", ["ring,fused"]),
        ("rep", ["report", "repeats=", "report="]),
    ],
)
def test_completion(call, monkeypatch, line, expected):
    assert "complete " in call("--completion", "bash").out
    monkeypatch.setenv("COMP_LINE", f"busbench {line}")
    assert call("--complete", "bash").out.split() == expected


def test_saved_results_are_read_without_torch():
    modules = "runner.cli.report, runner.cli.compare, runner.cli.diagnose, runner.cli.importing"
    code = f"import sys, {modules}; print({{'torch', 'hydra'}} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True)
        == "set()\n"
    )


def test_closed_standard_streams_stop_nothing(run):
    result = run("sizes=1KiB", preexec_fn=lambda: os.closerange(0, 3))
    assert len(result.ok_rows()) == 1


def test_an_ascii_locale_keeps_users_text(cli, tmp_path):
    ascii_only = {"LC_ALL": "POSIX", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = cli(*BRIEFLY, "sizes=1KiB", "out=größe", "tags.rack=süd", env=ascii_only)
    assert (result.code, result.err) == (0, "")
    assert companion(tmp_path / "größe" / "config.yaml")["out"] == "größe"
    assert column(read_rows(tmp_path / "größe"), "tag_rack") == ["süd"]


def test_each_command_advises_its_own_way_to_name_a_folder(call, tmp_path):
    (tmp_path / "outputs").touch()
    save(tmp_path / "a", [made_up()])
    save(tmp_path / "b", [made_up()])
    for arguments in ("compare a b", "report a b", f"import {SAMPLES}/nccl.log"):
        assert call(*arguments.split()).err.endswith("Name a folder with --out\n")
    assert call("sizes=1KiB").err.endswith("Name a folder with out=\n")


def test_the_limit_on_sizes_holds_only_for_the_range_that_runs():
    fine = plan("sizes=1KiB..64KiB", "sweep.factor=1.01", machine=machine(1))
    assert len(fine.points) == 419
    with pytest.raises(UsageError, match=r"sweep.sizes=1KiB..1GiB: more than 1000"):
        plan("sweep.factor=1.01", machine=machine(1))
