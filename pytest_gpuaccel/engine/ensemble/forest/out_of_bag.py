"""A forest's out-of-bag predictions: for each row, those of the trees that did not draw it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.multiclass import type_of_target

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.ensemble.forest import _sklearn
from pytest_gpuaccel.engine.ensemble.forest._sklearn import Forest, ForestClassifier
from pytest_gpuaccel.engine.ensemble.forest.bootstrap import Bootstrap
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import (
    Matrix,
)
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.tree import upload_trees


def set_attributes(job: Job[Forest], X: Matrix, targets: HostArray, bootstrap: Bootstrap) -> None:
    """Set `oob_score_`, and `oob_decision_function_` or `oob_prediction_`."""
    forest = job.model
    if type_of_target(targets) == "multiclass-multioutput" and is_classifier(forest):
        raise RefusedInput
    totals, n_oob_trees = map(job.device.download, _totals(job, X, bootstrap))
    if not n_oob_trees.all():
        _sklearn.warn_of_rows_always_drawn()
    means = totals / np.maximum(n_oob_trees, 1)[:, None, None]
    is_multioutput = targets.shape[1] > 1
    if isinstance(forest, ForestClassifier):
        probabilities = means.transpose(0, 2, 1).copy() if is_multioutput else means[:, 0]
        forest.oob_decision_function_ = probabilities
        predicted: HostArray = probabilities.argmax(axis=1)
    else:
        predicted = forest.oob_prediction_ = means[:, :, 0] if is_multioutput else means[:, 0, 0]
    forest.oob_score_ = metric_of(forest)(targets, predicted)


def metric_of(forest: Forest) -> Callable[[HostArray, HostArray], float]:
    """Return the function that makes `oob_score_` of the targets and the predictions."""
    if callable(forest.oob_score):
        return forest.oob_score
    return accuracy_score if is_classifier(forest) else r2_score


def _totals(job: Job[Forest], X: Matrix, bootstrap: Bootstrap) -> tuple[DeviceArray, DeviceArray]:
    """Return the sum of each row's out-of-bag predictions, and how many those are."""
    seeds = [tree.random_state for tree in job.model.estimators_]
    forest = upload_trees(job.device, job.model.estimators_, X.shape[1])
    totals = job.device.xp.zeros((len(X), *forest.value_shape), np.float64)
    n_oob_trees = job.device.xp.zeros(len(X), np.int32)
    for trees in row_blocks(forest.n_trees, 4 * len(X)):
        forest.add_undrawn(X, trees, bootstrap.counts(seeds[trees]), totals, n_oob_trees)
    return totals, n_oob_trees
