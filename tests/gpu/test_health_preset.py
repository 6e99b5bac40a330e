"""+experiment=health on the GPUs that this machine has."""

import json

import pytest

from tests.helpers.support import read_rows

pytestmark = pytest.mark.gpu


@pytest.mark.quick
def test_host_links_are_held_to_their_references(cli, tmp_path):
    import torch

    gpus = torch.cuda.device_count()
    result = cli("+experiment=health", f"gpus={gpus}", "device=cuda")
    (folder,) = (tmp_path / "outputs").iterdir()
    measured = {row["operation"] for row in read_rows(folder) if row["status"] == "ok"}
    assert measured >= {"host_to_device", "device_to_host", "all_reduce"}, result.out
    found = json.loads((folder / "check.json").read_text())
    assert found["checked"] >= 2 * gpus and not found["failed"], result.out
    assert result.code == (0 if found["verdict"] == "pass" else 1)


@pytest.mark.long
def test_a_node_that_lacks_a_gpu_is_refused(cli):
    import torch

    result = cli("+experiment=health", f"gpus={torch.cuda.device_count() + 1}", "device=cuda")
    assert result.code == 2 and "needs a GPU for each" in result.err
