"""VarianceThreshold. It ignores NaN when it fits, and keeps NaN when it transforms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.engine.feature_selection import selection, verification
from pytest_gpuaccel.engine.job import Features, Job, UserInput
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.primitives import columns, subnormals
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier

if TYPE_CHECKING:
    from sklearn.feature_selection import VarianceThreshold


def _learn(job: Job[VarianceThreshold], features: Features, y: UserInput) -> None:
    model, X = job.model, job.load_or_stream(features, allow_nan=True, streams_sparse=True)
    _, found = columns.central_moments(job.device, X)
    if X.dtype == np.float32 and not features.is_sparse:
        subnormals.check_columns(
            job.device, X, np.maximum(found.high, -found.low) < subnormals.TINY
        )
    counts = np.where(found.weight > 0, found.weight, np.nan)
    variances = np.maximum(found.squares - found.sum**2 / counts, 0) / counts
    variances[found.low == found.high] = 0
    if model.threshold == 0:  # where scikit-learn takes the range of a full column if that is less
        variances = np.fmin(variances, np.where(counts == len(X), found.high - found.low, np.nan))
    if not (np.isfinite(variances) & (variances > model.threshold)).any():
        raise RefusedInput
    if not found.weight.all():  # for NumPy's warnings of a column of NaN
        if not features.is_sparse:
            np.nanvar(np.full((1, 1), np.nan), axis=0)
        if model.threshold == 0:
            np.nanmin(np.full((1, 1), np.nan), axis=0)
    model.variances_ = variances


SPECS = (
    EstimatorSpec(
        "VarianceThreshold",
        selection.methods(_learn, allow_nan=True),
        parameters=Parameters("threshold"),
        delegates=selection.DELEGATES,
        check_call=selection.check_input,
        verifier=Verifier(judged=("variances_",), judge_fit=verification.judge_variances),
    ),
)
