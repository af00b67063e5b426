"""Every use of scikit-learn's private names, and every difference between its releases.

The tests compare with stock scikit-learn on the oldest and the newest supported release.
Estimator modules are imported where they are used, so that `import sklearn` stays light.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.utils import _set_output, validation
from sklearn.utils._available_if import _AvailableIfDescriptor
from sklearn.utils.class_weight import compute_class_weight

Array = NDArray[Any]

_RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

SOURCE_FOLDER = os.path.join(os.path.dirname(sklearn.__file__), "")  # noqa: PTH118, PTH120
SET_OUTPUT_MODULE = _set_output.__name__

LBFGS_KEEPS_FLOAT32 = _RELEASE >= (1, 9)
SCALER_COUNTS_IN_FLOATS = _RELEASE >= (1, 8)
SCALER_ROUNDS_TO_INPUT_DTYPE = _RELEASE >= (1, 8)


# Methods and their output


def conditional_function(attribute: object) -> Callable[..., Any] | None:
    """The function behind a method decorated with `available_if`."""
    return attribute.fn if isinstance(attribute, _AvailableIfDescriptor) else None


def with_function(conditional: Any, function: Callable[..., Any]) -> object:
    """The same `available_if` condition around another function."""
    return _AvailableIfDescriptor(function, conditional.check, conditional.attribute_name)


def wants_data_frames(transformer: Any) -> bool:
    return _set_output._get_output_config("transform", transformer)["dense"] != "default"


def as_configured_output(transformer: Any, output: Array, X: Any) -> Any:
    return _set_output._wrap_data_with_container("transform", output, X, transformer)


def has_callbacks(estimator: Any) -> bool:
    return "_skl_callbacks" in vars(estimator)


# Validation and warnings


def call_from(cls: type, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call as if from the module of `cls`, so that users' filters by module catch its warnings."""
    relay = FunctionType(_relay.__code__, vars(sys.modules[cls.__module__]))
    return relay(function, args, kwargs)


def _relay(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def validate_parameters(estimator: Any) -> None:
    if not sklearn.get_config()["skip_parameter_validation"]:
        estimator._validate_params()


def check_sample_weight(sample_weight: Any, rows: int, dtype: Any) -> Array:
    return validation._check_sample_weight(sample_weight, np.empty((rows, 0)), dtype=dtype)


# Linear models


def least_squares_cutoff(model: Any, shape: tuple[int, int], dtype: np.dtype[Any]) -> float:
    """The share of the largest singular value under which LinearRegression drops one."""
    epsilon = float(np.finfo(dtype).eps)
    cutoff = model.tol if _RELEASE >= (1, 9) else max(shape) * epsilon
    return cutoff if 0 < cutoff < 1 else epsilon  # as LAPACK does


def solve_ridge_kernel(kernel: Array, targets: Array, alphas: Array) -> Array:
    from sklearn.linear_model._ridge import _solve_cholesky_kernel

    return _solve_cholesky_kernel(kernel, targets, alphas)


def class_weights(class_weight: Any, classes: Array, y: Array, sample_weight: Any) -> Array:
    weighted = {"sample_weight": sample_weight} if _RELEASE >= (1, 7) else {}
    return compute_class_weight(class_weight, classes=classes, y=y, **weighted)


def lbfgs_iterations(result: Any, max_iter: int) -> int:
    """Also warns where the solver did not converge."""
    from sklearn.linear_model._logistic import _LOGISTIC_SOLVER_CONVERGENCE_MSG, LogisticRegression
    from sklearn.utils.optimize import _check_optimize_result

    arguments = "lbfgs", result, max_iter, _LOGISTIC_SOLVER_CONVERGENCE_MSG
    return call_from(LogisticRegression, _check_optimize_result, *arguments)


# KMeans


def prepare_kmeans(model: Any, shape: tuple[int, int], variances: Array) -> tuple[int, float]:
    """Check the parameters and set the private attributes. Return `n_init` and the tolerance."""
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    tol, model.tol = model.tol, 0  # with no tolerance, the check reads only the shape of X
    model._check_params_vs_input(np.broadcast_to(0.0, shape))
    model.tol = tol
    model._tol = variances.mean() * tol if tol else 0
    model._n_threads = _openmp_effective_n_threads()
    model._n_features_out = int(model.n_clusters)
    return model._n_init, model._tol


def is_same_clustering(labels: Array, others: Array, clusters: int) -> bool:
    from sklearn.cluster._k_means_common import _is_same_clustering

    return _is_same_clustering(labels, others, clusters)


# PCA


def set_pca_solver(model: Any, solver: str) -> None:
    model._fit_svd_solver = solver


def infer_pca_dimension(variances: Array, rows: int) -> Any:
    from sklearn.decomposition._pca import _infer_dimension

    return _infer_dimension(variances, rows)


def draw_arpack_start(size: int, random_state: Any) -> None:
    from sklearn.utils._arpack import _init_arpack_v0

    _init_arpack_v0(size, random_state)


# Scalers


def reset_scaler(model: Any) -> None:
    model._reset()


def scale_from_variance(variance: Array, mean: Array, rows: Any) -> Array:
    """The standard deviation, or 1 for a feature that is constant up to rounding."""
    from sklearn.preprocessing._data import _handle_zeros_in_scale, _is_constant_feature

    constant = _is_constant_feature(variance, mean, rows)
    return _handle_zeros_in_scale(np.sqrt(variance), copy=False, constant_mask=constant)
