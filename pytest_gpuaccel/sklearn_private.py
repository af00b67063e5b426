"""Every use of scikit-learn's private names, and every difference between its releases.

The tests compare with stock scikit-learn on the oldest and the newest supported release.
Estimator modules are imported where they are used, so that `import sklearn` stays light.
"""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import sklearn
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing, _set_output, validation
from sklearn.utils._available_if import _AvailableIfDescriptor
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.class_weight import compute_class_weight

Array = NDArray[Any]

_RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

SOURCE_FOLDER = os.path.join(os.path.dirname(sklearn.__file__), "")  # noqa: PTH118, PTH120
SET_OUTPUT_MODULE = _set_output.__name__

LBFGS_KEEPS_FLOAT32 = _RELEASE >= (1, 9)
LIBLINEAR_TAKES_MANY_CLASSES = _RELEASE < (1, 8)
SCALER_COUNTS_IN_FLOATS = _RELEASE >= (1, 8)
SCALER_ROUNDS_TO_INPUT_DTYPE = _RELEASE >= (1, 8)
RANGE_ROUNDS_TO_INPUT_DTYPE = _RELEASE >= (1, 7)
TREE_FEATURE_TOLERANCE = 1e-7 if _RELEASE >= (1, 8) else 0.0
_FOREST_DRAWS_BY_WEIGHT = _RELEASE >= (1, 9)
_UNUSED_DRAWS = np.random.RandomState(0)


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


def take_columns(X: Any, key: Any) -> Any:
    return _safe_indexing(X, key, axis=1)


def calibrator(method: str) -> Any:
    """What `CalibratedClassifierCV` fits to a model's scores."""
    from sklearn import calibration

    names = {"isotonic": "IsotonicRegression", "temperature": "_TemperatureScaling"}
    return getattr(calibration, names.get(method, "_SigmoidCalibration"))()


def object_array(items: Sequence[Any]) -> Array:
    return validation._to_object_array(items)


def csr(parts: tuple[Array, Array, Array], shape: tuple[int, int]) -> Any:
    """A sparse matrix or a sparse array, as configured."""
    if _RELEASE < (1, 9):
        return sparse.csr_matrix(parts, shape)
    from sklearn.utils._sparse import _align_api_if_sparse

    return _align_api_if_sparse(sparse.csr_array(parts, shape))


# Validation and warnings


