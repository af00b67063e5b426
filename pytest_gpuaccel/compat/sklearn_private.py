"""The private names of scikit-learn that dispatch, or several estimator families, need.

Those that one family needs are in its `_sklearn.py`. The tests run on the oldest and the newest
supported release. Private names are imported where they are used, so that this module loads on any
release, and `import sklearn` stays light.
"""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
import sklearn
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import validation
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metadata_routing import process_routing

from pytest_gpuaccel.compat import releases

# As in device/arrays.py, which is a layer above.
HostArray = NDArray[Any]

Array = HostArray
Estimator = TypeVar("Estimator", bound=BaseEstimator)

RELEASE = releases.installed()

SOURCE_FOLDER = os.path.join(os.path.dirname(sklearn.__file__), "")  # noqa: PTH118, PTH120
# What RidgeCV and its kin hand to a scorer in place of a model.
SCORER_STAND_INS = ("_IdentityClassifier", "_IdentityRegressor")
SET_OUTPUT_MODULE = "sklearn.utils._set_output"

# Those of LogisticRegression and StandardScaler, for their callbacks.
_FITS_ROUTE_METADATA = RELEASE >= (1, 10)
_ARRAY_API_GLM_SOLVERS = ("lbfgs", *(("newton-cg", "auto") if RELEASE >= (1, 10) else ()))
_ARRAY_API_RIDGE_SOLVERS = ("svd", "auto", *(("cholesky",) if RELEASE >= (1, 10) else ()))
# The values with which each supports the array API, in the releases where it can at all.
ARRAY_API_SETTINGS: dict[str, dict[str, tuple[Any, ...]]] = {
    "GaussianMixture": {"warm_start": (False,), "init_params": ("random", "random_from_data")},
    "LinearDiscriminantAnalysis": {"solver": ("svd",)},
    "LogisticRegression": {
        **({"l1_ratio": (0.0,)} if RELEASE >= (1, 10) else {}),
        "solver": _ARRAY_API_GLM_SOLVERS,
    },
    "LogisticRegressionCV": {"solver": _ARRAY_API_GLM_SOLVERS},
    "PoissonRegressor": {
        **({"l1_ratio": (0.0,)} if RELEASE >= (1, 10) else {}),
        "solver": _ARRAY_API_GLM_SOLVERS,
    },
    **{
        name: {"positive": (False,), "solver": _ARRAY_API_RIDGE_SOLVERS}
        for name in ("Ridge", "RidgeClassifier")
    },
}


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
    """Raise at the start if a name is missing that dispatch or every call needs."""
    for name in (_CONDITIONAL, _OUTPUT_CONFIG, _WRAP_OUTPUT, _INDEXING, _VALIDATE_PARAMETERS):
        _private(name)


def conditional_function(attribute: object) -> Callable[..., Any] | None:
    """Return the function behind a method decorated with `available_if`, if it is one."""
    return attribute.fn if isinstance(attribute, _private(_CONDITIONAL)) else None


def with_function(conditional: Any, function: Callable[..., Any]) -> object:
    """Put the same `available_if` condition around another function."""
    return _private(_CONDITIONAL)(function, conditional.check, conditional.attribute_name)


def wants_data_frames(transformer: BaseEstimator) -> bool:
    """Tell whether `set_output` or the global configuration asks for frames."""
    return _private(_OUTPUT_CONFIG)("transform", transformer)["dense"] != "default"


def as_configured_output(transformer: BaseEstimator, output: object, X: object) -> object:
    """Wrap a transformer's output in the frame that `set_output` asks for."""
    return _private(_WRAP_OUTPUT)("transform", output, X, transformer)


# What only looks at fitted state: whether there is any, or how many features it makes.
STATE_READERS = "check_is_fitted", "_is_fitted", "_n_features_out"


def has_callbacks(estimator: BaseEstimator) -> bool:
    """Tell whether `set_callbacks` has given it any."""
    return "_skl_callbacks" in vars(estimator)


def take_columns(X: object, key: object) -> Any:
    """Select columns as a `ColumnTransformer` does."""
    return _private(_INDEXING)(X, key, axis=1)


def calibrator(method: str) -> Any:
    """Return what `CalibratedClassifierCV` fits to a model's scores."""
    from sklearn import calibration

    names = {"isotonic": "IsotonicRegression", "temperature": "_TemperatureScaling"}
    return getattr(calibration, names.get(method, "_SigmoidCalibration"))()


def csr(
    parts: tuple[HostArray, HostArray, HostArray], shape: tuple[int, int], like: object = None
) -> Any:
    """Build a sparse matrix or a sparse array: as configured, or in older releases as `like` is."""
    is_array = RELEASE >= (1, 9) or isinstance(like, sparse.sparray)
    return as_configured_sparse((sparse.csr_array if is_array else sparse.csr_matrix)(parts, shape))


def as_configured_sparse(matrix: object) -> Any:
    """Convert between sparse matrices and sparse arrays, as `sparse_interface` asks."""
    if RELEASE < (1, 9):
        return matrix
    from sklearn.utils._sparse import _align_api_if_sparse

    return _align_api_if_sparse(matrix)


def plain_copy(model: Estimator) -> Estimator:
    """Return a shallow copy with no feature names and no frames, to run on a few bare rows."""
    copy = object.__new__(type(model))
    vars(copy).update(vars(model), _sklearn_output_config={"transform": "default"})
    vars(copy).pop("feature_names_in_", None)
    return copy


# Validation and warnings


def call_from(owner: object, function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """Call as if from the module of a class or function, so that filters by module see warnings."""
    relay = FunctionType(_relay.__code__, vars(sys.modules[owner.__module__]))
    return relay(function, args, kwargs)


def _relay(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def validate_parameters(estimator: BaseEstimator) -> None:
    """Raise scikit-learn's own error for an invalid parameter, as its `fit` would."""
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


def check_routing(model: object, method: str, sample_weight: object) -> None:
    """Raise where the model's metadata requests refuse these weights."""
    if _FITS_ROUTE_METADATA and sklearn.get_config()["enable_metadata_routing"]:
        process_routing(model, method, sample_weight=sample_weight)


def check_sample_weight(sample_weight: object, rows: int, dtype: DTypeLike | None) -> HostArray:
    """Validate `sample_weight` as scikit-learn does, and give ones for None."""
    return validation._check_sample_weight(sample_weight, np.empty((rows, 0)), dtype=dtype)


def class_weights(
    class_weight: object, classes: HostArray, y: HostArray, sample_weight: object
) -> HostArray:
    """Return each class's weight. From 1.7, `balanced` follows the sample weights."""
    weighted = {"sample_weight": sample_weight} if RELEASE >= (1, 7) else {}
    return compute_class_weight(class_weight, classes=classes, y=y, **weighted)


def scale_from_variance(variance: HostArray, mean: HostArray, rows: object) -> HostArray:
    """Return the standard deviation, or 1 for a feature that is constant up to rounding."""
    from sklearn.preprocessing._data import _handle_zeros_in_scale, _is_constant_feature

    constant = _is_constant_feature(variance, mean, rows)
    return _handle_zeros_in_scale(np.sqrt(variance), copy=False, constant_mask=constant)


def categorical_mask(model: Any, X: Any) -> HostArray | None:
    """Return which features a booster or a tree takes for categorical, or None if none."""
    if RELEASE < (1, 9):
        return model._check_categorical_features(X)
    return validation._check_categorical_features(X, model.categorical_features)
