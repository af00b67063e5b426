"""The methods of KernelPCA. A fit holds the whole kernel matrix, in float64."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine.decomposition import _sklearn, kernel_verification
from pytest_gpuaccel.engine.decomposition.kernel_eigensolvers import leading_eigenpairs
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.metrics import expansion
from pytest_gpuaccel.engine.parameters import DICT, NUMBER, NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.primitives import cholesky, columns, conditioning
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.decomposition import KernelPCA

_FLOAT64 = np.dtype(np.float64)
# How many times its rounding a given kernel may differ from its transpose.
_ASYMMETRY = 100.0
_ASYMMETRIC = Reason(
    "unsupported-input",
    "the precomputed kernel is not symmetric",
    "pass (K + K.T) / 2",
    "asymmetric",
)
_SINGULAR = Reason(
    "unsupported-input",
    "the inverse transform's kernel matrix is singular to rounding",
    "scale the features, or raise alpha",
    "singular",
)
# Half of the share of the largest eigenvalue under which scikit-learn zeroes one in float32. Where
# its rounding lifts a smaller one over that share, the component is mostly rounding.
_LEAST_FLOAT32_SHARE = 1e-7


def fit(job: Job[KernelPCA], X: UserInput, y: UserInput = None) -> None:
    """Find the centred kernel's eigenvectors."""
    _fit(job, X)


def fit_transform(job: Job[KernelPCA], X: UserInput, y: UserInput = None) -> Output:
    """Find the centred kernel's eigenvectors, and return the projection of `X` on them."""
    return job.output(_fit(job, X))


def transform(job: Job[KernelPCA], X: UserInput) -> Output:
    """Return the projection of `X` on the components."""
    model, features = job.model, job.validate(X, reset=False, accept_sparse="csr")
    kernel, attributes = _kernel_of(job), ("X_fit_", "eigenvectors_", "eigenvalues_")
    means, grand_mean = _sklearn.kernel_means(model)
    if not len(means) == len(model.eigenvectors_) == model.X_fit_.shape[0]:
        raise RefusedInput(EDITED_MODEL)
    kernel_dtype = kernel.result_dtype(features.dtype, model.X_fit_.dtype)
    dtype = np.result_type(kernel_dtype, model.eigenvectors_.dtype)
    working, n_columns = expansion.working_dtype(job.device, dtype), features.array.shape[1]
    fitted = expansion.fitted(job, kernel, attributes, n_columns, working, _centered_weights)

    def offsets() -> DeviceArray:
        weights = _centered_weights(model.eigenvectors_, model.eigenvalues_)
        return job.put((means - np.float64(grand_mean)) @ weights, working)

    given = (means.tobytes(), float(grand_mean))
    shift = job.resident(("shift", working.str), offsets, attributes[1:], given=given)

    def project(rows: Matrix) -> DeviceArray:
        with np.errstate(all="ignore"):
            found = (fitted.at(rows, working) - shift).astype(dtype, copy=False)
        # scikit-learn refuses to centre NaN, which a fractional power of a negative product is.
        job.check_finite(found)
        return found

    return job.map_rows(features, project, working)


def _centered_weights(vectors: HostArray, values: HostArray) -> HostArray:
    """Return the kernel's weights. Centring these is the same as centring each of its rows."""
    weights = vectors / np.sqrt(np.where(values, values, np.inf), dtype=np.float64)
    return weights - weights.mean(axis=0)


def inverse_transform(job: Job[KernelPCA], X: UserInput) -> Output:
    """Return the learnt pre-images of these projections."""
    model = job.model
    if not model.fit_inverse_transform:
        raise RefusedInput
    features = job.validate_unnamed(X, accept_sparse=COMPRESSED)
    if features.array.shape[1] != model.X_transformed_fit_.shape[1]:
        raise RefusedInput
    attributes = "X_transformed_fit_", "dual_coef_"
    return expansion.map_rows(job, features, _kernel_of(job), attributes, alpha=float(model.alpha))


def _fit(job: Job[KernelPCA], X: UserInput) -> DeviceArray:
    """Set the fitted attributes, and return the projection of `X`."""
    model, device = job.model, job.device
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse="csr")
    is_given = model.kernel == "precomputed"
    if is_given + bool(model.fit_inverse_transform) + features.is_sparse > 1:
        raise RefusedInput
    model.gamma_ = 1 / features.array.shape[1] if model.gamma is None else model.gamma
    dtype, rows = _kernel_of(job).result_dtype(features.dtype), job.load(features, _FLOAT64)
    # The cosine kernel overwrites the rows.
    targets = rows.astype(_FLOAT64, copy=True) if model.fit_inverse_transform else None
    K = _given_kernel(rows) if is_given else _own_kernel(job, rows)
    with np.errstate(all="ignore"):
        moments = columns.moments(device, K)
        means = moments.sum / len(K)
        extremes = np.array([moments.low, moments.high, moments.sum]).astype(dtype)
    if (moments.weight < len(K)).any() or not np.isfinite(extremes).all():
        raise RefusedInput
    _sklearn.set_kernel_means(model, means.astype(dtype))
    _center(job, K, job.put(means - means.mean()))
    if is_given:
        _symmetrize(K, float(np.finfo(dtype).eps * abs(extremes[:2]).max()))
    # scikit-learn centres a given kernel of floats in place, and so keeps the centred one.
    is_overwritten = is_given and features.array.dtype == dtype
    model.X_fit_ = device.download(K.astype(dtype)) if is_overwritten else _kept(job, features)
    projection = _store_eigenpairs(job, *leading_eigenpairs(job, K, dtype), dtype)
    del K, rows
    if targets is not None:
        assert not isinstance(targets, CsrMatrix)
        _fit_inverse(job, projection, targets)
    return projection


