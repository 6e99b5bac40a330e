"""Folders that an earlier release saved, or that lack a column, resume and compare."""

import hashlib
import re
import shutil
from contextlib import closing

import pandas as pd
import pytest

import runner
from runner.analysis.performance.curve_shapes import curves_of
from runner.analysis.table.pooling import PooledResults
from runner.config.compose import Composition
from runner.engine.folder import resume, saved_launches
from runner.engine.plan.planning import Plan
from runner.harness.protocol.messages import Measured
from runner.harness.supervisor.rows import answered
from runner.machine import host
from runner.model.axes import AXES
from runner.model.columns import point_id
from runner.model.rank_map import Process
from runner.results.folder import Folder
from runner.results.saved import load
from tests.helpers import made_up_cluster
from tests.helpers.machines import machine
from tests.helpers.support import BRIEFLY, ROOT, SAMPLES, column, made_up, plan, read_rows, save

FORMAT_1 = SAMPLES / "format_1"
PRESET = f"+experiment={FORMAT_1}/preset.yaml", "report=false"


def edited(folder, change):
    table = pd.read_csv(folder / "results.csv", dtype=str, keep_default_na=False)
    change(table).to_csv(folder / "results.csv", index=False)


def as_if_measured_here(table):
    cores = min(host.cores(), 2)
    return table.assign(
        hardware=host.survey().cpu, threads=table["threads"].replace("2", str(cores))
    )


def count_of_curves(*folders):
    return len(curves_of(PooledResults(load(folders)).typical))


def test_points_have_the_ids_that_format_1_gave_them():
    jobs = Composition(["+experiment=acceptance,contention,memcpy,straggler,tour"]).jobs
    for gpus, digest in ((0, "9b179d2d7d9b"), (1, "8044ec498f9c"), (4, "1f379f2152b2")):
        points = Plan(jobs, [Process(machine(gpus))]).points.values()
        # Format 1 had neither strategy=nccl nor transfer=batch.
        points = [p for p in points if p.through_torch and p.columns()["transfer"] != "batch"]
        ids = " ".join(point_id(point.columns() | {"launch": None}) for point in points)
        assert hashlib.sha256(ids.encode()).hexdigest().startswith(digest)


@pytest.mark.parametrize("dropped", [[], ["point", "threads", "repeat"]])
def test_format_1_resumes_and_compares(tmp_path, call, kept_pool, dropped):
    for name in ("out", "before"):
        shutil.copytree(FORMAT_1, tmp_path / name)
        edited(tmp_path / name, lambda table: as_if_measured_here(table).drop(columns=dropped))
    edited(tmp_path / "out", lambda table: table[:3].assign(mine="kept"))
    with kept_pool.patched("import torch; torch.set_num_threads(2)"):  # as format 1's machine had
        result = call(*PRESET, "out=out", "resume=true")
    rows = result.ok_rows()
    assert "3 rows kept, 1 to measure" in result.out
    assert column(rows, "time_s")[:3] == column(read_rows(FORMAT_1), "time_s")[:3]
    assert (column(rows, "mine"), len(set(column(rows, "point")))) == (["kept"] * 3 + [""], 4)
    if not dropped:
        assert set(column(read_rows(result.folder, "samples.csv"), "point")) == set(
            column(rows, "point")
        )
    assert "4 points matched" in call("compare", "before", "out", "--out", "compared").out


@pytest.mark.long
def test_without_any_one_column_each_row_is_matched_to_its_own_point(tmp_path):
    sweep = "strategy=ring,hierarchical", "strategy.group=1,3", "operation=all_reduce,all_gather"
    points = plan(
        *sweep, "gpus=3", "sizes=[1000,4000]", "tags.a=x,y", "repeats=2", machine=machine()
    ).points
    rows = [
        point.columns() | {"status": "ok", "time_s": 1.0, "point": name}
        for name, point in points.items()
    ]
    whole = pd.DataFrame(rows, dtype=object)
    planned = [point.columns() for point in points.values()]
    for name in set(whole) - {"schema_version", "operation", "status", "time_s"}:
        whole.drop(columns=list({name, "point"})).to_csv(tmp_path / "results.csv", index=False)
        matched = resume.match(resume.Table.read(tmp_path), planned)
        assert [row["point"] for row in matched] == list(points), name


