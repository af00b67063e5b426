"""What every least-squares fit shares: loading and centring the data, and storing the solution."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, UserInput
from pytest_gpuaccel.engine.linear_model import verification
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.streamed import PerRow, Rows, Streamed
from pytest_gpuaccel.engine.primitives.streamed_centered import centered
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier

if TYPE_CHECKING:
    from sklearn.linear_model import (
        ElasticNet,
        ElasticNetCV,
        LassoCV,
        LinearRegression,
        Ridge,
        RidgeClassifier,
        RidgeCV,
    )

_Model: TypeAlias = "ElasticNet | LinearRegression | Ridge | RidgeClassifier | RidgeCV"

# For the specs of LinearRegression, Ridge and RidgeClassifier.
PARAMETERS = Parameters("copy_X", "fit_intercept", "positive", "tol")
NOT_POSITIVE = FallbackRule(
    "positive", bool, "`True`", "use positive=False, if the signs may be free"
)
VERIFIER = Verifier(
    judged=("coef_", "intercept_", "n_iter_", "rank_", "solver_"),
    judge_fit=verification.least_squares,
)


def load(
    job: Job[_Model],
    X: UserInput,
    y: UserInput,
    target_dtype: DTypeLike | None = None,
    **checks: object,
) -> tuple[Rows, PerRow, HostArray]:
    """Return `X` and the targets' columns, loaded or streamed, and `y` as validated on the host.

    The targets have the precision of `X`, unless `target_dtype` is given.
    """
    features, checked_y = job.validate_with_target(
        X, y, multi_output=True, y_numeric=True, accept_sparse=COMPRESSED, **checks
    )
    if sparse.issparse(checked_y):
        raise RefusedInput
    rows = job.load_or_stream(features)
    dtype = np.dtype(target_dtype or rows.dtype)
    targets = Features(checked_y.astype(dtype, copy=False).reshape(len(checked_y), -1), dtype)
    load_targets = job.stream if isinstance(rows, Streamed) else job.load_dense
    return rows, load_targets(targets), checked_y


def center(
    job: Job[_Model | ElasticNetCV | LassoCV],
    X: Rows,
    Y: PerRow,
    weights: HostArray | None,
    *,
    allows_float32: bool = True,
) -> CenteredData:
    """Return the data weighted, and centred if the model has an intercept."""
    if weights is not None and not (weights.min() >= 0 < weights.max()):
        raise RefusedInput
    given = job.device, X, Y, job.put_weights(weights, X)
    return centered(*given, center=job.model.fit_intercept, allows_float32=allows_float32)


def set_solution(
    model: _Model,
    data: CenteredData,
    coefficients: HostArray,
    y_ndim: int,
    dtype: DTypeLike | None = None,
) -> None:
    """Set `coef_` and `intercept_`. A single target's coefficients make a vector."""
    x_mean, y_mean = data.means
    coefficients = coefficients.astype(dtype or data.dtype, order="C")
    intercepts = (y_mean - coefficients @ x_mean).astype(coefficients.dtype)
    model.coef_ = coefficients[0] if data.targets == 1 else coefficients
    if model.fit_intercept:
        model.intercept_ = intercepts[0] if y_ndim == 1 else intercepts
    else:
        model.intercept_ = 0.0
