"""What every fitted linear model does with new rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.backends.cupy.job import COMPRESSED, Job
from pytest_gpuaccel.backends.cupy.numerics.sparse import Matrix
from pytest_gpuaccel.backends.cupy.support import Rule
from pytest_gpuaccel.device.interface import DeviceArray

DENSE_COEFFICIENTS = Rule("coef_", sparse.issparse, "sparse", "call densify() on the model")


def map_rows(job: Job, X: Any, compute: Callable[[Job, Matrix], DeviceArray]) -> Any:
    """In the precision that NumPy would give `X @ coef_`."""
    features = job.validate(X, reset=False, dtype="numeric", accept_sparse=COMPRESSED)
    dtype = np.result_type(features.array.dtype, job.model.coef_.dtype)
    return job.map_rows(features, lambda X: compute(job, X), dtype)


def linear_scores(job: Job, X: Matrix) -> DeviceArray:
    model = job.model
    dtype = (np.zeros(1, X.dtype) + model.intercept_).dtype
    scores = (X @ job.put(model.coef_.T, X.dtype)).astype(dtype, copy=False)
    return scores + job.put(model.intercept_, dtype)
