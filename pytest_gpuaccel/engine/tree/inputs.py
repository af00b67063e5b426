"""Validates and uploads the input of trees."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import BaseDecisionTree
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import MAX_ROWS
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, UserInput
from pytest_gpuaccel.engine.primitives.columns import all_finite
from pytest_gpuaccel.engine.primitives.sparse import (
    Matrix,
    dense_within_budget,
)
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.resident_csr import stored_arrays

# Trees work in float32. The GPU converts float64 faster than the host.
_ACCEPTED_DTYPES = [np.float32, np.float64]
# A stored value takes about as long as this many dense ones.
_SPARSE_VALUE_COST = 16


def validate(
    job: Job[BaseEstimator], X: UserInput, *, reset: bool, check_input: bool = True
) -> Features:
    """Validate `X`. With `check_input=False`, scikit-learn leaves the features' names alone."""
    if check_input:
        features = job.validate(X, reset=reset, dtype=_ACCEPTED_DTYPES, accept_sparse=COMPRESSED)
    else:
        features = job.validate_unnamed(X, dtype=_ACCEPTED_DTYPES, accept_sparse=COMPRESSED)
    if features.is_sparse and _has_long_indices(features.array):
        # scikit-learn refuses them, unless its conversion of the format or the dtype drops them.
        needed = "csc" if reset else "csr"
        if _has_long_indices(check_array(X, needed, dtype=np.float32, ensure_all_finite=False)):
            raise RefusedInput
    return features


def _has_long_indices(matrix: Any) -> bool:
    return bool(stored_arrays(matrix)[1].dtype != np.intc or matrix.indptr.dtype != np.intc)


def load_training_rows(
    job: Job[BaseEstimator], features: Features, tree: BaseDecisionTree
) -> tuple[Matrix, bool]:
    """Return `X` on the device as float32, and whether any value is missing.

    It looks for infinity even under `assume_finite`, since the kernels cannot take any.
    """
    X = dense_within_budget(job.load(features, np.float32, allow_nan=True), _SPARSE_VALUE_COST)
    if max(X.shape) > MAX_ROWS:
        raise RefusedInput
    if all_finite(job.device, X):
        return X, False
    if not (allows_nan(tree, features) and all_finite(job.device, X, allow_nan=True)):
        raise RefusedInput
    return X, True


def allows_nan(tree: BaseDecisionTree, features: Features) -> bool:
    """Tell whether scikit-learn takes missing values for this tree and this input."""
    return get_tags(tree).input_tags.allow_nan and not features.is_sparse


def checked_weights(weights: HostArray | None) -> HostArray | None:
    """Return the weights, unless one is negative or their sum is zero or infinite."""
    if weights is not None and not (weights.min() >= 0 < weights.sum() < np.inf):
        raise RefusedInput
    return weights
