"""Users' strategies and operations, from files and from installed packages."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import runner
from runner import UsageError
from runner.config.compose import Composition
from runner.engine import trust
from runner.model import code
from runner.model.code import Source
from runner.model.rank_map import Process
from runner.operations import user
from tests.helpers.machines import machine
from tests.helpers.support import BRIEFLY, EXAMPLES, column, environment, plan

IMPORTS = "from runner.schedule import *\n"
ALL_REDUCE = """
import torch, torch.distributed as dist
from runner.operation import Case
DISTRIBUTED, KEYS, VARIANTS = True, ["dtype"], ["right", "idle"]
def prepare(point, context):
    dtype, device = getattr(torch, point.dtype), context.device(context.rank)
    buffer = torch.empty(point.size_bytes // 4, dtype=dtype, device=device)
    def call():
        if point.variant == "right":
            dist.all_reduce(buffer, group=context.process_group)
    def poison():
        buffer.fill_(1)
    def check():
        return int((buffer != point.ranks).sum())
    return Case(call, point.size_bytes, poison, check, device=device, repeatable=False)
"""


@pytest.mark.figure_files
def test_users_strategies_run_on_every_executor_and_are_plotted_and_recorded(run, tmp_path):
    shutil.copy(EXAMPLES / "star.py", tmp_path / "my stär.py")
    strategies = f"strategy=ring,hierarchical,{EXAMPLES}/two_level.py,my stär.py"
    sweep = "strategy.group=2,3", "executor=local,mapped,distributed", "sizes=[12,100004]"
    paper = run(strategies, *sweep, "gpus=4", "report=true")
    ran = {(r["strategy"], r["strategy_params"], r["status"], r["wrong"]) for r in paper.rows}
    assert (paper.code, len(paper.rows)) == (0, 6 * 3 * 2)
    assert ran == {
        ("ring", "", "ok", "0"),
        ("hierarchical", "group=2", "ok", "0"),
        ("hierarchical", "group=3", "unsupported", ""),
        ("two_level", "between=ring group=2", "ok", "0"),
        ("two_level", "between=ring group=3", "ok", "0"),
        ("my stär", "", "ok", "0"),
    }

    figure = runner.plot(runner.load(paper.folder), filter={"executor": "local"})
    assert "two_level, group=3" in [line.get_label() for line in figure.axes[0].lines]
    assert (paper.folder / "figures" / "speedup.png").exists()
    assert (
        len(
            json.loads((paper.folder / "environment.json").read_text())["strategy_two_level_sha256"]
        )
        == 64
    )


@pytest.mark.parametrize(
    "source, message",
    [
        ("def all_reduce(n:", "mine.py, line 2: '(' was never closed"),
        ("import nothing_like_it", "mine.py, line 2: ModuleNotFoundError"),
        ("raise SystemExit(0)", "mine.py, line 2: SystemExit"),
        ("def allreduce(n): pass", "named after a collective"),
        ("def all_reduce(n):\n    return [][n]", "mine.py, line 3: IndexError"),
        ("def all_reduce(n, fan): pass", "needs strategy.fan=VALUE"),
        ("def all_reduce(n): pass", "it returns None, not a Schedule"),
        (
            "def all_reduce(n): return Schedule([pull(result(0), given(0))])",
            "step 1 is not a list of operations",
        ),
        (
            "def all_reduce(n): return Schedule([[pull(result(0), [given(0)])]])",
            "is not a list of given",
        ),
        ("def all_reduce(n): return Schedule([], chunks=10**9)", "from 1 to 4096"),
        (
            "def all_reduce(n): return Schedule([[pull(result(r), given(r)) for r in range(n)]])",
            "all_reduce for 2 ranks is wrong: rank 0's output[0] ends with chunk 0 of ranks [0]",
        ),
        ("def all_reduce(n): return [Phase('all_reduce', [[0, 1], [1]])]", "overlap"),
        (
            "def all_reduce(n): return [Phase('reduce', [range(n)])]",
            "the phases leave that rank with nothing",
        ),
        (
            "def all_reduce(n): return [Phase('all_reduce', [range(n)], 'rign')]",
            "Did you mean ring?",
        ),
    ],
)
def test_a_broken_or_wrong_strategy_is_refused_with_its_reason(
    write, tmp_path, monkeypatch, source, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError) as refusal:
        plan(f"strategy={write('mine.py', IMPORTS + source)}", machine=machine())
    assert message in str(refusal.value)


@pytest.mark.long
def test_a_wrong_strategy_stops_the_whole_sweep_before_it_starts(call, write):
    write("mine.py", IMPORTS + "def all_reduce(n): return Schedule([])")
    for launcher in ("basic", "submitit_slurm"):
        result = call("strategy=ring,mine.py", "gpus=2", "out=out", f"hydra/launcher={launcher}")
        assert (result.code, "ends with nothing" in result.err, result.folder.exists()) == (
            2,
            True,
            False,
        )


@pytest.mark.parametrize(
    "argument",
    [
        "strategy=ring,a/ring.py",
        "strategy=a/ring.py,Ring",
        "strategy=a/mine.py,b/mine.py",
        "operation=a/tour.py,tour",
        "operation=h2d,a/host_to_device.py",
    ],
)
def test_two_things_of_one_name_are_refused(call, write, argument):
    for name in ("a/ring.py", "a/mine.py", "b/mine.py", "a/tour.py", "a/host_to_device.py"):
        write(name, "")
    result = call(argument)
    assert (result.code, "Rename the file" in result.err) == (2, True)


def test_an_edited_strategy_is_not_resumed(run, write):
    for remark, exit_code in (("", 0), ("# edited", 2)):
        write("mine.py", (EXAMPLES / "star.py").read_text() + remark)
        result = run("strategy=mine.py", "sizes=64", "resume=true")
        assert (result.code, len(result.rows)) == (exit_code, 1)


WAYS_TO_IMPORT = {
    "a neighbour": ("import helper", "helper.py"),
    "through another": ("from middle import *", "helper.py"),
    "in a function": ("def later():\n    import helper", "helper.py"),
    "in a package": ("from lib import first", "lib/second.py"),
    "by a call": ("import importlib\nimportlib.import_module('hel' + 'per')", "helper.py"),
    "by a path": ("import sys\nsys.path.append('code/lib')\nimport alone", "lib/alone.py"),
}


@pytest.mark.parametrize("way", WAYS_TO_IMPORT)
def test_the_modules_that_a_file_imports_are_found(write, tmp_path, way):
    statement, edited = WAYS_TO_IMPORT[way]
    for name in ("helper", "unused", "lib/second", "lib/alone"):
        write(f"code/{name}.py", "")
    write("code/middle.py", "import json, helper")
    write("code/lib/first.py", "from . import second")
    write("code/mine.py", f"import runner.schedule\n{statement}")
    source = (
        "from runner.model.code import Source\nown = Source.of_file('strategy', 'code/mine.py')"
    )
    source += "\nown.load()\nprint(*(module.name for module in own.imported_modules()))"
    listed = subprocess.check_output(
        [sys.executable, "-c", source], cwd=tmp_path, env=environment(), text=True
    )
    assert Path(edited).stem in {name.rpartition(".")[2] for name in listed.split()}
    assert not {"unused", "json", "runner"} & set(listed.split())


@pytest.mark.parametrize("key", ["strategy", pytest.param("operation", marks=pytest.mark.long)])
def test_a_run_is_not_resumed_after_an_edit_of_a_module_that_the_file_imports(run, write, key):
    text = (EXAMPLES / ("star.py" if key == "strategy" else "fill.py")).read_text()
    write("code/helper.py", text)
    command = f"{key}={write('code/mine.py', 'from helper import *')}", "resume=true"
    assert len(run(*command, "sizes=64").ok_rows()) == 1
    write("code/unrelated.py", "")
    assert len(run(*command, "sizes=[64,128]").ok_rows()) == 2
    write("code/helper.py", f"{text}\n# edited")
    result = run(*command, "sizes=[64,128,256]")
    assert (result.code, len(result.rows)) == (2, 2)
    assert "before an edit of the module helper" in result.err


@pytest.mark.long
def test_a_function_that_extends_the_path_is_not_resumed_after_an_edit_there(cli, write):
    """Its count of flops is NumPy's, which the row must take too."""
    source = "import sys, numpy as np\nsys.path.insert(0, 'lib')\nfrom helper import *\n"
    source += "inputs, function = inputs, function\nflops = lambda n: n * np.log2(n)"
    command = f"function={write('mine.py', source)}", "variant=cpu", "n=1000", "resume=true"
    write("lib/helper.py", (EXAMPLES / "softmax.py").read_text())
    assert float(cli(*BRIEFLY, "out=out", *command).ok_rows()[0]["gflop_s"]) > 0
    write("lib/helper.py", (EXAMPLES / "softmax.py").read_text() + "# edited")
    assert "before an edit of the module helper" in cli(*BRIEFLY, "out=out", *command).err


def test_an_installed_package_counts_as_a_whole(write, tmp_path, monkeypatch):
    write("site-packages/ours/__init__.py", "")
    write("site-packages/ours/star.py", "")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    entry_point = Source("star", "ours.star")
    (package,) = entry_point.imported_modules()
    before = package.digest
    write("site-packages/ours/deep/part.py", "STEPS = 2")
    assert package.name == "ours" and entry_point.imported_modules()[0].digest != before


@pytest.mark.figure_files
def test_users_operations_are_checked_and_timed(run, write):
    operations = f"operation={EXAMPLES}/fill.py,{write('mine.py', ALL_REDUCE)}"
    result = run(operations, "sizes=1KiB", "dtype=int32", "report=true")
    assert [
        (r["operation"], r["variant"], r["ranks"], r["dtype"], r["wrong"]) for r in result.rows
    ] == [
        ("fill", "", "1", "", "0"),
        ("mine", "right", "2", "int32", "0"),
        ("mine", "idle", "2", "int32", "512"),
    ]
    assert (
        "operations (placement cpu)" in result.out
        and (result.folder / "figures" / "bandwidth.png").exists()
    )


def test_a_broken_operation_is_named_with_its_line(call, run, write):
    assert (
        "mine.py, line 2: ZeroDivisionError"
        in call(f"operation={write('mine.py', chr(10) + '1 / 0')}").err
    )
    assert "must define prepare" in call(f"operation={write('mine.py', 'x = 1')}").err
    write("mine.py", "def prepare(point, context):\n    return [][1]\n")
    (row,) = run("operation=mine.py", "sizes=64").rows
    assert row["status"] == "error" and "mine.py, line 2" in row["reason"]


@pytest.mark.long
def test_an_installed_packages_entry_points(run, cli, write, tmp_path):
    write("site/ours/algorithm.py", (EXAMPLES / "star.py").read_text())
    write("site/ours/fill.py", (EXAMPLES / "fill.py").read_text())
    write("site/ours-1.dist-info/METADATA", "Name: ours\nVersion: 1\n")
    write(
        "site/ours-1.dist-info/entry_points.txt",
        "[busbench.strategies]\nstar = ours.algorithm\n[busbench.operations]\nfill = ours.fill\n",
    )
    write("mine.yaml", "strategy: star\nsweeper: {params: {operation: [all_reduce, fill]}}\n")
    variables = {"PYTHONPATH": str(tmp_path / "site")}
    rows = run("+experiment=mine.yaml", "sizes=64", env=variables).ok_rows()
    assert (column(rows, "operation"), rows[0]["strategy"]) == (["all_reduce", "fill"], "star")
    assert "from ours.algorithm" in cli("list", env=variables).out


def test_a_check_that_is_no_count_and_a_point_that_one_rank_declines(run, write):
    write(
        "mine.py",
        "from runner.operation import *\nDISTRIBUTED = True\n"
        "def prepare(point, context):\n"
        "    if (point.size_bytes, context.rank) == (1, 1): raise Unsupported('not here')\n"
        "    return Case(int, 1, check=lambda: 0.4)\n",
    )
    declined, fraction = run("operation=mine.py", "sizes=[1,2]").rows
    assert (declined["status"], declined["reason"], fraction["status"]) == (
        "unsupported",
        "not here",
        "error",
    )
    assert "must be a count, not 0.4" in fraction["reason"]


def test_a_file_keeps_a_name_that_busbench_has_too(run, call, write):
    star, fill = ((EXAMPLES / name).read_text() for name in ("star.py", "fill.py"))
    files = f"strategy={write('nccl.py', star)}", f"operation=all_reduce,{write('gather.py', fill)}"
    reduced, filled = run(*files, "sizes=1KiB").ok_rows()
    assert (reduced["strategy"], reduced["executor"]) == ("nccl", "local")
    assert (filled["operation"], filled["strategy"]) == ("gather", "")
    assert "Rename the file" in call("operation=gather,gather.py").err
    assert "leave auto out" in call("strategy=nccl.py,auto").err


def test_a_file_hides_a_shipped_strategy_and_its_arguments_and_the_rows_say_so(run, write):
    write("hierarchical.py", (EXAMPLES / "star.py").read_text())
    result = run("strategy=hierarchical.py,ring", "sizes=64")
    mine, shipped = result.ok_rows()
    assert (mine["strategy"], mine["strategy_params"], shipped["reason"]) == (
        "hierarchical",
        "",
        "",
    )
    assert mine["reason"] == "strategy=hierarchical is the user's own, and not busbench's"
    assert f"note: {mine['reason']}" in result.out + result.err


def test_a_file_hides_any_shipped_operation(run, call, write):
    names = ["all_reduce", "tour", "memcpy", "function", "replay"]
    files = [write(f"{name}.py", (EXAMPLES / "fill.py").read_text()) for name in names]
    rows = run(f"operation={','.join(files)}", "sizes=64", "report=true").ok_rows()
    assert column(rows, "operation") == names
    assert {(row["ranks"], row["operation_family"]) for row in rows} == {("1", "operations")}
    assert "Rename yours" in call("operation=function.py", "function=tour.py").err


@pytest.mark.parametrize("key, name", [("strategy", "ring"), ("operation", "memcpy")])
def test_a_users_code_and_the_shipped_code_of_its_name_do_not_resume_each_other(
    run, write, key, name
):
    file = write(
        f"{name}.py", (EXAMPLES / ("star.py" if key == "strategy" else "fill.py")).read_text()
    )
    for first, second, message in ((file, name, "of your own"), (name, file, "of busbench's")):
        command = "sizes=64", "resume=true", f"out=after_{first}"
        assert run(f"{key}={first}", *command).code == 0
        assert run(f"{key}={first}", *command).code == 0
        refused = run(f"{key}={second}", *command)
        assert (refused.code, f"holds results {message} {key}={name}" in refused.err) == (2, True)


def test_a_follower_runs_the_users_operation_in_place_of_the_shipped_one(write, tmp_path):
    argument = f"operation={tmp_path / write('memcpy.py', (EXAMPLES / 'fill.py').read_text())}"
    (planned,) = plan(argument, "sizes=64", machine=machine()).jobs
    trusted = trust.of_command_line([argument])
    assert trusted.operations["memcpy"] is planned.operation.prepare is user.prepare

    shipped_jobs = Composition(["operation=memcpy"]).jobs
    processes = [Process(machine()), Process(machine(), trusts=trusted.identities)]
    with pytest.raises(UsageError, match="hides busbench's operation=memcpy"):
        trust.require_on_every_node(shipped_jobs, processes)


def test_an_entry_point_hides_a_shipped_name_but_no_other_of_the_users(
    write, tmp_path, monkeypatch
):
    star = write("star.py", (EXAMPLES / "star.py").read_text())
    offered = {"ring": ["runner.schedules.strategies.tree"], "star": ["ours.a", "theirs.b"]}
    monkeypatch.setattr(code, "entry_points", lambda group: offered if "strat" in group else {})
    (job,) = Composition([]).jobs
    assert (job.code["strategy"].location, job.hiding) == (offered["ring"][0], ["strategy"])
    for value, advice in (("star", "Rename one entry point"), (tmp_path / star, "Rename the file")):
        with pytest.raises(UsageError, match=advice):
            Composition([f"strategy={value}"])
