"""A call in `gpu` mode."""

from __future__ import annotations

from contextlib import suppress
from types import TracebackType
from typing import Any

from pytest_gpuaccel.backends.contract import Watch
from pytest_gpuaccel.clock import now
from pytest_gpuaccel.dispatch import backend_calls
from pytest_gpuaccel.dispatch.calls.active import ActiveCall
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.engine.residency import is_resident
from pytest_gpuaccel.method_call import Fallback
from pytest_gpuaccel.results.records import INTERNAL_ERROR

# An attempt on invalid input ends in one of these, and scikit-learn then words the error.
_OF_BAD_INPUT = ("unsupported-input", INTERNAL_ERROR)


class GpuCall(ActiveCall):
    """Has the handler watch the call or run it, and otherwise falls back to the CPU."""

    # Set where the original method computes, and the handler only sees where that ran.
    _watch: Watch | None = None

    def intercept(self) -> Any:
        __tracebackhide__ = True
        if self._reason:
            self._before_cpu_work()
            return NotImplemented
        self._watch = backend_calls.begin_watch(self._handler, self.call)
        if self._watch:
            return NotImplemented
        self._reason = self._dispatcher.plan(self._handler, self.call)
        is_attempted, is_replaced = self._reason is None, False
        if is_attempted:
            is_replaced = self._make_repeatable()
            try:
                return self._attempt()
            except Fallback as fallback:
                self._reason = fallback.reason
        assert self._reason
        self._before_cpu_work(may_be_invalid=is_attempted and self._reason.code in _OF_BAD_INPUT)
        if is_replaced:  # the wrapper's own arguments are used up
            return self.call.run_stock(*self.call.args, **self.call.kwargs)
        return self._fall_back()

    def finish(self, result: object) -> Any:
        if self._watch:
            self._reason = backend_calls.end_watch(self._handler, self._watch, result)
        if self.call.keeps_output and self._state.outer and is_resident(result):
            self._state.outer.note_resident(result)
        return super().finish(result)

    def __exit__(
        self,
        raised: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._watch:
            with suppress(Exception):  # it is still open only if the call raised, which says more
                self._watch.close()
        super().__exit__(raised, error, traceback)

    def _make_repeatable(self) -> bool:
        """Read input such as a generator. That runs the user's code, so it is not GPU time."""
        given, backend = self.call, self._dispatcher.backend
        if self._handler is not backend:
            return False
        began, inner_seconds = now(), self._state.inner_seconds
        self.call = backend.repeatable(given)
        if self.call is given:
            return False
        self._state.inner_seconds = inner_seconds + now() - began
        return True

    def _attempt(self) -> Any:
        """Run the call, and leave starting the GPU, compiling and repeats out of its time."""
        __tracebackhide__ = True
        state, dispatcher = self._state, self._dispatcher
        state.hides_all = not backend_calls.is_built_in(self._handler)
        try:
            with state.without(dispatcher.untimed_seconds):
                return self._run()
        finally:
            state.hides_all = False

    def _run(self) -> Any:
        __tracebackhide__ = True
        return self._dispatcher.run(self._handler, self.call)

    def _fall_back(self) -> Any:
        __tracebackhide__ = True
        backend = self._dispatcher.backend
        is_forked = self._reason is reasons.FORKED_PROCESS and not is_resident(self.call.data)
        if is_forked or self._handler is not backend:
            return NotImplemented
        return backend.run_on_cpu(self.call)
