"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from pytest_gpuaccel.compat.sklearn_private import RELEASE, Array, check_sample_weight
from pytest_gpuaccel.compat.swapping import replaced, swapped

TREES_TAKE_CATEGORIES = RELEASE >= (1, 10)
TREE_FEATURE_TOLERANCE = 1e-7 if RELEASE >= (1, 8) else 0.0
TREE_DRAWS_MISSING_SIDE_FIRST = RELEASE >= (1, 10)
_FOREST_DRAWS_BY_WEIGHT = RELEASE >= (1, 9)
_UNUSED_DRAWS = np.random.RandomState(0)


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


def warn_of_rows_always_drawn() -> None:
    from sklearn.ensemble import RandomForestRegressor

    RandomForestRegressor(1, oob_score=lambda *_: 0, random_state=0).fit([[0]], [0])
