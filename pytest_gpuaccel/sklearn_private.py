"""Every use of scikit-learn's private names, and every difference between its releases.

The tests compare with stock scikit-learn on the oldest and the newest supported release.
Private names are imported where they are used, so that this module loads on any release, and
`import sklearn` stays light.
"""

from __future__ import annotations

import copy
import inspect
import os
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np
import sklearn
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import validation
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.metadata_routing import process_routing

from pytest_gpuaccel.compat import releases
from pytest_gpuaccel.compat.swapping import replaced, swapped

Array = NDArray[Any]

_RELEASE = releases.installed()

SOURCE_FOLDER = os.path.join(os.path.dirname(sklearn.__file__), "")  # noqa: PTH118, PTH120
# What RidgeCV and its kin hand to a scorer in place of a model.
SCORER_STAND_INS = ("_IdentityClassifier", "_IdentityRegressor")
SET_OUTPUT_MODULE = "sklearn.utils._set_output"

LBFGS_KEEPS_FLOAT32 = _RELEASE >= (1, 9)
LIBLINEAR_TAKES_MANY_CLASSES = _RELEASE < (1, 8)
# It then has `solver_`.
LOGISTIC_CHOOSES_SOLVER = _RELEASE >= (1, 10)
LBFGS_CENTRES_INTERCEPTS = _RELEASE >= (1, 10)
# With `fit_intercept=False`, where it was the number 0.
LIBLINEAR_INTERCEPT_IS_ARRAY = _RELEASE >= (1, 10)
# Where it was always float64.
WEIGHTED_NEIGHBORS_KEEP_FLOAT32 = _RELEASE >= (1, 10)
R2_ROUNDS_TARGETS_AS_PREDICTIONS = _RELEASE >= (1, 10)
# Those of LogisticRegression and StandardScaler, for their callbacks.
_FITS_ROUTE_METADATA = _RELEASE >= (1, 10)
SCALER_COUNTS_IN_FLOATS = _RELEASE >= (1, 8)
SCALER_ROUNDS_TO_INPUT_DTYPE = _RELEASE >= (1, 8)
RANGE_ROUNDS_TO_INPUT_DTYPE = _RELEASE >= (1, 7)
# Its bins then follow the sample weights, are cut at averaged percentiles, and are never repeated.
BOOSTER_BINS_BY_WEIGHT = _RELEASE >= (1, 9)
BOOSTER_STOPS_ON_VALIDATION_ROWS = _RELEASE >= (1, 10)
# It draws `max_features` with `Generator.choice`, where it shuffled a mask.
BOOSTER_DRAWS_BY_CHOICE = _RELEASE >= (1, 10)
# Of equal splits that send missing values left it keeps the lowest bin, where it kept the highest.
BOOSTER_SCANS_UPWARDS = _RELEASE >= (1, 10)
TSNE_RESTARTS_AT_RANDOM = _RELEASE >= (1, 10)
TREES_TAKE_CATEGORIES = _RELEASE >= (1, 10)
DISCRIMINANT_DIVIDES_BY_ALL_ROWS = _RELEASE >= (1, 9)
MIXTURE_KEEPS_FLOAT32 = _RELEASE >= (1, 7)
MIXTURE_SCORES_IN_PYTHON_FLOATS = _RELEASE >= (1, 8)
# The highest degree to which a sparse expansion stores the products of stored zeros.
POLYNOMIAL_KEEPS_ZEROS_TO = 3
TREE_FEATURE_TOLERANCE = 1e-7 if _RELEASE >= (1, 8) else 0.0
TREE_DRAWS_MISSING_SIDE_FIRST = _RELEASE >= (1, 10)
_FOREST_DRAWS_BY_WEIGHT = _RELEASE >= (1, 9)
_ARRAY_API_GLM_SOLVERS = ("lbfgs", *(("newton-cg", "auto") if _RELEASE >= (1, 10) else ()))
_ARRAY_API_RIDGE_SOLVERS = ("svd", "auto", *(("cholesky",) if _RELEASE >= (1, 10) else ()))
# The values with which each supports the array API, in the releases where it can at all.
ARRAY_API_SETTINGS: dict[str, dict[str, tuple[Any, ...]]] = {
    "GaussianMixture": {"warm_start": (False,), "init_params": ("random", "random_from_data")},
    "LinearDiscriminantAnalysis": {"solver": ("svd",)},
    "LogisticRegression": {
        **({"l1_ratio": (0.0,)} if _RELEASE >= (1, 10) else {}),
        "solver": _ARRAY_API_GLM_SOLVERS,
    },
    "LogisticRegressionCV": {"solver": _ARRAY_API_GLM_SOLVERS},
    "PoissonRegressor": {
        **({"l1_ratio": (0.0,)} if _RELEASE >= (1, 10) else {}),
        "solver": _ARRAY_API_GLM_SOLVERS,
    },
    **{
        name: {"positive": (False,), "solver": _ARRAY_API_RIDGE_SOLVERS}
        for name in ("Ridge", "RidgeClassifier")
    },
}
_UNUSED_DRAWS = np.random.RandomState(0)


