"""Whether a regularised kernel system is too ill-conditioned for the precision of its model.

Solving it more exactly does not help. The coefficients are stored in that precision, and
scikit-learn predicts in it, so the kernel magnifies their rounding into the predictions.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.cholesky import Solved

# For the condition number in the 1-norm, times the precision's epsilon. SciPy warns from 1 on.
_LIMIT = 0.25
# By how much an inverse's 1-norm is taken to exceed its 2-norm, where it is not estimated.
_NORM_RATIO = 10

# A symmetric matrix's product with a row.
_Operator = Callable[[DeviceArray], DeviceArray]


def max_condition(precision: np.dtype[Any]) -> float:
    """Return the largest condition number that a model of this precision can bear."""
    return _LIMIT / float(np.finfo(precision).eps)


def is_surely_sound(norm: float, least_eigenvalue: float, precision: np.dtype[Any]) -> bool:
    """Tell whether bounds on a matrix's norm and least eigenvalue make an estimate needless."""
    return _NORM_RATIO * norm < max_condition(precision) * least_eigenvalue


def is_sound(
    device: Device,
    make_matrix: Callable[[], DeviceArray],
    solved: Solved,
    alpha: float,
    precision: np.dtype[Any],
) -> bool:
    """Tell whether a kernel matrix, with `alpha` added to its diagonal, suits the precision.

    Solving has overwritten the matrix, so it is made again where bounds do not tell.
    """
    roots = np.sqrt(solved.diagonal, dtype=np.float64)
    least = min(alpha, float(solved.pivots.min()) ** 2)
    if is_surely_sound(float(roots.max() * roots.sum()), least, precision):
        return True
    matrix = make_matrix()
    return is_sound_by_estimate(
        device, lambda x: x @ matrix, solved.again, solved.solution, precision
    )


def is_sound_by_estimate(
    device: Device, times: _Operator, over: _Operator, like: DeviceArray, precision: np.dtype[Any]
) -> bool:
    """As `is_sound`, from products with the matrix and its inverse, of rows `like` these."""
    condition = _norm(device, times, like) * _norm(device, over, like)
    return condition < max_condition(precision)


def least_condition(
    kernel_rows: DeviceArray, own: DeviceArray, c: DeviceArray, alpha: float
) -> float:
    """Return about the least condition number that A = K + alpha I can have, from its solution c.

    That is |A| |c| / |A c|. It needs only some rows of K, and their `own` rows of c.
    """
    targets = kernel_rows @ c + alpha * own
    norm, size, image = (
        float(x) for x in (abs(kernel_rows).sum(1).max(), abs(c).mean(), abs(targets).mean())
    )
    return norm * size / image if image else 0.0


def _norm(device: Device, times: _Operator, like: DeviceArray) -> float:
    """Estimate the 1-norm by one step of Hager's method, from a start in no special direction."""
    xp, size = device.xp, like.shape[1]
    start = device.upload(np.random.default_rng(0).normal(size=(1, size)).astype(like.dtype))
    largest_column = abs(times(xp.sign(times(start)))).argmax()
    unit = (xp.arange(size) == largest_column).astype(like.dtype)
    return float(abs(times(unit[None])).sum())
