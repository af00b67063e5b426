"""Decides whether a wrapped call counts, which line made it, and which kind of call it is."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from pytest_gpuaccel.backends.contract import CallHandler
from pytest_gpuaccel.compat.functions import kind_of
from pytest_gpuaccel.dispatch import callers, context, nesting, provenance, wrapping
from pytest_gpuaccel.dispatch.calls.active import ActiveCall
from pytest_gpuaccel.dispatch.calls.container import ContainerCall
from pytest_gpuaccel.dispatch.calls.gpu import GpuCall
from pytest_gpuaccel.dispatch.calls.predicted import PredictedCall
from pytest_gpuaccel.dispatch.calls.repeated import RepeatedCall
from pytest_gpuaccel.dispatch.calls.resident import ResidentContainerCall
from pytest_gpuaccel.dispatch.containers import flow, frames, seams
from pytest_gpuaccel.dispatch.context import CallState, Context, Library
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.dispatch.provenance import Provenance
from pytest_gpuaccel.dispatch.sites import UNKNOWN_SITE
from pytest_gpuaccel.dispatch.wrapping import ESTIMATOR_ROOTS
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Ledger


def enter(
    original: Callable[..., Any],
    method: str,
    estimator: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> ActiveCall | None:
    """Begin a call of a wrapped method, or return None to leave it to `original`, unrecorded."""
    if context.process.at_first_call:
        context.start_if_waiting()
    current = context.current()
    dispatcher, ledgers = context.scope_of(current)
    if dispatcher is None:
        return None
    outer = current.enclosing if current.enclosing and current.enclosing.open else None
    if outer and outer.estimator_id == id(estimator):
        outer.reached_sklearn |= provenance.is_sklearns_computation(original)
        return None
    if not (
        isinstance(estimator, ESTIMATOR_ROOTS) or _counts_as_estimator(estimator, dispatcher, outer)
    ):
        return None
    caller = sys._getframe(2)
    callee = provenance.of_class(dispatcher.backend, estimator.__class__)
    if outer and _is_part_of(outer, callee.handler, caller, current):
        outer.reached_sklearn = True
        return None
    if type(estimator).__name__ in nesting.UNCOUNTED_HELPERS and nesting.is_uncounted_helper(
        estimator, method, caller, outer
    ):
        return None
    if nesting.computes_nothing(estimator, method):
        if outer and outer.is_container:
            outer.inner_counted = True  # it has done no work of its own
        return None
    is_built_inside = (
        outer is not None and outer.holds_steps and nesting.is_built_by(outer.estimator, estimator)
    )
    call = MethodCall(estimator, method, args, kwargs, original, "", is_built_inside)
    return _begin(call, callee, caller, dispatcher, ledgers, current, outer)


def enter_function(
    original: Callable[..., Any],
    module: str,
    name: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> ActiveCall | None:
    """Begin a call of a wrapped function, or return None to leave it to `original`, unrecorded."""
    if context.process.at_first_call:
        context.start_if_waiting()
    current = context.current()
    dispatcher, ledgers = context.scope_of(current)
    if dispatcher is None:
        return None
    if (callee := provenance.of_function(dispatcher.backend, module, name)) is None:
        return None
    outer = current.enclosing if current.enclosing and current.enclosing.open else None
    caller = sys._getframe(2)
    if outer and _is_part_of(outer, callee.handler, caller, current):
        return None
    if callers.makes_data_set(caller):
        return None
    if name == "cross_validate" and _runs(caller.f_back, "cross_val_score"):
        return None  # one driver, under the name that the user called
    call = MethodCall(None, name, args, kwargs, original, module)
    return _begin(call, callee, caller, dispatcher, ledgers, current, outer)


def _begin(
    call: MethodCall,
    callee: Provenance,
    caller: FrameType,
    dispatcher: Dispatcher,
    ledgers: tuple[Ledger, ...],
    current: Context,
    outer: CallState | None,
) -> ActiveCall:
    site = dispatcher.sites.find(caller, nested=bool(outer or current.launch_site))
    site = site or current.launch_site or (outer.site if outer else UNKNOWN_SITE)
    handled_by_backend = callee.handler is dispatcher.backend
    held, is_container, library = _nesting_of(call, callee, handled_by_backend)
    state = CallState(
        id(call.estimator), site, is_container, is_container or bool(held), library, outer
    )

    reason = None
    if held and not nesting.wrap_steps(held) and handled_by_backend:
        reason = nesting.HIDDEN_STEP
    elif call.estimator is None and handled_by_backend and not is_container:
        is_known = call.method in dispatcher.backend.functions
        reason = None if is_known else reasons.function_on_cpu(call.method)

    keeps_data = dispatcher.runs_on_gpu and dispatcher.backend.keeps_data and handled_by_backend
    if keeps_data and outer and outer.is_container and call.estimator is not None:
        call = _with_resident_data(call, state, caller, dispatcher, outer)

    kind: type[ActiveCall]
    if is_container:
        kind = ResidentContainerCall if keeps_data and not reason else ContainerCall
    elif dispatcher.runs_on_gpu:
        kind = RepeatedCall if dispatcher.origin.repeated else GpuCall
    else:
        kind = PredictedCall
    return kind(call, callee, state, dispatcher, ledgers, current, reason)


def _with_resident_data(
    call: MethodCall, state: CallState, caller: FrameType, dispatcher: Dispatcher, outer: CallState
) -> MethodCall:
    """Settle where the input and the result of a container's step are to lie."""
    backend = dispatcher.backend
    state.keeps_output = flow.keeps_output(backend, call, caller, outer)
    if flow.shares_upload(backend, call, caller, outer):
        state.uploaded = outer.uploaded
        call = call._replace(args=(outer.uploaded, *call.args[1:]))
    elif flow.shares_sparse_upload(backend, call, caller, outer):
        if state.is_container:
            state.folds = outer.folds
        elif (matrix := seams.sparse_upload(outer, dispatcher)) is not None:
            call = call._replace(args=(matrix, *call.args[1:]))
    elif (whole := outer.frame_folds) and flow.hands_on(call, caller, whole.frame):  # a refit
        fold = frames.fold_for(backend, call.estimator, whole, None)
        if fold is not None and flow.sklearn_name(call.estimator) in ("Pipeline", "FeatureUnion"):
            state.frame_folds = whole
        elif fold is not None:
            call = call._replace(args=(fold, *call.args[1:]))
    state.known_vectors = known = outer.known_vectors
    if state.keeps_output or known:
        return call._replace(keeps_output=state.keeps_output, known_vectors=known)
    return call


