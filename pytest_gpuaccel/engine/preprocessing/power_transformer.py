"""PowerTransformer. It ignores NaN when it fits, and keeps NaN when it transforms."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special, stats

from pytest_gpuaccel.compat.sklearn_private import plain_copy
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.preprocessing import (
    _sklearn,
    power_likelihood,
    power_verification,
    rescaling,
    standard_scaler,
)
from pytest_gpuaccel.engine.preprocessing.power_likelihood import EXTREME
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.preprocessing import PowerTransformer, StandardScaler


_POWER_TRANSFORM = Kernel.for_module(__file__, "power_transform")
# A transformed column is flat if it spans fewer units in its last place.
_MIN_SPAN = 256
_FLATTENED = Reason(
    "unsupported-input",
    "rounding would leave a column's power transform all but constant",
    "centre the columns first, or use float64",
    "flat-power",
)


def fit(job: Job[PowerTransformer], X: UserInput, y: UserInput = None) -> None:
    _fit(job, job.validate(X, reset=True))


def fit_transform(job: Job[PowerTransformer], X: UserInput, y: UserInput = None) -> Output:
    features = job.validate(X, reset=True, in_place=job.writes_over(X))
    values = _fit(job, features)
    if job.model.standardize:
        standard_scaler.scale_values(_for_scaler(job), values)
    return rescaling.output_values(job, features, values, job.model.copy)


def transform(job: Job[PowerTransformer], X: UserInput) -> Output:
    features, faults = job.validate(X, reset=False, in_place=job.writes_over(X)), _no_faults(job)

    def forward(X: DeviceArray) -> DeviceArray:
        _apply(job, X, faults, inverse=False)
        if job.model.standardize:
            standard_scaler.scale_values(_for_scaler(job), X)
        return X

    result = job.map_dense_rows(features, forward, allow_nan=True)
    _refuse_faults(job, faults)
    return result if job.model.copy else rescaling.written_over(features.array, result)


def inverse_transform(job: Job[PowerTransformer], X: UserInput) -> Output:
    model, faults = job.model, _no_faults(job)
    if _sklearn.INVERSES_CHECK_NAMES:
        features = job.validate(X, reset=False, in_place=job.writes_over(X))
    else:
        features = job.validate_unnamed(X, force_writeable=job.writes_over(X))

    def backward(X: DeviceArray) -> DeviceArray:
        if model.standardize:
            standard_scaler.unscale_values(_for_scaler(job), X)
        _apply(job, X, faults, inverse=True)
        return X

    result = job.map_dense_rows(features, backward, allow_nan=True)
    if not np.isnan(row := job.device.download(faults)).all():  # for scikit-learn's warnings
        bare = plain_copy(model).set_params(standardize=False)
        bare.inverse_transform(np.nan_to_num(row)[None].astype(result.dtype))
    return result if model.copy else rescaling.written_over(features.array, result)


def _for_scaler(job: Job[Any]) -> Job[StandardScaler]:
    return replace(job, model=_sklearn.power_scaler(job.model))


def _fit(job: Job[PowerTransformer], features: Features) -> DeviceArray:
    """Return the transformed rows, which are not standardised yet."""
    model, X = job.model, job.load_dense(features, allow_nan=True)
    mean, found = columns.central_moments(job.device, X)
    box_cox = model.method == "box-cox"
    if box_cox and found.low.min() <= 0:
        raise RefusedInput
    # scikit-learn's variance is NaN in a column that has any, so it finds no such one constant.
    is_constant = _sklearn.is_constant(found.squares / len(X), mean, len(X))
    is_fixed = (is_constant & (found.weight == len(X))) | ((found.low == 0) & (found.high == 0))
    if box_cox:
        is_fixed[:] = False
    if (~is_fixed & (found.low >= found.high)).any():
        raise RefusedInput(EXTREME)
    lambdas = power_likelihood.best_exponents(job.device, X, found, is_fixed, box_cox=box_cox)
    if box_cox and _nears_overflow(np.stack([found.low, found.high]), lambdas, X):
        raise RefusedInput(EXTREME)
    model.lambdas_ = lambdas.astype(X.dtype)
    faults = _no_faults(job)
    _apply(job, X, faults, inverse=False)
    _refuse_faults(job, faults)
    if not box_cox and _search_sees_rounding() and (_is_flat(job, X) & ~is_fixed).any():
        raise RefusedInput(_FLATTENED)
    if model.standardize:
        _sklearn.new_power_scaler(model)
        standard_scaler.learn(_for_scaler(job), X, None)
    return X


def _nears_overflow(extremes: HostArray, lambdas: HostArray, X: DeviceArray) -> bool:
    """Tell whether SciPy would warn, and take another exponent than the best."""
    return bool(abs(special.boxcox(extremes, lambdas)).max() > float(np.finfo(X.dtype).max) / 1e4)


@cache
def _search_sees_rounding() -> bool:
    """Tell whether scikit-learn's Yeo-Johnson search stops short of exponents that flatten."""
    if not _sklearn.YEO_JOHNSON_IS_BOUNDED:
        return True
    with np.errstate(all="ignore"):  # a newer SciPy works in logarithms, which keep the digits
        return not np.isfinite(stats.yeojohnson_llf(-30.0, np.array([1000.0, 1001.0, 1003.0])))


def _is_flat(job: Job[PowerTransformer], X: DeviceArray) -> HostArray:
    found = columns.moments(job.device, X)
    last_place = np.finfo(X.dtype).eps * np.maximum(found.high, -found.low)
    return found.high - found.low < _MIN_SPAN * last_place


def _no_faults(job: Job[PowerTransformer]) -> DeviceArray:
    return job.device.xp.full(len(job.model.lambdas_), np.nan)


def _refuse_faults(job: Job[PowerTransformer], faults: DeviceArray) -> None:
    if not np.isnan(job.device.download(faults)).all():
        raise RefusedInput(EXTREME)


def _apply(
    job: Job[PowerTransformer], X: DeviceArray, faults: DeviceArray, *, inverse: bool
) -> None:
    """Transform in place. `faults` gets a value of each column that has no finite result."""
    lambdas = job.put_fitted("lambdas", job.model.lambdas_)
    if lambdas.shape != X.shape[1:]:
        raise RefusedInput(EDITED_MODEL)
    modes = int(job.model.method == "box-cox"), int(inverse)
    arguments = X, X.size, X.shape[1], lambdas, *modes, faults
    job.device.launch(_POWER_TRANSFORM, X.dtype, X.size, *arguments)


SPECS = (
    EstimatorSpec(
        "PowerTransformer",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "transform": transform,
        },
        parameters=Parameters("copy", "standardize", method=("box-cox", "yeo-johnson")),
        verifier=power_verification.VERIFIER,
    ),
)
