"""The backend on GPU tensors, with a process for each rank. On one GPU they run under MPS."""

import pytest
import torch

from runner.machine import mps, probe
from tests.helpers import backend_jobs as jobs
from tests.helpers import mixed_calls, ranks
from tests.helpers.backend_jobs import FUSED
from tests.helpers.ranks import returned

pytestmark = pytest.mark.gpu
# Each dtype, reduction, alignment and power of two is a kernel to compile, so they are few.
FEW = {"kinds": [(torch.float32, "SUM"), (torch.bfloat16, "MAX")], "shifts": (0, 0, 0, 1)}
ONE = {"kinds": [(torch.float32, "SUM")], "shifts": (0,)}
RINGS = {"all_reduce": "ring", "reduce_scatter": "ring", "broadcast": "tree"}


@pytest.fixture(scope="module")
def launch():
    if torch.version.hip or mps.why_no_server(rocm=False):
        pytest.skip("needs an NVIDIA GPU and MPS")
    with ranks.launcher(jobs.__name__, mixed_calls.__name__, "runner.backend.on_gpu") as launching:
        yield lambda *arguments: launching(*arguments, device="cuda", seconds=100)


@pytest.fixture
def with_nccl():
    version = [int(part) for part in probe.probe().versions["nccl"].split(".")]
    if torch.cuda.device_count() < 3 and version < [2, 30]:
        pytest.skip("ranks that share a GPU need NCCL 2.30")


@pytest.mark.parametrize(
    "strategies, count, calls, lengths, options",
    [
        (FUSED, 8, 3000, [5, 40_000, 40_001], FEW),
        (RINGS, 3, 1000, [1000, 100_000, 5_000_004], ONE),
        ({"all_reduce": "naive"}, 3, 1000, [100], {"shifts": (0,)}),
    ],
    ids=["every collective", "many steps and pieces", "every dtype and reduction"],
)
def test_thousands_of_mixed_calls(launch, strategies, count, calls, lengths, options):
    arguments = strategies, calls, lengths, options
    for failures, used in returned(launch(mixed_calls.on_three_groups, count, *arguments)):
        assert not failures
        assert used == set(strategies.values())


@pytest.mark.quick
def test_graphs_and_eager_calls_take_turns(launch):
    strategies = {"all_reduce": "fused", "all_gather": "fused"}
    outcomes = launch(mixed_calls.in_graphs, 4, strategies, 100, [256, 40_000], ONE)
    assert returned(outcomes) == [([], [False, False])] * 4


def test_every_rank_gets_the_same_bits(launch, write, tmp_path):
    file = tmp_path / write("unruly.py", jobs.UNRULY)
    strategies = ["naive", {"name": file, "way": "in turn"}]
    arguments = strategies, [torch.float32], [1024, 65536]
    first, *others = returned(launch(jobs.awkward_sums, 4, *arguments))
    assert others == [first] * 3
    assert {outcome[1:] for outcome in first} == {(True, "[-0.0, inf, nan, -inf]")}


def test_ddp_fsdp2_and_tensor_parallelism_train_to_nccls_losses(launch, with_nccl):
    strategies = dict.fromkeys(["all_reduce", "all_gather", "reduce_scatter"], "fused")
    for found in returned(launch(jobs.losses_both_ways, 2, strategies)):
        for library, ours, _ in found.values():
            assert ours == pytest.approx(library, rel=1e-4) and ours[-1] < 0.9 * ours[0]
        assert ("all_reduce", "fused") in found["_ddp"][2] & found["train"][2]
        assert found["_fsdp"][2] == {("all_gather", "fused"), ("reduce_scatter", "fused")}


def test_what_no_strategy_can_take_goes_to_nccl(launch, with_nccl):
    for found, _ in returned(launch(jobs.calls_for_the_library, 3)):
        assert all(found.values()), found


@pytest.mark.parametrize("how, length", [("dies", 100), ("never comes", 1 << 18)])
def test_a_rank_that_leaves_out_a_call_makes_the_others_raise(launch, how, length):
    *others, _ = launch(jobs.without_the_last_rank, 3, how, length, 2)
    for errors, seconds in returned(others):
        assert len(errors) == 2 and "device-side assert" in errors[0] and 1 < seconds < 30


def test_functional_and_coalesced_calls_callbacks_and_wrappers(launch):
    for found, counts in returned(launch(jobs.as_pytorch_calls_it, 2)):
        assert all(found.values()), found
        assert {strategy for _, strategy in counts} == {"fused"}


def test_each_rank_on_a_gpu_of_its_own(devices, monkeypatch):
    if devices.get("VIRTUAL_PEERS") == "0" or devices.get("VIRTUAL_GPUS") == "8":
        pytest.skip("two GPUs that can address each other are enough")
    for name, value in devices.items():
        monkeypatch.setenv(name, value)
    with ranks.launcher(mixed_calls.__name__) as launch:
        outcomes = launch(mixed_calls.on_gpus_of_their_own, 2, ONE, device="cuda", seconds=100)
    assert returned(outcomes) == [
        ([], f"busbench: this group runs on cuda:{rank}, and a tensor is on cuda:{1 - rank}")
        for rank in range(2)
    ]
