"""The methods of KernelPCA. A fit holds the whole kernel matrix, in float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine.decomposition import _sklearn, kernel_verification
from pytest_gpuaccel.engine.decomposition.kernel_eigensolvers import leading_eigenpairs
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.metrics import similarities
from pytest_gpuaccel.engine.parameters import DICT, NUMBER, NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.primitives import blocks, columns
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, take_rows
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
    "raise alpha",
    "singular",
)


def fit(job: Job[KernelPCA], X: UserInput, y: UserInput = None) -> None:
    """Find the centred kernel's eigenvectors."""
    _fit(job, X)


def fit_transform(job: Job[KernelPCA], X: UserInput, y: UserInput = None) -> Output:
    """Find the centred kernel's eigenvectors, and return the projection of `X` on them."""
    return job.output(_fit(job, X))


def transform(job: Job[KernelPCA], X: UserInput) -> Output:
    """Return the projection of `X` on the components."""
    model, features = job.model, job.validate(X, reset=False, accept_sparse="csr")
    dtype = _shared_dtype(features.dtype, model.X_fit_.dtype)
    kernel_with = _kernel_with_fitted(job, features, "X_fit_", dtype)
    means, grand_mean = _sklearn.kernel_means(model)
    if not len(means) == len(model.eigenvectors_) == model.X_fit_.shape[0]:
        raise RefusedInput(EDITED_MODEL)
    offsets = job.put_fitted("offsets", means - np.float64(grand_mean), dtype)
    result_dtype = np.result_type(dtype, model.eigenvectors_.dtype)

    def scaled_vectors() -> DeviceArray:
        roots = np.sqrt(np.where(model.eigenvalues_, model.eigenvalues_, np.inf))
        return job.put(model.eigenvectors_, result_dtype) / job.put(roots, result_dtype)

    vectors = job.resident(result_dtype, scaled_vectors, ("eigenvectors_", "eigenvalues_"))

    def centered_kernel(X: Matrix) -> DeviceArray:
        return _center(job, kernel_with(X), offsets)

    # scikit-learn refuses to centre NaN, which a fractional power of a negative product is.
    return _map_products(job, features, dtype, centered_kernel, vectors, must_be_finite=True)


def inverse_transform(job: Job[KernelPCA], X: UserInput) -> Output:
    """Return the learnt pre-images of these projections."""
    model = job.model
    if not model.fit_inverse_transform:
        raise RefusedInput
    features = job.validate_unnamed(X, accept_sparse=COMPRESSED)
    dtype = _shared_dtype(features.dtype, model.X_transformed_fit_.dtype)
    kernel_with = _kernel_with_fitted(job, features, "X_transformed_fit_", dtype)
    result_dtype = np.result_type(dtype, model.dual_coef_.dtype)
    coefficients = job.resident(
        ("dual", result_dtype), lambda: job.put(model.dual_coef_, result_dtype), ("dual_coef_",)
    )
    return _map_products(job, features, dtype, kernel_with, coefficients)


def _fit(job: Job[KernelPCA], X: UserInput) -> DeviceArray:
    """Set the fitted attributes, and return the projection of `X`."""
    model, device = job.model, job.device
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse="csr")
    is_given = model.kernel == "precomputed"
    if is_given + bool(model.fit_inverse_transform) + features.is_sparse > 1:
        raise RefusedInput
    model.gamma_ = 1 / features.array.shape[1] if model.gamma is None else model.gamma
    dtype, rows = _shared_dtype(features.dtype), job.load(features, _FLOAT64)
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


