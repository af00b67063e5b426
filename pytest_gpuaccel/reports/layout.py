"""Lays out terminal text, so that it is safe to print and no wider than the screen."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pytest_gpuaccel.reports.wording import printable

Style = Literal["plain", "heading", "good", "warning", "bad", "faint"]


class Line(NamedTuple):
    """One line of output."""

    text: str
    style: Style = "plain"


def columns_of(text: str) -> int:
    """Return how many columns of a terminal the printable text takes."""
    if text.isascii():
        return len(text)
    import wcwidth  # only now, since its tables are slow to load

    return wcwidth.width(text)


def shorten(text: str, width: int) -> str:
    """Cut from the middle, because both ends of a name or a path tell the most."""
    if columns_of(text) <= width:
        return text
    for kept in range(min(width - 3, len(text)), 1, -1):
        cut = f"{text[: kept // 3]}...{text[kept // 3 - kept :]}"
        if columns_of(cut) <= width:
            return cut
    return "..."


class Page:
    """Collects lines. Where `whole` is set, a word too long for a line is kept and not cut."""

    def __init__(self, width: int, *, whole: bool) -> None:
        self.width = max(width, 60)
        self.whole = whole
        self.lines: list[Line] = []

    def gap(self) -> None:
        """Add an empty line, unless the page is empty or ends with one."""
        if self.lines and self.lines[-1].text:
            self.lines.append(Line(""))

    def write(self, text: str, style: Style = "plain", *, indent: int = 0, hang: int = 0) -> None:
        """Add wrapped text. Its later lines are indented by `hang` more than the first."""
        text = printable(text)
        if not self.whole:
            room = self.width - indent - hang
            text = " ".join(shorten(word, room) for word in text.split(" "))
        wrapped = textwrap.wrap(
            text,
            max(self.width - max(columns_of(text) - len(text), 0), 20),
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + hang),
            break_long_words=False,
            break_on_hyphens=False,
        )
        self.lines.extend(Line(line, style) for line in wrapped)

    def verbatim(self, text: str, style: Style = "plain") -> None:
        """Add text on one line, however long."""
        self.lines.append(Line(printable(text), style))

    def table(self, header: Sequence[str], rows: Sequence[tuple[Sequence[str], Style]]) -> None:
        """Add a table, whose first column is a name and whose others are figures."""
        styled: list[tuple[Sequence[str], Style]] = [(header, "heading"), *rows]
        widths = [max(len(cells[i]) for cells, _ in styled) + 2 for i in range(1, len(header))]
        names = [printable(cells[0]) for cells, _ in styled]
        room = min(self.width - sum(widths), max(*map(columns_of, names), 80 - sum(widths)))
        for name, (cells, style) in zip(names, styled, strict=True):
            shown = name if self.whole else shorten(name, room)
            figures = "".join(map(str.rjust, cells[1:], widths))
            self.lines.append(Line(shown + " " * (room - columns_of(shown)) + figures, style))

    def text(self) -> str:
        """Return the lines without their styles."""
        return "\n".join(line.text for line in self.lines)
