"""PolynomialFeatures."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import comb
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import ARRAY, NUMBER, Parameters
from pytest_gpuaccel.engine.partition import in_parts
from pytest_gpuaccel.engine.preprocessing import _sklearn
from pytest_gpuaccel.engine.primitives.csr_structure import MAX_PER_SIDE, row_of_each_value
from pytest_gpuaccel.engine.primitives.entries import index_dtype
from pytest_gpuaccel.engine.primitives.sparse import matrix_view
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification import column_fits
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.preprocessing import PolynomialFeatures


_DENSE_MONOMIALS = Kernel.for_module(__file__, "dense_monomials")
_SPARSE_MONOMIALS = Kernel.for_module(__file__, "sparse_monomials")
_TOO_WIDE = Reason(
    "unsupported-input",
    "sparse input of 2**31 columns or more is not supported on the GPU",
    "select fewer columns first",
    "sparse",
)


def fit(job: Job[PolynomialFeatures], X: UserInput, y: UserInput = None) -> None:
    """All the work that grows with the rows is checking their values."""
    job.check_values(_count_terms(job, X))


def fit_transform(job: Job[PolynomialFeatures], X: UserInput, y: UserInput = None) -> Output:
    _count_terms(job, X)
    return transform(job, X)


def transform(job: Job[PolynomialFeatures], X: UserInput) -> Output:
    features = job.validate(X, reset=False, accept_sparse=COMPRESSED)
    if features.is_sparse:
        return in_parts(job, features.array, partial(_expand_sparse, features=features))
    factors = job.put_fitted("factors", _factors(job.model, features.array.shape[1]), np.int32)
    if len(factors) != job.model.n_output_features_:  # its parameters have changed since the fit
        raise RefusedInput
    by_column = job.model.order == "F"

    def expand(X: DeviceArray) -> DeviceArray:
        (n_rows, n_columns), (n_terms, degree) = X.shape, factors.shape
        out = job.device.xp.empty((n_terms, n_rows) if by_column else (n_rows, n_terms), X.dtype)
        if out.size:
            arguments = X, n_rows, n_columns, factors, n_terms, degree, int(by_column), out
            job.device.launch(_DENSE_MONOMIALS, X.dtype, out.size, *arguments)
        return out

    def expand_by_column(job: Job[PolynomialFeatures], part: Any) -> Output:
        return job.output(expand(job.load_dense(replace(features, array=part)))).T

    if by_column:
        return in_parts(job, features.array, expand_by_column)
    return job.map_dense_rows(features, expand)


def _count_terms(job: Job[PolynomialFeatures], X: UserInput) -> Features:
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse=COMPRESSED)
    with job.features_kept():
        job.model.fit(sparse.csr_matrix((1, features.array.shape[1])))
    return features


def _factors(model: PolynomialFeatures, n_columns: int) -> HostArray:
    """Return a row for each term: the columns that it multiplies, ascending, and then -1."""
    degrees = _sklearn.polynomial_degrees(model)
    max_degree = degrees.stop - 1
    terms: HostArray = np.arange(n_columns)[:, None]
    found = [np.full((int(model.include_bias), max_degree), -1)]
    for degree in range(1, max_degree + 1):
        if degree > 1:  # extend each term by each column that can come next
            n_choices = n_columns - (terms[:, -1] + bool(model.interaction_only))
            last = np.arange(n_choices.sum()) - np.repeat(n_choices.cumsum() - n_columns, n_choices)
            terms = np.column_stack([np.repeat(terms, n_choices, axis=0), last])
        if degree in degrees:
            found.append(np.pad(terms, ((0, 0), (0, max_degree - degree)), constant_values=-1))
    return np.concatenate(found)


def _expand_sparse(job: Job[PolynomialFeatures], part: Any, features: Features) -> Output:
    model, device, xp = job.model, job.device, job.device.xp
    X = job.load_csr(replace(features, array=part))
    degrees, has_powers = _sklearn.polynomial_degrees(model), not model.interaction_only

    def n_terms(n_variables: int) -> int:
        each = (comb(n_variables + (degree - 1) * has_powers, degree) for degree in degrees)
        return sum(each) + bool(model.include_bias)

    sizes = job.put([n_terms(stored) for stored in range(X.longest_row + 1)], np.int64)
    indptr = xp.zeros(len(X) + 1, np.int64)
    indptr[1:] = xp.cumsum(sizes[X.indptr[1:] - X.indptr[:-1]])
    host_indptr = device.download(indptr)
    nnz, n_columns = int(host_indptr[-1]), n_terms(X.shape[1])
    values, indices = xp.empty(nnz, X.dtype), xp.empty(nnz, np.int64)
    if nnz:
        device.launch(
            _SPARSE_MONOMIALS,
            X.dtype,
            nnz,
            *(matrix_view(X), int(model.include_bias), degrees.start, int(has_powers)),
            *(row_of_each_value(device, indptr, nnz), indptr, nnz, values, indices),
        )

    dtype = index_dtype(nnz, n_columns)
    stored = (
        device.download(values),
        device.download(indices.astype(dtype)),
        host_indptr.astype(dtype),
    )
    drops_zeros = degrees.stop - 1 > _sklearn.POLYNOMIAL_KEEPS_ZEROS_TO
    # scikit-learn stacks the input's own columns beside a matrix, and SciPy chooses the class.
    stacked = sparse.hstack([sparse.csr_matrix((1, 1)), type(features.array)((1, 1))])
    like = stacked if drops_zeros or 1 in degrees else None
    result = sklearn_private.csr(stored, (len(X), n_columns), like)
    if drops_zeros:
        result.eliminate_zeros()
    return result.asformat(features.array.format)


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
