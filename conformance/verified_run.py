"""What a run of scikit-learn's tests under --gpu-verify found, against the listed differences."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from sklearn_suite import matches, read_entries

from pytest_gpuaccel.reports import checks
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import RunResults


def summary(results: RunResults) -> list[str]:
    """A table of the calls by outcome, and by method and cause where the result is another."""
    by_cause: Counter[tuple[str, str, str]] = Counter()
    for check, count in results.total.checks.items():
        if check.cause:
            by_cause[check.outcome, check.call.partition(" at ")[0], check.cause] += count
    rows = [((outcome, "All", ""), n) for outcome, n in checks.totals(results.total).items()]
    return [
        "| Outcome | Method | Cause | Calls |\n|---|---|---|--:|",
        *(
            f"| {' | '.join(key)} | {count:,} |"
            for key, count in [*rows, *sorted(by_cause.items())]
        ),
    ]


def problems(results: RunResults, differences: Path) -> list[str]:
    listed = read_entries(differences, "result")
    ledgers = {key: Ledger.merged([test.own, test.teardown]) for key, test in results.tests.items()}
    found = [
        f"{test}: {call}: {cause}"
        for test, ledger in sorted((ledgers | results.shared).items())
        for call, cause in ledger.differences.items()
        if not any(
            matches(f"{entry['call']} at *", call)
            and matches(entry["cause"], cause)
            and any(matches(pattern, test) for pattern in entry["tests"])
            for entry in listed
        )
    ]
    return found if results.total.checks else ["no call was verified"]
