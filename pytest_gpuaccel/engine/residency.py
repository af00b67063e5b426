"""Data that stays on the device between the calls inside one container's call.

A dense matrix travels through scikit-learn's containers as a `ResidentArray`, and a sparse one as
in `resident_csr.py`. Dispatch hands these only to code that is known to take them. Each can also be
made again on the host, so a GPU that is lost half-way costs no result.
"""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device, DeviceFaultError, DeviceMemoryError
from pytest_gpuaccel.engine import resident_csr

# Makes the same matrix on the host with no GPU. It must not keep any device memory alive.
Recompute: TypeAlias = Callable[[], Any]

FLOATS = (np.float64, np.float32)
# What holds device memory now, by id, since a sparse matrix has no hash.
_holders: WeakValueDictionary[int, Any] = WeakValueDictionary()


class HoldsMemory(ABC):
    """Something on the device that `spill_all` frees."""

    def __init__(self) -> None:
        _holders[id(self)] = self

    @abstractmethod
    def spill(self) -> None:
        """Free the device's memory, and go on through the host."""


class ResidentArray(ABC):
    """A dense matrix, which has as much of NumPy's interface as containers use."""

    ndim = 2
    # scikit-learn asks whether an array has this, and reads it only under `array_api_dispatch`.
    device = None

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], recompute: Recompute, frame: Any = None
    ) -> None:
        self.shape, self.dtype, self.recompute = shape, dtype, recompute
        # The pandas frame whose columns it has, if on the host it is a frame too.
        self.frame = frame

    @abstractmethod
    def for_engine(self, device: Device) -> DeviceArray | HostArray:
        """Return the values, which must not be changed. They are on the host after a `spill`."""

    def to_host(self) -> HostArray:
        """Return the values on the host."""
        return self.recompute()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> Any:
        """Take the rest of an array's interface from the host, should a release need it."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.to_host(), name)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        return np.array(self.to_host(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self.to_host()], 0)

    def __getitem__(self, key: Any) -> Any:
        """Select columns on the device, as a `ColumnTransformer` does, and all else on the host."""
        if type(key) is tuple and len(key) == 2 and type(key[0]) is slice and key[0] == slice(None):
            columns = np.arange(self.shape[1])[key[1]]
            if columns.ndim == 1 and columns.size:
                return _Columns(self, columns)
        return self.to_host()[key]


class Computed(ResidentArray, HoldsMemory):
    """The result of a GPU call."""

    def __init__(self, device: Device, values: DeviceArray, recompute: Recompute) -> None:
        super().__init__(values.shape, values.dtype, recompute)
        self._device = device
        self._values: DeviceArray | HostArray = values

    def for_engine(self, device: Device) -> DeviceArray | HostArray:
        return self._values

    def to_host(self) -> HostArray:
        values: Any = self._values
        if type(values) is np.ndarray:
            return values
        try:
            with self._device.session():
                return self._device.download(values)
        except (DeviceFaultError, DeviceMemoryError):
            return self.recompute()

    def spill(self) -> None:
        """Move the values to the host."""
        self._values = self.to_host()


class Uploaded(ResidentArray, HoldsMemory):
    """The user's own array or frame of numbers, which is uploaded when it is first needed."""

    def __init__(self, given: Any, dtype: np.dtype[Any]) -> None:
        super().__init__(
            given.shape, dtype, lambda: given, None if type(given) is np.ndarray else given
        )
        self.given = given
        self._values: DeviceArray | HostArray | None = None
        HoldsMemory.__init__(self)

    def for_engine(self, device: Device) -> DeviceArray | HostArray:
        values = self._values
        if values is None:
            array = self.given if self.frame is None else self.given.to_numpy(self.dtype)
            values = self._values = device.upload(array)
        return values

    def spill(self) -> None:
        """Free the device's copy, and make no other."""
        self._values = self.given


class _Columns(ResidentArray):
    def __init__(self, whole: ResidentArray, columns: HostArray) -> None:
        recompute = whole.recompute
        super().__init__((len(whole), len(columns)), whole.dtype, lambda: recompute()[:, columns])
        self._whole, self._columns = whole, columns

    def for_engine(self, device: Device) -> DeviceArray | HostArray:
        values = self._whole.for_engine(device)
        if type(values) is np.ndarray:
            return values[:, self._columns]
        return device.xp.take(values, device.upload(self._columns), axis=1)

    def to_host(self) -> HostArray:
        return self._whole.to_host()[:, self._columns]


class Residents:
    """What the calls inside one container have left on the device.

    If that raises, the frames of the traceback would keep it there for as long as they are held.
    """

    def __init__(self) -> None:
        self._alive: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._has_failed = False

    def add(self, value: object) -> None:
        """Take note of a value. A thread's task can add one after the container has raised."""
        self._alive[id(value)] = value
        if self._has_failed:
            spill(value)

    def fail(self) -> None:
        """Move them all to the host."""
        self._has_failed = True
        for reference in self._alive.valuerefs():
            spill(reference())


def is_resident(value: object) -> bool:
    """Tell whether it is a matrix that only the engine and the known containers may see."""
    if type(value) is np.ndarray:
        return False
    return isinstance(value, ResidentArray) or resident_csr.is_resident(value)


def to_host(value: Any) -> Any:
    """Return a plain matrix for a resident one, and any other value as it is."""
    if isinstance(value, ResidentArray):
        return value.to_host()
    return resident_csr.to_host(value) if resident_csr.is_resident(value) else value


def for_engine(device: Device, value: Any) -> Any:
    """Return the value as one GPU call takes it, which a `spill` of the value does not change."""
    if isinstance(value, ResidentArray):
        return value.for_engine(device)
    return resident_csr.with_recompute(value, None) if resident_csr.is_resident(value) else value


def recompute_of(value: Any) -> Recompute:
    """Return what makes the value again, without keeping it on the device."""
    if isinstance(value, ResidentArray):
        return value.recompute
    recompute = resident_csr.recompute_of(value) if resident_csr.is_resident(value) else None
    return recompute or (lambda: value)


def keep_or_download(device: Device, result: Any, recompute: Recompute) -> Any:
    """Return a result in a form that can stay on the device, or download one that has none."""
    if isinstance(result, ResidentArray):
        result.recompute = partial(_recomputed, recompute, result.shape)
        return result
    is_dense = is_cupy_array(result)
    if not (is_dense or resident_csr.is_resident(result)):
        return result
    if is_dense and not (result.ndim == 2 and result.size and result.dtype in FLOATS):
        return device.download(result)
    checked = partial(_recomputed, recompute, result.shape)
    kept = (
        Computed(device, result, checked)
        if is_dense
        else resident_csr.with_recompute(result, checked)
    )
    _holders[id(kept)] = kept
    return kept


def spill(value: object) -> None:
    """Free the device memory that a value holds. It goes on working, through the host."""
    if resident_csr.is_resident(value):
        resident_csr.spill(value)
    elif isinstance(value, HoldsMemory):
        value.spill()


def spill_all() -> None:
    """Free all the memory that is held between calls."""
    for reference in _holders.valuerefs():
        spill(reference())


def _recomputed(recompute: Recompute, shape: tuple[int, ...]) -> Any:
    again = recompute()
    if again.shape != shape:
        raise DeviceFaultError("the GPU lost a result, and its input has changed since")
    return again
