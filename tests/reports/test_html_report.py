"""The page in a real browser: Chromium or Chrome, found on PATH."""

import shutil

import pytest
from results_factory import AWKWARD_TEXT, awkward_results, fallback, results_of

from pytest_gpuaccel.reports import html_report
from pytest_gpuaccel.reports.wording import printable
from pytest_gpuaccel.results.gates import Gate

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def show(tmp_path):
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if path is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        page, problems = browser.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url.endswith("report.html") or problems.append(r.url))

        def open_report(results):
            (tmp_path / "report.html").write_text(html_report.render(results), encoding="utf-8")
            page.goto((tmp_path / "report.html").as_uri())
            return page

        yield open_report
        browser.close()
    assert problems == []


@pytest.fixture
def results():
    on_gpu = fallback("Ridge", 1)._replace(target="gpu", reason=None)
    results = results_of(
        {
            "test_b": [on_gpu, fallback("Quick", 2)._replace(count=10)],
            "test_c": [fallback("Slow", 8, "train.py:7")._replace(count=9)],
            "test_a": [on_gpu],
        }
    )
    results.tests["test_c"].gate = Gate()
    results.sources["train.py:7"] = "Slow().fit(X)"
    return results


def visible_tests(page):
    return page.locator("#test-table tbody tr:visible code").all_inner_texts()


def test_totals_chart_and_reasons(show, results):
    page = show(results)
    assert page.title() == "GPU coverage (predicted)"
    assert page.locator(".big").all_inner_texts() == ["9.5%", "9.5%", "16.6%", "-"]
    slow, quick = (bar.bounding_box()["width"] for bar in page.locator("#chart .cpu").all())
    assert slow == pytest.approx(4 * quick, rel=0.01)
    first = page.locator(".reason").first.inner_text()
    assert all(
        words in first
        for words in ("Slow: it is slow", "train.py:7", "Slow().fit(X)", "use another")
    )


def test_tests_sort_and_filter(show, results):
    page = show(results)
    assert visible_tests(page) == ["test_b", "test_a", "test_c"]
    for order in (["test_b", "test_c", "test_a"], ["test_a", "test_c", "test_b"]):
        page.locator("#test-table").get_by_role("button", name="CPU calls").click()
        assert visible_tests(page) == order
    page.fill("#filter", "QUICK")
    assert (visible_tests(page), page.inner_text("#shown")) == (["test_b"], "1 of 3")
    page.fill("#filter", "")
    for choice, expected in (("fell-back", ["test_c", "test_b"]), ("missed", ["test_b"])):
        page.select_option("#show", choice)
        assert visible_tests(page) == expected


def test_it_follows_the_color_scheme_and_fits_a_phone(show, results):
    page = show(results)
    for scheme, is_dark in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        red = page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        assert (red < 128) == is_dark
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_users_text_stays_text(show):
    elements = show(awkward_results("plain")).locator("*").count()
    for text in AWKWARD_TEXT:
        page = show(awkward_results(text))
        assert (page.title(), page.locator("*").count()) == ("GPU coverage (predicted)", elements)
        assert visible_tests(page) == [printable(f"a.py::test[{text}]")]
        assert page.inner_text(".source code") == printable(text)
