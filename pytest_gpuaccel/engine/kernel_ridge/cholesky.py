"""Solving a symmetric positive definite system. `xp.linalg` has no solver for a triangular one."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel

_SOLVE_TRIANGLE = Kernel.for_module(__file__, "solve_triangle")


def solve(device: Device, matrix: DeviceArray, targets: DeviceArray) -> DeviceArray | None:
    """Solve for each row of `targets`, or return None if the matrix is not positive definite.

    Only the lower triangle of the matrix is read.
    """
    try:
        factor = device.xp.ascontiguousarray(device.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        return None
    # Before the wait, so that the host makes these calls while the device still factorises.
    solution = _substitute(device, factor, targets)
    # Where NumPy raises, CuPy leaves a diagonal that is not positive.
    pivots = device.download(factor.diagonal())
    return solution if ((pivots > 0) & (pivots < np.inf)).all() else None


def _substitute(device: Device, factor: DeviceArray, targets: DeviceArray) -> DeviceArray:
    """Solve L z = b and then L' x = z, a block of unknowns at a time.

    The products take whole rows of L, since CuPy would copy a part of them.
    """
    xp, size = device.xp, len(factor)
    blocks = [slice(i, min(i + BLOCK_THREADS, size)) for i in range(0, size, BLOCK_THREADS)]
    halfway, solution = (xp.zeros(targets.shape, factor.dtype) for _ in range(2))

    def solve_block(rows: slice, right: DeviceArray, found: DeviceArray, is_back: bool) -> None:
        arguments = factor, size, rows.start, int(is_back), xp.ascontiguousarray(right), found
        device.launch(_SOLVE_TRIANGLE, factor.dtype, len(targets) * BLOCK_THREADS, *arguments)

    for rows in blocks:
        solve_block(rows, targets[:, rows] - halfway @ factor[rows].T, halfway, False)
    for rows in reversed(blocks):
        solve_block(rows, halfway[:, rows], solution, True)
        if rows.start:
            halfway -= solution[:, rows] @ factor[rows]
    return solution
