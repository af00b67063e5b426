"""Nystroem, which maps rows to `kernel(X, basis) @ kernel(basis, basis)^(-1/2)`."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.kernel_approximation import _sklearn, verification
from pytest_gpuaccel.engine.metrics import expansion, names
from pytest_gpuaccel.engine.parameters import DICT, NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule

if TYPE_CHECKING:
    from sklearn.kernel_approximation import Nystroem


def fit(job: Job[Nystroem], X: UserInput, y: UserInput = None) -> None:
    """Draw the basis from the rows, and find the inverse root of its kernel matrix."""
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse="csr")
    job.check_values(features)
    _fit(job, features)
    _warn_of_too_few_rows(job.model)


def fit_transform(job: Job[Nystroem], X: UserInput, y: UserInput = None) -> Output:
    """Fit, and map the same rows. Their one upload also checks their values."""
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse="csr")
    fitted = _fit(job, features)
    dtype, working = job.model.normalization_.dtype, fitted.weights.dtype
    found = job.map_rows(features, lambda rows: fitted.at(rows, dtype), working)
    _warn_of_too_few_rows(job.model)
    return found


def transform(job: Job[Nystroem], X: UserInput) -> Output:
    """Return features whose dot products are near the kernel's values."""
    model, features = job.model, job.validate(X, reset=False, accept_sparse="csr")
    attributes = "components_", "normalization_"
    return expansion.map_rows(
        job, features, _kernel_of(model), attributes, np.transpose, model.n_jobs
    )


def _kernel_of(model: Nystroem) -> expansion.NamedKernel:
    return expansion.NamedKernel(model.kernel, **_sklearn.kernel_options(model))


def _fit(job: Job[Nystroem], features: Features) -> expansion.Expansion:
    model, device, X, kernel = job.model, job.device, features.array, _kernel_of(job.model)
    dtype = kernel.result_dtype(features.dtype, n_jobs=model.n_jobs)
    chosen = job.generator().permutation(X.shape[0])[: model.n_components].copy()
    basis = X[job.put(chosen, np.int64)] if is_cupy_array(X) else X[chosen]
    working = expansion.working_dtype(device, dtype)
    points = kernel.prepared(device, job.load(Features(basis, features.dtype), working))
    root = _inverse_root(device, kernel.values(device, points), dtype)
    model.normalization_ = device.download(root)
    model.components_ = device.download(basis) if is_cupy_array(X) else basis
    model.component_indices_ = chosen
    _sklearn.set_n_features_out(model, len(chosen))
    return expansion.Expansion.of(device, kernel, points, root.T.astype(working, order="C"))


def _inverse_root(device: Device, matrix: DeviceArray, dtype: np.dtype[Any]) -> DeviceArray:
    """As scikit-learn's `U / sqrt(S) @ V`, but from eigenvectors, which are far quicker to find.

    A singular value is an eigenvalue's size, and its two vectors differ by the eigenvalue's sign.
    """
    xp, matrix = device.xp, matrix.astype(np.float64, copy=False)
    largest = float(xp.abs(matrix).max())
    if not largest <= np.finfo(dtype).max:
        raise RefusedInput
    # Under the rounding of the kernel's values, a smaller floor would only magnify that rounding.
    floor = max(_sklearn.LEAST_SINGULAR_VALUE, float(np.finfo(dtype).eps) * largest)
    values, vectors = device.linalg.eigh(matrix)
    factors = xp.where(values < -floor, -1.0, 1.0) / xp.sqrt(xp.maximum(xp.abs(values), floor))
    return ((vectors * factors) @ vectors.T).astype(dtype, copy=False)


def _warn_of_too_few_rows(model: Nystroem) -> None:
    """Let scikit-learn word it, for a single row."""
    if model.n_components > len(model.component_indices_):
        other = copy.copy(model)
        other.kernel, other.kernel_params, other.random_state = "linear", None, 0
        other.fit(np.ones((1, 1)))


def _has_unusual_options(given: object) -> bool:
    """scikit-learn checks these only in `transform`, and takes arrays for some."""
    if not isinstance(given, dict):
        return False
    gamma, coef0, degree = (given.get(name, 1) for name in ("gamma", "coef0", "degree"))
    are_numbers = all(
        names.is_number(each) and np.isfinite(each) for each in (gamma, coef0, degree)
    )
    return not (are_numbers and gamma > 0 and degree >= 1)


SPECS = (
    EstimatorSpec(
        "Nystroem",
        {"fit": fit, "fit_transform": fit_transform, "transform": transform},
        (
            FallbackRule(
                "kernel",
                lambda kernel: callable(kernel) or str(kernel) == "precomputed",
                "a callable or `'precomputed'`",
                "use one of the kernels that have a name, such as 'rbf'",
            ),
            expansion.POSITIVE_GAMMA,
            FallbackRule(
                "kernel_params",
                _has_unusual_options,
                "with a `gamma`, `coef0` or `degree` that is not a number in its range",
                "give gamma, coef0 and degree to Nystroem itself",
            ),
        ),
        verifier=verification.VERIFIER,
        parameters=Parameters(
            "n_components",
            **dict.fromkeys(("coef0", "degree", "gamma", "n_jobs"), NUMBER_OR_NONE),
            kernel=expansion.KERNEL_NAMES,
            kernel_params=(DICT, None),
            random_state=SEED,
        ),
    ),
)
