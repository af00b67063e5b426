"""Records the calls made before any test runs, as conftest.py files and modules are imported."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import pytest

from pytest_gpuaccel.child_start import ImportWatcher
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.plugin import nodes
from pytest_gpuaccel.plugin.options import may_fork_tests
from pytest_gpuaccel.results import serialization
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.settings import Settings

if TYPE_CHECKING:
    from pytest_gpuaccel.dispatch.dispatcher import Dispatcher

_START_UP = "conftest.py and plugins (collection)"

_WORKER = "PYTEST_XDIST_WORKER"


class ImportRecorder:
    """Keeps ledgers under the same keys in every xdist worker, so that the total counts each once.

    It neither imports scikit-learn nor starts the GPU before a conftest.py needs it to, since that
    file may first set the variables that they read.
    """

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._root = config.rootpath
        self._settings = settings
        self._may_fork = may_fork_tests(config)
        self._ledgers = {_START_UP: Ledger()}
        self._dispatcher: Dispatcher | None = None
        self._watcher = ImportWatcher("sklearn", self._await_first_call)
        self._recording = ExitStack()
        config.add_cleanup(self.stop)

    def follow_conftests(self) -> None:
        """Record from the first call that a conftest.py makes."""
        if "sklearn" in sys.modules:
            self._await_first_call()
        else:
            sys.meta_path.insert(0, self._watcher)

    def follow_collection(self, dispatcher: Dispatcher) -> None:
        """Record the rest of collection with the session's dispatcher."""
        self.stop()
        self._dispatcher = dispatcher
        self._recording.enter_context(self._recorded(dispatcher, _START_UP))

    def stop(self) -> None:
        """Stop recording, and keep the ledgers."""
        with suppress(ValueError):
            sys.meta_path.remove(self._watcher)
        self._recording.close()

    def finish(self) -> serialization.JsonDict:
        """Stop recording, and return the ledgers as plain data."""
        self.stop()
        self._dispatcher = None
        return serialization.dump_ledgers(
            {key: ledger for key, ledger in self._ledgers.items() if ledger}
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        if self._dispatcher is None:
            return (yield)
        with self._recorded(self._dispatcher, f"{nodes.name_of(collector)} (collection)"):
            return (yield)

    def _await_first_call(self) -> None:
        # The same error comes again, as a usage error, when the session starts. An ImportError
        # means that this package's own import of scikit-learn has brought us here.
        with suppress(GpuAccelError, ImportError):
            from pytest_gpuaccel.dispatch import context, startup

            startup.install_wrappers(self._settings.backend)
            context.process.at_first_call = self._start
            self._recording.callback(setattr, context.process, "at_first_call", None)

    def _start(self) -> None:
        from pytest_gpuaccel.dispatch import startup
        from pytest_gpuaccel.dispatch.dispatcher import resolve_mode, with_repeats

        given = self._settings
        with suppress(GpuAccelError):
            index = worker_index_of(os.environ.get(_WORKER, ""))
            origin = resolve_mode(given.mode, given.backend, index, may_fork=self._may_fork)
            origin = with_repeats(origin, given, "--gpu-")
            dispatcher = startup.create_dispatcher(origin, self._root, given.source)
            dispatcher.worker_index = index
            self._recording.enter_context(self._recorded(dispatcher, _START_UP))

    @contextmanager
    def _recorded(self, dispatcher: Dispatcher, key: str) -> Iterator[None]:
        from pytest_gpuaccel.dispatch import context
        from pytest_gpuaccel.dispatch.workers.gathering import gather_records

        ledger = self._ledgers.setdefault(key, Ledger())
        with context.test_scope(context.Scope(dispatcher, (ledger,))):
            try:
                yield
            finally:
                gather_records(ledger, work_may_go_on=True)


def worker_index_in(config: pytest.Config) -> int:
    """Return the number of the xdist worker that has this configuration, or 0."""
    return worker_index_of(getattr(config, "workerinput", {}).get("workerid", ""))


def worker_index_of(worker_id: str) -> int:
    """Return the number in an xdist worker's id, or 0."""
    return int("".join(filter(str.isdigit, worker_id)) or 0)
