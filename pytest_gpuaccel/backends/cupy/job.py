"""One GPU call's way in and out: scikit-learn's validation, then the transfers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sklearn
from sklearn.utils.validation import check_array, validate_data

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.cupy.numerics.columns import all_finite
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray, is_cupy_array

FLOATS = [np.float64, np.float32]
_FEATURE_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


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

    @property
    def to_host(self) -> Job:
        return replace(self, stays_on_device=False)

    @property
    def on_device(self) -> Job:
        return replace(self, stays_on_device=True)

    def validate(self, X: Any, *, reset: bool, dtype: Any = FLOATS, **checks: Any) -> Features:
        """Check all but finiteness, which the device checks far faster."""
        checked = validate_data(
            self.model, _host_view(X), reset=reset, dtype=dtype, ensure_all_finite=False, **checks
        )
        return _features(X, checked)

    def validate_with_target(self, X: Any, y: Any, **checks: Any) -> tuple[Features, HostArray]:
        checked, y = validate_data(self.model, _host_view(X), y, ensure_all_finite=False, **checks)
        return _features(X, checked), y

    def validate_unnamed(self, X: Any, dtype: Any = FLOATS, **checks: Any) -> Features:
        """For `inverse_transform`, whose input is not the model's features."""
        checked = check_array(_host_view(X), dtype=dtype, ensure_all_finite=False, **checks)
        return _features(X, checked)

    def load(
        self, features: Features, dtype: Any = None, *, allow_nan: bool = False
    ) -> DeviceArray:
        """Upload, as a C-ordered array of floats that the algorithm may overwrite."""
        loaded = self.device.upload(_native(features.array))
        return self._checked(loaded, dtype or features.dtype, allow_nan=allow_nan)

    def map_rows(
        self,
        features: Features,
        compute: Callable[[DeviceArray], DeviceArray],
        dtype: Any = None,
        *,
        allow_nan: bool = False,
    ) -> Any:
        """As `output(compute(load(...)))`, where each row's result needs only that row."""
        if self.stays_on_device or is_cupy_array(features.array):
            return self.output(compute(self.load(features, dtype, allow_nan=allow_nan)))
        return self.device.map_rows(
            _native(features.array),
            lambda X: compute(self._checked(X, dtype or features.dtype, allow_nan=allow_nan)),
        )

    def _checked(self, X: DeviceArray, dtype: Any, *, allow_nan: bool) -> DeviceArray:
        X = X.astype(dtype if np.dtype(dtype) in FLOATS else np.float64, copy=False)
        trusted = sklearn.get_config()["assume_finite"]
        if not (trusted or all_finite(self.device, X, allow_nan=allow_nan)):
            raise RefusedInput
        return X

    @contextmanager
    def features_kept(self) -> Iterator[None]:
        """Around a stock fit on a stand-in for `X`, which would forget the features' names."""
        own = vars(self.model)
        kept = {name: own.pop(name) for name in _FEATURE_ATTRIBUTES if name in own}
        yield
        own.update(kept)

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


def _native(array: HostArray | DeviceArray) -> HostArray | DeviceArray:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _host_view(X: Any) -> Any:
    """For a CuPy array, a host array of its shape that takes no memory."""
    if not is_cupy_array(X):
        return X
    dtype = np.float64 if X.dtype.kind in "biu" else X.dtype
    return np.broadcast_to(np.zeros((), dtype), X.shape)


def _features(X: Any, checked: HostArray) -> Features:
    return Features(X if is_cupy_array(X) else checked, checked.dtype)