def call_from(cls: type, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call as if from the module of `cls`, so that users' filters by module catch its warnings."""
    relay = FunctionType(_relay.__code__, vars(sys.modules[cls.__module__]))
    return relay(function, args, kwargs)


def _relay(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def validate_parameters(estimator: Any) -> None:
    if sklearn.get_config()["skip_parameter_validation"]:
        return
    cls: Any = type(estimator)
    if cls.__module__.startswith("sklearn."):
        parameters = {name: getattr(estimator, name) for name in _parameter_names(cls)}
        validate_parameter_constraints(cls._parameter_constraints, parameters, cls.__name__)
    else:  # whose `get_params` may be its own
        estimator._validate_params()


@cache
def _parameter_names(cls: Any) -> list[str]:
    """`get_params` reads the signature each time, which is a twentieth of a small fit."""
    return cls._get_param_names()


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


def warn_as_newton_cg(objective: float) -> None:
    from sklearn.utils.optimize import _newton_cg

    _newton_cg(None, lambda _: objective, None, np.zeros(1), maxiter=0)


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


def without_zeros(scale: Array) -> Array:
    from sklearn.preprocessing._data import _handle_zeros_in_scale

    return _handle_zeros_in_scale(scale, copy=True)


def scale_from_variance(variance: Array, mean: Array, rows: Any) -> Array:
    """The standard deviation, or 1 for a feature that is constant up to rounding."""
    from sklearn.preprocessing._data import _handle_zeros_in_scale, _is_constant_feature

    constant = _is_constant_feature(variance, mean, rows)
    return _handle_zeros_in_scale(np.sqrt(variance), copy=False, constant_mask=constant)


# Neighbours


def keep_points(model: Any, X: Any, y: Any) -> None:
    model._fit(X, y)


def kept_points(model: Any) -> Any:
    return getattr(model, "_fit_X", None)


def kept_targets(model: Any) -> Array:
    return model._y


def has_search_tree(model: Any) -> bool:
    return model._tree is not None


# Trees and forests


class ForestStart(NamedTuple):
    # A column for each output, of float64: values, or the numbers of classes.
    targets: Array
    # What multiplies a row's draws; and what sets its odds of being drawn.
    weights: Array | None
    odds: Array | None
    draws: int
    # False where a warm start has none to add.
    adds_trees: bool


class _FirstTree(Exception):
    """Stops a stock forest's fit."""


def start_forest(
    forest: Any, rows: int, y: Any, sample_weight: Any, generator: np.random.RandomState
) -> ForestStart:
    """Run the stock fit up to its first tree, for its checks, its warnings and its attributes."""
    read: list[Any] = []

    def read_targets(*args: Any) -> Any:
        read[:] = type(forest)._validate_y_class_weight(forest, *args)
        return read

    def stop(**_: Any) -> None:
        raise _FirstTree

    adds_trees = False
    detours = {
        "_validate_y_class_weight": read_targets,
        "_make_estimator": stop,
        "random_state": generator,
    }
    with _replaced(forest, **detours, _set_oob_score_and_attributes=lambda *_, **__: None):
        try:
            forest.fit(np.zeros((rows, 1), np.float32), y, sample_weight)
        except _FirstTree:
            adds_trees = True
    if adds_trees and hasattr(forest, "classes_") and forest.n_outputs_ == 1:
        (forest.classes_,), (forest.n_classes_,) = forest.classes_, forest.n_classes_

    targets, weights = read
    odds = None
    if _FOREST_DRAWS_BY_WEIGHT and forest.bootstrap:
        weights, odds = None, forest._sample_weight
    elif sample_weight is not None:
        by_class = 1 if weights is None else weights
        weights = check_sample_weight(sample_weight, rows, None) * by_class
    targets = np.asarray(targets, np.float64, order="C")
    return ForestStart(targets, weights, odds, forest._n_samples_bootstrap, adds_trees)


def forest_trees(forest: Any, seeds: Sequence[int]) -> list[Any]:
    """A tree for each seed, with the attributes of a fitted one, and only a root."""
    first = forest._make_estimator(append=False)
    sizes = np.atleast_1d(getattr(forest, "n_classes_", [1] * forest.n_outputs_))
    # Each class twice, or scikit-learn warns that the labels look like a regression's.
    y = np.minimum(np.arange(2 * sizes.max())[:, None] // 2, sizes - 1).astype(np.float64)
    fit_root(first, (len(y), forest.n_features_in_), y, None)
    trees = [object.__new__(type(first)) for _ in seeds]
    for tree, seed in zip(trees, seeds, strict=True):
        vars(tree).update(vars(first), random_state=seed)
        if hasattr(tree, "classes_"):
            tree.classes_, tree.n_classes_ = copy.deepcopy((first.classes_, first.n_classes_))
    return trees


def fit_root(tree: Any, shape: tuple[int, int], y: Any, sample_weight: Any) -> None:
    """The stock fit with no split, for its checks of `y`, its warnings and its attributes."""
    uncut = {"max_depth": 0, "max_leaf_nodes": None, "ccp_alpha": 0.0}
    # Before 1.8, even the root's median takes the square of the rows.
    criterion = "squared_error" if tree.criterion == "absolute_error" else tree.criterion
    with _replaced(tree, **uncut, criterion=criterion, random_state=_UNUSED_DRAWS):
        tree._fit(np.broadcast_to(np.float32(0), shape), y, sample_weight, check_input=False)


def set_nodes(tree: Any, nodes: Array, values: Array, depth: int) -> None:
    """Replace its `Tree`, which is not written into, and prune that by `ccp_alpha`."""
    root = tree.tree_
    tree.tree_ = type(root)(root.n_features, root.n_classes, root.n_outputs)
    state = {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    tree.tree_.__setstate__(state)
    if tree.ccp_alpha:
        tree._prune_tree()


def get_nodes(tree: Any) -> tuple[Array, Array, int]:
    state = tree.tree_.__getstate__()
    return state["nodes"], state["values"], state["max_depth"]


@contextmanager
def _replaced(model: Any, **attributes: Any) -> Iterator[None]:
    own = vars(model)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes.keys() - before.keys():
            del own[name]
        own.update(before)
