"""Noticing patches that change a computation, which one GPU call would skip."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from types import FunctionType, MethodType
from typing import Any

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.engine.ownership import vars_of_each
from pytest_gpuaccel.method_call import WRAPPER_FILE, MethodCall

# The methods that scikit-learn's own call on the same object.
_DELEGATES = {
    "fit": ("partial_fit",),
    "fit_predict": ("fit",),
    "fit_transform": ("fit", "partial_fit", "transform"),
    "predict": ("decision_function",),
    "predict_log_proba": ("predict_proba", "decision_function"),
    "predict_proba": ("decision_function",),
    "score": ("predict", "decision_function", "score_samples"),
}
# Where the helpers live that every estimator has, none of which computes.
_COMMON_MODULES = ("sklearn.base", "sklearn.utils", "sklearn.callback", "builtins", "abc")


def patched_name(call: MethodCall, sklearn_class: type, delegates: tuple[str, ...]) -> str | None:
    """Return the name of a method that this call would reach and that is patched, if any."""
    if not _is_sklearn_function(call.stock):
        return call.method
    return _helpers_of(sklearn_class, call.method, delegates).patched_on(call.estimator)


def altered_member(members: Sequence[Any], sklearn_class: type, method: str) -> str | None:
    """Describe what is changed about an ensemble's members, on which it would call `method`."""
    for member in members:
        if type(member) is not sklearn_class:
            return f"it holds a {type(member).__name__}"
    for attributes in vars_of_each(members):
        if method in attributes:
            return f"{sklearn_class.__name__}.{method} is patched"
    patched = _helpers_of(sklearn_class, method, (method,)).patched_on(members[0])
    return patched and f"{sklearn_class.__name__}.{patched} is patched"


class _Helpers:
    """The methods that one of scikit-learn's may call. Planning checks them at every call."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        # With two more names, so that it gives a tuple however few these are.
        self._read = attrgetter(*names, "__name__", "__name__")
        self._last_unpatched: tuple[Any, ...] = ()

    def patched_on(self, estimator: object) -> str | None:
        own = vars(estimator)
        methods = self._read(type(estimator))
        if methods == self._last_unpatched and own.keys().isdisjoint(self._names):
            return None
        for name, method in zip(self._names, methods, strict=False):
            if not (type(method) is FunctionType and _is_sklearn_function(method)):
                return name
            # Undoing a patch by assignment, as a booster's fit does, leaves the bound method.
            if name in own and not _is_bound(own[name], method, estimator):
                return name
        self._last_unpatched = methods
        return None


def _is_bound(value: Any, function: Any, estimator: Any) -> bool:
    return type(value) is MethodType and value == MethodType(function, estimator)


@lru_cache(maxsize=1024)
def _helpers_of(sklearn_class: type, method: str, delegates: tuple[str, ...]) -> _Helpers:
    """Gather the public methods that it calls, and every private one, since it may call any."""
    helpers = {
        name
        for owner in sklearn_class.__mro__
        if not owner.__module__.startswith(_COMMON_MODULES)
        for name, value in vars(owner).items()
        if name.startswith("_") and not name.startswith("__") and callable(value)
    }
    public = *_DELEGATES.get(method, ()), *delegates
    return _Helpers((*(name for name in public if hasattr(sklearn_class, name)), *sorted(helpers)))


@lru_cache(maxsize=1024)
def _is_sklearn_function(function: object) -> bool:
    """Judge by its code and that of all it wraps, since a patch can borrow any name."""
    while function is not None:
        file = getattr(getattr(function, "__code__", None), "co_filename", "")
        if not (file.endswith(WRAPPER_FILE) or file.startswith(sklearn_private.SOURCE_FOLDER)):
            return False
        function = getattr(function, "__wrapped__", None)
    return True
