"""The maximum likelihood exponent of each column, for Box-Cox or Yeo-Johnson.

The log-likelihood is concave in the exponent (Kouider and Chen, 1995; Marchand et al., 2022), so a
golden-section search finds the maximum that SciPy's Brent search does. One Newton step then gives
the digits that comparing likelihoods cannot. All columns step together, in one pass for each step.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.preprocessing import _sklearn
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.columns import Moments
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.results.records import Reason

_POWER_MOMENTS = Kernel.for_module(__file__, "power_moments")
_GOLDEN = (5**0.5 - 1) / 2
# About the cube root of float64's epsilon, which makes central differences most exact.
_STEP = 2e-5
# The square of the exponential of this, summed over any column, fits in float64.
_MAX_LOGARITHM = 330.0

EXTREME = Reason(
    "unsupported-input",
    "a column is constant, or its power transform would overflow",
    "drop constant columns, and scale the others to a range of about 1 to 10",
    "extreme-power",
)


def best_exponents(
    device: Device, X: DeviceArray, found: Moments, is_fixed: HostArray, *, box_cox: bool
) -> HostArray:
    """Return each column's, or 1 where it is fixed. `found` has their counts and extremes."""
    n_rows, n_columns = X.shape
    n_partials = columns.partials_for(n_rows, n_columns)
    partials = device.xp.empty((n_partials, 2, n_columns))

    def mean_and_variance(*settings: HostArray) -> tuple[HostArray, HostArray]:
        arguments = X, n_rows, n_columns, int(box_cox), device.upload(np.stack(settings))
        threads = n_partials * n_columns
        device.launch(_POWER_MOMENTS, X.dtype, threads, *arguments, n_partials, partials)
        mean, square = columns.reduce_partials(device, partials) / found.weight
        return mean, square - mean**2

    mean_log, _ = mean_and_variance(*np.zeros((3, n_columns)))
    # With one sign, moving the logarithms only scales the transform. Around their mean, that scale
    # cancels the Jacobian's term, and the variance keeps its digits.
    is_negative = found.high <= 0
    has_one_sign = is_negative | (found.low >= 0)
    origin, slope = np.where(has_one_sign, mean_log, 0), np.where(has_one_sign, 0, mean_log)

    def loss(exponents: HostArray) -> HostArray:
        """The negative log-likelihood of a row, but for a constant."""
        _, variance = mean_and_variance(exponents - 2 * is_negative, exponents - 2, origin)
        value = np.log(variance) / 2 - slope * exponents
        return np.where(np.isfinite(value), value, np.inf)

    with np.errstate(all="ignore"):
        low, high = _box_cox_bounds(found, origin) if box_cox else _yeo_johnson_bounds(found, X)
        low, high = np.where(is_fixed, 1.0, [low, high])
        if not (np.isfinite(high - low) & (low <= high)).all():
            raise RefusedInput(EXTREME)
        # An exponent's own scale is the inverse of the range of the logarithms.
        ends = np.stack([found.low, found.high])
        least_log, most_log = np.log(ends) if box_cox else np.sign(ends) * np.log1p(abs(ends))
        step = _STEP * np.fmin(4 / (most_log - least_log), high - low)
        best, least = _golden_section(loss, low, high, step)
        before, after = loss(best - step), loss(best + step)
        move = (before - after) / (2 * np.maximum(before + after - 2 * least, 0))
        best = (best + step * np.nan_to_num(move).clip(-1, 1)).clip(low, high)
    is_free = box_cox or not _sklearn.YEO_JOHNSON_IS_BOUNDED
    is_at_bound = np.minimum(best - low, high - best) < 1e-4 * (high - low)
    if (~is_fixed & (np.isinf(least) | (is_free & is_at_bound))).any():
        raise RefusedInput(EXTREME)
    return best


def _box_cox_bounds(found: Moments, origin: HostArray) -> tuple[HostArray, HostArray]:
    """SciPy has none, so these only keep the sums finite."""
    low, high = _MAX_LOGARITHM / (np.log([found.low, found.high]) - origin)
    return low, high


def _yeo_johnson_bounds(found: Moments, X: DeviceArray) -> tuple[HostArray, HostArray]:
    """Return SciPy's, within which 20 times the largest value neither overflows nor vanishes."""
    limits = np.finfo(X.dtype if _sklearn.YEO_JOHNSON_IS_BOUNDED else np.float64)
    tiny, eps, most = np.log(np.array([limits.tiny, limits.eps, limits.max], np.float64))
    largest = np.log1p(20 * np.maximum(-found.low, found.high))
    low, high = (tiny - eps) / 2 / largest, (most + eps) / 2 / largest
    # Negative values have the exponent 2 - lambda.
    lows = np.where([found.high >= 0, found.low < 0], [low, 2 - high], -np.inf)
    highs = np.where([found.high >= 0, found.low < 0], [high, 2 - low], np.inf)
    return lows.max(axis=0), highs.min(axis=0)


def _golden_section(
    loss: Callable[[HostArray], HostArray], near: HostArray, far: HostArray, width: HostArray
) -> tuple[HostArray, HostArray]:
    """Return where each of some unimodal functions is least, to within `width`, and that value."""
    best = far + _GOLDEN * (near - far)
    least = loss(best)
    # The best point so far is always the nearer one to `near`, which can be either end.
    while (abs(far - near) > np.maximum(width, 8 * np.spacing(abs(best)))).any():
        probe = best + (1 - _GOLDEN) * (far - best)
        value = loss(probe)
        is_better = value < least
        near, far = np.where(is_better, [best, far], [probe, near])
        best, least = np.where(is_better, [probe, value], [best, least])
    return best, least
