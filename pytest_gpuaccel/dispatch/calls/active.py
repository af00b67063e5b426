"""Times a call that counts, and records it."""

from __future__ import annotations

from collections.abc import Generator
from contextvars import Token
from itertools import islice
from types import GeneratorType, TracebackType
from typing import Any

from pytest_gpuaccel.clock import now
from pytest_gpuaccel.compat.functions import kind_of
from pytest_gpuaccel.dispatch import context, logs, steps, timeline
from pytest_gpuaccel.dispatch.calls import enforcement, own_code
from pytest_gpuaccel.dispatch.calls.input_shapes import shapes_of
from pytest_gpuaccel.dispatch.context import CallState, Context
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.dispatch.provenance import Provenance
from pytest_gpuaccel.errors import BackendError
from pytest_gpuaccel.method_call import Fallback, MethodCall
from pytest_gpuaccel.results.records import (
    NO_USAGE,
    Call,
    Ledger,
    Reason,
    Target,
)

# Three times as quick as a named tuple's own constructor, and must be given every field.
_new = tuple.__new__


class ActiveCall:
    """A call that counts. Leaving its `with` block records it.

    Inside the block, the wrapper calls `intercept`, then the original method if that returned
    NotImplemented, and then `finish`.
    """

    _token: Token[Context]
    _began: float
    _range: int | None = None
    # What the next record adds to the count. A generator's steps after the first add only time.
    _count = 1
    _lazy = False
    # Whether the policy has seen its fallback already.
    _is_judged = False

    def __init__(
        self,
        call: MethodCall,
        provenance: Provenance,
        state: CallState,
        dispatcher: Dispatcher,
        ledgers: tuple[Ledger, ...],
        current: Context,
        reason: Reason | None,
    ) -> None:
        self.call = call
        self._shapes = shapes_of(call.data)
        self._handler = provenance.handler
        self._module = provenance.module
        self._state = state
        self._dispatcher = dispatcher
        self._ledgers = ledgers
        # Why it runs on the CPU. Where the router knows already, the handler is never asked.
        self._reason = reason
        self._inside = _new(
            Context, (current.pinned, current.profile, state, None, current.region, False)
        )

    def __enter__(self) -> None:
        self._state.open, self._state.estimator = True, self.call.estimator
        self._token = context.variable.set(self._inside)
        for ledger in self._ledgers:
            ledger.call_began(self)
        if self._dispatcher.runs_on_gpu:
            self._range = self._dispatcher.backend.begin_range(self.call.name)
        self._began = now()

    def intercept(self) -> Any:
        """Return the result, or NotImplemented where the original method is to compute it."""
        return NotImplemented

    def finish(self, result: object) -> Any:
        """Take the result, whoever computed it, and return what the caller is to get."""
        if type(result) is GeneratorType:
            self._lazy = True
            return self._follow(result)
        return result

    def __exit__(
        self,
        raised: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        elapsed = now() - self._began
        if self._range is not None:
            self._dispatcher.backend.end_range(self._range)
        if isinstance(error, BackendError):  # in case the user's code swallows it
            for ledger in self._ledgers:
                ledger.note_loss(str(error))
        context.variable.reset(self._token)
        self._state.open = False
        is_new = self._count and not self._is_judged
        # A new generator has computed nothing yet.
        record = None if self._lazy else self._record(elapsed, raised)
        self._lazy = False
        self._state.estimator = None  # a thread that it started can keep the state for long
        for ledger in self._ledgers:
            ledger.call_ended(self)
        try:
            if record and record.reason and is_new:
                enforcement.apply(self._dispatcher, record, self._state)
        except Exception as refusal:
            error = refusal
            raise
        finally:
            if self._state.policy_error:
                enforcement.pass_on(self._state, error)

    def _before_cpu_work(self, *, may_be_invalid: bool = False) -> None:
        """Apply any policy to the fallback that is about to run."""
        __tracebackhide__ = True
        dispatcher = self._dispatcher
        if context.policy_for(dispatcher) is None:
            return
        foreseen = self._describe(None)
        if enforcement.is_due_first(dispatcher, self.call, foreseen, may_be_invalid=may_be_invalid):
            self._is_judged = True
            enforcement.apply(dispatcher, foreseen, self._state)

    def _record(self, elapsed: float, raised: type[BaseException] | None) -> Call:
        state, dispatcher = self._state, self._dispatcher
        not_own, state.inner_seconds = state.inner_seconds, 0.0
        untimed, state.untimed_seconds = state.untimed_seconds, 0.0
        if outer := state.outer:
            outer.inner_seconds += elapsed
            outer.untimed_seconds += untimed
            outer.inner_counted |= raised is None
            outer.inner_raised |= raised is not None
        record, seconds = self._describe(raised), max(elapsed - not_own, 0.0)
        in_calls = 0.0 if outer and outer.open else elapsed - untimed  # the outer one covers it
        on_gpu = seconds if record.target == "gpu" else 0.0
        for ledger in self._ledgers if in_calls or on_gpu else ():
            ledger.add_interval(self._began, self._began + elapsed, in_calls, on_gpu)
        if raised and state.is_container and state.inner_raised:
            return record  # the call inside is listed, and says more
        count = 1 if raised else self._count
        usage = dispatcher.backend.take_usage() if dispatcher.runs_on_gpu else NO_USAGE
        for ledger in self._ledgers:
            ledger.add(record, seconds, count, self._shapes)
            if usage is not NO_USAGE and any(usage):
                ledger.add_usage(self.call.name, usage)
            if ledger.spans is not None:
                ledger.add_span(timeline.of_call(record, usage, self._shapes, self._began, elapsed))
        totals = context.process.totals
        if totals is not None and totals.origin.predicted != dispatcher.runs_on_gpu:
            totals.add(record, seconds, count)
            if usage is not NO_USAGE and any(usage):
                totals.add_usage(record.method, usage)
        if record.reason and record.reason.traceback:
            logs.internal_error(record)
        if count and logs.is_on(logs.INFO):
            logs.finished(record, seconds, usage, dispatcher.origin)
        self._count = 0
        return record

    def _describe(self, raised: type[BaseException] | None) -> Call:
        call, state = self.call, self._state
        target, reason = ("raised", None) if raised else self._outcome()
        fields = (
            call.module or type(call.estimator).__name__,  # `call.owner`, without a property's cost
            call.method,
            target,
            state.site,
            reason,
            raised.__name__ if raised else None,
            self._inside.region,
            self._module,
            steps.step_of(state) if reason and state.outer else "",
            call.estimator is None and kind_of(call.module, call.method) == "fit",
        )
        return _new(Call, fields)

    def _outcome(self) -> tuple[Target, Reason | None]:
        """Return where a call that did not raise ran and, for the CPU, why."""
        reason = self._reason
        if reason is None:
            return "gpu", None
        if self._state.inner_counted and self._handler is self._dispatcher.backend:
            return "cpu", own_code.refine_reason(self.call, self._state, reason)
        return "cpu", reason

    def _follow(self, stages: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Re-enter the call for each `next()`, in which `staged_predict` and its like compute."""
        sent, n_yielded = None, 0
        try:
            while True:
                with self:
                    try:
                        try:
                            stage = stages.send(sent)
                        except Fallback as fallback:
                            self._reason, self._count = fallback.reason, 1
                            self._before_cpu_work()
                            stages = self._stages_on_cpu(n_yielded)
                            stage = next(stages)
                    except StopIteration as end:
                        return end.value
                sent, n_yielded = (yield stage), n_yielded + 1
        finally:
            stages.close()

    def _stages_on_cpu(self, first: int) -> Generator[Any, Any, Any]:
        """Yield the stages left when the GPU fails part of the way. They count as a CPU call."""
        call = self.call
        stages = self._dispatcher.backend.run_on_cpu(call)
        if stages is NotImplemented:
            stages = call.run_stock(*call.args, **call.kwargs)
        yield from islice(stages, first, None)
