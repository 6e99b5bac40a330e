"""The check catches a lost, doubled or replaced rank, or the row says that it cannot."""

import pytest
import torch
from hypothesis import assume, example, given
from hypothesis import strategies as st

from runner.harness.worker import data
from runner.model import coverage, limits
from runner.model.dtypes import ITEMSIZE, REDUCE_OPS
from tests.helpers.support import column

COMBINE = {"prod": torch.mul, "min": torch.minimum, "max": torch.maximum}


def reduced(inputs, ranks, reduce_op, scale_first):
    """One term after another in the inputs' own dtype."""
    floating = inputs.dtype.is_floating_point
    scale_first = scale_first and reduce_op == "avg" and floating

    def rounded(function, *terms):
        wide = [term.float() if data.is_float8(term.dtype) else term for term in terms]
        return function(*wide).to(inputs.dtype)

    if scale_first:
        inputs = rounded(torch.mul, inputs, torch.tensor(1 / ranks, dtype=inputs.dtype))
    total = inputs[0]
    for term in inputs[1:]:
        total = rounded(COMBINE.get(reduce_op, torch.add), total, term)
    if reduce_op == "avg" and not scale_first:
        return rounded(lambda t: t.div(ranks, rounding_mode=None if floating else "trunc"), total)
    return total


@given(
    ranks=st.integers(2, 20) | st.integers(2, 300),
    dtype=st.sampled_from(list(ITEMSIZE)),
    reduce_op=st.sampled_from(REDUCE_OPS),
    scale_first=st.booleans(),
    seed=st.integers(0, 1 << 30),
)
@example(128, "bfloat16", "avg", True, 0)
@example(1024, "bfloat16", "min", False, 0)
@example(1024, "float32", "max", False, 0)
@example(limits.RANKS, "float16", "avg", True, 0)
@example(limits.RANKS, "int32", "avg", False, 0)
@example(31, "int8", "avg", False, 0)
@example(63, "uint8", "avg", False, 0)
@example(9, "uint8", "prod", False, 0)
@example(63, "float8_e4m3", "avg", True, 0)
@example(7, "float8_e4m3", "sum", False, 0)
@example(300, "float8_e5m2", "avg", True, 0)
@example(5, "float8_e5m2", "prod", False, 0)
@pytest.mark.long
def test_in_the_shortest_covered_buffer_every_fault_shows(
    ranks, dtype, reduce_op, scale_first, seed
):
    assume(not coverage.why_unchecked(ranks, dtype, reduce_op))
    pattern = data.Pattern(ranks, data.torch_dtype(dtype), reduce_op)
    length = coverage.elements_needed(ranks, dtype, reduce_op)
    order = torch.randperm(ranks, generator=torch.Generator().manual_seed(seed)).tolist()
    inputs = torch.stack([pattern.period([rank])[:length] for rank in order])
    expected = pattern.period(range(ranks))
    tolerance = coverage.tolerance(ranks, dtype, reduce_op)

    def wrong(terms):
        return data.count_wrong(reduced(terms, ranks, reduce_op, scale_first), expected, tolerance)

    assert wrong(inputs) == 0
    for victim in {order.index(0), order.index(ranks - 1), seed % ranks}:
        others = torch.cat([inputs[:victim], inputs[victim + 1 :]])
        nearest = (others.double() - inputs[victim].double()).abs().sum(1).argmin()
        assert wrong(others)
        assert wrong(torch.cat([others, others[nearest][None]]))
        if reduce_op not in ("min", "max"):  # where a term taken twice gives the right result
            assert wrong(torch.cat([inputs, inputs[victim][None]]))


@pytest.mark.parametrize("ranks", [2, 256, 257, 1024])
@pytest.mark.parametrize("dtype", ["bfloat16", "int32", "int8", "float8_e5m2"])
def test_data_that_is_only_moved_tells_every_rank_from_every_other(ranks, dtype):
    pattern = data.Pattern(ranks, data.torch_dtype(dtype), None)
    length = coverage.elements_needed(ranks, dtype, None)
    starts = (pattern.period([rank])[:length].view(torch.uint8) for rank in range(ranks))
    assert len({tuple(start.tolist()) for start in starts}) == ranks


@pytest.mark.parametrize("reduce_op", REDUCE_OPS)
def test_a_misplaced_result_shows(reduce_op):
    pattern = data.Pattern(128, torch.bfloat16, reduce_op)
    tolerance = coverage.tolerance(128, "bfloat16", reduce_op)
    moved = pattern.period(range(128), start=128)
    assert data.count_wrong(moved, pattern.period(range(128)), tolerance) > data.PERIOD / 2


def test_a_row_too_short_to_cover_all_ranks_says_so(run):
    result = run("gpus=8", "reduce_op=max", "sizes=[28,32]")
    short, enough = column(result.ok_rows(), "reason")
    assert "under 8 elements the check cannot cover all 8 ranks" in short and enough == ""
    assert short in result.out
