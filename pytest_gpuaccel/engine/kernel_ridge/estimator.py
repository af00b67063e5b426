"""KernelRidge: its arguments, attributes and predictions."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import check_sample_weight
from pytest_gpuaccel.device.arrays import HostArray, is_cupy_array
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.kernel_ridge import solvers, verification
from pytest_gpuaccel.engine.metrics import expansion, r2
from pytest_gpuaccel.engine.parameters import ARRAY, DICT, NUMBER, NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule

if TYPE_CHECKING:
    from sklearn.kernel_ridge import KernelRidge


def fit(job: Job[KernelRidge], X: UserInput, y: UserInput, sample_weight: UserInput = None) -> None:
    """Solve the dual problem, and keep the rows for predictions."""
    model, device, kernel = job.model, job.device, _kernel_of(job.model)
    features, checked_y = job.validate_with_target(
        X, y, accept_sparse=COMPRESSED, multi_output=True, y_numeric=True
    )
    n_rows, n_columns = features.array.shape
    is_numeric = isinstance(checked_y, np.ndarray) and checked_y.dtype.kind in "biuf"
    if not is_numeric or (kernel.name == "precomputed" and n_rows != n_columns):
        raise RefusedInput
    targets = checked_y.reshape(n_rows, -1)
    alphas, weights = _alphas(model, targets.shape[1]), _weights(sample_weight, n_rows)
    identity = np.eye(2, dtype=kernel.result_dtype(features.dtype))
    dtype = _tiny_fit(model, identity, targets, abs(alphas), weights).dtype
    working = expansion.working_dtype(device, dtype)
    rows = kernel.prepared(device, job.load(features, working))
    roots = None if weights is None else job.put(np.sqrt(weights, dtype=np.float64), working)
    # scikit-learn predicts from kernel values of the rows' precision, whatever the targets' is.
    precision = min(identity.dtype, dtype, key=lambda each: each.itemsize)
    with np.errstate(all="ignore"):
        system = solvers.System(kernel, rows, job.put(targets.T, working), alphas, precision)
        found = solvers.solve(device, system, roots)
    if found.is_singular:  # as is this matrix, for scikit-learn to word the warning
        _tiny_fit(model, 1 - identity, np.ones((2, 1)), np.zeros(1))
    coefficients = device.download(found.coefficients).astype(dtype, copy=False).T
    model.dual_coef_ = coefficients.reshape(checked_y.shape)
    model.X_fit_ = np.asarray(job.on_host(X)) if is_cupy_array(X) else features.array


def predict(job: Job[KernelRidge], X: UserInput) -> Output:
    """Return each row's value, or a row of them for several targets."""
    features = job.validate(X, reset=False, accept_sparse=COMPRESSED)
    kernel, alpha = _kernel_of(job.model), float(np.max(job.model.alpha))
    return expansion.map_rows(job, features, kernel, ("X_fit_", "dual_coef_"), alpha=alpha)


def score(
    job: Job[KernelRidge], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    """Return the R^2 of the predicted values."""
    return r2(job, predict(job.on_device, X), y, sample_weight)


def _kernel_of(model: KernelRidge) -> expansion.NamedKernel:
    gamma = None if model.kernel == "additive_chi2" else model.gamma  # which has no such parameter
    return expansion.NamedKernel(model.kernel, gamma, model.coef0, model.degree)


def _alphas(model: KernelRidge, n_targets: int) -> HostArray:
    """Return one for each target. Any number of equal ones will do, as in scikit-learn."""
    alphas = np.atleast_1d(model.alpha)
    if alphas.dtype.kind not in "iuf" or alphas.ndim > 1 or not alphas.size:
        raise RefusedInput
    if not np.isfinite(alphas).all() or (np.ptp(alphas) and len(alphas) != n_targets):
        raise RefusedInput
    return np.resize(alphas, n_targets)


def _weights(sample_weight: UserInput, n_rows: int) -> HostArray | None:
    if sample_weight is None or (isinstance(sample_weight, float) and sample_weight == 1):
        return None
    weights = check_sample_weight(sample_weight, n_rows, None)
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise RefusedInput
    return weights


def _tiny_fit(
    model: KernelRidge,
    matrix: HostArray,
    targets: HostArray,
    alphas: HostArray,
    weights: HostArray | None = None,
) -> HostArray:
    """Return scikit-learn's coefficients for a kernel matrix of two rows, with its warnings."""
    other = copy.copy(model)
    other.kernel, other.alpha = "precomputed", alphas
    ones = np.ones((2, targets.shape[1]), targets.dtype)
    return other.fit(
        matrix, ones, None if weights is None else np.ones(2, weights.dtype)
    ).dual_coef_


SPECS = (
    EstimatorSpec(
        "KernelRidge",
        {"fit": fit, "predict": predict, "score": score},
        (
            FallbackRule(
                "kernel", callable, "a callable", "compute its matrix, and use kernel='precomputed'"
            ),
            expansion.POSITIVE_GAMMA,
            FallbackRule(
                "gamma",
                lambda gamma: gamma is None,
                "`None`, with the chi-squared kernel",
                "give it a number",
                lambda model: model.kernel == "chi2",
            ),
            FallbackRule(
                "degree",
                lambda degree: degree < 1,
                "under 1, with the polynomial kernel",
                "use a degree of 1 or more",
                lambda model: model.kernel in ("poly", "polynomial"),
            ),
        ),
        verifier=verification.VERIFIER,
        parameters=Parameters(
            *("coef0", "degree"),
            alpha=(NUMBER, ARRAY),
            gamma=NUMBER_OR_NONE,
            kernel=(*expansion.KERNEL_NAMES, "precomputed"),
            kernel_params=(DICT, None),
        ),
    ),
)
