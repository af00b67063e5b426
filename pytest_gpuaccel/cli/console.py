"""Prints the command's output, in colour on a terminal."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import TextIO

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import kinds
from pytest_gpuaccel.reports.layout import Page, Style
from pytest_gpuaccel.reports.wording import printable
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.settings import ReportRequest

# As in pytest, where 1 is a missed gate.
INTERRUPTED, USAGE_ERROR = 2, 4
_SGR_CODES: dict[Style, int] = {"heading": 1, "faint": 2, "bad": 31, "good": 32, "warning": 33}


def width() -> int:
    """Return the number of columns to fill."""
    return min(shutil.get_terminal_size().columns, 120)


def show(page: Page, stream: TextIO | None = None) -> None:
    """Print a page, in colour unless the stream is no terminal or `NO_COLOR` is set."""
    colored = (stream or sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    lines = (
        f"\x1b[{_SGR_CODES[style]}m{text}\x1b[0m" if colored and style in _SGR_CODES else text
        for text, style in page.lines
    )
    print_text("\n".join(lines), stream)


def show_results(
    results: RunResults, requests: Collection[ReportRequest], stream: TextIO | None = None
) -> None:
    """Print the summary, and any other report that is requested for the terminal."""
    for position, (title, page) in enumerate(kinds.for_terminal(results, requests, width())):
        print_text("\n" * bool(position) + title, stream)
        show(page, stream)


def print_error(error: GpuAccelError, stream: TextIO | None = None) -> None:
    """Print the error on one line, by default to stderr."""
    print_text(f"gpuaccel: error: {printable(str(error))}", stream or sys.stderr)


def own_stderr() -> AbstractContextManager[TextIO]:
    """Open a copy of stderr, which outlasts whatever a script does to `sys.stderr`."""
    try:
        return open(os.dup(sys.stderr.fileno()), "w", encoding=sys.stderr.encoding)  # noqa: PTH123
    except (OSError, ValueError):  # it is no file
        return nullcontext(sys.stderr)


def print_text(text: str, stream: TextIO | None = None) -> None:
    """Print text, with escapes for what the stream cannot encode."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # as under `| head`, which must not change a gate's exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
