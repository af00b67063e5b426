"""Decides which calls may be given data on the device, and which may leave their result there.

A result stays only if all that will see it is known: scikit-learn's own containers, unchanged, and
wrapped methods, which bring it to the host before any work on the CPU.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from types import FrameType
from typing import Any

import sklearn

from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.containers import STACKS, Seam
from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.interchange import is_on_a_gpu
from pytest_gpuaccel.dispatch.context import CallState
from pytest_gpuaccel.dispatch.wrapping import is_wrapped
from pytest_gpuaccel.method_call import MethodCall

UNIONS = tuple(STACKS)
TRANSFORMS = ("fit_transform", "transform", "inverse_transform")
# All that a container or a scorer calls on an estimator that it holds.
_METHODS = (
    *(*TRANSFORMS, "fit", "partial_fit", "fit_predict", "score", "score_samples"),
    *("predict", "predict_proba", "predict_log_proba", "decision_function"),
)
# With one of these off, a call can change its input, which others must then see.
_COPY_PARAMETERS = ("copy", "copy_X", "copy_x")
# It holds the loops of a pipeline, and the functions by which a union calls its transformers.
_STEP_CALLER = "sklearn.pipeline"

# A release that lacks one gets no resident data there.
patched_seams: set[Seam] = set()
# What each class held when it was last checked, since the full check is slow.
_last_unpatched: dict[type, object] = {}


def sklearn_name(estimator: object) -> str:
    """Return the name of its class if that is scikit-learn's own, and no subclass."""
    return type(estimator).__name__ if sklearn_class_of(estimator) is type(estimator) else ""


def steps_of(container: Any) -> list[Any] | None:
    """Return the estimators that a plain pipeline or union calls, or None for anything else."""
    name = sklearn_name(container)
    if name not in ("Pipeline", *UNIONS) or sklearn_private.has_callbacks(container):
        return None
    if name == "Pipeline":
        named = container.steps if container.memory is None else ()
    elif (
        container.transformer_weights is not None
        or sklearn_private.wants_data_frames(container)
        or STACKS[name] not in patched_seams
    ):
        return None
    elif name == "FeatureUnion":
        named = container.transformer_list
    else:
        remainder = "remainder", container.remainder
        named = [*_listed(container.transformers), remainder, *_fitted(container)]
    if not _listed(named) or not all(type(each) in (tuple, list) and each[1:] for each in named):
        return None  # or scikit-learn has an error to word
    return [each[1] for each in named if not is_identity(each[1], in_union=name in UNIONS)]


def takes_resident(backend: BuiltInBackend, estimator: Any, *, from_frame: bool = False) -> bool:
    """Return whether any of the estimator's calls can be given a matrix that is on the device.

    With `from_frame` it stands for a frame, but has only its column names: no index, and one dtype.
    """
    if backend.implements(estimator):
        needs_frame = from_frame and (
            backend.reads_columns(estimator) or sklearn_private.wants_data_frames(estimator)
        )
        return not needs_frame and leaves_input(estimator) and is_all_wrapped(estimator)
    steps = steps_of(estimator)
    if steps is None or not is_all_wrapped(estimator):
        return False
    if sklearn_name(estimator) == "Pipeline":
        return bool(steps) and takes_resident(backend, steps[0], from_frame=from_frame)
    if sklearn_name(estimator) == "FeatureUnion":
        needs_host = from_frame and len(steps) < len(
            estimator.transformer_list
        )  # for "passthrough"
    else:
        needs_host = from_frame or any(map(callable, selections(estimator)))
    return not needs_host and all(
        takes_resident(backend, step, from_frame=from_frame) for step in steps
    )


def keeps_output(
    backend: BuiltInBackend, call: MethodCall, caller: FrameType, outer: CallState
) -> bool:
    """Return whether a step's result may stay on the device."""
    if call.method not in TRANSFORMS or not _is_called_as_step(caller):
        return False
    if is_on_a_gpu(call.data):  # its result stays as the user's own kind of array
        return False
    steps, estimator = steps_of(outer.estimator), call.estimator
    if steps is None or not (steps_of(estimator) is not None or _can_repeat(backend, call)):
        return False
    if sklearn_name(outer.estimator) in UNIONS:
        return True
    steps = steps[::-1] if call.method == "inverse_transform" else steps
    # One object can be several steps.
    following = [steps[i + 1 : i + 2] for i, step in enumerate(steps) if step is estimator]
    return bool(following) and all(
        takes_resident(backend, each[0]) if each else outer.keeps_output for each in following
    )


