"""A line search for the linear SVMs' objectives, which tries many step sizes in each launch.

Along a direction d from the weights w, the objective's derivative at the step size t is

    slope + t |d|^2 + (the growth of the loss's derivative)

where `slope` is its value at 0. It only grows with t, so the search brackets its zero, first among
powers of two and then on even grids, and interpolates between the ends.
"""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.svm.hinge_loss import HingeLoss

_FIRST_STEP_SIZES = 2.0 ** np.arange(-28, 4)
# It stops after so many passes with a bracket, or once this fraction of the slope is left.
_MAX_PASSES, _RTOL = 4, 0.01
# Passes of ever shorter steps, as a column of timestamps needs, while all of them overshoot.
_MAX_SHRINKING_PASSES = 8


def find_step_sizes(
    loss: HingeLoss,
    score_changes: DeviceArray,
    slope: HostArray,
    squared_norm: HostArray,
    is_active: HostArray,
) -> HostArray:
    """Return each problem's step size, or 0 where it is inactive or its direction is uphill."""
    is_active = is_active & (slope < 0)
    problems, n_trials = np.arange(len(slope)), len(_FIRST_STEP_SIZES)
    low, at_low, trials = np.zeros(len(slope)), slope, np.tile(_FIRST_STEP_SIZES, (len(slope), 1))
    n_passes = 0
    for _ in range(_MAX_SHRINKING_PASSES + _MAX_PASSES):
        growth = loss.derivative_growth(score_changes, trials)
        slopes = slope[:, None] + trials * squared_norm[:, None] + growth
        n_downhill = np.minimum((slopes < 0).sum(axis=1), n_trials - 1)
        high, at_high = trials[problems, n_downhill], slopes[problems, n_downhill]
        low = np.where(n_downhill, trials[problems, n_downhill - 1], low)
        at_low = np.where(n_downhill, slopes[problems, n_downhill - 1], at_low)
        n_passes += bool(low[is_active].all())
        is_flat = np.minimum(-at_low, at_high) <= -_RTOL * slope
        if n_passes == _MAX_PASSES or is_flat[is_active].all():
            break
        even = low[:, None] + (high - low)[:, None] * (np.arange(1, n_trials + 1) / n_trials)
        shorter = high[:, None] * _FIRST_STEP_SIZES / _FIRST_STEP_SIZES[-1]
        trials = np.where(low[:, None], even, shorter)
    fractions = np.where(at_high > 0, at_low / (at_low - at_high), 1)
    return np.where(is_active, low + fractions * (high - low), 0)
