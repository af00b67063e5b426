"""Ridge's solvers.

The GPU reduces the centred data to a Gram matrix or to singular values. What is left to solve no
longer grows with the rows, and is solved on the host only where it is small. Iterative solvers
and sparse data need only products with the data.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import Ridge

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.linear_model import _sklearn
from pytest_gpuaccel.engine.linear_model.iterative import Operator
from pytest_gpuaccel.engine.linear_model.preconditioned import PreconditionedOperator
from pytest_gpuaccel.engine.primitives.centered import (
    HOST_MATRIX_LIMIT,
    SPARSE_GRAM_LIMIT,
    CenteredData,
)
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread
from pytest_gpuaccel.engine.refusals import RefusedInput

# The largest system for the host, which solves it before cuSOLVER has been called.
HOST_SOLVE_LIMIT = 512
_SAG_STEPS = 1000
# Ridge's SVD solver takes smaller singular values for zero.
_RIDGE_SVD_FLOOR = 1e-15
_NEARLY_SINGULAR = 1e-9


def solve(job: Job, data: CenteredData) -> HostArray:
    """The coefficients, one row a target. Also sets the model's `solver_` and `n_iter_`."""
    model = job.model
    alphas = _check_alphas(model.alpha, data.targets, data.dtype)
    model.solver_, model.n_iter_ = _choose_solver(model, data), None
    if model.solver_ == "sparse_cg":
        operator = Operator(data)
        coefficients = np.stack(
            [
                operator.by_conjugate_gradients(target, alpha, model.tol, model.max_iter)
                for target, alpha in zip(operator.targets, alphas.tolist(), strict=True)
            ]
        )
    elif model.solver_ == "lsqr":
        most_steps = model.max_iter or 2 * data.features
        coefficients, model.n_iter_ = by_lsqr(Operator(data), alphas, model.tol, most_steps)
    elif model.solver_ in ("sag", "saga"):
        coefficients = _in_place_of_sag(job, data, alphas)
    else:
        coefficients = _ridge_directly(model, data, alphas)
    return coefficients


def _check_alphas(alpha: Any, targets: int, dtype: Any) -> HostArray:
    alphas = np.asarray(alpha, dtype=dtype).ravel().astype(np.float64)
    if len(alphas) not in (1, targets) or not np.isfinite(alphas).all():
        raise RefusedInput
    return np.resize(alphas, targets)


def _choose_solver(model: Any, data: CenteredData) -> str:
    if model.solver in ("auto", "cholesky", "svd") and not data.is_sparse:
        return "svd" if model.solver == "svd" else "cholesky"
    if model.solver == "auto":
        return "sparse_cg"
    # Have scikit-learn choose, refuse or warn, on targets that need no solving.
    kept = {name: getattr(model, name) for name in ("solver", "fit_intercept", "tol")}
    twin = Ridge(**kept, max_iter=model.max_iter and 2, random_state=0)
    X = sparse.csr_matrix([[1.0], [2.0]]) if data.is_sparse else np.array([[1.0], [2.0]])
    return twin.fit(X, np.zeros(2)).solver_


def by_lsqr(
    operator: Operator, alphas: HostArray, tolerance: float, most_steps: int
) -> tuple[HostArray, HostArray]:
    found = [
        operator.by_lsqr(target, alpha, tolerance, most_steps)
        for target, alpha in zip(operator.targets, alphas.tolist(), strict=True)
    ]
    return np.stack([each for each, _ in found]), np.array([n for _, n in found], np.int32)


def _in_place_of_sag(job: Job, data: CenteredData, alphas: HostArray) -> HostArray:
    """Its steps take one row each, which no GPU could share. LSQR finds the same optimum."""
    model, most_steps = job.model, job.model.max_iter or _SAG_STEPS
    job.skip_seeds(data.targets, least=1)
    coefficients, steps = by_lsqr(PreconditionedOperator(data), alphas, model.tol**2, most_steps)
    model.n_iter_ = np.maximum(steps, 1)
    for _ in range(np.count_nonzero(steps == most_steps)):
        _sklearn.warn_unconverged("sag")
    return coefficients


def _ridge_directly(model: Any, data: CenteredData, alphas: HostArray) -> HostArray:
    if data.is_sparse and data.features > SPARSE_GRAM_LIMIT:
        return by_lsqr(PreconditionedOperator(data), alphas, 0, 10 * data.features)[0]
    coefficients = None if model.solver_ == "svd" else _ridge_by_cholesky(data, alphas)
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


def _ridge_by_cholesky(data: CenteredData, alphas: HostArray) -> HostArray | None:
    """None where the system is singular."""
    device = data.device
    try:
        if not data.is_wide:
            return _solve_penalised(device, *data.gram(), alphas).T
        X, Y = data.whole()
        if data.rows <= HOST_SOLVE_LIMIT:
            kernel, targets = device.download(X @ X.T), device.download(Y)
            dual = _sklearn.solve_ridge_kernel(kernel, targets, alphas)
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
