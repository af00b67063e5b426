"""Data that stays on the device between the calls inside one container's call.

A dense matrix travels through scikit-learn's containers as a `ResidentArray`. A sparse one travels
as SciPy's own class, with its values left behind until someone reads them. Dispatch hands these
only to code that is known to take them. Each can also be made again on the host, so a GPU that is
lost half-way costs no result.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from threading import get_ident
from typing import Any, NamedTuple, SupportsIndex, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device, DeviceFaultError, DeviceMemoryError

# Makes the same matrix on the host with no GPU. It must not keep any device memory alive.
Recompute: TypeAlias = Callable[[], Any]

FLOATS = (np.float64, np.float32)
# What holds device memory now, by the thread that made it and its id. A sparse matrix has no hash.
_holders: WeakValueDictionary[tuple[int, int], Any] = WeakValueDictionary()


class ResidentArray(ABC):
    """A dense matrix of floats, which has as much of NumPy's interface as containers use."""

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
        return self.shape[0] * self.shape[1]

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


class Computed(ResidentArray):
    """The result of a GPU call."""

    def __init__(self, device: Device, values: DeviceArray, recompute: Recompute) -> None:
        super().__init__(values.shape, values.dtype, recompute)
        self._device = device
        self._values: DeviceArray | HostArray = values
        _holders[get_ident(), id(self)] = self

    def for_engine(self, device: Device) -> DeviceArray | HostArray:
        return self._values

    def to_host(self) -> HostArray:
        values: Any = self._values
        if type(values) is np.ndarray:
            return values
        downloaded = _downloaded(self._device, values)
        return downloaded[0] if downloaded else _recomputed(self.recompute, self.shape)

    def spill(self) -> None:
        """Move the values to the host."""
        self._values = self.to_host()


class Uploaded(ResidentArray):
    """The user's own array or frame of numbers, which is uploaded when it is first needed."""

    def __init__(self, given: Any, dtype: np.dtype[Any]) -> None:
        super().__init__(
            given.shape, dtype, lambda: given, None if type(given) is np.ndarray else given
        )
        self.given = given
        self._values: DeviceArray | HostArray | None = None
        _holders[get_ident(), id(self)] = self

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


class _Stored(NamedTuple):
    device: Device
    values: DeviceArray
    indices: DeviceArray
    # None until the call that computes it has ended.
    recompute: Recompute | None


class _ResidentCsr:
    """A CSR matrix whose `data` and `indices` are on the device.

    Reading either brings both to the host, and makes the object one of SciPy's plain class.
    """

    plain: Any
    indptr: HostArray
    shape: tuple[int, int]

    def __new__(cls, *args: object, **kwargs: object) -> Any:
        return cls.plain(*args, **kwargs)  # SciPy makes its results with `self.__class__`

    @property
    def dtype(self) -> np.dtype[Any]:
        return stored_arrays(self)[0].dtype

    def __getattr__(self, name: str) -> Any:
        if name not in ("data", "indices"):
            raise AttributeError(name)
        _ResidentCsr.spill(self)
        return vars(self)[name]

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return operator.getitem, ([self.to_host()], 0)

    def to_host(self) -> Any:
        """Return a plain matrix of the same values."""
        stored = _stored_of(self)
        if stored is None:
            return self
        if arrays := _downloaded(stored.device, stored.values, stored.indices):
            return plain_csr(self.plain, *arrays, self.indptr.copy(), self.shape[1])
        if stored.recompute is None:
            raise DeviceFaultError("a result could not be downloaded")
        return _recomputed(stored.recompute, self.shape)

    def spill(self) -> None:
        """Become a plain matrix."""
        plain, own = _ResidentCsr.to_host(self), vars(self)
        own.update(data=plain.data, indices=plain.indices, indptr=plain.indptr)
        own.pop("_resident", None)
        self.__class__ = type(plain) if plain is self else self.plain


