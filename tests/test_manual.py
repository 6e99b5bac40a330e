"""The manual's commands, with fewer samples. `sh` blocks run here; `bash` ones need a cluster."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda page: page.name)
def test_commands(page, tmp_path):
    for name in ("docs", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    variables = environment({"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    for line in "".join(blocks(page, "sh")).splitlines():
        line = re.sub(r"(-m runner [^ ]*=[^#]*)", r"\1 timing.warmup=0 timing.samples=2 ", line)
        done = subprocess.run(
            ["bash", "-c", line], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        allowed = (0, 1) if re.search("needs a GPU|exits 1", line) else (0,)
        assert done.returncode in allowed and "Traceback" not in done.stderr, (line, done.stderr)


def test_the_preset_and_the_python_example(run, tmp_path):
    (tmp_path / "mine.yaml").write_text(blocks(ROOT / "docs" / "experiments.md", "yaml")[0])
    assert len(run("+experiment=mine.yaml").ok_rows()) == 24
    source = blocks(ROOT / "docs" / "results.md", "python")[0]
    subprocess.run([sys.executable, "-c", source], cwd=tmp_path, env=environment(), check=True)
    assert (tmp_path / "ring.pdf").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((.+?)\)", page.read_text())
    ):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
