"""The tables that the terminal and a notebook share. One with no rows is not shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.reports.layout import Style, shorten
from pytest_gpuaccel.results import figures
from pytest_gpuaccel.results.names import Names
from pytest_gpuaccel.results.records import NO_USAGE, split_site
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.results.shapes import Shapes, spanning
from pytest_gpuaccel.results.shares import Share
from pytest_gpuaccel.results.summaries import by_method

_MAX_KERNEL_COLUMNS = 48


class Table(NamedTuple):
    """A table whose first column is a name, and whose others are figures."""

    noun: str
    header: Sequence[str]
    rows: Sequence[tuple[Sequence[str], Style]]


def methods(results: RunResults) -> Table:
    """Return each method's calls and time on each side."""
    rows: list[tuple[Sequence[str], Style]] = [
        ([method.name, *wording.method_figures(method)], "warning" if method.calls.cpu else "plain")
        for method in by_method(results.total)
    ]
    return Table("method", wording.METHOD_COLUMNS, rows)


def regions(results: RunResults) -> Table:
    """Return each region's hits, time and shares."""
    rows: list[tuple[Sequence[str], Style]] = [
        (
            [
                "  " * (len(row.path) - 1) + row.path[-1],
                "-" if row.hits is None else f"{row.hits:,}",
                "-" if row.seconds is None else wording.duration(row.seconds),
                *(f"{row.gpu_calls:,}", f"{row.cpu_calls:,}"),
                wording.percentage(Share(row.gpu_calls, row.cpu_calls)),
                wording.percentage(Share(row.gpu_seconds, row.cpu_seconds)),
            ],
            "warning" if row.cpu_calls else "plain",
        )
        for row in figures.regions(results.total)
    ]
    header = "Region", "Hits", "Time", "GPU calls", "CPU calls", "Of calls", "Of time"
    return Table("region", header, rows)


def transfers(results: RunResults) -> Table:
    """Return the bytes that each method moved, and its peak of GPU memory."""
    by_name = {name: row.transfers for name, row in figures.methods(results.total).items()}
    rows: list[tuple[Sequence[str], Style]] = [
        ([name, *(wording.size(each) if each else "-" for each in usage)], "plain")
        for name, usage in sorted(by_name.items(), key=lambda item: -sum(item[1][:2]))
        if usage != NO_USAGE
    ]
    return Table("method", ("Transfers", "To GPU", "From GPU", "Peak memory"), rows)


def inputs(results: RunResults) -> Table:
    """Return the shapes of the input that each line's calls had."""
    names = Names(results.total)
    sites: dict[tuple[tuple[str, int], str, str], tuple[int, Shapes | None]] = {}
    for record in results.total:
        if record.target in ("gpu", "cpu") and record.shapes:
            label = f"{names.of_call(record)} at {record.site}"
            key = split_site(record.site), label, record.target
            count, shapes = sites.get(key, (0, None))
            sites[key] = count + record.count, spanning(shapes, record.shapes)
    rows: list[tuple[Sequence[str], Style]] = [
        ([label, target.upper(), f"{count:,}", wording.shapes_phrase(shapes)], "plain")
        for (_, label, target), (count, shapes) in sorted(sites.items())
    ]
    return Table("line", ("Call", "On", "Calls", "Input"), rows)


def kernels(results: RunResults) -> Table:
    """Return each kernel's or copy's count and time."""
    rows: list[tuple[Sequence[str], Style]] = [
        (
            [
                shorten(name.partition("(")[0] or name, _MAX_KERNEL_COLUMNS),
                f"{row.count:,}",
                wording.fine_duration(row.seconds),
                wording.size(row.bytes) if row.bytes else "-",
            ],
            "plain",
        )
        for name, row in figures.kernels(results.detail.activities or {}).items()
    ]
    return Table("kernel", ("Kernel or copy", "Count", "Time", "Bytes"), rows)
