"""Gathers tests' results in the main process, for the reports, the summary and the exit code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import TypedDict

import pytest

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.plugin.completeness import Completeness
from pytest_gpuaccel.reports import baseline_file, files, junit, kinds, wording
from pytest_gpuaccel.reports.layout import Line, Style
from pytest_gpuaccel.results import serialization
from pytest_gpuaccel.results.detail import Detail
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.merging import worse_copies
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import MARKED_TESTS_ONLY, Origin, RunResults, TestResult
from pytest_gpuaccel.settings import Settings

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


class CollectionInfo(TypedDict, total=False):
    """What collection found. xdist's controller collects nothing, and is sent this."""

    # The ledgers of the calls made during collection.
    collection: serialization.JsonDict
    # How many tests were collected and then left out, and how many have `require_gpu`.
    dropped: int
    gated: int
    # A worker's usage error, which its controller raises.
    error: str


class Reporter:
    """Receives what each `Recorder` sends, and judges the run as it ends."""

    def __init__(
        self, config: pytest.Config, settings: Settings, collected: CollectionInfo
    ) -> None:
        """Raise now for a file that could not be read or written later."""
        self._config = config
        self._settings = settings
        self._collected = collected
        self._origin: Origin | None = None
        self._tests: dict[str, TestResult] = {}
        self._shared: dict[str, Ledger] = {}
        self._startup_seconds = self._compile_seconds = 0.0
        self._detail = Detail(lines={} if settings.wants("lines") else None)
        self._results: RunResults | None = None
        self._footer: list[Line] = []
        self._write_failed = False
        self._junit_by_test: dict[str, list[tuple[str, str]]] = {}
        self._completeness = Completeness()
        # With markers alone most tests go unrecorded, so gates on the whole run would mean nothing.
        with _naming("--gpu-baseline"):
            self._baseline = baseline_file.checked(settings) if settings.accel else None
        with _naming("--gpu-report"):
            files.check_outputs([path for _, path in settings.reports], inputs=[settings.baseline])

    def begin(self, origin: Origin) -> None:
        """Note the mode, so that a run with no recorded test still gets a report."""
        self._origin = origin

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._completeness.note_collected(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._completeness.note_ran(report)

    def add(self, report: pytest.TestReport, payload: serialization.JsonDict) -> None:
        """Take in what a recorder attached to a test's report."""
        origin = Origin(**payload["origin"])
        if self._origin is None:
            self._origin = origin
        elif origin.mode != self._origin.mode:  # an xdist worker on another machine
            mixed = Ledger(lost=["some workers predicted and others measured: set --gpu-mode"])
            self._shared["mixed modes"] = mixed
            self._origin = origin if origin.predicted else self._origin
        self._startup_seconds = max(self._startup_seconds, payload["startup_seconds"])
        self._compile_seconds = max(self._compile_seconds, payload["compile_seconds"])
        if payload["detail"]:
            self._detail.merge_from(serialization.load_detail(payload["detail"]))
        self.add_shared(payload["shared"])
        if test := payload["test"]:
            test = test if isinstance(test, TestResult) else serialization.load_test(test)
            # One that made no call has not changed since it was first sent.
            self._share(
                {k: each for k, each in test.fixtures.items() if each or k not in self._shared}
            )
            self._tests[test.nodeid] = test  # a rerun holds what counts of the attempt before it
            self._completeness.note_recorded(test.nodeid)
            if self._config.getoption("xmlpath", None):
                self._add_test_properties(report, origin, test)

    def add_shared(self, ledgers: serialization.JsonDict) -> None:
        """Take in ledgers that belong to no one test."""
        self._share(serialization.load_ledgers(ledgers))

    def add_crash(self, nodeid: str) -> None:
        """Note that the test's records were lost with its process."""
        lost = Ledger(lost=[f"the process running {nodeid} crashed"])
        name = f"{nodeid} (crashed)" if nodeid in self._tests else nodeid
        self._tests[name] = TestResult(name, Gate(0, needs_calls=False), teardown=lost)
        self._shared[f"{nodeid} (crashed)"] = lost  # which outlasts a rerun

    @pytest.hookimpl(tryfirst=True)  # before the JUnit XML is written
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        dry_run = any(self._config.getoption(option, False) for option in _DRY_RUNS)
        if dry_run or session.exitstatus == pytest.ExitCode.USAGE_ERROR or self._origin is None:
            return
        results = self._results = self._gathered(self._origin, session)
        self._judge_baseline(session, results)
        note_error = partial(self._note_write_error, "--gpu-report")
        for path in kinds.write_files(results, self._settings.reports, on_error=note_error):
            self._footer.append(Line(wording.wrote(path, self._config.invocation_params.dir)))
        self._add_suite_properties(results)
        if session.exitstatus == pytest.ExitCode.OK:
            if self._write_failed:
                session.exitstatus = pytest.ExitCode.USAGE_ERROR
            elif results.failed():
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._results is None:
            return
        width = min(self._config.get_terminal_writer().fullwidth, 120)
        sections = kinds.for_terminal(self._results, self._settings.reports, width)
        sections[-1].page.lines += self._footer
        for title, page in sections:
            terminalreporter.write_sep("=", title)
            for text, style in page.lines:
                terminalreporter.write_line(text, **_MARKUP[style])

    def _share(self, ledgers: dict[str, Ledger]) -> None:
        if ledgers:
            self._shared |= worse_copies(self._shared, ledgers)

    def _gathered(self, origin: Origin, session: pytest.Session) -> RunResults:
        settings = self._settings
        fail_under = settings.fail_under if settings.accel else None
        gate = Gate(fail_under, settings.metric, Selection(settings.only, settings.allow))
        results = RunResults(
            origin, gate, settings.report_only, self._tests, self._shared, self._startup_seconds
        )
        results.incomplete = (
            self._completeness.why_cut_short(session) if settings.accel else MARKED_TESTS_ONLY
        )
        results.compile_seconds, results.detail = self._compile_seconds, self._detail
        if settings.wants("json") or settings.wants("html"):
            sites = (record.site for record in results.total if record.reason)
            results.sources = files.read_sources(
                sites, partial(files.locate, self._config.rootpath)
            )
        return results

    def _judge_baseline(self, session: pytest.Session, results: RunResults) -> None:
        if self._baseline:
            why_partial = self._completeness.why_partial(
                session, results, self._collected.get("dropped", 0)
            )
            update = self._settings.baseline_update
            try:
                self._baseline.judge(results, self._config.rootpath, why_partial, update=update)
            except GpuAccelError as error:
                self._note_write_error("--gpu-baseline", error)

    def _add_test_properties(
        self, report: pytest.TestReport, origin: Origin, test: TestResult
    ) -> None:
        properties = junit.properties(origin, test.gate, test.ledger)
        if self._config.getini("junit_family") in ("xunit1", "legacy"):
            report.user_properties += properties
        else:  # xunit2's schema allows properties only on a suite
            self._junit_by_test[test.nodeid] = junit.qualified(test.nodeid, properties)

    def _add_suite_properties(self, results: RunResults) -> None:
        # The method behind the `record_testsuite_property` fixture, which xdist leaves unreachable.
        for plugin in self._config.pluginmanager.get_plugins():
            if hasattr(type(plugin), "add_global_property"):
                of_run = junit.properties(results.origin, results.gate, results.total)
                for name, value in chain(of_run, *self._junit_by_test.values()):
                    plugin.add_global_property(name, value)

    def _note_write_error(self, option: str, error: GpuAccelError) -> None:
        """Report it at the end: one file must not cost the others, or the summary."""
        self._write_failed = True
        self._footer.append(Line(f"ERROR: {option}: {error}", "bad"))


@contextmanager
def _naming(option: str) -> Iterator[None]:
    try:
        yield
    except GpuAccelError as error:
        raise GpuAccelError(f"{option}: {error}") from None
