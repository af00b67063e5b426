"""Results as dicts and lists, to cross between processes and to be stored as JSON."""

from __future__ import annotations

from typing import Any

from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import Ledger, Reason, Record, Target
from pytest_gpuaccel.results.run import TestResult

Plain = dict[str, Any]

# Only placed calls stand under "calls", so that a reader can add that list up.
_SECTIONS: dict[Target, str] = {
    "gpu": "calls",
    "cpu": "calls",
    "raised": "raised",
    "container": "containers",
}


def dump_ledger(ledger: Ledger) -> Plain:
    """Every list but `calls` is left out where it is empty."""
    plain: Plain = {"calls": []}
    for record in ledger:
        plain.setdefault(_SECTIONS[record.target], []).append(_dump_record(record))
    if ledger.lost:
        plain["lost"] = list(ledger.lost)
    return plain


def load_ledger(plain: Plain) -> Ledger:
    records = [
        *(_load_record(entry, entry["target"]) for entry in plain["calls"]),
        *(_load_record(entry, "raised") for entry in plain.get("raised", ())),
        *(_load_record(entry, "container") for entry in plain.get("containers", ())),
    ]
    return Ledger(records, plain.get("lost", ()))


def dump_gate(gate: Gate) -> Plain:
    return {
        "min_pct": gate.min_pct,
        "metric": gate.metric,
        "only": list(gate.selection.only),
        "allow": list(gate.selection.allow),
        "needs_calls": gate.needs_calls,
    }


def load_gate(plain: Plain) -> Gate:
    selection = Selection(tuple(plain["only"]), tuple(plain["allow"]))
    return Gate(plain["min_pct"], plain["metric"], selection, plain["needs_calls"])


def dump_test(test: TestResult) -> Plain:
    return {
        "nodeid": test.nodeid,
        "gate": dump_gate(test.gate),
        "judged": test.judged,
        "xfailed": test.xfailed,
        "own": dump_ledger(test.own),
        "fixtures": dump_ledgers(test.fixtures),
        "teardown": dump_ledger(test.teardown),
    }


def load_test(plain: Plain) -> TestResult:
    return TestResult(
        nodeid=plain["nodeid"],
        gate=load_gate(plain["gate"]),
        own=load_ledger(plain["own"]),
        fixtures=load_ledgers(plain["fixtures"]),
        teardown=load_ledger(plain["teardown"]),
        judged=plain["judged"],
        xfailed=plain["xfailed"],
    )


def dump_ledgers(ledgers: dict[str, Ledger]) -> Plain:
    return {key: dump_ledger(ledger) for key, ledger in ledgers.items()}


def load_ledgers(plain: Plain) -> dict[str, Ledger]:
    return {key: load_ledger(ledger) for key, ledger in plain.items()}


def _dump_record(record: Record) -> Plain:
    entry: Plain = {
        "estimator": record.estimator,
        "method": record.method,
        "count": record.count,
        "seconds": record.seconds,
        "site": record.site,
    }
    if record.target == "raised":
        entry["error"] = record.error
    elif record.target != "container":
        entry["target"] = record.target
        entry["reason"] = record.reason._asdict() if record.reason else None
    return entry


def _load_record(entry: Plain, target: Target) -> Record:
    reason = entry.get("reason")
    return Record(
        estimator=entry["estimator"],
        method=entry["method"],
        target=target,
        site=entry["site"],
        reason=Reason(reason["code"], reason["message"], reason["hint"]) if reason else None,
        error=entry.get("error"),
        count=entry["count"],
        seconds=entry["seconds"],
    )
