"""Dispatch and recording from Python, without pytest."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any

from pytest_gpuaccel.dispatch import context, switch, wrapping
from pytest_gpuaccel.dispatch.context import Scope, Watch
from pytest_gpuaccel.dispatch.engine import Engine, settle_mode
from pytest_gpuaccel.dispatch.workers.settling import settle
from pytest_gpuaccel.errors import GpuAccelError, SettingError
from pytest_gpuaccel.reports import json_report, kinds
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.results.shares import Share
from pytest_gpuaccel.settings import (
    DEFAULT_BACKEND,
    Metric,
    Mode,
    mode_from_environment,
    parse_mode,
)

_log = logging.getLogger("pytest_gpuaccel")


def install(*, mode: Mode | None = None, backend: str = DEFAULT_BACKEND) -> None:
    """Send supported scikit-learn calls in this process to the GPU, until `uninstall()`.

    `mode` defaults to `GPUACCEL_MODE`, then to "auto". In "gpu" mode a missing GPU raises
    `GpuAccelError`; in "auto" mode a missing driver is logged, and calls stay on the CPU.
    """
    engine = _start(mode, backend)
    if engine.origin.note:
        _log.warning("pytest-gpuaccel: %s, so scikit-learn stays on the CPU", engine.origin.note)
    context.process.installed = Scope(engine)


def uninstall() -> None:
    """Undo `install()`. A running test's or profile's dispatch is not affected."""
    context.process.installed = context.OFF


def profile(*, mode: Mode | None = None, backend: str | None = None) -> Profile:
    """Dispatch and record the calls made inside a `with` block.

    The mode and backend default to those in force, from a test, another profile or `install()`,
    and otherwise to the defaults of `install()`.
    """
    return Profile(mode=mode, backend=backend)


class Recording:
    """Recorded calls, read afresh each time. `str()` gives the terminal summary."""

    def __init__(self, results: Callable[[], RunResults]) -> None:
        self._results = results

    @property
    def predicted(self) -> bool:
        """Whether the figures are predictions, with every call run on the CPU."""
        return self._results().origin.predicted

    @property
    def gpu_calls(self) -> int:
        return int(self._share("calls").gpu)

    @property
    def cpu_calls(self) -> int:
        return int(self._share("calls").cpu)

    @property
    def pct(self) -> float | None:
        """The percentage on the GPU, or None where nothing counted."""
        return self._share().pct

    def to_dict(self) -> dict[str, Any]:
        """The mode, the totals and the calls, with the fields of the JSON report."""
        return json_report.profile_document(self._results())

    def __str__(self) -> str:
        return kinds.render("term-full", self._results()).rstrip()

    def __repr__(self) -> str:
        calls = f"{self.gpu_calls} GPU calls, {self.cpu_calls} CPU calls"
        return f"<{type(self).__name__}: {calls}{', predicted' * self.predicted}>"

    def _share(self, metric: Metric | None = None) -> Share:
        results = self._results()
        return results.gate.share(results.total, metric)


class Profile(Recording):
    """The calls of one `with profile()` block, readable during it and after it."""

    def __init__(self, *, mode: Mode | None = None, backend: str | None = None) -> None:
        super().__init__(self._so_far)
        self._mode = None if mode is None else parse_mode(mode, "mode")
        self._backend = backend
        self._ledger = Ledger()
        self._watch: Watch | None = None
        self._startup_seconds = 0.0

    def __enter__(self) -> Profile:
        if self._watch is not None:
            raise GpuAccelError("this profile has been used: call profile() again for a new one")
        here = context.current()
        self._watch = Watch(self._choose_engine(context.scope_of(here)), self._ledger, here.watch)
        context.variable.set(here._replace(watch=self._watch))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        watch = self._entered()
        settle(self._ledger)
        self._startup_seconds = watch.engine.backend.startup_seconds
        watch.open = False
        here = context.current()
        if here.watch is watch:
            context.variable.set(here._replace(watch=watch.outer))

    def __repr__(self) -> str:
        return "<Profile: not started>" if self._watch is None else super().__repr__()

    def _entered(self) -> Watch:
        if self._watch is None:
            raise GpuAccelError("this profile has not started: use `with profile() as result:`")
        return self._watch

    def _so_far(self) -> RunResults:
        watch = self._entered()
        startup = watch.engine.backend.startup_seconds if watch.open else self._startup_seconds
        return RunResults(
            watch.engine.origin, shared={"profile": self._ledger}, startup_seconds=startup
        )

    def _choose_engine(self, outer: Scope) -> Engine:
        if outer.engine is None:
            return _start(self._mode, self._backend or DEFAULT_BACKEND)
        origin = outer.engine.origin
        if self._mode in (None, "auto", origin.mode) and self._backend in (None, origin.backend):
            wrapping.wrap_recent()
            return outer.engine
        if outer.ledgers:
            raise SettingError(
                f"profile() cannot change the mode or backend of the test or profile around it "
                f"({origin.mode!r}, {origin.backend!r}): leave those arguments out"
            )
        return _start(self._mode or origin.mode, self._backend or origin.backend)


def _start(mode: Mode | None, backend: str) -> Engine:
    chosen = (mode_from_environment() or "auto") if mode is None else parse_mode(mode, "mode")
    return switch.prepare(settle_mode(chosen, backend), Path.cwd())
