"""Gathering tests' results in the main process: the reports, the summary and the exit code."""

from __future__ import annotations

import pytest

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import files, kinds, terminal, wording
from pytest_gpuaccel.reports.layout import Style
from pytest_gpuaccel.results import plain
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin, RunResults, TestResult
from pytest_gpuaccel.settings import ReportRequest, Settings

_MARKUP: dict[Style, dict[str, bool]] = {
    "plain": {},
    "heading": {"bold": True},
    "good": {"green": True},
    "warning": {"yellow": True},
    "bad": {"red": True},
    "faint": {"light": True},
}
# Options under which no test body runs.
_DRY_RUNS = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


def check_outputs(settings: Settings) -> None:
    for request in settings.reports:
        if request.path:
            try:
                files.check_writable(request.path)
            except GpuAccelError as error:
                raise GpuAccelError(f"--gpu-report: {error}") from None


class Reporter:
    def __init__(self, config: pytest.Config, settings: Settings, origin: Origin) -> None:
        self._config = config
        self._settings = settings
        # With markers alone most tests go unrecorded, and their total would mean nothing.
        fail_under = settings.fail_under if settings.accel else None
        gate = Gate(fail_under, settings.metric, Selection(settings.only, settings.allow))
        self._results = RunResults(origin, gate, settings.report_only)
        self._footer: list[tuple[str, Style]] = []
        self._finished = False

    def add(self, payload: plain.Plain) -> None:
        results = self._results
        results.startup_seconds = max(results.startup_seconds, payload["startup_seconds"])
        results.shared |= plain.load_ledgers(payload["shared"])
        if payload["test"]:
            test = plain.load_test(payload["test"])
            results.shared |= test.fixtures
            results.tests[test.nodeid] = test  # a rerun replaces the attempt before it

    def add_crash(self, nodeid: str) -> None:
        lost = Ledger(lost=[f"the xdist worker running {nodeid} crashed"])
        self._results.tests[nodeid] = TestResult(nodeid, Gate(), lost)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        dry_run = any(self._config.getoption(option, False) for option in _DRY_RUNS)
        if dry_run or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        self._finished = True
        results = self._results
        written = [self._write(request) for request in self._settings.reports]
        if session.exitstatus == pytest.ExitCode.OK:
            if results.miss() and not results.report_only:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
            elif not all(written):
                session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._finished:
            return
        full = ReportRequest("term-full", None) in self._settings.reports
        width = self._config.get_terminal_writer().fullwidth
        page = terminal.summary(self._results, width=min(width, 120), full=full)
        terminalreporter.write_sep("=", wording.title(self._results.origin))
        for text, style in (*page.lines, *self._footer):
            terminalreporter.write_line(text, **_MARKUP[style])

    def _write(self, request: ReportRequest) -> bool:
        if request.path is None:
            return True
        try:
            files.write_atomically(request.path, kinds.render(request.kind, self._results))
        except GpuAccelError as error:
            self._footer.append((f"ERROR: --gpu-report: {error}", "bad"))
            return False
        self._footer.append((f"Wrote {self._shown(request)}", "plain"))
        return True

    def _shown(self, request: ReportRequest) -> str:
        assert request.path
        here = self._config.invocation_params.dir
        path = request.path.relative_to(here) if request.path.is_relative_to(here) else request.path
        return wording.printable(str(path))
