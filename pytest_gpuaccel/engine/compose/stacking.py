"""Joining the outputs of a union's transformers side by side, on the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine import residency, resident_csr
from pytest_gpuaccel.engine.primitives import csr_structure
from pytest_gpuaccel.engine.primitives.entries import index_dtype
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.residency import FLOATS


def stack_columns(device: Device, parts: Sequence[Any], hstack: Callable[[list[Any]], Any]) -> Any:
    """Return what `hstack`, which is scikit-learn's, would make of the parts, left on the device.

    Raise `RefusedInput` unless they are matrices of numbers that join into one of floats.
    """
    matrices = [_as_matrix(device, part) for part in parts]
    if len({part.shape[0] for part in matrices}) > 1 or any(0 in part.shape for part in matrices):
        raise RefusedInput
    example = hstack([_one_row_like(part) for part in matrices])
    if example.dtype not in FLOATS:
        raise RefusedInput
    recomputes = [residency.recompute_of(part) for part in parts]
    if sparse.issparse(example):
        joined = _join_sparse(device, matrices, example)
    else:
        columns = [_dense(device, part).astype(example.dtype, copy=False) for part in matrices]
        joined = device.xp.concatenate(columns, axis=1)
    return residency.keep_or_download(
        device, joined, lambda: hstack([each() for each in recomputes])
    )


def _as_matrix(device: Device, part: Any) -> Any:
    part = residency.for_engine(device, part)
    if is_cupy_array(part) or residency.is_resident(part):
        return part
    if hasattr(part, "iloc") and all(isinstance(each, np.dtype) for each in np.ravel(part.dtypes)):
        part = part.to_numpy()
    if type(part) is not np.ndarray:
        # SciPy sums repeated entries in some of its ways to stack, and not in others.
        if not (sparse.issparse(part) and part.format in ("csr", "csc")):
            raise RefusedInput
        if not part.has_canonical_format:
            raise RefusedInput
    if part.ndim != 2 or part.dtype.kind not in "biuf" or not part.dtype.isnative:
        raise RefusedInput
    if part.dtype.kind == "f" and part.dtype not in FLOATS:
        raise RefusedInput
    return part


def _one_row_like(part: Any) -> Any:
    """A CSR row is left unsorted, to show whether SciPy's way to stack such parts sorts it."""
    if not sparse.issparse(part):
        return np.zeros((1, 1), part.dtype)
    if part.format == "csc":
        return type(part)(np.ones((1, 2), part.dtype))
    return type(part)((np.ones(2, part.dtype), [1, 0], [0, 2]), (1, 2))


def _dense(device: Device, part: Any) -> DeviceArray:
    if sparse.issparse(part):
        return CsrMatrix.upload(device, part).dense()
    return part if is_cupy_array(part) else device.upload(part)


def _entries(
    device: Device, part: Any, *, sorts: bool
) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    """Return the values that a CSR matrix would store, their columns, and each row's count."""
    if sparse.issparse(part) and sorts:
        rows = CsrMatrix.upload(device, part)
        return rows.values, rows.indices, rows.indptr[1:] - rows.indptr[:-1]
    if sparse.issparse(part):
        indptr = csr_structure.upload_indptr(device, part)
        indices, _ = csr_structure.upload_indices(device, part, indptr)
        return csr_structure.upload_values(device, part), indices, indptr[1:] - indptr[:-1]
    xp, X = device.xp, _dense(device, part)
    # By the bits, without the sign: CuPy's comparisons take float32's subnormals for zero.
    is_stored = (xp.ascontiguousarray(X).view(np.uint32) << 1 if X.dtype == np.float32 else X) != 0
    columns = xp.broadcast_to(xp.arange(X.shape[1], dtype=np.int32), X.shape)
    return X[is_stored], columns[is_stored], is_stored.sum(axis=1)


def _join_sparse(device: Device, parts: Sequence[Any], example: Any) -> Any:
    sorts = bool((np.diff(example.indices) > 0).all())
    xp, entries = device.xp, [_entries(device, part, sorts=sorts) for part in parts]
    width = sum(part.shape[1] for part in parts)
    n_stored = sum(len(values) for values, _, _ in entries)
    dtype: DTypeLike = index_dtype(n_stored, width, parts[0].shape[0])
    indptr = _indptr(device, xp.stack([counts for _, _, counts in entries]).sum(axis=0))
    data, indices = xp.empty(n_stored, example.dtype), xp.empty(n_stored, dtype)
    # Where the next part's entries begin in each row, and its first column.
    starts, first_column = indptr[:-1], 0
    for part, (values, columns, counts) in zip(parts, entries, strict=True):
        if len(values):
            own = _indptr(device, counts)
            rows = csr_structure.row_of_each_value(device, own, len(values))
            places = (starts - own[:-1])[rows] + xp.arange(len(values))
            data[places] = values.astype(example.dtype, copy=False)
            indices[places] = columns.astype(dtype, copy=False) + first_column
        starts, first_column = starts + counts, first_column + part.shape[1]
    arrays = data, indices, indptr
    return resident_csr.on_device(device, type(example), *arrays, width)


def _indptr(device: Device, counts: DeviceArray) -> DeviceArray:
    return device.xp.concatenate([device.xp.zeros(1, np.int64), counts.cumsum()])
