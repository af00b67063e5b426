"""Turns results into dicts and lists and back, to cross processes and to be stored as JSON."""

from __future__ import annotations

from typing import Any

from pytest_gpuaccel import clock
from pytest_gpuaccel.results.baseline import Comparison, Entry
from pytest_gpuaccel.results.detail import Activity, ActivityTally, Detail, LineTally, Statement
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import Check, Ledger, Reason, Record, Span, Target, Usage
from pytest_gpuaccel.results.run import TestResult
from pytest_gpuaccel.results.shapes import Shapes
from pytest_gpuaccel.results.speedups import Speedup, TimedCall
from pytest_gpuaccel.results.wall import Wall

JsonDict = dict[str, Any]

# Only placed calls stand under "calls", so that a reader can add that list up.
_SECTIONS: dict[Target, str] = {
    "gpu": "calls",
    "cpu": "calls",
    "raised": "raised",
    "container": "containers",
}
_SUMS = [name for name in Speedup._fields if name != "shapes"]


def dump_ledger(ledger: Ledger) -> JsonDict:
    """Return a ledger as plain data. Every list but `calls` is left out where it is empty."""
    data: JsonDict = {"calls": [], "raised": [], "containers": [], "lost": list(ledger.lost)}
    for record in ledger:
        data[_SECTIONS[record.target]].append(_dump_record(record))
    data["regions"] = [
        {"region": list(region), "hits": hits, "seconds": seconds}
        for region, (hits, seconds) in ledger.region_visits().items()
    ]
    data["transfers"] = {name: usage._asdict() for name, usage in ledger.usage.copy().items()}
    data["differences"] = ledger.differences.copy()
    data["checks"] = dump_checks(ledger.checks.copy())
    data["speedups"] = dump_speedups(ledger.speedups.copy())
    data["unverified"] = sorted(ledger.unverified.copy())
    data["spans"] = _dump_spans(ledger.spans)
    if ledger.wall.is_known and (any(wall := ledger.wall.read()) or ledger):
        data["wall"] = wall._asdict()
    return {name: entries for name, entries in data.items() if entries or name == "calls"}


def load_ledger(data: JsonDict) -> Ledger:
    """Reverse `dump_ledger`, but for the timeline."""
    records = [
        *(_load_record(entry, entry["target"]) for entry in data["calls"]),
        *(_load_record(entry, "raised") for entry in data.get("raised", ())),
        *(_load_record(entry, "container") for entry in data.get("containers", ())),
    ]
    ledger = Ledger(records, data.get("lost", ()))
    for visit in data.get("regions", ()):
        ledger.add_visit(tuple(visit["region"]), visit["seconds"], int(visit["hits"]))
    if wall := data.get("wall"):
        ledger.wall.finished = Wall(*map(wall.get, Wall._fields))
    elif records:
        ledger.wall.is_known = False
    ledger.differences |= data.get("differences", {})
    for entry in data.get("checks", ()):
        check = Check(entry["outcome"], entry["call"], entry.get("cause", ""))
        ledger.add_check(check, int(entry["count"]))
    for entry in data.get("speedups", ()):
        sums = Speedup(**{name: entry[name] for name in _SUMS}, shapes=_load_shapes(entry))
        ledger.add_speedup(TimedCall(*(entry[name] for name in TimedCall._fields)), sums)
    ledger.unverified.update(data.get("unverified", ()))
    for name, usage in data.get("transfers", {}).items():
        ledger.add_usage(name, Usage(*(int(usage[key]) for key in Usage._fields)))
    return ledger


def dump_checks(checks: dict[Check, int]) -> list[JsonDict]:
    """Return verification's outcomes as plain data, in a fixed order."""
    return [check._asdict() | {"count": count} for check, count in sorted(checks.items())]


def dump_speedups(speedups: dict[TimedCall, Speedup]) -> list[JsonDict]:
    """Return the timed calls as plain data, in a fixed order."""
    return [
        call._asdict() | dict(zip(_SUMS, sums, strict=False)) | _dump_shapes(sums.shapes)
        for call, sums in sorted(speedups.items())
    ]


def dump_workers_ledger(ledger: Ledger) -> JsonDict:
    """Return a ledger with the intervals of its calls, which can overlap other workers'."""
    wall = ledger.wall
    return dump_ledger(ledger) | {
        "wall": wall.finished._asdict(),
        "intervals": [clock.EPOCH, wall.in_calls, wall.on_gpu],
    }


