"""Spares a search the uploads that every candidate repeats: targets, weights and predictions."""

from __future__ import annotations

import threading
from collections import defaultdict
from typing import Any, cast

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.subnormals import SMALLEST_NORMAL
from pytest_gpuaccel.engine.snapshots import Snapshot

# Up to so many rows, looking a vector up takes longer than uploading it.
MIN_KNOWN_ROWS = 1024
_MAX_WIDTH = 16
# Enough for the targets and weights of ten folds. Vectors that never recur take no more either.
_BYTES_PER_ROW = 192
_N_SAMPLED = 16


class _LastDownload(threading.local):
    # The host's is a copy of our own, which nobody can edit.
    arrays: tuple[HostArray, DeviceArray] | None = None


class KnownVectors:
    """The arrays of a few values for each row that have crossed the bus during one search."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows, self._room = n_rows, n_rows * _BYTES_PER_ROW
        self._uploads: dict[object, list[tuple[Snapshot, DeviceArray]]] = defaultdict(list)
        self._last = _LastDownload()

    def around(self, device: Device) -> Device:
        """Return a device that takes a known vector from its own memory."""
        return cast(Device, _Remembering(device, self))

    def close(self) -> None:
        """Free them all, and remember no more."""
        self._n_rows, self._last = 0, _LastDownload()
        self._uploads.clear()

    def upload(self, device: Device, array: Any) -> DeviceArray:
        """As `device.upload`."""
        if not (type(array) is np.ndarray and self._is_vector(array)):
            return device.upload(array)
        key = array.shape, array.flat[:: -(-array.size // _N_SAMPLED)].tobytes()
        for snapshot, known in self._uploads.get(key, ()):
            if snapshot.matches([array]):
                return known.copy()
        uploaded = device.upload(array)
        if array.nbytes <= self._room:
            self._room -= array.nbytes
            known = uploaded.copy()
            device.wait()  # another thread may have another stream
            self._uploads[key].append((Snapshot([array]), known))
        return uploaded

    def download(self, device: Device, array: DeviceArray) -> HostArray:
        """As `device.download`."""
        on_host = device.download(array)
        if self._is_vector(on_host):
            self._last.arrays = on_host.reshape(len(array), -1).copy(), array.copy()
        return on_host

    def predictions(self, device: Device, values: HostArray) -> DeviceArray:
        """Return them on the device. They are often the last result, its column or its labels."""
        host, known = self._last.arrays or (None, None)
        if host is None or known is None or len(host) != len(values):
            return device.upload(values)
        known = known.reshape(host.shape)
        if values.ndim == 2:
            is_same = host.dtype == values.dtype and np.array_equal(host, values)
            return known if is_same else device.upload(values)
        if host.dtype.kind == "i" and host.shape[1] == 1 and 0 <= host.min() <= host.max() < 256:
            labels = np.zeros(host.max() + 1, values.dtype)
            labels[host[:, 0]] = values
            if np.array_equal(labels[host[:, 0]], values):
                return device.upload(labels)[known[:, 0]]
        if host.dtype.kind == "f" and _is_widened_exactly(host, values.dtype):
            for column in (-1, 0):
                if np.array_equal(host[:, column], values):
                    return known[:, column].astype(values.dtype, order="C")
        return device.upload(values)

    def _is_vector(self, array: HostArray) -> bool:
        n_rows = max(array.shape, default=0)
        is_narrow = 0 < array.size <= n_rows * _MAX_WIDTH and array.dtype.kind in "biuf"
        return is_narrow and MIN_KNOWN_ROWS < n_rows <= self._n_rows


class _Remembering:
    def __init__(self, device: Device, known: KnownVectors) -> None:
        self._device, self._known = device, known

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def upload(self, array: Any) -> DeviceArray:
        return self._known.upload(self._device, array)

    def download(self, array: DeviceArray) -> HostArray:
        return self._known.download(self._device, array)


def _is_widened_exactly(array: HostArray, dtype: np.dtype[Any]) -> bool:
    """The GPU takes float32's subnormals for zero."""
    return array.dtype == dtype or (
        dtype == np.float64 and not array[abs(array) < SMALLEST_NORMAL].any()
    )
