"""LinearRegression: ordinary least squares, with no penalty."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.linear_model import _sklearn, least_squares, lsqr, prediction
from pytest_gpuaccel.engine.parameters import NUMBER_OR_NONE, parameter
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.linear_model import LinearRegression

# SciPy's default, which LinearRegression used before it had a `tol`.
_LSQR_TOLERANCE = 1e-6
# scikit-learn stores the rank as SciPy gives it, which is a NumPy integer in newer releases.
_RANK_TYPE = type(linalg.lstsq(np.ones((1, 1)), np.ones(1))[2])


def fit(
    job: Job[LinearRegression], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> None:
    """Find the solution of least norm: from the SVD of dense data, and by LSQR for sparse."""
    model = job.model
    rows, Y, checked_y = least_squares.load(job, X, y, dtype="numeric")
    data = least_squares.center(job, rows, Y, job.weights(sample_weight, rows))
    if data.is_sparse:
        tol = parameter(model, "tol", _LSQR_TOLERANCE)
        alphas = np.zeros(data.targets)
        coefficients, _ = lsqr.solve(data, alphas, tol, 2 * data.features)
    else:
        factors = data.factors()
        cutoff = _sklearn.least_squares_cutoff(model, rows.shape, data.dtype)
        kept = factors.values > cutoff * factors.values[0]
        coefficients = factors.coefficients(1 / np.where(kept, factors.values, np.inf)[:, None])
        model.rank_ = _RANK_TYPE(kept.sum())
        model.singular_ = factors.values.astype(data.dtype)
    least_squares.set_solution(model, data, coefficients, checked_y.ndim)
    if data.is_sparse and not model.fit_intercept:  # only then does scikit-learn keep LSQR's dtype
        model.coef_ = coefficients
    model.coef_ = model.coef_.reshape(*checked_y.shape[1:], -1)


SPECS = (
    EstimatorSpec(
        "LinearRegression",
        {"fit": fit, **prediction.REGRESSOR_METHODS},
        (least_squares.NOT_POSITIVE,),
        verifier=least_squares.VERIFIER,
        parameters=least_squares.PARAMETERS.plus(n_jobs=NUMBER_OR_NONE),
    ),
)
