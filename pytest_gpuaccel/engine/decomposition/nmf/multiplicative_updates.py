"""NMF's `mu` solver (Févotte and Idier, 2011), with scikit-learn's steps and stopping rule.

Each factor is multiplied by a power of the ratio of its gradient's negative and positive parts.
"""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.decomposition.nmf.divergence import EPSILON, Divergence
from pytest_gpuaccel.engine.decomposition.nmf.problem import Factors, Penalty, Settings
from pytest_gpuaccel.engine.primitives.sparse import Matrix

# As in scikit-learn, which for some losses sets entries under the second to zero.
_ITERATIONS_PER_CHECK, _LEAST_ENTRY = 10, float(np.finfo(np.float64).eps)


def solve(device: Device, X: Matrix, factors: Factors, settings: Settings) -> tuple[Factors, int]:
    """Update the factors in place. Return them, and the number of iterations."""
    divergence, beta = Divergence(device, X, settings.beta), settings.beta
    is_fixed = settings.on_H is None
    negative = divergence.negative_part(factors) if is_fixed and beta == 2 else None
    # scikit-learn keeps this one too, and so adds the L1 penalty to it again in each iteration.
    positive = divergence.positive_part(factors) if is_fixed and beta == 1 else None
    first_error = last_error = np.float64(divergence.error(factors) if settings.tol else 0)
    for n_iter in range(1, settings.max_iter + 1):
        with np.errstate(all="ignore"):
            parts = (
                divergence.negative_part(factors) if negative is None else negative,
                divergence.positive_part(factors) if positive is None else positive,
            )
            _update(device, factors.W, *parts, settings.on_W, beta)
            if beta < 1:
                _zero_least_entries(factors.W)
            if settings.on_H is not None:
                _update_components(device, divergence, factors, settings.on_H, beta)
        if n_iter % _ITERATIONS_PER_CHECK:
            continue
        if not settings.tol:
            device.wait()  # where Ctrl-C can act
            continue
        error = np.float64(divergence.error(factors))
        if (last_error - error) / first_error < settings.tol:
            break
        last_error = error
    return factors, n_iter


def _update_components(
    device: Device, divergence: Divergence, factors: Factors, penalty: Penalty, beta: float
) -> None:
    negative = divergence.negative_part(factors, for_H=True)
    positive = divergence.positive_part(factors, for_H=True)
    if beta == 1:
        positive += positive == 0
    _update(device, factors.Ht, negative, positive, penalty, beta)
    if beta <= 1:
        _zero_least_entries(factors.Ht)


def _zero_least_entries(factor: DeviceArray) -> None:
    factor *= factor >= _LEAST_ENTRY


def _update(
    device: Device,
    factor: DeviceArray,
    negative: DeviceArray,
    positive: DeviceArray,
    penalty: Penalty,
    beta: float,
) -> None:
    if penalty.l1:
        positive += penalty.l1
    if penalty.l2:
        positive = positive + penalty.l2 * factor
    ratios = negative / device.xp.where(positive == 0, factor.dtype.type(EPSILON), positive)
    if not 1 <= beta <= 2:  # this power keeps the divergence from rising
        device.xp.power(ratios, 1 / (2 - beta if beta < 1 else beta - 1), out=ratios)
    factor *= ratios
