"""Ridge's solvers, which minimise `|y - A w|^2 + alpha |w|^2` for centred, weighted data A.

    cholesky, sparse_cg   (A'A + alpha I) w = A'y; if A is wide, (A A' + alpha I) c = y and w = A'c
    svd                   w = V S / (S^2 + alpha) U'y, where A = U S V'
    lsqr, sag, saga       lsqr.py

The GPU reduces the data to a Gram matrix or to singular values. What is left to solve no longer
grows with the rows, and is solved on the host only where it is small. Iterative solvers and sparse
data need only products with the data.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import linalg, sparse
from sklearn.linear_model import Ridge

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.linear_model import _sklearn, lsqr
from pytest_gpuaccel.engine.linear_model.operators import CenteredOperator
from pytest_gpuaccel.engine.primitives import conjugate_gradients
from pytest_gpuaccel.engine.primitives.centered import (
    HOST_MATRIX_LIMIT,
    SPARSE_GRAM_LIMIT,
    CenteredData,
)
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.linear_model import RidgeClassifier

_Model: TypeAlias = "Ridge | RidgeClassifier"

# The largest system for the host, which solves it before cuSOLVER has been called.
HOST_SOLVE_LIMIT = 512
# Ridge's default `max_iter` for `sag` and `saga`.
_SAG_STEPS = 1000
# Ridge's SVD solver takes smaller singular values for zero.
_RIDGE_SVD_FLOOR = 1e-15
_NEARLY_SINGULAR = 1e-9


def solve(job: Job[_Model], data: CenteredData) -> HostArray:
    """Return a row of coefficients for each target, and set the model's `solver_` and `n_iter_`."""
    model = job.model
    alphas = _check_alphas(model.alpha, data.targets, data.dtype)
    model.solver_, model.n_iter_ = _choose_solver(model, data), None
    if model.solver_ == "sparse_cg":
        operator = CenteredOperator(data)
        coefficients = np.stack(
            [
                _solve_sparse_cg(operator, target, alpha, model.tol, model.max_iter)
                for target, alpha in zip(operator.targets, alphas.tolist(), strict=True)
            ]
        )
    elif model.solver_ == "lsqr":
        max_iter = model.max_iter or 2 * data.features
        coefficients, model.n_iter_ = lsqr.solve(data, alphas, model.tol, max_iter)
    elif model.solver_ in ("sag", "saga"):
        coefficients = _solve_in_place_of_sag(job, data, alphas)
    else:
        coefficients = _solve_directly(model, data, alphas)
    return coefficients


def _check_alphas(alpha: ArrayLike, n_targets: int, dtype: DTypeLike) -> HostArray:
    alphas = np.asarray(alpha, dtype=dtype).ravel().astype(np.float64)
    if len(alphas) not in (1, n_targets) or not np.isfinite(alphas).all():
        raise RefusedInput
    return np.resize(alphas, n_targets)


def _choose_solver(model: _Model, data: CenteredData) -> str:
    if model.solver in ("auto", "cholesky", "svd") and not data.is_sparse:
        return "svd" if model.solver == "svd" else "cholesky"
    if model.solver == "auto":
        return "sparse_cg"
    # Have scikit-learn choose, refuse or warn, on targets that need no solving.
    settings = {name: getattr(model, name) for name in ("solver", "fit_intercept", "tol")}
    probe = Ridge(**settings, max_iter=model.max_iter and 2, random_state=0)
    X = sparse.csr_matrix([[1.0], [2.0]]) if data.is_sparse else np.array([[1.0], [2.0]])
    return probe.fit(X, np.zeros(2)).solver_


def _solve_sparse_cg(
    operator: CenteredOperator, target: DeviceArray, alpha: float, tol: float, max_iter: int | None
) -> HostArray:
    """Take the steps of scikit-learn's `sparse_cg`, on the smaller of the two systems."""
    upload, download = operator.device.upload, operator.device.download
    if operator.n_features <= operator.n_samples:
        return conjugate_gradients.solve(
            lambda v: operator.rmatvec(operator.matvec(v))[0] + alpha * v,
            operator.rmatvec(target)[0],
            tol,
            max_iter or 10 * operator.n_features,
        )
    dual = conjugate_gradients.solve(
        lambda u: download(operator.matvec(operator.rmatvec(upload(u))[0])) + alpha * u,
        download(target),
        tol,
        10 * operator.n_samples,
    )
    return operator.rmatvec(upload(dual))[0]


def _solve_in_place_of_sag(job: Job[_Model], data: CenteredData, alphas: HostArray) -> HostArray:
    """Find SAG's optimum by LSQR. SAG's steps take one row each, which a GPU cannot share out."""
    model, max_iter = job.model, job.model.max_iter or _SAG_STEPS
    job.skip_seeds(data.targets, least=1)
    coefficients, n_iter = lsqr.solve(data, alphas, model.tol**2, max_iter, precondition=True)
    model.n_iter_ = np.maximum(n_iter, 1)
    for _ in range(np.count_nonzero(n_iter == max_iter)):
        _sklearn.warn_unconverged("sag")
    return coefficients


def _solve_directly(model: _Model, data: CenteredData, alphas: HostArray) -> HostArray:
    if data.is_sparse and data.features > SPARSE_GRAM_LIMIT:
        return lsqr.solve(data, alphas, 0, 10 * data.features, precondition=True)[0]
    coefficients = None if model.solver_ == "svd" else _solve_cholesky(data, alphas)
    if coefficients is not None:
        return coefficients
    if data.is_sparse:
        raise RefusedInput
    model.solver_, factors = "svd", data.factors()
    # With next to no penalty, dependent columns would get coefficients of 1 / rounding.
    if factors.values[-1] ** 2 + alphas.min() < (_NEARLY_SINGULAR * factors.values[0]) ** 2:
        factors = data.independent_factors()
    values = factors.values[:, None]
    return factors.coefficients(
        values / np.where(values > _RIDGE_SVD_FLOOR, values**2 + alphas, np.inf)
    )


def _solve_cholesky(data: CenteredData, alphas: HostArray) -> HostArray | None:
    """Return the coefficients, or None where the system is singular."""
    device = data.device
    try:
        if not data.is_wide:
            return _solve_penalized(device, *data.gram(), alphas).T
        X, Y = data.whole()
        if data.rows <= HOST_SOLVE_LIMIT:
            kernel, targets = device.download(X @ X.T), device.download(Y)
            dual = _sklearn.solve_ridge_kernel(kernel, targets, alphas)
        else:
            dual = _solve_penalized(device, X @ X.T, Y, alphas)
        return device.download(device.upload(dual.T) @ X)
    except np.linalg.LinAlgError:
        return None


def _solve_penalized(
    device: Device, matrix: DeviceArray, right_hand_sides: DeviceArray, alphas: HostArray
) -> HostArray:
    """Solve `(matrix + alpha * I) @ x = b` for each column b and its alpha."""
    size = len(matrix)
    right = device.download(right_hand_sides)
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
        device_system = matrix + float(alpha) * device.xp.eye(size)
        # Where NumPy raises, CuPy leaves a diagonal that is not positive.
        if not (device.download(device.linalg.cholesky(device_system).diagonal()) > 0).all():
            raise np.linalg.LinAlgError
        solved = device.linalg.solve(device_system, device.upload(right[:, chosen]))
        solution[:, chosen] = device.download(solved)
    return solution
