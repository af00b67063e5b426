from html.parser import HTMLParser

import pytest
from results_factory import AWKWARD_TEXT, awkward_results, fallback, results_of

from pytest_gpuaccel.reports import markdown
from pytest_gpuaccel.reports.wording import printable


class Rendered(HTMLParser):
    """The report as a CommonMark renderer with GitHub's tables shows it."""

    def __init__(self, results):
        super().__init__()
        self.tags, self.texts = [], []
        renderer = (
            pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
        )
        self.feed(renderer.render(markdown.render(results)))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("text", AWKWARD_TEXT)
def test_users_text_stays_text(text):
    page = Rendered(awkward_results(text))
    assert page.tags == Rendered(awkward_results("plain")).tags
    assert printable(f"a.py::test[{text}]") in page.texts
    assert printable(text) in page.texts


def test_the_costliest_fallback_is_the_first_row():
    texts = Rendered(results_of({"t": [fallback("Quick", 1), fallback("Slow", 2)]})).texts
    assert texts[0] == "GPU coverage (predicted)"
    assert texts.index("Slow") < texts.index("Quick")


def test_a_large_run_fits_in_a_pull_request_comment():
    long = "x" * 1000
    results = results_of(
        {f"{long}{i}": [fallback(f"{i}{long}", i, long, long)] for i in range(500)}
    )
    text = markdown.render(results)
    assert len(text) < 65_536
    assert "and 480 more" in text