def _shared_dtype(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """Return the precision of scikit-learn's kernel between rows of these dtypes."""
    return np.dtype(np.float32) if all(each == np.float32 for each in dtypes) else _FLOAT64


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
    job.check_n_jobs()
    X = similarities.prepared(job.device, X, job.model.kernel, _FLOAT64)
    return _kernel(job, X, X, first_row=0)


def _kernel(job: Job[KernelPCA], X: Matrix, Y: Matrix, first_row: int | None = None) -> DeviceArray:
    model = job.model
    settings = model.kernel, model.gamma_, model.coef0, model.degree
    with np.errstate(all="ignore"):
        return similarities.kernel_values(job.device, X, Y, *settings, first_row)


def _center(job: Job[KernelPCA], K: DeviceArray, offsets: DeviceArray) -> DeviceArray:
    """Centre in place. `offsets` are the fitted kernel's column means, less their own mean."""
    K -= (K @ job.device.xp.full(K.shape[1], 1 / K.shape[1], K.dtype))[:, None]
    K -= offsets
    return K


def _store_eigenpairs(
    job: Job[KernelPCA], values: DeviceArray, vectors: DeviceArray, dtype: np.dtype[Any]
) -> DeviceArray:
    """Order them and fix their signs as scikit-learn does. Return the fitted rows' projection."""
    model, device, xp = job.model, job.device, job.device.xp
    eigenvalues = _sklearn.as_psd_eigenvalues(device.download(values.copy()).astype(dtype))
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
    K = _own_kernel(job, projection.astype(_FLOAT64))
    K.reshape(-1)[:: len(K) + 1] += float(model.alpha)
    if not _is_positive_definite(job, K, dtype):
        raise RefusedInput(_SINGULAR)
    model.dual_coef_ = device.download(device.linalg.solve(K, X).astype(dtype, order="C"))
    model.X_transformed_fit_ = device.download(projection)


def _is_positive_definite(job: Job[KernelPCA], K: DeviceArray, dtype: np.dtype[Any]) -> bool:
    """Tell whether it is so beyond that dtype's rounding. CuPy's Cholesky raises nothing."""
    try:
        pivots: HostArray = job.device.download(job.device.linalg.cholesky(K).diagonal().copy())
    except np.linalg.LinAlgError:
        return False
    return bool(pivots.min() > pivots.max() * np.sqrt(np.finfo(dtype).eps))


def _kernel_with_fitted(
    job: Job[KernelPCA], features: Features, name: str, dtype: np.dtype[Any]
) -> Callable[[Matrix], DeviceArray]:
    """Return what gives the kernel between some rows and those in a fitted attribute."""
    model, device, kernel = job.model, job.device, job.model.kernel
    shape = getattr(model, name).shape
    if features.array.shape[1] != shape[kernel != "precomputed"]:
        raise RefusedInput
    if kernel == "precomputed":
        if features.is_sparse:
            raise RefusedInput
        return lambda K: K.dense() if isinstance(K, CsrMatrix) else K
    job.check_n_jobs()

    def build() -> Matrix:
        stored = getattr(model, name)
        rows = job.load(Features(stored.tocsr() if sparse.issparse(stored) else stored, dtype))
        return similarities.prepared(device, rows, kernel, dtype)

    Y = job.resident((name, kernel, dtype), build, (name,))
    return lambda X: _kernel(job, similarities.prepared(device, X, kernel, dtype), Y)


def _map_products(
    job: Job[KernelPCA],
    features: Features,
    dtype: np.dtype[Any],
    kernel_of: Callable[[Matrix], DeviceArray],
    right: DeviceArray,
    *,
    must_be_finite: bool = False,
) -> Output:
    """Return the rows' kernel times `right`, with only a block of the kernel at a time."""
    xp, is_streamed = job.device.xp, job.streams(features, dtype)

    def compute(X: Matrix) -> DeviceArray:
        product = xp.empty((len(X), right.shape[1]), right.dtype)
        # A block of streamed rows shows how much memory there is.
        step = max((X.nbytes if is_streamed else blocks.BLOCK_BYTES) // (8 * len(right)), 1)
        for start in range(0, len(X), step):
            K = kernel_of(_rows_of(X, start, min(start + step, len(X))))
            product[start : start + step] = K.astype(right.dtype, copy=False) @ right
        if must_be_finite:
            job.check_finite(product)
        return product

    return job.map_rows(features, compute, dtype)


def _rows_of(X: Matrix, start: int, stop: int) -> Matrix:
    """A plain slice of sparse rows keeps all the values, which preparing it would read."""
    if not isinstance(X, CsrMatrix):
        return X[start:stop]
    return X if stop - start == len(X) else take_rows(X, X.device.xp.arange(start, stop))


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
