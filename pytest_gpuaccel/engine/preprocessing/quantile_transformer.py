"""QuantileTransformer. It ignores NaN when it fits, and keeps NaN when it transforms."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import has_fit_parameter

from pytest_gpuaccel.compat.swapping import replaced
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn, percentiles, rescaling, verification
from pytest_gpuaccel.engine.preprocessing.rescaling import Values
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.coded_columns import count_codes
from pytest_gpuaccel.engine.primitives.csr_structure import row_of_each_value
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.primitives.sorting import sorted_by_column
from pytest_gpuaccel.engine.primitives.streamed import Streamed
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.preprocessing import QuantileTransformer


_MAP_QUANTILES = Kernel.for_module(__file__, "map_quantiles")
_METHOD: Any = "averaged_inverted_cdf" if _sklearn.QUANTILES_RESAMPLE else "linear"
# The result is CSC either way.
_FORMATS = "csc", "csr"
_NOT_GIVEN = object()


def fit(
    job: Job[QuantileTransformer],
    X: UserInput,
    y: UserInput = None,
    sample_weight: UserInput = None,
) -> None:
    _fit(job, job.validate(X, reset=True, accept_sparse=_FORMATS), sample_weight)


def fit_transform(
    job: Job[QuantileTransformer],
    X: UserInput,
    y: UserInput = None,
    sample_weight: UserInput = _NOT_GIVEN,
) -> Output:
    if sample_weight is _NOT_GIVEN:
        sample_weight = None
    elif not has_fit_parameter(job.model, "sample_weight"):  # as before scikit-learn 1.10
        raise RefusedInput
    features = job.validate(X, reset=True, in_place=job.writes_over(X), accept_sparse=_FORMATS)
    values = _fit(job, features, sample_weight)
    if isinstance(values, Streamed):
        return _apply(job, features, inverse=False)
    _map(job, values, inverse=False)
    return rescaling.output_values(job, features, values, _copies(job, features))


def transform(job: Job[QuantileTransformer], X: UserInput) -> Output:
    features = job.validate(X, reset=False, in_place=job.writes_over(X), accept_sparse=_FORMATS)
    return _apply(job, features, inverse=False)


def inverse_transform(job: Job[QuantileTransformer], X: UserInput) -> Output:
    in_place = job.writes_over(X)
    if _sklearn.INVERSES_CHECK_NAMES:
        features = job.validate(X, reset=False, in_place=in_place, accept_sparse=_FORMATS)
    else:
        features = job.validate_unnamed(X, force_writeable=in_place, accept_sparse=_FORMATS)
    return _apply(job, features, inverse=True)


def _copies(job: Job[QuantileTransformer], features: Features) -> bool:
    return bool(job.model.copy or (features.is_sparse and features.array.format != "csc"))


def _apply(job: Job[QuantileTransformer], features: Features, *, inverse: bool) -> Output:
    if features.array.shape[1] != np.shape(job.model.quantiles_)[1]:
        raise RefusedInput
    if features.is_sparse and job.streams(features):
        features = replace(features, array=features.array.tocsc())
    elif features.is_sparse:
        entries = job.load_entries(features, allow_nan=True).as_csc()
        _map(job, entries, inverse=inverse)
        return rescaling.output_values(job, features, entries, _copies(job, features))
    return rescaling.apply(job, features, partial(_map, inverse=inverse), job.model.copy)


def _map(job: Job[QuantileTransformer], X: Values, *, inverse: bool) -> None:
    model, values = job.model, rescaling.stored_values(X)

    def upload() -> tuple[DeviceArray, DeviceArray]:
        return job.put(np.transpose(model.quantiles_)), job.put(model.references_)

    quantiles, references = job.resident("quantiles", upload, ("quantiles_", "references_"))
    if quantiles.shape[1:] != references.shape or not len(references):
        raise RefusedInput(EDITED_MODEL)
    if not values.size:
        return
    of_values = None
    if isinstance(X, SparseEntries):
        of_values = X.columns.astype(np.int32, copy=False)
        if not inverse:
            _check_signs(job, values)
    sizes_and_modes = len(references), int(model.output_distribution == "normal"), int(inverse)
    arguments = values, values.size, len(quantiles), of_values, quantiles, references
    job.device.launch(_MAP_QUANTILES, values.dtype, values.size, *arguments, *sizes_and_modes)


def _check_signs(job: Job[QuantileTransformer], stored: DeviceArray) -> None:
    """Implicit zeros must be their columns' least values, unless they are ignored."""
    if not job.model.ignore_implicit_zeros and job.device.download((stored < 0).any()):
        raise RefusedInput


