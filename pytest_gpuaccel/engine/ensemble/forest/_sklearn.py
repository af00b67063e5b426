"""The forests' use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import BaseDecisionTree
from sklearn.utils.class_weight import compute_sample_weight

from pytest_gpuaccel.compat.sklearn_private import RELEASE, check_sample_weight
from pytest_gpuaccel.compat.swapping import replaced, swapped
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import UserInput
from pytest_gpuaccel.engine.ownership import shallow_copy
from pytest_gpuaccel.engine.tree import Float32Matrix, fit_root

if TYPE_CHECKING:
    from sklearn.ensemble._forest import BaseForest

ForestClassifier: TypeAlias = RandomForestClassifier | ExtraTreesClassifier
Forest: TypeAlias = ForestClassifier | RandomForestRegressor | ExtraTreesRegressor

# Sample weights then set the bootstrap's probabilities, where they multiplied its counts.
_DRAWS_BY_WEIGHT = RELEASE >= (1, 9)


class FitSetup(NamedTuple):
    """What scikit-learn's fit has worked out by the time that it makes its first tree."""

    # A column for each output, of float64: values, or class indices.
    targets: HostArray
    # What multiplies each row's bootstrap count.
    weights: HostArray | None
    # In proportion to each row's probability of being drawn.
    probabilities: HostArray | None
    n_draws: int
    # False where a warm start has no tree to add.
    adds_trees: bool


class _ReachedFirstTree(Exception):
    """Stops scikit-learn's fit of a forest."""


def start_fit(
    forest: BaseForest,
    n_rows: int,
    y: UserInput,
    sample_weight: UserInput,
    generator: np.random.RandomState,
) -> FitSetup:
    """Run scikit-learn's fit up to its first tree, for its checks, warnings and attributes."""
    validated: list[Any] = []

    def validate_targets(*args: object) -> list[Any]:
        validated[:] = type(forest)._validate_y_class_weight(forest, *args)
        return validated

    def stop(**_: object) -> None:
        raise _ReachedFirstTree

    # scikit-learn extends the list in place, and it is the user's.
    earlier = list(getattr(forest, "estimators_", ())) if forest.warm_start else []
    if hasattr(forest, "estimators_"):
        forest.estimators_ = earlier
    adds_trees = forest.n_estimators > len(earlier)
    first_tree = {"_make_estimator": stop}
    required = {"_validate_y_class_weight": validate_targets} | (first_tree if adds_trees else {})
    optional = first_tree | {"_set_oob_score_and_attributes": lambda *_, **__: None}
    with (
        replaced(forest, random_state=generator),
        swapped(forest, required, optional),
        suppress(_ReachedFirstTree),
    ):
        forest.fit(np.zeros((n_rows, 1), np.float32), y, sample_weight)
    if adds_trees and hasattr(forest, "classes_") and forest.n_outputs_ == 1:
        (forest.classes_,), (forest.n_classes_,) = forest.classes_, forest.n_classes_

    targets, weights = validated
    probabilities = None
    if _DRAWS_BY_WEIGHT and forest.bootstrap:
        weights, probabilities = None, forest._sample_weight
    elif sample_weight is not None:
        by_class = 1 if weights is None else weights
        weights = check_sample_weight(sample_weight, n_rows, None) * by_class
    targets = np.asarray(targets, np.float64, order="C")
    return FitSetup(targets, weights, probabilities, forest._n_samples_bootstrap, adds_trees)


def make_trees(forest: BaseForest, n_features: int, seeds: Sequence[int]) -> list[BaseDecisionTree]:
    """Return a tree for each seed, with the attributes of a fitted one and only a root."""
    first = forest._make_estimator(append=False)
    n_classes = np.atleast_1d(getattr(forest, "n_classes_", [1] * forest.n_outputs_))
    # Each class twice, or scikit-learn warns that the labels look like a regression's.
    y = np.minimum(np.arange(2 * n_classes.max())[:, None] // 2, n_classes - 1).astype(np.float64)
    fit_root(first, (len(y), n_features), y, None)
    trees = [shallow_copy(first, random_state=seed) for seed in seeds]
    for tree in trees:
        if hasattr(tree, "classes_"):
            tree.classes_, tree.n_classes_ = copy.deepcopy((first.classes_, first.n_classes_))
    return trees


def weights_by_tree(
    forest: BaseForest, y: HostArray, sample_weight: HostArray
) -> Iterator[HostArray]:
    """Yield, for each tree of a fitted forest, the weight that each row had in it."""
    by_class = getattr(forest, "class_weight", None)
    is_by_sample = by_class == "balanced_subsample" and forest.bootstrap
    if _DRAWS_BY_WEIGHT:
        is_plain = forest.bootstrap or forest._sample_weight is None
        sample_weight = np.ones(len(y)) if is_plain else forest._sample_weight
    elif by_class is not None and not is_by_sample:
        by_class = "balanced" if by_class == "balanced_subsample" else by_class
        sample_weight = sample_weight * compute_sample_weight(by_class, y)
    for drawn in forest._get_estimators_indices():
        weights = sample_weight * np.bincount(drawn, minlength=len(y))
        yield weights * (compute_sample_weight("balanced", y, indices=drawn) if is_by_sample else 1)


def out_of_bag_predictions(forest: BaseForest, X: Float32Matrix, targets: HostArray) -> HostArray:
    """Return scikit-learn's out-of-bag predictions for the forest's present trees."""
    if hasattr(forest, "n_classes_"):  # while it fits, this is a list even for one output
        forest = copy.copy(forest)
        forest.n_classes_ = np.atleast_1d(forest.n_classes_)
    return forest._compute_oob_predictions(X, targets)


def warn_of_rows_always_drawn() -> None:
    """Have scikit-learn issue its own warning that some rows have no out-of-bag score."""
    RandomForestRegressor(1, oob_score=lambda *_: 0, random_state=0).fit([[0]], [0])
