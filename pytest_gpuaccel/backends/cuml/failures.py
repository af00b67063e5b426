"""Calls that scikit-learn accepts and cuml.accel sends to the GPU, where cuML then raises.

They pass all of cuml.accel's own checks, so the rules here come from the source of cuML 26.10.
"""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method


class _Rule(NamedTuple):
    parameter: str
    fails: Callable[[object], bool]
    # What is wrong with the value. Baselines store it.
    problem: str
    instead: str


def _is_numpy_integer(value: object) -> bool:
    return isinstance(value, np.integer)


def _is_fraction(value: object) -> bool:
    return isinstance(value, float)


def _is_too_many_neighbors(value: object) -> bool:
    return isinstance(value, Integral) and int(value) > 1023


# cuML tests these with `isinstance(value, int)`, which a grid made by `np.arange` fails.
_FOREST_RULES = (
    _Rule("max_depth", _is_numpy_integer, "is a NumPy integer", "a Python int"),
    _Rule("max_features", _is_numpy_integer, "is a NumPy integer", "a Python int"),
    _Rule("max_samples", _is_numpy_integer, "is a NumPy integer", "a float"),
)
# By the library and the name of the class.
_FIT_RULES = {
    ("sklearn", "PCA"): (_Rule("n_components", _is_fraction, "is a fraction", "a whole number"),),
    ("sklearn", "KMeans"): (_Rule("tol", lambda value: value == 0, "is 0", "tol=1e-30"),),
    ("sklearn", "RandomForestClassifier"): _FOREST_RULES,
    ("sklearn", "RandomForestRegressor"): _FOREST_RULES,
    ("hdbscan", "HDBSCAN"): (
        _Rule("min_samples", _is_too_many_neighbors, "is above 1023", "at most 1023"),
    ),
}
_NEED_TWO_COLUMNS = frozenset({"PCA", "SpectralEmbedding", "TSNE", "TruncatedSVD"})
_NEED_TWO_ROWS = _NEED_TWO_COLUMNS | {"ElasticNet", "Lasso", "LinearRegression", "Ridge", "SVR"}
_NEIGHBORS = frozenset({"KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"})


def failure_of(call: MethodCall, model: Any, *, fitted_on_sparse: bool) -> Reason | None:
    """Return why cuML would raise in this call. `model` is the scikit-learn estimator."""
    name = type(model).__name__
    if is_fit_method(call.method):
        return _by_parameters(model) or _by_shape(name, call.data)
    if name in _NEIGHBORS:
        return _by_query(call, fitted_on_sparse=fitted_on_sparse)
    if name == "KernelDensity" and len(model.metric_params or ()) > 1:
        return _of_parameter("metric_params has several entries", "at most one")
    return None


def _by_parameters(model: Any) -> Reason | None:
    library, name = type(model).__module__.partition(".")[0], type(model).__name__
    values = model.get_params(deep=False)
    if name == "HDBSCAN" and values["min_samples"] is None:
        values["min_samples"] = values["min_cluster_size"]
    for rule in _FIT_RULES.get((library, name), ()):
        if rule.fails(values[rule.parameter]):
            return _of_parameter(f"{rule.parameter} {rule.problem}", rule.instead)
    return None


def _by_shape(name: str, data: Any) -> Reason | None:
    shape = np.shape(data) if name in _NEED_TWO_ROWS else ()
    if shape[:1] == (1,):
        return _of_input("the input has one row", "give it at least two rows", "one-row")
    if shape[1:] == (1,) and name in _NEED_TWO_COLUMNS:
        return _of_input("the input has one column", "give it at least two columns", "one-column")
    return None


def _by_query(call: MethodCall, *, fitted_on_sparse: bool) -> Reason | None:
    if fitted_on_sparse and call.method == "radius_neighbors_graph":
        return _of_input("a radius graph is asked of sparse data", "fit on dense data", "sparse")
    if call.data is not None and sparse.issparse(call.data) != fitted_on_sparse:
        return _of_input(
            "only one of the fitted data and the query is sparse",
            "give both in the same format",
            "sparse",
        )
    return None


def _of_parameter(problem: str, instead: str) -> Reason:
    message = f"cuML raises on the GPU where {problem}"
    return Reason("unsupported-parameter", message, f"use {instead}", problem)


def _of_input(problem: str, hint: str, detail: str) -> Reason:
    return Reason("unsupported-input", f"cuML raises on the GPU where {problem}", hint, detail)
