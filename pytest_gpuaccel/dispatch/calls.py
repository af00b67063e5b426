"""A call that counts: where it runs, how long it takes, and what is recorded."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import suppress
from contextvars import Token
from itertools import islice
from types import GeneratorType, TracebackType
from typing import Any

from pytest_gpuaccel.backends.built_in import BuiltInExtension
from pytest_gpuaccel.backends.contract import ON_GPU, Extension, Watch
from pytest_gpuaccel.clock import now
from pytest_gpuaccel.compat.functions import Kind, kind_of
from pytest_gpuaccel.compat.lineage import lineage_of
from pytest_gpuaccel.dispatch import answers, context, logs, nesting, provenance, steps, timeline
from pytest_gpuaccel.dispatch.context import Context, Enclosing
from pytest_gpuaccel.dispatch.engine import Engine
from pytest_gpuaccel.dispatch.verification import Repeat
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.errors import BackendError
from pytest_gpuaccel.method_call import Fallback, MethodCall
from pytest_gpuaccel.results.records import NO_USAGE, Call, Check, Ledger, Reason, Target

_ALL_ON_ITS_OWN = Reason(
    "no-implementation",
    "it did the work itself, with no call to an estimator that it holds",
    "accept it with --gpu-allow, or give it estimators that run on the GPU",
)
# Three times as quick as a named tuple's own constructor, and must be given every field.
_new = tuple.__new__
_UNKNOWN_CLASS_CODES = ("no-implementation", "subclass")
_HIDDEN_STEP = Reason(
    "no-implementation",
    "it holds a step whose calls cannot be followed",
    "give that step a Python class with its own fit method",
)


class ActiveCall:
    """A call that counts. Leaving its `with` block records it."""

    _token: Token[Context]
    _began: float
    _range: int | None = None
    _watch: Watch | None = None
    _reason: Reason | None = None
    # What the next record adds to the count. A generator's steps after the first add only time.
    _count = 1
    _lazy = False
    # Of one of scikit-learn's functions.
    _kind: Kind | None = None

    def __init__(
        self,
        call: MethodCall,
        known: provenance.Provenance,
        site: str,
        engine: Engine,
        ledgers: tuple[Ledger, ...],
        here: Context,
        outer: Enclosing | None,
    ) -> None:
        self.call = call
        self._engine = engine
        self._ledgers = ledgers
        self._placer = placer = known.placer
        self._module = known.module
        self._outer = outer
        estimator, library = call.estimator, known.library
        if estimator is None:
            self._kind = kind_of(call.module, call.method)
            is_container = self._kind == "driver" and placer is engine.backend
            given = (*call.args[:1], call.kwargs.get("estimator"))
            held = nesting.estimators_among(given) if is_container else []
        elif known.is_stock:
            is_container = bool(held := nesting.held_estimators(estimator))
        else:
            held = nesting.held_estimators(estimator)
            is_container = nesting.is_container(estimator, call.method, held)
            if held and placer is engine.backend and nesting.descends_from_container(estimator):
                library = None  # its steps must count
        self._held = held
        self._state = Enclosing(
            id(estimator),
            site,
            is_container,
            is_container or bool(held),
            None if is_container else library,
            outer,
        )
        self._inside = _new(
            Context, (here.pinned, here.watch, self._state, None, here.region, False)
        )

    def __enter__(self) -> None:
        self._state.open, self._state.estimator = True, self.call.estimator
        self._token = context.variable.set(self._inside)
        for ledger in self._ledgers:
            ledger.call_began(self)
        if self._engine.runs_on_gpu:
            self._range = self._engine.backend.begin_range(self.call.name)
        self._began = now()

    def intercept(self) -> Any:
        """The result, or NotImplemented where the stock method is to compute it."""
        __tracebackhide__ = True
        engine, placer, state = self._engine, self._placer, self._state
        follows_steps = not self._held or nesting.adopt(self._held)
        if not follows_steps and placer is engine.backend:
            self._reason = _HIDDEN_STEP
            return NotImplemented
        if state.is_container:
            return NotImplemented
        is_function = self.call.estimator is None
        if is_function and placer is engine.backend and self.call.method not in placer.functions:
            self._reason = reasons.function_on_cpu(self.call.method)
            return NotImplemented
        if engine.runs_on_gpu and (watch := answers.begin_watch(placer, self.call)):
            self._watch = watch
            return NotImplemented
        self._reason = engine.plan(placer, self.call)
        if logs.is_on(logs.DEBUG):
            logs.planned(self.call, self._reason)
        if not engine.runs_on_gpu:
            return self._run_without_gpu()
        if self._reason is None:
            untimed_before = engine.untimed_seconds()
            state.hides_all = not answers.is_built_in(placer)
            try:
                return (
                    self._run_verified()
                    if engine.origin.verified
                    else engine.run(placer, self.call)
                )
            except Fallback as fallback:
                self._reason = fallback.reason
            finally:
                state.hides_all = False
                untimed = engine.untimed_seconds() - untimed_before
                state.inner_seconds += untimed
                state.untimed_seconds += untimed
        if self._reason is reasons.FORKED_PROCESS or placer is not engine.backend:
            return NotImplemented
        return engine.backend.run_on_cpu(self.call)

    def _run_without_gpu(self) -> Any:
        __tracebackhide__ = True
        placer, state = self._placer, self._state
        if placer is self._engine.backend:
            return placer.run_on_cpu(self.call)
        assert isinstance(placer, Extension)
        if not isinstance(placer, BuiltInExtension):
            return NotImplemented if self._reason else placer.run_without_gpu(self.call)
        # A library that is asked for a GPU needs one even where it would then refuse the call.
        state.hides_all = placer.hides_inner_calls
        try:
            return placer.run_without_gpu(self.call)
        finally:
            state.hides_all = False

    def _run_verified(self) -> Any:
        began = now()
        repeat = Repeat(self.call)
        self._engine.verifying.seconds += now() - began
        result = self._engine.run(self._placer, self.call)
        if is_lazy := type(result) is GeneratorType:
            result = list(result)
        began = now()
        self._state.hides_all = True  # the repeat can run the user's scorer, and its estimators
        outcome, cause = repeat.judge(result, self._engine.backend.verifier(self.call.estimator))
        call = f"{self.call.name} at {self._state.site}"
        for ledger in self._ledgers:
            ledger.add_check(Check(outcome, call, "" if outcome == "differs" else cause))
            if outcome == "differs":
                ledger.note_difference(call, cause)
        self._engine.verifying.seconds += now() - began
        return (stage for stage in result) if is_lazy else result

    def finish(self, result: Any) -> Any:
        engine = self._engine
        if self._watch:
            self._reason = answers.end_watch(self._placer, self._watch, result)
            for ledger in self._ledgers if engine.origin.verified and not self._reason else ():
                ledger.note_unverified(self.call.name)
        elif self._placer is engine.backend and not (
            engine.runs_on_gpu or self._state.is_container or self.call.estimator is None
        ):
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
        elapsed = now() - self._began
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
        self._state.estimator = None  # a thread that it started can keep the state for long
        for ledger in self._ledgers:
            ledger.call_ended(self)

    def _record(self, elapsed: float, kind: type[BaseException] | None) -> None:
        state, outer = self._state, self._outer
        apart, state.inner_seconds = state.inner_seconds, 0.0
        untimed, state.untimed_seconds = state.untimed_seconds, 0.0
        if outer:
            outer.inner_seconds += elapsed
            outer.untimed_seconds += untimed
            outer.inner_counted |= kind is None
            outer.inner_raised |= kind is not None
        record, seconds = self._describe(kind), max(elapsed - apart, 0.0)
        in_calls = 0.0 if outer and outer.open else elapsed - untimed  # the outer one covers it
        on_gpu = seconds if record.target == "gpu" else 0.0
        for ledger in self._ledgers if in_calls or on_gpu else ():
            ledger.add_interval(self._began, self._began + elapsed, in_calls, on_gpu)
        if kind and state.is_container and state.inner_raised:
            return  # the call inside is listed, and says more
        count = 1 if kind else self._count
        usage = self._engine.backend.take_usage() if self._engine.runs_on_gpu else NO_USAGE
        for ledger in self._ledgers:
            ledger.add(record, seconds, count)
            if usage is not NO_USAGE and any(usage):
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
            if reason and state.inner_counted:
                reason = self._beside_inner_calls(reason)
        call = self.call
        fields = (
            call.owner,
            call.method,
            target,
            state.site,
            reason,
            raised.__name__ if raised else None,
            self._inside.region,
            self._module,
            steps.step_of(state) if reason and self._outer else "",
            self._kind == "fit",
        )
        return _new(Call, fields)

    def _beside_inner_calls(self, reason: Reason) -> Reason:
        """Only where no library computed can the call be a thin wrapper, and safe to accept."""
        call, state = self.call, self._state
        if call.estimator is None or self._placer is not self._engine.backend:
            return reason
        found = lineage_of(call.estimator.__class__)
        is_sklearns = found.base is not object and not found.additions
        if is_sklearns or reason is _HIDDEN_STEP or reason.code not in _UNKNOWN_CLASS_CODES:
            return reason
        reached = state.reached_sklearn or provenance.is_sklearns_computation(call.stock)
        cls: type = call.estimator.__class__
        if state.library and (reached or provenance.uses_sklearns_helpers(cls)):
            return reason if reason.code == "subclass" else found.subclass_reason() or reason
        return reasons.own_code(call.owner)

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
