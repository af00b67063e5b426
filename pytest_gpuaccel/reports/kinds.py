"""Each kind of report by name, as the text of its file or as pages for the terminal."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from pytest_gpuaccel.reports import json_report, line_report, markdown, terminal, trace, wording
from pytest_gpuaccel.reports.layout import Page
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.settings import FULL_SUMMARY, LINES_ON_TERMINAL, ReportRequest


class Section(NamedTuple):
    title: str
    page: Page


def for_terminal(
    results: RunResults, requests: Collection[ReportRequest], width: int
) -> list[Section]:
    """The summary comes last, where its verdict is seen."""
    full = FULL_SUMMARY in requests
    summary = terminal.summary(results, width=width, full=full)
    sections = [Section(wording.title(results.origin), summary)]
    if LINES_ON_TERMINAL in requests:
        listing = line_report.page_of(results, width=width, whole=full)
        sections.insert(0, Section(line_report.title(results.origin), listing))
    return sections


def render(kind: str, results: RunResults) -> str:
    if kind == "json":
        return json_report.render(results)
    if kind == "md":
        return markdown.render(results)
    if kind == "trace":
        return trace.render(results)
    if kind == "lines":
        listing = line_report.page_of(results, whole=True)
        return f"{line_report.title(results.origin)}\n{listing.text()}\n"
    if kind == "html":
        from pytest_gpuaccel.reports import html_report  # loads Jinja2

        return html_report.render(results)
    page = terminal.summary(results, full=kind == "term-full")
    return f"{wording.title(results.origin)}\n{page.text()}\n"
