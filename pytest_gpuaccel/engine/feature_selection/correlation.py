"""`r_regression` and `f_regression`, from each feature's correlation with the target."""

from __future__ import annotations

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.feature_selection import verification
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import check_targets, output_labels
from pytest_gpuaccel.engine.parameters import ANYTHING, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FunctionSpec


def r_regression(
    job: Job[BaseEstimator], X: UserInput, y: UserInput, center: bool, force_finite: bool
) -> Output:
    features = job.validate_unnamed(X, accept_sparse=COMPRESSED)
    return r_regression_of(job, features, y, center, force_finite)


def r_regression_of(
    job: Job[BaseEstimator],
    features: Features,
    y: UserInput,
    center: bool = True,
    force_finite: bool = True,
) -> Output:
    """As `r_regression`, for validated features."""
    return output_labels(job, _correlations(job, features, y, center, force_finite)[0])


def f_regression(
    job: Job[BaseEstimator], X: UserInput, y: UserInput, center: bool, force_finite: bool
) -> tuple[Output, ...]:
    if not hasattr(y, "size"):  # which scikit-learn asks of it
        raise RefusedInput
    features = job.validate_unnamed(X, accept_sparse=COMPRESSED)
    return f_regression_of(job, features, y, center, force_finite)


def f_regression_of(
    job: Job[BaseEstimator],
    features: Features,
    y: UserInput,
    center: bool = True,
    force_finite: bool = True,
) -> tuple[Output, ...]:
    """As `f_regression`, for validated features."""
    correlations, n_rows = _correlations(job, features, y, center, force_finite)
    squares, freedom = np.square(correlations), n_rows - 1 - bool(center)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = squares / (1 - squares) * freedom
        p_values = stats.f.sf(scores, 1, freedom)
    if force_finite:
        p_values[np.isnan(scores)] = 1
        scores = np.nan_to_num(scores)
    return output_labels(job, scores), output_labels(job, p_values)


def _correlations(
    job: Job[BaseEstimator], features: Features, y: UserInput, center: bool, force_finite: bool
) -> tuple[HostArray, int]:
    """Return them, and the number of rows."""
    checked = check_targets(y, features.array.shape[0])
    if checked.dtype.kind not in "biuf":
        raise RefusedInput
    rows, targets = job.load(features), job.put(checked[:, None])
    (x_mean, x_squares), (y_mean, y_squares) = (
        _origin_and_squares(job, each, center) for each in (rows, targets)
    )
    products = _products(job, rows, x_mean, targets[:, 0] - float(y_mean[0]))
    products[x_squares == 0] = 0  # what is left there is rounding
    with np.errstate(divide="ignore", invalid="ignore"):
        found = (products / np.sqrt(x_squares) / np.sqrt(y_squares)).clip(-1, 1)
    return np.nan_to_num(found) if force_finite else found, len(rows)


def _origin_and_squares(
    job: Job[BaseEstimator], X: Matrix, center: bool
) -> tuple[HostArray, HostArray]:
    """Return each column's mean or zero, and its sum of squares around that."""
    if not center:
        return np.zeros(X.shape[1]), columns.moments(job.device, X).squares
    found = columns.mean_and_squares(job.device, X)
    return found.mean, found.squares


def _products(job: Job[BaseEstimator], X: Matrix, origin: HostArray, y: DeviceArray) -> HostArray:
    """Return `y @ (X - origin)`, in float64."""
    if isinstance(X, CsrMatrix):
        return job.device.download(X.T @ y) - origin * float(y.sum())
    total, on_device = job.device.xp.zeros(X.shape[1]), job.put(origin)
    for rows in row_blocks(len(X), 8 * X.shape[1]):
        total += y[rows] @ (X[rows] - on_device)
    return job.device.download(total)


_PARAMETERS = Parameters("center", "force_finite", y=(ANYTHING,))
FUNCTIONS = tuple(
    FunctionSpec(function.__name__, function, _PARAMETERS, judge=verification.judge_centered_scores)
    for function in (r_regression, f_regression)
)
