"""Decides whether a run uses the plugin, and loads the rest of it only then."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import pytest

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.plugin import options
from pytest_gpuaccel.plugin.options import PAYLOAD, uses_fixture
from pytest_gpuaccel.settings import DEFAULT_BACKEND, Settings

if TYPE_CHECKING:
    from pytest_gpuaccel.api.recordings import Recording
    from pytest_gpuaccel.plugin.imports import ImportRecorder
    from pytest_gpuaccel.plugin.recorder import Recorder
    from pytest_gpuaccel.plugin.reporter import CollectionInfo, Reporter
    from pytest_gpuaccel.results.run import Origin

_MARKERS = ("require_gpu", "no_gpu_accel")
_IMPORTS: pytest.StashKey[ImportRecorder] = pytest.StashKey()


@pytest.hookimpl
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # The same error comes again, as a usage error, if the run needs the backend.
    with suppress(GpuAccelError):
        settings = options.read_early(early_config)
        if settings and settings.backend != DEFAULT_BACKEND:
            from pytest_gpuaccel.dispatch.startup import prepare_early

            # cuml.accel replaces classes, so it must be on before a conftest.py imports one.
            prepare_early(settings.mode, settings.backend)
        if settings and settings.accel:
            _import_recorder(early_config, settings).follow_conftests()


def _import_recorder(config: pytest.Config, settings: Settings) -> ImportRecorder:
    if _IMPORTS not in config.stash:
        from pytest_gpuaccel.plugin.imports import ImportRecorder

        config.stash[_IMPORTS] = ImportRecorder(config, settings)
    return config.stash[_IMPORTS]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "require_gpu(min_pct=100, *, metric=None, only=(), allow=()): fail the test unless at "
        "least min_pct % of its scikit-learn calls run on the GPU.",
    )
    config.addinivalue_line(
        "markers", "no_gpu_accel: run the test on plain scikit-learn, and count none of its calls."
    )
    with as_usage_error():
        settings = options.read(config, config.option)
    config.pluginmanager.register(Activation(config, settings), "gpuaccel-activation")


@contextmanager
def as_usage_error() -> Iterator[None]:
    """Turn our errors into pytest's usage errors, on one line."""
    try:
        yield
    except GpuAccelError as error:
        raise pytest.UsageError(" ".join(str(error).splitlines())) from None


def _uses_plugin(item: pytest.Item) -> bool:
    return uses_fixture(item) or any(mark.name in _MARKERS for mark in item.iter_markers())


@pytest.fixture
def gpu_profile(request: pytest.FixtureRequest) -> Recording:
    """This test's live GPU coverage: its own and its fixtures' calls, as its gate sees them."""
    from pytest_gpuaccel.plugin.recorder import live_results

    return live_results(request)


