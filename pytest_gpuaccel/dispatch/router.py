"""One call's way from its wrapper: does it count, where does it run, and what is recorded."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from contextvars import Token
from itertools import islice
from time import perf_counter
from types import FrameType, GeneratorType, TracebackType
from typing import Any

from pytest_gpuaccel.backends import reasons
from pytest_gpuaccel.backends.boosters.library import BoosterLibrary
from pytest_gpuaccel.backends.contract import ON_GPU, Extension, Fallback, MethodCall, Placer, Watch
from pytest_gpuaccel.dispatch import answers, context, logs, nesting, timeline
from pytest_gpuaccel.dispatch.context import Context, Enclosing
from pytest_gpuaccel.dispatch.engine import Engine
from pytest_gpuaccel.dispatch.placers import placer_of
from pytest_gpuaccel.dispatch.sites import UNKNOWN_SITE
from pytest_gpuaccel.dispatch.verification import Repeat
from pytest_gpuaccel.dispatch.wrapping import ESTIMATOR_ROOTS
from pytest_gpuaccel.errors import BackendError
from pytest_gpuaccel.results.records import NO_USAGE, Call, Ledger, Reason, Target

_ALL_ON_ITS_OWN = Reason(
    "no-implementation",
    "it did the work itself, with no call to an estimator that it holds",
    "accept it with --gpu-allow, or give it estimators that run on the GPU",
)
_HIDDEN_STEP = Reason(
    "no-implementation",
    "it holds a step whose calls cannot be followed",
    "give that step a Python class with its own fit method",
)


def enter(
    stock: Callable[..., Any],
    method: str,
    estimator: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> ActiveCall | None:
    """None leaves the call to stock scikit-learn, unrecorded."""
    here = context.current()
    engine, ledgers = context.scope_of(here)
    if engine is None:
        return None
    outer = here.enclosing if here.enclosing and here.enclosing.open else None
    if outer and outer.estimator_id == id(estimator):
        return None
    in_container = outer is not None and outer.is_container
    if not isinstance(estimator, ESTIMATOR_ROOTS) and not (
        in_container and type(estimator) in nesting.foreign_steps
    ):
        return None

    caller = sys._getframe(2)
    if type(estimator).__name__ in nesting.PLUMBING_NAMES and nesting.is_plumbing(
        estimator, method, caller, in_container=in_container
    ):
        return None
    if (site := _site(engine, caller, here, outer)) is None:
        return None
    is_built_inside = (
        outer is not None and in_container and nesting.is_built_by(outer.container, estimator)
    )
    call = MethodCall(estimator, method, args, kwargs, stock, is_built_inside=is_built_inside)
    return ActiveCall(call, site, engine, ledgers, here, outer)


def enter_function(
    stock: Callable[..., Any], module: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> ActiveCall | None:
    """As `enter`, for a function that an extension counts."""
    here = context.current()
    engine, ledgers = context.scope_of(here)
    call = MethodCall(None, name, args, kwargs, stock, module)
    if engine is None or placer_of(engine.backend, call) is None:
        return None
    outer = here.enclosing if here.enclosing and here.enclosing.open else None
    site = _site(engine, sys._getframe(2), here, outer)
    return None if site is None else ActiveCall(call, site, engine, ledgers, here, outer)


def _site(engine: Engine, caller: FrameType, here: Context, outer: Enclosing | None) -> str | None:
    """None where a library's estimator uses another inside itself."""
    site = engine.sites.find(caller, nested=bool(outer or here.launch_site)) or here.launch_site
    if site is None and outer:
        return outer.site if outer.is_container else None
    return site or UNKNOWN_SITE


