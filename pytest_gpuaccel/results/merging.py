"""Combines the results of shards. Neither their order nor their grouping changes the outcome."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.results import serialization
from pytest_gpuaccel.results.baseline import Comparison
from pytest_gpuaccel.results.detail import Detail
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin, RunResults, TestResult
from pytest_gpuaccel.results.shares import share_of
from pytest_gpuaccel.results.wall import Wall

T = TypeVar("T")


def merge(a: RunResults, b: RunResults) -> RunResults:
    """Return both together. What both hold counts once, as its worse copy, so no overlap helps."""
    detail = Detail()
    for each in (a, b):
        detail.merge_from(each.detail)
    return RunResults(
        origin=_merge_origins(a.origin, b.origin),
        gate=_merge_gates(a.gate, b.gate),
        report_only=a.report_only and b.report_only,
        tests=_union(a.tests, b.tests, _test_severity),
        shared=a.shared | worse_copies(a.shared, b.shared),
        startup_seconds=max(a.startup_seconds, b.startup_seconds),
        sources=_union(a.sources, b.sources, str),
        incomplete=_both(a.incomplete, b.incomplete),
        baseline=_merge_baselines(a.baseline, b.baseline),
        compile_seconds=max(a.compile_seconds, b.compile_seconds),
        detail=detail,
        import_seconds=max(filter(None, (a.import_seconds, b.import_seconds)), default=None),
    )


def worse_copies(known: dict[str, Ledger], more: dict[str, Ledger]) -> dict[str, Ledger]:
    """Return `more`, except where `known` has a worse copy: workers' fixtures can differ."""
    return _union({key: known[key] for key in more if key in known}, more, _ledger_severity)


def after_attempt(earlier: TestResult, rerun: TestResult) -> TestResult:
    """Give a rerun the fallbacks and the miss of the attempt before, which a cache can hide."""
    fixtures = earlier.fixtures | worse_copies(earlier.fixtures, rerun.fixtures)
    merged = replace(rerun, own=with_fallbacks_of(earlier.own, rerun.own), fixtures=fixtures)
    if earlier.miss and not replace(merged, judged=True).miss:
        own = with_fallbacks_of(rerun.own, earlier.own)
        return replace(rerun, own=own, fixtures=earlier.fixtures)
    return merged


def with_fallbacks_of(other: Ledger, ledger: Ledger) -> Ledger:
    """Copy `ledger`, with `other`'s losses, and each fallback at least as often as there."""
    merged = Ledger.merged([ledger])
    counts = {record.call: record.count for record in ledger}
    for record in other:
        if record.reason and (missing := record.count - counts.get(record.call, 0)) > 0:
            seconds = record.seconds * missing / record.count
            merged.add(record.call, seconds, missing, record.shapes)
            merged.wall.finished = merged.wall.finished.plus(Wall(seconds, seconds))
    for call, explanation in other.differences.items():
        merged.note_difference(call, explanation)
    for check, count in other.checks.items():
        if check.outcome in ("unverifiable", "differs") and check not in merged.checks:
            merged.add_check(check, count)
    for explanation in other.lost:
        merged.note_loss(explanation)
    return merged


def _union(a: dict[str, T], b: dict[str, T], rank: Callable[[T], Any]) -> dict[str, T]:
    return a | b | {key: max(a[key], b[key], key=rank) for key in a.keys() & b.keys()}


def _ledger_severity(ledger: Ledger) -> tuple[Any, ...]:
    calls = share_of(ledger, "calls")
    return (
        bool(ledger.lost or ledger.differences),
        calls.cpu,
        calls.total,
        any(check.outcome == "unverifiable" for check in ledger.checks),
        repr(serialization.dump_ledger(ledger)),
    )


def _test_severity(test: TestResult) -> tuple[Any, ...]:
    return (
        bool(test.miss and not test.xfailed),
        _ledger_severity(test.ledger),
        repr(serialization.dump_test(test)),
    )


def _merge_origins(a: Origin, b: Origin) -> Origin:
    if a.mode != b.mode:
        raise GpuAccelError("predicted and measured results cannot be combined")
    if a.backend != b.backend:
        raise GpuAccelError(
            f"results of backends {a.backend!r} and {b.backend!r} cannot be combined"
        )
    return a._replace(
        device=_both(a.device, b.device),
        note=_both(a.note, b.note),
        verified=a.verified and b.verified,
        timed=a.timed or b.timed,
    )


def _both(a: str | None, b: str | None) -> str | None:
    return (
        " + ".join(sorted({part for text in (a, b) if text for part in text.split(" + ")})) or None
    )


def _merge_gates(a: Gate, b: Gate) -> Gate:
    """Return the gate with the higher threshold. The shares must mean the same."""
    first, second = (
        Selection(*map(_in_order, (g.selection.only, g.selection.allow))) for g in (a, b)
    )
    if (a.metric, first) != (b.metric, second):
        raise GpuAccelError(
            "results with different metrics, or allow or only patterns, cannot be combined"
        )
    thresholds = [gate.min_pct for gate in (a, b) if gate.min_pct is not None]
    return replace(a, min_pct=max(thresholds, default=None), selection=first)


def _in_order(patterns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(set(patterns)))


def _merge_baselines(a: Comparison | None, b: Comparison | None) -> Comparison | None:
    """Keep an entry unseen only if no shard saw it. A shard with no baseline cannot say."""
    compared = [each for each in (a, b) if each]
    if not compared:
        return None
    unseen = set(a.unseen) & set(b.unseen) if a and b else set()
    new = {entry for each in compared for entry in each.unaccepted}
    path = _both(a and a.path, b and b.path) or ""
    return Comparison(path, tuple(sorted(new)), tuple(sorted(unseen)), "shards were combined")
