"""TfidfTransformer. Its result is a CSR matrix, whatever it is given."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.partition import in_parts
from pytest_gpuaccel.engine.preprocessing import normalize_rows, rescaling
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import TfidfTransformer


def fit(job: Job[TfidfTransformer], X: UserInput, y: UserInput = None) -> None:
    _learn_idf(job, job.load_as_stored(_validate_for_fit(job, X)))


def fit_transform(job: Job[TfidfTransformer], X: UserInput, y: UserInput = None) -> Output:
    given = _validate_for_fit(job, X)
    counts = job.load_as_stored(given)
    _learn_idf(job, counts)
    features = job.validate(X, reset=False, accept_sparse="csr")
    # SciPy has sorted and merged the entries of a matrix whose format or dtype it converted.
    is_converted = features.is_sparse and features.array is not given.array
    return _weigh(job, features, job.load_entries(features) if is_converted else counts, copy=True)


def transform(job: Job[TfidfTransformer], X: UserInput, copy: bool = True) -> Output:
    features = job.validate(X, reset=False, accept_sparse="csr")
    if features.is_sparse:
        return sklearn_private.as_configured_sparse(
            rescaling.apply(job, features, _weigh_entries, copy, allow_nan=False)
        )

    def weigh(job: Job[TfidfTransformer], part: Any) -> Output:
        return _weigh(job, features, job.load_dense(replace(features, array=part)), copy=copy)

    return in_parts(job, features.array, weigh)


def inverse_frequencies(model: TfidfTransformer, frequencies: HostArray, n_rows: int) -> HostArray:
    """Return `idf_`, from how many of the documents have each term, as floats."""
    n_documents = np.full_like(frequencies, n_rows + int(model.smooth_idf))
    return np.log(n_documents / (frequencies + float(model.smooth_idf))) + 1.0


def _validate_for_fit(job: Job[TfidfTransformer], X: UserInput) -> Features:
    return job.validate(X, reset=True, dtype="numeric", accept_sparse=COMPRESSED)


def _learn_idf(job: Job[TfidfTransformer], X: rescaling.Values) -> None:
    model, xp = job.model, job.device.xp
    if not model.use_idf:
        return
    if isinstance(X, SparseEntries):
        (n_rows, n_columns), dtype = X.matrix.shape, X.values.dtype
        counts = xp.zeros(n_columns)
        add: Any = xp.add
        add.at(counts, X.columns, 1)  # CuPy's bincount takes seconds to compile
    else:
        (n_rows, n_columns), dtype, counts = X.shape, X.dtype, (X != 0).sum(axis=0)
    model.idf_ = inverse_frequencies(model, job.device.download(counts).astype(dtype), n_rows)


def _weigh(
    job: Job[TfidfTransformer], features: Features, X: rescaling.Values, *, copy: bool
) -> Output:
    if not isinstance(X, SparseEntries):
        X = SparseEntries.from_dense(job.device, X)
        features, copy = Features(X.matrix, X.values.dtype), False
    _weigh_entries(job, X)
    return sklearn_private.as_configured_sparse(rescaling.output_values(job, features, X, copy))


def _weigh_entries(job: Job[TfidfTransformer], X: rescaling.Values) -> None:
    model, values = job.model, rescaling.stored_values(X)
    if model.sublinear_tf:
        job.device.xp.log(values, out=values)
        values += 1
    if hasattr(model, "idf_"):
        rescaling.multiply_columns(job, X, model.idf_)
    if model.norm is not None:
        # scikit-learn checks again here, since a logarithm or a term's weight may not be finite.
        job.check_finite(values)
        normalize_rows(job.device, X, model.norm)


SPECS = (
    EstimatorSpec(
        "TfidfTransformer",
        {"fit": fit, "fit_transform": fit_transform, "transform": transform},
        parameters=Parameters("smooth_idf", "sublinear_tf", "use_idf", norm=("l1", "l2", None)),
    ),
)
