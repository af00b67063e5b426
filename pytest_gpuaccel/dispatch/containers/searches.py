"""Recognises the searches and drivers, and finds whether all of one's work is on the GPU."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.containers import only_predicts
from pytest_gpuaccel.dispatch import backend_calls
from pytest_gpuaccel.dispatch.containers import flow
from pytest_gpuaccel.method_call import MethodCall

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_MAX_CANDIDATES = 2000
# Not so small that a rule would refuse it for that.
_ANY_ROWS = np.broadcast_to(0.0, (2048, 4))


class Search(NamedTuple):
    """What a search's fit or a driver is asked to do."""

    estimator: Any
    X: Any
    # Lists of values by parameter, or a list of those.
    grid: Any
    n_jobs: object


def search_in(call: MethodCall) -> Search | None:
    """Return the call's search, unless code of the user's could see its folds."""
    model = call.estimator
    if model is not None:
        is_search = call.method == "fit" and flow.sklearn_name(model) in _SEARCHES
        if not is_search or sklearn_private.has_callbacks(model):
            return None
        given = vars(model) | {"X": call.data}
    elif call.method == "partial_dependence":
        return None
    else:
        try:
            given = call.arguments()
        except TypeError:  # which the call itself is about to raise
            return None
    if not only_predicts(given.get("scoring")):
        return None
    grid = {given["param_name"]: given["param_range"]} if "param_name" in given else grid_of(model)
    return Search(given["estimator"], given["X"], grid, given["n_jobs"])


def grid_of(search: object) -> Any:
    """Return a search's grid or distributions, and None for any other estimator."""
    return getattr(search, "param_grid", None) or getattr(search, "param_distributions", None)


def candidates(model: object, grid: Any) -> Iterator[Any]:
    """Yield a search's models. Distributions are left out: only listed values switch algorithm."""
    from sklearn.model_selection import ParameterGrid

    listed = [
        {name: values for name, values in part.items() if not hasattr(values, "rvs")}
        for part in (grid if isinstance(grid, list | tuple) else [grid])
    ]
    for parameters in islice(ParameterGrid(listed), _MAX_CANDIDATES):
        yield clone(model).set_params(**copy.deepcopy(parameters))


def is_all_on_gpu(backend: BuiltInBackend, model: Any, grid: Any = None) -> bool:
    """Return whether the parameters of every estimator in it, for every candidate, suit the GPU."""
    if grid:
        if not all(map(_is_sklearns, _estimators_in(model, grid))):
            return False  # before a clone could run the user's code
        try:
            return all(is_all_on_gpu(backend, each) for each in candidates(model, grid))
        except (ValueError, TypeError, AttributeError):  # scikit-learn will word the error
            return False
    if backend.takes_resident(model):
        fit = MethodCall(model, "fit", (_ANY_ROWS,), {}, type(model).fit, is_forecast=True)
        return backend_calls.plan(backend, fit) is None
    if flow.sklearn_name(model) in _SEARCHES:
        is_plain = only_predicts(model.scoring)
        return is_plain and is_all_on_gpu(backend, model.estimator, grid_of(model))
    steps = flow.steps_of(model)
    return steps is not None and all(is_all_on_gpu(backend, step) for step in steps)


def _estimators_in(*values: Any) -> Iterator[object]:
    for value in values:
        if isinstance(value, dict | list | tuple):
            yield from _estimators_in(*(value.values() if isinstance(value, dict) else value))
        elif hasattr(type(value), "fit") and not hasattr(value, "rvs"):
            yield value
            yield from _estimators_in(flow.steps_of(value))


def _is_sklearns(estimator: object) -> bool:
    return bool(flow.sklearn_name(estimator))
