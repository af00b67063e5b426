"""Exact sums of a density kernel over all points. See kernels/sum_kernels.cu for the formulas."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, WARP_SIZE, Kernel
from pytest_gpuaccel.engine.neighbors.inputs import check_columns
from pytest_gpuaccel.engine.neighbors.kd_tree import TREE_METRICS
from pytest_gpuaccel.engine.neighbors.metrics import Metric, unit_vectors

# As sum_kernels.cu numbers them.
SHAPES = ("gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine")
_SMOOTH_SHAPES, _IN_FLOAT32, _RUN = SHAPES[:2], len(TREE_METRICS), 16
_SUM_KERNELS = Kernel.for_module(__file__, "sum_kernels", _IN_FLOAT32 + 1)
_JOIN_LOG_SUMS = Kernel.for_module(__file__, "join_log_sums")

# With fewer, float64 is done before the device has told whether float32 holds the points.
MIN_FLOAT32_PAIRS = 1 << 26
# Up to this value, and from a bandwidth of its inverse, no exponent overflows float32.
_FLOAT32_RANGE = 1e7
# In pairs of a column, so that the host waits now and then, where Ctrl-C can reach it.
_PAIRS_BETWEEN_WAITS = 1 << 37
# The kernel function takes about as long as so many columns.
_FUNCTION_COST = 16
_MIN_RUNS_PER_THREAD = 4


class _DensityKernel(NamedTuple):
    shape: int
    bandwidth: float
    reach: float
    power: float


class _DensitySizes(NamedTuple):
    n_queries: int
    n_runs: int
    n_columns: int
    n_slices: int


class Points(NamedTuple):
    """As sum_kernels.cu takes them."""

    by_column: DeviceArray
    weights: DeviceArray


class KernelSums:
    """Sums of one kernel over weighted points."""

    def __init__(self, device: Device, metric: Metric, shape: str, bandwidth: float) -> None:
        self._device, self._metric = device, metric
        reach = float(metric.reduced(np.array(bandwidth))) * (
            4 if metric.name == "haversine" else 1
        )
        self._kernel = _DensityKernel(
            SHAPES.index(shape), bandwidth, reach * (1 + 1e-9), metric.power
        )
        self._is_smooth = shape in _SMOOTH_SHAPES

    def prepare(self, points: DeviceArray, weights: DeviceArray | None, narrows: bool) -> Points:
        """Lay out points of float64. With `narrows` they become float32, if that loses nothing."""
        check_columns(self._metric, points)
        xp, limit = self._device.xp, _FLOAT32_RANGE
        narrows = narrows and bool((points.clip(-limit, limit).astype(np.float32) == points).all())
        dtype = np.float32 if narrows else np.float64
        by_column, n_places = self._by_column(points), -(-len(points) // _RUN) * _RUN
        padded = xp.zeros((len(by_column), n_places), dtype)
        padded[:, : len(points)] = by_column
        shares = xp.zeros(n_places)
        shares[: len(points)] = 1 if weights is None else weights
        with np.errstate(divide="ignore"):
            return Points(padded, (xp.log(shares) if self._is_smooth else shares).astype(dtype))

    def suits_float32(self, X: DeviceArray, n_points: int) -> bool:
        """Differences keep their digits in float32. A kernel with an edge would miscount there."""
        return (
            X.dtype == np.float32
            and self._is_smooth
            and self._metric.name == "euclidean"
            and len(X) * n_points > MIN_FLOAT32_PAIRS
            and 1 / _FLOAT32_RANGE < self._kernel.bandwidth < _FLOAT32_RANGE
            and float(self._device.xp.abs(X).max()) < _FLOAT32_RANGE
        )

    def logarithms(self, X: DeviceArray, points: Points, constant: float) -> DeviceArray:
        """Return the logarithm of each row's sum plus the constant, in float64."""
        device, xp, dtype = self._device, self._device.xp, points.weights.dtype
        variant = _IN_FLOAT32 if dtype == np.float32 else TREE_METRICS.index(self._metric.name)
        (n_columns, n_places), found = points.by_column.shape, xp.empty(len(X))
        n_runs = n_places // _RUN
        step = max(_PAIRS_BETWEEN_WAITS // (n_places * (n_columns + _FUNCTION_COST)), 1)
        for start in range(0, len(X), step):
            if start:
                device.wait()
            queries = xp.ascontiguousarray(self._by_column(X[start : start + step]), dtype)
            n_queries, own = queries.shape[1], found[start : start + step]
            n_slices = max(
                min(4 * RESIDENT_THREADS // n_queries, n_runs // _MIN_RUNS_PER_THREAD), 1
            )
            partials = xp.empty((n_slices, n_queries))
            sizes = _DensitySizes(n_queries, n_runs, n_columns, n_slices)
            arguments = queries, *points, sizes, self._kernel, partials
            device.launch(_SUM_KERNELS.variant(variant), None, partials.size, *arguments)
            if n_slices == 1:
                xp.add(partials[0], constant, out=own)
            else:
                joined = partials, n_slices, n_queries, constant, own
                device.launch(_JOIN_LOG_SUMS, None, n_queries * WARP_SIZE, *joined)
        return found

    def _by_column(self, X: DeviceArray) -> DeviceArray:
        return unit_vectors(self._device, X).T if self._metric.name == "haversine" else X.T
