"""Results as dicts and lists, to cross between processes and to be stored as JSON."""

from __future__ import annotations

from typing import Any

from pytest_gpuaccel import clock
from pytest_gpuaccel.results.baseline import Comparison, Entry
from pytest_gpuaccel.results.detail import Activity, ActivityTally, Detail, LineTally, Statement
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import Check, Ledger, Reason, Record, Span, Target, Usage
from pytest_gpuaccel.results.run import TestResult
from pytest_gpuaccel.results.wall import Wall

JsonDict = dict[str, Any]

# Only placed calls stand under "calls", so that a reader can add that list up.
_SECTIONS: dict[Target, str] = {
    "gpu": "calls",
    "cpu": "calls",
    "raised": "raised",
    "container": "containers",
}


def dump_ledger(ledger: Ledger) -> JsonDict:
    """Every list but `calls` is left out where it is empty."""
    plain: JsonDict = {"calls": [], "raised": [], "containers": [], "lost": list(ledger.lost)}
    for record in ledger:
        plain[_SECTIONS[record.target]].append(_dump_record(record))
    plain["regions"] = [
        {"region": list(region), "hits": hits, "seconds": seconds}
        for region, (hits, seconds) in ledger.region_visits().items()
    ]
    plain["transfers"] = {name: usage._asdict() for name, usage in ledger.usage.copy().items()}
    plain["differences"] = ledger.differences.copy()
    plain["checks"] = dump_checks(ledger.checks.copy())
    plain["unverified"] = sorted(ledger.unverified.copy())
    plain["spans"] = _dump_spans(ledger.spans)
    if ledger.wall.is_known and (any(wall := ledger.wall.read()) or ledger):
        plain["wall"] = wall._asdict()
    return {name: entries for name, entries in plain.items() if entries or name == "calls"}


def load_ledger(plain: JsonDict) -> Ledger:
    records = [
        *(_load_record(entry, entry["target"]) for entry in plain["calls"]),
        *(_load_record(entry, "raised") for entry in plain.get("raised", ())),
        *(_load_record(entry, "container") for entry in plain.get("containers", ())),
    ]
    ledger = Ledger(records, plain.get("lost", ()))
    for visit in plain.get("regions", ()):
        ledger.add_visit(tuple(visit["region"]), visit["seconds"], int(visit["hits"]))
    if wall := plain.get("wall"):
        ledger.wall.finished = Wall(*map(wall.get, Wall._fields))
    elif records:
        ledger.wall.is_known = False
    ledger.differences |= plain.get("differences", {})
    for entry in plain.get("checks", ()):
        check = Check(entry["outcome"], entry["call"], entry.get("cause", ""))
        ledger.add_check(check, int(entry["count"]))
    ledger.unverified.update(plain.get("unverified", ()))
    for name, usage in plain.get("transfers", {}).items():
        ledger.add_usage(name, Usage(*(int(usage[key]) for key in Usage._fields)))
    return ledger


def dump_checks(checks: dict[Check, int]) -> list[JsonDict]:
    return [check._asdict() | {"count": count} for check, count in sorted(checks.items())]


def dump_workers_ledger(ledger: Ledger) -> JsonDict:
    """With the intervals of its calls, which can overlap those of other workers."""
    wall = ledger.wall
    return dump_ledger(ledger) | {
        "wall": wall.finished._asdict(),
        "intervals": [clock.EPOCH, wall.in_calls, wall.on_gpu],
    }


def load_workers_ledger(plain: JsonDict) -> Ledger:
    """With its intervals and its part of the timeline, which no stored report holds."""
    ledger = load_ledger(plain)
    ledger.spans = _load_spans(plain.get("spans"))
    epoch, *intervals = plain["intervals"]
    shift = epoch - clock.EPOCH if abs(epoch - clock.EPOCH) > 1 else 0.0  # on another machine
    ledger.wall.in_calls, ledger.wall.on_gpu = (
        [(began + shift, ended + shift, share) for began, ended, share in each]
        for each in intervals
    )
    return ledger


def dump_detail(detail: Detail) -> JsonDict:
    """What was not followed is left out."""
    plain = {
        "lines": _dump_tallies(detail.lines),
        "kernels": _dump_tallies(detail.activities),
        "spans": _dump_spans(detail.spans),
        "profile_notes": detail.notes or None,
    }
    return {name: entries for name, entries in plain.items() if entries is not None}


