"""A regressor's `score`."""

from __future__ import annotations

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.metrics import _sklearn
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.refusals import RefusedInput


def r2(
    job: Job[BaseEstimator], predicted: DeviceArray, y: UserInput, sample_weight: UserInput
) -> float:
    """As `r2_score`, averaged over the outputs."""
    device = job.device
    if len(predicted) < 2:
        return r2_score(y, device.download(predicted), sample_weight=sample_weight)
    predicted = predicted.reshape(len(predicted), -1)
    is_rounded = _sklearn.R2_ROUNDS_TARGETS_AS_PREDICTIONS and predicted.dtype.kind == "f"
    truth = check_array(y, ensure_2d=False, dtype=predicted.dtype if is_rounded else "numeric")
    truth = job.put(truth.reshape(-1, 1) if truth.ndim == 1 else truth)
    if truth.shape != predicted.shape or not columns.all_finite(device, predicted):
        raise RefusedInput
    if np.isscalar(sample_weight):  # which `fit` accepts, and `r2_score` does not
        raise RefusedInput
    weights = job.put(job.weights(sample_weight, truth))
    unexplained = columns.moments(device, truth - predicted, weights).squares
    variation = columns.mean_and_squares(device, truth, weights).squares
    # A constant target scores 1 where it is met exactly, and otherwise 0.
    ratios = np.divide(unexplained, variation, out=np.sign(abs(unexplained)), where=variation != 0)
    return float(np.mean(1 - ratios))
