"""A call on a container in `gpu` mode, whose data can stay on the device until it ends."""

from __future__ import annotations

import warnings
from contextlib import ExitStack, suppress
from numbers import Integral
from types import TracebackType
from typing import Any

import joblib

from pytest_gpuaccel.compat.containers import WORKERS_GET_WARNING_FILTERS
from pytest_gpuaccel.dispatch import forking
from pytest_gpuaccel.dispatch.calls.container import ContainerCall
from pytest_gpuaccel.dispatch.calls.input_shapes import shapes_of
from pytest_gpuaccel.dispatch.containers import flow, searches
from pytest_gpuaccel.dispatch.containers.searches import Search
from pytest_gpuaccel.dispatch.cpu_timing import CallsInTurn
from pytest_gpuaccel.engine.known_vectors import KnownVectors
from pytest_gpuaccel.engine.model_selection import (
    Folds,
    FrameFolds,
    FrameRows,
    RowNumbers,
)
from pytest_gpuaccel.engine.residency import Residents
from pytest_gpuaccel.method_call import Fallback


class ResidentContainerCall(ContainerCall):
    """Sets up what the calls inside it share, and frees that as it ends."""

    _cleanup: ExitStack | None = None

    def _run_on_fold(self, fold: FrameRows) -> Any:
        __tracebackhide__ = True
        self.call = call = self.call._replace(args=(fold.frame, *self.call.args[1:]))
        self._prepare()
        self._state.frame_rows, fold.branches = fold, []
        result = call.run_stock(*call.args, **call.kwargs)
        self._state.frame_rows = None
        # With no branch to run, it has made an empty matrix as long as the frame.
        return result if fold.branches else super()._run_on_fold(fold)

    def _prepare(self) -> None:
        call, state, backend = self.call, self._state, self._dispatcher.backend
        if forking.cuda_refusal() or not flow.is_configured_for_arrays():
            return
        self._cleanup = ExitStack()
        state.residents = state.outer.residents if state.outer and state.outer.open else None
        if state.residents is None:
            state.residents = residents = Residents()
            self._cleanup.callback(backend.release_memory)
            self._cleanup.push(lambda raised, *_: residents.fail() if raised else None)
        name = flow.sklearn_name(call.estimator)
        if name in flow.UNIONS and flow.steps_of(call.estimator) is not None:
            # A ColumnTransformer's `fit` stacks its outputs, only to throw them away.
            state.keeps_output |= call.method == "fit"
            self._run_in_turn(
                self._cleanup, Search(call.estimator, call.data, call.estimator.n_jobs)
            )
            # A branch of the user's could change `X` before the next one reads it.
            from_frame = hasattr(call.data, "iloc")
            if name == "FeatureUnion" and flow.takes_resident(
                backend, call.estimator, from_frame=from_frame
            ):
                self._share(self._cleanup, call.data)
        elif name != "Pipeline" and (search := searches.search_in(call)):
            state.scores_on_device = True
            if state.known_vectors is None and (shapes := shapes_of(search.X)) and shapes.largest:
                state.known_vectors = known = KnownVectors(shapes.largest[0])
                self._cleanup.callback(known.close)
            self._run_in_turn(self._cleanup, search)
            self._share(self._cleanup, search.X)
            if FrameFolds.can_cut(X := search.X):
                rows = state.folds.row_numbers if state.folds else RowNumbers(len(X))
                state.frame_folds = whole = FrameFolds(X, rows, state.folds)
                self._cleanup.callback(whole.close)

    def __exit__(
        self,
        raised: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        cleanup, self._cleanup = self._cleanup, None
        state = self._state
        state.folds = state.uploaded = state.frame_folds = state.frame_rows = None
        try:
            if cleanup:
                cleanup.__exit__(raised, error, traceback)
        finally:
            super().__exit__(raised, error, traceback)

    def _share(self, cleanup: ExitStack, X: object) -> None:
        """Have all the calls inside this one use one upload of `X`."""
        is_shared = self._state.folds is not None and self._state.folds.X is X
        if Folds.can_cut(X) and not is_shared:
            self._state.folds = folds = Folds(X)
            self._state.uploaded = folds.dense
            cleanup.callback(folds.close)

    def _run_in_turn(self, cleanup: ExitStack, search: Search) -> None:
        """Start no workers if each would only wait for the one GPU, with its own copy of `X`."""
        dispatcher, backend = self._dispatcher, self._dispatcher.backend
        if backend.n_gpus > 1 or not _would_start_default_workers(search.n_jobs):
            return
        # Older releases give their workers no filters, so a warning is no error there.
        is_strict = any(action == "error" for action, *_ in warnings.filters)
        if is_strict and not WORKERS_GET_WARNING_FILTERS:
            return
        if not searches.is_all_on_gpu(backend, search):
            return
        with suppress(Fallback), self._state.without(dispatcher.untimed_seconds):
            dispatcher.start_gpu()  # which alone can count the GPUs
        if backend.n_gpus != 1:
            return
        cleanup.enter_context(joblib.parallel_config(backend="sequential"))
        if dispatcher.origin.timed:
            self._state.in_turn = in_turn = CallsInTurn()
            cleanup.callback(in_turn.record)


def _would_start_default_workers(n_jobs: object) -> bool:
    chosen, configured = joblib.parallel.get_active_backend()
    wanted = configured if n_jobs is None else n_jobs
    # joblib makes its default backend anew each time, and keeps one that the user chose.
    is_default = chosen is not joblib.parallel.get_active_backend()[0]
    return is_default and isinstance(wanted, Integral) and wanted != 1
