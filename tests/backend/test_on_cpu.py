"""The backend in real processes, on CPU tensors."""

import re
import subprocess
import sys

import pytest
import torch

from runner.machine import host
from tests.helpers import backend_jobs as jobs
from tests.helpers import mixed_calls, ranks
from tests.helpers.backend_jobs import FUSED
from tests.helpers.ranks import ENDED, returned
from tests.helpers.support import EXAMPLES, environment, made_up, save

MIXED = {
    "all_reduce": "ring",
    "all_gather": "halving_doubling",
    "reduce_scatter": "bidirectional_ring",
    "all_to_all": "bruck",
    "broadcast": "tree",
    "reduce": "ring",
    "gather": "tree",
    "scatter": "naive",
}


@pytest.fixture(scope="module")
def launch():
    with ranks.launcher(jobs.__name__, mixed_calls.__name__) as launching:
        yield launching


@pytest.mark.parametrize(
    "strategies, count, calls, lengths",
    [
        (FUSED, 4, 100, [1, 3, 64, 1001]),
        pytest.param(MIXED, 5, 300, [1, 2, 7, 100, 4099], marks=pytest.mark.long),
        pytest.param(FUSED, 2, 40, [300_001, 1 << 18], marks=pytest.mark.long),
    ],
    ids=["briefly", "at length", "in pieces"],
)
def test_mixed_calls_with_ranks_delayed_at_random(launch, strategies, count, calls, lengths):
    outcomes = returned(launch(mixed_calls.on_three_groups, count, strategies, calls, lengths))
    assert outcomes == [([], set(strategies.values()))] * count


def test_every_rank_gets_the_same_bits(launch, write, tmp_path):
    file = tmp_path / write("unruly.py", jobs.UNRULY)
    strategies = [{"name": file, "way": way} for way in ("at once", "in turn", "onto a sum")]
    arguments = strategies, [torch.float32, torch.bfloat16], [1001]
    first, *others = returned(launch(jobs.awkward_sums, 4, *arguments))
    assert others == [first] * 3
    assert {outcome[1:] for outcome in first} == {(True, "[-0.0, inf, nan, -inf]")}
    as_written = returned(launch(jobs.awkward_sums, 4, strategies[:2], *arguments[1:], False))
    assert all(one[0] != other[0] for one, other in zip(*as_written[:2], strict=True))


@pytest.mark.long
def test_ddp_fsdp2_and_tensor_parallelism_train_to_gloos_losses(launch):
    for found in returned(launch(jobs.losses_both_ways, 2, FUSED, imports=jobs.HEAVY)):
        for library, ours, _ in found.values():
            assert ours == pytest.approx(library, rel=1e-5) and ours[-1] < 0.9 * ours[0]
        assert ("all_reduce", "fused") in found["_ddp"][2] & found["train"][2]
        assert found["_fsdp"][2] == {("all_gather", "fused"), ("reduce_scatter", "fused")}


@pytest.mark.parametrize(
    "how, timeout, message",
    [
        ("dies", 600, "rank 2 has ended"),
        ("never comes", 0.3, "rank 2 did not do its part of a collective within 0.3 s"),
        ("has another size", 600, "called another collective, size or dtype"),
    ],
)
def test_a_rank_that_leaves_out_a_call_makes_the_others_raise(launch, how, timeout, message):
    *others, last = launch(jobs.without_the_last_rank, 3, how, 100, timeout)
    assert (last == ENDED) == (how == "dies")
    for (first, second), _ in returned(others):
        assert first.startswith("busbench: rank") and "an earlier collective" in second
    assert any(message in errors[0] for errors, _ in others)


def test_what_no_strategy_can_take_goes_to_gloo(launch):
    for found, counts in returned(launch(jobs.calls_for_the_library, 3)):
        assert all(found.values()), found
        assert counts == {
            ("all_reduce", "library"): 2,
            ("all_reduce", "fused"): 2,
            ("all_to_all", "library"): 1,
            ("all_gather", "fused"): 2,
        }


@pytest.mark.long
def test_functional_and_coalesced_calls_callbacks_and_wrappers(launch):
    for found, counts in returned(launch(jobs.as_pytorch_calls_it, 3, imports=jobs.HEAVY)):
        assert all(found.values()), found
        assert {strategy for _, strategy in counts} == {"fused"}


def folder_of(path, **columns):
    here = {"placement": "cpu", "hardware": host.cpu_name(), "ranks": 2, "dtype": "float32"}
    times = {(64, "tree"): 1, (64, "library"): 2, (1024, "tree"): 2, (1024, "library"): 1}
    rows = [
        made_up(size, time, strategy=strategy, **here | columns)
        for (size, strategy), time in times.items()
    ]
    return save(path, rows)


def test_a_folders_winners_run_and_the_library_has_the_rest(launch, tmp_path, capfd):
    copies = [folder_of(tmp_path / "one"), folder_of(tmp_path / "other")]
    outcomes = returned(launch(jobs.sums_of_sizes, 2, copies, [15, 16, 64, 65, 1000]))
    assert outcomes == [(True, {("all_reduce", "tree"): 2, ("all_reduce", "library"): 3})] * 2


def test_a_group_on_several_nodes_is_left_to_the_library(launch):
    patch = "import os; os.environ['SLURMD_NODENAME'] = f'node{rank}'"
    outcomes = returned(launch(jobs.sums_of_sizes, 2, [FUSED], [16], patch))
    assert outcomes == [(True, {("all_reduce", "library"): 1})] * 2


BY_CHANCE = """
import os
from runner.schedules.strategies import fused, ring
def all_reduce(n):
    return (fused if os.environ["COIN"] == "0" else ring).all_reduce(n)
"""
DROPS_A_SOURCE = """
from runner.operations.collectives.execution import arithmetic
right = arithmetic._reduction
if rank:
    arithmetic._reduction = lambda combine, sources, total: right(combine, sources[:1] * 2, total)
"""


@pytest.mark.long
def test_every_rank_refuses_to_start_on_choices_or_results_that_are_wrong(launch, write, tmp_path):
    def refusal(of_each_rank, patch=""):
        first, second = launch(jobs.sums_of_sizes, 2, of_each_rank, [16], patch)
        assert first[:2] == second[:2]
        return first.text

    assert "ranks 0 and 1 gave `register` different" in refusal([FUSED, MIXED])
    elsewhere = refusal([folder_of(tmp_path / "a", hardware="Z80")])
    assert "was measured on Z80 (placement=cpu), and this job runs on" in elsewhere
    by_chance = {"all_reduce": tmp_path / write("by_chance.py", BY_CHANCE)}
    coin = "import os; os.environ['COIN'] = str(rank)"
    assert "gave the ranks different schedules" in refusal([by_chance], coin)
    assert "fused's all_reduce on cpu gave rank 0 another result" in refusal(
        [FUSED], DROPS_A_SOURCE
    )


@pytest.mark.long
def test_the_example_trains_by_a_real_sweeps_winners(run, tmp_path):
    assert run("strategy=naive,fused", "executor=mapped", "gpus=2", "sizes=[1KiB,1MiB]").ok_rows()
    torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"
    loopback = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    done = subprocess.run(
        [*torchrun, *loopback, EXAMPLES / "tensor_parallel.py", "out"],
        cwd=tmp_path,
        env=environment({"GLOO_SOCKET_IFNAME": "lo"}),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert "float32 all_reduce from 1 KiB to" in done.stderr
    first, last = map(float, re.search(r"fell from (\S+) to (\S+),", done.stdout).groups())
    assert last < first and re.search(r"'all_reduce', '(naive|fused)'", done.stdout)
