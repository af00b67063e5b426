"""Comparing values with a threshold, exactly as NumPy does."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray


def is_above(X: DeviceArray, threshold: float) -> DeviceArray:
    """Compare as NumPy does. float32 goes by its bits, since the GPU takes 1e-40 for zero."""
    if X.dtype != np.float32:
        return X.astype(np.float64, copy=False) > float(threshold)
    with np.errstate(over="ignore"):
        limit = np.float32(threshold)
    if np.result_type(X.dtype, threshold) != np.float32 and float(limit) > threshold:
        limit = np.nextafter(limit, np.float32(-np.inf))
    if limit < 0:
        return X.view(np.uint32) < limit.view(np.uint32)
    return X.view(np.int32) > abs(limit).view(np.int32)
