"""The terminal summary, and the message of a test that missed its threshold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from pytest_gpuaccel.reports import tables, verdicts, wording
from pytest_gpuaccel.reports.layout import Page, Style
from pytest_gpuaccel.results.gates import Gate, Miss
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin, RunResults
from pytest_gpuaccel.results.summaries import FallbackSummary, by_reason

T = TypeVar("T")

# How many of each the short summary shows, so that it stays about a screen long.
_ROWS, _REASONS, _TESTS = 10, 4, 4
_ITEMS, _ITEMS_OF_A_FAILURE = 3, 8
_REASONS_IN_A_FAILURE = 10


def summary(results: RunResults, *, width: int = 80, full: bool = False) -> Page:
    """Return the summary: about a screen long, or with `full`, everything."""
    page = Page(width, whole=full)
    total = results.total
    style: Style = "warning" if results.origin.predicted else "good"
    page.write(wording.banner(results), style)
    _write_table(page, tables.methods(results))
    _write_fallbacks(page, by_reason(total, results.gate.selection))
    _write_table(page, tables.regions(results))
    _write_table(page, tables.kernels(results))
    if full:
        _write_table(page, tables.inputs(results))
        _write_table(page, tables.transfers(results))
        _write_tests(page, results)
    _write_missed_tests(page, results)
    page.gap()
    for notice in verdicts.notices(results):
        _write_notice(page, notice)
    page.write(wording.wall_phrase(total), hang=2)
    page.write(wording.total_phrase(results), "heading", hang=2)
    if verdict := verdicts.run_verdict(results):
        _write_notice(page, verdict)
    return page


def render(results: RunResults, *, full: bool = False) -> str:
    """Return the summary as the text of a file."""
    return f"{wording.title(results.origin)}\n{summary(results, full=full).text()}\n"


def render_full(results: RunResults) -> str:
    """Return the same with nothing left out."""
    return render(results, full=True)


def failure_message(miss: Miss, gate: Gate, ledger: Ledger, origin: Origin) -> str:
    """Return a test's message. The first line stands alone, for pytest's short summary."""
    page = Page(80, whole=True)
    fallbacks = [row for row in by_reason(ledger, gate.selection) if row.counted]
    for row in fallbacks[:_REASONS_IN_A_FAILURE]:
        _write_fallback(page, row, max_sites=3)
    if len(fallbacks) > _REASONS_IN_A_FAILURE:
        page.write(f"... and {len(fallbacks) - _REASONS_IN_A_FAILURE} more reasons", indent=2)
    own_time = sum(r.seconds for r in gate.counted(ledger) if r.target == "container")
    if gate.metric == "time" and own_time:
        page.write(
            f"Pipelines and searches took {wording.duration(own_time)} of their own.", indent=2
        )
    if gate.metric == "wall":
        page.write(wording.wall_phrase(ledger), indent=2, hang=2)
    if miss.cause == "no-calls":
        page.write("Call an estimator in the test or its fixtures, not at import time.", indent=2)
    for notice in verdicts.ledger_notices(ledger):
        _write_notice(page, notice, indent=2)
    headline = f"{wording.title(origin)}: {wording.miss_phrase(miss, gate)}"
    return f"{wording.printable(headline)}\n{page.text()}".rstrip()


def _first(page: Page, rows: Sequence[T], limit: int) -> Sequence[T]:
    return rows if page.whole else rows[:limit]


def _write_rest(page: Page, rows: Sequence[object], limit: int, noun: str) -> None:
    if hidden := len(rows) - len(_first(page, rows, limit)):
        more = wording.plural(hidden, f"more {noun}")
        page.write(f"... and {more}: see --gpu-report=term-full", "faint", indent=2)


def _write_table(page: Page, table: tables.Table) -> None:
    if table.rows:
        page.gap()
        page.table(table.header, _first(page, table.rows, _ROWS))
        _write_rest(page, table.rows, _ROWS, table.noun)


def _write_fallbacks(page: Page, fallbacks: Sequence[FallbackSummary]) -> None:
    if not fallbacks:
        return
    page.gap()
    page.write(wording.FALLBACKS_HEADING, "heading")
    for row in _first(page, fallbacks, _REASONS):
        _write_fallback(page, row, max_sites=len(row.sites) if page.whole else 1)
    _write_rest(page, fallbacks, _REASONS, "reason")


def _write_fallback(page: Page, row: FallbackSummary, max_sites: int) -> None:
    tag = wording.reason_tag(row)
    style: Style = "warning" if row.counted else "plain"
    page.write(f"{row.estimator}: {row.reason.message} [{tag}]", style, indent=2, hang=2)
    sites = ", ".join(row.sites[:max_sites])
    if len(row.sites) > max_sites:
        sites += f" (+{len(row.sites) - max_sites} more)"
    calls = f"{wording.plural(row.count, 'call')} ({', '.join(row.methods)})"
    page.write(
        f"{calls}{wording.steps_phrase(row)}, {wording.duration(row.seconds)}, at {sites}",
        indent=4,
        hang=2,
    )
    if row.counted:
        page.write(f"hint: {wording.hint(row)}", "faint", indent=4, hang=6)
    for line in row.reason.traceback.splitlines() if page.whole else ():
        page.verbatim(f"    {line}", "faint")


def _write_tests(page: Page, results: RunResults) -> None:
    rows: list[tuple[Sequence[str], Style]] = []
    for _, test in sorted(results.tests.items()):
        calls = test.gate.share(test.ledger, "calls")
        if calls.total:
            share = wording.percentage(test.gate.share(test.ledger))
            cells = [test.nodeid, f"{calls.gpu:,.0f}", f"{calls.cpu:,.0f}", share]
            rows.append((cells, "bad" if test.miss else "plain"))
    if rows:
        page.gap()
        page.table(["Test", "GPU calls", "CPU calls", "Share"], rows)


def _write_missed_tests(page: Page, results: RunResults) -> None:
    missed = results.missed_tests()
    if not missed:
        return
    page.gap()
    page.write(wording.missed_heading(results), "heading")
    for test, miss in _first(page, missed, _TESTS):
        line = f"{test.nodeid}{' (xfail)' * test.xfailed}: {wording.miss_phrase(miss, test.gate)}"
        page.write(line, "plain" if test.xfailed else "bad", indent=2, hang=2)
    _write_rest(page, missed, _TESTS, "test")


def _write_notice(page: Page, notice: verdicts.Notice, indent: int = 0) -> None:
    if notice.is_minor and not page.whole:
        page.write(f"{notice.text}: see --gpu-report=term-full", notice.style)
        return
    page.write(notice.text + ":" * bool(notice.items), notice.style, indent=indent, hang=2)
    limit = _ITEMS_OF_A_FAILURE if notice.style == "bad" else _ITEMS
    for item in _first(page, notice.items, limit):
        page.write(item, indent=indent + 2, hang=2)
    _write_rest(page, notice.items, limit, "line")
