"""The random matrices, from scikit-learn's own draws."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.random import sample_without_replacement

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.mersenne_twister import standard_normal

# Up to this share of the columns, scikit-learn draws one at a time, and again after a repeat.
_REJECTION_SHARE = 0.01


def gaussian_matrix(
    device: Device, generator: np.random.RandomState, shape: tuple[int, int], dtype: DTypeLike
) -> HostArray:
    """Return normal entries whose variance is one over the number of rows."""
    entries = standard_normal(device, generator, shape[0] * shape[1])
    entries *= float(1 / np.sqrt(shape[0]))
    return device.download(entries.astype(dtype, copy=False).reshape(shape))


def sparse_sign_matrix(
    generator: np.random.RandomState, shape: tuple[int, int], density: float
) -> Any:
    """Return the matrix of Li, Hastie and Church (2006): CSR, or an array at full density.

    How many draws a row takes depends on those before, so the host makes them.
    """
    n_rows, n_columns = shape
    if density == 1:
        return _signs(generator, shape) * (1 / np.sqrt(n_rows))
    rows = [
        _distinct_columns(generator, n_columns, generator.binomial(n_columns, density))
        for _ in range(n_rows)
    ]
    indices, indptr = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    signs = sklearn_private.csr((_signs(generator, indices.shape), indices, indptr), shape)
    return signs * (np.sqrt(1 / density) / np.sqrt(n_rows))


def _signs(generator: np.random.RandomState, shape: tuple[int, ...]) -> HostArray:
    return 2 * generator.binomial(1, 0.5, shape) - 1


def _distinct_columns(generator: np.random.RandomState, n_columns: int, count: int) -> HostArray:
    """Return what `sample_without_replacement` would, in far fewer calls for a sparse row."""
    if count / n_columns > _REJECTION_SHARE:
        return sample_without_replacement(n_columns, count, random_state=generator)
    chosen: dict[int, None] = {}
    while missing := count - len(chosen):
        chosen |= dict.fromkeys(generator.randint(n_columns, size=missing).tolist())
    return np.fromiter(chosen, int, count)
