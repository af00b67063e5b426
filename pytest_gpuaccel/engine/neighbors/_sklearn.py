"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from sklearn.utils import validation

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.device.arrays import HostArray

if TYPE_CHECKING:
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

NeighborsPredictor: TypeAlias = "KNeighborsClassifier | KNeighborsRegressor"
NeighborsModel: TypeAlias = "NeighborsPredictor | NearestNeighbors"

# Before this release, a mean weighted by distance was always float64.
WEIGHTED_NEIGHBORS_KEEP_FLOAT32 = RELEASE >= (1, 10)


def to_object_array(items: Sequence[HostArray]) -> HostArray:
    """Return a one-dimensional array of the arrays, even where they have the same length."""
    return validation._to_object_array(items)


def store_training_data(model: NeighborsModel, X: object, y: object) -> None:
    """Run scikit-learn's own fit, which keeps the data and may build a search tree."""
    model._fit(X, y)


def training_points(model: NeighborsModel) -> Any:
    """Return what the model was fitted on: usually an array or a sparse matrix, or None."""
    return getattr(model, "_fit_X", None)


def training_targets(model: NeighborsPredictor) -> HostArray:
    """Return a regressor's targets, or a classifier's as indices into its `classes_`."""
    return model._y


def has_search_tree(model: NeighborsModel) -> bool:
    """Tell whether scikit-learn would search a KD tree or a ball tree."""
    return model._tree is not None
