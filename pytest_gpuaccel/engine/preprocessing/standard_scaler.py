"""StandardScaler. It ignores NaN when it fits, and keeps NaN when it transforms."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn, rescaling, verification
from pytest_gpuaccel.engine.preprocessing.rescaling import Values
from pytest_gpuaccel.engine.primitives import columns, subnormals
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.primitives.streamed import Rows, is_sparse
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.preprocessing import StandardScaler

_STANDARDIZE = Kernel.for_module(__file__, "standardize", variants=2).variant(
    int(not _sklearn.SCALER_ROUNDS_TO_INPUT_DTYPE)
)


def fit(
    job: Job[StandardScaler], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> None:
    sklearn_private.check_routing(job.model, "fit", sample_weight)
    _sklearn.reset_scaler(job.model)
    _add_batch(job, X, sample_weight)


def partial_fit(
    job: Job[StandardScaler], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> None:
    sklearn_private.check_routing(job.model, "partial_fit", sample_weight)
    _add_batch(job, X, sample_weight)


def fit_transform(
    job: Job[StandardScaler], X: UserInput, y: UserInput = None, *, sample_weight: UserInput = None
) -> Output:
    sklearn_private.check_routing(job.model, "fit", sample_weight)
    _sklearn.reset_scaler(job.model)
    weighted, formats = partial(learn, sample_weight=sample_weight), _sparse_formats(job.model)
    return rescaling.fit_transform(job, X, weighted, scale_values, job.model.copy, formats)


def transform(job: Job[StandardScaler], X: UserInput, copy: bool | None = None) -> Output:
    copy = job.model.copy if copy is None else copy
    return rescaling.transform(job, X, scale_values, copy, _sparse_formats(job.model))


def inverse_transform(job: Job[StandardScaler], X: UserInput, copy: bool | None = None) -> Output:
    copy = job.model.copy if copy is None else copy
    return rescaling.inverse_transform(job, X, unscale_values, copy, _sparse_formats(job.model))


def _sparse_formats(model: StandardScaler, formats: rescaling.Formats = "csr") -> rescaling.Formats:
    """Only a scaler that leaves zeros as they are takes any."""
    return False if model.with_mean else formats


def _add_batch(job: Job[StandardScaler], X: UserInput, sample_weight: UserInput) -> None:
    is_first = not hasattr(job.model, "n_samples_seen_")
    features = job.validate(X, reset=is_first, accept_sparse=_sparse_formats(job.model, COMPRESSED))
    learn(job, job.load_or_stream(features, allow_nan=True, streams_sparse=True), sample_weight)


def learn(job: Job[StandardScaler], X: Rows, sample_weight: UserInput) -> None:
    """Add uploaded rows to what the scaler has seen."""
    model = job.model
    weights = job.put_weights(job.weights(sample_weight, X), X)
    count_type = np.int64 if weights is None else X.dtype
    earlier = np.asarray(getattr(model, "n_samples_seen_", 0))
    if earlier.size == 1:
        earlier = np.full(X.shape[1], earlier).astype(count_type)

    if model.with_mean or model.with_std:
        batch = columns.mean_and_squares(job.device, X, weights)
        if X.dtype == np.float32 and not is_sparse(X):
            squares = batch.squares + batch.weight * batch.mean**2
            subnormals.check_columns(job.device, X, squares <= batch.weight * subnormals.TINY**2)
        seen = earlier + batch.weight
        _update_mean_and_variance(model, earlier, batch)
        if is_sparse(X):
            seen = seen.astype(X.dtype)
        elif weights is None and not _sklearn.SCALER_COUNTS_IN_FLOATS:
            seen = seen.astype(np.result_type(earlier, np.int64))
    else:
        model.mean_ = model.var_ = None
        counted = columns.moments(job.device, X, weights if is_sparse(X) else None)
        seen = earlier + counted.weight.astype(earlier.dtype)

    model.n_samples_seen_ = seen[0] if (seen == seen[0]).all() else seen
    model.scale_ = None
    if model.with_std:
        model.scale_ = sklearn_private.scale_from_variance(model.var_, model.mean_, seen)


def _update_mean_and_variance(
    model: StandardScaler, earlier: HostArray, batch: columns.MeanAndSquares
) -> None:
    """Apply Chan's update. An empty column gets NaN and NumPy's warning, as in scikit-learn."""
    total = earlier + batch.weight
    mean, squares = batch.mean, batch.squares
    if hasattr(model, "scale_"):
        delta = np.where(earlier > 0, model.mean_ - batch.mean, 0)
        mean = batch.mean + delta * (earlier / total)
        if model.var_ is not None:
            squares = squares + np.where(earlier > 0, model.var_ * earlier, 0)
            squares += delta**2 * (earlier * batch.weight / total)
    keeps_variance = model.var_ is not None if hasattr(model, "scale_") else model.with_std
    model.mean_ = mean * (total / total)
    model.var_ = squares / total if keeps_variance else None


def _mean_and_scale(
    job: Job[StandardScaler], X: DeviceArray
) -> tuple[DeviceArray | None, DeviceArray | None]:
    """Return each that the scaler uses, with a value for each column."""
    model, n_columns = job.model, X.shape[1]
    dtype = X.dtype if _sklearn.SCALER_ROUNDS_TO_INPUT_DTYPE else np.float64
    uses = {"mean_": bool(model.with_mean), "scale_": bool(model.with_std)}
    names = [name for name, is_used in uses.items() if is_used]

    def upload(name: str) -> DeviceArray | None:
        if name not in names:
            return None
        values = getattr(model, name)
        if type(values) is not np.ndarray or values.shape not in ((), (1,), (n_columns,)):
            raise RefusedInput(EDITED_MODEL)
        if name == "scale_" and not values.all():  # of which NumPy warns
            raise RefusedInput(EDITED_MODEL)
        return job.put(np.broadcast_to(values, n_columns), dtype)

    slot, given = ("columns", X.dtype), (n_columns, names)
    return job.resident(slot, lambda: (upload("mean_"), upload("scale_")), names, given=given)


def _check_scales(job: Job[StandardScaler], X: Values) -> None:
    scales, dtype = job.model.scale_, rescaling.stored_values(X).dtype
    if dtype == np.float32 and scales is not None and np.any(np.abs(scales) < subnormals.TINY):
        raise RefusedInput(subnormals.SUBNORMAL_COLUMN)


def scale_values(job: Job[StandardScaler], X: Values) -> None:
    """Standardise in place."""
    _check_scales(job, X)
    if isinstance(X, SparseEntries):
        if job.model.scale_ is not None:
            rescaling.divide_columns(job, X, job.model.scale_)
        return
    arguments = X, X.size, X.shape[1], *_mean_and_scale(job, X)
    job.device.launch(_STANDARDIZE, X.dtype, min(X.size, RESIDENT_THREADS), *arguments)


def unscale_values(job: Job[StandardScaler], X: Values) -> None:
    """Undo `scale_values`, in place."""
    _check_scales(job, X)
    if isinstance(X, SparseEntries):
        if job.model.scale_ is not None:
            rescaling.multiply_columns(job, X, job.model.scale_)
        return
    mean, scale = _mean_and_scale(job, X)
    if scale is not None:
        X *= scale
    if mean is not None:
        X += mean


SPECS = (
    EstimatorSpec(
        "StandardScaler",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "partial_fit": partial_fit,
            "transform": transform,
        },
        parameters=Parameters("copy", "with_mean", "with_std"),
        verifier=verification.SCALER,
    ),
)