def _fit(
    job: Job[QuantileTransformer], features: Features, sample_weight: UserInput
) -> Values | Streamed:
    """Return the input as it was loaded."""
    model = job.model
    loaded: Values | Streamed
    if features.is_sparse:
        if sample_weight is not None:
            raise RefusedInput
        loaded = job.load_entries(features, allow_nan=True).as_csc()
        _check_signs(job, loaded.values)
        quantiles = _sparse_quantiles(job, loaded, _set_references(job, features))
    else:
        load = job.stream if job.streams(features) else job.load_dense
        loaded = rows = load(features, allow_nan=True)
        quantiles = _dense_quantiles(job, rows, features, sample_weight)
    is_forced = _sklearn.QUANTILES_FORCED_TO_ASCEND
    model.quantiles_ = np.maximum.accumulate(quantiles) if is_forced else quantiles
    return loaded


def _set_references(job: Job[QuantileTransformer], features: Features) -> HostArray:
    """Have scikit-learn set them, on one column of zeros. Return them as percentages."""
    model = job.model
    if model.subsample is not None and model.n_quantiles > model.subsample:
        raise RefusedInput
    column = np.zeros((min(features.array.shape[0], model.n_quantiles), 1))
    with job.features_kept(), replaced(model, subsample=None):
        model.fit(sparse.csc_matrix(column) if features.is_sparse else column)
    return model.references_ * 100


def _dense_quantiles(
    job: Job[QuantileTransformer],
    X: DeviceArray | Streamed,
    features: Features,
    sample_weight: UserInput,
) -> HostArray:
    weights = job.weights(sample_weight, X)
    if weights is not None and weights.min() < 0:
        raise RefusedInput
    sample, weights = percentiles.subsample(job, X, weights, replace=_sklearn.QUANTILES_RESAMPLE)
    levels = _set_references(job, features)
    if weights is not None:
        return percentiles.weighted(job, sample, weights, levels, average=True)
    counts = columns.moments(job.device, sample).weight.astype(np.int64)
    found = percentiles.of_columns(job, sample, counts, levels, _METHOD)
    return _as_numpy_gives(found, counts, sample.dtype, levels)


def _sparse_quantiles(
    job: Job[QuantileTransformer], X: SparseEntries, levels: HostArray
) -> HostArray:
    device = job.device
    values, sizes, zeros = _sparse_subsample(job, X)
    indptr = np.r_[0, sizes.cumsum()]
    missing = np.zeros(len(sizes), np.int64)
    if len(values):
        column = row_of_each_value(device, job.put(indptr, np.int64), len(values))
        missing = count_codes(device, column[values != values], len(sizes))
        values = sorted_by_column(device, values, column)
    counts = zeros + sizes - missing
    found = percentiles.of_sorted(job, values, indptr[:-1], zeros, counts, levels, _METHOD)
    is_empty = zeros + sizes == 0
    found = _as_numpy_gives(found, counts + is_empty, X.values.dtype, levels)
    found[:, is_empty] = 0
    # scikit-learn gives such a column whole zeros, which widen the rest.
    dtype = int if is_empty.all() else float if is_empty.any() else found.dtype
    return found.astype(dtype)


def _sparse_subsample(
    job: Job[QuantileTransformer], X: SparseEntries
) -> tuple[DeviceArray, HostArray, HostArray]:
    """Return the stored values that count, and each column's number of those and of zeros."""
    model, indptr, n_rows = job.model, X.matrix.indptr.astype(np.int64), X.matrix.shape[0]
    stored, has_zeros = np.diff(indptr), not model.ignore_implicit_zeros
    sizes, zeros = stored.copy(), (n_rows - stored) * has_zeros
    if (zeros < 0).any():  # it has repeated entries
        raise RefusedInput
    if model.subsample is None or stored.max() <= model.subsample:
        return X.values, sizes, zeros
    generator, is_kept = job.generator(), np.ones(indptr[-1], bool)
    for i in np.flatnonzero(stored > model.subsample):
        is_full = _sklearn.QUANTILES_FILL_SUBSAMPLE and not has_zeros
        sizes[i] = model.subsample if is_full else model.subsample * stored[i] // n_rows
        zeros[i] = (model.subsample - sizes[i]) * has_zeros
        is_kept[indptr[i] + generator.permutation(stored[i])[sizes[i] :]] = False
    return X.values[job.put(is_kept, bool)], sizes, zeros


def _as_numpy_gives(
    found: HostArray, counts: HostArray, dtype: np.dtype[np.generic], levels: HostArray
) -> HostArray:
    """Return percentiles in NumPy's dtype, with its warning for each column of NaN."""
    examples = np.where(np.r_[counts[:1], counts[1:][counts[1:] == 0]] > 0, 0, np.nan)
    like = np.nanpercentile(examples[None].astype(dtype), levels[:2], axis=0, method=_METHOD)
    return found.astype(like.dtype)


SPECS = (
    EstimatorSpec(
        "QuantileTransformer",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "transform": transform,
        },
        parameters=Parameters(
            *("copy", "ignore_implicit_zeros", "n_quantiles"),
            output_distribution=("normal", "uniform"),
            random_state=SEED,
            subsample=NUMBER_OR_NONE,
        ),
        verifier=verification.QUANTILES,
    ),
)
