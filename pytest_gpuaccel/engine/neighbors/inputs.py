"""Checks of the points that an estimator is about to search among."""

from __future__ import annotations

from typing import Any

import numpy as np
import sklearn
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from pytest_gpuaccel.device.interface import MAX_COLUMNS, MAX_ROWS
from pytest_gpuaccel.engine.job import Features
from pytest_gpuaccel.engine.neighbors.metrics import Metric, fitted_metric
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput


def check_size(X: Matrix) -> None:
    if X.shape[0] > MAX_ROWS or X.shape[1] > MAX_COLUMNS:
        raise RefusedInput


def check_distances(distances: Matrix) -> None:
    values = distances.values if isinstance(distances, CsrMatrix) else distances
    if len(distances) != distances.shape[1] or (values.size and float(values.min()) < 0):
        raise RefusedInput


def diagonal_among_own_points(metric: Metric, points: Any, n_jobs: int | None) -> int | None:
    """For `Search`, where scikit-learn is queried with the very array that it was fitted on.

    It sets the diagonal of cosine distances to zero only if one call computes them all.
    """
    if metric.name != "cosine" or sparse.issparse(points) or not points.flags.c_contiguous:
        return None  # it holds a copy of such points
    fits = 8 * len(points) ** 2 <= sklearn.get_config()["working_memory"] * 2**20
    return 0 if fits and effective_n_jobs(n_jobs) == 1 else None


def two_points(*, is_sparse: bool) -> Any:
    """They are also each other's distances. On them, stock checks its metric, and warns of it."""
    points = 1 - np.eye(2)
    return sparse.csr_array(points) if is_sparse else points


def metric_of_neighbors(features: Features, **parameters: Any) -> Metric:
    """That of the `NearestNeighbors` which a stock fit would make."""
    return fitted_metric(
        NearestNeighbors(**parameters).fit(two_points(is_sparse=features.is_sparse))
    )
