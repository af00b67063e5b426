"""The methods of PCA. pca_solvers.py finds the components."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import fast_logdet

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.decomposition import verification
from pytest_gpuaccel.engine.decomposition.pca_solvers import fit_pca
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import NUMBER, SEED, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.centered import SPARSE_GRAM_LIMIT
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed, map_streamed
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

if TYPE_CHECKING:
    from sklearn.decomposition import PCA, IncrementalPCA

_WIDE_SPARSE_INPUT = Reason(
    "unsupported-input",
    f"sparse input of over {SPARSE_GRAM_LIMIT:,} columns is not supported on the GPU",
    "select fewer columns first",
    "sparse",
)


def fit(job: Job[PCA], X: UserInput, y: UserInput = None) -> None:
    """Find the principal components."""
    fit_pca(job, job.load_or_stream(job.validate(X, reset=True, accept_sparse=COMPRESSED)))


def fit_transform(job: Job[PCA], X: UserInput, y: UserInput = None) -> Output:
    """Find the principal components, and return the projection of `X` on them."""
    rows = job.load_or_stream(job.validate(X, reset=True, accept_sparse=COMPRESSED))
    if not isinstance(rows, Streamed):
        return job.output(fit_transform_pca(job, rows))
    projected = _fit(job, rows)
    return map_streamed(rows, partial(project, job)) if projected is None else job.output(projected)


def fit_transform_pca(job: Job[PCA], X: Matrix) -> DeviceArray:
    """Do `fit_transform` for data that is on the device already. It overwrites dense data."""
    projected = _fit(job, X)
    return project(job, X) if projected is None else projected


def _fit(job: Job[PCA], X: Rows) -> DeviceArray | None:
    """Fit, and return the projection of `X` if the solver has found an approximate one."""
    model = job.model
    left_vectors = fit_pca(job, X)
    if left_vectors is None:
        return None
    scales = math.sqrt(len(X) - 1) if model.whiten else model.singular_values_
    return left_vectors * job.put(scales, X.dtype)


def transform(job: Job[PCA | IncrementalPCA], X: UserInput) -> Output:
    """Return the projection of `X` on the components."""
    features = job.validate(X, reset=False, accept_sparse=COMPRESSED)
    dtype = np.result_type(features.dtype, job.model.components_.dtype)
    return job.map_rows(features, lambda X: project(job, X), dtype)


def inverse_transform(job: Job[PCA | IncrementalPCA], X: UserInput) -> Output:
    """Return the rows in the original space that have these projections."""
    model = job.model
    components = model.components_
    if model.whiten:
        components = components * np.sqrt(model.explained_variance_)[:, None]
    features = job.validate_unnamed(X)

    def restore(X: DeviceArray) -> DeviceArray:
        restored = X @ job.put_fitted("inverse", components, X.dtype)
        restored += job.put_fitted("mean", model.mean_, X.dtype)
        return restored

    return job.map_dense_rows(features, restore, np.result_type(features.dtype, components.dtype))


def score_samples(job: Job[PCA], X: UserInput) -> Output:
    """Return each row's log-likelihood under probabilistic PCA."""
    precision = job.model.get_precision()
    features = job.validate(X, reset=False)
    dtype = np.result_type(features.dtype, job.model.components_.dtype)
    return job.map_dense_rows(features, lambda X: _log_likelihoods(job, X, precision), dtype)


def score(job: Job[PCA], X: UserInput, y: UserInput = None) -> float:
    """Return the rows' mean log-likelihood."""
    log_likelihoods = job.read_back(score_samples(job.on_device, X).reshape(-1, 1))
    return float(columns.mean(job.device, log_likelihoods)[0])


def project(job: Job[PCA | IncrementalPCA], X: Matrix) -> DeviceArray:
    """Return the projection of rows that are on the device. It overwrites dense ones."""
    model = job.model

    def with_projected_mean() -> tuple[DeviceArray, DeviceArray]:
        components = model.components_.T.astype(np.float64)
        return job.put(components), job.put(model.mean_ @ components)

    if isinstance(X, CsrMatrix):
        components, mean = job.resident("for sparse", with_projected_mean, ("components_", "mean_"))
        projected = (X @ components - mean).astype(X.dtype)
    else:
        dtype = X.dtype
        X -= job.put_fitted("mean", model.mean_, dtype)
        projected = X @ job.resident(
            ("components", dtype), lambda: job.put(model.components_.T, dtype), ("components_",)
        )
    if model.whiten:
        deviations = np.sqrt(model.explained_variance_)
        deviations = np.maximum(deviations, np.finfo(deviations.dtype).eps)
        projected /= job.put_fitted("deviations", deviations, X.dtype)
    return projected


def _log_likelihoods(job: Job[PCA], X: DeviceArray, precision: HostArray) -> DeviceArray:
    X -= job.put_fitted("mean", job.model.mean_, X.dtype)
    dtype = np.result_type(X.dtype, precision.dtype)
    constant = X.shape[1] * math.log(2 * math.pi) - float(fast_logdet(precision))
    device_precision = job.put_fitted("precision", precision, dtype)
    ones = job.device.xp.ones(X.shape[1], dtype)
    distances = job.device.xp.empty(len(X), dtype)
    for rows in row_blocks(len(X), 16 * X.shape[1], beside=X.nbytes):
        distances[rows] = (X[rows] @ device_precision * X[rows]) @ ones
    return (distances + constant) * -0.5


def _check_width(call: MethodCall) -> Reason | None:
    X = call.data
    too_wide = is_fit_method(call.method) and sparse.issparse(X) and X.shape[-1] > SPARSE_GRAM_LIMIT
    return _WIDE_SPARSE_INPUT if too_wide else None


_PARAMETERS = Parameters(
    *("copy", "n_oversamples", "tol", "whiten"),
    iterated_power=(NUMBER, "auto"),
    n_components=(NUMBER, "mle", None),
    power_iteration_normalizer=("LU", "QR", "auto", "none"),
    random_state=SEED,
    svd_solver=("arpack", "auto", "covariance_eigh", "full", "randomized"),
)
SPECS = (
    EstimatorSpec(
        "PCA",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "score": score,
            "score_samples": score_samples,
            "transform": transform,
        },
        check_call=_check_width,
        verifier=Verifier(
            judged=(
                "components_",
                "explained_variance_",
                "explained_variance_ratio_",
                "noise_variance_",
                "singular_values_",
            ),
            judge_fit=partial(verification.or_normalized, verification.judge_pca),
            judge_output=verification.judge_pca_output,
        ),
        parameters=_PARAMETERS,
    ),
)
