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
from pytest_gpuaccel.compat.containers import has_only_sklearns_metrics, only_predicts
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
    n_jobs: object
    # Lists of values by parameter, or a list of those.
    grid: Any = None
    scoring: object = None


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
    return Search(given["estimator"], given["X"], given["n_jobs"], grid, given.get("scoring"))


def grid_of(search: object) -> Any:
    """Return a search's grid or distributions, and None for any other estimator."""
    return getattr(search, "param_grid", getattr(search, "param_distributions", None))


def candidates(model: object, grid: Any) -> Iterator[Any]:
    """Yield a search's models. Distributions are left out: only listed values switch algorithm."""
    from sklearn.model_selection import ParameterGrid

    listed = [
        {name: values for name, values in part.items() if not hasattr(values, "rvs")}
        for part in (grid if isinstance(grid, list | tuple) else [grid])
    ]
    for parameters in islice(ParameterGrid(listed), _MAX_CANDIDATES):
        yield clone(model).set_params(**copy.deepcopy(parameters))


def is_all_on_gpu(backend: BuiltInBackend, search: Search) -> bool:
    """Return whether every estimator of every candidate suits the GPU, and no other code runs.

    One that can overwrite its input does not, since in a worker it would have a copy.
    """
    model, X = search.estimator, search.X
    if not has_only_sklearns_metrics(search.scoring):
        return False
    if search.grid is not None:
        if not all(map(_is_sklearns, _estimators_in(model, search.grid))):
            return False  # before a clone could run the user's code
        try:
            models = candidates(model, search.grid)
            return all(is_all_on_gpu(backend, Search(each, X, None)) for each in models)
        except (ValueError, TypeError, AttributeError):  # scikit-learn will word the error
            return False
    if backend.implements(model):
        has_floats = getattr(getattr(X, "dtype", None), "kind", "") == "f" and X.ndim == 2
        rows = X if has_floats else _ANY_ROWS
        fit = MethodCall(model, "fit", (rows,), {}, type(model).fit, is_forecast=True)
        return flow.leaves_input(model) and backend_calls.plan(backend, fit) is None
    if flow.sklearn_name(model) in _SEARCHES:
        inner = Search(model.estimator, X, None, grid_of(model), model.scoring)
        return is_all_on_gpu(backend, inner)
    steps = flow.steps_of(model)
    return steps is not None and all(
        is_all_on_gpu(backend, Search(each, X, None)) for each in steps
    )


def _estimators_in(*values: Any) -> Iterator[object]:
    for value in values:
        if isinstance(value, dict | list | tuple):
            yield from _estimators_in(*(value.values() if isinstance(value, dict) else value))
        elif hasattr(type(value), "fit") and not hasattr(value, "rvs"):
            yield value
            yield from _estimators_in(flow.steps_of(value))


def _is_sklearns(estimator: object) -> bool:
    return bool(flow.sklearn_name(estimator))
