"""Pseudo-inverses with SciPy's cut-offs. A plain inverse serves where nothing would be cut."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import linalg

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.centered import HOST_MATRIX_LIMIT

# Under this bound on its condition number, a Gram matrix's inverse keeps eight digits.
_GRAM_CONDITION = 1e8
# An inverse near the cut-off is itself inexact, so its bound must stay this far from it.
_MARGIN = 0.5


def pinvh(device: Device, symmetric: DeviceArray, dtype: np.dtype[Any]) -> DeviceArray:
    """Return that of a symmetric float64 matrix, with the cut-off for a matrix of `dtype`."""
    cutoff = len(symmetric) * float(np.finfo(dtype).eps)
    if len(symmetric) <= HOST_MATRIX_LIMIT:
        on_host = device.download(symmetric)
        return device.upload(linalg.pinvh(on_host, rtol=cutoff, check_finite=False))
    inverse, condition = _inverse(device, symmetric)
    if condition * cutoff < _MARGIN:
        return inverse
    values, vectors = device.linalg.eigh(symmetric)
    return (vectors * _reciprocals(device, values, cutoff)) @ vectors.T


def pinv(device: Device, matrix: DeviceArray) -> DeviceArray:
    """Return that of any matrix, in float64, with the cut-off for its own dtype."""
    if matrix.shape[0] > matrix.shape[1]:
        return pinv(device, matrix.T).T
    cutoff = matrix.shape[1] * float(np.finfo(matrix.dtype).eps)
    matrix = matrix.astype(np.float64, copy=False)
    inverse, condition = _inverse(device, matrix @ matrix.T)
    if condition < min(_GRAM_CONDITION, _MARGIN / cutoff**2):
        return matrix.T @ inverse
    left, values, right = device.linalg.svd(matrix, full_matrices=False)
    return (right.T * _reciprocals(device, values, cutoff)) @ left.T


def _inverse(device: Device, symmetric: DeviceArray) -> tuple[DeviceArray, float]:
    """Return the inverse, and an upper bound on the condition number, which can be NaN."""
    with np.errstate(all="ignore"):
        try:
            inverse = device.linalg.inv(symmetric)
        except np.linalg.LinAlgError:
            return symmetric, math.inf
        norms = [abs(each).sum(axis=0).max() for each in (symmetric, inverse)]
        return (inverse + inverse.T) / 2, float(norms[0] * norms[1])


def _reciprocals(device: Device, values: DeviceArray, cutoff: float) -> DeviceArray:
    """Give zero for the values that are under that share of the largest."""
    sizes = abs(values)
    return 1 / device.xp.where(sizes > cutoff * sizes.max(), values, np.inf)
