"""The dual problem of kernel ridge regression, for each target y and its alpha:

    (S K S + alpha I) c = S y

S holds the roots of the sample weights on its diagonal, and the dual coefficients are S c.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.metrics import expansion
from pytest_gpuaccel.engine.primitives import cholesky, conditioning
from pytest_gpuaccel.engine.primitives.columns import all_finite
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.results.records import Reason

# A solution through the columns is off by about 1e-16 times the condition number, and each
# refinement multiplies its error by that again.
_MAX_CONDITION, _REFINEMENTS = 1e12, 2
# Singular values are plainly rounding, and the others plainly not, with this factor between them.
_RANK_GAP = 1e3
_ILL_CONDITIONED = Reason(
    "unsupported-input",
    "the kernel matrix is too ill-conditioned for the input's precision",
    "scale the features, raise alpha, or pass float64",
    "ill-conditioned",
)


class System(NamedTuple):
    """The prepared rows, which solving may overwrite, and a row and an alpha for each target."""

    kernel: expansion.NamedKernel
    X: Matrix
    targets: DeviceArray
    alphas: HostArray
    # The precision of the model's predictions in scikit-learn.
    precision: np.dtype[Any]


class Solution(NamedTuple):
    """A row of dual coefficients for each target."""

    coefficients: DeviceArray
    # Whether the system was not positive definite, so that they solve it by least squares.
    is_singular: bool = False


def solve(device: Device, system: System, roots: DeviceArray | None) -> Solution:
    """Solve for each target, or hand the call back where rounding would decide the model."""
    X, found = system.X, None
    if roots is not None:
        system = system._replace(targets=system.targets * roots)
    if system.kernel.is_dot_product and not isinstance(X, CsrMatrix) and X.shape[1] < len(X):
        found = _through_columns(device, system, X if roots is None else X * roots[:, None])
    if found is None:
        found = _through_kernel_matrix(device, system, roots)
    return found if roots is None else found._replace(coefficients=found.coefficients * roots)


def _through_kernel_matrix(device: Device, system: System, roots: DeviceArray | None) -> Solution:
    kernel, X, targets, alphas, precision = system

    def matrix_with(alpha: float) -> DeviceArray:
        matrix = kernel.values(device, X).astype(targets.dtype, copy=kernel.name == "precomputed")
        if roots is not None:
            matrix *= roots[:, None]
            matrix *= roots
        device.xp.fill_diagonal(matrix, matrix.diagonal() + alpha)
        return matrix

    found = device.xp.empty(targets.shape, targets.dtype)
    for alpha, chosen in _by_alpha(device, alphas):
        solved = cholesky.solve(device, matrix_with(alpha), targets[chosen])
        if solved is None:
            matrix = matrix_with(alpha)
            if np.ptp(alphas) or not all_finite(device, matrix):  # scikit-learn then raises
                raise RefusedInput
            return Solution(_least_squares(device, system, matrix), is_singular=True)
        if not conditioning.is_sound(device, partial(matrix_with, alpha), solved, alpha, precision):
            raise RefusedInput(_ILL_CONDITIONED)
        found[chosen] = solved.solution
        del solved  # with its factor, before the next is made
    return Solution(found)


def _through_columns(device: Device, system: System, X: DeviceArray) -> Solution | None:
    """Solve for K = X X' without it, or return None where that would lose too many digits.

    By Woodbury's identity, c = (y - X (X'X + alpha I)^-1 X'y) / alpha.
    """
    xp, X = device.xp, X.astype(np.float64, copy=False)
    gram, found = X.T @ X, xp.empty(system.targets.shape)
    trace = float(device.download(gram.diagonal()).sum())
    if not trace < _MAX_CONDITION * float(system.alphas.min()):
        return None

    def times(alpha: float, rows: DeviceArray) -> DeviceArray:
        return rows @ X @ X.T + alpha * rows

    def over(alpha: float, first: cholesky.Solved, rows: DeviceArray) -> DeviceArray:
        return (rows - first.again(rows @ X) @ X.T) / alpha

    for alpha, chosen in _by_alpha(device, system.alphas):
        wanted = system.targets[chosen].astype(np.float64)
        if (first := cholesky.solve(device, gram + alpha * xp.eye(len(gram)), wanted @ X)) is None:
            return None
        product, inverse = partial(times, alpha), partial(over, alpha, first)
        if not (
            conditioning.is_surely_sound(trace + alpha, alpha, system.precision)
            or conditioning.is_sound_by_estimate(device, product, inverse, wanted, system.precision)
        ):
            raise RefusedInput(_ILL_CONDITIONED)
        solved = (wanted - first.solution @ X.T) / alpha
        for _ in range(_REFINEMENTS):
            solved += inverse(wanted - product(solved))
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


def _least_squares(device: Device, system: System, matrix: DeviceArray) -> DeviceArray:
    """Return the shortest of the best solutions, without the directions that are only rounding."""
    xp = device.xp
    if system.kernel.name != "precomputed" or _is_symmetric(device, matrix):
        values, left = device.linalg.eigh(matrix)
        right = left.T
    else:
        left, values, right = device.linalg.svd(matrix)
    sizes = device.download(xp.abs(values))
    rounding = sizes.max() * float(np.finfo(system.precision).eps) * len(matrix) ** 0.5
    is_kept = sizes > rounding
    # float32 leaves no room for a gap: what is under its rounding may well be real.
    has_gap = system.precision == np.float64 and (sizes[is_kept] > _RANK_GAP * rounding).all()
    if not (has_gap or sizes.min() > 4 * rounding):
        raise RefusedInput(_ILL_CONDITIONED)
    return (system.targets @ left / xp.where(device.upload(is_kept), values, np.inf)) @ right
