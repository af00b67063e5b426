"""The text of `gpuaccel diff`."""

from __future__ import annotations

from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.reports.layout import Page, Style
from pytest_gpuaccel.results.moves import Difference, Direction, Move
from pytest_gpuaccel.results.run import Origin, RunResults

_SECTIONS: dict[Direction, tuple[str, Style]] = {
    "to-cpu": ("Moved to the CPU", "bad"),
    "to-gpu": ("Moved to the GPU", "good"),
    "other": ("Changed in number or in reason", "warning"),
}
_MAX_UNMATCHED_TESTS = 10


def describe(old: RunResults, new: RunResults, found: Difference, width: int = 80) -> Page:
    """Return the page that lists what moved, and the tests that only one run has."""
    page = Page(width, whole=True)
    for label, results in (("Old", old), ("New", new)):
        total = results.total
        share = wording.share_phrase(results.gate.share(total, "calls"), "calls")
        page.write(f"{label}: {share} on the GPU, {_how(results.origin)}", hang=5)
        if results.incomplete:
            page.write(f"Not the whole run: {results.incomplete}", "bad", indent=5, hang=2)
        for explanation in total.lost:
            page.write(f"Records lost: {explanation}", "bad", indent=5, hang=2)
    for direction, (heading, style) in _SECTIONS.items():
        if moves := [move for move in found.moves if move.direction == direction]:
            page.gap()
            page.write(heading, "heading")
            for move in moves:
                _write_move(page, move, style)
    for label, results, nodeids in (("old", old, found.only_old), ("new", new, found.only_new)):
        _write_unmatched_tests(page, label, results, nodeids)
    page.gap()
    changes = wording.plural(len(found.moves), "change") if found.moves else "Nothing moved"
    page.write(f"{changes} in the {wording.plural(found.compared, 'test')} of both runs", "heading")
    return page


def _how(origin: Origin) -> str:
    return "predicted" if origin.predicted else f"measured on {origin.device or 'a GPU'}"


def _write_move(page: Page, move: Move, style: Style) -> None:
    before, after = move.calls
    counts = f"GPU {before.gpu:,} -> {after.gpu:,}, CPU {before.cpu:,} -> {after.cpu:,}"
    page.write(f"{move.where}: {move.method}: {counts}", style, indent=2, hang=4)
    for label, records in (("was", move.before), ("now", move.after)):
        for reason, site in {r.reason: r.site for r in records if r.reason}.items():
            page.write(f"{label}: {reason.message} [{reason.code}] at {site}", indent=4, hang=5)


def _write_unmatched_tests(page: Page, label: str, results: RunResults, nodeids: list[str]) -> None:
    if not nodeids:
        return
    page.gap()
    page.write(f"{wording.plural(len(nodeids), 'test')} only in the {label} run", "heading")
    calls = {
        nodeid: results.gate.share(results.tests[nodeid].ledger, "calls") for nodeid in nodeids
    }
    for nodeid in sorted(nodeids, key=lambda nodeid: -calls[nodeid].cpu)[:_MAX_UNMATCHED_TESTS]:
        page.write(
            f"{nodeid}: GPU {calls[nodeid].gpu:,}, CPU {calls[nodeid].cpu:,}", indent=2, hang=4
        )
    if len(nodeids) > _MAX_UNMATCHED_TESTS:
        page.write(f"... and {len(nodeids) - _MAX_UNMATCHED_TESTS:,} more", "faint", indent=2)
