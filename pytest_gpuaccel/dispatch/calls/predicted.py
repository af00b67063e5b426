"""A call in `predict` mode."""

from __future__ import annotations

from types import GeneratorType
from typing import Any

from pytest_gpuaccel.backends.built_in import BuiltInExtension
from pytest_gpuaccel.backends.contract import ON_GPU, Extension
from pytest_gpuaccel.dispatch.calls.active import ActiveCall


class PredictedCall(ActiveCall):
    """Asks the handler where the call would run, and runs it on the CPU."""

    def intercept(self) -> Any:
        __tracebackhide__ = True
        if self._reason:
            self._before_cpu_work()
            return NotImplemented
        handler = self._handler
        self._reason = self._dispatcher.plan(handler, self.call)
        if self._reason:
            self._before_cpu_work()
        if handler is self._dispatcher.backend:
            return handler.run_on_cpu(self.call)
        assert isinstance(handler, Extension)
        if not isinstance(handler, BuiltInExtension):
            return NotImplemented if self._reason else handler.run_without_gpu(self.call)
        # A library that is asked for a GPU needs one even where it would then refuse the call.
        self._state.hides_all = handler.hides_inner_calls
        try:
            return handler.run_without_gpu(self.call)
        finally:
            self._state.hides_all = False

    def finish(self, result: object) -> Any:
        backend = self._dispatcher.backend
        if self._handler is backend and self.call.estimator is not None:
            backend.predicted(self.call, self._reason or ON_GPU)
        # Only a generator needs more, and every call would pay for asking.
        return super().finish(result) if type(result) is GeneratorType else result
