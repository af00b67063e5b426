"""TruncatedSVD. `randomized` repeats scikit-learn's draws; `arpack` is exact on dense data."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse.linalg import LinearOperator, svds
from sklearn.utils.extmath import svd_flip

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.decomposition import _sklearn, verification
from pytest_gpuaccel.engine.decomposition.randomized import randomized_svd
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import SEED, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier

if TYPE_CHECKING:
    from sklearn.decomposition import TruncatedSVD


def fit(job: Job[TruncatedSVD], X: UserInput, y: UserInput = None) -> None:
    """Find the components. Their explained variances need the projection too."""
    fit_transform(job.on_device, X)


def fit_transform(job: Job[TruncatedSVD], X: UserInput, y: UserInput = None) -> Output:
    """Find the components, and return the projection of `X` on them."""
    model, device = job.model, job.device
    loaded = job.load(job.validate(X, reset=True, dtype="numeric", accept_sparse=COMPRESSED))
    if loaded.shape[1] < max(2, model.n_components):
        raise RefusedInput
    if model.algorithm == "randomized":
        options = model.n_components, model.n_oversamples, model.n_iter, job.generator()
        _, values, right_vectors = randomized_svd(device, loaded, *options)
        components = device.download(right_vectors)
    else:
        values, components = _arpack_svd(job, loaded)
    model.components_ = components.astype(loaded.dtype, order="C")
    svd_flip(np.ones((1, len(values))), model.components_, u_based_decision=False)
    projected = _multiply(job, loaded, is_inverse=False)
    explained, feature_variances = (
        columns.mean_and_squares(device, each).squares / len(loaded) for each in (projected, loaded)
    )
    model.explained_variance_ = explained.astype(loaded.dtype)
    model.explained_variance_ratio_ = (explained / feature_variances.sum()).astype(loaded.dtype)
    model.singular_values_ = values.astype(loaded.dtype)
    return job.output(projected)


def transform(job: Job[TruncatedSVD], X: UserInput) -> Output:
    """Return the projection of `X` on the components."""
    features = job.validate(X, reset=False, dtype="numeric", accept_sparse=COMPRESSED)
    return _multiply_rows(job, features, is_inverse=False)


def inverse_transform(job: Job[TruncatedSVD], X: UserInput) -> Output:
    """Return the rows in the original space that have these projections."""
    return _multiply_rows(job, job.validate_unnamed(X, "numeric"), is_inverse=True)


def _multiply_rows(job: Job[TruncatedSVD], features: Features, *, is_inverse: bool) -> Output:
    dtype = np.result_type(features.array.dtype, job.model.components_.dtype)
    return job.map_rows(features, lambda X: _multiply(job, X, is_inverse=is_inverse), dtype)


def _multiply(job: Job[TruncatedSVD], X: Matrix, *, is_inverse: bool) -> DeviceArray:
    model = job.model
    right = job.resident(
        (is_inverse, X.dtype),
        lambda: job.put(model.components_ if is_inverse else model.components_.T, X.dtype),
        ("components_",),
    )
    return (X @ right).astype(X.dtype, copy=False)


def _arpack_svd(job: Job[TruncatedSVD], X: Matrix) -> tuple[HostArray, HostArray]:
    """Return the singular values and the components. Only sparse input really goes to ARPACK."""
    n_components, device = job.model.n_components, job.device
    if n_components >= min(X.shape):
        raise RefusedInput
    v0 = _sklearn.draw_arpack_start(min(X.shape), job.generator())
    if not isinstance(X, CsrMatrix):
        values, right_vectors, _ = CenteredData(
            device, X, center=False, allows_float32=True
        ).factors()
        return values[:n_components], right_vectors.first(n_components)

    def product_with(matrix: CsrMatrix) -> Callable[[HostArray], HostArray]:
        return lambda right: device.download(matrix @ job.put(right))

    matvec, rmatvec = product_with(X), product_with(X.T)
    operator = LinearOperator(X.shape, matvec, rmatvec, matvec, np.float64, rmatvec)
    _, values, components = svds(operator, n_components, tol=job.model.tol, v0=v0)
    return values[::-1], components[::-1]


_PARAMETERS = Parameters(
    *("n_components", "n_iter", "n_oversamples", "tol"),
    algorithm=("arpack", "randomized"),
    power_iteration_normalizer=("LU", "OR", "QR", "auto", "none"),
    random_state=SEED,
)
SPECS = (
    EstimatorSpec(
        "TruncatedSVD",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "transform": transform,
        },
        delegates={"fit": ("fit_transform",)},
        verifier=Verifier(
            judged=(
                "components_",
                "singular_values_",
                "explained_variance_",
                "explained_variance_ratio_",
            ),
            judge_fit=partial(verification.or_normalized, verification.judge_truncated_svd),
        ),
        parameters=_PARAMETERS,
    ),
)
