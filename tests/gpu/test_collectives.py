"""Collectives on real GPUs. With one GPU the ranks share it."""

import pytest

from tests.helpers.support import (
    BRIEFLY,
    CHUNKED,
    COLLECTIVES,
    DTYPES,
    EXAMPLES,
    SCHEDULES,
    column,
    measure_here,
    offered,
    right,
)
from tests.test_users_code import ALL_REDUCE

pytestmark = pytest.mark.gpu
ODD = "sizes=[100,1000012]"


def existing(result):
    """Return the rows of the supported combinations, all of which must be right."""
    rows = [row for row in result.rows if " has no " not in row["reason"]]
    assert {(row["status"], row["wrong"]) for row in rows} == {("ok", "0")}, result.out
    return rows


@pytest.mark.parametrize("transfer", ["kernel", "push", "peer", "pinned", "pageable"])
@pytest.mark.parametrize("separate", [False, True])
def test_every_schedule_in_every_mode(transfer, separate):
    pairs = [
        ("ring", COLLECTIVES),
        ("naive", COLLECTIVES),
        ("fused,all2all,tree", "all_reduce,reduce,broadcast"),
    ]
    for strategies, operations in [
        *pairs,
        ("halving_doubling", "all_reduce,reduce_scatter,all_gather"),
    ]:
        rows = measure_here(
            *BRIEFLY,
            ODD,
            "gpus=5",
            "root=3",
            "launch=per_step",
            f"transfer={transfer}",
            f"device.separate={separate}",
            f"strategy={strategies}",
            f"operation={operations}",
        )
        assert right(rows), rows
        assert set(column(rows, "graph")) == {transfer != "pageable"}


@pytest.mark.parametrize("transfer", ["kernel", "push", "peer", "pinned", "pageable"])
def test_schedules_with_chunks_in_slices_or_with_phases(transfer):
    way = f"transfer={transfer}", "launch=per_step", "device.separate=true"
    rows = offered(measure_here(*BRIEFLY, *CHUNKED, *way, "sizes=[300,1000012]"))
    assert right(rows) and len(rows) == 11 * 2


def test_mapped_schedules_with_chunks_in_slices_or_with_phases(run, mps):
    way = "executor=mapped", "launch=per_step,once"
    assert len(existing(run(mps, *CHUNKED, "gpus=3", "nodes=1", *way, "sizes=1000012"))) == 11 * 2


@pytest.mark.parametrize("transfer", ["kernel", "peer"])
def test_every_dtype_and_reduction(transfer):
    every = f"dtype={DTYPES}", "reduce_op=sum,prod,min,max,avg"
    way = f"transfer={transfer}", "launch=per_step"
    assert right(measure_here(*BRIEFLY, *every, *way, "sizes=100008", "gpus=3"))


@pytest.mark.parametrize("way", ["executor=local", "executor=mapped", "strategy=library"])
def test_check_every_with_inexact_means(run, mps, way):
    settings = "dtype=bfloat16", "reduce_op=avg", "gpus=3", "sizes=1000012", "timing=steady,device"
    rows = run(mps, way, *settings, "check_every=1").rows
    assert {(row["status"], row["wrong"], row["checks"]) for row in rows if row["checks"]} == {
        ("ok", "0", "4")
    }
    assert rows[0]["status"] == "ok" and rows[1]["status"] in ("ok", "unsupported")


@pytest.mark.parametrize("graph", [True, False])
@pytest.mark.quick
def test_ordering_between_devices_is_what_makes_the_result_right(monkeypatch, graph):
    from runner.schedules import ordering

    command = (
        *BRIEFLY,
        "gpus=6",
        "sizes=64MiB",
        "launch=per_step",
        "device.separate=true",
        f"graph={graph}",
        "strategy=ring,tree",
    )
    assert right(measure_here(*command))
    monkeypatch.setattr(ordering, "waits", lambda schedule: [[{}] * 6] * (len(schedule.steps) + 1))
    # On a GPU that other tests use too, the streams can run in the right order by chance.
    assert any("wrong" in column(measure_here(*command), "status") for _ in range(5))


@pytest.mark.quick
def test_headline_command(cli):
    result = cli("+experiment=ring", "gpus=8", "out=out")
    rows = result.ok_rows()
    assert (rows[0]["transfer"], rows[0]["graph"], rows[0]["backend"]) == ("kernel", "True", "cuda")
    assert f"placement {rows[0]['placement']}" in result.out.splitlines()[0]


def test_timing_modes_and_the_gates_limit(run):
    rows = run(
        "gpus=8",
        "sizes=64KiB",
        "timing=steady,call,device",
        "transfer=kernel,peer",
        "graph=true,false",
    ).rows
    refused = [row for row in rows if row["status"] != "ok"]
    assert [(row["timing"], row["transfer"], row["graph"]) for row in refused] == [
        ("device", "peer", "False")
    ]
    assert "a gate holds 32 launches" in refused[0]["reason"]


