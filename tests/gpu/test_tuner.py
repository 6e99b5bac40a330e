"""The tuner plug-in in a real NCCL. Eight ranks' own kernels on one GPU need NCCL 2.30."""

import shlex

import pytest

from runner.gpu import nccl_tuner
from runner.model import nccl_rules
from tests.helpers.support import read_rows

pytestmark = pytest.mark.gpu
MIB = 1 << 20
EIGHT_RANKS = ("strategy=nccl", "gpus=8")


@pytest.fixture
def loading(tmp_path):
    """Return the variables that load these lines as a tuner file."""

    def variables(*lines):
        (tmp_path / "tuner.so").write_bytes(nccl_tuner.built_plugin())
        (tmp_path / "rules.conf").write_text("\n".join(lines))
        return {
            "NCCL_TUNER_PLUGIN": str(tmp_path / "tuner.so"),
            "NCCL_TUNER_CONFIG_FILE": str(tmp_path / "rules.conf"),
        }

    return variables


def with_real_kernels(result):
    if any("NCCL 2.30" in row["reason"] or "not NCCL's" in row["reason"] for row in result.rows):
        pytest.skip("needs eight GPUs, or NCCL 2.30")
    return result.ok_rows()


def choice(row):
    return f"{row['nccl_algo']} {row['nccl_proto']} {row['nccl_channels']}"


def test_the_columns_follow_the_rules_and_other_calls_are_nccls(run, loading):
    variables = loading(
        f"allreduce,{MIB},{MIB},tree,simple,2,1,8",
        f"allreduce,{4 * MIB},{4 * MIB},nvls_tree,simple,1,1,8",  # impossible within one node
        f"allreduce,{16 * MIB},{16 * MIB},tree,ll,1,1,4",  # for another count of ranks
        f"allgather,{4 * MIB},{4 * MIB},ring,ll,4,1,8",  # the size of all ranks' parts together
        "no rule",
    )
    sweep = "executor=local", "operation=all_reduce,all_gather", "sizes=1MiB..16MiB"
    default = with_real_kernels(run(*EIGHT_RANKS, *sweep))
    expected = [choice(row) for row in default]
    expected[0], expected[4] = "Tree Simple 2", "Ring LL 4"
    tuned = run(*EIGHT_RANKS, *sweep, "out=tuned", env=variables)
    assert tuned.code == 0, tuned.out
    assert [choice(row) for row in read_rows(tuned.folder.with_name("tuned"))] == expected


@pytest.mark.quick
def test_pytorchs_own_calls_follow_the_rules_in_any_nccl(run, loading):
    variables = loading(f"reducescatter,{MIB},{MIB},ring,ll,1,-1,2")
    sweep = "strategy=library", "gpus=2", "operation=reduce_scatter", "sizes=[1MiB,2MiB]"
    covered, other = run(*sweep, env=variables).ok_rows()
    assert choice(covered) == "Ring LL 1" != choice(other)


def test_symmetric_buffers_keep_their_kernels(run, loading):
    variables = loading(f"allreduce,0,{64 * MIB},ring,simple,-1,1,8")
    sweep = "executor=local", "buffers=symmetric", "sizes=[4KiB,16MiB]"
    for row in with_real_kernels(run(*EIGHT_RANKS, *sweep, env=variables)):
        assert row["nccl_algo"].startswith("Symmetric")


@pytest.mark.parametrize("executor", ["local", "distributed"])
def test_the_search_undoes_a_planted_bad_choice(run, mps, loading, executor):
    """The planted default is many times slower, so the gain does not depend on a quiet GPU."""
    planted = loading(f"allreduce,0,{64 * MIB},ring,ll,1,1,8")
    sweep = "NCCL_PROTO=null,Simple", "sizes=[4MiB,16MiB]", "tuner_file=true", "report=true"
    way = ("executor=local",) if executor == "local" else (mps,)
    result = run(*EIGHT_RANKS, *way, *sweep, *(f"{k}={v}" for k, v in planted.items()))
    rows = with_real_kernels(result)
    for row in rows:
        if asked := nccl_rules.choice_in(row["tuner_rule"]):
            assert (row["nccl_algo"], row["nccl_proto"]) == asked[:2]
            assert int(row["nccl_channels"]) <= (asked.channels or 64)
    times = {(row["tuner"], int(row["size_bytes"])): float(row["time_s"]) for row in rows}
    assert all(times["off", size * MIB] > 2 * times["on", size * MIB] for size in (4, 8, 16))

    (export,) = [line for line in result.out.splitlines() if "export NCCL_TUNER" in line]
    exported = dict(word.split("=") for word in shlex.split(export.partition(" export ")[2]))
    job = run(*EIGHT_RANKS, *way, "sizes=16MiB", "out=job", env=exported)
    (last,) = read_rows(job.folder.with_name("job"))
    assert choice(last) == choice(rows[-1]) and last["wrong"] == "0"
