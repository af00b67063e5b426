"""Checking, uploading and transposing the `indices` and `indptr` of a CSR matrix.

SciPy checks them only on request, and a kernel that read out of range would kill the GPU.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import WARP_SIZE, Kernel
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.resident_csr import stored_arrays, stored_indptr

_CHECK_CSR_INDICES = Kernel.for_module(__file__, "check_csr_indices")

# Rows and columns are numbered in 32 bits.
MAX_PER_SIDE = 2**31 - 1


def upload_indptr(device: Device, matrix: Any) -> DeviceArray:
    """Check and upload a CSR matrix's `indptr`, as int64."""
    if (stored := stored_indptr(matrix)) is not None and max(matrix.shape) <= MAX_PER_SIDE:
        return stored.copy()
    check_indptr(matrix)
    return device.upload(matrix.indptr.astype(np.int64, copy=False))


def check_indptr(matrix: Any) -> None:
    """Refuse a CSR matrix on the host whose `indptr` does not suit its other arrays."""
    indptr = matrix.indptr
    if (
        max(matrix.shape) > MAX_PER_SIDE
        or len(indptr) != matrix.shape[0] + 1
        or indptr[0] != 0
        or indptr[-1] > min(map(len, stored_arrays(matrix)))
        or (indptr[1:] < indptr[:-1]).any()
    ):
        raise RefusedInput


def upload_values(device: Device, matrix: Any) -> DeviceArray:
    """Upload its `data`, as it is stored."""
    return device.upload(stored_arrays(matrix)[0][: matrix.nnz])


def upload_indices(device: Device, matrix: Any, indptr: DeviceArray) -> tuple[DeviceArray, bool]:
    """Check and upload its `indices`, and tell whether each row's are strictly ascending."""
    indices = device.upload(stored_arrays(matrix)[1][: matrix.nnz])
    if indices.dtype != np.int32:  # narrowing must not bring a wrong one into range
        indices = indices.clip(-1, MAX_PER_SIDE).astype(np.int32)
    return indices, has_sorted_indices(device, indices, indptr, int(matrix.shape[1]))


def has_sorted_indices(
    device: Device, indices: DeviceArray, indptr: DeviceArray, n_columns: int
) -> bool:
    """Tell whether each row's indices are strictly ascending. Refuse one that is out of range."""
    rows, faults = len(indptr) - 1, device.xp.zeros(2, np.int32)
    device.launch(
        _CHECK_CSR_INDICES, None, rows * WARP_SIZE, indices, indptr, rows, n_columns, faults
    )
    is_out_of_range, is_unsorted = device.download(faults)
    if is_out_of_range:
        raise RefusedInput
    return not is_unsorted


def transposed(
    device: Device, indices: DeviceArray, indptr: DeviceArray, n_columns: int
) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    """Return the order that takes the values by column, and the transpose's indices and indptr."""
    xp = device.xp
    order = xp.argsort(indices, kind="stable")
    rows = xp.searchsorted(indptr[1:], order, side="right").astype(np.int32)
    return order, rows, xp.searchsorted(indices[order], xp.arange(n_columns + 1, dtype=np.int32))


def row_of_each_value(device: Device, indptr: DeviceArray, size: int) -> DeviceArray:
    """Expand `indptr` into a row number for each of `size` values."""
    return device.xp.searchsorted(indptr[1:], device.xp.arange(size), side="right")


def offsets_of(device: Device, sizes: DeviceArray) -> DeviceArray:
    """Return where each of some parts begins, if they follow each other, and last their end."""
    offsets = device.xp.zeros(len(sizes) + 1, np.int64)
    if len(sizes):
        offsets[1:] = device.xp.cumsum(sizes)
    return offsets
