"""The backend in real processes, on CPU tensors."""

import pytest
import torch

from tests.helpers import backend_jobs as jobs
from tests.helpers import mixed_calls, ranks
from tests.helpers.backend_jobs import FUSED
from tests.helpers.ranks import ENDED, returned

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
    for found in returned(launch(jobs.losses_both_ways, 2, FUSED)):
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
            ("all_reduce", "library"): 3,
            ("all_reduce", "fused"): 1,
            ("all_to_all", "library"): 1,
            ("all_gather", "fused"): 2,
        }
