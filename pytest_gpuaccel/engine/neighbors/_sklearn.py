"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import validation

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.compat.swapping import swapped, with_globals
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine import ownership, snapshots

if TYPE_CHECKING:
    from sklearn.neighbors import (
        KNeighborsClassifier,
        KNeighborsRegressor,
        LocalOutlierFactor,
        NearestNeighbors,
    )

NeighborsPredictor: TypeAlias = "KNeighborsClassifier | KNeighborsRegressor"
NeighborsModel: TypeAlias = "NeighborsPredictor | NearestNeighbors | LocalOutlierFactor"

# The attributes that hold the training points, which a search tree can share, and the targets.
POINTS_ATTRIBUTES = "_fit_X", "_tree"
TARGETS_ATTRIBUTES = ("_y",)
# Those that hold a LocalOutlierFactor's distances to each point's neighbours, and its densities.
DENSITY_ATTRIBUTES = "_distances_fit_X_", "_lrd"
# What it adds to a mean reachability distance, which is zero among duplicates.
LEAST_REACH = 1e-10
# Before this release, a mean weighted by distance was always float64.
WEIGHTED_NEIGHBORS_KEEP_FLOAT32 = RELEASE >= (1, 10)


def to_object_array(items: Sequence[HostArray]) -> HostArray:
    """Return a one-dimensional array of the arrays, even where they have the same length."""
    return validation._to_object_array(items)


def store_training_data(
    model: NeighborsModel, X: object, y: object, build_tree: Callable[..., object]
) -> None:
    """Run scikit-learn's own fit, which keeps the data, with another way to build its search tree.

    `build_tree` takes the tree's class, and then that class's arguments.
    """
    builders = {kind.__name__: _Builder(kind, build_tree) for kind in (BallTree, KDTree)}
    with_globals(type(model)._fit, builders)(model, X, y)


class _Builder:
    """Stands for the class of a search tree, which scikit-learn calls and gives to `isinstance`."""

    def __init__(self, kind: type, build_tree: Callable[..., object]) -> None:
        self._kind, self._build_tree = kind, build_tree

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._build_tree(self._kind, *args, **kwargs)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self._kind)


def set_tree(
    tree: BallTree | KDTree,
    X: HostArray,
    order: HostArray,
    levels: Sequence[HostArray],
    radii: HostArray,
    bounds: HostArray,
    weights: HostArray | None,
) -> None:
    """Give a tree other points and nodes. `levels` says where each level's nodes begin and end."""
    _, _, example, _, leaf_size, _, _, *rest, _ = tree.__getstate__()
    nodes = np.zeros(len(radii), example.dtype)
    nodes["idx_start"] = np.concatenate([starts[:-1] for starts in levels])
    nodes["idx_end"] = np.concatenate([starts[1:] for starts in levels])
    nodes["is_leaf"][len(nodes) // 2 :], nodes["radius"] = True, radii
    points = np.asarray(X, np.float64, order="C")
    tree.__setstate__(
        (points, order, nodes, bounds, leaf_size, len(levels), len(nodes), *rest, weights)
    )


def training_points(model: NeighborsModel) -> Any:
    """Return what the model was fitted on: usually an array or a sparse matrix, or None."""
    return getattr(model, "_fit_X", None)


def training_targets(model: NeighborsPredictor) -> HostArray:
    """Return a regressor's targets, or a classifier's as indices into its `classes_`."""
    return model._y


def has_search_tree(model: NeighborsModel) -> bool:
    """Tell whether scikit-learn would search a KD tree or a ball tree."""
    return model._tree is not None


def tree_metric(tree: BallTree | KDTree) -> tuple[str, float]:
    """Return the name of its metric, such as "minkowski" or "weighted minkowski", and its `p`."""
    metric = tree.__getstate__()[-2]
    name = type(metric).__name__.removesuffix("Distance64").lower()
    if name != "minkowski":
        return name, 2.0
    power, weights, _ = metric.__getstate__()
    return "weighted minkowski" if len(weights) else name, power


class OutlierFit(NamedTuple):
    """What a LocalOutlierFactor learns of each point."""

    distances: HostArray
    densities: HostArray
    scores: HostArray


def fit_outliers_with(measure: Callable[[int], OutlierFit], model: LocalOutlierFactor) -> None:
    """Run the rest of scikit-learn's fit, for its warnings, once the points are stored.

    `measure` takes the number of neighbours. scikit-learn sees two points, which stand for the
    others: the first has their lowest score.
    """
    fits: list[OutlierFit] = []

    def kneighbors(n_neighbors: int) -> tuple[HostArray, HostArray]:
        fits.append(measure(n_neighbors))
        return np.ones((2, 1)), np.ones((2, 1), np.intp)

    methods: dict[str, Callable[..., object]] = {
        "_fit": lambda _: None,
        "kneighbors": kneighbors,
        "_local_reachability_density": lambda *_: np.array([1, -fits[0].scores.min()]),
    }
    with swapped(model, methods), np.errstate(all="ignore"):
        model.fit(None)
    model._distances_fit_X_, model._lrd, model.negative_outlier_factor_ = fits[0]


def outlier_fit(model: LocalOutlierFactor) -> OutlierFit:
    """Read a fitted model's attributes."""
    return OutlierFit(model._distances_fit_X_, model._lrd, model.negative_outlier_factor_)


@snapshots.contents.register(BallTree)
@snapshots.contents.register(KDTree)
def _contents(tree: BallTree | KDTree) -> tuple[()]:
    """The GPU searches the points, or a tree that it builds of them."""
    return ()


@ownership.referents.register(BallTree)
@ownership.referents.register(KDTree)
def _referents(tree: BallTree | KDTree) -> list[HostArray]:
    """It holds its points and weights through Cython's memoryviews, which `gc` does not list."""
    points, *others, weights = tree.__getstate__()
    twin, stand_ins = KDTree.__new__(KDTree), (np.zeros((1, 1)), np.zeros(1))
    before = np.array([*map(sys.getrefcount, stand_ins)])
    twin.__setstate__((stand_ins[0], *others, stand_ins[1]))
    for_points, for_weights = [*map(sys.getrefcount, stand_ins)] - before
    return [points] * for_points + [weights] * for_weights
