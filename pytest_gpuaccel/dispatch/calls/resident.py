"""A call on a container in `gpu` mode, whose data can stay on the device until it ends."""

from __future__ import annotations

from contextlib import ExitStack
from threading import get_ident
from types import TracebackType
from typing import Any

import joblib
import numpy as np

from pytest_gpuaccel.dispatch import forking
from pytest_gpuaccel.dispatch.calls.container import ContainerCall
from pytest_gpuaccel.dispatch.containers import flow, searches
from pytest_gpuaccel.engine import residency
from pytest_gpuaccel.engine.model_selection import Folds


class ResidentContainerCall(ContainerCall):
    """Sets up what the calls inside it share, and frees that as it ends."""

    _cleanup: ExitStack | None = None

    def intercept(self) -> Any:
        call, state, backend = self.call, self._state, self._dispatcher.backend
        if forking.cuda_refusal() or not flow.is_configured_for_arrays():
            return NotImplemented
        self._cleanup = ExitStack()
        if not (state.outer and state.outer.open and state.outer.is_container):
            self._cleanup.callback(backend.release_memory)
        name = flow.sklearn_name(call.estimator)
        if name in flow.UNIONS and flow.steps_of(call.estimator) is not None:
            # A ColumnTransformer's `fit` stacks its outputs, only to throw them away.
            state.keeps_output |= call.method == "fit"
            self._run_in_turn(self._cleanup, call.estimator, None, call.estimator.n_jobs)
            is_array = type(call.data) is np.ndarray
            if name == "FeatureUnion" and is_array and flow.takes_resident(backend, call.estimator):
                self._share(self._cleanup, call.data)
        elif name != "Pipeline" and (search := searches.search_in(call)):
            state.scores_on_device = True
            self._run_in_turn(self._cleanup, search.estimator, search.grid, search.n_jobs)
            self._share(self._cleanup, search.X)
        return NotImplemented

    def __exit__(
        self,
        raised: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        cleanup, self._cleanup = self._cleanup, None
        self._state.folds = self._state.uploaded = None
        try:
            if cleanup:
                if error and not self._state.outer:  # its traceback's frames hold the data
                    residency.spill_all(get_ident())
                cleanup.close()
        finally:
            super().__exit__(raised, error, traceback)

    def _share(self, cleanup: ExitStack, X: object) -> None:
        """Have all the calls inside this one use one upload of `X`."""
        if Folds.can_cut(X):
            self._state.folds = folds = Folds(X)
            self._state.uploaded = folds.dense
            cleanup.callback(folds.close)

    def _run_in_turn(self, cleanup: ExitStack, model: object, grid: object, n_jobs: object) -> None:
        """Start no workers if each would only wait for the one GPU, with its own copy of `X`."""
        backend = self._dispatcher.backend
        if n_jobs in (None, 1) or backend.n_gpus != 1:
            return
        is_default = type(joblib.parallel.get_active_backend()[0]) is joblib.parallel.LokyBackend
        if is_default and searches.is_all_on_gpu(backend, model, grid):
            cleanup.enter_context(joblib.parallel_config(backend="sequential"))
