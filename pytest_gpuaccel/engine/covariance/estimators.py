"""The methods of EmpiricalCovariance and LedoitWolf, which differ only in their fits."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.extmath import fast_logdet

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.covariance import _sklearn, verification
from pytest_gpuaccel.engine.covariance.shrinkage import ledoit_wolf_shrinkage, shrink
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.centered import HOST_MATRIX_LIMIT
from pytest_gpuaccel.engine.primitives.pseudoinverse import pinvh
from pytest_gpuaccel.engine.primitives.streamed import Rows
from pytest_gpuaccel.engine.primitives.streamed_centered import centered
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.covariance import EmpiricalCovariance, LedoitWolf


def fit_empirical(job: Job[EmpiricalCovariance], X: UserInput, y: UserInput = None) -> None:
    """Find the maximum-likelihood covariance."""
    rows = job.load_or_stream(job.validate(X, reset=True))
    location, covariance = _moments(job, rows)
    _store(job, location, covariance, _sklearn.miniature_fit(job.model, rows.shape, rows.dtype))


def fit_ledoit_wolf(job: Job[LedoitWolf], X: UserInput, y: UserInput = None) -> None:
    """Find the covariance, and shrink it towards a multiple of the identity."""
    rows = job.load_or_stream(job.validate(X, reset=True))
    location, covariance = _moments(job, rows)
    shrinkage = ledoit_wolf_shrinkage(job.device, rows, location, covariance)
    shrink(job.device, covariance, shrinkage)
    like = _sklearn.miniature_fit(job.model, rows.shape, rows.dtype)
    _store(job, location, covariance, like)
    # scikit-learn gives the integer 0 where the rows leave nothing to estimate.
    kind = like.covariance_.dtype.type if type(like.shrinkage_) is int else type(like.shrinkage_)
    job.model.shrinkage_ = kind(shrinkage) if shrinkage or rows.shape[1] == 1 else 0


def _moments(job: Job[EmpiricalCovariance], X: Rows) -> tuple[HostArray, DeviceArray]:
    """Return the location, and the covariance around it, in float64."""
    data = centered(job.device, X, center=not job.model.assume_centered)
    with np.errstate(all="ignore"):
        covariance = job.device.xp.ascontiguousarray(data.gram()[0] / len(X))
    return data.means[0], covariance


def _store(
    job: Job[EmpiricalCovariance], location: HostArray, covariance: DeviceArray, like: Any
) -> None:
    """Set the fitted attributes, with the dtypes that those of `like` have."""
    model, device, dtype = job.model, job.device, like.covariance_.dtype
    with np.errstate(over="ignore"):
        rounded = covariance.astype(dtype, copy=False)
    if not columns.all_finite(device, rounded):
        raise RefusedInput
    model.location_ = location.astype(like.location_.dtype)
    model.covariance_ = device.download(rounded)
    model.precision_ = None
    if model.store_precision:
        precision = pinvh(device, covariance, dtype)
        model.precision_ = device.download(precision.astype(dtype, copy=False))


def mahalanobis(job: Job[EmpiricalCovariance], X: UserInput) -> Output:
    """Return each row's squared Mahalanobis distance from the location."""
    return _squared_distances(job, job.validate(X, reset=False), _precision(job))


def score(job: Job[EmpiricalCovariance], X_test: UserInput, y: UserInput = None) -> float:
    """Return the rows' mean log-likelihood under the fitted Gaussian."""
    features, precision = job.validate(X_test, reset=False), _precision(job)
    distances = _squared_distances(job.on_device, features, precision)
    mean_distance = float(columns.mean(job.device, job.read_back(distances.reshape(-1, 1)))[0])
    if len(distances) == 1:
        _sklearn.warn_of_one_row()
    constant = len(precision) * math.log(2 * math.pi) - _log_determinant(job, precision)
    return _sklearn.as_score(-(mean_distance + constant) / 2)


def _precision(job: Job[EmpiricalCovariance]) -> DeviceArray:
    """Return what `get_precision` would, in float64."""
    model = job.model
    name = "precision_" if model.store_precision else "covariance_"
    if getattr(getattr(model, name, None), "shape", None) != (len(model.location_),) * 2:
        raise RefusedInput(EDITED_MODEL)

    def build() -> DeviceArray:
        stored = job.put(getattr(model, name), None)
        wide = stored.astype(np.float64, copy=False)
        return wide if model.store_precision else pinvh(job.device, wide, stored.dtype)

    return job.resident(name, build, (name,))


def _squared_distances(
    job: Job[EmpiricalCovariance], features: Features, precision: DeviceArray
) -> Output:
    xp, location = job.device.xp, job.put_fitted("location", job.model.location_)
    ones = xp.ones(len(precision))

    def compute(X: DeviceArray) -> DeviceArray:
        distances = xp.empty(len(X), np.float64)
        for rows in row_blocks(len(X), 16 * len(ones), beside=X.nbytes):
            deviations = X[rows] - location
            deviations *= deviations @ precision
            distances[rows] = deviations @ ones
        return distances

    return job.map_dense_rows(features, compute)


def _log_determinant(job: Job[EmpiricalCovariance], precision: DeviceArray) -> float:
    if len(precision) <= HOST_MATRIX_LIMIT:
        return float(fast_logdet(job.model.get_precision()))
    sign, logarithm = job.device.linalg.slogdet(precision)
    return float(logarithm) if float(sign) > 0 else -math.inf


def _spec(name: str, fit: Callable[..., None], *parameters: str) -> EstimatorSpec:
    return EstimatorSpec(
        name,
        {"fit": fit, "mahalanobis": mahalanobis, "score": score},
        parameters=Parameters("assume_centered", "store_precision", *parameters),
        delegates=dict.fromkeys(("mahalanobis", "score"), ("get_precision",)),
        verifier=verification.VERIFIER,
    )


SPECS = (
    _spec("EmpiricalCovariance", fit_empirical),
    _spec("LedoitWolf", fit_ledoit_wolf, "block_size"),
)
