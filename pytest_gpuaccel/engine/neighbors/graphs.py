"""Graphs of neighbours, kept as sparse rows."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix


def undirected(
    device: Device,
    points: int,
    tails: DeviceArray,
    heads: DeviceArray,
    values: DeviceArray,
    *,
    add: bool,
) -> CsrMatrix:
    """Each edge both ways. A repeated one keeps its first value; with `add`, the sum of two."""
    xp = device.xp
    keys = xp.concatenate([tails * points + heads, heads * points + tails])
    order = xp.argsort(keys, kind="stable")
    keys, values = keys[order], xp.concatenate([values, values])[order]
    del order
    is_first = xp.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    if add:
        values[:-1] += values[1:] * ~is_first[1:]
    firsts = xp.flatnonzero(is_first)
    keys, values = keys[firsts], values[firsts]
    starts = xp.searchsorted(keys, xp.arange(points + 1) * points)
    longest = int(np.diff(device.download(starts)).max())
    columns = (keys % points).astype(np.int32)
    return CsrMatrix(device, values, columns, starts, (points, points), longest)
