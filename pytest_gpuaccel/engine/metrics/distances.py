"""Distances and dot products from every row of one matrix to every row of another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import MAX_COLUMNS, Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.metrics.names import Metric
from pytest_gpuaccel.engine.primitives.blocks import TILE_ROWS, row_blocks
from pytest_gpuaccel.engine.primitives.csr_structure import row_of_each_value
from pytest_gpuaccel.engine.primitives.distances import squared_distances
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    dense_block,
    dense_within_budget,
    matrix_view,
)
from pytest_gpuaccel.engine.refusals import RefusedInput

# As terms.cuh numbers them.
TERMS = ("euclidean", "manhattan", "chebyshev", "minkowski", "chi2", "nan_euclidean")
_TILED_DISTANCES = Kernel.for_module(__file__, "tiled_distances", len(TERMS))
_MERGED_DISTANCES = Kernel.for_module(__file__, "merged_distances")

# A sum in float32 of more terms than this could be off in its sixth digit.
_FLOAT32_TERMS = 128
# A stored value costs about so many dense ones.
_SPARSE_VALUE_COST = 64


def prepared(device: Device, metric: Metric, X: Matrix, dtype: np.dtype[Any]) -> Matrix:
    """Return the rows as `distances` takes them for that dtype of result. It may overwrite `X`."""
    if metric.name == "precomputed":
        return X
    if metric.name == "cosine":  # in float32, one less the similarity would keep few digits
        return quickest_form(unit_rows(device, X, np.dtype(np.float64)))
    is_narrow = dtype == np.float32 and X.shape[1] <= _FLOAT32_TERMS
    return quickest_form(X.astype(np.float32 if is_narrow else np.float64, copy=False))


def quickest_form(X: Matrix) -> Matrix:
    """Make sparse rows dense, where they store enough values and memory allows."""
    if X.shape[1] > MAX_COLUMNS:
        raise RefusedInput
    return dense_within_budget(X, _SPARSE_VALUE_COST)


def unit_rows(device: Device, X: Matrix, dtype: np.dtype[Any]) -> Matrix:
    """Return the rows as `normalize` leaves them, in that dtype. It may overwrite `X`."""
    xp, norms = device.xp, device.xp.sqrt(squared_norms(device, X))
    if isinstance(X, CsrMatrix):
        rows = row_of_each_value(device, X.indptr, len(X.values))
        values = X.values / xp.where(norms == 0, 1.0, norms)[rows]
        return replace(X, values=values.astype(dtype, copy=False))
    norms = xp.where(norms < 10 * float(np.finfo(X.dtype).eps), 1.0, norms)
    X = X.astype(dtype, copy=False)
    return xp.divide(X, norms[:, None], out=X)


def pair_blocks(n_x: int, n_y: int) -> Iterator[tuple[slice, slice]]:
    """Split all pairs into blocks that fill a tile's height, however many rows `Y` has."""
    for columns in row_blocks(n_y, 8 * min(n_x, TILE_ROWS)):
        for rows in row_blocks(n_x, 8 * (columns.stop - columns.start)):
            yield rows, columns


def distances(device: Device, metric: Metric, X: Matrix, Y: Matrix) -> DeviceArray:
    """Return a row of distances for each row of `X`, in float64 or in the precision of `X`."""
    xp = device.xp
    if metric.name == "cosine":
        found = products(device, X, Y)
        xp.subtract(1.0, found, out=found)
        return xp.minimum(xp.maximum(found, 0.0, out=found), 2.0, out=found)
    if not isinstance(X, CsrMatrix) and not isinstance(Y, CsrMatrix):
        found = _tiled(device, metric, X, Y)
        if metric.name == "nan_euclidean":
            _scale_to_all_columns(device, metric, X, Y, found)
        return found
    if metric.name != "euclidean":
        return _merged(device, metric, X, Y, len(Y)).reshape(len(X), len(Y))
    found = products(device, X, Y)
    found *= -2.0
    found += squared_norms(device, X)[:, None]
    found += squared_norms(device, Y)
    xp.maximum(found, 0.0, out=found)
    return found if metric.is_squared else xp.sqrt(found, out=found)


def paired_distances(device: Device, metric: Metric, X: Matrix, Y: Matrix) -> DeviceArray:
    """Return the float64 distance from each row of `X` to the same row of `Y`."""
    return _merged(device, metric, X, Y, 0)


def products(device: Device, X: Matrix, Y: Matrix) -> DeviceArray:
    """Return `X @ Y.T`, which is dense, and float64 if either is sparse."""
    if not isinstance(X, CsrMatrix) and not isinstance(Y, CsrMatrix):
        return X @ Y.T
    found = device.xp.empty((len(X), len(Y)), np.float64)
    # The one with fewer rows is made dense, a few rows at a time.
    is_swapped = isinstance(X, CsrMatrix) and (not isinstance(Y, CsrMatrix) or len(Y) < len(X))
    few, many, by_few = (Y, X, found.T) if is_swapped else (X, Y, found)
    for rows in row_blocks(len(few), 16 * few.shape[1]):
        by_few[rows] = (many @ dense_block(few, rows).T).T
    return found


def zero_diagonal(block: DeviceArray, first_row: int) -> None:
    """Zero each row's distance to itself, in a block of whole rows of a square matrix."""
    block.reshape(-1)[first_row :: block.shape[1] + 1] = 0


def _tiled(device: Device, metric: Metric, X: DeviceArray, Y: DeviceArray) -> DeviceArray:
    found = device.xp.empty((len(X), len(Y)), X.dtype)
    threads = -(-len(X) // TILE_ROWS) * -(-len(Y) // TILE_ROWS) * BLOCK_THREADS
    arguments = X, len(X), Y, len(Y), X.shape[1], metric.power, int(metric.is_squared), found
    device.launch(_TILED_DISTANCES.variant(TERMS.index(metric.name)), X.dtype, threads, *arguments)
    return found


def _merged(device: Device, metric: Metric, X: Matrix, Y: Matrix, n_y: int) -> DeviceArray:
    found = device.xp.empty(len(X) * max(n_y, 1), np.float64)
    device.launch(
        _MERGED_DISTANCES,
        X.dtype,
        found.size,
        *(matrix_view(X), len(X), matrix_view(Y), n_y),
        *(TERMS.index(metric.name), metric.power, int(metric.is_squared), found),
    )
    return found


def squared_norms(device: Device, X: Matrix) -> DeviceArray:
    """Return each row's, in float64."""
    if isinstance(X, CsrMatrix):
        return X.squared_lengths
    return squared_distances(device, X, device.xp.zeros((1, X.shape[1]), X.dtype))[0]


def _scale_to_all_columns(
    device: Device, metric: Metric, X: DeviceArray, Y: DeviceArray, sums: DeviceArray
) -> None:
    """Turn sums over the columns that both rows have into distances, or NaN if there are none."""
    xp = device.xp
    x_present, y_present = ((~xp.isnan(each)).astype(X.dtype) for each in (X, Y))
    counts = x_present @ y_present.T
    sums /= xp.where(counts == 0, X.dtype.type("nan"), counts)
    sums *= X.shape[1]
    if not metric.is_squared:
        xp.sqrt(sums, out=sums)
