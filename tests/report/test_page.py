import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

from tests.support import made_up, save

NASTY = r"<img src=x onerror=document.title=1>$\frac{$_|*&%\input{x}"
PROBE = """<script>addEventListener("load", () => {
  const body = document.querySelector("#results table").tBodies[0];
  const sizes = () => [...body.rows].map(row => row.cells[1].textContent);
  const heading = document.querySelectorAll("#results th")[1];
  heading.click(); const up = sizes(); heading.click();
  document.body.textContent = JSON.stringify({
    up, down: sizes(), title: document.title,
    headings: [...document.querySelectorAll("details")].map(h => h.id || h.className),
    images: [...document.images].map(image => image.naturalWidth > 0),
    fetched: performance.getEntriesByType("resource").length,
  });
})</script>"""


@pytest.fixture
def report(call, tmp_path):
    rows = [
        made_up(size, size / 1e9, experiment=NASTY, strategy=name, hardware=NASTY)
        for name in (f"_{NASTY}", "ring")
        for size in (1 << 20, 512, 4096)
    ]
    rows.append(made_up(status="error", reason=NASTY, experiment=NASTY))
    assert call("report", save(tmp_path / "out", rows, command=NASTY, host=NASTY)).code == 1
    return tmp_path / "out"


def test_users_text_stays_text(report):
    page = (report / "report.html").read_text()
    assert "<img src=x" not in page and NASTY in unescape(page)
    markdown, latex = (
        (report / "tables" / f"results.{suffix}").read_text() for suffix in ("md", "tex")
    )
    assert (
        r"| \_&lt;img src=x onerror=document.title=1&gt;\$\\frac{\$\_\|\*&amp;%\\input{x} |"
        in markdown
    )
    assert (
        r"\$\textbackslash{}frac\{\$\_\textbar{}{*}\&\%\textbackslash{}input\{x\} & 1 MiB" in latex
    )
    assert r"\input" not in latex


def test_the_page_in_a_browser(report, tmp_path):
    browser = os.environ.get("BROWSER_FOR_TESTS") or next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not browser:
        pytest.skip("needs Chromium")
    alone = tmp_path / "alone.html"
    alone.write_text((report / "report.html").read_text() + PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --dump-dom"
    flags += " --disable-background-networking --disable-component-update --disable-sync"
    root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [
        browser,
        *flags.split(),
        *root,
        f"--user-data-dir={tmp_path}/profile",
        alone.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(unescape(re.search(r"<body>(\{.*\})", dom)[1]))
    assert (
        seen["up"] == seen["down"][::-1] == ["512 B", "512 B", "4 KiB", "4 KiB", "1 MiB", "1 MiB"]
    )
    assert seen["headings"] == [
        "all-findings",
        "figures",
        "pivots",
        "results",
        "unmeasured",
        "environment",
    ]
    assert (seen["images"], seen["fetched"], seen["title"]) == ([True] * 3, 0, f"busbench: {NASTY}")
