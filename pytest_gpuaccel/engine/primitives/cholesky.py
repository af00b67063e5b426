"""Solving a symmetric positive definite system, in the matrix's own memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device


@dataclass(frozen=True)
class Solved:
    """A solution for each row of the targets, with what else the factorisation gives."""

    solution: DeviceArray
    # The diagonals of the matrix and of its factor.
    diagonal: HostArray
    pivots: HostArray
    # Solves for other rows.
    again: Callable[[DeviceArray], DeviceArray]


def solve(device: Device, matrix: DeviceArray, targets: DeviceArray) -> Solved | None:
    """Solve for each row of `targets`, or return None if the matrix is not positive definite.

    It reads the upper triangle, as SciPy does, and overwrites the matrix.
    """
    factor = device.xp.ascontiguousarray(matrix)
    diagonal = factor.diagonal().copy()
    if not device.cholesky(factor):
        return None
    substitute = partial(device.cholesky_solve, factor)
    solution, pivots = substitute(targets), device.download(factor.diagonal().copy())
    if not np.isfinite(pivots).all():
        return None
    return Solved(solution, device.download(diagonal), pivots, substitute)
