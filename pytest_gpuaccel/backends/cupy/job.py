"""One GPU call's way in and out: scikit-learn's validation, then the transfers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, validate_data

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.cupy.numerics.columns import all_finite
from pytest_gpuaccel.backends.cupy.numerics.entries import Entries
from pytest_gpuaccel.backends.cupy.numerics.sparse import Matrix, SparseRows
from pytest_gpuaccel.backends.cupy.refusals import RefusedInput
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray, is_cupy_array

FLOATS = [np.float64, np.float32]
# For `accept_sparse`. scikit-learn converts any other format to the first.
COMPRESSED = ("csr", "csc")
# The host checks this many values before an answer could come from the device.
_HOST_CHECK_LIMIT = 1 << 17
_FEATURE_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


@dataclass(frozen=True)
class Features:
    """A validated `X` that has not been uploaded yet."""

    array: HostArray | DeviceArray
    dtype: np.dtype[Any]
    # Whether whole numbers and booleans stay as they are, where they would become floats.
    keeps_dtype: bool = False

    @property
    def is_sparse(self) -> bool:
        return type(self.array) is not np.ndarray and sparse.issparse(self.array)


@dataclass(frozen=True)
class Job:
    device: Device
    # For a fit, a draft whose attributes reach the user's estimator only on success.
    model: Any
    # What to call, last first, if the attempt fails.
    undo: list[Callable[[], None]]
    stays_on_device: bool

    @property
    def to_host(self) -> Job:
        return replace(self, stays_on_device=False)

    @property
    def on_device(self) -> Job:
        return replace(self, stays_on_device=True)

    def validate(
        self, X: Any, *, reset: bool, dtype: Any = FLOATS, in_place: bool = False, **checks: Any
    ) -> Features:
        """Check all but finiteness, which the device checks far faster in all but small data.

        A `dtype` of None keeps the input's own, on the device too.
        """
        own = vars(self.model)
        # What needs no conversion and has no names to compare: a quarter of a small call's time.
        if _is_plain(X) and not in_place and "feature_names_in_" not in own:
            if reset:
                own["n_features_in_"] = X.shape[1]
            if own.get("n_features_in_") == X.shape[1]:
                return Features(X, X.dtype)
        checked = validate_data(
            self.model,
            host_view(X, keeps_dtype=dtype is None),
            reset=reset,
            dtype=dtype,
            ensure_all_finite=False,
            force_writeable=in_place,
            **checks,
        )
        return _features(X, checked, keeps_dtype=dtype is None)

    def validate_with_target(self, X: Any, y: Any, **checks: Any) -> tuple[Features, HostArray]:
        checked, y = validate_data(self.model, host_view(X), y, ensure_all_finite=False, **checks)
        return _features(X, checked), y

    def validate_unnamed(self, X: Any, dtype: Any = FLOATS, **checks: Any) -> Features:
        """For `inverse_transform`, whose input is not the model's features."""
        view = host_view(X, keeps_dtype=dtype is None)
        checked = check_array(view, dtype=dtype, ensure_all_finite=False, **checks)
        return _features(X, checked, keeps_dtype=dtype is None)

    def load(self, features: Features, dtype: Any = None, *, allow_nan: bool = False) -> Matrix:
        """Upload, as floats that the algorithm may overwrite: C-ordered, or `SparseRows`."""
        if features.is_sparse:
            rows = SparseRows.upload(self.device, features.array)
            return self._checked(
                rows, replace(features, keeps_dtype=False), dtype, allow_nan=allow_nan
            )
        loaded = self.device.upload(_native(features.array))
        return self._checked(loaded, features, dtype, allow_nan=allow_nan)

    def load_entries(self, features: Features, *, allow_nan: bool = False) -> Entries:
        """Upload a sparse matrix as it is stored, for a result with the same structure."""
        entries = Entries.upload(self.device, features.array)
        values = self._checked(entries.values, features, None, allow_nan=allow_nan)
        return replace(entries, values=values)

    def load_as_stored(self, features: Features) -> DeviceArray | Entries:
        """For work on the values alone, which needs no sparse matrix turned into rows."""
        return self.load_entries(features) if features.is_sparse else self.load(features)

    def map_rows(
        self,
        features: Features,
        compute: Callable[[Matrix], DeviceArray],
        dtype: Any = None,
        *,
        allow_nan: bool = False,
    ) -> Any:
        """As `output(compute(load(...)))`, where each row's result needs only that row."""
        if self.stays_on_device or features.is_sparse or is_cupy_array(features.array):
            return self.output(compute(self.load(features, dtype, allow_nan=allow_nan)))
        return self.device.map_rows(
            _native(features.array),
            lambda X: compute(self._checked(X, features, dtype, allow_nan=allow_nan)),
        )

    def _checked(self, X: Matrix, features: Features, dtype: Any, *, allow_nan: bool) -> Matrix:
        wanted = np.dtype(dtype or features.dtype)
        if features.keeps_dtype and not dtype:
            if wanted.kind in "biu":
                return X
            wanted = X.dtype
        X = X.astype(wanted if wanted in FLOATS else np.float64, copy=False)
        if not _is_small_and_finite(features.array, X.dtype):
            self.check_finite(X, allow_nan=allow_nan)
        return X

    def check_finite(self, X: Matrix, *, allow_nan: bool = False) -> None:
        is_assumed = sklearn.get_config()["assume_finite"]
        if not (is_assumed or all_finite(self.device, X, allow_nan=allow_nan)):
            raise RefusedInput

    @contextmanager
    def features_kept(self) -> Iterator[None]:
        """Around a stock fit on a stand-in for `X`, which would forget the features' names."""
        own = vars(self.model)
        kept = {name: own[name] for name in _FEATURE_ATTRIBUTES if name in own}
        own.pop("feature_names_in_", None)
        yield
        own.update(kept)

    def check_n_jobs(self) -> None:
        """Where stock would start joblib, which alone refuses 0."""
        if getattr(self.model, "n_jobs", None) == 0:
            raise RefusedInput

    def generator(self) -> np.random.RandomState:
        """The model's. Others may share it, so a failed attempt puts it back as it was."""
        seed = self.model.random_state
        generator = check_random_state(seed)
        if not isinstance(seed, Integral):
            self.undo.append(partial(generator.set_state, generator.get_state(legacy=False)))
        return generator

    def skip_seeds(self, count: int, least: int = 0) -> None:
        """Leave a shared generator where a stock solver's draws of seeds would."""
        self.generator().randint(least, np.iinfo(np.int32).max, count)

    def weights(self, sample_weight: Any, X: Matrix) -> HostArray | None:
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


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in FLOATS


