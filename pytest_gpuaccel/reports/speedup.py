"""The speed-up report: what the GPU gained at each line, and for the whole run."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from functools import reduce

from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.reports.layout import Page, Style
from pytest_gpuaccel.reports.tables import Table
from pytest_gpuaccel.reports.verdicts import Notice
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.results.speedups import Speedup

TITLE = "GPU speed-up"
_MAX_ROWS = 20
# By method and site.
_BySite = dict[tuple[str, str], Speedup]


def render(results: RunResults) -> str:
    """Return the report as the text of a file."""
    return f"{TITLE}\n{page_of(results, 100, whole=True).text()}\n"


def page_of(results: RunResults, width: int, *, whole: bool) -> Page:
    """Return the report. Unless `whole` is set, each list is cut short."""
    page, limit = Page(width, whole=whole), None if whole else _MAX_ROWS

    def write_rest(n_rows: int) -> None:
        if limit and n_rows > limit:
            page.write(f"... and {n_rows - limit:,} more: see --gpu-report=speedup:FILE", "faint")

    page.write(f"Each call on {results.origin.device or 'the GPU'} was repeated by scikit-learn.")
    if (table := by_site(results.total)).rows:
        page.gap()
        page.table(table.header, table.rows[:limit])
        write_rest(len(table.rows))
    page.gap()
    for notice in findings(results):
        page.write(notice.text + ":" * bool(notice.items), notice.style, hang=2)
        for item in notice.items[:limit]:
            page.write(item, indent=2, hang=2)
        write_rest(len(notice.items))
    return page


def by_site(ledger: Ledger) -> Table:
    """Return each line's times: first where they differ most, whichever side won."""
    rows: list[tuple[list[str], Style]] = []
    for (call, site), sums in _sums_by_site(ledger).items():
        times = map(wording.fine_duration, (sums.gpu_seconds, sums.cpu_seconds))
        gain = _ratio(sums.cpu_seconds, sums.gpu_seconds)
        cells = [f"{call} at {site}", wording.shapes_phrase(sums.shapes), f"{sums.n_calls:,}"]
        rows.append(([*cells, *times, gain], "warning" if sums.saved_seconds < 0 else "plain"))
    return Table("line", ("Call", "Input", "Calls", "GPU", "CPU", "Gain"), rows)


def findings(results: RunResults) -> list[Notice]:
    """Return the calls that were slower or were not timed, and then the totals, of a timed run."""
    if not results.origin.timed:
        return []
    ledger = results.total
    sites = _sums_by_site(ledger)
    sums = reduce(Speedup.plus, sites.values(), Speedup())
    found = []
    if slower := _slower(ledger, sites):
        found.append(Notice("Slower on the GPU", "warning", slower))
    if untimed := _untimed(ledger, sites):
        found.append(Notice("Not timed, and so taken to gain nothing", "faint", untimed))
    if not sums.n_calls:
        return [*found, Notice("No GPU call was timed", "warning")]
    if sums.n_divided:
        text = (
            f"On the CPU, n_jobs would run {wording.plural(sums.n_divided, 'call')} side by side, "
            f"so their CPU time is divided by the workers"
        )
        found.append(Notice(text, "faint"))
    found.append(_verdict("GPU calls", sums.gpu_seconds, sums.cpu_seconds))
    return [*found, _whole_run(results, sums)]


def _whole_run(results: RunResults, sums: Speedup) -> Notice:
    if sums.n_in_workers:
        text = (
            f"Whole run: unknown, since it waited for the repeats of "
            f"{wording.plural(sums.n_in_workers, 'call')} in other threads or processes"
        )
        return Notice(text, "faint")
    seconds = max(results.total.wall.read().seconds, sums.gpu_seconds)
    seconds += results.import_seconds or 0
    scope = "Whole run of the tests" if results.import_seconds is None else "Whole run"
    label = f"{scope}, with {wording.duration(results.startup_seconds)} of start-up"
    return _verdict(label, seconds + results.startup_seconds, seconds + sums.saved_seconds)


def _verdict(label: str, gpu_seconds: float, cpu_seconds: float) -> Notice:
    text = f"{label}: {_against(gpu_seconds, cpu_seconds)}: {_ratio(cpu_seconds, gpu_seconds)}"
    return Notice(text, "good" if cpu_seconds >= gpu_seconds else "warning")


def _sums_by_site(ledger: Ledger) -> _BySite:
    sites: _BySite = defaultdict(Speedup)
    for (call, site, _), sums in sorted(ledger.speedups.items()):
        sites[call, site] = sites[call, site].plus(sums)
    return dict(sorted(sites.items(), key=lambda item: -abs(item[1].saved_seconds)))


def _slower(ledger: Ledger, sites: _BySite) -> list[str]:
    losses = sorted(
        (sums.saved_seconds, key) for key, sums in ledger.speedups.items() if key.slower
    )
    lines = []
    for _, key in losses:
        sums, n_calls = ledger.speedups[key], sites[key.call, key.site].n_calls
        calls = f"{sums.n_calls:,} of " * (sums.n_calls < n_calls) + wording.plural(n_calls, "call")
        on = f" on {wording.shapes_phrase(sums.shapes)}" if sums.shapes else ""
        times = _against(sums.gpu_seconds, sums.cpu_seconds)
        lines.append(f"{key.call} at {key.site}: {calls}{on} took {times}")
    return lines


def _untimed(ledger: Ledger, sites: _BySite) -> list[str]:
    counts: Counter[tuple[str, str]] = Counter()
    for record in ledger:
        counts[record.name, record.site] += record.count * (record.target == "gpu")
    counts -= Counter({key: sums.n_calls for key, sums in sites.items()})
    return [
        f"{call} at {site}: {wording.plural(count, 'call')}"
        for (call, site), count in sorted(counts.items())
    ]


def _against(gpu_seconds: float, cpu_seconds: float) -> str:
    gpu, cpu = map(wording.fine_duration, (gpu_seconds, cpu_seconds))
    return f"{gpu} against {cpu} on the CPU"


def _ratio(cpu_seconds: float, gpu_seconds: float) -> str:
    """Round down, so that a loss never shows as 1.0x."""
    if gpu_seconds < 1e-9:
        return "-"
    ratio = cpu_seconds / gpu_seconds
    digits = 2 if ratio < 1 else 1 if ratio < 10 else 0
    return f"{math.floor(ratio * 10**digits + 1e-9) / 10**digits:,.{digits}f}x"