def test_a_launch_that_follows_the_size_splits_no_curve(tmp_path):
    command = "gpus=8", "strategy=tree", "sizes=4KiB..4MiB"
    planned = [point.columns() for point in plan(*command, machine=machine(1)).points.values()]
    assert set(column(planned, "launch")) == {"once", "per_step"}
    measured = [made_up(row["size_bytes"], **{axis: row[axis] for axis in AXES}) for row in planned]
    new = save(tmp_path / "new", measured)
    assert len(runner.plot(runner.load(new)).axes[0].get_legend_handles_labels()[1]) <= 1
    assert count_of_curves(new) == 1
    assert None not in resume.match(resume.Table.read(new), planned[-1:])

    old = shutil.copytree(new, tmp_path / "old")
    edited(old, lambda table: table.drop(columns=["launch", "graph_calls", "point"]))
    assert list(runner.compare(old, new)["verdict"]) == ["same"] * 6
    assert column(resume.match(resume.Table.read(old), planned), "launch") == column(
        planned, "launch"
    )

    both = [made_up(size, launch=launch) for size in (64, 128) for launch in ("once", "per_step")]
    swept = save(tmp_path / "swept", both)
    assert count_of_curves(swept) == 2
    assert len(runner.compare(swept, swept)) == 4
    assert count_of_curves(old, new) == 2


def test_a_resumed_run_keeps_the_launches_that_auto_chose_before(tmp_path):
    def planned(launch):
        command = "gpus=8", "strategy=fused", "sizes=[4KiB,1MiB,4MiB]", f"launch={launch}"
        return plan(*command, machine=machine(1))

    def launches(resumed):
        saved_launches.adopt(resumed, table)
        assert list(resumed.points.values()) == resumed.jobs[0].points
        return [point.launch for point in resumed.points.values()]

    before = planned("per_step").jobs[0].points[1].columns()
    row = made_up(before["size_bytes"], **{axis: before[axis] for axis in AXES})
    table = resume.Table.read(save(tmp_path, [row]))
    assert launches(planned("auto")) == ["once", "per_step", "once"]
    assert launches(planned("once")) == ["once"] * 3


def test_another_launch_is_named_in_findings_and_comparisons(tmp_path, call):
    once = [made_up(size, launch="once", transfer="push") for size in (64, 128)]
    steps = [made_up(size, 2e-3, launch="per_step", transfer="pinned") for size in (64, 128)]
    assert (
        "push (launch once) is fastest" in call("report", save(tmp_path / "both", once + steps)).out
    )
    base = save(tmp_path / "base", [row | {"transfer": "push"} for row in steps])
    out = call("compare", base, save(tmp_path / "new", once), "--out", "compared").out
    assert "2 points matched" in out and re.search("launch.*per_step.*once", out)


@pytest.mark.parametrize(
    "launcher", [[], pytest.param(["hydra/launcher=joblib"], marks=pytest.mark.long)]
)
def test_a_run_from_before_the_launch_key_goes_on_step_by_step(run, call, launcher):
    command = "sizes=64", "resume=true", *launcher
    config = run(*command).folder / "config.yaml"
    config.write_text(config.read_text().replace("launch: auto\n", ""))
    assert len(run(*command, "sizes=[64,128]").ok_rows()) == 2
    assert "launch: per_step" in config.read_text()
    refused = call(*BRIEFLY, "out=out", *command, "launch=once")
    assert refused.code == 2 and "it had launch=per_step" in refused.err


def test_a_side_without_a_column_is_compared_with_each_of_the_others_values(tmp_path):
    edited(save(tmp_path, [made_up()]), lambda table: table.drop(columns="streams"))
    new = pd.DataFrame(
        [made_up(seconds=s, streams=n, tag_a="x") for n, s in ((1, 1e-3), (2, 2e-3))]
    )
    for base in (tmp_path, runner.load(tmp_path)):
        got = runner.compare(base, new)
        assert list(zip(got["streams"], got["verdict"], strict=True)) == [
            (1, "same"),
            (2, "slower"),
        ]
    assert list(runner.compare(new, tmp_path)["verdict"]) == ["same", "faster"]
    # A column that is there and empty is a value like any other.
    assert "same" not in list(runner.compare(pd.DataFrame([made_up(streams=None)]), new)["verdict"])


