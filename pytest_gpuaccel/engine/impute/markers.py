"""The number that marks a missing value."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray

if TYPE_CHECKING:
    from sklearn.impute import KNNImputer, SimpleImputer


def of(model: KNNImputer | SimpleImputer) -> float | None:
    """Return the number that stands for a missing value, or None where NaN does."""
    marker = model.missing_values
    return np.asarray(marker).item() if isinstance(marker, Real) and marker == marker else None


def mask(values: DeviceArray, marker: float | None) -> DeviceArray:
    """Tell which values are missing."""
    if marker is None or (values.dtype.kind != "f" and not can_hold(values.dtype, marker)):
        return values != values
    return values == values.dtype.type(marker)


def can_hold(dtype: np.dtype[Any], marker: float | None) -> bool:
    """Tell whether an array of this dtype can have missing values."""
    if dtype.kind == "f":
        return True
    if marker is None or dtype.kind == "b":
        return False
    return bool(np.iinfo(dtype).min <= marker <= np.iinfo(dtype).max and marker == int(marker))