def load_detail(plain: JsonDict) -> Detail:
    return Detail(
        _load_tallies(plain.get("lines"), Statement, LineTally),
        _load_tallies(plain.get("kernels"), Activity, ActivityTally),
        _load_spans(plain.get("spans")),
        list(plain.get("profile_notes", ())),
    )


def dump_gate(gate: Gate) -> JsonDict:
    return {
        "min_pct": gate.min_pct,
        "metric": gate.metric,
        "only": list(gate.selection.only),
        "allow": list(gate.selection.allow),
        "needs_calls": gate.needs_calls,
    }


def load_gate(plain: JsonDict | None, *, needs_calls: bool = True) -> Gate:
    if plain is None:
        return Gate(needs_calls=needs_calls)
    selection = Selection(tuple(plain["only"]), tuple(plain["allow"]))
    return Gate(plain["min_pct"], plain["metric"], selection, plain["needs_calls"])


def dump_test(test: TestResult) -> JsonDict:
    """Its ledger stands whole, and again in parts only where it has shared fixtures."""
    plain = {
        "nodeid": test.nodeid,
        "gate": dump_gate(test.gate),
        "judged": test.judged,
        "xfailed": test.xfailed,
        **dump_ledger(test.ledger),
    }
    if test.fixtures:
        plain |= {"own": dump_ledger(test.own), "fixtures": dump_ledgers(test.fixtures)}
    if test.teardown:
        plain["teardown"] = dump_ledger(test.teardown)
    return plain


def load_test(plain: JsonDict) -> TestResult:
    return TestResult(
        nodeid=plain["nodeid"],
        gate=load_gate(plain.get("gate"), needs_calls=False),
        own=load_ledger(plain.get("own", plain)),
        fixtures=load_ledgers(plain.get("fixtures", {})),
        teardown=load_ledger(plain["teardown"]) if "teardown" in plain else Ledger(),
        judged=plain.get("judged", True),
        xfailed=plain.get("xfailed", False),
    )


def dump_comparison(comparison: Comparison | None) -> JsonDict | None:
    if comparison is None:
        return None
    return comparison._asdict() | {
        "new": [entry._asdict() for entry in comparison.new],
        "unseen": [entry._asdict() for entry in comparison.unseen],
    }


def load_comparison(plain: JsonDict | None) -> Comparison | None:
    if plain is None:
        return None
    new, unseen = (
        tuple(Entry(*map(entry.get, Entry._fields)) for entry in plain[key])
        for key in ("new", "unseen")
    )
    return Comparison(plain["path"], new, unseen, plain["partial"], plain["updated"])


def dump_ledgers(ledgers: dict[str, Ledger]) -> JsonDict:
    return {key: dump_ledger(ledger) for key, ledger in ledgers.items()}


def load_ledgers(plain: JsonDict) -> dict[str, Ledger]:
    return {key: load_ledger(ledger) for key, ledger in plain.items()}


def _dump_tallies(tallies: dict[Any, Any] | None) -> list[JsonDict] | None:
    if tallies is None:
        return None
    return [key._asdict() | tally._asdict() for key, tally in sorted(tallies.items())]


def _load_tallies(entries: list[JsonDict] | None, key: Any, tally: Any) -> dict[Any, Any] | None:
    if entries is None:
        return None
    return {
        key(*map(entry.get, key._fields)): tally(*map(entry.get, tally._fields))
        for entry in entries
    }


def _dump_spans(spans: list[Span] | None) -> list[list[Any]] | None:
    return None if spans is None else list(map(list, spans))


def _load_spans(entries: list[list[Any]] | None) -> list[Span] | None:
    return None if entries is None else list(map(Span._make, entries))


def _dump_record(record: Record) -> JsonDict:
    entry: JsonDict = {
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
        entry["reason"] = record.reason.to_dict() if record.reason else None
    if record.region:
        entry["region"] = list(record.region)
    for name in ("module", "step", "fits"):
        if value := getattr(record, name):
            entry[name] = value
    return entry


def _load_record(entry: JsonDict, target: Target) -> Record:
    reason: JsonDict | None = entry["reason"] if target == "cpu" else None
    return Record(
        estimator=entry["estimator"],
        method=entry["method"],
        target=target,
        site=entry["site"],
        reason=Reason(*(reason.get(key, "") for key in Reason._fields)) if reason else None,
        error=entry["error"] if target == "raised" else None,
        count=int(entry["count"]),
        seconds=entry["seconds"],
        region=tuple(entry.get("region", ())),
        module=entry.get("module", ""),
        step=entry.get("step", ""),
        fits=entry.get("fits", False),
    )
