"""Decides whether an estimator is a container, an uncounted helper, or a call of its own."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from types import FrameType, ModuleType
from typing import Any
from weakref import WeakSet

import numpy as np

from pytest_gpuaccel.backends.registry import declared_containers
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.lineage import Lineage, lineage_of
from pytest_gpuaccel.dispatch.callers import package_of
from pytest_gpuaccel.dispatch.context import CallState
from pytest_gpuaccel.dispatch.wrapping import ESTIMATOR_ROOTS, is_wrapped, wrap_class
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

HIDDEN_STEP = Reason(
    "no-implementation",
    "it holds a step whose calls cannot be followed",
    "give that step a Python class with its own fit method",
)

_SCALARS = frozenset({str, int, float, bool, type(None), type, np.ndarray})
_LABEL_ENCODERS = frozenset({"LabelEncoder", "LabelBinarizer"})
UNCOUNTED_HELPERS = _LABEL_ENCODERS | {
    "FrozenEstimator",
    "FunctionTransformer",
    *sklearn_private.SCORER_STAND_INS,
}
_STATELESS = "FeatureHasher", "HashingVectorizer"
# Estimators that do the main work themselves, and hold another only for a first or last step.
_HELPER_PARAMETERS = {
    "Birch": "n_clusters",
    "GradientBoostingClassifier": "init",
    "GradientBoostingRegressor": "init",
    "LinearDiscriminantAnalysis": "covariance_estimator",
}
# Parameters for which a container that is given None makes an estimator of its own.
_DEFAULTED_PARAMETERS = ("final_estimator", "regressor")
_STEP_METHODS = ("fit", "fit_transform", "fit_predict", "fit_resample")
# A parameter can be a vocabulary of a million words; no pipeline has so many steps.
_MAX_ITEMS = 1000

# Classes of steps that are no estimators by descent. They count only inside a container, since
# outside one it would depend on which tests had run before.
foreign_steps: WeakSet[type] = WeakSet()


def held_estimators(estimator: object, cls: type | None = None) -> list[object]:
    """Return the estimators in its parameters, or in those that it has as a `cls`."""
    found: list[object] = []
    attributes = getattr(estimator, "__dict__", {})  # a property could warn or raise
    names = _parameter_names(cls or estimator.__class__)
    if not _SCALARS.issuperset(map(type, map(attributes.get, names))):
        _collect(tuple(map(attributes.get, names)), found, depth=4)
    return found


def is_container(estimator: Any, method: str, held: list[object]) -> bool:
    """Return whether this method is known to do no more than call other estimators.

    Holding one proves nothing: only scikit-learn's own classes and declared ones qualify, and the
    subclasses that change none of their computation.
    """
    found = lineage_of(estimator.__class__)
    if not found.additions and found.base is not object:
        return bool(held)
    if declared := _declared_descent(estimator.__class__):
        found = declared
    elif not descends_from_container(estimator):
        return False
    return hasattr(found.base, method) and found.subclass_reason() is None


def descends_from_container(estimator: Any) -> bool:
    """Return whether it holds estimators in the parameters of its scikit-learn base class."""
    return bool(held_estimators(estimator, lineage_of(estimator.__class__).base))


@lru_cache(maxsize=1024)
def _declared_descent(cls: type) -> Lineage | None:
    paths = (path.rpartition(".") for path in declared_containers())
    declared = [getattr(sys.modules.get(module), name, None) for module, _, name in paths]
    for base in cls.__mro__:
        if base in declared:
            return Lineage(base, tuple(each for each in cls.__mro__ if each not in base.__mro__))
    return None


def is_built_by(container: object, estimator: object) -> bool:
    """Return whether the container made the estimator itself, for a parameter left as None."""
    own = getattr(container, "__dict__", {})
    return any(
        own.get(f"{name}_") is estimator and own.get(name, 0) is None
        for name in _DEFAULTED_PARAMETERS
    )


def wrap_steps(steps: Iterable[object]) -> bool:
    """Wrap the steps that no scan of subclasses finds, and return whether all could be."""
    visible = True
    for step in steps:
        if not isinstance(step, ESTIMATOR_ROOTS):
            wrap_class(type(step))
            foreign_steps.add(type(step))
            visible &= all(is_wrapped(step, name) for name in _step_methods(step))
    return visible


def estimators_among(arguments: Iterable[object]) -> list[object]:
    """Return the estimators among the arguments."""
    found: list[object] = []
    _collect(tuple(arguments), found, depth=1)
    return found


def estimators_of_driver(call: MethodCall) -> list[object]:
    """Return the estimators that a function such as `cross_val_score` is given."""
    return estimators_among((*call.args[:1], call.kwargs.get("estimator")))


def wrap_steps_among(arguments: Iterable[object]) -> None:
    """Wrap a task's steps: a worker gets those of a search with no call on their container."""
    wrap_steps(estimators_among(arguments))


def computes_nothing(estimator: Any, method: str) -> bool:
    """Return whether it is a fit that reads no data, which would only inflate a share."""
    if method not in ("fit", "partial_fit"):
        return False
    found = lineage_of(estimator.__class__)
    return found.base.__name__ in _STATELESS and found.subclass_reason() is None


def is_uncounted_helper(
    estimator: Any, method: str, caller: FrameType, outer: CallState | None
) -> bool:
    """Return whether a call on a class in `UNCOUNTED_HELPERS` is only part of another's work."""
    cls = type(estimator)
    if not cls.__module__.startswith("sklearn."):
        return False
    if cls.__name__ in sklearn_private.SCORER_STAND_INS:
        return True
    if cls.__name__ == "FrozenEstimator":
        return method == "fit"
    if cls.__name__ == "FunctionTransformer":  # which is how "passthrough" is implemented
        return outer is not None and outer.holds_steps and estimator.func is None
    # An estimator whose module imports the encoder built it for its own labels. Code that was
    # handed it, as pandas is in `frame.apply(LabelEncoder().fit_transform)`, did not.
    while caller.f_back and caller.f_globals.get("__name__") == sklearn_private.SET_OUTPUT_MODULE:
        caller = caller.f_back
    if package_of(caller.f_globals.get("__name__")) == "sklearn":
        return True
    in_estimator = outer is not None and not outer.is_container
    return in_estimator and id(cls) in map(id, list(caller.f_globals.values()))


@lru_cache(maxsize=1024)
def _parameter_names(cls: type[Any]) -> tuple[str, ...]:
    """Return its parameters' names.

    `get_params` would take longer than all of a call's recording.
    """
    try:
        names = list(inspect.signature(cls.__init__).parameters)[1:]
    except (TypeError, ValueError):
        return ()
    helpers = {_HELPER_PARAMETERS.get(base.__name__) for base in cls.__mro__}
    return tuple(name for name in names if name not in helpers)


def _collect(value: object, found: list[object], depth: int) -> None:
    if isinstance(value, ESTIMATOR_ROOTS):
        found.append(value)
    elif isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        for item in islice(items, _MAX_ITEMS if depth else 0):
            if type(item) not in _SCALARS:
                _collect(item, found, depth - 1)
    elif _step_methods(value):
        found.append(value)


def _step_methods(value: object) -> list[str]:
    """Return the methods that make it a step.

    SciPy's distributions have a `fit` of another kind.
    """
    cls = type(value)
    if isinstance(value, type | ModuleType) or str(cls.__module__).startswith("scipy."):
        return []
    own = getattr(value, "__dict__", ())
    return [name for name in _STEP_METHODS if hasattr(cls, name) or name in own]
