"""The terminal summary, and the message of a test that missed its threshold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.reports.layout import Page, Style
from pytest_gpuaccel.results.gates import Gate, Miss
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin, RunResults
from pytest_gpuaccel.results.summaries import FallbackSummary, by_method, by_reason
from pytest_gpuaccel.settings import METRICS

T = TypeVar("T")

# How many of each the short summary shows, so that it stays about a screen long.
_METHODS, _REASONS, _TESTS, _NOTES = 10, 4, 4, 2
_REASONS_IN_A_FAILURE = 10


def summary(results: RunResults, *, width: int = 80, full: bool = False) -> Page:
    page = Page(width, whole=full)
    total = results.total()
    style: Style = "warning" if results.origin.predicted else "good"
    page.write(wording.banner(results.origin, results.startup_seconds), style)
    _write_methods(page, total)
    _write_fallbacks(page, by_reason(total, results.gate.selection))
    if full:
        _write_tests(page, results)
    _write_missed_tests(page, results)
    page.gap()
    _write_notes(page, total)
    _write_unused_patterns(page, results)
    _write_total(page, results, total)
    return page


def failure_message(miss: Miss, gate: Gate, ledger: Ledger, origin: Origin) -> str:
    """The first line stands alone, because pytest's short summary shows no more."""
    page = Page(80, whole=True)
    fallbacks = [row for row in by_reason(ledger, gate.selection) if row.counted]
    for row in fallbacks[:_REASONS_IN_A_FAILURE]:
        _write_fallback(page, row, most_sites=3)
    if len(fallbacks) > _REASONS_IN_A_FAILURE:
        page.write(f"... and {len(fallbacks) - _REASONS_IN_A_FAILURE} more reasons", indent=2)
    own_time = sum(r.seconds for r in gate.counted(ledger) if r.target == "container")
    if gate.metric == "time" and own_time:
        page.write(
            f"Pipelines and searches took {wording.duration(own_time)} of their own.", indent=2
        )
    if miss.cause == "no-calls":
        page.write(
            "Call an estimator in the test or its fixtures; import time does not count.", indent=2
        )
    _write_notes(page, ledger, indent=2)
    headline = f"{wording.title(origin)}: {wording.miss_phrase(miss, gate)}"
    return f"{wording.printable(headline)}\n{page.text()}".rstrip()


def _first(page: Page, rows: Sequence[T], limit: int) -> Sequence[T]:
    return rows if page.whole else rows[:limit]


def _write_rest(page: Page, rows: Sequence[object], limit: int, noun: str) -> None:
    if hidden := len(rows) - len(_first(page, rows, limit)):
        more = wording.plural(hidden, f"more {noun}")
        page.write(f"... and {more}: see --gpu-report=term-full", "faint", indent=2)


def _write_methods(page: Page, total: Ledger) -> None:
    methods = by_method(total)
    if not methods:
        return
    rows: list[tuple[Sequence[str], Style]] = []
    for method in _first(page, methods, _METHODS):
        cells = [method.name]
        for calls, seconds in zip(method.calls, method.seconds, strict=True):
            cells += [f"{calls:,.0f}", wording.duration(seconds)] if calls else ["-", "-"]
        rows.append((cells, "warning" if method.calls.cpu else "plain"))
    page.gap()
    page.table(["Method", "GPU calls", "GPU time", "CPU calls", "CPU time"], rows)
    _write_rest(page, methods, _METHODS, "method")


def _write_fallbacks(page: Page, fallbacks: Sequence[FallbackSummary]) -> None:
    if not fallbacks:
        return
    page.gap()
    page.write("Fallbacks, the most CPU time first", "heading")
    for row in _first(page, fallbacks, _REASONS):
        _write_fallback(page, row, most_sites=len(row.sites) if page.whole else 1)
    _write_rest(page, fallbacks, _REASONS, "reason")


