"""Gives scikit-learn's tree estimators the nodes that the device grows for them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral

from sklearn.tree import BaseDecisionTree

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.sparse import (
    Matrix,
)
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.tree import _sklearn, growth, inputs
from pytest_gpuaccel.engine.tree.sampling import Sampling, Seeds
from pytest_gpuaccel.engine.tree.structs import TreeParameters


def fit_trees(
    device: Device,
    trees: Sequence[BaseDecisionTree],
    X: Matrix,
    has_missing: bool,
    targets: HostArray,
    sampling: Sampling,
    seeds: Sequence[Seeds],
) -> None:
    """Set each tree's `tree_`. They must differ only in their seeds, and have a fitted root."""
    first = trees[0]
    inputs.checked_weights(sampling.weights)
    if first.criterion == "absolute_error" and first.n_outputs_ > 1:
        raise RefusedInput
    data = growth.TrainingSet(X, has_missing, targets, int(first.tree_.max_n_classes))
    splitter = growth.Splitter(first.criterion, is_random=first.splitter == "random")
    grown = growth.grow(device, data, splitter, parameters_of(first, len(X)), sampling, seeds)
    for tree, flat in zip(trees, grown, strict=True):
        _sklearn.set_nodes(tree, *flat)


def parameters_of(tree: BaseDecisionTree, n_rows: int) -> TreeParameters:
    """Return the parameters of a tree with a fitted root, for so many training rows."""

    def in_rows(setting: float) -> int:
        count = setting if isinstance(setting, Integral) else math.ceil(setting * n_rows)
        return min(int(count), 2 * n_rows)

    min_samples_leaf = min(in_rows(tree.min_samples_leaf), n_rows)
    return TreeParameters(
        max_features=int(min(tree.max_features_, tree.n_features_in_)),
        max_depth=int(min(tree.max_depth or n_rows, n_rows)),
        max_leaf_nodes=int(min(tree.max_leaf_nodes or 0, n_rows + 1)),
        min_samples_split=max(in_rows(tree.min_samples_split), 2 * min_samples_leaf),
        min_samples_leaf=min_samples_leaf,
        min_weight_fraction_leaf=float(tree.min_weight_fraction_leaf),
        min_impurity_decrease=float(tree.min_impurity_decrease),
        feature_threshold=_sklearn.FEATURE_THRESHOLD,
        draws_missing_side_first=int(_sklearn.DRAWS_MISSING_SIDE_FIRST),
    )
