"""The text of `explain()`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pytest_gpuaccel.reports.layout import Page, Style
from pytest_gpuaccel.results.placements import Placement
from pytest_gpuaccel.results.records import Reason

HEADING = "Where calls would run (predicted: nothing ran)"
_VERDICTS = {"gpu": "GPU", "cpu": "CPU", "either": "GPU or CPU, by what an earlier step gives"}


class Row(NamedTuple):
    """The calls of one estimator that have the same verdict."""

    calls: str
    verdict: str
    reason: Reason | None
    style: Style


def rows(placements: Iterable[Placement]) -> list[Row]:
    """Return the rows, in which an estimator's methods are grouped by their verdict."""
    groups: dict[Placement, list[str]] = {}
    for placement in placements:
        groups.setdefault(placement._replace(method=""), []).append(placement.method)
    return [
        Row(
            f"{f'{each.step}: ' if each.step else ''}{each.estimator} ({', '.join(methods)})",
            _VERDICTS[each.target],
            each.reason,
            "warning" if each.reason else "good",
        )
        for each, methods in groups.items()
    ]


def describe(placements: Iterable[Placement]) -> Page:
    """Return the page that `explain()` prints."""
    page = Page(80, whole=True)
    page.write(HEADING, "heading")
    for row in rows(placements):
        page.write(f"{row.calls}: {row.verdict}", row.style, indent=2, hang=4)
        if row.reason:
            page.write(f"{row.reason.message} [{row.reason.code}]", indent=4, hang=2)
            page.write(f"hint: {row.reason.hint}", "faint", indent=4, hang=6)
    return page
