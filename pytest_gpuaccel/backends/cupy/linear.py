"""What every fitted linear model does with new rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.backends.cupy.job import Job
from pytest_gpuaccel.backends.cupy.support import Rule
from pytest_gpuaccel.device.interface import DeviceArray

DENSE_COEFFICIENTS = Rule("coef_", sparse.issparse, "sparse", "call densify() on the model")


def load_rows(job: Job, X: Any) -> DeviceArray:
    """In the precision that NumPy would give `X @ coef_`."""
    features = job.validate(X, reset=False, dtype="numeric")
    return job.load(features, np.result_type(features.array.dtype, job.model.coef_.dtype))


def linear_scores(job: Job, X: DeviceArray) -> DeviceArray:
    model = job.model
    dtype = (np.zeros(1, X.dtype) + model.intercept_).dtype
    scores = (X @ job.put(model.coef_.T, X.dtype)).astype(dtype, copy=False)
    return scores + job.put(model.intercept_, dtype)
