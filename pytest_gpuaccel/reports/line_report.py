"""Renders the line profile, as a listing of each function that ran."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.reports.layout import Page, Style, columns_of
from pytest_gpuaccel.results import figures
from pytest_gpuaccel.results.detail import MODULE_LEVEL
from pytest_gpuaccel.results.figures import LineFigures
from pytest_gpuaccel.results.run import Origin, RunResults
from pytest_gpuaccel.results.shares import Share, share_of

COLUMNS = ("Line", "Hits", "Time", "GPU/CPU", "GPU %")
LEGEND = (
    "GPU/CPU counts a line's estimator calls, and GPU % is the GPU's share of their time. "
    "* marks the slowest lines, by their own time."
)


class Row(NamedTuple):
    """One source line, and its figures under `COLUMNS`."""

    cells: Sequence[str]
    source: str
    slow: bool = False
    style: Style = "plain"


class Listing(NamedTuple):
    """The rows of one function."""

    heading: str
    rows: list[Row]
    # Whether it has a call or a slow line.
    matters: bool


def title(origin: Origin) -> str:
    """Return the heading, which says whether the figures are predicted."""
    return "Line profile (predicted)" if origin.predicted else "Line profile"


def listings(results: RunResults) -> list[Listing]:
    """Return a listing for each function that ran or made a call."""
    functions: dict[tuple[str, str], list[LineFigures]] = {}
    for line in figures.lines(results):
        if line.hits or line.gpu_calls or line.cpu_calls:
            functions.setdefault((line.file, line.function), []).append(line)
    return [
        Listing(
            file if function == MODULE_LEVEL else f"{file}, in {function}",
            list(_rows(lines)),
            any(line.slow or line.gpu_calls or line.cpu_calls for line in lines),
        )
        for (file, function), lines in functions.items()
    ]


def total(results: RunResults) -> str:
    """Return the sentence that sums up the lines and the calls."""
    seconds = share_of(results.total, "time")
    calls = "no estimator call was counted"
    if seconds.total:
        where = "would move to" if results.origin.predicted else "on"
        calls = f"{wording.duration(seconds.total)} in estimator calls, "
        calls += f"{wording.percentage(seconds)} of it {where} the GPU"
    if results.detail.lines is None:
        return f"Total: {calls}. No line profile was taken, so these are only the lines of calls."
    ran = [tally for tally in results.detail.lines.values() if tally.hits]
    in_lines = wording.duration(sum(tally.own_seconds for tally in ran))
    return f"Total: {in_lines} in {wording.plural(len(ran), 'line')}; {calls}."


def page_of(results: RunResults, *, width: int = 80, whole: bool) -> Page:
    """Return the listings as a page: all if `whole`, or else those with a call or a slow line."""
    page = Page(width, whole=whole)
    found = listings(results)
    shown = [listing for listing in found if whole or listing.matters]
    cells = [COLUMNS, *(row.cells for listing in shown for row in listing.rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if shown:
        _write_row(page, Row(COLUMNS, "Source", style="heading"), widths)
    for listing in shown:
        page.write(listing.heading, "heading")
        for row in listing.rows:
            _write_row(page, row, widths)
    if hidden := len(found) - len(shown):
        more = wording.plural(hidden, "more function")
        page.write(f"... and {more} with no call: see --gpu-report=lines:PATH", "faint", indent=2)
    page.gap()
    if shown:
        page.write(LEGEND, "faint")
    page.write(total(results), "heading", hang=2)
    return page


def render(results: RunResults) -> str:
    """Return the whole profile as the text of a file."""
    return f"{title(results.origin)}\n{page_of(results, whole=True).text()}\n"


def _rows(lines: Sequence[LineFigures]) -> Iterator[Row]:
    # Together, so that they keep their indentation among themselves.
    source = textwrap.dedent("\n".join(line.source.expandtabs(4) for line in lines))
    texts = iter(source.split("\n"))
    for line in lines:
        cells = [
            str(line.line or "?"),
            "-" if line.hits is None else f"{line.hits:,}",
            wording.duration(line.seconds),
            f"{line.gpu_calls:,}/{line.cpu_calls:,}" if line.gpu_calls or line.cpu_calls else "-",
            wording.percentage(Share(line.gpu_seconds, line.cpu_seconds)),
        ]
        style: Style = "warning" if line.cpu_calls else "good" if line.gpu_calls else "plain"
        yield Row(cells, next(texts), line.slow, style)
        for offset in range(1, line.source.count("\n") + 1):
            yield Row([str(line.line + offset), "", "", "", ""], next(texts), style=style)


def _write_row(page: Page, row: Row, widths: Sequence[int]) -> None:
    figures = "  ".join(map(str.rjust, row.cells, widths))
    text = f"  {figures} {'*' if row.slow else ' '} {wording.printable(row.source)}".rstrip()
    if not page.whole and columns_of(text) > page.width:
        while columns_of(text) > page.width - 3:
            text = text[: min(len(text), page.width) - 1]
        text += "..."
    page.verbatim(text, row.style)