class Activation:
    """Starts the recorder where tests run, and the reporter where their reports arrive."""

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config = config
        self._settings = settings
        self._disabled: bool = config.getoption("no_gpu_accel")
        self._is_worker = hasattr(config, "workerinput")
        self._recorder: Recorder | None = None
        self._reporter: Reporter | None = None
        self._collected: CollectionInfo = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if _IMPORTS in self._config.stash:
            self._config.stash[_IMPORTS].stop()
        if self._disabled or self._config.getoption("collectonly"):
            return
        with self._usage_errors():
            if self._settings.accel:
                self._follow_collection(self._start())
            elif self._config.getoption("gpu_mode") == "gpu":
                self._resolve_mode()  # the GPU is checked even if no test uses it

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            if _IMPORTS in self._config.stash:
                self._collected["collection"] = self._config.stash[_IMPORTS].finish()
                self._pass_on_collection()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        collected = len(items)
        yield  # other plugins add markers and deselect tests
        self._collected["dropped"] = max(collected - len(items), 0)
        marked = [item for item in items if _uses_plugin(item)]
        if marked:
            with self._usage_errors():
                self._read_markers(marked)
        if "error" in self._collected:
            items.clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        yield
        if self._recorder is None and not self._disabled and item.get_closest_marker(_MARKERS[0]):
            from pytest_gpuaccel.plugin.markers import fail_if_required

            fail_if_required(item, self._settings)

    @pytest.hookimpl(tryfirst=True)  # before JUnit XML reads the report's properties
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._is_worker:
            return
        if hasattr(report, PAYLOAD):
            # pytest keeps every report to the end, and need not keep our data twice.
            payload, vars(report)[PAYLOAD] = getattr(report, PAYLOAD), None
            if payload:
                self._started_reporter().add(report, payload)
        elif str(report.when) == "???" and self._reporter:  # xdist's or pytest-forked's crash
            self._reporter.add_crash(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        self._collected.update(getattr(node, "workeroutput", {}).get(PAYLOAD, {}))
        self._pass_on_collection()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if self._is_worker:
            self._config.workeroutput[PAYLOAD] = self._collected  # type: ignore[attr-defined]
            return (yield)
        result = yield
        if "error" in self._collected:
            raise pytest.UsageError(self._collected["error"])
        return result

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._disabled and (count := self._collected.get("gated", 0)):
            markers = "marker" if count == 1 else "markers"
            line = f"--no-gpu-accel disabled {count} require_gpu {markers}"
            terminalreporter.write_line(line, yellow=True)

    @contextmanager
    def _usage_errors(self) -> Iterator[None]:
        """Raise usage errors, or in a worker, where that would look like a crash, pass them on."""
        try:
            with as_usage_error():
                yield
        except pytest.UsageError as error:
            if not self._is_worker:
                raise
            self._collected.setdefault("error", str(error))

    def _read_markers(self, marked: list[pytest.Item]) -> None:
        from pytest_gpuaccel.plugin.markers import Requirement, closest_marker

        gated = sum(isinstance(closest_marker(item), Requirement) for item in marked)
        self._collected["gated"] = gated
        if self._disabled or self._config.getoption("collectonly"):
            return
        if gated or any(map(uses_fixture, marked)):
            self._start()
        elif self._recorder is None:
            from pytest_gpuaccel.plugin.exemption import Exemption

            self._config.pluginmanager.register(Exemption(), "gpuaccel-exemption")

    def _follow_collection(self, recorder: Recorder) -> None:
        # xdist's controller collects nothing, and its workers must not count as its children.
        if not self._config.pluginmanager.has_plugin("dsession"):
            imports = _import_recorder(self._config, self._settings)
            imports.follow_collection(recorder.dispatcher)
            self._config.pluginmanager.register(imports, "gpuaccel-imports")

    def _pass_on_collection(self) -> None:
        if self._reporter:
            self._reporter.add_shared(self._collected.get("collection", {}))

    def _start(self) -> Recorder:
        if self._recorder:
            return self._recorder
        reporter = self._started_reporter() if not self._is_worker else None
        if self._is_worker and not self._settings.accel:
            self._new_reporter()  # its controller has had no cause to check the files
        origin = self._resolve_mode()
        if reporter:
            reporter.begin(origin)

        from pytest_gpuaccel.plugin.recorder import RECORDER, Recorder

        self._recorder = Recorder(self._config, self._settings, origin)
        self._config.pluginmanager.register(self._recorder, RECORDER)
        return self._recorder

    def _resolve_mode(self) -> Origin:
        from pytest_gpuaccel.backends.registry import find_backend
        from pytest_gpuaccel.dispatch.dispatcher import resolve_mode, with_repeats
        from pytest_gpuaccel.dispatch.sources import check_packages
        from pytest_gpuaccel.plugin.imports import worker_index_in

        given = self._config.getoption("gpu_backend")
        find_backend(self._settings.backend, "--gpu-backend" if given else "gpu_backend")
        option = "--gpu-source" if self._config.getoption("gpu_source") else "gpu_source"
        check_packages(self._config.rootpath, self._settings.source, option)
        origin = resolve_mode(
            self._settings.mode,
            self._settings.backend,
            worker_index_in(self._config),
            may_fork=options.may_fork_tests(self._config),
        )
        return with_repeats(origin, self._settings, "--gpu-")

    def _started_reporter(self) -> Reporter:
        if self._reporter is None:
            self._reporter = self._new_reporter()
            self._config.pluginmanager.register(self._reporter, "gpuaccel-reporter")
        return self._reporter

    def _new_reporter(self) -> Reporter:
        from pytest_gpuaccel.plugin.reporter import Reporter

        return Reporter(self._config, self._settings, self._collected)
