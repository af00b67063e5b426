"""Exact sums of a density kernel over all points. See kernels/sum_kernels.cu for the formulas."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.neighbors.inputs import check_columns
from pytest_gpuaccel.engine.neighbors.kd_tree import TREE_METRICS
from pytest_gpuaccel.engine.neighbors.metrics import Metric, unit_vectors

# As sum_kernels.cu numbers them.
SHAPES = ("gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine")
_SMOOTH_SHAPES, _IN_FLOAT32, _RUN = SHAPES[:2], len(TREE_METRICS), 16
_SUM_KERNELS = Kernel.for_module(__file__, "sum_kernels", _IN_FLOAT32 + 1)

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


class KernelSums:
    """Sums over weighted points of float64, for one call's queries."""

    def __init__(
        self,
        device: Device,
        metric: Metric,
        shape: str,
        bandwidth: float,
        points: DeviceArray,
        weights: DeviceArray | None,
    ) -> None:
        check_columns(metric, points)
        xp, self._device, self._metric = device.xp, device, metric
        reach = float(metric.reduced(np.array(bandwidth))) * (
            4 if metric.name == "haversine" else 1
        )
        self._kernel = _DensityKernel(
            SHAPES.index(shape), bandwidth, reach * (1 + 1e-9), metric.power
        )
        self._is_smooth = shape in _SMOOTH_SHAPES
        by_column, n_places = self._by_column(points), -(-len(points) // _RUN) * _RUN
        self._points, self._weights = xp.zeros((len(by_column), n_places)), xp.zeros(n_places)
        self._points[:, : len(points)] = by_column
        self._weights[: len(points)] = 1 if weights is None else weights
        if self._is_smooth:
            with np.errstate(divide="ignore"):
                xp.log(self._weights, out=self._weights)

    def logarithms(self, X: DeviceArray) -> DeviceArray:
        """Return the logarithm of each row's sum, in float64."""
        xp, points, weights = self._device.xp, self._points, self._weights
        variant = TREE_METRICS.index(self._metric.name)
        if self._suits_float32(X) and self._in_float32:
            (points, weights), variant = self._in_float32, _IN_FLOAT32
        n_columns, n_runs = len(points), len(weights) // _RUN
        found = xp.empty(len(X))
        step = max(_PAIRS_BETWEEN_WAITS // (len(weights) * (n_columns + _FUNCTION_COST)), 1)
        for start in range(0, len(X), step):
            if start:
                self._device.wait()
            queries = xp.ascontiguousarray(self._by_column(X[start : start + step]), points.dtype)
            n_queries = queries.shape[1]
            n_slices = max(
                min(4 * RESIDENT_THREADS // n_queries, n_runs // _MIN_RUNS_PER_THREAD), 1
            )
            partials = xp.empty((n_slices, n_queries))
            sizes = _DensitySizes(n_queries, n_runs, n_columns, n_slices)
            arguments = queries, points, weights, sizes, self._kernel, partials
            self._device.launch(_SUM_KERNELS.variant(variant), None, partials.size, *arguments)
            found[start : start + step] = self._log_sum_exp(partials)
        return found

    def _by_column(self, X: DeviceArray) -> DeviceArray:
        return unit_vectors(self._device, X).T if self._metric.name == "haversine" else X.T

    def _suits_float32(self, X: DeviceArray) -> bool:
        """Differences keep their digits in float32. A kernel with an edge would miscount there."""
        return (
            X.dtype == np.float32
            and self._is_smooth
            and self._metric.name == "euclidean"
            and len(X) * len(self._weights) > MIN_FLOAT32_PAIRS
            and 1 / _FLOAT32_RANGE < self._kernel.bandwidth < _FLOAT32_RANGE
            and float(self._device.xp.abs(X).max()) < _FLOAT32_RANGE
        )

    @cached_property
    def _in_float32(self) -> tuple[DeviceArray, DeviceArray] | None:
        """The points and the weights, if that holds the points exactly, as after a fit to it."""
        xp = self._device.xp
        if not float(xp.abs(self._points).max()) < _FLOAT32_RANGE:
            return None
        points = self._points.astype(np.float32)
        return (
            (points, self._weights.astype(np.float32)) if (points == self._points).all() else None
        )

    def _log_sum_exp(self, partials: DeviceArray) -> DeviceArray:
        if len(partials) == 1:
            return partials[0]
        xp = self._device.xp
        peaks = xp.maximum(partials.max(axis=0), math.nextafter(-math.inf, 0))
        with np.errstate(divide="ignore"):
            return peaks + xp.log(xp.exp(partials - peaks).sum(axis=0))
