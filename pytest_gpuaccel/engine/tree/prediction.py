"""Predicts with one fitted tree, or with the mean of many."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import BaseDecisionTree

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine import voting
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.ownership import vars_of_each
from pytest_gpuaccel.engine.primitives.sparse import (
    Matrix,
)
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.tree import _sklearn, inputs
from pytest_gpuaccel.engine.tree.layout import FlatTree
from pytest_gpuaccel.engine.tree.traversal import DeviceForest

_Methods: TypeAlias = dict[str, Callable[..., object]]


def upload_trees(
    device: Device, trees: Sequence[BaseDecisionTree], n_features: int
) -> DeviceForest:
    """Put fitted trees on the device, checked for rows of `n_features` values."""
    flat = [FlatTree(*_sklearn.get_nodes(tree)) for tree in trees]
    return DeviceForest(device, flat, n_features)


def apply_trees(
    job: Job[BaseEstimator],
    trees: Sequence[BaseDecisionTree],
    X: UserInput,
    check_input: bool = True,
) -> Output:
    """Return leaves[row][tree]."""
    return _map_rows(job, trees, X, DeviceForest.leaves, check_input)


def collect_votes(
    job: Job[BaseEstimator],
    trees: Sequence[BaseDecisionTree],
    reduce: voting.VoteReduction,
    X: UserInput,
    check_input: bool = True,
) -> Output:
    """Add up the values of each row's leaves, and return what `reduce` makes of the sums."""

    def compute(forest: DeviceForest, X: Matrix) -> DeviceArray:
        return reduce(job.device, forest.totals(X), forest.n_trees)

    return _map_rows(job, trees, X, compute, check_input)


def _map_rows(
    job: Job[BaseEstimator],
    trees: Sequence[BaseDecisionTree],
    X: UserInput,
    compute: Callable[[DeviceForest, Matrix], DeviceArray],
    check_input: bool,
) -> Output:
    if 0 in getattr(X, "shape", ()):  # which scikit-learn takes without `check_input`
        raise RefusedInput
    features = inputs.validate(job, X, reset=False, check_input=check_input)
    job.check_n_jobs()
    if not (check_input or getattr(X, "dtype", None) == np.float32):
        raise RefusedInput
    n_features = features.array.shape[1]
    if {each.get("n_features_in_") for each in vars_of_each(trees)} != {n_features}:
        raise RefusedInput
    upload = partial(upload_trees, job.device, trees, n_features)
    forest = job.resident("trees", upload, ("tree_",), members=trees, given=(n_features,))
    allow_nan = inputs.allows_nan(trees[0], features) or not check_input
    return job.map_rows(
        features, partial(compute, forest), np.float32, allow_nan=allow_nan, only_reads=True
    )


def _flat_if_single(model: BaseDecisionTree, means: Output) -> Output:
    return means if model.n_outputs_ > 1 else means[:, 0]


def classifier_methods(collect: voting.CollectVotes) -> _Methods:
    """Return a classifier's methods for predicting and scoring, by name."""
    methods = voting.Classification(collect)
    names = "predict", "score", "predict_proba", "predict_log_proba"
    return {name: getattr(methods, name) for name in names}


def regressor_methods(collect: voting.CollectVotes) -> _Methods:
    """Return a regressor's methods for predicting and scoring, by name."""
    methods = voting.Regression(collect, _flat_if_single)
    return {"predict": methods.predict, "score": methods.score}
