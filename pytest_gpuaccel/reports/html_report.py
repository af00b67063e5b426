"""Renders the HTML report, one page that loads nothing else, and results in a notebook."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import jinja2

from pytest_gpuaccel.reports import line_report, placements, speedup, tables, verdicts, wording
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.placements import Placement
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.results.summaries import by_method, by_reason, by_wall_time

_MAX_BARS = 8


class _Bar(NamedTuple):
    label: str
    note: str
    seconds: float
    kind: str


def render(results: RunResults) -> str:
    """Return the HTML report."""
    total = results.total
    return _template("report.html").render(
        results=results,
        by_reason=by_reason,
        shares=results.gate.shares(total),
        notices=list(filter(None, [verdicts.run_verdict(results), *verdicts.notices(results)])),
        bars=_cpu_time_bars(total, results.gate.selection),
        fallbacks=by_reason(total, results.gate.selection),
        methods=by_method(total),
        inputs=tables.inputs(results),
        speedups=speedup.by_site(total),
        gains=speedup.findings(results),
        tests=sorted(results.tests.values(), key=lambda test: (not test.miss, test.nodeid)),
    )


def render_profile(results: RunResults) -> str:
    """Return a profile as a notebook shows it."""
    shown = tables.methods, tables.regions, tables.transfers, tables.kernels
    return _notebook_macro("profile")(
        results,
        [table(results) for table in shown],
        by_reason(results.total, results.gate.selection),
        verdicts.notices(results),
        [] if results.detail.lines is None else line_report.listings(results),
    )


def render_placements(calls: Iterable[Placement]) -> str:
    """Return the result of `explain()` as a notebook shows it."""
    return _notebook_macro("placements")(placements.HEADING, placements.rows(calls))


def _notebook_macro(name: str) -> Callable[..., str]:
    macro = getattr(_template("notebook.html").module, name)
    return lambda *arguments: "".join(macro(*arguments))  # a plain str, which Markup is not


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_control_characters,
    )
    return environment.get_template(name, globals={"wording": wording, "line_report": line_report})


def _without_control_characters(value: object) -> object:
    return wording.printable(value) if type(value) is str else value


def _cpu_time_bars(total: Ledger, selection: Selection) -> list[_Bar]:
    bars = [
        _Bar(row.estimator, row.reason.message, row.seconds, "cpu" if row.counted else "other")
        for row in by_reason(total, selection)
    ]
    containers: dict[str, float] = defaultdict(float)
    for record in total:
        if record.target == "container":
            containers[record.method if record.is_function else record.estimator] += record.seconds
    bars += [_Bar(name, "its own work", seconds, "other") for name, seconds in containers.items()]
    if wall := by_wall_time(total):
        bars.append(_Bar("Outside any call", "", wall.outside_seconds, "other"))
    bars.sort(key=lambda bar: -bar.seconds)
    if rest := bars[_MAX_BARS:]:
        bars[_MAX_BARS:] = [_Bar(f"{len(rest):,} more", "", sum(b.seconds for b in rest), "other")]
    return [bar for bar in bars if bar.seconds]