def test_one_rank_many_ranks_and_a_flushed_cache():
    assert right(
        measure_here(
            *BRIEFLY,
            "gpus=1,64",
            "strategy=ring,fused",
            "sizes=1MiB",
            "timing=device",
            "timing.flush_l2=true",
        )
    )


def test_without_triton_auto_falls_back_and_kernel_is_refused(run, patched):
    variables = patched("import sys\nsys.modules['triton'] = None")
    rows = run("gpus=3", "sizes=1MiB", "transfer=auto,kernel", env=variables).rows
    assert [(row["transfer"], row["status"]) for row in rows] == [
        ("peer", "ok"),
        ("kernel", "unsupported"),
    ]


def test_a_size_beyond_device_memory_is_refused(run):
    small, huge = run("gpus=2", "sizes=[1MiB,1TiB]").rows
    assert (small["status"], huge["status"]) == ("ok", "unsupported")
    assert "GPU 0's memory" in huge["reason"]


@pytest.mark.parametrize("transfer", ["kernel", "peer"])
def test_mapped(run, mps, transfer):
    way = "executor=mapped", "launch=per_step", f"transfer={transfer}"
    result = run(mps, ODD, "gpus=3", *way, f"strategy={SCHEDULES}")
    assert len(result.ok_rows()) == 12


def test_mapped_collectives(run, mps):
    result = run(mps, ODD, "gpus=3", "root=1", "executor=mapped", f"operation={COLLECTIVES}")
    assert len(result.ok_rows()) == 20


@pytest.mark.quick
def test_mapped_without_a_graph_and_behind_a_gate(run, mps):
    every = "timing=steady,device", "launch=per_step,once"
    result = run(mps, "sizes=1MiB", "gpus=2", "executor=mapped", "graph=false", *every)
    assert len(result.ok_rows()) == 4


@pytest.mark.parametrize("launch", ["per_step", "once"])
def test_in_place_and_uneven(write, tmp_path, launch):
    way = *BRIEFLY, f"launch={launch}", "device.separate=true", "transfer=kernel,push"
    every = "strategy=ring,fused", "operation=all_reduce,reduce_scatter,all_gather,gather,scatter"
    assert right(measure_here(*way, *every, ODD, "gpus=5", "root=3", "in_place=true"))
    idle = tmp_path / write("idle.txt", "0 1 0\n50 2 0\n0 0 0")
    uneven = "operation=all_to_all_v", f"matrix={idle}", "gpus=3", "sizes=[1000,3MB]"
    assert right(measure_here(*way, *uneven))


@pytest.mark.parametrize("executor", ["mapped", "distributed"])
def test_a_killed_rank_costs_one_point(run, mps, patched, executor):
    from tests.helpers.faults import in_call

    variables = patched(in_call("os.kill(os.getpid(), 9)", rank=1, size=4096))
    rows = run(
        mps,
        "gpus=2",
        "sizes=[1KiB,4KiB,16KiB]",
        f"executor={executor}",
        "timeout=30",
        env=variables,
    ).rows
    assert column(rows, "status") == ["ok", "error", "ok"]
    assert "rank 1 was killed" in rows[1]["reason"]


def test_straggler(cli, mps):
    result = cli(
        mps,
        "+experiment=straggler",
        "gpus=3",
        "straggler.rank=1",
        "strategy=ring,library",
        "out=out",
    )
    assert result.out.count("rank 1 is late") == 2, result.out


@pytest.mark.multi_gpu
@pytest.mark.parametrize(
    "way", ["transfer=auto,pinned", "graph=false", "executor=mapped", "executor=distributed"]
)
def test_on_several_physical_gpus(run, way):
    rows = existing(
        run("device=cuda", ODD, way, f"strategy={SCHEDULES}", f"operation={COLLECTIVES}")
    )
    assert set(column(rows, "placement")) == {"dedicated"}


@pytest.mark.parametrize(
    "way", ["device.separate=false,true transfer=kernel,peer,pinned", "executor=mapped,distributed"]
)
def test_hierarchical_and_a_users_strategy(run, mps, way):
    strategies = f"strategy=hierarchical,{EXAMPLES}/two_level.py"
    rows = run(
        mps, ODD, "gpus=4", strategies, "strategy.group=2", "reduce_op=avg", *way.split()
    ).ok_rows()
    assert set(column(rows, "strategy")) == {"hierarchical", "two_level"}


def test_users_operations(run, mps, write):
    rows = run(
        mps, "sizes=1MiB", f"operation={EXAMPLES}/fill.py,{write('mine.py', ALL_REDUCE)}"
    ).rows
    assert [(row["backend"], row["status"]) for row in rows] == [
        ("cuda", "ok"),
        ("nccl", "ok"),
        ("nccl", "wrong"),
    ]


@pytest.mark.parametrize(
    "launcher, package", [("submitit_local", "submitit"), ("joblib", "joblib")]
)
def test_launched_jobs_see_the_gpu(run, launcher, package):
    pytest.importorskip(f"hydra_plugins.hydra_{package}_launcher")
    rows = run("sizes=1MiB", "gpus=2,3", f"hydra/launcher={launcher}").ok_rows()
    assert column(rows, "backend") == ["cuda", "cuda"]
