"""Fitting a PCA.

The exact solvers share one decomposition, and the randomised one repeats scikit-learn's draws.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.utils.extmath import svd_flip

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.decomposition import _sklearn
from pytest_gpuaccel.engine.decomposition.randomized import randomized_svd
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import (
    SPARSE_GRAM_LIMIT,
    SingularVectors,
)
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed
from pytest_gpuaccel.engine.primitives.streamed_centered import centered
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.decomposition import PCA

_TRUNCATED_SOLVERS = ("arpack", "randomized")


class _Decomposition(NamedTuple):
    mean: HostArray
    singular_values: HostArray
    right_vectors: SingularVectors
    total_variance: float
    # Only where they are approximate, and so differ from a projection.
    left_vectors: DeviceArray | None = None


def fit_pca(job: Job[PCA], X: Rows) -> DeviceArray | None:
    """Set the fitted attributes.

    The randomised solver centres `X` in place, and returns the left singular vectors. The others
    leave `X` as it was, and return None.
    """
    model = job.model
    n_samples, max_rank = len(X), min(X.shape)
    requested, solver = model.n_components, model.svd_solver
    if isinstance(X, CsrMatrix):
        solver = "arpack" if solver == "auto" else solver
        if solver not in ("arpack", "covariance_eigh") or X.shape[1] > SPARSE_GRAM_LIMIT:
            raise RefusedInput
    if requested is None:
        requested = max_rank - (solver == "arpack")
    if solver == "auto":
        solver = _choose_solver(X.shape, requested)
    _check_n_components(requested, solver, X.shape)
    if solver == "randomized":
        assert not isinstance(X, CsrMatrix)
        svd = _randomized_svd(job, X, requested)
    else:
        svd = _exact_svd(job, X, solver)

    variances = svd.singular_values**2 / (n_samples - 1)
    ratios = (variances / svd.total_variance).astype(X.dtype)
    n_components = requested
    if requested == "mle":
        n_components = _sklearn.infer_pca_dimension(variances.astype(X.dtype), n_samples)
    elif 0 < requested < 1:
        cumulative = np.cumsum(ratios, dtype=np.float64)
        n_components = np.searchsorted(cumulative, requested, side="right") + 1
    if n_components >= max_rank:
        model.noise_variance_ = 0.0
    elif solver in _TRUNCATED_SOLVERS:
        if solver == "arpack":
            unexplained = variances[n_components:].sum()
        else:
            unexplained = svd.total_variance - variances.sum()
        # Divided last, since NumPy 1 then widens float32, for scikit-learn as for us.
        model.noise_variance_ = X.dtype.type(unexplained) / (max_rank - n_components)
    else:
        model.noise_variance_ = X.dtype.type(variances[n_components:].mean())

    components = svd.right_vectors.first(n_components).astype(X.dtype, order="C")
    signs = np.ones((1, len(components)))
    svd_flip(signs, components, u_based_decision=False)
    _sklearn.set_pca_solver(model, solver)
    model.mean_ = svd.mean.astype(X.dtype)
    model.n_samples_ = n_samples
    model.n_components_ = n_components
    model.components_ = components
    model.explained_variance_ = variances[:n_components].astype(X.dtype)
    model.explained_variance_ratio_ = ratios[:n_components].copy()
    model.singular_values_ = svd.singular_values[:n_components].astype(X.dtype)
    return None if svd.left_vectors is None else svd.left_vectors * job.put(signs, X.dtype)


def _choose_solver(shape: tuple[int, ...], n_components: float | str) -> str:
    """Follow the policy that scikit-learn documents for `svd_solver="auto"`."""
    n_samples, n_features = shape
    if n_features <= 1000 and n_samples >= 10 * n_features:
        return "covariance_eigh"
    is_few = not isinstance(n_components, str) and 1 <= n_components < 0.8 * min(shape)
    return "randomized" if max(shape) > 500 and is_few else "full"


def _check_n_components(n_components: float | str, solver: str, shape: tuple[int, ...]) -> None:
    if solver in _TRUNCATED_SOLVERS:
        limit = min(shape) - (solver == "arpack")
        is_valid = isinstance(n_components, int | np.integer) and 1 <= n_components <= limit
    elif isinstance(n_components, str):  # "mle"
        is_valid = shape[0] >= shape[1]
    else:
        is_valid = n_components <= min(shape)
    if not is_valid:
        raise RefusedInput


def _exact_svd(job: Job[PCA], X: Rows, solver: str) -> _Decomposition:
    if solver == "arpack":  # leave a shared generator where scikit-learn would
        _sklearn.draw_arpack_start(min(X.shape), job.generator())
    data = centered(job.device, X, allows_float32=True)
    values, vectors, _ = data.eigen_factors() if solver == "covariance_eigh" else data.factors()
    return _Decomposition(data.means[0], values, vectors, np.square(values).sum() / (len(X) - 1))


def _randomized_svd(job: Job[PCA], X: DeviceArray | Streamed, n_components: int) -> _Decomposition:
    model, device = job.model, job.device
    moments = columns.mean_and_squares(device, X)
    X -= job.put(moments.mean, X.dtype)
    left, values, right = randomized_svd(
        device, X, n_components, model.n_oversamples, model.iterated_power, job.generator()
    )
    total_variance = moments.squares.sum() / (len(X) - 1)
    return _Decomposition(
        moments.mean, values, SingularVectors(right, device), total_variance, left
    )
