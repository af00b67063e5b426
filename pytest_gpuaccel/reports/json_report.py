"""The JSON report. report.schema.json describes it; later releases must still read them."""

from __future__ import annotations

import json
from dataclasses import asdict, replace

from pytest_gpuaccel.reports import checks
from pytest_gpuaccel.results.gates import Gate, Miss
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin, RunResults, TestResult
from pytest_gpuaccel.results.serialization import (
    JsonDict,
    dump_comparison,
    dump_detail,
    dump_gate,
    dump_ledger,
    dump_ledgers,
    dump_test,
)
from pytest_gpuaccel.results.shares import Share
from pytest_gpuaccel.results.summaries import by_wall_time

FORMAT = 1


def render(results: RunResults) -> str:
    """Return the text of the JSON report."""
    return json.dumps(document(results), allow_nan=False) + "\n"


def document(results: RunResults) -> JsonDict:
    """Return the JSON report as plain data."""
    total = results.total
    return {
        "format": FORMAT,
        **_origin(results.origin),
        **_startup(results),
        "incomplete": results.incomplete,
        "report_only": results.report_only,
        "gate": dump_gate(results.gate),
        "totals": _figures(results.gate, total, results.miss()) | _wall(total),
        "tests": [_test(results.tests[nodeid]) for nodeid in sorted(results.tests)],
        "shared": dump_ledgers(dict(sorted(results.shared.items()))),
        "sources": dict(sorted(results.sources.items())),
        "baseline": dump_comparison(results.baseline),
        **dump_detail(replace(results.detail, spans=None)),
    }


def profile_document(results: RunResults) -> JsonDict:
    """Return the same fields for records that belong to no tests."""
    total = results.total
    return {
        **_origin(results.origin),
        **_startup(results),
        "totals": _figures(results.gate, total, None) | _wall(total),
        **dump_ledger(total),
        **dump_detail(results.detail),
    }


def _origin(origin: Origin) -> JsonDict:
    return {name: value for name, value in origin._asdict().items() if value is not False}


def _startup(results: RunResults) -> JsonDict:
    compiling = {"compile_seconds": results.compile_seconds} if results.compile_seconds else {}
    importing = {} if results.import_seconds is None else {"import_seconds": results.import_seconds}
    return {"startup_seconds": results.startup_seconds, **compiling, **importing}


def _wall(total: Ledger) -> JsonDict:
    wall = by_wall_time(total)
    return {"wall": asdict(wall)} if wall else {}


def _test(test: TestResult) -> JsonDict:
    return {
        "nodeid": test.nodeid,
        **_figures(test.gate, test.ledger, test.miss),
        **dump_test(test),
    }


def _figures(gate: Gate, ledger: Ledger, miss: Miss | None) -> JsonDict:
    shares = gate.shares(ledger)
    return {
        "gpu_calls": shares["calls"].gpu,
        "cpu_calls": shares["calls"].cpu,
        "pct": shares.get(gate.metric, Share(0, 0)).pct,
        "pct_by_metric": {metric: share.pct for metric, share in shares.items()},
        "miss": miss.cause if miss else None,
        **({"checks_by_outcome": checks.totals(ledger)} if ledger.checks else {}),
    }