def _write_fallback(page: Page, row: FallbackSummary, most_sites: int) -> None:
    tag = row.reason.code if row.counted else f"{row.reason.code}, not counted"
    style: Style = "warning" if row.counted else "plain"
    page.write(f"{row.estimator}: {row.reason.message} [{tag}]", style, indent=2, hang=2)
    sites = ", ".join(row.sites[:most_sites])
    if len(row.sites) > most_sites:
        sites += f" (+{len(row.sites) - most_sites} more)"
    calls = f"{wording.plural(row.count, 'call')} ({', '.join(row.methods)})"
    page.write(f"{calls}, {wording.duration(row.seconds)}, at {sites}", indent=4, hang=2)
    if row.counted:
        page.write(f"hint: {row.reason.hint}", "faint", indent=4, hang=6)


def _write_tests(page: Page, results: RunResults) -> None:
    rows: list[tuple[Sequence[str], Style]] = []
    for test in results.tests.values():
        calls = test.gate.share(test.ledger, "calls")
        if calls.total:
            share = wording.percentage(test.gate.share(test.ledger))
            cells = [test.nodeid, f"{calls.gpu:,.0f}", f"{calls.cpu:,.0f}", share]
            rows.append((cells, "bad" if test.miss else "plain"))
    if rows:
        page.gap()
        page.table(["Test", "GPU calls", "CPU calls", "Share"], rows)


def _write_missed_tests(page: Page, results: RunResults) -> None:
    missed = [(test, test.miss) for test in results.tests.values() if test.miss]
    if not missed:
        return
    missed.sort(key=lambda pair: (pair[0].xfailed, pair[1].share.pct or 0, pair[0].nodeid))
    page.gap()
    heading = f"{wording.plural(len(missed), 'test')} under threshold"
    page.write(heading + (" (report only)" if results.report_only else ""), "heading")
    for test, miss in _first(page, missed, _TESTS):
        expected = " (xfail)" if test.xfailed else ""
        line = f"{test.nodeid}{expected}: {wording.miss_phrase(miss, test.gate)}"
        page.write(line, "plain" if test.xfailed else "bad", indent=2, hang=2)
    _write_rest(page, missed, _TESTS, "test")


def _write_notes(page: Page, ledger: Ledger, indent: int = 0) -> None:
    raised = [record for record in ledger if record.target == "raised"]
    for record in _first(page, raised, _NOTES):
        calls = wording.plural(record.count, "call")
        line = f"Not counted: {record.name} raised {record.error} ({calls}) at {record.site}"
        page.write(line, "faint", indent=indent, hang=2)
    _write_rest(page, raised, _NOTES, "line")
    for explanation in _first(page, ledger.lost, _NOTES):
        page.write(f"Records lost: {explanation}", "bad", indent=indent, hang=2)
    _write_rest(page, ledger.lost, _NOTES, "lost source")


def _write_unused_patterns(page: Page, results: RunResults) -> None:
    unused = results.unused_patterns()
    for kind, patterns in (("allow", unused.allow), ("only", unused.only)):
        if patterns:
            page.write(f"Unused {kind} patterns: {', '.join(patterns)}", "warning", hang=2)


def _write_total(page: Page, results: RunResults, total: Ledger) -> None:
    gate = results.gate
    label = "Predicted on GPU" if results.origin.predicted else "Total on GPU"
    if gate.counted(total):
        shares = ", ".join(wording.share_phrase(gate.share(total, m), m) for m in METRICS)
    else:
        shares = "no estimator call was counted"
    page.write(f"{label}: {shares}", "heading", hang=2)
    if miss := results.miss():
        verdict = "MISSED (report only)" if results.report_only else "FAILED"
        page.write(f"{verdict}: whole run: {wording.miss_phrase(miss, gate)}", "bad", hang=2)
    elif gate.min_pct is not None:
        page.write(f"Passed: the whole run needs {gate.min_pct:.15g}% of {gate.metric}", "good")
