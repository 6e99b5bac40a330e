"""What a cluster's acceptance needs of a real GPU."""

import json

import pytest

from tests.helpers import pods
from tests.helpers.support import BRIEFLY, measure_here

pytestmark = pytest.mark.gpu


@pytest.mark.quick
def test_a_row_has_its_gpus_temperature_and_link_errors():
    (row,) = measure_here(*BRIEFLY, "operation=host_to_device", "gpus=1", "sizes=1MiB")
    assert 5 < row["temperature_c"] < 110
    assert row["link_errors"] is not None


def test_groups_run_side_by_side(run):
    rows = run("gpus=4", "group=block", "group_size=2", "strategy=ring,library", "sizes=1MiB")
    assert [row["ranks"] for row in rows.ok_rows()] == ["2"] * 4


@pytest.mark.long
def test_the_cluster_preset_holds_host_copies_to_a_reference(run):
    result = run("+experiment=cluster", "sizes=64MiB")
    found = json.loads((result.folder / "check.json").read_text())
    assert found["checked"] >= 2 and not found["failed"], result.out


@pytest.mark.long
def test_the_cluster_preset_under_a_launcher(tmp_path):
    """Tasks and rows of GPUs travel through the launcher's store."""
    with pods.started(tmp_path, "+experiment=cluster", "sizes=1MiB", gpu=True) as job:
        first, _ = job.results()
    rows = [row for row in first.rows if row["group"] != "node_pairs"]
    assert {(row["status"], row["wrong"]) for row in rows} == {("ok", "0")}, first.out + first.err
    assert {row["backend"] for row in rows} == {"cuda", "nccl"}
