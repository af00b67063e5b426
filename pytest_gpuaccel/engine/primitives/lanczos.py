"""The leading eigenvectors of a dense symmetric matrix, by block Lanczos with thick restarts.

Working on a block of vectors finds every copy of a repeated eigenvalue.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device

# Vectors beyond the wanted ones, which keep a near eigenvalue from slowing the last of those.
_SPARE_VECTORS = 6
# The blocks in a Krylov basis, and those that a restart keeps.
_BASIS_BLOCKS, _KEPT_BLOCKS = 10, 3


class Eigenpairs(NamedTuple):
    """Eigenvalues in descending order, and an orthonormal column for each."""

    values: DeviceArray
    vectors: DeviceArray


def all_eigenpairs(device: Device, symmetric: DeviceArray) -> Eigenpairs:
    """Decompose the whole matrix."""
    values, vectors = device.linalg.eigh(symmetric)
    return Eigenpairs(values[::-1], vectors[:, ::-1])


def orthonormal(device: Device, columns: DeviceArray) -> DeviceArray:
    """Householder's QR gives a whole basis even for columns that have become dependent."""
    basis, _ = device.linalg.qr(columns)
    return device.xp.ascontiguousarray(basis)


def starting_block(device: Device, n_rows: int, count: int) -> DeviceArray | None:
    """Return random columns from which to seek so many vectors, or None if that is too many."""
    width = count + _SPARE_VECTORS
    if n_rows <= (_BASIS_BLOCKS + 1) * width:
        return None
    # Not from the model's generator, which must advance as it does in scikit-learn.
    return device.upload(np.random.default_rng(0).uniform(-1, 1, (n_rows, width)))


def block_lanczos(
    device: Device,
    symmetric: DeviceArray,
    start: DeviceArray,
    count: int,
    allowed_residuals: Callable[[DeviceArray], DeviceArray],
    max_restarts: int,
) -> Eigenpairs | None:
    """Return those with the largest eigenvalues, or None if they have not converged.

    `allowed_residuals` takes all the Ritz values, and gives the longest residual for each.
    """
    xp, (n_rows, width) = device.xp, start.shape
    # A vector is a row here, so that the basis so far is contiguous.
    basis, images = (xp.empty((_BASIS_BLOCKS * width, n_rows), np.float64) for _ in range(2))
    block, n_kept = start.T, 0
    for _ in range(max_restarts):
        for size in range(n_kept, len(basis), width):
            for _ in range(2):  # the second removes what rounding left of the first
                if size:
                    block = block - (block @ basis[:size].T) @ basis[:size]
                block = orthonormal(device, block.T).T
            basis[size : size + width] = block
            block = images[size : size + width] = block @ symmetric
        values, rotation = all_eigenpairs(device, basis @ images.T)
        n_kept = _KEPT_BLOCKS * width
        rotation = xp.ascontiguousarray(rotation[:, :n_kept].T)
        basis[:n_kept], images[:n_kept] = rotation @ basis, rotation @ images
        block = images[:width] - values[:width, None] * basis[:width]
        allowed = allowed_residuals(values)[:width]
        if device.download((block * block).sum(axis=1) <= allowed * allowed)[:count].all():
            return Eigenpairs(values[:count], basis[:count].T)
    return None
