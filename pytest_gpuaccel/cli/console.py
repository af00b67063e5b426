"""Printing a page of text, in colour on a terminal."""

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
    return min(shutil.get_terminal_size().columns, 120)


def show(page: Page, stream: TextIO | None = None) -> None:
    coloured = (stream or sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    lines = (
        f"\x1b[{_SGR_CODES[style]}m{text}\x1b[0m" if coloured and style in _SGR_CODES else text
        for text, style in page.lines
    )
    say("\n".join(lines), stream)


def show_results(
    results: RunResults, requests: Collection[ReportRequest], stream: TextIO | None = None
) -> None:
    for position, (title, page) in enumerate(kinds.for_terminal(results, requests, width())):
        say("\n" * bool(position) + title, stream)
        show(page, stream)


def complain(error: GpuAccelError, stream: TextIO | None = None) -> None:
    say(f"gpuaccel: error: {printable(str(error))}", stream or sys.stderr)


def own_stderr() -> AbstractContextManager[TextIO]:
    """A copy, which outlasts whatever a script does to `sys.stderr`."""
    try:
        return open(os.dup(sys.stderr.fileno()), "w", encoding=sys.stderr.encoding)  # noqa: PTH123
    except (OSError, ValueError):  # it is no file
        return nullcontext(sys.stderr)


def say(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # as under `| head`, which must not change a gate's exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
