"""The properties that go into pytest's JUnit XML, which escapes them."""

from __future__ import annotations

from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.results.summaries import by_reason


def properties(origin: Origin, gate: Gate, ledger: Ledger) -> list[tuple[str, str]]:
    """For one test, or for the whole run."""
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
                f"{row.estimator}: {row.reason.message} [{row.reason.code}] at {row.sites[0]}",
            )
            for row in by_reason(ledger, gate.selection)
        ),
    ]
    return [(name, str(value)) for name, value in values if value is not None]
