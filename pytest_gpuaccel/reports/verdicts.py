"""What every report says about the run as a whole: its gates, its baseline and its warnings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pytest_gpuaccel.reports import checks, wording
from pytest_gpuaccel.reports.layout import Style
from pytest_gpuaccel.results.baseline import Comparison
from pytest_gpuaccel.results.figures import usage_of
from pytest_gpuaccel.results.records import NO_USAGE, Ledger
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.results.shares import share_of


class Notice(NamedTuple):
    """A sentence, and the users' text that it introduces."""

    text: str
    style: Style
    items: Sequence[str] = ()
    # Whether a short report leaves the items out.
    is_minor: bool = False


def notices(results: RunResults) -> list[Notice]:
    """Return all that a report says of the run, but for `run_verdict`."""
    unused = results.unused_patterns()
    found = [
        Notice(f"Unused {kind} patterns", "warning", patterns)
        for kind, patterns in (("allow", unused.allow), ("only", unused.only))
        if patterns
    ]
    found += [
        Notice(f"The allow pattern {pattern} matches {len(owners)} classes", "warning", owners)
        for pattern, owners in results.ambiguous_patterns().items()
    ]
    if results.incomplete:
        found.append(Notice(f"Not the whole run: {results.incomplete}", "faint"))
    if (usage := usage_of(results.total)) != NO_USAGE:
        found.append(Notice(f"Moved {wording.usage_phrase(usage)}", "faint"))
    if results.detail.activities == {}:
        where = "a prediction" if results.origin.predicted else "this process"
        found.append(Notice(f"No kernel ran in {where}", "faint"))
    found += [Notice(note, "faint") for note in results.detail.notes]
    if results.origin.verified or results.total.checks:
        found += _verification_notices(results.total)
    found += ledger_notices(results.total)
    return found + (_baseline_notices(results.baseline, results) if results.baseline else [])


def ledger_notices(ledger: Ledger) -> list[Notice]:
    """Return the notices of calls that raised, results that differ, and lost records."""
    raised = [
        f"{r.name} raised {r.error} ({wording.plural(r.count, 'call')}) at {r.site}"
        for r in ledger
        if r.target == "raised"
    ]
    calls = wording.plural(sum(r.count for r in ledger if r.target == "raised"), "call")
    differences = [f"{call}: {what}" for call, what in ledger.differences.items()]
    found = [
        Notice(f"Counted on neither side: {calls} that raised", "faint", raised, is_minor=True),
        Notice("Results that differ from scikit-learn's", "bad", differences),
        Notice("Records lost", "bad", ledger.lost),
    ]
    return [notice for notice in found if notice.items]


def run_verdict(results: RunResults) -> Notice | None:
    """Return whether the whole run met its gate, or None if there is nothing to say."""
    gate = results.gate
    if miss := results.miss():
        return Notice(f"{_failed(results)}: whole run: {wording.miss_phrase(miss, gate)}", "bad")
    if gate.min_pct is not None:
        metric = wording.METRIC_NAMES[gate.metric]
        return Notice(f"Passed: the whole run needs {gate.min_pct:.15g}% of {metric}", "good")
    return None


def _verification_notices(ledger: Ledger) -> list[Notice]:
    counts = checks.totals(ledger)
    calls = {outcome: wording.plural(count, "GPU call") for outcome, count in counts.items()}
    lead = "Apart from the differences," if ledger.differences else "Verified:"
    found = []
    if counts["same"]:
        found.append(Notice(f"{lead} {calls['same']} gave the same result as scikit-learn", "good"))
    if counts["as-good"]:
        text = f"{lead} {calls['as-good']} gave another result, as good"
        found.append(Notice(text, "good", checks.lines(ledger, "as-good"), is_minor=True))
    if counts["unverifiable"]:
        text = f"{calls['unverifiable']} could not be verified"
        found.append(Notice(text, "warning", checks.lines(ledger, "unverifiable")))
    if not (ledger.checks or ledger.differences):  # no call, or a report that has no outcomes
        compared = Ledger(record for record in ledger if record.name not in ledger.unverified)
        agreed = wording.plural(share_of(compared, "calls").gpu, "GPU call")
        found.append(Notice(f"Verified: {agreed} agreed with scikit-learn", "good"))
    if ledger.unverified:
        found.append(Notice(f"Not compared: {', '.join(sorted(ledger.unverified))}", "warning"))
    return found


def _failed(results: RunResults) -> str:
    return "MISSED (report only)" if results.report_only else "FAILED"


def _baseline_notices(baseline: Comparison, results: RunResults) -> list[Notice]:
    new = [str(entry) for entry in baseline.new if entry.is_acceptable]
    refused = [str(entry) for entry in baseline.new if not entry.is_acceptable]
    unseen = [str(entry) for entry in baseline.unseen]
    added = wording.plural(len(new), "new fallback")
    found = []
    if baseline.updated:
        found.append(Notice(f"Baseline {baseline.path} updated with {added}", "good", new))
    elif new:
        text = f"{_failed(results)}: {added} not in {baseline.path}"
        found.append(Notice(f"{text} (accept with --gpu-baseline-update)", "bad", new))
    elif not refused:
        found.append(Notice(f"No new fallback beyond {baseline.path}", "good"))
    if refused:
        errors = wording.plural(len(refused), "internal error")
        found.append(
            Notice(f"{_failed(results)}: {errors}, which no baseline accepts", "bad", refused)
        )
    if not unseen:
        return found
    count = wording.plural(len(unseen), "baseline line")
    if baseline.partial:
        fate = "kept" if baseline.updated else "not seen"
        return [
            Notice(f"{count} {fate}, but not known fixed: {baseline.partial}", "faint", unseen),
            *found,
        ]
    fate = "and removed" if baseline.updated else "(remove with --gpu-baseline-update)"
    return [Notice(f"{count} fixed {fate}", "good", unseen), *found]