# Methods and their output


_CONDITIONAL = "sklearn.utils._available_if:_AvailableIfDescriptor"
_OUTPUT_CONFIG = f"{SET_OUTPUT_MODULE}:_get_output_config"
_WRAP_OUTPUT = f"{SET_OUTPUT_MODULE}:_wrap_data_with_container"
_INDEXING = "sklearn.utils:_safe_indexing"
_VALIDATE_PARAMETERS = "sklearn.utils._param_validation:validate_parameter_constraints"


@cache
def _private(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        raise releases.lacking(name.replace(":", ".")) from None


def check_common_names() -> None:
    """Raise at the start for what every call needs, or dispatch itself."""
    for name in (_CONDITIONAL, _OUTPUT_CONFIG, _WRAP_OUTPUT, _INDEXING, _VALIDATE_PARAMETERS):
        _private(name)


def conditional_function(attribute: Any) -> Callable[..., Any] | None:
    """The function behind a method decorated with `available_if`."""
    return attribute.fn if isinstance(attribute, _private(_CONDITIONAL)) else None


def with_function(conditional: Any, function: Callable[..., Any]) -> object:
    """The same `available_if` condition around another function."""
    return _private(_CONDITIONAL)(function, conditional.check, conditional.attribute_name)


def wants_data_frames(transformer: Any) -> bool:
    return _private(_OUTPUT_CONFIG)("transform", transformer)["dense"] != "default"


def as_configured_output(transformer: Any, output: Array, X: Any) -> Any:
    return _private(_WRAP_OUTPUT)("transform", output, X, transformer)


def has_callbacks(estimator: Any) -> bool:
    return "_skl_callbacks" in vars(estimator)


def take_columns(X: Any, key: Any) -> Any:
    return _private(_INDEXING)(X, key, axis=1)


def calibrator(method: str) -> Any:
    """What `CalibratedClassifierCV` fits to a model's scores."""
    from sklearn import calibration

    names = {"isotonic": "IsotonicRegression", "temperature": "_TemperatureScaling"}
    return getattr(calibration, names.get(method, "_SigmoidCalibration"))()


def object_array(items: Sequence[Any]) -> Array:
    return validation._to_object_array(items)


def csr(parts: tuple[Array, Array, Array], shape: tuple[int, int], like: Any = None) -> Any:
    """A sparse matrix or a sparse array, as configured; in older releases, as `like` is."""
    is_array = _RELEASE >= (1, 9) or isinstance(like, sparse.sparray)
    return as_configured_sparse((sparse.csr_array if is_array else sparse.csr_matrix)(parts, shape))


def as_configured_sparse(matrix: Any) -> Any:
    if _RELEASE < (1, 9):
        return matrix
    from sklearn.utils._sparse import _align_api_if_sparse

    return _align_api_if_sparse(matrix)


def plain_twin(model: Any) -> Any:
    """A shallow copy for stock to work on a few rows with: no feature names, and no frames."""
    twin = object.__new__(type(model))
    vars(twin).update(vars(model), _sklearn_output_config={"transform": "default"})
    vars(twin).pop("feature_names_in_", None)
    return twin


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
    if not hasattr(cls, "_parameter_constraints"):
        return
    if cls.__module__.startswith("sklearn."):
        parameters = {name: getattr(estimator, name) for name in _parameter_names(cls)}
        _private(_VALIDATE_PARAMETERS)(cls._parameter_constraints, parameters, cls.__name__)
    else:  # whose `get_params` may be its own
        estimator._validate_params()


@cache
def _parameter_names(cls: Any) -> list[str]:
    """`get_params` reads the signature each time, which is a twentieth of a small fit."""
    return cls._get_param_names()


def check_routing(model: Any, method: str, sample_weight: Any) -> None:
    """Raise where the model's metadata requests refuse these weights."""
    if _FITS_ROUTE_METADATA and sklearn.get_config()["enable_metadata_routing"]:
        process_routing(model, method, sample_weight=sample_weight)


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


def descend_on_gram(
    model: Any,
    start: Array,
    penalties: tuple[float, float],
    gram: Array,
    moments: Array,
    squares: float,
    generator: Any,
) -> tuple[Array, float, int]:
    """scikit-learn's coordinate descent. Gives the coefficients, the duality gap and the sweeps."""
    from sklearn.linear_model import ElasticNet
    from sklearn.linear_model._cd_fast import enet_coordinate_descent_gram

    # Of the targets it needs only their length.
    problem = start.copy(), *penalties, gram, moments, np.sqrt([squares])
    options = model.max_iter, model.tol, generator, model.selection == "random", model.positive
    found, gap, _, sweeps = call_from(ElasticNet, enet_coordinate_descent_gram, *problem, *options)
    return np.asarray(found), gap, sweeps


def set_label_binarizer(model: Any, y: Any) -> Any:
    """For a RidgeClassifier. Gives the binarizer."""
    from sklearn.preprocessing import LabelBinarizer

    model._label_binarizer = LabelBinarizer(pos_label=1, neg_label=-1).fit(y)
    if not hasattr(type(model), "classes_"):
        model.classes_ = model._label_binarizer.classes_
    return model._label_binarizer


def multilabel_binarizer(model: Any) -> Any:
    binarizer = model._label_binarizer
    return binarizer if binarizer.y_type_.startswith("multilabel") else None


def is_scorer_of_predictions(scoring: Any) -> bool:
    from sklearn.metrics._scorer import _BaseScorer

    return isinstance(scoring, _BaseScorer)


def score_predictions(scorer: Any, predictions: Array, y: Array, **weights: Any) -> float:
    from sklearn.linear_model._ridge import _IdentityRegressor

    return scorer(_IdentityRegressor(), predictions, y, **weights)


def rehearse_ridge_cv(model: Any, X: Any, y: Array) -> None:
    """The stock fit on a few rows, for its checks, its warnings and its attributes."""
    every_row = np.arange(len(y))
    with replaced(model, cv=None if model.cv is None else [(every_row, every_row)], scoring=None):
        model.fit(X, y)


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


def prepare_kmeans(
    model: Any, shape: tuple[int, int], variances: Array, *, is_sparse: bool
) -> tuple[int, float]:
    """Check the parameters and set the private attributes. Return `n_init` and the tolerance."""
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    tol, model.tol = model.tol, 0  # with no tolerance, the check reads only the shape of X
    model._check_params_vs_input(np.broadcast_to(0.0, shape))
    model.tol = tol
    model._tol = variances.mean() * tol if tol or (_RELEASE >= (1, 10) and not is_sparse) else 0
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


def draw_arpack_start(size: int, random_state: Any) -> Array:
    from sklearn.utils._arpack import _init_arpack_v0

    return _init_arpack_v0(size, random_state)


# Probabilistic models


def fit_counts(
    model: Any, method: str, arguments: tuple[Any, ...], count: Callable[[Array], Any]
) -> None:
    """A stock fit of discrete naive Bayes. `count` turns its binarised labels into both tallies."""

    def add(_: Any, Y: Array) -> None:
        by_feature, by_class = count(Y)
        model.feature_count_ = model.feature_count_ + by_feature
        model.class_count_ = model.class_count_ + by_class

    # scikit-learn's own `_count` would add the placeholder into the user's arrays.
    for name in vars(model).keys() & {"feature_count_", "class_count_"}:
        setattr(model, name, getattr(model, name).copy())
    with swapped(model, {"_count": add}):
        getattr(model, method)(*arguments)


def fit_discriminant(model: Any, X: Array, y: Array, solve: Callable[[int], None]) -> None:
    """The stock fit around our solver, which is told the most components to keep."""
    name = {"svd": "_solve_svd", "lsqr": "_solve_lstsq", "eigen": "_solve_eigen"}[model.solver]
    with swapped(model, {name: lambda *_, **__: solve(model._max_components)}):
        model.fit(X, y)


def discriminant_components(model: Any) -> int:
    return model._max_components


def fit_mixture(
    model: Any,
    X: Array,
    generator: np.random.RandomState,
    start: Callable[[], None],
    expect: Callable[[], Any],
    maximise: Callable[[], None],
) -> None:
    """The stock loop, with its restarts, its printing and its warning, around our three steps."""
    first = {"_initialize_parameters": lambda *_, **__: start()}
    expectation = {"_e_step": lambda *_, **__: (expect(), np.zeros((1, 1)))}
    maximisation = {"_m_step": lambda *_, **__: maximise()}
    is_warm = model.warm_start and hasattr(model, "converged_")
    required = expectation | ({} if is_warm else first) | (maximisation if model.max_iter else {})
    with replaced(model, random_state=generator), swapped(model, required, first | maximisation):
        model.fit_predict(X)


def precision_factors(
    covariance_type: str, covariances: Any = None, precisions: Any = None
) -> Array:
    from sklearn.mixture import _gaussian_mixture as mixture

    if precisions is None:
        return mixture._compute_precision_cholesky(covariances, covariance_type)
    namespace = {"xp": np} if _RELEASE >= (1, 8) else {}
    return mixture._compute_precision_cholesky_from_precisions(
        precisions, covariance_type, **namespace
    )


MIXTURE_CLOCKS = ("_init_prev_time", "_iter_prev_time")


def mixture_parameter_count(model: Any) -> int:
    return model._n_parameters()


# Scalers


def reset_scaler(model: Any) -> None:
    model._reset()


def without_zeros(scale: Array) -> Array:
    from sklearn.preprocessing._data import _handle_zeros_in_scale

    return _handle_zeros_in_scale(scale, copy=True)


def least_scale(dtype: np.dtype[Any]) -> float:
    """What `without_zeros` takes for zero."""
    return 10 * float(np.finfo(dtype).eps)


def scale_from_variance(variance: Array, mean: Array, rows: Any) -> Array:
    """The standard deviation, or 1 for a feature that is constant up to rounding."""
    from sklearn.preprocessing._data import _handle_zeros_in_scale, _is_constant_feature

    constant = _is_constant_feature(variance, mean, rows)
    return _handle_zeros_in_scale(np.sqrt(variance), copy=False, constant_mask=constant)


# Imputing, encoding and expanding


def impute_row(imputer: Any, row: Any) -> Any:
    """The stock `transform`, whose warning names the features though the row does not."""
    twin = plain_twin(imputer)
    if hasattr(imputer, "feature_names_in_"):
        twin.feature_names_in_ = imputer.feature_names_in_
    if getattr(imputer, "indicator_", None) is not None:
        twin.indicator_ = plain_twin(imputer.indicator_)
    with swapped(twin, {"_validate_input": plain_twin(imputer)._validate_input}):
        return twin.transform(row)


def was_fitted_on_objects(imputer: Any) -> bool:
    return getattr(imputer, "_fit_dtype", np.dtype(float)).kind == "O"


def with_indicator(imputer: Any, imputed: Any, missing: Any) -> Any:
    """For sparse matrices."""
    return imputer._concatenate_indicator(
        imputed, plain_twin(imputer.indicator_).transform(missing)
    )


def frame_columns(encoder: Any, frame: Any) -> list[Array]:
    """Each in its own dtype, and not checked for infinity."""
    return encoder._check_X(frame, ensure_all_finite=False)[0]


def fit_encoder(encoder: Any, X: Any, rows: int, values: list[Array], counts: list[Array]) -> None:
    """The stock fit, given each column's distinct values and their counts in place of `X`'s."""

    def group_infrequent(rows: int, _: Any, missing: Any) -> None:
        by_category = [np.zeros(len(each), np.int64) for each in encoder.categories_]
        for known, own, seen, times in zip(
            encoder.categories_, by_category, values, counts, strict=True
        ):
            is_known = np.isin(seen, known) | ((seen != seen) & (known[-1] != known[-1]))
            own[np.searchsorted(known, seen[is_known])] = times[is_known]
        type(encoder)._fit_infrequent_category_mapping(encoder, rows, by_category, missing)

    reading = {"_check_X": lambda *_, **__: (values, rows, len(values))}
    grouping = {"_fit_infrequent_category_mapping": group_infrequent}
    is_grouped = encoder.max_categories is not None or encoder.min_frequency is not None
    with swapped(encoder, reading | (grouping if is_grouped else {}), grouping):
        encoder.fit(X)


def encode_row(encoder: Any, row: list[Array]) -> Any:
    """The stock `transform` of one row, given as columns that each have their own dtype."""
    twin = plain_twin(encoder)
    with swapped(twin, {"_check_X": lambda *_, **__: (row, 1, len(row))}):
        return twin.transform(np.zeros((1, len(row))))


def category_numbers(encoder: Any, feature: int) -> Array:
    """Each category's number, which the infrequent ones share."""
    numbers = np.arange(len(encoder.categories_[feature]))
    if encoder._infrequent_enabled:
        grouped = encoder._default_to_infrequent_mappings[feature]
        if grouped is not None:
            numbers[: len(grouped)] = grouped
    return numbers


def missing_category(ordinal_encoder: Any, feature: int) -> int | None:
    return ordinal_encoder._missing_indices.get(feature)


def one_hot_layout(encoder: Any) -> tuple[Array, Sequence[int | None]]:
    """Where each feature's columns begin, and the last ones end; and each one's dropped number."""
    dropped = encoder._drop_idx_after_grouping
    bounds = np.cumsum([0, *encoder._n_features_outs])
    return bounds, [None] * len(encoder.categories_) if dropped is None else dropped


def one_hot_categories(encoder: Any, feature: int) -> Array:
    """What each of a feature's columns stands for."""
    return encoder._compute_transformed_categories(feature)


def polynomial_degrees(model: Any) -> range:
    """Without the bias."""
    return range(max(model._min_degree, 1), model._max_degree + 1)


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

    # scikit-learn extends the list in place, and it is the user's.
    earlier = list(getattr(forest, "estimators_", ())) if forest.warm_start else []
    if hasattr(forest, "estimators_"):
        forest.estimators_ = earlier
    adds_trees = forest.n_estimators > len(earlier)
    first_tree = {"_make_estimator": stop}
    required = {"_validate_y_class_weight": read_targets} | (first_tree if adds_trees else {})
    optional = first_tree | {"_set_oob_score_and_attributes": lambda *_, **__: None}
    with (
        replaced(forest, random_state=generator),
        swapped(forest, required, optional),
        suppress(_FirstTree),
    ):
        forest.fit(np.zeros((rows, 1), np.float32), y, sample_weight)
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
    with replaced(tree, **uncut, criterion=criterion, random_state=_UNUSED_DRAWS):
        tree._fit(np.broadcast_to(np.float32(0), shape), y, sample_weight, check_input=False)


def set_nodes(tree: Any, nodes: Array, values: Array, depth: int) -> None:
    """Replace its `Tree`, which is not written into, and prune that by `ccp_alpha`."""
    root = tree.tree_
    categories = (root._n_categories,) if TREES_TAKE_CATEGORIES else ()
    tree.tree_ = type(root)(root.n_features, root.n_classes, root.n_outputs, *categories)
    state = {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    tree.tree_.__setstate__(state)
    if tree.ccp_alpha:
        tree._prune_tree()


def get_nodes(tree: Any) -> tuple[Array, Array, int]:
    state = tree.tree_.__getstate__()
    return state["nodes"], state["values"], state["max_depth"]


def weights_by_tree(forest: Any, y: Array, sample_weight: Array) -> Iterator[Array]:
    """The weight that a fitted forest gave each row in each of its trees."""
    by_class = getattr(forest, "class_weight", None)
    is_by_sample = by_class == "balanced_subsample" and forest.bootstrap
    if _FOREST_DRAWS_BY_WEIGHT:
        is_plain = forest.bootstrap or forest._sample_weight is None
        sample_weight = np.ones(len(y)) if is_plain else forest._sample_weight
    elif by_class is not None and not is_by_sample:
        by_class = "balanced" if by_class == "balanced_subsample" else by_class
        sample_weight = sample_weight * compute_sample_weight(by_class, y)
    for drawn in forest._get_estimators_indices():
        weights = sample_weight * np.bincount(drawn, minlength=len(y))
        yield weights * (compute_sample_weight("balanced", y, indices=drawn) if is_by_sample else 1)


def out_of_bag_predictions(forest: Any, X: Any, targets: Array) -> Array:
    if hasattr(forest, "n_classes_"):  # while it fits, this is a list even for one output
        forest = copy.copy(forest)
        forest.n_classes_ = np.atleast_1d(forest.n_classes_)
    return forest._compute_oob_predictions(X, targets)


# Histogram gradient boosting


class BoostingStart(NamedTuple):
    seed: Any
    # For each feature, categorical ones first: -1, 0 or 1.
    directions: Array
    # The sets of features that may share a branch, or None.
    interactions: list[set[int]] | None
    # That of `max_features`. Drawing from it leaves an earlier fit's alone.
    generator: np.random.Generator
    has_unit_hessians: bool
    is_warm: bool


class Boosted(NamedTuple):
    """A fitted booster."""

    # predictors[iteration][output]
    predictors: list[list[Any]]
    baseline: Array
    bin_mapper: Any
    features: int


def categorical_mask(model: Any, X: Any) -> Array | None:
    """Of a booster, or of a tree or a forest in the releases where they take categories."""
    if _RELEASE < (1, 9):
        return model._check_categorical_features(X)
    return validation._check_categorical_features(X, model.categorical_features)


def forget_categories(booster: Any) -> None:
    booster.is_categorical_ = booster._preprocessor = booster._is_categorical_remapped = None


def encodes_categories(booster: Any) -> bool:
    return booster._preprocessor is not None


def encode_categories(booster: Any, X: Any, *, reset: bool) -> tuple[Array, list[Any] | None]:
    """Floats, with the categories' numbers first; and with `reset`, each column's numbers."""
    encoded = booster._preprocess_X(X, reset=reset)
    return encoded if reset else (encoded, None)


def check_booster_targets(booster: Any, y: Any) -> Array:
    return validation._check_y(y, estimator=booster)


def encode_booster_targets(booster: Any, y: Array, *, reset: bool) -> Array:
    return booster._encode_y(y) if reset else booster._encode_y_val(y)


def note_sample_weights(booster: Any) -> None:
    booster._fitted_with_sw = True


def with_class_weights(booster: Any, weights: Array | None, targets: Array) -> Array | None:
    return booster._finalize_sample_weight(weights, targets)


def start_boosting(
    booster: Any, features: int, weights: Array | None, generator: np.random.RandomState
) -> BoostingStart:
    """Make the stock fit's draws and its checks of the parameters, and set what it sets by them."""
    is_warm = bool(booster.warm_start and booster._is_fitted())
    if is_warm:
        own = np.random.default_rng(0)
        own.bit_generator.state = booster._feature_subsample_rng.bit_generator.state
    else:
        most = np.iinfo(np.uint32).max
        booster._random_seed, seed = (generator.randint(most, dtype="u8") for _ in range(2))
        own = np.random.default_rng(seed)
    booster._feature_subsample_rng = own
    booster._validate_parameters()
    directions = validation._check_monotonic_cst(booster, booster.monotonic_cst)
    if booster.is_categorical_ is not None:
        directions = directions[np.argsort(~booster.is_categorical_, kind="stable")]
    booster._n_features = features
    booster._loss = loss = booster._get_loss(sample_weight=weights)
    interactions = booster._check_interaction_cst(features)
    return BoostingStart(
        booster._random_seed, directions, interactions, own, loss.constant_hessian, is_warm
    )


def set_validation_use(booster: Any, *, is_used: bool) -> None:
    booster._use_validation_data = is_used


def split_sizes(rows: int, held_out: float) -> tuple[int, int]:
    from sklearn.model_selection._split import _validate_shuffle_split

    return _validate_shuffle_split(rows, held_out, None)


def share_out(sizes: Array, total: int, generator: np.random.RandomState) -> Array:
    """How many of each class a stratified sample takes."""
    from sklearn.utils.extmath import _approximate_mode

    return _approximate_mode(sizes, total, generator)


def new_bin_mapper(booster: Any, categories: list[Any] | None) -> Any:
    from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    booster._bin_mapper = _BinMapper(
        n_bins=booster.max_bins + 1,
        is_categorical=booster._is_categorical_remapped,
        known_categories=categories,
        random_state=booster._random_seed,
        **{"max_n_threads" if _RELEASE >= (1, 10) else "n_threads": _openmp_effective_n_threads()},
    )
    return booster._bin_mapper


def edges_between(distinct: Array, max_bins: int) -> Array:
    """For a column that has a bin for each of its values."""
    from sklearn.ensemble._hist_gradient_boosting.binning import _find_binning_thresholds

    return _find_binning_thresholds(distinct, max_bins)


def edges_at(percentiles: Array) -> Array:
    from sklearn.ensemble._hist_gradient_boosting.common import ALMOST_INF

    if BOOSTER_BINS_BY_WEIGHT and len(distinct := np.unique(percentiles)) < len(percentiles):
        percentiles = distinct
    return np.minimum(percentiles, ALMOST_INF)


def begin_predictors(booster: Any, targets: Array, weights: Array | None) -> None:
    """With no trees, and the best constant."""
    booster._baseline_prediction = booster._loss.fit_intercept_only(targets, weights).reshape(1, -1)
    booster._predictors, booster._scorer = [], None


def continue_predictors(booster: Any) -> list[list[Any]]:
    """The list to add to, which is no longer that of an earlier fit."""
    booster._predictors = list(booster._predictors)
    return booster._predictors


def predictor_record() -> np.dtype[Any]:
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE

    return PREDICTOR_RECORD_DTYPE


def new_predictor(records: Array, left_bins: Array, left_categories: Array) -> Any:
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

    return TreePredictor(records, left_bins, left_categories)


def boosted(booster: Any) -> Boosted:
    return Boosted(
        booster._predictors, booster._baseline_prediction, booster._bin_mapper, booster._n_features
    )


def booster_loss(booster: Any) -> Any:
    """The object that a fit made of `loss`, or None."""
    return getattr(booster, "_loss", None)


class BoostingRows(NamedTuple):
    """The rows that a booster's trees were grown on."""

    bins: Array
    targets: Array
    weights: Array


def boosting_rows(
    booster: Any, X: Any, y: Any, sample_weight: Any, *, has_validation_rows: bool
) -> BoostingRows:
    """Of a booster that scikit-learn has fitted on these arguments."""
    from sklearn.model_selection import train_test_split

    y, has_classes = np.ravel(y), hasattr(booster, "classes_")
    y = (np.searchsorted(booster.classes_, y) if has_classes else y).astype(np.float64)
    weights = booster._finalize_sample_weight(
        check_sample_weight(sample_weight, len(y), y.dtype), y
    )
    rows = np.arange(len(y))
    if booster.do_early_stopping_ and booster._use_validation_data and not has_validation_rows:
        rows, _ = train_test_split(
            rows,
            test_size=booster.validation_fraction,
            stratify=y if has_classes else None,
            random_state=booster._random_seed,
        )
    bins = booster._bin_mapper.transform(booster._preprocess_X(X, reset=False)[rows])
    return BoostingRows(bins, y[rows], weights[rows])


def is_in_fit(booster: Any) -> bool:
    """After a stock fit that raised, too. Its methods then expect bins."""
    return getattr(booster, "_in_fit", False)


def end_boosting(booster: Any) -> None:
    vars(booster).pop("_in_fit", None)


def should_stop_boosting(booster: Any, scores: Sequence[float]) -> bool:
    return booster._should_stop(scores)


def print_iteration(booster: Any, began: float) -> None:
    booster._print_iteration_stats(began)


def set_booster_scorer(booster: Any, scorer: Any) -> None:
    booster._scorer = scorer


def scored_rows(booster: Any, targets: Array) -> Array:
    """Which of the training rows a scorer sees."""
    rows = np.arange(len(targets))
    return booster._get_small_trainset(rows, targets, None, booster._random_seed)[0]


def score_booster(
    booster: Any,
    bins: Array,
    y: Array,
    weights: Array | None,
    scores: Array,
    methods: Sequence[str],
) -> float:
    """Call its scorer, for which `scores` are the raw predictions for `bins`."""

    def raw_predict(X: Any, n_threads: Any = None) -> Array:
        return scores.copy() if X is bins else type(booster)._raw_predict(booster, X, n_threads)

    # Unwrapped, since they are part of the fit, and no calls of their own.
    plain = {m: MethodType(inspect.unwrap(getattr(type(booster), m)), booster) for m in methods}
    # A scorer need not predict at all.
    with (
        replaced(booster, **plain, _in_fit=True),
        swapped(booster, {}, {"_raw_predict": raw_predict}),
    ):
        score = booster._score_with_raw_predictions(bins, y, weights)
    if isinstance(booster.scoring, str):  # as the stock fit leaves it, having patched it too
        booster._raw_predict = MethodType(type(booster)._raw_predict, booster)
    return score


# DBSCAN


def dbscan_graph(distances: Any) -> Any:
    """A sparse matrix of distances, in the form from which DBSCAN takes `components_`."""
    from sklearn.neighbors import sort_graph_by_row_values

    graph = distances.copy()
    with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
        graph.setdiag(graph.diagonal())
    if _RELEASE >= (1, 9):
        return sort_graph_by_row_values(graph, warn_when_not_sorted=False)
    for _ in ("fit", "radius_neighbors"):  # each of which warns of unsorted rows
        sort_graph_by_row_values(graph, copy=True)
    return graph


# HDBSCAN

HDBSCAN_LINKAGE = "_single_linkage_tree_"


def prepare_hdbscan(model: Any, points: Any) -> int:
    """Set the private attributes, and return `min_samples`. Distances are not kept as points."""
    model._metric_params = model.metric_params or {}
    if points is not None:
        model._raw_data = points
    model._min_samples = model.min_cluster_size if model.min_samples is None else model.min_samples
    return int(model._min_samples)


def set_hdbscan_clusters(
    model: Any, tails: Array, heads: Array, lengths: Array, row_sums: Array | None
) -> None:
    """From the edges of a spanning tree, which leaves out the rows whose sums are not finite."""
    from sklearn.cluster._hdbscan import hdbscan

    edges = np.empty(len(lengths), hdbscan.MST_edge_dtype)
    edges["current_node"], edges["next_node"], edges["distance"] = tails, heads, lengths
    linkage = hdbscan._process_mst(edges)
    labels, strengths = _hdbscan_clusters(model, linkage)
    if row_sums is not None:
        is_finite, is_missing = np.isfinite(row_sums), np.isnan(row_sums)
        left_out = set(np.r_[np.flatnonzero(np.isinf(row_sums)), np.flatnonzero(is_missing)])
        kept = dict(enumerate(np.flatnonzero(is_finite)))
        linkage = hdbscan.remap_single_linkage_tree(linkage, kept, left_out)
        missing, infinite = (hdbscan._OUTLIER_ENCODING[kind] for kind in ("missing", "infinite"))
        found = labels, strengths
        labels = np.where(is_missing, missing["label"], infinite["label"]).astype(np.int32)
        strengths = np.where(is_missing, missing["prob"], infinite["prob"])
        labels[is_finite], strengths[is_finite] = found
    model._single_linkage_tree_, model.labels_, model.probabilities_ = linkage, labels, strengths


def hdbscan_clusters_of_own_tree(model: Any, kept: Array) -> tuple[Array, Array]:
    """The labels and probabilities of the finite rows, which `kept` marks."""
    linkage = model._single_linkage_tree_[: kept.sum() - 1].copy()
    numbers = np.append(kept, np.ones(len(kept), bool)).cumsum() - 1
    for side in ("left_node", "right_node"):
        linkage[side] = numbers[linkage[side]]
    return _hdbscan_clusters(model, linkage)


def _hdbscan_clusters(model: Any, linkage: Array) -> tuple[Array, Array]:
    from sklearn.cluster._hdbscan._tree import tree_to_labels

    return tree_to_labels(
        linkage,
        min_cluster_size=model.min_cluster_size,
        cluster_selection_method=model.cluster_selection_method,
        allow_single_cluster=model.allow_single_cluster,
        cluster_selection_epsilon=model.cluster_selection_epsilon,
        max_cluster_size=model.max_cluster_size,
    )


def set_stock_hdbscan_centers(model: Any, points: Any) -> None:
    model._weighted_cluster_center(points)


# TSNE


def prepare_tsne(model: Any, X: Any) -> int:
    """Check the parameters against the input as it was given, and return `max_iter`."""
    model._check_params_vs_input(X)
    if _RELEASE >= (1, 7):
        return int(model.max_iter)
    # The stock method settles the deprecated `n_iter`, and warns of it.
    rows = np.zeros((X.shape[0], 1))
    with swapped(model, {"_fit": lambda rows: rows}):
        model.fit_transform(rows)
    return int(model._max_iter)


def tsne_exploring_steps(model: Any) -> int:
    return model._EXPLORATION_MAX_ITER


def tsne_steps_between_checks(model: Any) -> int:
    return model._N_ITER_CHECK


def tsne_pca(model: Any, generator: np.random.RandomState) -> Any:
    """Before 1.8 its solver is one that refuses sparse input, as TSNE then does."""
    from sklearn.decomposition import PCA

    solver = "auto" if _RELEASE >= (1, 8) else "randomized"
    return PCA(model.n_components, svd_solver=solver, random_state=generator)


def tsne_affinities(graph: Any, perplexity: float) -> Any:
    """From a graph of the squared distances to each point's neighbours."""
    from sklearn.manifold._t_sne import _joint_probabilities_nn

    return _joint_probabilities_nn(graph, perplexity, 0)


# Support vector machines

# The attributes whose size is the number of support vectors; and all that the solver sets.
LIBSVM_SUPPORT = ("support_", "support_vectors_", "dual_coef_", "_dual_coef_")
LIBSVM_SOLUTION = (
    *LIBSVM_SUPPORT,
    *("_n_support", "intercept_", "_intercept_", "_probA", "_probB"),
    *("fit_status_", "n_iter_", "_num_iter"),
)


class LibsvmFit(NamedTuple):
    support: Array
    vectors: Any
    counts: Array
    coefficients: Array
    intercepts: Array
    sigmoids: Array
    steps: Array
    timed_out: bool


class LibsvmState(NamedTuple):
    """What libsvm predicts from. A pair's decision is positive for its first class."""

    is_sparse: bool
    gamma: float
    counts: Array
    # Flattened.
    coefficients: Array
    intercepts: Array
    sigmoids: Array


def fit_libsvm_with(
    train: Callable[[Array, Array, int | None], LibsvmFit],
    model: Any,
    shape: tuple[int, int],
    y: Array,
    sample_weight: Any,
    gamma: float,
    generator: np.random.RandomState,
) -> None:
    """The stock fit, for its checks, its warnings and its attributes, around another solver.

    `train` takes the targets as numbers, the weights, and a seed if probabilities are wanted.
    """

    def detour(_: Array, y: Array, weights: Array, *__: Any, random_seed: int) -> None:
        wants_chances = getattr(model, "_effective_probability", model.probability)
        with replaced(model, kernel=kernel):
            found = train(y, weights, random_seed if wants_chances else None)
        model.support_, model.support_vectors_ = found.support, found.vectors
        model._n_support, model._num_iter = found.counts, found.steps
        model.dual_coef_, model.intercept_ = found.coefficients, found.intercepts
        model._probA, model._probB = map(np.array, found.sigmoids)
        model.fit_status_ = int(found.timed_out)
        model._warn_from_fit_status()

    kernel = model.kernel
    with (
        replaced(model, kernel="linear", gamma=gamma, random_state=generator),
        swapped(model, {"_dense_fit": detour}),
    ):
        model.fit(np.zeros((shape[0], 1)), y, sample_weight)
    model.shape_fit_, model._sparse = shape, sparse.issparse(model.support_vectors_)
    if model._sparse:
        rows = len(model.classes_) - 1 if hasattr(model, "classes_") else 1
        model.dual_coef_ = _with_every_entry(model.dual_coef_, rows)
        model._dual_coef_ = _with_every_entry(model._dual_coef_, rows)


def _with_every_entry(values: Array, rows: int) -> Any:
    """libsvm reads a sparse matrix's `data` as the whole of it, zeros included."""
    width = values.shape[1]
    if not width:
        return csr((np.empty(0), np.empty(0, np.int32), np.zeros(2, np.int32)), (1, 0))
    columns = np.tile(np.arange(width), rows)
    starts = np.arange(rows + 1.0) * width  # floats, for which SciPy keeps stock's 64-bit indices
    return csr((values.ravel(), columns, starts), (rows, width))


def libsvm_state(model: Any) -> LibsvmState:
    coefficients = model._dual_coef_.data if model._sparse else model._dual_coef_
    return LibsvmState(
        model._sparse,
        model._gamma,
        model._n_support,
        np.ravel(coefficients),
        model._intercept_,
        np.array([model._probA, model._probB]),
    )


def check_liblinear_settings(model: Any, X: Any) -> None:
    """Raise where liblinear has no solver for this loss, penalty and `dual`."""
    from sklearn.svm._base import _get_liblinear_solver_type
    from sklearn.svm._classes import _validate_dual_parameter

    penalty = model.penalty if is_classifier(model) else "l2"
    dual = _validate_dual_parameter(model.dual, model.loss, penalty, "ovr", X)
    _get_liblinear_solver_type("ovr", penalty, model.loss, dual)
