"""Every executor, through the real command."""

import pytest

from tests.helpers.support import (
    CHUNKED,
    COLLECTIVES,
    DTYPES,
    SCHEDULES,
    column,
    offered,
    read_rows,
)

REDUCTIONS = "reduce_op=sum,prod,min,max,avg"
SLICED = "all_gather", "reduce_scatter", "gather", "scatter", "all_to_all", "all_to_all_v"
FACTORS = {"all_reduce": 8 / 5} | dict.fromkeys(SLICED, 4 / 5)


@pytest.mark.parametrize(
    "executor, ranks",
    [
        ("local", "3"),
        pytest.param("local", "5,6,7", marks=pytest.mark.long),
        pytest.param("mapped", "3", marks=pytest.mark.long),
        pytest.param("distributed", "3", marks=pytest.mark.long),
    ],
)
def test_every_schedule_of_every_collective(run, executor, ranks):
    result = run(
        f"executor={executor}",
        f"gpus={ranks}",
        "root=2",
        "sizes=[120,100004]",
        f"strategy={SCHEDULES}",
        f"operation={COLLECTIVES}",
    )
    assert result.code == 0
    missing = {(row["strategy"], row["operation"]) for row in result.rows if row["status"] != "ok"}
    assert {pair[0] for pair in missing} == {"all2all", "fused", "tree", "halving_doubling"}
    assert len(missing) == 14
    for row in result.rows:
        if (row["strategy"], row["operation"]) in missing:
            assert (row["status"], row["algbw_gb_s"]) == ("unsupported", "")
            assert f"{row['strategy']} has no {row['operation']}" in row["reason"]
        else:
            assert row["wrong"] == "0"


@pytest.mark.parametrize("executor", ["local", pytest.param("distributed", marks=pytest.mark.long)])
def test_schedules_with_chunks_in_slices_or_with_phases(run, executor):
    ranks = ["gpus=3", "nodes=1"] if executor == "distributed" else []
    rows = offered(run(*CHUNKED, *ranks, f"executor={executor}", "sizes=[300,100004]").rows)
    assert [(row["status"], row["wrong"]) for row in rows] == [("ok", "0")] * 11 * 2


@pytest.mark.long
@pytest.mark.parametrize("executor", ["mapped", "distributed"])
def test_more_processes_than_cores(run, executor):
    assert (
        len(
            run(
                f"executor={executor}", "gpus=7", "sizes=[4,9MB]", "strategy=ring,halving_doubling"
            ).ok_rows()
        )
        == 4
    )


def test_the_library_and_nccl_tests_arithmetic(run):
    rows = run(
        "strategy=library",
        "gpus=5",
        "root=3",
        "sizes=100000",
        "reduce_op=avg",
        "skew=0",
        f"operation={COLLECTIVES}",
    ).ok_rows()
    assert column(rows, "operation") == COLLECTIVES.split(",")
    for row in rows:
        assert (row["backend"], row["executor"], row["size_bytes"]) == (
            "gloo",
            "distributed",
            "100000",
        )
        algbw = 100000 / float(row["time_s"]) / 1e9
        assert float(row["algbw_gb_s"]) == pytest.approx(algbw)
        assert float(row["busbw_gb_s"]) == pytest.approx(algbw * FACTORS.get(row["operation"], 1))


@pytest.mark.parametrize("size", [8, pytest.param(13_000_008, marks=pytest.mark.long)])
def test_every_dtype_and_reduction(run, size):
    every = f"dtype={DTYPES}", REDUCTIONS
    assert len(run(*every, "gpus=3", f"sizes={size}", "strategy=fused").ok_rows()) == 50


def test_bytes_and_float8_through_gloo(run):
    every = "dtype=uint8,e4m3", "operation=all_reduce,all_gather", "strategy=library,ring"
    rows = run(*every, "executor=distributed", "gpus=3", "reduce_op=avg", "sizes=9600").rows
    refused = [row for row in rows if (row["status"], row["wrong"]) != ("ok", "0")]
    assert len(rows) == 8
    assert column(refused, "reason") == ["Gloo cannot reduce float8; use a schedule"]