@cache
def _resident_class(plain: type) -> type:
    return type(f"resident_{plain.__name__}", (_ResidentCsr, plain), {"plain": plain})


def plain_csr(kind: type, *parts: Any) -> Any:
    """Build SciPy's matrix from `data`, `indices`, `indptr` and a width, all kept as they are."""
    data, indices, indptr, width = parts
    matrix = kind((len(indptr) - 1, width), dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def resident_csr(
    device: Device,
    kind: type,
    arrays: tuple[DeviceArray, DeviceArray, HostArray],
    width: int,
    recompute: Recompute | None = None,
) -> Any:
    """As `plain_csr`, with `data` and `indices` left on the device."""
    values, indices, indptr = arrays
    matrix = kind((len(indptr) - 1, width), dtype=values.dtype)
    del matrix.data, matrix.indices
    matrix.indptr, matrix._resident = indptr, _Stored(device, values, indices, recompute)
    matrix.__class__ = _resident_class(getattr(kind, "plain", kind))
    _holders[get_ident(), id(matrix)] = matrix
    return matrix


def stored_arrays(matrix: Any) -> tuple[DeviceArray | HostArray, DeviceArray | HostArray]:
    """Return a sparse matrix's `data` and `indices`, from whichever side they are on."""
    stored = _stored_of(matrix)
    return (stored.values, stored.indices) if stored else (matrix.data, matrix.indices)


def is_resident(value: object) -> bool:
    """Tell whether it is a matrix that only the engine and the known containers may see."""
    return type(value) is not np.ndarray and isinstance(value, ResidentArray | _ResidentCsr)


def to_host(value: Any) -> Any:
    """Return a plain matrix for a resident one, and any other value as it is."""
    return value.to_host() if is_resident(value) else value


def recompute_of(value: Any) -> Recompute:
    """Return what makes the value again, without keeping it on the device."""
    if isinstance(value, ResidentArray):
        return value.recompute
    stored = _stored_of(value) if isinstance(value, _ResidentCsr) else None
    return stored.recompute if stored and stored.recompute else lambda: value


def kept(device: Device, result: Any, recompute: Recompute) -> Any:
    """Return a result in the form in which it can stay on the device, or else on the host."""
    if isinstance(result, _ResidentCsr):
        if stored := _stored_of(result):
            vars(result)["_resident"] = stored._replace(recompute=recompute)
        return result
    if not isinstance(result, device.xp.ndarray):  # type: ignore[arg-type]
        return result
    if result.ndim == 2 and result.size and result.dtype in FLOATS:
        return Computed(device, result, recompute)
    return device.download(result)


def spill(value: object) -> None:
    """Free the device memory that a value holds. It goes on working, through the host."""
    if isinstance(value, _ResidentCsr):
        _ResidentCsr.spill(value)
    elif isinstance(value, Computed | Uploaded):
        value.spill()


def spill_all(thread: int | None = None) -> None:
    """Free all the memory that is held between calls, or all that one thread has made."""
    for reference in _holders.valuerefs():
        if thread in (None, reference.key[0]):
            spill(reference())


def is_plain_csr(value: Any) -> bool:
    """Tell whether it is exactly one of SciPy's two classes for CSR, with two dimensions."""
    return type(value) in (sparse.csr_matrix, sparse.csr_array) and value.ndim == 2


def _stored_of(matrix: object) -> _Stored | None:
    return vars(matrix).get("_resident")


def _downloaded(device: Device, *arrays: DeviceArray) -> list[HostArray] | None:
    try:
        with device.session():
            return [device.download(array) for array in arrays]
    except (DeviceFaultError, DeviceMemoryError):
        return None


def _recomputed(recompute: Recompute, shape: tuple[int, ...]) -> Any:
    again = recompute()
    if again.shape != shape:
        raise DeviceFaultError("the GPU lost a result, and its input has changed since")
    return again