@pytest.mark.filterwarnings("ignore:.*was cut short")
@pytest.mark.parametrize("name", ["results.csv", "samples.csv"])
def test_wherever_the_last_point_is_cut_it_is_kept_whole_or_measured_again(tmp_path, name):
    points = plan("executor=mapped", "sizes=[64,128]", "tags.driver=580", machine=machine()).points
    answer = Measured([0.125, 3.5e-5], [0, 0], 1, 1e-5, 0, 12, 64, 0, 1)
    outcomes = [answered(point, [answer, answer]) for point in points.values()]
    with closing(Folder(tmp_path)) as folder:
        resume.reopen(folder, points)
        folder.append([outcomes[0].row], outcomes[0].samples)
        first = {file: file.read_bytes() for file in tmp_path.glob("*.csv")}
        folder.append([outcomes[1].row], outcomes[1].samples)
        whole = {file: file.read_bytes() for file in first}
        start, end = (len(content[tmp_path / name]) for content in (first, whole))
        for length in sorted({*range(start, end, 13), *range(end - 26, end + 1)}):
            for file, content in whole.items():
                file.write_bytes(content[:length] if file.name == name else content)
            resume.reopen(folder, points)
            assert {file: file.read_bytes() for file in first} == (
                whole if length >= end - 1 else first
            )


def test_a_row_that_cannot_be_written_takes_its_samples_with_it(tmp_path):
    with closing(Folder(save(tmp_path, []))) as folder:
        (tmp_path / "results.csv").unlink()
        (tmp_path / "results.csv").symlink_to("/dev/full")
        with pytest.raises(OSError):
            folder.append([made_up()], [{"point": "p", "sample": 0}])
    assert read_rows(tmp_path, "samples.csv") == []


@pytest.mark.parametrize(
    "launcher", [(), pytest.param(("hydra/launcher=joblib",), marks=pytest.mark.long)]
)
def test_lost_samples_are_measured_again_but_never_by_another_method(run, call, tmp_path, launcher):
    command = "sizes=[64,128]", "timing.budget=1", *launcher
    before = run(*command).ok_rows()
    samples = tmp_path / "out" / "samples.csv"
    samples.write_text("".join(samples.read_text().splitlines(keepends=True)[:-1]))
    refused = call(*BRIEFLY, "out=out", "sizes=[64,128]", "check_every=5", "resume=true", *launcher)
    assert (refused.code, refused.rows) == (2, before)
    assert (
        "measured with check_every=null timing.budget=1.0, and this command has check_every=5 "
        "timing.budget=0.3"
    ) in refused.err
    after = run(*command, "resume=true", "timeout=99").ok_rows()
    assert after[0] == before[0] and after[1]["time_s"] != before[1]["time_s"]
    saved = column(read_rows(refused.folder, "samples.csv"), "point")
    assert saved == [point for point in column(after, "point") for _ in range(2)]


@pytest.mark.long
def test_a_cluster_run_that_began_with_an_all_reduce_on_pairs_goes_on_with_it(tmp_path):
    text = (ROOT / "experiments" / "cluster.yaml").read_text()
    text = re.sub(r".*MNNVL.*\n", "", text.replace("- operation: all_to_all", "- dtype: float32"))
    (tmp_path / "cluster.yaml").write_text(text)
    out, nodes = tmp_path / "out", made_up_cluster.nodes(2, gpus=2)
    made_up_cluster.run(out, nodes, f"+experiment={tmp_path}/cluster.yaml")
    before = column(read_rows(out), "point")
    edited(out, lambda table: table[table["group"] != "node_pairs"])
    made_up_cluster.run(out, nodes, "+experiment=cluster", "resume=true")
    assert sorted(column(read_rows(out), "point")) == sorted(before)
