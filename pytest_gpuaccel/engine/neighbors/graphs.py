"""Neighbour graphs as CSR matrices on the device."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix


def undirected_graph(
    device: Device,
    n_points: int,
    sources: DeviceArray,
    targets: DeviceArray,
    values: DeviceArray,
    *,
    sum_duplicates: bool,
) -> CsrMatrix:
    """Return the symmetric matrix that has each edge in both directions.

    A repeated edge keeps its first value, or with `sum_duplicates` the sum of its first two.
    """
    xp = device.xp
    keys = xp.concatenate([sources * n_points + targets, targets * n_points + sources])
    order = xp.argsort(keys, kind="stable")
    keys, values = keys[order], xp.concatenate([values, values])[order]
    del order
    is_first = xp.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    if sum_duplicates:
        values[:-1] += values[1:] * ~is_first[1:]
    firsts = xp.flatnonzero(is_first)
    keys, values = keys[firsts], values[firsts]
    indptr = xp.searchsorted(keys, xp.arange(n_points + 1) * n_points)
    longest_row = int(np.diff(device.download(indptr)).max())
    indices = (keys % n_points).astype(np.int32)
    return CsrMatrix(device, values, indices, indptr, (n_points, n_points), longest_row)
