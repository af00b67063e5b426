"""Patches the steps at which scikit-learn's containers stack, split, shuffle and score.

Each patch does its work on the device only where the call around it has allowed that.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from pytest_gpuaccel.compat import containers
from pytest_gpuaccel.compat.containers import Seam
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.dispatch import context, logs
from pytest_gpuaccel.dispatch.containers import flow, frames
from pytest_gpuaccel.dispatch.context import CallState
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.dispatch.functions import once_imported
from pytest_gpuaccel.dispatch.workers.patching import patch
from pytest_gpuaccel.engine import residency
from pytest_gpuaccel.engine.compose import stack_columns
from pytest_gpuaccel.engine.known_vectors import KnownVectors
from pytest_gpuaccel.engine.model_selection import (
    FrameFolds,
    Shuffled,
    has_device_form,
    score_on_device,
    take_rows,
)
from pytest_gpuaccel.method_call import Fallback


def patch_containers() -> None:
    """Patch each seam once its module is imported."""
    replacements: dict[Seam, Callable[..., Any]] = {
        **dict.fromkeys(containers.STACKS.values(), _stack),
        containers.SELECT: _select,
        containers.SPLIT: _split,
        containers.PERMUTE: _permute,
        containers.SCORE: _score,
    }
    for seam, replacement in replacements.items():
        action = functools.partial(_patch, seam, replacement)
        once_imported(seam.loaded_by, action, key=repr(seam))


def _patch(seam: Seam, replacement: Callable[..., Any]) -> None:
    if (holder := seam.holder()) is not None:
        patch(holder, seam.name, replacement)
        flow.patched_seams.add(seam)


def _enclosing() -> tuple[CallState, Dispatcher] | None:
    current = context.current()
    dispatcher, state = context.scope_of(current).dispatcher, current.enclosing
    return (state, dispatcher) if state and state.open and dispatcher else None


def _on_device(
    state: CallState,
    dispatcher: Dispatcher,
    work: Callable[[Device], Any],
    *,
    starts_gpu: bool = False,
) -> Any:
    """Return the work's result, or None if the host must do it. Compiling is not its time."""
    try:
        with state.without(dispatcher.untimed_seconds):
            if starts_gpu:
                dispatcher.start_gpu()
            return dispatcher.backend.on_device(work)
    except Fallback as fallback:
        logs.left_to_the_host(fallback.reason)
        return None


def _stack(hstack: Callable[..., Any], union: object, Xs: Sequence[Any], **options: Any) -> Any:
    __tracebackhide__ = True
    if not any(map(residency.is_resident, Xs)):
        return hstack(union, Xs, **options)
    around = _enclosing()
    if around and around[0].estimator is union:
        parts, fold = Xs, around[0].frame_rows
        if fold is not None and len(fold.branches) == len(Xs):
            parts = [X if same is None else same for X, same in zip(Xs, fold.branches, strict=True)]
        on_host = functools.partial(hstack, union, **options)
        stacked = _on_device(*around, lambda device: stack_columns(device, parts, on_host))
        if stacked is not None:
            around[0].note_resident(stacked)
            return stacked if around[0].keeps_output else residency.to_host(stacked)
    return hstack(union, [residency.to_host(each) for each in Xs], **options)


def _select(select: Callable[..., Any], X: Any, columns: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    around = _enclosing()
    fold = around and around[0].frame_rows
    if not around or fold is None:
        return select(X, columns, **options)
    backend, branch = around[1].backend, containers.branch_being_fed(sys._getframe())

    def form_in(part: FrameFolds) -> Any:
        return frames.fold_for(backend, branch, part, fold.rows)

    def passed(part: FrameFolds) -> Any:
        return None if branch is None else frames.passed_through(branch, part, fold.rows)

    def is_wanted(part: FrameFolds) -> bool:
        return form_in(part) is not None or passed(part) is not None

    def of_branch(frame: Any) -> Any:
        return select(frame, columns, **options)

    part = X is fold.frame and fold.whole.part(of_branch, is_wanted)
    # scikit-learn reads the names of columns that pass through, so those are cut on the host too.
    fold.branches.append(passed(part) if part else None)
    resident = form_in(part) if part else None
    return take_rows(of_branch(X), fold.rows) if resident is None else resident


def _split(
    split: Callable[..., Any], estimator: Any, X: Any, y: Any, *rows: Any, **more: Any
) -> Any:
    __tracebackhide__ = True
    around = _enclosing()
    fold = _fold(*around, estimator, X, rows[0]) if around and rows else None
    if not around or fold is None:
        return split(estimator, X, y, *rows, **more)
    around[0].note_resident(fold)
    # With no columns, there is nothing of X for scikit-learn to copy.
    return fold, split(
        estimator, np.empty((len(X) if type(X) is list else X.shape[0], 0)), y, *rows, **more
    )[1]


def _fold(state: CallState, dispatcher: Dispatcher, estimator: Any, X: Any, rows: Any) -> Any:
    """Return those rows of the search's `X` as a placeholder, or None if the host must cut them."""
    backend, folds, whole = dispatcher.backend, state.folds, state.frame_folds
    if whole and X is whole.frame and whole.row_numbers.are_valid(rows):
        fold = frames.fold_for(backend, estimator, whole, rows)
        return None if fold is None or _is_pairwise(estimator) else fold
    if not (folds and X is folds.X and folds.row_numbers.are_valid(rows)):
        return None
    if not flow.takes_resident(backend, estimator) or _is_pairwise(estimator):
        return None
    if folds.dense is not None:
        return folds.dense_rows(rows)
    cut = functools.partial(folds.sparse_rows, rows=rows)
    return _on_device(state, dispatcher, cut, starts_gpu=True)


def sparse_upload(state: CallState, dispatcher: Dispatcher) -> Any:
    """Return the device's copy of a container's sparse `X`, or None if it can have none."""
    assert state.folds
    whole = _on_device(state, dispatcher, state.folds.sparse_whole, starts_gpu=True)
    return whole if residency.is_resident(whole) else None


def _is_pairwise(estimator: object) -> bool:
    return get_tags(estimator).input_tags.pairwise


def _permute(permute: Callable[..., Any], estimator: Any, X: Any, *rest: Any, **more: Any) -> Any:
    __tracebackhide__ = True
    around = _enclosing()
    whole = around and around[0].uploaded
    if around and whole is not None and X is whole.given:
        takes = flow.takes_resident(
            around[1].backend, estimator, from_frame=whole.frame is not None
        )
        X = Shuffled(whole) if takes else X
    return permute(estimator, X, *rest, **more)


def _score(score: Callable[..., Any], scorer: object, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    around = _enclosing()
    if not (around and around[0].scores_on_device):
        return score(scorer, *args, **kwargs)
    metric, known = containers.metric_of(scorer), around[0].known_vectors or KnownVectors(0)

    def on_device(y_true: Any, y_pred: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        finish = has_device_form(metric, y_true, y_pred, options) and _on_device(
            *around, lambda device: score_on_device(device, known, metric, y_true, y_pred, options)
        )
        return finish() if finish else metric(y_true, y_pred, **options)

    if getattr(metric, "__module__", "").startswith("sklearn."):
        scorer = containers.with_metric(scorer, functools.wraps(metric)(on_device))
    return score(scorer, *args, **kwargs)
