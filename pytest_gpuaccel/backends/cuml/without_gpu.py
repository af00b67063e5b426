"""Runs one of cuML's own estimators where there is no GPU, through scikit-learn's."""

from __future__ import annotations

import importlib
import inspect
from contextlib import suppress
from typing import Any

from pytest_gpuaccel.compat import cuml_private
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import is_fit_method

# It is kept on the model, so that a copy or a pickle still predicts.
_ATTRIBUTE = "_sklearn_substitute"
# Where cuML has no conversion, but its classes follow scikit-learn's parameter for parameter.
_SAME_IN_BOTH = ("preprocessing", "impute", "naive_bayes", "random_projection")


def compute(call: MethodCall, name: str) -> Any:
    """Return the call's result, or NotImplemented where scikit-learn has no substitute."""
    model = call.estimator
    substitute = vars(model).get(_ATTRIBUTE)
    if substitute is None or call.method.startswith("fit"):
        substitute = cuml_private.unfitted_counterpart(model)
    if substitute is None:
        substitute = _sklearn_equivalent(model, name)
    method = getattr(substitute, call.method, None)
    if method is None:
        return NotImplemented
    # cuML's methods have options of their own, such as `out_dtype`.
    known = inspect.signature(method).parameters
    options = {key: value for key, value in call.kwargs.items() if key in known}
    result = method(*call.args, **options)
    if is_fit_method(call.method):
        _copy_fitted_state(model, substitute)
    return model if result is substitute else result


def _sklearn_equivalent(model: Any, name: str) -> Any:
    for module in _SAME_IN_BOTH:
        if cls := getattr(importlib.import_module(f"sklearn.{module}"), name, None):
            shared = inspect.signature(cls).parameters.keys() & model.get_params().keys()
            return cls(**{key: model.get_params()[key] for key in shared})
    return None


def _copy_fitted_state(model: object, substitute: object) -> None:
    vars(model)[_ATTRIBUTE] = substitute
    cuml_private.give_numpy_attributes(model)
    for name, value in vars(substitute).items():
        if name.endswith("_") and not name.startswith("_"):
            with suppress(AttributeError):  # a property of cuML's
                setattr(model, name, value)
