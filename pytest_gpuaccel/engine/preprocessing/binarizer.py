"""Binarizer, which tells whether each value is above a threshold."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.partition import in_parts
from pytest_gpuaccel.engine.preprocessing import rescaling
from pytest_gpuaccel.engine.primitives.binarize import is_above
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.preprocessing import Binarizer


def fit(job: Job[Binarizer], X: UserInput, y: UserInput = None) -> None:
    """There is nothing to learn, so all the work is checking the values."""
    job.check_values(job.validate(X, reset=True, dtype="numeric", accept_sparse=COMPRESSED))


def fit_transform(job: Job[Binarizer], X: UserInput, y: UserInput = None) -> Output:
    return _transform(job, X, job.model.copy, reset=True)


def transform(job: Job[Binarizer], X: UserInput, copy: bool | None = None) -> Output:
    return _transform(job, X, job.model.copy if copy is None else copy, reset=False)


def _transform(job: Job[Binarizer], X: UserInput, copy: bool, *, reset: bool) -> Output:
    threshold, is_on_device = job.model.threshold, is_cupy_array(X)
    features = job.validate(
        X,
        reset=reset,
        dtype=None if is_on_device else "numeric",
        in_place=not (copy or is_on_device),
        accept_sparse=COMPRESSED,
    )
    features = replace(features, keeps_dtype=True)
    if not np.isfinite(threshold) or (features.is_sparse and threshold < 0):
        raise RefusedInput
    if features.is_sparse:
        return _transform_sparse(job, features, copy)
    result = job.map_dense_rows(features, lambda X: is_above(X, threshold).astype(X.dtype))
    result = result.astype(features.dtype, copy=False)  # which may have another byte order
    return result if copy else rescaling.written_over(features.array, result)


def _transform_sparse(job: Job[Binarizer], features: Features, copy: bool) -> Output:
    def binarize(job: Job[Binarizer], part: Any) -> Any:
        rows = part if part.format == "csr" else part.T
        entries = job.load_entries(replace(features, array=rows))
        values, indices, indptr = entries.select(is_above(entries.values, job.model.threshold))
        ones, indices = job.device.xp.ones_like(values), indices.astype(rows.indptr.dtype)
        if part.format == "csr":
            return job.output_csr(type(rows), ones, indices, indptr, rows.shape[1])
        return job.to_host.output_csr(type(rows), ones, indices, indptr, rows.shape[1]).T

    given = features.array
    result = in_parts(job, given, binarize).asformat(given.format)
    if copy:
        return result
    given.data, given.indices, given.indptr = result.data, result.indices, result.indptr
    return given


SPECS = (
    EstimatorSpec(
        "Binarizer",
        {"fit": fit, "fit_transform": fit_transform, "transform": transform},
        parameters=Parameters("copy", "threshold"),
        needs_fit=False,
    ),
)