def _nesting_of(
    call: MethodCall, callee: Provenance, handled_by_backend: bool
) -> tuple[list[object], bool, Library | None]:
    """Return the estimators it holds, whether it is a container, and whose inner calls it hides."""
    estimator = call.estimator
    if estimator is None:
        if handled_by_backend and kind_of(call.module, call.method) == "driver":
            return nesting.estimators_of_driver(call), True, None
        return [], False, callee.library
    held = nesting.held_estimators(estimator)
    if bool(held) if callee.is_sklearns_own else nesting.is_container(estimator, call.method, held):
        return held, True, None
    if held and handled_by_backend and nesting.descends_from_container(estimator):
        return held, False, None  # its steps must count
    return held, False, callee.library


def _counts_as_estimator(instance: object, dispatcher: Dispatcher, outer: CallState | None) -> bool:
    """Return whether calls count on an object that descends from no estimator class."""
    if isinstance(instance, wrapping.search_trees):
        return True
    if outer is not None and outer.holds_steps and type(instance) in nesting.foreign_steps:
        return True
    backend = dispatcher.backend
    cls: type = instance.__class__
    return (
        isinstance(instance, wrapping.other_roots)
        and provenance.of_class(backend, cls).handler is not backend
    )


def _is_part_of(
    outer: CallState, handler: CallHandler, caller: FrameType, current: Context
) -> bool:
    """Return whether a library makes this call inside its own, as a forest does for its trees."""
    library = outer.library
    return outer.hides_all or (
        library is not None
        and library.extension in ("", handler.name)
        and callers.is_inside(library, caller, current)
    )


def _runs(frame: FrameType | None, function: str) -> bool:
    return frame is not None and frame.f_code.co_name == function
