"""Deciding where a call runs, from its class, its parameters and its input. It needs no GPU."""

from __future__ import annotations

import inspect
from functools import cache, lru_cache
from itertools import takewhile
from types import SimpleNamespace
from typing import Any

import numpy as np
import sklearn

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.lineage import lineage_of
from pytest_gpuaccel.engine import patch_detection, reasons, sequential
from pytest_gpuaccel.engine.ownership import own_vars
from pytest_gpuaccel.engine.registry import supported_estimators, supported_functions
from pytest_gpuaccel.engine.spec import EstimatorSpec, unsupported_setting
from pytest_gpuaccel.engine.substitutes import SUBSTITUTES
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

ARRAY_API_INPUT = Reason(
    "unsupported-input",
    "array_api_dispatch leaves this input to scikit-learn",
    "turn array_api_dispatch off, or pass NumPy arrays",
    "array-api",
)
CALLBACKS = Reason(
    "unsupported-parameter",
    "callbacks are not supported on the GPU",
    "remove them with set_callbacks()",
    "callbacks",
)


def plan(call: MethodCall) -> Reason | None:
    """Return why the call must run on the CPU, or None if the engine can run it."""
    model = call.estimator
    if model is None:
        return _plan_function(call)
    cls = model.__class__
    sklearn_class, spec = _class_and_spec(cls)
    if spec is None:
        return (
            reasons.host_only(call, sklearn_class.__name__)
            or sequential.reason(cls.__name__, sklearn_class.__name__, own_vars(model))
            or _no_implementation(cls)
        )
    if cls is not sklearn_class and (reason := lineage_of(cls).subclass_reason()):
        return reason
    if call.method not in spec.methods:
        return reasons.host_only(call, sklearn_class.__name__) or Reason(
            "unsupported-method",
            f"{call.method} is not supported on the GPU",
            f"accept it with --gpu-allow={type(model).__name__}.{call.method}",
        )
    if patched := patch_detection.patched_name(
        call, sklearn_class, spec.delegates.get(call.method, ())
    ):
        return Reason(
            "subclass",
            f"{sklearn_class.__name__}.{patched} is patched",
            "remove the patch or mock, or mark the test no_gpu_accel",
        )
    for rule in spec.rules:
        if reason := rule.check(model):
            return reason
    if sklearn_private.has_callbacks(model):
        return CALLBACKS
    return (
        _unknown_parameter(model, sklearn_class, spec)
        or _check_input(call.data)
        or spec.check_call(call)
        or _check_arguments(call, sklearn_class)
    )


def _plan_function(call: MethodCall) -> Reason | None:
    spec = supported_functions().get(call.method)
    if spec is None:
        return reasons.function_on_cpu(call.method)
    arguments = call.arguments()
    for name in spec.matrices:
        if reason := _check_input(arguments[name]):
            return reason
    if reason := spec.check_call(arguments):
        return reason
    others = {name: value for name, value in arguments.items() if name not in spec.matrices}
    unknown = spec.parameters.first_unknown(SimpleNamespace(**others), call.stock)
    return _unknown_value(unknown, others[unknown]) if unknown else None


def unknown_parameter(model: Any) -> Reason | None:
    """Return the reason for a parameter or a value that the estimator's spec does not declare."""
    sklearn_class, spec = _class_and_spec(model.__class__)
    return _unknown_parameter(model, sklearn_class, spec) if spec else None


@lru_cache(maxsize=1024)
def _class_and_spec(cls: type) -> tuple[type, EstimatorSpec | None]:
    sklearn_class = lineage_of(cls).base
    return sklearn_class, supported_estimators().get(sklearn_class.__name__)


def _unknown_parameter(model: object, sklearn_class: type, spec: EstimatorSpec) -> Reason | None:
    if not (name := spec.parameters.first_unknown(model, sklearn_class)):
        return None
    return _unknown_value(name, getattr(model, name, None))


def _unknown_value(name: str, value: object) -> Reason:
    return unsupported_setting(name, value, f"check the value, or leave {name} at its default")


@lru_cache(maxsize=1024)
def _no_implementation(cls: type) -> Reason:
    """Word the reason, with a supported estimator for the same job where there is one."""
    if cls.__name__ in supported_estimators():  # another package's class of the same name
        package = cls.__module__.partition(".")[0]
        return reasons.no_implementation(
            f"{package}.{cls.__name__}", f"scikit-learn's own {cls.__name__}"
        )
    # A search tree is scikit-learn's own, though it descends from none of its estimators.
    sklearn_class = cls if cls.__module__.startswith("sklearn.") else lineage_of(cls).base
    return reasons.no_implementation(cls.__name__, SUBSTITUTES.get(sklearn_class.__name__, ""))


def _check_arguments(call: MethodCall, sklearn_class: type) -> Reason | None:
    positional, named = known_arguments(sklearn_class, call.method)
    if len(call.args) > positional:
        unknown = f"argument {positional + 1}"
    elif named.issuperset(call.kwargs):
        return None
    else:
        unknown = min(call.kwargs.keys() - named)
    message = f"{unknown} of {call.method} is not supported on the GPU"
    return Reason("unsupported-parameter", message, "leave it out", unknown)


@cache
def known_arguments(sklearn_class: type, method: str) -> tuple[int, frozenset[str]]:
    """Return how many arguments both scikit-learn and we take by position, and which by name."""
    functions = (
        getattr(sklearn_class, method),
        supported_estimators()[sklearn_class.__name__].methods[method],
    )
    theirs, ours = ([*inspect.signature(each).parameters.values()][1:] for each in functions)
    positional = takewhile(
        lambda pair: pair[0].name == pair[1].name and pair[0].kind is pair[0].POSITIONAL_OR_KEYWORD,
        zip(theirs, ours, strict=False),
    )
    names = frozenset(each.name for each in ours)
    if not any(each.kind is each.VAR_KEYWORD for each in theirs):
        names &= {each.name for each in theirs}
    return len(list(positional)), names


def _check_input(X: Any) -> Reason | None:
    if type(X) is np.ndarray:
        if X.dtype.char not in "eg":  # float16 and long double
            return None
        dtypes = [X.dtype]
    elif hasattr(type(X), "iloc"):
        dtypes = _pandas_dtypes(X)
    elif hasattr(type(X), "__dlpack__") and sklearn.get_config()["array_api_dispatch"]:
        return ARRAY_API_INPUT
    else:
        dtypes = [getattr(X, "dtype", None)]
    if all(map(_is_unsupported_float, dtypes)):
        message = f"{dtypes[0]} input is not supported on the GPU"
        return Reason(
            "unsupported-input", message, "convert it to float32 or float64", dtypes[0].name
        )
    return None


def _is_unsupported_float(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize not in (4, 8)


def _pandas_dtypes(frame: Any) -> list[Any]:
    # `dtypes` builds a Series, which alone takes longer than all the rest of planning.
    blocks = getattr(getattr(frame, "_mgr", None), "blocks", None)
    dtypes = np.ravel(frame.dtypes) if blocks is None else [block.dtype for block in blocks]
    return list(dtypes) or [None]
