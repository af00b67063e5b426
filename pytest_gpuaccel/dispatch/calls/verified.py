"""A call in `gpu` mode under `--gpu-verify`."""

from __future__ import annotations

from types import GeneratorType
from typing import Any

from pytest_gpuaccel.clock import now
from pytest_gpuaccel.dispatch.calls.gpu import GpuCall
from pytest_gpuaccel.dispatch.verification import CpuRerun, FunctionRerun
from pytest_gpuaccel.engine.residency import to_host
from pytest_gpuaccel.results.records import Check


class VerifiedCall(GpuCall):
    """Runs the call again with scikit-learn, and records how the two results compare."""

    def finish(self, result: object) -> Any:
        result = super().finish(result)
        if self._watch and not self._reason:
            for ledger in self._ledgers:
                ledger.note_unverified(self.call.name)
        return result

    def _run(self) -> Any:
        dispatcher = self._dispatcher
        began = now()
        rerun = (FunctionRerun if self.call.estimator is None else CpuRerun)(self.call)
        dispatcher.verifying.seconds += now() - began
        result = super()._run()
        if is_lazy := type(result) is GeneratorType:
            result = list(result)
        began = now()
        self._state.hides_all = True  # the rerun can call the user's scorer, and its estimators
        if isinstance(rerun, FunctionRerun):
            outcome, cause = rerun.judge(result, dispatcher.backend.judge_of(self.call.method))
        else:
            outcome, cause = rerun.judge(
                to_host(result), dispatcher.backend.verifier(self.call.estimator)
            )
        call = f"{self.call.name} at {self._state.site}"
        for ledger in self._ledgers:
            ledger.add_check(Check(outcome, call, "" if outcome == "differs" else cause))
            if outcome == "differs":
                ledger.note_difference(call, cause)
        dispatcher.verifying.seconds += now() - began
        return (stage for stage in result) if is_lazy else result
