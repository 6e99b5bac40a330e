"""The kernel on a job's tensors, without a GPU: compiled, and run in Triton's interpreter."""

import pytest

from tests.helpers import backend_jobs as jobs
from tests.helpers import ranks
from tests.helpers.ranks import returned

pytest.importorskip("triton")


@pytest.mark.long
def test_schedules_run_on_any_tensors_in_the_interpreter():
    cases = [
        ("all_reduce", "naive", "float32", 33),
        ("all_reduce", "fused", "float16", 6201),
        ("reduce_scatter", "ring", "float64", 100),
        ("all_gather", "fused", "uint8", 1099),
    ]
    with ranks.launcher() as launch:
        outcomes = launch(jobs.interpreted, 3, cases, variables={"TRITON_INTERPRET": "1"})
    assert returned(outcomes) == [([], {"LL", "Simple"})] * 3
