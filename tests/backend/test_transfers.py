"""What a schedule is given, for tensors that overlap."""

import pytest
import torch

from runner.backend import transfers


def addresses(found, rank):
    seen = []
    transfers.perform(found[0], lambda *pair: seen.extend(pair), rank)
    return seen


def test_an_all_to_all_within_one_tensor_gets_two_buffers():
    tensor = torch.zeros(6)
    given, result = addresses(transfers.exchanging(3, tensor, tensor), rank=0)
    assert abs(given - result) >= tensor.nbytes


@pytest.mark.parametrize("start, is_direct", [(2, True), (6, True), (0, False), (3, False)])
def test_an_all_gather_runs_in_place_only_from_the_ranks_own_block(start, is_direct):
    memory = torch.zeros(8)
    given, result = memory[start : start + 2], memory[:6]
    seen = addresses(transfers.growing(3, result, given), rank=1)
    assert (seen == [given.data_ptr(), result.data_ptr()]) == is_direct
