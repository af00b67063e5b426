"""Limiting a device's memory: through CuPy's pool, or by counting the stand-in's arrays."""

import gc
import weakref
from contextlib import contextmanager
from unittest import mock

import numpy as np
from device_arrays import StandinArray
from standin import NumpyDevice

from pytest_gpuaccel.device.interface import DeviceMemoryError


class _OutOfMemoryError(DeviceMemoryError, MemoryError):
    """CuPy's is a `MemoryError` until it leaves the device's session."""


def memory_limit(device, nbytes):
    """Inside, the device has room for so many more bytes."""
    return (_counting if isinstance(device, NumpyDevice) else _pool_limit)(device, int(nbytes))


@contextmanager
def _pool_limit(device, nbytes):
    pool = device.xp.get_default_memory_pool()
    pool.free_all_blocks()
    if pool.free_bytes() > nbytes:  # garbage holds a piece of a large block
        gc.collect()
        pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + nbytes)
    try:
        yield
    finally:
        pool.set_limit(size=0)


@contextmanager
def _counting(device, limit):
    # The size of each buffer that an array of the stand-in has used, for as long as it lives.
    sizes, references = {}, {}

    def forget(key):
        del sizes[key], references[key]

    def available_bytes():
        return limit - sum(sizes.values())

    def count(array, _):
        while isinstance(array.base, np.ndarray):
            array = array.base
        if (key := id(array)) in sizes:
            return
        if array.nbytes > available_bytes():
            raise _OutOfMemoryError
        sizes[key], references[key] = array.nbytes, weakref.ref(array, lambda _: forget(key))

    with (
        mock.patch.object(StandinArray, "__array_finalize__", count),
        mock.patch.object(device, "total_bytes", limit),
        mock.patch.object(device, "available_bytes", available_bytes),
        # A GPU warns of no arithmetic, and streamed rows are checked only after their pass.
        mock.patch.object(StandinArray, "__array_ufunc__", _quietly(StandinArray.__array_ufunc__)),
    ):
        yield


def _quietly(function):
    def quiet(*args, **kwargs):
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return quiet
