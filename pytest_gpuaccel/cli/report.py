"""Render a JSON report again, and gate on it."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from pytest_gpuaccel import settings
from pytest_gpuaccel.cli import console
from pytest_gpuaccel.cli.options import add_options, read_options
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import baseline_file, files, json_reader, kinds, wording
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.run import MARKED_TESTS_ONLY, RunResults


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `gpuaccel report`."""
    default = settings.REPORT_KINDS["json"].default_file
    parser.add_argument("file", nargs="?", type=Path, default=default, help=f"default: {default}")
    add_options(parser, "report")
    parser.add_argument("--check", action="store_true", help="exit 1 if a stored gate was missed")


def run(options: argparse.Namespace) -> int:
    """Print and write the reports, and return 1 if a gate is missed."""
    given = read_options(options, "report")
    requests = given.reports
    if given.wants("trace"):
        raise GpuAccelError(
            "--report=trace: a JSON report holds no timeline, so ask the run for it"
        )
    # A JSON report may replace the one that is read; nothing else may.
    outputs = [path for kind, path in requests if kind != "json"]
    files.check_outputs(outputs, inputs=[options.file])
    files.check_outputs([path for _, path in requests], inputs=[given.baseline])
    results = _regated(json_reader.read(options.file), given, bool(options.metric))
    if given.metric == "wall" and not results.total.wall.is_known:
        raise GpuAccelError(
            f"--metric=wall: {str(options.file)!r} holds no wall time: run it again"
        )
    if given.wants("speedup") and not results.origin.timed:
        raise GpuAccelError(
            f"--report=speedup: {str(options.file)!r} holds no CPU times, so ask the run for them"
        )
    if given.baseline:
        baseline = baseline_file.read(given.baseline)
        baseline.judge(results, Path.cwd(), "a report may hold part of a suite", update=False)
    new_gates = (given.fail_under, given.min_pct, given.baseline) != (None, None, None)
    gating = options.check or new_gates
    # Markers were all that such a run meant to gate, so `--check` can still vouch for it.
    if results.incomplete and (new_gates or (gating and results.incomplete != MARKED_TESTS_ONLY)):
        raise GpuAccelError(f"cannot gate on {str(options.file)!r}: {results.incomplete}")
    results.report_only &= not gating

    console.show_results(results, requests)
    for path in kinds.write_files(results, requests):
        console.print_text(wording.wrote(path, Path.cwd()))
    failed_tests = any(not test.xfailed for test, _ in results.missed_tests())
    return int(gating and (results.failed() or failed_tests))


def _regated(results: RunResults, given: settings.Settings, replaces_metric: bool) -> RunResults:
    """Apply the options' thresholds and metric, except where a marker set its own."""

    added = Selection(given.only, given.allow)
    metric = given.metric if replaces_metric else None

    def adjusted(gate: Gate, threshold: float | None, *, is_markers: bool = False) -> Gate:
        gate = replace(gate, selection=gate.selection + added)
        if is_markers:
            return gate
        threshold = gate.min_pct if threshold is None else threshold
        return replace(gate, min_pct=threshold, metric=metric or gate.metric)

    tests = {
        nodeid: replace(
            test, gate=adjusted(test.gate, given.min_pct, is_markers=test.gate.needs_calls)
        )
        for nodeid, test in results.tests.items()
    }
    return replace(results, gate=adjusted(results.gate, given.fail_under), tests=tests)
