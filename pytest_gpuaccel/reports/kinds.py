"""Each kind of report by name, as the text of its file."""

from __future__ import annotations

from pytest_gpuaccel.reports import json_report, markdown, terminal, wording
from pytest_gpuaccel.results.run import RunResults


def render(kind: str, results: RunResults) -> str:
    if kind == "json":
        return json_report.render(results)
    if kind == "md":
        return markdown.render(results)
    if kind == "html":
        from pytest_gpuaccel.reports import html_report  # loads Jinja2

        return html_report.render(results)
    page = terminal.summary(results, full=kind == "term-full")
    return f"{wording.title(results.origin)}\n{page.text()}\n"
