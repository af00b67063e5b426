"""Gram matrices of float32 rows, for GPUs whose float64 is slow.

Runs of rows are multiplied in float32, and their sums added in float64. That leaves each entry
right to about 1e-7 of its columns' lengths, which is too little where columns nearly depend on each
other. Then a second pass refines it, as in shifted Cholesky QR (Fukaya et al., 2020). With L the
Cholesky factor of the first result, the columns of Z = X inv(L') are nearly orthogonal, and

    X'X = L (Z'Z) L'

is the Gram matrix of rows that differ from those of X only by float32's rounding. Where a column
depends on the others to within a thousandth, even that would show in a solution,
and float64 does the work.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.blocks import row_blocks

# Rounding grows with a run, and in proportion where its terms repeat, as in one-hot columns.
RUN_ROWS = 256
# So many runs' sums are added in float32 too, since converting is as slow as float64 itself.
_GROUP = 8
# With fewer rows for each column, the factor would cost more than float32 saves.
_MIN_ROWS_PER_COLUMN = 8
# Over the error of a matrix of correlations, as a share of the root of its width.
_SHIFT = 1e-5
# Of the inverse correlations' diagonal, whose entries are 1 for orthogonal columns.
_MAX_MEAN_INFLATION, _MAX_FURTHER_INFLATION = 2, 30
# A column's squares must add up to no less, or some may have underflowed.
_MIN_SQUARES = 1e-20
# Under any value whose square is a float32.
_UNDERFLOWING_LENGTH = 1e-20
# Of the correlations. A solution's error is about float32's rounding over its root.
_MIN_EIGENVALUE = 1e-6


def prefers_float32(device: Device, dtype: np.dtype[np.generic], rows: int, width: int) -> bool:
    """Tell whether `float32_gram` is the quicker way for such a matrix."""
    return device.has_slow_float64 and dtype == np.float32 and rows >= _MIN_ROWS_PER_COLUMN * width


def float32_gram(
    device: Device, blocks: Callable[[], Iterable[DeviceArray]], n_features: int
) -> DeviceArray | None:
    """Return the Gram matrix in float64, or None where float32's range or digits will not do.

    `blocks` yields the rows, with any leading axes for several matrices. Columns past the first
    `n_features` are targets, which may depend on the others without a second pass.
    """
    xp = device.xp
    gram = _sum_of_grams(blocks())
    width = gram.shape[-1]
    squares = xp.diagonal(gram, 0, -2, -1)
    on_host = device.download(xp.ascontiguousarray(squares))
    if not np.isfinite(on_host).all() or ((on_host > 0) & (on_host < _MIN_SQUARES)).any():
        return None
    # The second pass magnifies a column without squares, in case they have all underflowed.
    lengths = xp.where(squares > 0, xp.sqrt(squares), _UNDERFLOWING_LENGTH)[..., None]
    correlations = gram / lengths / lengths.swapaxes(-1, -2)
    factor = _cholesky(device, correlations + _SHIFT * math.sqrt(width) * xp.eye(width))
    if factor is None:
        return None
    inverse = device.linalg.inv(factor)
    inflation = float(device.download((inverse[..., :n_features, :] ** 2).sum(axis=(-1, -2)).max()))
    if inflation <= _MAX_MEAN_INFLATION * n_features + _MAX_FURTHER_INFLATION:
        return gram
    whitening = (inverse.swapaxes(-1, -2) / lengths).astype(np.float32, order="C")
    whitened = _sum_of_grams(block @ whitening for block in blocks())
    back = device.linalg.inv(whitening * lengths) * lengths.swapaxes(-1, -2)
    refined = back.swapaxes(-1, -2) @ whitened @ back
    refined = (refined + refined.swapaxes(-1, -2)) / 2
    return (
        refined
        if _has_independent_columns(device, refined[..., :n_features, :n_features])
        else None
    )


def _has_independent_columns(device: Device, gram: DeviceArray) -> bool:
    """Leave aside columns of zeros, whose entries are exact."""
    xp = device.xp
    squares = xp.diagonal(gram, 0, -2, -1)[..., None]
    lengths = xp.sqrt(xp.where(squares > 0, squares, 1.0))
    shifts = xp.where(squares > 0, -_MIN_EIGENVALUE, 1.0) * xp.eye(gram.shape[-1])
    return _cholesky(device, gram / lengths / lengths.swapaxes(-1, -2) + shifts) is not None


def _cholesky(device: Device, matrices: DeviceArray) -> DeviceArray | None:
    """Return None unless they are positive definite. Their diagonals are about 1."""
    try:
        factors = device.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return None
    # CuPy does not raise. It stops where it is.
    error = device.download(abs(factors @ factors.swapaxes(-1, -2) - matrices).max())
    return factors if error < _MIN_EIGENVALUE / 100 else None


def _sum_of_grams(blocks: Iterable[DeviceArray]) -> DeviceArray:
    total = None
    with np.errstate(all="ignore"):
        for block in blocks:
            for rows in _parts(block):
                found = _gram_by_runs(block[..., rows, :])
                total = found if total is None else total + found
    assert total is not None
    return total


def _parts(block: DeviceArray) -> Iterator[slice]:
    """Yield whole groups of runs whose products fit in memory, then whole runs, then the rest."""
    *leading, n_rows, width = block.shape
    group_rows, group_bytes = _GROUP * RUN_ROWS, _GROUP * 4 * math.prod(leading) * width**2
    n_groups = n_rows // group_rows
    for groups in row_blocks(n_groups, group_bytes, beside=4 * block.nbytes):
        yield slice(groups.start * group_rows, groups.stop * group_rows)
    edges = n_groups * group_rows, n_rows - n_rows % RUN_ROWS, n_rows
    yield from (slice(start, stop) for start, stop in pairwise(edges) if stop > start)


def _gram_by_runs(rows: DeviceArray) -> DeviceArray:
    *leading, n_rows, width = rows.shape
    runs = rows.reshape(*leading, -1, min(n_rows, RUN_ROWS), width)
    groups = (runs.swapaxes(-1, -2) @ runs).reshape(
        *leading, -1, min(runs.shape[-3], _GROUP), width**2
    )
    return groups.sum(axis=-2).sum(axis=-2, dtype=np.float64).reshape(*leading, width, width)
