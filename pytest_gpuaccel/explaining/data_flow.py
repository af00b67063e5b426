"""Predicts what a step hands to the next, dense or sparse, and what a container builds."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.feature_selection import SelectorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.preprocessing import FunctionTransformer
from sklearn.random_projection import SparseRandomProjection

from pytest_gpuaccel.backends.array_api import is_tensor
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.engine.preprocessing import text_columns
from pytest_gpuaccel.engine.reasons import holds_text

# Each form that an input might take.
Inputs = Sequence[Any]

# Not so small that a rule would refuse it for that.
DENSE = np.broadcast_to(0.0, (2048, 4))
SPARSE = sparse.csr_matrix(DENSE.shape)
TEXT = np.array([["text"]], object)
_OBJECTS = np.array([[object()]])
_WIDE_SPARSE = sparse.csr_matrix((len(DENSE), 1 << 20))

# By scikit-learn's class: whether its output is sparse, whatever it is given.
_IS_SPARSE: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(
        (
            *("CountVectorizer", "FeatureHasher", "HashingVectorizer", "TfidfTransformer"),
            *("KNeighborsTransformer", "RadiusNeighborsTransformer"),
        ),
        lambda model: True,
    ),
    **dict.fromkeys(
        ("OneHotEncoder", "RandomTreesEmbedding", "SplineTransformer"),
        lambda model: model.sparse_output,
    ),
    "DictVectorizer": lambda model: model.sparse,
    "KBinsDiscretizer": lambda model: model.encode == "onehot",
}
# The packages of scikit-learn whose transformers make dense data of sparse.
_DENSIFYING = ("sklearn.decomposition.", "sklearn.cluster.", "sklearn.manifold.", "sklearn.kernel")
_BUILT_INSIDE: dict[str, Callable[[Any], list[Any]]] = {
    "StackingClassifier": lambda m: [m.final_estimator is None and LogisticRegression()],
    "StackingRegressor": lambda m: [m.final_estimator is None and RidgeCV()],
    "TransformedTargetRegressor": lambda m: [
        m.regressor is None and LinearRegression(),
        m.transformer is None and m.func is not None and FunctionTransformer(m.func),
    ],
    "CalibratedClassifierCV": lambda m: [sklearn_private.calibrator(m.method)],
}


def outputs(model: object, inputs: Inputs) -> Inputs:
    """Return each form that the model's `transform` might give."""
    if sklearn.get_config()["array_api_dispatch"] and all(map(is_tensor, inputs)):
        return inputs  # a step that can take them gives the same kind, and any other raises
    for cls in type(model).__mro__:
        if cls.__name__ in _IS_SPARSE and cls.__module__.startswith("sklearn."):
            return [SPARSE if _IS_SPARSE[cls.__name__](model) else DENSE]
    if any(map(_is_text, inputs)):
        if getattr(model, "strategy", None) in ("most_frequent", "constant"):
            return [_as_objects(inputs)]  # an imputer, which makes objects of the numbers too
        if isinstance(model, FunctionTransformer) and model.func is None:
            return inputs
        if isinstance(model, FunctionTransformer) or not type(model).__module__.startswith(
            "sklearn."
        ):
            return [DENSE, TEXT]
    module = type(model).__module__
    if module.startswith(_DENSIFYING) or not any(map(sparse.issparse, inputs)):
        return [DENSE]
    if module.startswith("sklearn.") and type(model).__name__ != "FunctionTransformer":
        return [SPARSE if sparse.issparse(each) else DENSE for each in inputs]
    return [DENSE, SPARSE]  # the user's own step, which may be there to densify


def possible(model: object, inputs: Inputs) -> Inputs:
    """Return the inputs, with what only real data could rule out: a great width, and dtypes."""
    found = [*inputs, _WIDE_SPARSE] if any(each is SPARSE for each in inputs) else [*inputs]
    if not any(each is DENSE for each in inputs):
        return found
    if str(getattr(model, "categorical_features", None)) == "from_dtype":
        found += _frames_of_categories()
    if isinstance(model, SelectorMixin) and (pandas := sys.modules.get("pandas")):
        found.append(pandas.DataFrame({"count": [0, 1], "size": [0.5, 1.5]}))
    if isinstance(model, SparseRandomProjection):
        found.append(_WIDE_SPARSE)
    return found


def _frames_of_categories() -> Inputs:
    """Return a frame of a library that the user has imported, since no other can arrive."""
    if pandas := sys.modules.get("pandas"):
        return [pandas.DataFrame({"kind": pandas.Categorical([0, 1])})]
    if polars := sys.modules.get("polars"):
        return [polars.DataFrame({"kind": ["a", "b"]}, {"kind": polars.Categorical})]
    return []


def built_inside(container: object) -> list[Any]:
    """Return what one of scikit-learn's containers makes for itself, beside what it was given."""
    makers = (_BUILT_INSIDE.get(cls.__name__) for cls in type(container).__mro__)
    make = next(filter(None, makers), None)
    return [each for each in (make(container) if make else ()) if each is not False]


def columns(inputs: Inputs, key: object) -> Inputs:
    """Return the columns that a ColumnTransformer's key selects from each input."""
    return [_columns_of(each, key) for each in inputs]


def other_columns(inputs: Inputs, keys: Sequence[Any]) -> Inputs:
    """Return the columns that none of the keys selects from each input."""

    def rest_of(X: Any) -> Any:
        if not hasattr(X, "columns"):
            return X
        taken = (_columns_of(X, key) for key in keys)
        names = {
            name
            for each in taken
            for name in getattr(each, "columns", [getattr(each, "name", None)])
        }
        return X[[name for name in X.columns if name not in names]]

    return list(map(rest_of, inputs))


def joined(union: Any, parts: Sequence[Inputs]) -> Inputs:
    """Return the forms of the joined outputs.

    A ColumnTransformer goes by the density of the whole, which only the data can tell.
    """
    if any(_is_text(each) for part in parts for each in part):
        # A frame keeps its columns' own dtypes, and the next step may pick only numbers.
        is_certain = any(all(map(_is_text, part)) for part in parts)
        text = _as_objects([each for part in parts for each in part])
        return (
            [text] if is_certain and not sklearn_private.wants_data_frames(union) else [DENSE, text]
        )
    threshold = getattr(union, "sparse_threshold", None)
    if threshold == 0 or not any(sparse.issparse(each) for part in parts for each in part):
        return [DENSE]
    is_certain = threshold is None and any(all(map(sparse.issparse, part)) for part in parts)
    return [SPARSE] if is_certain else [DENSE, SPARSE]


def _columns_of(X: object, key: object) -> Any:
    if X is DENSE or X is TEXT or X is _OBJECTS or sparse.issparse(X):
        return X
    try:
        return sklearn_private.take_columns(X, key(X) if callable(key) else key)
    except (ValueError, KeyError, IndexError, TypeError):
        return DENSE  # scikit-learn will word the error


def _is_text(X: object) -> bool:
    return not sparse.issparse(X) and holds_text(X)


def _as_objects(inputs: Inputs) -> Any:
    """Return the form of one array of them all, where some hold text or other objects."""
    return _OBJECTS if any(map(text_columns.check_objects, inputs)) else TEXT
