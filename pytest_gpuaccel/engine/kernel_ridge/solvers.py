"""The dual problem of kernel ridge regression, for each target y and its alpha:

    (S K S + alpha I) c = S y

S holds the roots of the sample weights on its diagonal, and the dual coefficients are S c.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.kernel_ridge import cholesky
from pytest_gpuaccel.engine.kernel_ridge.expansion import NamedKernel
from pytest_gpuaccel.engine.primitives.columns import all_finite
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput

# A solution through the columns is off by about 1e-16 times the condition number, and each
# refinement multiplies its error by that again.
_MAX_CONDITION, _REFINEMENTS = 1e12, 2


class Solution(NamedTuple):
    """A row of dual coefficients for each target."""

    coefficients: DeviceArray
    # Whether the system was not positive definite, so that they solve it by least squares.
    is_singular: bool = False


def solve(
    device: Device,
    kernel: NamedKernel,
    X: Matrix,
    targets: DeviceArray,
    alphas: HostArray,
    roots: DeviceArray | None,
) -> Solution:
    """Solve for each row of `targets`. `X` holds the prepared rows, and may be overwritten."""
    targets = targets if roots is None else targets * roots
    found = None
    if kernel.is_dot_product and not isinstance(X, CsrMatrix) and X.shape[1] < len(X):
        found = _through_columns(
            device, X if roots is None else X * roots[:, None], targets, alphas
        )
    if found is None:
        found = _through_kernel_matrix(device, kernel, X, targets, alphas, roots)
    return found if roots is None else found._replace(coefficients=found.coefficients * roots)


def _through_kernel_matrix(
    device: Device,
    kernel: NamedKernel,
    X: Matrix,
    targets: DeviceArray,
    alphas: HostArray,
    roots: DeviceArray | None,
) -> Solution:
    xp, matrix = device.xp, kernel.values(device, X).astype(targets.dtype, copy=False)
    if roots is not None:
        matrix *= roots[:, None]
        matrix *= roots
    # SciPy reads the upper triangle, which shows where a precomputed matrix is not symmetric.
    system = matrix.T if kernel.name == "precomputed" else matrix
    diagonal, found = matrix.diagonal().copy(), xp.empty(targets.shape, targets.dtype)
    for alpha, chosen in _by_alpha(device, alphas):
        xp.fill_diagonal(matrix, diagonal + alpha)
        solved = cholesky.solve(device, system, targets[chosen])
        if solved is None:
            if np.ptp(alphas) or not all_finite(device, matrix):  # scikit-learn then raises
                raise RefusedInput
            is_symmetric = kernel.name != "precomputed" or _is_symmetric(device, matrix)
            return Solution(_least_squares(device, matrix, targets, is_symmetric), is_singular=True)
        found[chosen] = solved
    return Solution(found)


def _through_columns(
    device: Device, X: DeviceArray, targets: DeviceArray, alphas: HostArray
) -> Solution | None:
    """Solve for K = X X' without it, or return None where that would lose too many digits.

    By Woodbury's identity, c = (y - X (X'X + alpha I)^-1 X'y) / alpha.
    """
    xp, X = device.xp, X.astype(np.float64, copy=False)
    gram, found = X.T @ X, xp.empty(targets.shape)
    if not device.download(gram.diagonal()).sum() < _MAX_CONDITION * float(alphas.min()):
        return None
    for alpha, chosen in _by_alpha(device, alphas):
        system, wanted = gram + alpha * xp.eye(len(gram)), targets[chosen].astype(np.float64)
        solved = xp.zeros(wanted.shape)
        for _ in range(1 + _REFINEMENTS):
            residuals = wanted - solved @ X @ X.T - alpha * solved
            if (weights := cholesky.solve(device, system, residuals @ X)) is None:
                return None
            solved += (residuals - weights @ X.T) / alpha
        found[chosen] = solved
    return Solution(found)


def _by_alpha(device: Device, alphas: HostArray) -> list[tuple[float, slice | DeviceArray]]:
    """Return each distinct alpha, with the targets that have it."""
    if not np.ptp(alphas):
        return [(float(alphas[0]), slice(None))]
    return [(float(a), device.upload(np.flatnonzero(alphas == a))) for a in np.unique(alphas)]


def _is_symmetric(device: Device, matrix: DeviceArray) -> bool:
    xp = device.xp
    rounding = 16 * float(np.finfo(matrix.dtype).eps) * float(xp.abs(matrix).max())
    return float(xp.abs(matrix - matrix.T).max()) <= rounding


def _least_squares(
    device: Device, matrix: DeviceArray, targets: DeviceArray, is_symmetric: bool
) -> DeviceArray:
    """Return the shortest of the best solutions, without the directions that are only rounding."""
    xp = device.xp
    if is_symmetric:
        values, left = device.linalg.eigh(matrix)
        right = left.T
    else:
        left, values, right = device.linalg.svd(matrix)
    sizes = xp.abs(values)
    is_kept = sizes > sizes.max() * (float(np.finfo(matrix.dtype).eps) * len(matrix) ** 0.5)
    return (targets @ left / xp.where(is_kept, values, np.inf)) @ right
