"""IsolationForest's use of scikit-learn's private names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import IsolationForest, _bagging, _iforest
from sklearn.tree import BaseDecisionTree

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.compat.swapping import replaced, swapped
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.ownership import shallow_copy
from pytest_gpuaccel.engine.tree import MAX_SEED, fit_root

# Older releases split on missing values in another way than the tree engine.
SPLITS_MISSING_ALIKE = RELEASE >= (1, 9)
# Above this share of the rows, scikit-learn draws a subsample from a permutation.
_SMALL_SUBSAMPLE = 0.01
# What scores depend on, beside the trees.
PATH_ATTRIBUTES = (
    "estimators_features_",
    "_decision_path_lengths",
    "_average_path_length_per_tree",
)


class Subsample(NamedTuple):
    """The draws for one tree."""

    features: HostArray
    rows: HostArray


class _ReachedFirstTree(Exception):
    """Stops scikit-learn's fit."""


def start_fit(
    forest: IsolationForest, shape: tuple[int, ...], weights: HostArray | None
) -> HostArray:
    """Run scikit-learn's fit up to its first tree, and return the random targets that it draws."""
    drawn: list[HostArray] = []

    def note_targets(y: HostArray) -> HostArray:
        drawn.append(y)
        return y

    def stop() -> None:
        raise _ReachedFirstTree

    # A warm start with no tree to add goes on to the scores, which are left to us.
    optional = {"_parallel_args": stop}
    with (
        replaced(forest, contamination="auto"),
        swapped(forest, {"_validate_y": note_targets}, optional),
        suppress(_ReachedFirstTree),
    ):
        forest.fit(np.broadcast_to(np.float32(0), shape), sample_weight=weights)
    return drawn[0]


def subsample_shape(forest: IsolationForest) -> tuple[int, int]:
    """Return how many rows and features each tree draws."""
    return int(forest._max_samples), int(forest._max_features)


def draws_by_weight(forest: IsolationForest) -> bool:
    """Tell whether weights set the rows' probabilities. Older releases weigh the drawn rows."""
    return getattr(forest, "_sample_weight", None) is not None


def draw_subsamples(forest: IsolationForest, shape: tuple[int, ...]) -> Iterator[Subsample]:
    """Yield scikit-learn's draws for each tree that this fit adds.

    It draws a small subsample row by row, and a weighted one with a pass over all the rows. Both
    equal one draw with replacement if that repeats no row, which among many rows is usual.
    """
    (n_rows, n_features), (n_draws, width) = shape, subsample_shape(forest)
    probabilities = cumulative = None
    if draws_by_weight(forest):
        probabilities = forest._sample_weight / forest._sample_weight.sum()
        cumulative = probabilities.cumsum(dtype=np.float64)
        cumulative /= cumulative[-1]

    def draw_rows(generator: np.random.RandomState) -> HostArray:
        before = generator.get_state()
        if cumulative is not None:
            rows = cumulative.searchsorted(generator.random_sample(n_draws), "right")
        elif n_draws / n_rows < _SMALL_SUBSAMPLE:
            rows = generator.randint(n_rows, size=n_draws)
        else:
            return _bagging._generate_indices(generator, forest.bootstrap, n_rows, n_draws)
        if forest.bootstrap or len(np.unique(rows)) == n_draws:
            return rows
        generator.set_state(before)
        if probabilities is None:
            return _bagging._generate_indices(generator, False, n_rows, n_draws)
        return generator.choice(n_rows, n_draws, replace=False, p=probabilities)

    generator = np.random.RandomState(0)  # far quicker to seed again than to make
    for seed in forest._seeds.tolist():
        generator.seed(seed)
        features = _bagging._generate_indices(generator, False, n_features, width)
        yield Subsample(features, draw_rows(generator))


def make_trees(forest: IsolationForest) -> tuple[list[BaseDecisionTree], list[int]]:
    """Return the trees that this fit adds, with only a root, and the seeds of their splitters."""
    first = forest._make_estimator(append=False)
    fit_root(first, (2, forest._max_features), np.zeros(2), None)
    generator = np.random.RandomState(0)  # far quicker to seed again than to make

    def first_draw(seed: int) -> int:
        generator.seed(seed)
        return generator.randint(MAX_SEED)

    trees = [shallow_copy(first, random_state=first_draw(seed)) for seed in forest._seeds.tolist()]
    return trees, [first_draw(tree.random_state) for tree in trees]


def set_path_lengths(forest: IsolationForest) -> None:
    """Store each node's depth, and the mean depth of a tree on its rows."""
    trees = [each.tree_ for each in forest.estimators_]
    lengths = _iforest._average_path_length(np.concatenate([x.n_node_samples for x in trees]))
    parts = np.split(lengths, np.cumsum([each.node_count for each in trees[:-1]], dtype=int))
    # Each owns its memory, so that an edit to it can be noticed cheaply.
    forest._average_path_length_per_tree = tuple(part.copy() for part in parts)
    forest._decision_path_lengths = tuple(each.compute_node_depths() for each in trees)


def path_lengths(forest: IsolationForest) -> list[HostArray]:
    """Return, for each tree, the length of a path that ends in each node."""
    pairs = zip(forest._decision_path_lengths, forest._average_path_length_per_tree, strict=True)
    return [depths + remaining - 1.0 for depths, remaining in pairs]


def average_path_length(n_rows: int) -> float:
    """Return the mean length of a path in a tree on so many rows."""
    return float(_iforest._average_path_length([n_rows])[0])
