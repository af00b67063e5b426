"""Printing a page of text, in colour on a terminal."""

from __future__ import annotations

import os
import shutil
import sys

from pytest_gpuaccel.reports.layout import Page, Style

_SGR_CODES: dict[Style, int] = {"heading": 1, "faint": 2, "bad": 31, "good": 32, "warning": 33}


def width() -> int:
    return min(shutil.get_terminal_size().columns, 120)


def show(page: Page) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    say(
        "\n".join(
            f"\x1b[{_SGR_CODES[style]}m{text}\x1b[0m" if coloured and style in _SGR_CODES else text
            for text, style in page.lines
        )
    )


def say(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # as under `| head`, which must not change a gate's exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
