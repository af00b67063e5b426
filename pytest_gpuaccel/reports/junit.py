"""The properties that go into pytest's JUnit XML, which escapes their values."""

from __future__ import annotations

import re

from pytest_gpuaccel.reports import checks, wording
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.results.summaries import by_reason

# What XML 1.0 cannot hold, or a parser would turn into a space.
_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def properties(origin: Origin, gate: Gate, ledger: Ledger) -> list[tuple[str, str]]:
    """Return the properties of one test, or of the whole run."""
    calls = gate.share(ledger, "calls")
    values = [
        ("gpu_mode", "predicted" if origin.predicted else "measured"),
        ("gpu_calls", calls.gpu),
        ("cpu_calls", calls.cpu),
        ("gpu_metric", gate.metric),
        ("gpu_pct", gate.share(ledger).pct),
        ("gpu_min_pct", gate.min_pct),
        *(
            (
                "gpu_fallback",
                f"{row.estimator}: {row.reason.message} [{row.reason.code}]"
                f"{wording.steps_phrase(row)} at {row.sites[0]}",
            )
            for row in by_reason(ledger, gate.selection)
        ),
        *(_verification(ledger) if origin.verified else ()),
    ]
    return [(name, str(value)) for name, value in values if value is not None]


def _verification(ledger: Ledger) -> list[tuple[str, object]]:
    counts = checks.totals(ledger).items()
    return [
        *((f"gpu_verify_{outcome.replace('-', '_')}", count) for outcome, count in counts),
        *(("gpu_unverifiable", line) for line in checks.lines(ledger, "unverifiable")),
        *(("gpu_difference", f"{call}: {what}") for call, what in ledger.differences.items()),
    ]


def qualified(nodeid: str, of_test: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return a test's properties under names that hold its id, to stand among the suite's."""
    test = _NOT_XML.sub(lambda found: f"#x{ord(found[0]):02X}", nodeid)
    return [(f"{name}[{test}]", value) for name, value in of_test]
