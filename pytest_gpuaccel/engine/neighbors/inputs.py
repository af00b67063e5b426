"""Checks on the input and the metric of any estimator that searches for neighbours."""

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
    """Refuse a matrix with more rows or columns than the kernels can index."""
    if X.shape[0] > MAX_ROWS or X.shape[1] > MAX_COLUMNS:
        raise RefusedInput


def check_columns(metric: Metric, *matrices: Matrix | None) -> None:
    """Refuse, for the haversine metric, all but dense rows of a latitude and a longitude."""
    for X in matrices if metric.name == "haversine" else ():
        if X is not None and (isinstance(X, CsrMatrix) or X.shape[1] != 2):
            raise RefusedInput


def check_distances(distances: Matrix) -> None:
    """Refuse precomputed distances that are negative, or not a square matrix."""
    values = distances.values if isinstance(distances, CsrMatrix) else distances
    if len(distances) != distances.shape[1] or (values.size and float(values.min()) < 0):
        raise RefusedInput


def self_query_diagonal(metric: Metric, points: Any, n_jobs: int | None) -> int | None:
    """Return the `diagonal` of a `Search` whose queries are the very array that was fitted.

    scikit-learn sets the diagonal of cosine distances to zero only if one call computes them all.
    """
    if metric.name != "cosine" or sparse.issparse(points) or not points.flags.c_contiguous:
        return None  # scikit-learn holds a copy of such points
    is_one_chunk = 8 * len(points) ** 2 <= sklearn.get_config()["working_memory"] * 2**20
    return 0 if is_one_chunk and effective_n_jobs(n_jobs) == 1 else None


def two_points(*, is_sparse: bool) -> Any:
    """Return a tiny input on which scikit-learn can check a metric, and give its warnings.

    It is valid both as points and as precomputed distances.
    """
    points = 1 - np.eye(2)
    return sparse.csr_array(points) if is_sparse else points


def effective_metric(features: Features, **parameters: object) -> Metric:
    """Return the metric that a `NearestNeighbors` with these parameters would use on the input."""
    model = NearestNeighbors(**parameters).fit(two_points(is_sparse=features.is_sparse))
    return fitted_metric(model)
