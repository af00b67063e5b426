"""A call on a pipeline, a search or another container, in either mode."""

from __future__ import annotations

from typing import Any

from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.backends.host_call import beside_input, needs_host_copies, with_host_copies
from pytest_gpuaccel.device.interchange import is_foreign
from pytest_gpuaccel.dispatch import nesting
from pytest_gpuaccel.dispatch.calls.active import ActiveCall
from pytest_gpuaccel.dispatch.containers import flow
from pytest_gpuaccel.engine.model_selection import FrameRows
from pytest_gpuaccel.results.records import Reason, Target

_NO_INNER_CALL = Reason(
    "no-implementation",
    "it did the work itself, with no call to an estimator that it holds",
    "accept it with --gpu-allow, or give it estimators that run on the GPU",
)


class ContainerCall(ActiveCall):
    """Leaves the call to the original method. The calls inside it are the ones that count."""

    def intercept(self) -> Any:
        __tracebackhide__ = True
        given = self.call
        if isinstance(given.data, FrameRows) and flow.sklearn_name(given.estimator) != "Pipeline":
            return self._run_on_fold(given.data)
        if not (needs_host_copies(given, is_foreign) and self._wants_host_copies()):
            self._prepare()
            return NotImplemented
        self.call = call = with_host_copies(given)
        self._prepare()
        return beside_input(call.run_stock(*call.args, **call.kwargs), given.data)

    def _run_on_fold(self, fold: FrameRows) -> Any:
        """Run a ColumnTransformer on a search's fold of a frame."""
        __tracebackhide__ = True
        return self.call.run_stock(fold.to_host(), *self.call.args[1:], **self.call.kwargs)

    def _prepare(self) -> None:
        """Set up what the calls inside it share."""

    def _wants_host_copies(self) -> bool:
        """Return whether it should cut and stack host copies of tensors and cuDF frames.

        A pipeline only hands data on, and another library's estimator may want it where it is.
        """
        call, backend = self.call, self._dispatcher.backend
        if flow.sklearn_name(call.estimator) == "Pipeline":
            return False
        if call.estimator is not None:
            return _holds_only_ours(backend, call.estimator)
        models = nesting.estimators_of_driver(call)
        return bool(models) and all(_holds_only_ours(backend, each) for each in models)

    def _outcome(self) -> tuple[Target, Reason | None]:
        if self._reason:
            return super()._outcome()
        return ("container", None) if self._state.inner_counted else ("cpu", _NO_INNER_CALL)


def _holds_only_ours(backend: BuiltInBackend, estimator: object) -> bool:
    if backend.implements(estimator):
        return True
    held = nesting.held_estimators(estimator) if flow.sklearn_name(estimator) else []
    return bool(held) and all(_holds_only_ours(backend, each) for each in held)