def _is_small_and_finite(array: HostArray | DeviceArray, dtype: np.dtype[Any]) -> bool:
    """Narrowing can make an infinity, which only the device would see."""
    is_small = isinstance(array, np.ndarray) and array.size <= _HOST_CHECK_LIMIT
    return is_small and array.itemsize <= dtype.itemsize and bool(np.isfinite(array).all())


def _native(array: HostArray | DeviceArray) -> HostArray | DeviceArray:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def host_view(X: Any, *, keeps_dtype: bool = False) -> Any:
    """For a CuPy array, a host array of its shape that takes no memory."""
    if not is_cupy_array(X):
        return X
    dtype = np.float64 if X.dtype.kind in "biu" and not keeps_dtype else X.dtype
    return np.broadcast_to(np.zeros((), dtype), X.shape)


def as_numbers(checked: HostArray) -> HostArray:
    """Validation leaves objects of a frame whose columns all have the same categories."""
    return checked.astype(np.float64) if checked.dtype.kind == "O" else checked


def _features(X: Any, checked: HostArray, *, keeps_dtype: bool = False) -> Features:
    if keeps_dtype and checked.dtype.kind not in "biuf":
        raise RefusedInput
    checked = as_numbers(checked)
    return Features(X if is_cupy_array(X) else checked, checked.dtype, keeps_dtype)