@pytest.mark.long
def test_sums_stay_exact_in_bfloat16_with_many_ranks(run):
    run("dtype=bf16", "gpus=64,200", "sizes=40KB", "strategy=tree", "reduce_op=sum,prod").ok_rows()


def test_one_rank_is_marked_as_moving_nothing(run):
    for row in run("gpus=1", "sizes=1MiB", "strategy=ring,library").ok_rows():
        assert (row["busbw_gb_s"], row["reason"]) == ("", "one rank: nothing moves between ranks")


def test_the_barrier_for_weakly_ordered_processors(run, patched):
    variables = patched(
        "from runner.harness.worker import shared\nshared.STORES_ARE_ORDERED = False"
    )
    run("executor=mapped", "gpus=3", "sizes=4KiB", "timing.iterations=200", env=variables).ok_rows()


def test_library_settings_are_set_in_the_workers_and_recorded(run, patched):
    variables = patched(
        "import os, torch.distributed as d\ninit = d.init_process_group\n"
        "def spy(*a, **k):\n"
        "    print('saw', os.environ['NCCL_ALGO'], os.environ['GLOO_SOCKET_IFNAME'])\n"
        "    init(*a, **k)\n"
        "d.init_process_group = spy"
    )
    result = run(
        "strategy=library", "sizes=1KiB", "NCCL_ALGO=Ring,Tree", "+env.NCCL_PROTO=LL", env=variables
    )
    assert column(result.ok_rows(), "library_env") == [
        f"NCCL_ALGO={name} NCCL_PROTO=LL" for name in ("Ring", "Tree")
    ]
    log = (result.folder / "workers.log").read_text()
    assert (log.count("Ring"), log.count("Tree"), log.count(" lo")) == (2, 2, 4)


@pytest.mark.figure_files
@pytest.mark.long
def test_a_straggler_is_paid_for_by_all_and_named(call):
    result = call(
        "+experiment=straggler",
        "gpus=3",
        "straggler.rank=1",
        "straggler.delay=0.1",
        "timing.samples=10",
        "strategy=library,ring",
        "out=out",
    )
    assert all(float(row["time_s"]) >= 0.1 for row in result.ok_rows())
    assert result.out.count("rank 1 is late") == 2
    assert (result.folder / "figures" / "ranks.png").exists()
    assert set(column(read_rows(result.folder, "samples.csv"), "rank")) == {"0", "1", "2"}


@pytest.mark.parametrize("executor, strategies", [("local", SCHEDULES), ("distributed", "library")])
def test_in_place(run, executor, strategies):
    every = f"executor={executor}", f"strategy={strategies}", f"operation={COLLECTIVES}"
    result = run(*every, "in_place=true", "gpus=5", "root=2", "sizes=[120,100004]")
    assert result.code == 0 and set(column(result.rows, "in_place")) == {"True"}
    refused = {
        (row["strategy"], row["operation"]): row["reason"]
        for row in result.rows
        if row["status"] != "ok" and " has no " not in row["reason"]
    }
    if executor == "local":
        assert "is read while another operation writes it" in refused.pop(("naive", "all_reduce"))
    assert not refused
    ran = {row["operation"] for row in result.rows if row["status"] == "ok"}
    assert ran == set(COLLECTIVES.split(",")) - {"all_to_all", "all_to_all_v", "sendrecv"}
    assert not (result.folder / "workers.log").exists()


def test_in_place_is_never_ignored(run):
    (row,) = run("strategy=library", "in_place=false", "sizes=1KiB").rows
    assert (row["in_place"], row["status"]) == ("False", "unsupported")
    result = run("operation=memcpy", "variant=cpu", "in_place=true", "sizes=1KiB", "out=other")
    assert "in_place does not apply" in result.out
