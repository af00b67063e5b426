"""Normalizer and TfidfTransformer, which bring each row to a length of 1."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, is_cupy_array
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn, rescaling
from pytest_gpuaccel.engine.preprocessing.rescaling import Values
from pytest_gpuaccel.engine.primitives.entries import SparseEntries, compress_rows, index_dtype
from pytest_gpuaccel.engine.primitives.sparse import threads_per_row_for
from pytest_gpuaccel.engine.spec import EstimatorSpec

_NORMALIZE_ROWS = Kernel.for_module(__file__, "normalize_rows")
# As the kernel numbers them.
_NORMS = ("l1", "l2", "max")
_VALUES_PER_THREAD = 4


def check_only(job: Job, X: Any, y: Any = None) -> None:
    """There is nothing to learn, so all the work is checking the values."""
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse="csr")
    job.load_as_stored(features)


def normalize(job: Job, X: Any, copy: bool | None = None, *, reset: bool = False) -> Any:
    copy = job.model.copy if copy is None else copy
    in_place = not copy and not is_cupy_array(X)
    features = job.validate(X, reset=reset, dtype="numeric", in_place=in_place, accept_sparse="csr")
    return rescaling.apply(job, features, _normalize, copy, allow_nan=False)


def fit_normalize(job: Job, X: Any, y: Any = None) -> Any:
    return normalize(job, X, reset=True)


def tfidf_fit(job: Job, X: Any, y: Any = None) -> None:
    model, xp = job.model, job.device.xp
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse=COMPRESSED)
    rows, width = features.array.shape
    X = job.load_as_stored(features)
    if not model.use_idf:
        return
    if not isinstance(X, SparseEntries):
        dtype, counts = X.dtype, (X != 0).sum(axis=0)
    else:
        dtype, counts = X.values.dtype, xp.zeros(width)
        xp.add.at(counts, X.columns, 1)  # CuPy's bincount takes seconds to compile
    documents = job.device.download(counts).astype(dtype) + float(model.smooth_idf)
    model.idf_ = np.log(np.full(width, rows + int(model.smooth_idf), dtype) / documents) + 1.0


def tfidf_transform(job: Job, X: Any, copy: bool = True) -> Any:
    features = job.validate(X, reset=False, accept_sparse="csr")
    if not features.is_sparse:
        features, copy = _as_sparse(job, features), False
    weighted = rescaling.apply(job, features, _weigh_terms, copy, allow_nan=False)
    return sklearn_private.as_configured_sparse(weighted)


def tfidf_fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    tfidf_fit(job, X)
    return tfidf_transform(job, X)


def _as_sparse(job: Job, features: Features) -> Features:
    xp, X = job.device.xp, job.load(features)
    dtype = index_dtype(X.size)
    columns = xp.broadcast_to(xp.arange(X.shape[1], dtype=dtype), X.shape)
    values, indices, starts = compress_rows(job.device, X != 0, X, columns)
    return Features(sklearn_private.csr((values, indices, starts.astype(dtype)), X.shape), X.dtype)


def _weigh_terms(job: Job, X: SparseEntries) -> None:
    model, values = job.model, X.values
    if model.sublinear_tf:
        job.device.xp.log(values, out=values)
        values += 1
    if hasattr(model, "idf_"):
        rescaling.multiply_columns(job, X, model.idf_)
    if model.norm is not None:
        # scikit-learn checks again here, since a logarithm or a term's weight may not be finite.
        job.check_finite(values)
        _normalize(job, X)


def _normalize(job: Job, X: Values) -> None:
    if isinstance(X, SparseEntries):
        _divide_by_norms(job, X.values, X.indptr, X.matrix.shape, 0.0)
    else:
        _divide_by_norms(job, X, None, X.shape, _sklearn.least_scale(X.dtype))


def _divide_by_norms(
    job: Job, values: DeviceArray, starts: DeviceArray, shape: tuple[int, int], least: float
) -> None:
    rows, width = map(int, shape)
    team = threads_per_row_for(values.size // rows // _VALUES_PER_THREAD)
    arguments = values, starts, rows, width, _NORMS.index(job.model.norm), least, team
    job.device.launch(_NORMALIZE_ROWS, values.dtype, rows * team, *arguments)


SPECS = (
    EstimatorSpec(
        "Normalizer",
        {"fit": check_only, "fit_transform": fit_normalize, "transform": normalize},
        parameters=Parameters("copy", norm=("l1", "l2", "max")),
    ),
    EstimatorSpec(
        "TfidfTransformer",
        {"fit": tfidf_fit, "fit_transform": tfidf_fit_transform, "transform": tfidf_transform},
        parameters=Parameters(*("smooth_idf", "sublinear_tf", "use_idf"), norm=("l1", "l2", None)),
    ),
)