class ActiveCall:
    """A call that counts. Leaving its `with` block records it."""

    _token: Token[Context]
    _began: float
    _range: int | None = None
    _placer: Placer
    _watch: Watch | None = None

    def __init__(
        self,
        call: MethodCall,
        site: str,
        engine: Engine,
        ledgers: tuple[Ledger, ...],
        here: Context,
        outer: Enclosing | None,
    ) -> None:
        self.call = call
        self._engine = engine
        self._ledgers = ledgers
        self._outer = outer
        self._held = nesting.held_estimators(call.estimator)
        self._state = Enclosing(id(call.estimator), bool(self._held), site)
        self._state.container = call.estimator if self._held else None
        self._inside = Context(here.pinned, here.watch, self._state, None, here.region)
        self._reason: Reason | None = None
        # What the next record adds to the count. A generator's steps after the first add only time.
        self._count = 1
        self._lazy = False

    def __enter__(self) -> None:
        self._state.open = True
        self._token = context.variable.set(self._inside)
        for ledger in self._ledgers:
            ledger.call_began(self)
        if self._engine.runs_on_gpu:
            self._range = self._engine.backend.begin_range(self.call.name)
        self._began = perf_counter()

    def intercept(self) -> Any:
        """The result, or NotImplemented where the stock method is to compute it."""
        __tracebackhide__ = True
        engine = self._engine
        if self._held:
            self._reason = None if nesting.adopt(self._held) else _HIDDEN_STEP
            return NotImplemented
        self._placer = placer = placer_of(engine.backend, self.call) or engine.backend
        if engine.runs_on_gpu and (watch := answers.begin_watch(placer, self.call)):
            self._watch = watch
            return NotImplemented
        self._reason = engine.plan(placer, self.call)
        if logs.is_on(logs.DEBUG):
            logs.planned(self.call, self._reason)
        if not engine.runs_on_gpu:
            # A booster that is asked for a GPU needs one even where it would then refuse the call.
            asks_for_gpu = self._reason is None or isinstance(placer, BoosterLibrary)
            if asks_for_gpu and isinstance(placer, Extension):
                return placer.run_without_gpu(self.call)
            return NotImplemented
        if self._reason is None:
            started_before = engine.backend.own_startup_seconds
            try:
                return (
                    self._run_verified()
                    if engine.origin.verified
                    else engine.run(placer, self.call)
                )
            except Fallback as fallback:
                self._reason = fallback.reason
            finally:
                self._state.inner_seconds += engine.backend.own_startup_seconds - started_before
        if self._reason is reasons.FORKED_PROCESS or placer is not engine.backend:
            return NotImplemented
        return engine.backend.run_on_cpu(self.call)

    def _run_verified(self) -> Any:
        began = perf_counter()
        repeat = Repeat(self.call)
        self._state.inner_seconds += perf_counter() - began
        result = self._engine.run(self._placer, self.call)
        if is_lazy := type(result) is GeneratorType:
            result = list(result)
        began = perf_counter()
        if found := repeat.differences(result, self._engine.backend.agreement(self.call.estimator)):
            for ledger in self._ledgers:
                ledger.note_difference(f"{self.call.name} at {self._state.site}", "; ".join(found))
        self._state.inner_seconds += perf_counter() - began
        return (stage for stage in result) if is_lazy else result

    def finish(self, result: Any) -> Any:
        engine = self._engine
        if self._watch:
            self._reason = answers.end_watch(self._placer, self._watch, result)
            for ledger in self._ledgers if engine.origin.verified and not self._reason else ():
                ledger.note_unverified(self.call.name)
        elif not (self._held or engine.runs_on_gpu) and self._placer is engine.backend:
            engine.backend.predicted(self.call, self._reason or ON_GPU)
        if type(result) is GeneratorType:
            self._lazy = True
            return self._follow(result)
        return result

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        elapsed = perf_counter() - self._began
        if self._range is not None:
            self._engine.backend.end_range(self._range)
        if self._watch:
            with suppress(Exception):  # it is still open only if the call raised, which says more
                self._watch.close()
        if isinstance(error, BackendError):  # in case the user's code goes on without a word
            for ledger in self._ledgers:
                ledger.note_loss(str(error))
        context.variable.reset(self._token)
        self._state.open = False
        if not self._lazy:  # a new generator has computed nothing yet
            self._record(elapsed, kind)
        self._lazy = False
        for ledger in self._ledgers:
            ledger.call_ended(self)

    def _record(self, elapsed: float, kind: type[BaseException] | None) -> None:
        state = self._state
        apart, state.inner_seconds = state.inner_seconds, 0.0
        if self._outer:
            self._outer.inner_seconds += elapsed
            self._outer.inner_counted |= kind is None
            self._outer.inner_raised |= kind is not None
        if kind and state.is_container and state.inner_raised:
            return  # the call inside is listed, and says more
        record, seconds = self._describe(kind), max(elapsed - apart, 0.0)
        count = 1 if kind else self._count
        usage = self._engine.backend.take_usage() if self._engine.runs_on_gpu else NO_USAGE
        for ledger in self._ledgers:
            ledger.add(record, seconds, count)
            if usage != NO_USAGE:
                ledger.add_usage(self.call.name, usage)
            if ledger.spans is not None:
                ledger.add_span(timeline.of_call(record, usage, self._began, elapsed))
        if record.reason and record.reason.traceback:
            logs.internal_error(record)
        if count and logs.is_on(logs.INFO):
            logs.finished(record, seconds, usage, self._engine.origin)
        self._count = 0

    def _describe(self, raised: type[BaseException] | None) -> Call:
        state, reason = self._state, self._reason
        target: Target
        if raised:
            target, reason = "raised", None
        elif state.is_container and reason is None:
            target, reason = (
                ("container", None) if state.inner_counted else ("cpu", _ALL_ON_ITS_OWN)
            )
        else:
            target = "cpu" if reason else "gpu"
        name, error = self.call.owner, raised.__name__ if raised else None
        return Call(name, self.call.method, target, state.site, reason, error, self._inside.region)

    def _follow(self, stages: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """A generator such as `staged_predict` computes in `next()`, so each one re-enters."""
        sent, given = None, 0
        try:
            while True:
                with self:
                    try:
                        try:
                            stage = stages.send(sent)
                        except Fallback as fallback:
                            self._reason, self._count = fallback.reason, 1
                            stages = self._stock_stages(given)
                            stage = next(stages)
                    except StopIteration as end:
                        return end.value
                sent, given = (yield stage), given + 1
        finally:
            stages.close()

    def _stock_stages(self, first: int) -> Generator[Any, Any, Any]:
        """Those that are left when the GPU fails part of the way, which count as a CPU call."""
        call = self.call
        stages = self._engine.backend.run_on_cpu(call)
        if stages is NotImplemented:
            stages = call.stock(call.estimator, *call.args, **call.kwargs)
        yield from islice(stages, first, None)
