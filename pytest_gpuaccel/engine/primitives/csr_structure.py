"""Where a CSR matrix's values lie.

SciPy checks that only on request, and a kernel that read out of range would kill the GPU.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import WARP_THREADS, Kernel
from pytest_gpuaccel.engine.refusals import RefusedInput

_CHECK_CSR_INDICES = Kernel.for_module(__file__, "check_csr_indices")

# Rows and columns are numbered in 32 bits.
MAX_PER_SIDE = 2**31 - 1


def upload_indptr(device: Device, matrix: Any) -> DeviceArray:
    starts = matrix.indptr
    if (
        max(matrix.shape) > MAX_PER_SIDE
        or len(starts) != matrix.shape[0] + 1
        or starts[0] != 0
        or starts[-1] > min(len(matrix.indices), len(matrix.data))
        or (starts[1:] < starts[:-1]).any()
    ):
        raise RefusedInput
    return device.upload(starts.astype(np.int64, copy=False))


def upload_indices(device: Device, matrix: Any, starts: DeviceArray) -> tuple[DeviceArray, bool]:
    """Also whether each row's are ascending and distinct."""
    columns = device.upload(matrix.indices[: matrix.nnz])
    if columns.dtype != np.int32:  # narrowing must not bring a stray one into range
        columns = columns.clip(-1, MAX_PER_SIDE).astype(np.int32)
    return columns, has_sorted_indices(device, columns, starts, int(matrix.shape[1]))


def has_sorted_indices(
    device: Device, columns: DeviceArray, starts: DeviceArray, width: int
) -> bool:
    rows, faults = len(starts) - 1, device.xp.zeros(2, np.int32)
    device.launch(
        _CHECK_CSR_INDICES, None, rows * WARP_THREADS, columns, starts, rows, width, faults
    )
    strays, is_untidy = device.download(faults)
    if strays:
        raise RefusedInput
    return not is_untidy


def transposed(
    device: Device, columns: DeviceArray, starts: DeviceArray, width: int
) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    """The order that takes the values column by column; their rows; and each column's start."""
    xp = device.xp
    order = xp.argsort(columns, kind="stable")
    rows = xp.searchsorted(starts[1:], order, side="right").astype(np.int32)
    return order, rows, xp.searchsorted(columns[order], xp.arange(width + 1, dtype=np.int32))


def row_of_each_value(device: Device, starts: DeviceArray, size: int) -> DeviceArray:
    """For each of `size` values, the run that it lies in."""
    return device.xp.searchsorted(starts[1:], device.xp.arange(size), side="right")