def load_workers_ledger(data: JsonDict) -> Ledger:
    """Load a ledger with its intervals and its timeline, which no stored report holds."""
    ledger = load_ledger(data)
    ledger.spans = _load_spans(data.get("spans"))
    epoch, *intervals = data["intervals"]
    shift = epoch - clock.EPOCH if abs(epoch - clock.EPOCH) > 1 else 0.0  # on another machine
    ledger.wall.in_calls, ledger.wall.on_gpu = (
        [(began + shift, ended + shift, share) for began, ended, share in each]
        for each in intervals
    )
    return ledger


def dump_detail(detail: Detail) -> JsonDict:
    """Return the profilers' results as plain data, without what was not followed."""
    data = {
        "lines": _dump_tallies(detail.lines),
        "kernels": _dump_tallies(detail.activities),
        "spans": _dump_spans(detail.spans),
        "profile_notes": detail.notes or None,
    }
    return {name: entries for name, entries in data.items() if entries is not None}


def load_detail(data: JsonDict) -> Detail:
    """Reverse `dump_detail`."""
    return Detail(
        _load_tallies(data.get("lines"), Statement, LineTally),
        _load_tallies(data.get("kernels"), Activity, ActivityTally),
        _load_spans(data.get("spans")),
        list(data.get("profile_notes", ())),
    )


def dump_gate(gate: Gate) -> JsonDict:
    """Return a gate as plain data."""
    return {
        "min_pct": gate.min_pct,
        "metric": gate.metric,
        "only": list(gate.selection.only),
        "allow": list(gate.selection.allow),
        "needs_calls": gate.needs_calls,
    }


def load_gate(data: JsonDict | None, *, needs_calls: bool = True) -> Gate:
    """Reverse `dump_gate`. A missing gate has no threshold."""
    if data is None:
        return Gate(needs_calls=needs_calls)
    selection = Selection(tuple(data["only"]), tuple(data["allow"]))
    return Gate(data["min_pct"], data["metric"], selection, data["needs_calls"])


def dump_test(test: TestResult) -> JsonDict:
    """Return a test as plain data.

    Its ledger stands whole, and again in parts only where it has shared fixtures.
    """
    data = {
        "nodeid": test.nodeid,
        "gate": dump_gate(test.gate),
        "judged": test.judged,
        "xfailed": test.xfailed,
        **dump_ledger(test.ledger),
    }
    if test.fixtures:
        data |= {"own": dump_ledger(test.own), "fixtures": dump_ledgers(test.fixtures)}
    if test.teardown:
        data["teardown"] = dump_ledger(test.teardown)
    return data


def load_test(data: JsonDict) -> TestResult:
    """Reverse `dump_test`."""
    return TestResult(
        nodeid=data["nodeid"],
        gate=load_gate(data.get("gate"), needs_calls=False),
        own=load_ledger(data.get("own", data)),
        fixtures=load_ledgers(data.get("fixtures", {})),
        teardown=load_ledger(data["teardown"]) if "teardown" in data else Ledger(),
        judged=data.get("judged", True),
        xfailed=data.get("xfailed", False),
    )


def dump_comparison(comparison: Comparison | None) -> JsonDict | None:
    """Return a baseline's comparison as plain data."""
    if comparison is None:
        return None
    return comparison._asdict() | {
        "new": [entry._asdict() for entry in comparison.new],
        "unseen": [entry._asdict() for entry in comparison.unseen],
    }


def load_comparison(data: JsonDict | None) -> Comparison | None:
    """Reverse `dump_comparison`."""
    if data is None:
        return None
    new, unseen = (
        tuple(Entry(*map(entry.get, Entry._fields)) for entry in data[key])
        for key in ("new", "unseen")
    )
    return Comparison(data["path"], new, unseen, data["partial"], data["updated"])


def dump_ledgers(ledgers: dict[str, Ledger]) -> JsonDict:
    """Apply `dump_ledger` to each value."""
    return {key: dump_ledger(ledger) for key, ledger in ledgers.items()}


def load_ledgers(data: JsonDict) -> dict[str, Ledger]:
    """Apply `load_ledger` to each value."""
    return {key: load_ledger(ledger) for key, ledger in data.items()}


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
    return entry | _dump_shapes(record.shapes)


def _dump_shapes(shapes: Shapes | None) -> JsonDict:
    if shapes is None:
        return {}
    varied = {} if shapes.smallest == shapes.largest else {"smallest_shape": list(shapes.smallest)}
    return {"shape": list(shapes.largest), **varied}


def _load_shapes(entry: JsonDict) -> Shapes | None:
    if "shape" not in entry:
        return None
    largest = tuple(map(int, entry["shape"]))
    return Shapes(tuple(map(int, entry.get("smallest_shape", ()))) or largest, largest)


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
        shapes=_load_shapes(entry),
    )
