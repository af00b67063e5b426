"""Records each test's calls, and fails the test that misses its threshold."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from pytest_gpuaccel.api.recordings import Recording
from pytest_gpuaccel.dispatch import context, forking, startup, timeline, wrapping
from pytest_gpuaccel.dispatch.context import Scope
from pytest_gpuaccel.dispatch.workers import children, jupyter
from pytest_gpuaccel.dispatch.workers.gathering import gather_records, wait_for_executors
from pytest_gpuaccel.errors import SettingError
from pytest_gpuaccel.plugin import markers, nodes
from pytest_gpuaccel.plugin.fixtures import SharedFixtures
from pytest_gpuaccel.plugin.imports import worker_index_in
from pytest_gpuaccel.plugin.lines import LineFollower
from pytest_gpuaccel.plugin.options import FIXTURE, PAYLOAD, uses_fixture
from pytest_gpuaccel.profiling.instruments import Instruments
from pytest_gpuaccel.reports.terminal import failure_message
from pytest_gpuaccel.results import serialization
from pytest_gpuaccel.results.detail import Detail
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.merging import after_attempt, with_fallbacks_of
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import Origin, RunResults, TestResult
from pytest_gpuaccel.settings import Settings

# The name under which the recorder is registered with pytest.
RECORDER = "gpuaccel-recorder"


@dataclass
class _Attempt:
    """One run of one test; a rerun starts another."""

    marker: markers.Requirement | markers.Exempt | None
    recorded: bool
    own: Ledger = field(default_factory=Ledger)
    teardown: Ledger = field(default_factory=Ledger)
    until_end: ExitStack = field(default_factory=ExitStack)
    result: TestResult | None = None
    failure: BaseException | None = None
    may_be_rerun: bool = False


class _Phase:
    """A test's setup, body or teardown: where its calls go, and whether its time counts."""

    def __init__(
        self,
        scope: Scope | None,
        ledger: Ledger,
        clock: Callable[[], float] | None,
        *,
        is_last: bool = True,
    ) -> None:
        self._scope, self._ledger, self._clock, self._is_last = scope, ledger, clock, is_last

    def __enter__(self) -> None:
        self._outer, context.process.test = context.process.test, self._scope
        if self._clock:
            self._ledger.wall.start(self._clock)

    def __exit__(self, *_: object) -> None:
        try:
            if self._is_last:
                gather_records(self._ledger)
                self._ledger.closed = True
        finally:
            self._ledger.wall.stop()
            context.process.test = self._outer


_ATTEMPT = pytest.StashKey[_Attempt]()
# One for all the empty teardowns, which are kept to the end of the run and never added to.
_NO_CALLS = Ledger()
_EARLIER = pytest.StashKey[TestResult]()