def shares_upload(
    backend: BuiltInBackend, call: MethodCall, caller: FrameType, outer: CallState
) -> bool:
    """Return whether the call's `X` is the array that the container around it has uploaded."""
    return (
        outer.uploaded is not None
        and hands_on(call, caller, outer.uploaded.given)
        and takes_resident(backend, call.estimator, from_frame=outer.uploaded.frame is not None)
    )


def shares_sparse_upload(
    backend: BuiltInBackend, call: MethodCall, caller: FrameType, outer: CallState
) -> bool:
    """As `shares_upload`, for a sparse matrix."""
    folds = outer.folds
    is_given = folds is not None and folds.dense is None and hands_on(call, caller, folds.X)
    return is_given and takes_resident(backend, call.estimator)


def hands_on(call: MethodCall, caller: FrameType, X: object) -> bool:
    """Return whether scikit-learn's own code makes the call on this very object."""
    return (
        bool(call.args)
        and call.args[0] is X
        and str(caller.f_globals.get("__name__")).startswith("sklearn.")
        and call.kwargs.get("copy") is None
    )


def is_configured_for_arrays() -> bool:
    """Return False under `array_api_dispatch`, where a container asks each array what it is."""
    return not sklearn.get_config()["array_api_dispatch"]


def _is_called_as_step(caller: FrameType) -> bool:
    return caller.f_globals.get("__name__") == _STEP_CALLER and is_configured_for_arrays()


def _can_repeat(backend: BuiltInBackend, call: MethodCall) -> bool:
    """Return whether the CPU could compute the result again, if the GPU lost it."""
    estimator = call.estimator
    return (
        backend.implements(estimator)
        and hasattr(estimator, "transform")
        and leaves_input(estimator)
        and call.kwargs.get("copy") is None
        and not isinstance(call.data, Iterator)
    )


def leaves_input(estimator: object) -> bool:
    """Return False if its parameters let it overwrite its input."""
    own = vars(estimator)
    return all(own.get(name, True) is True for name in _COPY_PARAMETERS)


def is_all_wrapped(estimator: object) -> bool:
    """Return False if a mock or a patch has replaced one of its methods."""
    cls: type = type(estimator)
    places = _places_of_methods(cls)
    if not vars(estimator).keys().isdisjoint(places):
        return False
    found = [[each.get(name) for each in namespaces] for name, namespaces in places.items()]
    if _last_unpatched.get(cls) != found:
        if not all(is_wrapped(estimator, name) for name in places):
            return False
        _last_unpatched[cls] = found
    return True


@cache
def _places_of_methods(cls: type) -> dict[str, Sequence[Mapping[str, object]]]:
    """Return, for each method, the namespaces of the classes up to the last that defines it."""
    namespaces = [vars(base) for base in cls.__mro__]
    return {
        name: namespaces[: last + 1]
        for name in _METHODS
        for last in [i for i, each in enumerate(namespaces) if name in each][-1:]
    }


def is_identity(step: Any, *, in_union: bool) -> bool:
    """Return whether a container's step computes nothing, as "passthrough" does."""
    if step is None or isinstance(step, str):
        return True
    # It is how a fitted ColumnTransformer holds "passthrough".
    is_function = in_union and sklearn_name(step) == "FunctionTransformer"
    return (
        is_function
        and step.func is None
        and not (step.validate or sklearn_private.wants_data_frames(step))
        and is_all_wrapped(step)
    )


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _fitted(union: object) -> list[Any]:
    return _listed(vars(union).get("transformers_"))


def selections(union: object) -> list[object]:
    """Return what selects the columns of each of a ColumnTransformer's branches."""
    return [each[-1] for each in _listed(vars(union).get("transformers"))]
