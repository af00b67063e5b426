"""The methods of the two random projections, which differ only in the matrix that they draw."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.compat.sklearn_private import as_configured_sparse
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import NUMBER, SEED, Parameters, parameter
from pytest_gpuaccel.engine.primitives.csr_structure import MAX_PER_SIDE
from pytest_gpuaccel.engine.primitives.pseudoinverse import pinv
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.random_projection import (
    _sklearn,
    limits,
    matrices,
    products,
    verification,
)
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.random_projection import BaseRandomProjection


def fit(job: Job[BaseRandomProjection], X: UserInput, y: UserInput = None) -> None:
    """Draw the components. They depend on the shape of `X`, whose values need only be finite."""
    features = job.validate(X, reset=True, accept_sparse=COMPRESSED)
    job.check_values(features)
    _draw_components(job, features)


def fit_transform(job: Job[BaseRandomProjection], X: UserInput, y: UserInput = None) -> Any:
    """Draw the components, and return the projection of `X` on them."""
    features = job.validate(X, reset=True, accept_sparse=COMPRESSED)
    _draw_components(job, features)
    return _project(job, features)


def transform(job: Job[BaseRandomProjection], X: UserInput) -> Any:
    """Return the projection of `X` on the components."""
    return _project(job, job.validate(X, reset=False, accept_sparse=COMPRESSED))


def inverse_transform(job: Job[BaseRandomProjection], X: UserInput) -> Output:
    """Return the shortest rows in the original space that have these projections."""
    model, features = job.model, job.validate_unnamed(X, accept_sparse=COMPRESSED)
    if model.compute_inverse_components:
        return _multiply(job, features, "inverse_components_")
    return _multiply(job, features, "components_", invert=True)


def _draw_components(job: Job[BaseRandomProjection], features: Features) -> None:
    model, device, generator = job.model, job.device, job.generator()

    def draw(n_components: int, n_features: int) -> Any:
        shape = int(n_components), int(n_features)
        if (density := parameter(model, "density", None)) is None:
            return matrices.gaussian_matrix(device, generator, shape, features.dtype)
        vars(model)["density_"] = density = (
            1 / np.sqrt(n_features) if density == "auto" else density
        )
        return matrices.sparse_sign_matrix(generator, shape, density)

    def invert() -> HostArray:
        return device.download(_inverse(job, _upload(job, model.components_)))

    _sklearn.fit_with(job, features, draw, invert)


def _project(job: Job[BaseRandomProjection], features: Features) -> Any:
    model = job.model
    are_sparse = features.is_sparse and sparse.issparse(model.components_)
    if not are_sparse or parameter(model, "dense_output", False):
        return _multiply(job, features, "components_")
    components, dtype = _operand(job, features, "components_")
    assert isinstance(components, CsrMatrix)
    found = products.project_to_csr(job.load_csr(features, dtype), components)
    return _sparse_output(job, found, features.array)


def _multiply(
    job: Job[BaseRandomProjection], features: Features, name: str, *, invert: bool = False
) -> Output:
    """Multiply by the transpose of a fitted matrix, or of its pseudo-inverse."""
    operand, dtype = _operand(job, features, name, invert=invert)
    return job.map_rows(
        features, lambda X: products.project(job.device, X, operand), dtype, only_reads=True
    )


def _operand(
    job: Job[BaseRandomProjection], features: Features, name: str, *, invert: bool = False
) -> tuple[Matrix, np.dtype[Any]]:
    """Return that matrix as `products` takes it for these rows, and the product's dtype."""
    model = job.model
    shape, own_dtype = getattr(model, name).shape, getattr(model, name).dtype
    if len(shape) != 2 or own_dtype.kind != "f":
        raise RefusedInput(EDITED_MODEL)
    if shape[0 if invert else 1] != features.array.shape[1]:
        raise RefusedInput(EDITED_MODEL)
    dtype = np.result_type(features.dtype, own_dtype)

    def build() -> Matrix:
        matrix = _upload(job, getattr(model, name))
        matrix = (_inverse(job, matrix) if invert else matrix).astype(dtype, copy=False)
        return products.prepared(job.device, matrix, for_sparse_rows=features.is_sparse)

    return job.resident((name, invert, dtype, features.is_sparse), build, (name,)), dtype


def _upload(job: Job[BaseRandomProjection], matrix: Any) -> Matrix:
    if sparse.issparse(matrix):
        return CsrMatrix.upload(job.device, matrix.tocsr())
    return job.put(matrix, None)


def _inverse(job: Job[BaseRandomProjection], components: Matrix) -> DeviceArray:
    dense = components.dense() if isinstance(components, CsrMatrix) else components
    return pinv(job.device, dense).astype(dense.dtype, order="C", copy=False)


def _sparse_output(job: Job[BaseRandomProjection], product: CsrMatrix, X: Any) -> Any:
    """Return it in the format of `X`, as SciPy would."""
    is_array = isinstance(X, sparse.sparray)
    kind = type(as_configured_sparse((sparse.csr_array if is_array else sparse.csr_matrix)((1, 1))))
    rows = product.T if X.format == "csc" else product
    indices = rows.indices.astype(np.int64) if len(rows.values) > MAX_PER_SIDE else rows.indices
    parts = kind, rows.values, indices, rows.indptr, rows.shape[1]
    return job.to_host.output_csr(*parts).T if X.format == "csc" else job.output_csr(*parts)


_METHODS: dict[str, Callable[..., object]] = {
    "fit": fit,
    "fit_transform": fit_transform,
    "inverse_transform": inverse_transform,
    "transform": transform,
}
_PARAMETERS = Parameters(
    "compute_inverse_components", "eps", n_components=(NUMBER, "auto"), random_state=SEED
)
SPECS = (
    EstimatorSpec(
        "GaussianRandomProjection",
        _METHODS,
        parameters=_PARAMETERS,
        verifier=verification.VERIFIER,
    ),
    EstimatorSpec(
        "SparseRandomProjection",
        _METHODS,
        parameters=_PARAMETERS.plus("dense_output", density=(NUMBER, "auto")),
        check_call=limits.check_draws,
        verifier=verification.VERIFIER,
    ),
)
