"""The source leans on other packages' private parts and on test tools only where it says so."""

import re

from tests.helpers.support import ROOT


def files_that_mention(pattern):
    sources = sorted((ROOT / "runner").rglob("*.py"))
    return [str(path.relative_to(ROOT)) for path in sources if re.search(pattern, path.read_text())]


def test_one_module_holds_the_private_names_of_hydra_and_omegaconf():
    private = r"hydra\._internal|omegaconf\._|from (hydra|omegaconf)\S* import .*\b_\w"
    private += r"|\._(instances|get_node|apply_overrides_to_config)\b"
    assert files_that_mention(private) == ["runner/config/hydra_internals.py"]


def test_the_product_uses_no_mocks():
    assert files_that_mention(r"(from|import) unittest") == []
