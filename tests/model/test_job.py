"""A validated job: what mypy knows of it, and what it holds in parsed form."""

import ast
import dataclasses
import inspect
import subprocess
import sys

import pytest

from runner import UsageError
from runner.config import matrix_file
from runner.config.compose import Composition
from runner.model import job as job_module
from tests.helpers.machines import machine
from tests.helpers.support import ROOT, plan


def test_the_axis_keys_that_mypy_reads_are_the_declared_ones():
    nodes = ast.walk(ast.parse(inspect.getsource(job_module)))
    (for_mypy,) = (n for n in nodes if isinstance(n, ast.ClassDef) and n.name == "_AxisKeys")
    annotated = {line.target.id: eval(ast.unparse(line.annotation)) for line in for_mypy.body}
    declared = {entry.name: entry.type for entry in dataclasses.fields(job_module._AxisKeys)}
    assert annotated == declared


@pytest.mark.long
def test_mypy_refuses_a_misspelt_key_and_a_wrong_type():
    program = "from runner.model.job import Job\ndef f(job: Job) -> None:\n"
    program += "    job.dtpye\n    job.gpus = 'two'\n    job.sizes = '1MiB'\n"
    command = sys.executable, "-m", "mypy", "--config-file=", "--cache-dir=/dev/null"
    command += "--follow-imports=silent", "--no-site-packages", "-c", program
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert '"Job" has no attribute "dtpye"' in printed
    assert printed.count("Incompatible types in assignment") == 2


@pytest.mark.parametrize("rule", ["expect=[{min:{busbw:400}}]", "expect={min:{busbw:400}}"])
def test_values_are_parsed_and_the_config_keeps_rules_and_figures_as_written(rule):
    (job,) = Composition(["sizes=1K..4K", "n=1k", "duration=2m", rule, "figure.x=gpus"]).jobs
    assert (job.sizes, job.n, job.duration) == ([1024, 4096], [1000], 120.0)
    assert job.rules[0].limits == (("busbw_gb_s", "min", 400.0),)
    assert job.config()["expect"] == [{"min": {"busbw": 400}}]
    assert job.config()["figures"] == [{"x": "gpus"}]


def test_a_sweep_of_too_many_sizes_is_refused_only_by_a_run_that_uses_it():
    planned = plan("sizes=1000..1010", "sweep.factor=1.01", machine=machine())
    assert planned.jobs[0].job.config()["sweep"]["sizes"] == "1KiB..1GiB"
    with pytest.raises(UsageError, match="more than 1000 values"):
        plan("sweep.factor=1.01", machine=machine())


def test_a_matrix_is_read_once_for_a_sweep_and_again_for_the_next_command(tmp_path, monkeypatch):
    paths_read, read = [], matrix_file.read
    monkeypatch.setattr(matrix_file, "read", lambda path: paths_read.append(path) or read(path))
    for cell in (64, 128):
        (tmp_path / "m.csv").write_text(f"0,{cell}\n{cell},0\n")
        command = "operation=all_to_all_v", f"matrix={tmp_path}/m.csv", "dtype=fp16,fp32,int8"
        assert [job.sizes for job in Composition(command).jobs] == [[cell]] * 3
    assert len(paths_read) == 2
