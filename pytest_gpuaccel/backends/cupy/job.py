"""One GPU call's way in and out: scikit-learn's validation, then the transfers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from sklearn.utils.validation import check_array, validate_data

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.cupy.numerics.columns import all_finite
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray, is_cupy_array

FLOATS = [np.float64, np.float32]


class RefusedInput(Exception):
    """Hands the call to stock scikit-learn, which words the error."""


@dataclass(frozen=True)
class Features:
    """A validated `X` that has not been uploaded yet."""

    array: HostArray | DeviceArray
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Job:
    device: Device
    # For a fit, a draft whose attributes reach the user's estimator only on success.
    model: Any
    stays_on_device: bool

    def validate(self, X: Any, *, reset: bool, dtype: Any = FLOATS, **checks: Any) -> Features:
        """Check all but finiteness, which the device checks far faster."""
        checked = validate_data(
            self.model, _host_view(X), reset=reset, dtype=dtype, ensure_all_finite=False, **checks
        )
        return _features(X, checked)

    def validate_with_target(self, X: Any, y: Any, **checks: Any) -> tuple[Features, HostArray]:
        checked, y = validate_data(self.model, _host_view(X), y, ensure_all_finite=False, **checks)
        return _features(X, checked), y

    def validate_unnamed(self, X: Any, **checks: Any) -> Features:
        """For `inverse_transform`, whose input is not the model's features."""
        checked = check_array(_host_view(X), dtype=FLOATS, ensure_all_finite=False, **checks)
        return _features(X, checked)

    def load(
        self, features: Features, dtype: Any = None, *, allow_nan: bool = False
    ) -> DeviceArray:
        """Upload, as a C-ordered array of floats that the algorithm may overwrite."""
        array = features.array
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        wanted = np.dtype(dtype or features.dtype)
        loaded = self.device.upload(array).astype(
            wanted if wanted in FLOATS else np.float64, copy=False
        )
        trusted = sklearn.get_config()["assume_finite"]
        if not (trusted or all_finite(self.device, loaded, allow_nan=allow_nan)):
            raise RefusedInput
        return loaded

    def weights(self, sample_weight: Any, X: DeviceArray) -> HostArray | None:
        if sample_weight is None:
            return None
        return sklearn_private.check_sample_weight(sample_weight, len(X), X.dtype)

    def put(self, values: Any, dtype: Any = np.float64) -> DeviceArray:
        """Upload fitted attributes or weights afresh, so that edits to them always show."""
        return None if values is None else self.device.upload(np.asarray(values, dtype=dtype))

    def output(self, array: DeviceArray) -> Any:
        if self.stays_on_device:
            return array
        return self.device.download(array)


def _host_view(X: Any) -> Any:
    """For a CuPy array, a host array of its shape that takes no memory."""
    if not is_cupy_array(X):
        return X
    dtype = np.float64 if X.dtype.kind in "biu" else X.dtype
    return np.broadcast_to(np.zeros((), dtype), X.shape)


def _features(X: Any, checked: HostArray) -> Features:
    return Features(X if is_cupy_array(X) else checked, checked.dtype)
