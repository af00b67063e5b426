"""TruncatedSVD. `randomized` repeats stock's draws; `arpack` is exact on dense data."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, svds
from sklearn.utils.extmath import svd_flip

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.decomposition import _sklearn, verification
from pytest_gpuaccel.engine.decomposition.randomized import randomized_svd
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job
from pytest_gpuaccel.engine.parameters import SEED, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier


def fit(job: Job, X: Any, y: Any = None) -> None:
    fit_transform(job.on_device, X)


def fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    model, device = job.model, job.device
    X = job.load(job.validate(X, reset=True, dtype="numeric", accept_sparse=COMPRESSED))
    if X.shape[1] < max(2, model.n_components):
        raise RefusedInput
    if model.algorithm == "randomized":
        options = model.n_components, model.n_oversamples, model.n_iter, job.generator()
        _, values, directions = randomized_svd(device, X, *options)
        components = device.download(directions)
    else:
        values, components = _exact(job, X)
    model.components_ = components.astype(X.dtype, order="C")
    svd_flip(np.ones((1, len(values))), model.components_, u_based_decision=False)
    projected = _times(job, X, model.components_.T)
    variances, total = (
        columns.mean_and_squares(device, each).squares / len(X) for each in (projected, X)
    )
    model.explained_variance_ = variances.astype(X.dtype)
    model.explained_variance_ratio_ = (variances / total.sum()).astype(X.dtype)
    model.singular_values_ = values.astype(X.dtype)
    return job.output(projected)


def transform(job: Job, X: Any) -> Any:
    features = job.validate(X, reset=False, dtype="numeric", accept_sparse=COMPRESSED)
    return _map_rows(job, features, job.model.components_.T)


def inverse_transform(job: Job, X: Any) -> Any:
    return _map_rows(job, job.validate_unnamed(X, "numeric"), job.model.components_)


def _map_rows(job: Job, features: Features, right: HostArray) -> Any:
    dtype = np.result_type(features.array.dtype, right.dtype)
    return job.map_rows(features, lambda X: _times(job, X, right), dtype)


def _times(job: Job, X: Matrix, right: HostArray) -> DeviceArray:
    return (X @ job.put(right, X.dtype)).astype(X.dtype, copy=False)


def _exact(job: Job, X: Matrix) -> tuple[HostArray, HostArray]:
    wanted, device = job.model.n_components, job.device
    if wanted >= min(X.shape):
        raise RefusedInput
    start = _sklearn.draw_arpack_start(min(X.shape), job.generator())
    if not isinstance(X, CsrMatrix):
        values, directions, _ = CenteredData(device, X, center=False).factors()
        return values[:wanted], directions.first(wanted)

    def product_with(matrix: Matrix) -> Any:
        return lambda right: device.download(matrix @ job.put(right))

    forward, backward = product_with(X), product_with(X.T)
    operator = LinearOperator(X.shape, forward, backward, forward, np.float64, backward)
    _, values, components = svds(operator, wanted, tol=job.model.tol, v0=start)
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
            judge_fit=verification.truncated_svd,
        ),
        parameters=_PARAMETERS,
    ),
)
