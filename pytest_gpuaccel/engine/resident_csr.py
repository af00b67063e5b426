"""A SciPy CSR matrix whose `data` and `indices` are still on the device.

It is a subclass of SciPy's own, so any code can take it. Reading either array brings both to the
host, and turns the object into one of the plain class.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device, DeviceFaultError, DeviceMemoryError

_STORED = "_on_device"


class _Stored(NamedTuple):
    device: Device
    values: DeviceArray
    indices: DeviceArray
    # In int64. The host has it too, since SciPy reads it for `nnz`.
    indptr: DeviceArray
    # Makes an equal matrix on the host, whose entries can be in another order.
    recompute: Callable[[], Any] | None


def on_host(kind: type, data: HostArray, indices: HostArray, indptr: HostArray, width: int) -> Any:
    """Build SciPy's matrix of that class, with its arrays kept as they are."""
    matrix = kind((len(indptr) - 1, width), dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def on_device(
    device: Device,
    kind: type,
    data: DeviceArray,
    indices: DeviceArray,
    indptr: DeviceArray,
    width: int,
) -> Any:
    """As `on_host`, with the arrays left on the device. `indptr` is in int64."""
    plain = kind((len(indptr) - 1, width), dtype=data.dtype)
    del plain.data, plain.indices
    plain.indptr = device.download(indptr.astype(indices.dtype, copy=False))
    return _resident_like(plain, _Stored(device, data, indices, indptr, None))


def with_recompute(matrix: Any, recompute: Callable[[], Any] | None) -> Any:
    """Return another matrix on the same device arrays, which turns to `recompute` if they are lost.

    A GPU call takes one with None. It reads the two arrays at different times, and must fail
    sooner than have their order change in between.
    """
    stored = _stored(matrix)
    return _resident_like(matrix, stored._replace(recompute=recompute)) if stored else matrix


def recompute_of(matrix: Any) -> Callable[[], Any] | None:
    """Return what makes the matrix again, if it is on the device and has that."""
    stored = _stored(matrix)
    return stored.recompute if stored else None


def stored_arrays(matrix: Any) -> tuple[DeviceArray | HostArray, DeviceArray | HostArray]:
    """Return any compressed matrix's `data` and `indices`, from whichever side they are on."""
    stored = _stored(matrix)
    return (stored.values, stored.indices) if stored else (matrix.data, matrix.indices)


def stored_indptr(matrix: Any) -> DeviceArray | None:
    """Return its `indptr` if that is on the device."""
    stored = _stored(matrix)
    return stored.indptr if stored else None


def is_resident(value: object) -> bool:
    """Tell whether it is such a matrix."""
    return hasattr(type(value), "_plain_class")


def is_plain(value: Any) -> bool:
    """Tell whether it is exactly one of SciPy's two classes for CSR, with two dimensions."""
    return type(value) in (sparse.csr_matrix, sparse.csr_array) and value.ndim == 2


def to_host(matrix: Any) -> Any:
    """Return a plain matrix of the same values."""
    stored = _stored(matrix)
    if stored is None:
        return matrix
    try:
        with stored.device.session():
            data, indices = map(stored.device.download, (stored.values, stored.indices))
    except (DeviceFaultError, DeviceMemoryError):
        if stored.recompute is None:
            raise
        return stored.recompute()
    return on_host(_plain_class(matrix), data, indices, matrix.indptr.copy(), matrix.shape[1])


def spill(matrix: Any) -> None:
    """Turn it into a plain matrix."""
    plain, own = to_host(matrix), vars(matrix)
    own.update(data=plain.data, indices=plain.indices, indptr=plain.indptr)
    own.pop(_STORED, None)
    matrix.__class__ = _plain_class(matrix)


def _stored(matrix: object) -> _Stored | None:
    return vars(matrix).get(_STORED)


def _plain_class(matrix: object) -> Any:
    return getattr(matrix, "_plain_class", type(matrix))


def _resident_like(matrix: object, stored: _Stored) -> Any:
    resident: Any = object.__new__(_resident_class(_plain_class(matrix)))
    vars(resident).update(vars(matrix), **{_STORED: stored})
    return resident


@cache
def _resident_class(plain: Any) -> type:
    # With no second base, which would give it another layout, and so forbid `spill`.
    class ResidentCsr(plain):
        _plain_class = plain

        def __new__(cls, *args: object, **kwargs: object) -> Any:
            return plain(*args, **kwargs)  # SciPy makes its results with `self.__class__`

        @property
        def dtype(self) -> np.dtype[Any]:
            return stored_arrays(self)[0].dtype

        def __getattr__(self, name: str) -> Any:
            if name not in ("data", "indices"):
                raise AttributeError(name)
            spill(self)
            return vars(self)[name]

        def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
            return operator.getitem, ([to_host(self)], 0)

    return ResidentCsr
