"""The leading eigenvectors of a normalised affinity matrix S, whose eigenvalues lie in [-1, 1].

They are those of the Laplacian I - S with the smallest eigenvalues. Both iterative solvers work on
a block of vectors, so that they find every copy of a repeated eigenvalue, as of a graph in pieces.
"""

from __future__ import annotations

import math

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import WARP_SIZE, Kernel
from pytest_gpuaccel.engine.primitives.lanczos import (
    Eigenpairs,
    all_eigenpairs,
    block_lanczos,
    orthonormal,
    starting_block,
)
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.results.records import Reason

_CHEBYSHEV_STEP = Kernel.for_module(__file__, "chebyshev_step")
_VECTORS_PER_WARP = 8

# Up to so many rows, a whole decomposition is quicker than the iterations.
WHOLE_SPECTRUM_ROWS = 512
# The most restarts of Lanczos.
_MAX_RESTARTS = 20
# It makes the Laplacian invertible, and leaves the smallest eigenvalues far apart in the inverse.
_SHIFT = 1e-5
# The highest degree of one Chebyshev filter, and the most filters.
_MAX_STEPS = 1000
_MAX_FILTERS = 60
# A filter may favour one eigenvalue so much over another, and the block still keep both.
_MAX_GAIN = 1e7
# For the norm of S v - lambda v. A vector's error is that over the gap to the next eigenvalue.
_TOLERANCE = 1e-12
_NOT_CONVERGED = Reason(
    "unsupported-input",
    "the graph's smallest eigenvalues are too close together for the GPU's sparse solver",
    "give each row more neighbours, or pass the affinities as a dense matrix",
    "eigenvalues",
)


def leading_eigenpairs(device: Device, S: Matrix, count: int) -> Eigenpairs:
    """Return those with the largest eigenvalues. `S` is symmetric and in float64."""
    start = starting_block(device, len(S), count) if len(S) > WHOLE_SPECTRUM_ROWS else None
    found = None
    if start is not None:
        if isinstance(S, CsrMatrix):
            found = _filtered_subspace(device, S, start, count)
        else:
            found = _shift_invert_lanczos(device, S, start, count)
    if found is None:
        found = all_eigenpairs(device, S.dense() if isinstance(S, CsrMatrix) else S)
    return Eigenpairs(found.values[:count].copy(), found.vectors[:, :count].copy(order="C"))


def _shift_invert_lanczos(
    device: Device, S: DeviceArray, start: DeviceArray, count: int
) -> Eigenpairs | None:
    """Run block Lanczos with thick restarts on the shifted Laplacian's inverse, or give up."""
    xp = device.xp
    shifted = xp.ascontiguousarray(-S)
    xp.fill_diagonal(shifted, shifted.diagonal() + (1 + _SHIFT))
    inverse = device.linalg.inv(shifted)
    del shifted
    inverse = inverse + inverse.T  # or its rounding would keep the residuals from vanishing
    inverse /= 2

    def allowed(values: DeviceArray) -> DeviceArray:
        # The second term is the rounding of a product with the inverse.
        return 10 * _TOLERANCE * values + 1e-14 / _SHIFT

    found = block_lanczos(device, inverse, start, count, allowed, _MAX_RESTARTS)
    return None if found is None else Eigenpairs(1 + _SHIFT - 1 / found.values, found.vectors)


def _filtered_subspace(device: Device, S: CsrMatrix, start: DeviceArray, count: int) -> Eigenpairs:
    """Run subspace iteration with Chebyshev filters (Zhou and Saad, 2007)."""
    block = start
    for _ in range(_MAX_FILTERS):
        block = orthonormal(device, block)
        images = S @ block
        values, rotation = all_eigenpairs(device, block.T @ images)
        rotation = device.xp.ascontiguousarray(rotation)
        block = block @ rotation
        residuals = images @ rotation - block * values
        ritz_values, squares = device.download(
            device.xp.stack([values, (residuals * residuals).sum(axis=0)])
        )
        if squares[:count].max() <= _TOLERANCE**2:
            return Eigenpairs(values, block)
        # With the cut at a wanted eigenvalue, as where many repeat, the filter would not favour it.
        cut = min(ritz_values[-1], ritz_values[count - 1] - (3 / _MAX_STEPS) ** 2)
        block = _filtered(device, S, block, max(float(cut), -0.9))
    raise RefusedInput(_NOT_CONVERGED)


def _filtered(device: Device, S: CsrMatrix, block: DeviceArray, cut: float) -> DeviceArray:
    """Multiply by a polynomial of S that stays within 1 up to `cut`, and grows fastest past it."""
    center, radius = (cut - 1) / 2, (cut + 1) / 2
    growth = math.acosh((1 - center) / radius)
    current = device.xp.ascontiguousarray(block)
    previous = device.xp.zeros(block.shape, np.float64)
    n_threads = len(S) * -(-block.shape[1] // _VECTORS_PER_WARP) * WARP_SIZE
    for degree in range(min(int(math.acosh(_MAX_GAIN) / growth), _MAX_STEPS)):
        arguments = len(S), block.shape[1], center, (2 if degree else 1) / radius, current, previous
        device.launch(_CHEBYSHEV_STEP, None, n_threads, *csr_arrays(S), *arguments)
        current, previous = previous, current
    return current
