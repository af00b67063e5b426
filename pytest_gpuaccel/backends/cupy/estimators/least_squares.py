"""Ridge and LinearRegression.

The GPU reduces the centred data to a Gram matrix or to singular values. What is left to solve no
longer grows with the rows, and is solved on the host only where it is small.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import Ridge

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.cupy import linear
from pytest_gpuaccel.backends.cupy.job import FLOATS, Features, Job, RefusedInput
from pytest_gpuaccel.backends.cupy.numerics.centered import HOST_MATRIX_LIMIT, CenteredData, Factors
from pytest_gpuaccel.backends.cupy.numerics.host_blas import one_blas_thread
from pytest_gpuaccel.backends.cupy.scoring import r2
from pytest_gpuaccel.backends.cupy.support import Rule, Support
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray

# The largest system for the host, which solves it before cuSOLVER has been called.
HOST_SOLVE_LIMIT = 512
# Ridge's SVD solver takes smaller singular values for zero.
_RIDGE_SVD_FLOOR = 1e-15
# scikit-learn stores the rank as SciPy gives it, which is a NumPy integer in newer releases.
_RANK_TYPE = type(linalg.lstsq(np.ones((1, 1)), np.ones(1))[2])


def fit_linear_regression(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    model = job.model
    data, y = _load_problem(job, X, y, sample_weight, "numeric")
    factors = data.factors()
    cutoff = sklearn_private.least_squares_cutoff(model, (data.rows, data.features), data.dtype)
    kept = factors.values > cutoff * factors.values[0]
    gains = 1 / np.where(kept, factors.values, np.inf)
    coefficients = _expand(factors, gains[:, None])
    model.rank_ = _RANK_TYPE(kept.sum())
    model.singular_ = factors.values.astype(data.dtype)
    _set_solution(model, data, coefficients, y, flat=y.ndim == 1)


def fit_ridge(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    model = job.model
    data, y = _load_problem(job, X, y, sample_weight, FLOATS)
    targets = len(data.means[1])
    alphas = _check_alphas(model.alpha, targets, data.dtype)
    coefficients = None if model.solver == "svd" else _ridge_by_cholesky(data, alphas)
    model.solver_ = "svd" if coefficients is None else "cholesky"
    if coefficients is None:
        factors = data.factors()
        values = factors.values[:, None]
        gains = values / np.where(values > _RIDGE_SVD_FLOOR, values**2 + alphas, np.inf)
        coefficients = _expand(factors, gains)
    model.n_iter_ = None
    _set_solution(model, data, coefficients, y, flat=targets == 1)


def predict(job: Job, X: Any) -> Any:
    return linear.map_rows(job, X, linear.linear_scores)


def score(job: Job, X: Any, y: Any, sample_weight: Any = None) -> float:
    return r2(job, predict(job.on_device, X), y, sample_weight)


def _load_problem(
    job: Job, X: Any, y: Any, sample_weight: Any, accepted: Any
) -> tuple[CenteredData, HostArray]:
    features, y = job.validate_with_target(X, y, dtype=accepted, multi_output=True, y_numeric=True)
    if sparse.issparse(y):
        raise RefusedInput
    X = job.load(features)
    Y = job.load(Features(y.astype(X.dtype, copy=False).reshape(len(y), -1), X.dtype))
    weights = job.weights(sample_weight, X)
    if weights is not None and not (weights.min() >= 0 < weights.max()):
        raise RefusedInput
    return CenteredData(job.device, X, Y, job.put(weights), center=job.model.fit_intercept), y


def _check_alphas(alpha: Any, targets: int, dtype: Any) -> HostArray:
    alphas = np.asarray(alpha, dtype=dtype).ravel().astype(np.float64)
    if len(alphas) not in (1, targets) or not np.isfinite(alphas).all():
        raise RefusedInput
    return np.resize(alphas, targets)


def _expand(factors: Factors, gains: HostArray) -> HostArray:
    """The coefficients, one row a target, from how much of each singular direction to take."""
    return factors.directions.combined((gains * factors.projected_targets).T)


def _ridge_by_cholesky(data: CenteredData, alphas: HostArray) -> HostArray | None:
    """None where the system is singular."""
    device = data.device
    try:
        if not data.is_wide:
            return _solve_penalised(device, *data.gram(), alphas).T
        X, Y = data.whole()
        if data.rows <= HOST_SOLVE_LIMIT:
            kernel, targets = device.download(X @ X.T), device.download(Y)
            dual = sklearn_private.solve_ridge_kernel(kernel, targets, alphas)
        else:
            dual = _solve_penalised(device, X @ X.T, Y, alphas)
        return device.download(device.upload(dual.T) @ X)
    except np.linalg.LinAlgError:
        return None


def _solve_penalised(
    device: Device, matrix: DeviceArray, sides: DeviceArray, alphas: HostArray
) -> HostArray:
    """Solve `(matrix + alpha * I) @ x = side` for each column and its alpha."""
    size = len(matrix)
    right = device.download(sides)
    solution = np.empty_like(right)
    for alpha in np.unique(alphas):
        chosen = alphas == alpha
        if size <= HOST_SOLVE_LIMIT:
            system = device.download(matrix) + alpha * np.eye(size)
            with one_blas_thread() if size > HOST_MATRIX_LIMIT else nullcontext():
                solution[:, chosen] = sklearn_private.call_from(
                    Ridge, linalg.solve, system, right[:, chosen], assume_a="pos"
                )
            continue
        system = matrix + float(alpha) * device.xp.eye(size)
        # Where NumPy raises, CuPy leaves a diagonal that is not positive.
        if not (device.download(device.linalg.cholesky(system).diagonal()) > 0).all():
            raise np.linalg.LinAlgError
        solved = device.linalg.solve(system, device.upload(right[:, chosen]))
        solution[:, chosen] = device.download(solved)
    return solution


def _set_solution(
    model: Any, data: CenteredData, coefficients: HostArray, y: HostArray, *, flat: bool
) -> None:
    x_mean, y_mean = data.means
    coefficients = coefficients.astype(data.dtype, order="C")
    intercepts = (y_mean - coefficients @ x_mean).astype(data.dtype)
    model.coef_ = coefficients[0] if flat else coefficients
    if model.fit_intercept:
        model.intercept_ = intercepts[0] if y.ndim == 1 else intercepts
    else:
        model.intercept_ = 0.0


_UNCONSTRAINED = Rule("positive", bool, "`True`", "use positive=False, if the signs may be free")
_DIRECT_SOLVER = Rule(
    "solver",
    lambda solver: solver not in ("auto", "cholesky", "svd"),
    "other than `'auto'`, `'cholesky'` or `'svd'`",
    "use solver='auto', which finds the same optimum exactly",
)

SUPPORTED = (
    Support(
        "LinearRegression",
        {"fit": fit_linear_regression, "predict": predict, "score": score},
        (_UNCONSTRAINED,),
    ),
    Support(
        "Ridge",
        {"fit": fit_ridge, "predict": predict, "score": score},
        (_UNCONSTRAINED, _DIRECT_SOLVER),
    ),
)
