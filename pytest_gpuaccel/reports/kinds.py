"""Renders each kind of report, and writes those that go to files."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import (
    files,
    line_report,
    speedup,
    terminal,
    wording,
)
from pytest_gpuaccel.reports.layout import Page
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.settings import (
    FULL_SUMMARY,
    LINES_ON_TERMINAL,
    REPORT_KINDS,
    SPEEDUP_ON_TERMINAL,
    ReportRequest,
)


class Section(NamedTuple):
    """A part of the terminal output, under its title."""

    title: str
    page: Page


def for_terminal(
    results: RunResults, requests: Collection[ReportRequest], width: int
) -> list[Section]:
    """Return the sections to print. The summary comes last, where its verdict is seen."""
    full = FULL_SUMMARY in requests
    summary = terminal.summary(results, width=width, full=full)
    sections = [Section(wording.title(results.origin), summary)]
    if SPEEDUP_ON_TERMINAL in requests:
        sections.insert(0, Section(speedup.TITLE, speedup.page_of(results, width, whole=full)))
    if LINES_ON_TERMINAL in requests:
        listing = line_report.page_of(results, width=width, whole=full)
        sections.insert(0, Section(line_report.title(results.origin), listing))
    return sections


def render(kind: str, results: RunResults) -> str:
    """Return the text of a report's file."""
    return pkgutil.resolve_name(f"{__package__}.{REPORT_KINDS[kind].renderer}")(results)


def write_files(
    results: RunResults,
    requests: Iterable[ReportRequest],
    on_error: Callable[[GpuAccelError], None] | None = None,
) -> Iterator[Path]:
    """Write each report that goes to a file, and yield its path.

    With `on_error`, a file that cannot be written does not stop the others.
    """
    for kind, path in requests:
        if path is None:
            continue
        try:
            files.write_atomically(path, render(kind, results))
        except GpuAccelError as error:
            if on_error is None:
                raise
            on_error(error)
        else:
            yield path
