"""Render a JSON report again, and gate on it."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pytest_gpuaccel import settings
from pytest_gpuaccel.cli import console
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import baseline_file, files, json_reader, kinds, terminal, wording
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.run import MARKED_TESTS_ONLY, RunResults

T = TypeVar("T")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def option(name: str, metavar: str, help: str, **more: Any) -> None:
        parser.add_argument(f"--{name}", f"--gpu-{name}", metavar=metavar, help=help, **more)

    default = settings.REPORT_FILES["json"]
    parser.add_argument("file", nargs="?", type=Path, default=default, help=f"default: {default}")
    option("report", "KIND[:PATH]", ", ".join(settings.REPORT_FILES), action="append", default=[])
    option("fail-under", "N", "exit 1 if the whole run is under N percent")
    option("min-pct", "N", "exit 1 if an unmarked test is under N percent")
    option("baseline", "FILE", "exit 1 on a fallback that FILE does not list", type=Path)
    option("metric", "METRIC", "of the run and its unmarked tests: calls, fits or time")
    option("allow", "PATTERN", "leave these calls out of shares", action="append", default=[])
    option("only", "PATTERN", "keep only such calls in shares", action="append", default=[])
    parser.add_argument("--check", action="store_true", help="exit 1 if a stored gate was missed")


def run(options: argparse.Namespace) -> int:
    requests = settings.parse_reports(options.report, Path.cwd(), "--report")
    # A JSON report may replace the one that is read; nothing else may.
    outputs = [path for kind, path in requests if kind != "json"]
    files.check_outputs(outputs, inputs=[options.file])
    files.check_outputs([path for _, path in requests], inputs=[options.baseline])
    results = _regated(json_reader.read(options.file), options)
    if options.baseline:
        baseline = baseline_file.read(options.baseline)
        baseline.judge(results, Path.cwd(), "a report may hold part of a suite", update=False)
    new_gates = (options.fail_under, options.min_pct, options.baseline) != (None, None, None)
    gating = options.check or new_gates
    # Markers were all that such a run meant to gate, so `--check` can still vouch for it.
    if results.incomplete and (new_gates or (gating and results.incomplete != MARKED_TESTS_ONLY)):
        raise GpuAccelError(f"cannot gate on {str(options.file)!r}: {results.incomplete}")
    results.report_only &= not gating

    page = terminal.summary(results, width=console.width(), full=settings.FULL_SUMMARY in requests)
    console.say(wording.title(results.origin))
    console.show(page)
    for kind, path in requests:
        if path:
            files.write_atomically(path, kinds.render(kind, results))
            console.say(wording.wrote(path, Path.cwd()))
    failed_tests = any(not test.xfailed for test, _ in results.missed_tests())
    return int(gating and (results.failed() or failed_tests))


def _regated(results: RunResults, options: argparse.Namespace) -> RunResults:
    """Options replace the stored run's thresholds and metric, but not a marker's."""

    def parsed(name: str, parse: Callable[[Any, str], T]) -> T | None:
        given = getattr(options, name.replace("-", "_"))
        return None if given is None else parse(given, f"--{name}")

    min_pct = parsed("min-pct", settings.parse_percentage)
    fail_under = parsed("fail-under", settings.parse_percentage)
    metric = parsed("metric", settings.parse_metric)
    added = Selection(
        settings.parse_patterns(options.only, "--only"),
        settings.parse_patterns(options.allow, "--allow"),
    )

    def adjusted(gate: Gate, threshold: float | None, *, is_markers: bool = False) -> Gate:
        gate = replace(gate, selection=gate.selection + added)
        if is_markers:
            return gate
        threshold = gate.min_pct if threshold is None else threshold
        return replace(gate, min_pct=threshold, metric=metric or gate.metric)

    tests = {
        nodeid: replace(test, gate=adjusted(test.gate, min_pct, is_markers=test.gate.needs_calls))
        for nodeid, test in results.tests.items()
    }
    return replace(results, gate=adjusted(results.gate, fail_under), tests=tests)
