"""A call on a pipeline, a search or another container, in either mode."""

from __future__ import annotations

from pytest_gpuaccel.dispatch.calls.active import ActiveCall
from pytest_gpuaccel.results.records import Reason, Target

_NO_INNER_CALL = Reason(
    "no-implementation",
    "it did the work itself, with no call to an estimator that it holds",
    "accept it with --gpu-allow, or give it estimators that run on the GPU",
)


class ContainerCall(ActiveCall):
    """Leaves the call to the original method. The calls inside it are the ones that count."""

    def _outcome(self) -> tuple[Target, Reason | None]:
        if self._reason:
            return super()._outcome()
        return ("container", None) if self._state.inner_counted else ("cpu", _NO_INNER_CALL)
