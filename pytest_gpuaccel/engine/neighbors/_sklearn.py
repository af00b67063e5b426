"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sklearn.utils import validation

from pytest_gpuaccel.compat.sklearn_private import RELEASE, Array

# Where it was always float64.
WEIGHTED_NEIGHBORS_KEEP_FLOAT32 = RELEASE >= (1, 10)


def object_array(items: Sequence[Any]) -> Array:
    return validation._to_object_array(items)


def keep_points(model: Any, X: Any, y: Any) -> None:
    model._fit(X, y)


def kept_points(model: Any) -> Any:
    return getattr(model, "_fit_X", None)


def kept_targets(model: Any) -> Array:
    return model._y


def has_search_tree(model: Any) -> bool:
    return model._tree is not None