def _kernel_of(job: Job[KernelPCA]) -> expansion.NamedKernel:
    model = job.model
    if model.kernel != "precomputed":
        job.check_n_jobs()
    return expansion.NamedKernel(model.kernel, model.gamma_, model.coef0, model.degree)


def _kept(job: Job[KernelPCA], features: Features) -> Any:
    """Return the rows as the model stores them."""
    array = features.array
    if is_cupy_array(array):
        return job.device.download(array)
    if not job.model.copy_X:
        return array
    return array.copy() if features.is_sparse else array.copy(order="K")


def _given_kernel(K: Matrix) -> DeviceArray:
    if isinstance(K, CsrMatrix) or K.shape[0] != K.shape[1]:
        raise RefusedInput
    return K


def _symmetrize(K: DeviceArray, rounding: float) -> None:
    """Remove what rounding has left between a centred kernel and its transpose."""
    excess = K - K.T  # whose largest entry is also its largest magnitude
    if float(excess.max()) > _ASYMMETRY * rounding:
        raise RefusedInput(_ASYMMETRIC)
    excess /= 2
    K -= excess


def _own_kernel(job: Job[KernelPCA], X: Matrix) -> DeviceArray:
    """Return the kernel between all these float64 rows, which it may overwrite."""
    kernel = _kernel_of(job)
    with np.errstate(all="ignore"):
        return kernel.values(job.device, kernel.prepared(job.device, X))


def _center(job: Job[KernelPCA], K: DeviceArray, offsets: DeviceArray) -> None:
    """Centre in place. `offsets` are the fitted kernel's column means, less their own mean."""
    K -= (K @ job.device.xp.full(K.shape[1], 1 / K.shape[1], K.dtype))[:, None]
    K -= offsets


def _store_eigenpairs(
    job: Job[KernelPCA], values: DeviceArray, vectors: DeviceArray, dtype: np.dtype[Any]
) -> DeviceArray:
    """Order them and fix their signs as scikit-learn does. Return the fitted rows' projection."""
    model, device, xp = job.model, job.device, job.device.xp
    found = device.download(values.copy()).astype(dtype)
    eigenvalues = _sklearn.as_psd_eigenvalues(found)
    if dtype == np.float32:
        eigenvalues = np.where(found > _LEAST_FLOAT32_SHARE * found.max(), found, eigenvalues)
    order = np.argsort(-eigenvalues, kind="stable")
    if model.remove_zero_eig or model.n_components is None:
        order = order[eigenvalues[order] > 0]
    rows = xp.ascontiguousarray(vectors.T, dtype)
    rows *= xp.sign(rows[xp.arange(len(rows)), abs(rows).argmax(axis=1)])[:, None]
    kept = xp.ascontiguousarray(rows[device.upload(order)].T)
    model.eigenvalues_, model.eigenvectors_ = eigenvalues[order], device.download(kept)
    kept *= job.put(np.sqrt(model.eigenvalues_), dtype)
    return kept


def _fit_inverse(job: Job[KernelPCA], projection: DeviceArray, X: DeviceArray) -> None:
    """Fit a kernel ridge regression of the rows on their projection."""
    model, device, dtype = job.model, job.device, projection.dtype
    if not projection.size:
        raise RefusedInput

    def matrix() -> DeviceArray:
        K = _own_kernel(job, projection.astype(_FLOAT64))
        device.xp.fill_diagonal(K, K.diagonal() + float(model.alpha))
        return K

    with np.errstate(all="ignore"):
        solved = cholesky.solve(device, matrix(), X.T)
        if solved is None or not conditioning.is_sound(device, matrix, solved, model.alpha, dtype):
            raise RefusedInput(_SINGULAR)
    model.dual_coef_ = device.download(solved.solution.T.astype(dtype, order="C"))
    model.X_transformed_fit_ = device.download(projection)


SPECS = (
    EstimatorSpec(
        "KernelPCA",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "transform": transform,
        },
        parameters=Parameters(
            *("alpha", "coef0", "copy_X", "degree", "fit_inverse_transform", "remove_zero_eig"),
            "tol",
            eigen_solver=("arpack", "auto", "dense", "randomized"),
            gamma=NUMBER_OR_NONE,
            iterated_power=(NUMBER, "auto"),
            kernel=("cosine", "linear", "poly", "precomputed", "rbf", "sigmoid"),
            kernel_params=(DICT, None),
            max_iter=NUMBER_OR_NONE,
            n_components=NUMBER_OR_NONE,
            n_jobs=NUMBER_OR_NONE,
            random_state=SEED,
        ),
        rules=(
            FallbackRule("kernel", callable, "a callable", "pass its matrix, as 'precomputed'"),
        ),
        verifier=kernel_verification.VERIFIER,
    ),
)