class Recorder:
    """Runs where the tests do, and attaches each test's results to its teardown report."""

    def __init__(self, config: pytest.Config, settings: Settings, origin: Origin) -> None:
        self._settings = settings
        self.dispatcher = startup.create_dispatcher(origin, config.rootpath, settings.source)
        self.dispatcher.worker_index = worker_index_in(config)
        self._names: dict[pytest.Item, str] = {}
        self._instruments = Instruments.for_reports(self.dispatcher, settings)
        self._fixtures = SharedFixtures(
            self.dispatcher, self._instruments, count_all=settings.accel
        )
        self._unreported = Detail()
        self._reporting_process = None if hasattr(config, "workerinput") else os.getpid()
        if settings.wants("lines"):
            config.pluginmanager.register(LineFollower(self._instruments), "gpuaccel-lines")
        selection = Selection(settings.only, settings.allow)
        min_pct = settings.min_pct if settings.accel else None
        self._unmarked = Gate(min_pct, settings.metric, selection, needs_calls=False)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._names = nodes.renamed(session.items)
        wrapping.wrap_all()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        with self._instruments.switched_on():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        self._fixtures.begin_test()
        jupyter.begin_test(item.path)
        attempt = item.stash[_ATTEMPT] = _Attempt(None, recorded=False)
        attempt.marker = _marker_of(item)
        attempt.recorded = isinstance(attempt.marker, markers.Requirement) or (
            attempt.marker is None and (self._settings.accel or uses_fixture(item))
        )
        wrapping.wrap_recent()
        # Or whether a test's own forks can use the GPU would depend on the tests before it.
        attempt.until_end.enter_context(forking.cuda_reserved())
        if self.dispatcher.runs_on_gpu or self._instruments.ledgers:
            listeners = Scope(self.dispatcher, self._instruments.ledgers)
            attempt.until_end.enter_context(timeline.marked("test", item.nodeid, listeners))
        with _Phase(
            self._scope(attempt, attempt.own), attempt.own, self.dispatcher.clock, is_last=False
        ):
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        self._fixtures.follow_requests(request)
        if request.scope == "function":  # its calls are the test's own
            return (yield)
        with self._fixtures.building(fixturedef, request):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        attempt = item.stash[_ATTEMPT]
        if attempt.recorded:
            wrapping.wrap_recent()
        with _Phase(self._scope(attempt, attempt.own), attempt.own, self.dispatcher.clock):
            yield
        attempt.marker = _marker_of(item)  # a fixture or the test may have added one
        if not attempt.recorded:
            markers.fail_if_required(item, self._settings)
            return
        result = attempt.result = self._result(item, attempt)
        result.judged = True
        if result.miss and not self._settings.report_only:
            message = failure_message(
                result.miss, result.gate, result.ledger, self.dispatcher.origin
            )
            # Raised here, a miss is an ordinary failure to xfail, -x, reruns and JUnit XML.
            attempt.failure = pytest.fail.Exception(message, pytrace=False)
            raise attempt.failure

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None]:
        attempt = item.stash[_ATTEMPT]
        if attempt.result is None and (attempt.recorded or self._settings.accel):
            gather_records(attempt.own)  # the setup may have failed
            attempt.own.closed = True
            attempt.result = self._result(item, attempt)
        try:
            with _Phase(self._scope(attempt, attempt.teardown), attempt.teardown, None):
                yield
                if nextitem is None:
                    wait_for_executors()
        finally:
            attempt.until_end.close()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        attempt = item.stash.get(_ATTEMPT, None)
        if attempt and attempt.result and call.when == "call":
            # unittest keeps a test's own failure or skip until now, past a clean-looking call.
            if call.excinfo and call.excinfo.value is not attempt.failure:
                attempt.result = replace(attempt.result, judged=False)
            attempt.result.xfailed = report.skipped and hasattr(report, "wasxfail")
        if attempt:
            attempt.may_be_rerun |= report.failed
        if attempt and call.when == "teardown":
            del item.stash[_ATTEMPT]
            if attempt.result and (earlier := item.stash.get(_EARLIER, None)):
                attempt.result.teardown = with_fallbacks_of(earlier.teardown, attempt.teardown)
            if attempt.result and attempt.may_be_rerun:
                item.stash[_EARLIER] = attempt.result
            shared = self._fixtures.unreported()
            if attempt.result or shared:
                setattr(report, PAYLOAD, self._payload(attempt.result, shared))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, PAYLOAD):  # a rerun's reports are made but never sent
            self._fixtures.mark_reported()
            self._unreported = Detail()

    def live_results(self, item: pytest.Item) -> Recording:
        """Return a view of the running test's calls."""
        attempt = item.stash[_ATTEMPT]

        def results() -> RunResults:
            children.collect()
            test = attempt.result or self._result(item, attempt)
            return RunResults(
                self.dispatcher.origin,
                replace(test.gate, min_pct=None),
                shared={item.nodeid: test.ledger},
                startup_seconds=self.dispatcher.backend.startup_seconds,
                compile_seconds=self.dispatcher.backend.compile_seconds,
            )

        return Recording(results, self.dispatcher.sites.sources)

    def _scope(self, attempt: _Attempt, ledger: Ledger) -> Scope | None:
        if attempt.recorded:
            return Scope(self.dispatcher, (ledger, *self._instruments.ledgers))
        return context.OFF if isinstance(attempt.marker, markers.Exempt) else None

    def _result(self, item: pytest.Item, attempt: _Attempt) -> TestResult:
        name = self._names.get(item, item.nodeid)
        if not attempt.recorded:
            return TestResult(name, replace(self._unmarked, min_pct=None))
        marker = attempt.marker
        gate = (
            marker.gate(self._settings)
            if isinstance(marker, markers.Requirement)
            else self._unmarked
        )
        # A copy, so that no late record can set the report at odds with the verdict.
        own = attempt.own.snapshot()
        result = TestResult(name, gate, own, self._fixtures.used_by(item), attempt.teardown)
        earlier = item.stash.get(_EARLIER, None)
        return after_attempt(earlier, result) if earlier else result

    def _payload(
        self, result: TestResult | None, shared: dict[str, Ledger]
    ) -> serialization.JsonDict:
        """Return what the reporter needs, as plain data where it is in another process."""
        self._unreported.merge_from(self._instruments.take())
        test: TestResult | serialization.JsonDict | None = result
        if result and os.getpid() != self._reporting_process:
            test = serialization.dump_test(result)
        elif result:
            result.teardown = result.teardown.snapshot() if result.teardown else _NO_CALLS
        return {
            "origin": self.dispatcher.origin._asdict(),
            "startup_seconds": self.dispatcher.backend.startup_seconds,
            "compile_seconds": self.dispatcher.backend.compile_seconds,
            "detail": serialization.dump_detail(self._unreported),
            "test": test,
            "shared": serialization.dump_ledgers(shared),
        }


def live_results(request: pytest.FixtureRequest) -> Recording:
    """Return the value of the `gpu_profile` fixture, or skip or fail the test."""
    item = request.node
    attempt = item.stash.get(_ATTEMPT, None)
    if attempt and attempt.recorded:
        return request.config.pluginmanager.get_plugin(RECORDER).live_results(item)  # type: ignore[union-attr]
    if request.config.getoption("no_gpu_accel") or isinstance(_marker_of(item), markers.Exempt):
        pytest.skip(f"{FIXTURE} needs dispatch, which is switched off")
    pytest.fail(
        f"{FIXTURE} was requested after this test began: take it as an argument", pytrace=False
    )


def _marker_of(item: pytest.Item) -> markers.Requirement | markers.Exempt | None:
    try:
        return markers.closest_marker(item)
    except SettingError as error:  # one added at run time; collection has checked the rest
        problem = str(error)
    pytest.fail(problem, pytrace=False)
