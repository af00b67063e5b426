"""Records the calls of a block or a function, and names its parts."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple, overload

from pytest_gpuaccel.api.installation import start_dispatcher
from pytest_gpuaccel.api.recordings import Recording
from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.dispatch import context, wrapping
from pytest_gpuaccel.dispatch.context import ProfileScope, Scope
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.dispatch.workers.gathering import gather_records
from pytest_gpuaccel.errors import GpuAccelError, SettingError
from pytest_gpuaccel.profiling.decorating import Function, decorated
from pytest_gpuaccel.profiling.instruments import Instruments
from pytest_gpuaccel.profiling.regions import Region
from pytest_gpuaccel.results.detail import Detail
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.settings import DEFAULT_BACKEND, Mode, parse_mode


@overload
def profile(function: Function, /) -> Function: ...
@overload
def profile(
    *,
    mode: Mode | None = None,
    backend: str | None = None,
    lines: bool = False,
    kernels: bool = False,
) -> Profile: ...
def profile(
    function: Any = None,
    /,
    *,
    mode: Mode | None = None,
    backend: str | None = None,
    lines: bool = False,
    kernels: bool = False,
) -> Any:
    """Dispatch and record the calls made in a `with` block, or in a decorated function.

    The mode and backend default to those in force, from a test, another profile or `install()`,
    and otherwise to the defaults of `install()`. `lines` times each line of your code. `kernels`
    lists what the GPU ran, and needs the `cupti` extra.
    """
    result = Profile(mode=mode, backend=backend, lines=lines, kernels=kernels)
    return result if function is None else result(function)


def region(name: str) -> Region:
    """Name a `with` block or a decorated function, so that it has its own share and time."""
    return Region(name)


class _Startup(NamedTuple):
    seconds: float
    compiling: float

    @classmethod
    def of(cls, backend: BuiltInBackend) -> _Startup:
        return cls(backend.startup_seconds, backend.compile_seconds)


class _Started(NamedTuple):
    dispatcher: Dispatcher
    instruments: Instruments
    startup_before: _Startup


class Profile(Recording):
    """The calls of one `with` block or of a decorated function, readable during and after."""

    def __init__(
        self,
        *,
        mode: Mode | None = None,
        backend: str | None = None,
        lines: bool = False,
        kernels: bool = False,
    ) -> None:
        super().__init__(self._so_far, self._sources_at)
        self._mode = None if mode is None else parse_mode(mode, "mode")
        self._backend = backend
        self._lines, self._kernels = bool(lines), bool(kernels)
        self._lock = threading.RLock()
        self._ledger, self._detail = Ledger(), Detail()
        self._started: _Started | None = None
        self._startup_after = _Startup(0.0, 0.0)
        self._state: Literal["recording", "paused", "stopped"] = "recording"
        # One for each block or call that is under way.
        self._scopes: list[ProfileScope] = []
        self._block = ExitStack()

    def __enter__(self) -> Profile:
        if self._started:
            raise GpuAccelError("this profile has been used: call profile() again for a new one")
        self._block.enter_context(self._recording())
        return self

    def __exit__(self, *_: object) -> None:
        self._block.close()

    def __call__(self, function: Function) -> Function:
        """Record every call of the function. Its attribute `profile` holds the results."""
        wrapper = decorated(function, self._recording)
        wrapper.profile = self  # type: ignore[attr-defined]
        return wrapper

    def pause(self) -> None:
        """Leave out what follows. It is still dispatched, and a gate still counts it."""
        if self._state == "recording":
            self._set_state("paused")

    def resume(self) -> None:
        """Record again after `pause()`."""
        if self._state == "stopped":
            raise GpuAccelError("this profile has been stopped: use pause() for one that resumes")
        self._set_state("recording")

    def stop(self) -> None:
        """Stop recording for good. Later calls are still dispatched."""
        self._require_started()
        gather_records(self._ledger)
        self._set_state("stopped")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it as a new profile, since a decorated function can go to another process."""
        options = {"mode": self._mode, "backend": self._backend}
        return partial(Profile, **options, lines=self._lines, kernels=self._kernels), ()  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return super().__repr__() if self._started else "<Profile: not started>"

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self._started else None

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self) if self._started else repr(self))

    @contextmanager
    def _recording(self) -> Iterator[None]:
        __tracebackhide__ = True
        here = context.current()
        scope = context.scope_of(here)
        if self._ledger in scope.ledgers:  # the decorated function calls itself
            yield
            return
        with self._lock:
            dispatcher = self._dispatcher_in(scope)
            instruments = self._require_started().instruments
            profile_scope = ProfileScope(dispatcher, self._active_ledgers(), here.profile)
        with (
            instruments.switched_on(),
            instruments.following_thread(),
            self._in_scope(profile_scope),
        ):
            yield

    @contextmanager
    def _in_scope(self, profile_scope: ProfileScope) -> Iterator[None]:
        __tracebackhide__ = True
        with self._lock:
            self._scopes.append(profile_scope)
            self._update_clock()
        context.variable.set(context.current()._replace(profile=profile_scope))
        try:
            yield
        finally:
            with self._lock:
                self._collect_detail()
                self._scopes.remove(profile_scope)
                self._update_clock()
            if not self._scopes:  # or the calls under way may be another thread's to finish
                gather_records(self._ledger)
            profile_scope.open = False
            if (here := context.current()).profile is profile_scope:
                context.variable.set(here._replace(profile=profile_scope.outer))

    def _active_ledgers(self) -> tuple[Ledger, ...]:
        if self._state == "recording":
            return self._ledger, *self._require_started().instruments.ledgers
        return (Ledger(),)  # which nobody reads: only recorded child processes are dispatched

    def _set_state(self, state: Literal["recording", "paused", "stopped"]) -> None:
        with self._lock:
            self._collect_detail()
            self._state = state
            self._update_clock()
            for profile_scope in self._scopes:
                profile_scope.ledgers = self._active_ledgers()
            if self._started:
                self._started.instruments.scope_changed()

    def _update_clock(self) -> None:
        if self._scopes and self._state == "recording":
            self._ledger.wall.start(self._scopes[0].dispatcher.clock)
        else:
            self._ledger.wall.stop()

    def _collect_detail(self) -> None:
        if self._started:
            new_detail = self._started.instruments.take()
            if self._state != "recording":
                new_detail.activities = None  # which CUPTI follows regardless
            elif self._scopes:
                self._startup_after = _Startup.of(self._started.dispatcher.backend)
            self._detail.merge_from(new_detail)

    def _require_started(self) -> _Started:
        if self._started is None:
            raise GpuAccelError(
                "this profile has not started: use `with profile() as result:`, "
                "or call the function that it decorates"
            )
        return self._started

    def _so_far(self) -> RunResults:
        dispatcher, _, before = self._require_started()
        with self._lock:
            self._collect_detail()
            results = RunResults(dispatcher.origin, shared={"profile": self._ledger})
            results.detail.merge_from(self._detail)
        results.startup_seconds = max(self._startup_after.seconds - before.seconds, 0.0)
        results.compile_seconds = max(self._startup_after.compiling - before.compiling, 0.0)
        return results

    def _sources_at(self, sites: Iterable[str]) -> dict[str, str]:
        return self._require_started().dispatcher.sites.sources(sites)

    def _dispatcher_in(self, outer: Scope) -> Dispatcher:
        if self._started is None:
            inherited = outer.dispatcher.origin.backend if outer.dispatcher else DEFAULT_BACKEND
            before = _Startup.of(find_backend(self._backend or inherited))
            dispatcher = _choose_dispatcher(outer, self._mode, self._backend)
            instruments = Instruments(dispatcher, lines=self._lines, kernels=self._kernels)
            self._started = _Started(dispatcher, instruments, before)
            self._detail = instruments.take()
            return dispatcher
        # Later calls of a decorated function must not mix predictions with measurements.
        own = self._started.dispatcher
        outer = outer if outer.ledgers else Scope(own)
        return _choose_dispatcher(outer, own.origin.mode, own.origin.backend)


def _choose_dispatcher(outer: Scope, mode: Mode | None, backend: str | None) -> Dispatcher:
    if outer.dispatcher is None:
        return start_dispatcher(mode, backend or DEFAULT_BACKEND)
    origin = outer.dispatcher.origin
    if mode in (None, "auto", origin.mode) and backend in (None, origin.backend):
        wrapping.wrap_recent()
        return outer.dispatcher
    if outer.ledgers:
        raise SettingError(
            f"profile() cannot change the mode or backend of the test or profile around it "
            f"({origin.mode!r}, {origin.backend!r}): leave those arguments out"
        )
    return start_dispatcher(mode or origin.mode, backend or origin.backend)
