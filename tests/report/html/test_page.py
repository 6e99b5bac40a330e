import os
import shutil
from html import unescape
from itertools import combinations

import pytest

from tests.helpers.pages import NASTY, without_figures
from tests.helpers.support import made_up, save

ROWS = [
    made_up(size, 1e-5 * slower + size / 1e9, experiment=NASTY, strategy=name, hardware=NASTY)
    for slower, name in enumerate((f"_{NASTY}</script><b>", "ring"), 1)
    for size in (1 << 20, 512, 4096)
] + [made_up(status="error", reason=NASTY, experiment=NASTY)]
PHONE, DESKTOP = 360, 1200


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("BROWSER_FOR_TESTS") or next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not path:
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a copy of a page offline, apart from its folder. It must fetch nothing, nor fail."""
    context, problems = browser.new_context(offline=True), []
    context.on("request", lambda r: r.url.startswith("data:") or problems.append(r.url))

    def open_page(path, width):
        alone = shutil.copy(path, tmp_path / "alone.html")
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.set_viewport_size({"width": width, "height": 740})
        page.goto(alone.as_uri())
        problems.remove(alone.as_uri())
        return page

    yield open_page
    context.close()
    assert not problems


def top(page, selector):
    return page.locator(selector).first.bounding_box()["y"]


def fits(page):
    """Whether, with everything unfolded, only tables scroll sideways."""
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_users_text_stays_text(tmp_path):
    report = without_figures(tmp_path, ROWS, command=NASTY, host=NASTY)
    page = (report / "report.html").read_text()
    assert "<img src=x" not in page and NASTY in unescape(page)
    for name in ("results", "time_all_reduce"):
        markdown, latex = ((report / "tables" / f"{name}.{s}").read_text() for s in ("md", "tex"))
        assert (
            r"| \_&lt;img src=x onerror=document.title=1&gt;\$\\frac{\$\_\|\*&amp;%\\inp"
            in markdown
        )
        assert r"\$\textbackslash{}frac\{\$\_" in latex and r"\input" not in latex


@pytest.mark.long
@pytest.mark.figure_files
def test_the_page_leads_with_the_verdict_and_fits_a_phone(call, opened, tmp_path):
    assert call("report", save(tmp_path / "out", ROWS, command=NASTY, host=NASTY)).code == 1
    page = opened(tmp_path / "out" / "report.html", PHONE)
    page.wait_for_selector("#plot .point")
    assert page.title() == f"busbench: {NASTY}"
    assert page.inner_text("#verdict").startswith("1 failure.") and top(page, "#verdict") < 400
    assert NASTY in page.locator("#findings li").first.inner_text()
    places = [top(page, each) for each in ("#verdict", "#findings", "figure", "#plot", "details")]
    assert places == sorted(places)
    assert page.locator("img:visible").count() == 1 and not page.is_visible("#results table")
    assert page.locator("#plot .nsewdrag").bounding_box()["width"] > 0.7 * PHONE
    assert fits(page)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    page.set_viewport_size({"width": DESKTOP, "height": 740})
    page.wait_for_function("document.querySelector('.nsewdrag').getBBox().width > 800")
    sizes, orders = page.locator("#results tbody td:nth-child(2)"), []
    for _ in range(2):
        page.click("#results th:nth-child(2)")
        orders.append(sizes.all_inner_texts())
    assert orders[0] == orders[1][::-1] == ["512 B", "512 B", "4 KiB", "4 KiB", "1 MiB", "1 MiB"]


@pytest.mark.long
def test_curves_can_be_explored_on_a_phone(opened, tmp_path):
    rows = ROWS + [made_up(size, 1e-3, operation="broadcast") for size in (1, 2, 3, 4)]
    page = opened(without_figures(tmp_path / "out", rows) / "report.html", PHONE)
    points = page.locator("#plot .scatterlayer .point")
    page.wait_for_selector("#plot .point")
    assert fits(page) and "bandwidth" in page.text_content("#plot .ytitle") and points.count() == 6
    assert page.locator(".legendtext").first.text_content().startswith("_<img src=x")
    points.nth(4).hover(force=True)
    assert page.text_content("#plot .hovertext") == "ring4 KiB: 24.1 µs, 0.297 GB/s"
    page.locator(".legendtoggle").first.click()
    page.wait_for_function("document.querySelectorAll('.scatterlayer .point').length == 3")
    page.check("input[value=time]")
    page.wait_for_selector("#plot .ytitle:has-text('Time per call')")
    drawn = page.evaluate(
        "plot.data.filter(t => t.name && t.visible != 'legendonly').map(t => t.y)"
    )
    assert drawn == [pytest.approx([2e-5 + size / 1e9 for size in (512, 4096, 1 << 20)], 1e-4)]
    page.select_option("#choice select", label="broadcast")
    page.wait_for_function("document.querySelectorAll('.scatterlayer .point').length == 4")


@pytest.mark.long
def test_the_other_pages_fit_a_phone(call, opened, tmp_path):
    pairs = map(" ".join, combinations([f"a-long-host-name-{n}" for n in range(4)], 2))
    save(tmp_path / "pairs", [made_up(1 << 30, hosts=2, host_names=pair) for pair in pairs])
    assert "`check` says whether the rates are right" in call("diagnose", "pairs").out
    call("compare", "pairs", "pairs", "--out", "pairs")
    for name in ("diagnosis", "comparison"):
        page = opened(tmp_path / "pairs" / f"{name}.html", PHONE)
        assert page.inner_text("#verdict").startswith("No ") and top(page, "#verdict") < 400
        assert page.locator("img:visible").count() == 1 and fits(page)
