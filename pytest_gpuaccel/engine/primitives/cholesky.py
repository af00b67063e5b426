"""Solving a symmetric positive definite system. `xp.linalg` has no solver for a triangular one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel

_SOLVE_TRIANGLE = Kernel.for_module(__file__, "solve_triangle")

# From so many rows on, a float64 matrix is factorised by panels, which is mostly products.
PANELS_FROM_ROWS = 6144
PANEL_COLUMNS = 1024
# Panels multiply by inverses, which lose more digits than substitution as the pivots spread.
_MAX_PIVOT_RATIO = 300


@dataclass(frozen=True)
class Solved:
    """A solution for each row of the targets, with what else the factorisation gives."""

    solution: DeviceArray
    # The factor's diagonal.
    pivots: HostArray
    # Solves for other rows.
    again: Callable[[DeviceArray], DeviceArray]


class _Panel(NamedTuple):
    """Some columns of the factor L."""

    columns: slice
    # The inverse of their block on the diagonal, and the rows under that block.
    inverse: DeviceArray
    below: DeviceArray


def solve(device: Device, matrix: DeviceArray, targets: DeviceArray) -> Solved | None:
    """Solve for each row of `targets`, or return None if the matrix is not positive definite.

    Only the lower triangle of the matrix is read.
    """
    if len(matrix) >= PANELS_FROM_ROWS and matrix.dtype == np.float64:
        found = _solve(device, matrix, targets, by_panels=True)
        if found and found.pivots.max() <= _MAX_PIVOT_RATIO * found.pivots.min():
            return found
        del found
    return _solve(device, matrix, targets, by_panels=False)


def _solve(
    device: Device, matrix: DeviceArray, targets: DeviceArray, *, by_panels: bool
) -> Solved | None:
    try:
        if by_panels:
            panels, diagonal = _factorize_by_panels(device, matrix)
            substitute = partial(_substitute_panels, panels)
        else:
            factor = _factorize(device, matrix)
            substitute, diagonal = partial(_substitute, device, factor), factor.diagonal()
    except np.linalg.LinAlgError:
        return None
    # Before the wait, so that the host makes these calls while the device still factorises.
    solution = substitute(targets)
    # Where NumPy raises, CuPy leaves a diagonal that is not positive.
    pivots = device.download(diagonal)
    return (
        Solved(solution, pivots, substitute) if ((pivots > 0) & (pivots < np.inf)).all() else None
    )


def _factorize(device: Device, matrix: DeviceArray) -> DeviceArray:
    return device.xp.ascontiguousarray(device.linalg.cholesky(matrix))


def _factorize_by_panels(device: Device, matrix: DeviceArray) -> tuple[list[_Panel], DeviceArray]:
    """Return the factor and its diagonal, by the left-looking method.

    Each panel is an array of its own, so that CuPy multiplies any range of its rows without a copy.
    """
    xp, size = device.xp, len(matrix)
    panels: list[_Panel] = []
    diagonal = xp.empty(size, matrix.dtype)
    for columns in _blocks(size, PANEL_COLUMNS):
        rest, width = matrix[columns.start :, columns].copy(), columns.stop - columns.start
        for earlier in panels:
            rows = earlier.below[columns.start - earlier.columns.stop :]
            rest -= rows @ rows[:width].T
        factor = _factorize(device, rest[:width])
        diagonal[columns] = factor.diagonal()
        inverse = _backward(device, factor, xp.eye(width, dtype=matrix.dtype))
        below = rest[width:] @ inverse.T if columns.stop < size else rest[width:]
        panels.append(_Panel(columns, inverse, below))
    return panels, diagonal


def _substitute_panels(panels: list[_Panel], targets: DeviceArray) -> DeviceArray:
    """Solve L z = b and then L' x = z."""
    found = targets.copy()
    for columns, inverse, below in panels:
        found[:, columns] = part = found[:, columns] @ inverse.T
        if len(below):
            found[:, columns.stop :] -= part @ below.T
    for columns, inverse, below in reversed(panels):
        if len(below):
            found[:, columns] -= found[:, columns.stop :] @ below
        found[:, columns] = found[:, columns] @ inverse
    return found


def _substitute(device: Device, factor: DeviceArray, targets: DeviceArray) -> DeviceArray:
    """Solve L z = b and then L' x = z, a block of unknowns at a time.

    The products take whole rows of L, since CuPy would copy a part of them.
    """
    halfway = device.xp.zeros(targets.shape, factor.dtype)
    for rows in _blocks(len(factor), BLOCK_THREADS):
        right = targets[:, rows] - halfway @ factor[rows].T
        _solve_block(device, factor, rows, right, halfway, is_back=False)
    return _backward(device, factor, halfway)


def _backward(device: Device, factor: DeviceArray, targets: DeviceArray) -> DeviceArray:
    """Solve L' x = z for each row of `targets`, which it overwrites."""
    solution = device.xp.empty(targets.shape, factor.dtype)
    for rows in reversed(_blocks(len(factor), BLOCK_THREADS)):
        _solve_block(device, factor, rows, targets[:, rows], solution, is_back=True)
        if rows.start:
            targets -= solution[:, rows] @ factor[rows]
    return solution


def _solve_block(
    device: Device,
    factor: DeviceArray,
    rows: slice,
    right: DeviceArray,
    found: DeviceArray,
    *,
    is_back: bool,
) -> None:
    right = device.xp.ascontiguousarray(right)
    arguments = factor, len(factor), rows.start, int(is_back), right, found
    device.launch(_SOLVE_TRIANGLE, factor.dtype, len(right) * BLOCK_THREADS, *arguments)


def _blocks(size: int, width: int) -> list[slice]:
    return [slice(start, min(start + width, size)) for start in range(0, size, width)]
