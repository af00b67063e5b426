"""PolynomialFeatures."""

from __future__ import annotations

from math import comb
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job
from pytest_gpuaccel.engine.parameters import ARRAY, NUMBER, Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn
from pytest_gpuaccel.engine.primitives.csr_structure import MAX_PER_SIDE, row_of_each_value
from pytest_gpuaccel.engine.primitives.entries import index_dtype
from pytest_gpuaccel.engine.primitives.sparse import csr_arrays
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification import column_fits
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_DENSE_MONOMIALS = Kernel.for_module(__file__, "dense_monomials")
_SPARSE_MONOMIALS = Kernel.for_module(__file__, "sparse_monomials")
_TOO_WIDE = Reason(
    "unsupported-input",
    "sparse input of 2**31 columns or more is not supported on the GPU",
    "select fewer columns first",
    "sparse",
)


def fit(job: Job, X: Any, y: Any = None) -> None:
    """All the work that grows with the rows is checking their values."""
    features = _count_terms(job, X)
    job.load_as_stored(features)


def fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    _count_terms(job, X)
    return transform(job, X)


def transform(job: Job, X: Any) -> Any:
    features = job.validate(X, reset=False, accept_sparse=COMPRESSED)
    if features.is_sparse:
        return _expand_sparse(job, features)
    factors = job.put(_factors(job.model, features.array.shape[1]), np.int32)
    if len(factors) != job.model.n_output_features_:  # its parameters have changed since the fit
        raise RefusedInput
    by_column = job.model.order == "F"

    def expand(X: DeviceArray) -> DeviceArray:
        shape = len(X), len(factors)
        out = job.device.xp.empty(shape[::-1] if by_column else shape, X.dtype)
        if out.size:
            arguments = X, *X.shape, factors, *factors.shape, int(by_column), out
            job.device.launch(_DENSE_MONOMIALS, X.dtype, out.size, *arguments)
        return out

    return job.output(expand(job.load(features))).T if by_column else job.map_rows(features, expand)


def _count_terms(job: Job, X: Any) -> Features:
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse=COMPRESSED)
    with job.features_kept():
        job.model.fit(sparse.csr_matrix((1, features.array.shape[1])))
    return features


def _factors(model: Any, width: int) -> HostArray:
    """A row for each term: the columns that it multiplies, ascending, and then -1."""
    degrees = _sklearn.polynomial_degrees(model)
    most = degrees.stop - 1
    level = np.arange(width)[:, None]
    found = [np.full((int(model.include_bias), most), -1)]
    for degree in range(1, most + 1):
        if degree > 1:
            least = level[:, -1] + bool(model.interaction_only)
            ways = width - least
            last = np.arange(ways.sum()) - np.repeat(ways.cumsum() - width, ways)
            level = np.column_stack([np.repeat(level, ways, axis=0), last])
        if degree in degrees:
            found.append(np.pad(level, ((0, 0), (0, most - degree)), constant_values=-1))
    return np.concatenate(found)


def _expand_sparse(job: Job, features: Features) -> Any:
    model, device, xp, X = job.model, job.device, job.device.xp, job.load(features)
    degrees, repeats = _sklearn.polynomial_degrees(model), not model.interaction_only

    def terms(variables: int) -> int:
        each = (comb(variables + (degree - 1) * repeats, degree) for degree in degrees)
        return sum(each) + bool(model.include_bias)

    sizes = job.put([terms(stored) for stored in range(X.longest_row + 1)], np.int64)
    starts = xp.zeros(len(X) + 1, np.int64)
    starts[1:] = xp.cumsum(sizes[X.indptr[1:] - X.indptr[:-1]])
    host_starts = device.download(starts)
    size, width = int(host_starts[-1]), terms(X.shape[1])
    values, columns = xp.empty(size, X.dtype), xp.empty(size, np.int64)
    if size:
        device.launch(
            _SPARSE_MONOMIALS,
            X.dtype,
            size,
            *(*csr_arrays(X), X.shape[1], int(model.include_bias), degrees.start, int(repeats)),
            *(row_of_each_value(device, starts, size), starts, size, values, columns),
        )
    dtype = index_dtype(size, width)
    stored: Any = (
        device.download(values),
        device.download(columns.astype(dtype)),
        host_starts.astype(dtype),
    )
    given: Any = features.array
    is_high = degrees.stop - 1 > _sklearn.POLYNOMIAL_KEEPS_ZEROS_TO
    # Stock stacks the input's own columns beside a matrix, and SciPy chooses the class.
    stacked = sparse.hstack([sparse.csr_matrix((1, 1)), type(given)((1, 1))])
    result = sklearn_private.csr(
        stored, (len(X), width), stacked if is_high or 1 in degrees else None
    )
    if is_high:
        result.eliminate_zeros()
    return result.asformat(given.format)


def _check_width(call: MethodCall) -> Reason | None:
    return _TOO_WIDE if sparse.issparse(call.data) and max(call.data.shape) > MAX_PER_SIDE else None


_PARAMETERS = Parameters(
    "include_bias", "interaction_only", degree=(NUMBER, ARRAY), order=("C", "F")
)
SPECS = (
    EstimatorSpec(
        "PolynomialFeatures",
        {"fit": fit, "fit_transform": fit_transform, "transform": transform},
        check_call=_check_width,
        verifier=Verifier(judge_output=column_fits.by_column),
        parameters=_PARAMETERS,
    ),
)
