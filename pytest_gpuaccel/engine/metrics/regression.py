"""A regressor's `score`."""

from __future__ import annotations

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.metrics import _sklearn
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.streamed import blocks_of, put_beside
from pytest_gpuaccel.engine.refusals import RefusedInput


def r2(job: Job[BaseEstimator], predicted: Output, y: UserInput, sample_weight: UserInput) -> float:
    """As `r2_score`, averaged over the outputs. `predicted` is a result of `job.on_device`."""
    device = job.device
    if len(predicted) < 2:
        on_host = device.download(predicted) if is_cupy_array(predicted) else predicted
        return r2_score(y, on_host, sample_weight=sample_weight)
    values = job.read_back(predicted.reshape(len(predicted), -1))
    is_rounded = _sklearn.R2_ROUNDS_TARGETS_AS_PREDICTIONS and values.dtype.kind == "f"
    checked = check_array(y, ensure_2d=False, dtype=values.dtype if is_rounded else "numeric")
    checked = checked.reshape(-1, 1) if checked.ndim == 1 else checked
    truth = put_beside(device, values, np.asarray(checked, np.float64))
    if truth.shape != values.shape:
        raise RefusedInput
    if np.isscalar(sample_weight):  # which `fit` accepts, and `r2_score` does not
        raise RefusedInput
    weights = job.put_weights(job.weights(sample_weight, truth), truth)
    unexplained = np.zeros(truth.shape[1])
    for _, block, block_truth, block_weights in blocks_of(values, truth, weights):
        if not columns.all_finite(device, block):
            raise RefusedInput
        unexplained += columns.moments(device, block_truth - block, block_weights).squares
    variation = columns.mean_and_squares(device, truth, weights).squares
    # A constant target scores 1 where it is met exactly, and otherwise 0.
    ratios = np.divide(unexplained, variation, out=np.sign(abs(unexplained)), where=variation != 0)
    return float(np.mean(1 - ratios))
