"""A call in `gpu` mode under `--gpu-verify` or `--gpu-report=speedup`."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import GeneratorType
from typing import Any

from pytest_gpuaccel.clock import now
from pytest_gpuaccel.dispatch import context, cpu_timing
from pytest_gpuaccel.dispatch.calls.gpu import GpuCall
from pytest_gpuaccel.dispatch.cpu_timing import CallsInTurn, Measurement
from pytest_gpuaccel.dispatch.verification import CpuRerun, FunctionRerun, quietly
from pytest_gpuaccel.engine.residency import to_host
from pytest_gpuaccel.results.records import Check
from pytest_gpuaccel.results.speedups import Speedup


class RepeatedCall(GpuCall):
    """Runs the call again with scikit-learn, to compare the two results or the two times."""

    def finish(self, result: object) -> Any:
        result = super().finish(result)
        if self._watch and not self._reason and self._dispatcher.origin.verified:
            for ledger in self._ledgers:
                ledger.note_unverified(self.call.name)
        return result

    def _run(self) -> Any:
        dispatcher = self._dispatcher
        planning_seconds = now() - self._began - self._state.inner_seconds
        with self._untimed():
            rerun = self._prepare_rerun()
        began = dispatcher.clock()
        result = super()._run()
        if is_lazy := type(result) is GeneratorType:
            result = list(result)
        gpu_seconds = planning_seconds + dispatcher.clock() - began
        self._state.hides_all = True  # the rerun can call the user's scorer, and its estimators
        with self._untimed():
            if dispatcher.origin.timed:
                self._time(rerun, gpu_seconds)
            if dispatcher.origin.verified:
                self._verify(rerun, result)
        return (stage for stage in result) if is_lazy else result

    def _prepare_rerun(self) -> CpuRerun | FunctionRerun:
        if self.call.estimator is None:
            return FunctionRerun(self.call)
        return CpuRerun(self.call, self._dispatcher.backend.verifier(self.call.estimator))

    @contextmanager
    def _untimed(self) -> Iterator[None]:
        began = now()
        try:
            yield
        finally:
            self._dispatcher.repeating.seconds += now() - began

    def _verify(self, rerun: CpuRerun | FunctionRerun, result: object) -> None:
        backend = self._dispatcher.backend
        if isinstance(rerun, FunctionRerun):
            outcome, cause = rerun.judge(result, backend.judge_of(self.call.method))
        else:
            outcome, cause = rerun.judge(to_host(result))
        call = f"{self.call.name} at {self._state.site}"
        for ledger in self._ledgers:
            ledger.add_check(Check(outcome, call, "" if outcome == "differs" else cause))
            if outcome == "differs":
                ledger.note_difference(call, cause)

    def _time(self, rerun: CpuRerun | FunctionRerun, gpu_seconds: float) -> None:
        name, in_turn = self.call.name, self._calls_in_turn()
        n_workers = cpu_timing.workers_asked_for() if in_turn else 1
        with quietly(), context.entered(context.Context(context.OFF)):
            cpu_seconds = cpu_timing.cpu_seconds(name, rerun.prepare, n_workers)
        if cpu_seconds is None:
            return
        times = Speedup(1, gpu_seconds, cpu_seconds, 0, int(self._is_in_worker()), self._shapes)
        measurement = Measurement(name, self._state.site, times, self._ledgers)
        if in_turn:
            in_turn.add(measurement, n_workers)
        else:
            measurement.record()

    def _calls_in_turn(self) -> CallsInTurn | None:
        state = self._state.outer
        while state and state.open and not state.in_turn:
            state = state.outer
        return state.in_turn if state and state.open else None

    def _is_in_worker(self) -> bool:
        return (
            threading.current_thread() is not threading.main_thread()
            or context.process.test is None
            or self._inside.pinned is not None
        )
