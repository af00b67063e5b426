"""The losses of linear SVMs, for several problems on the same rows at once."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, WARP_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.columns import reduce_partials
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays

_APPEND_COLUMN = Kernel.for_module(__file__, "append_column")
_MARGIN_SLOPES = Kernel.for_module(__file__, "margin_slopes", variants=2)
_MARGIN_SEARCH = Kernel.for_module(__file__, "margin_search", variants=2)


class Goals(NamedTuple):
    """Scores should be within `epsilon` of their targets; or with none, past 1 or -1 by class."""

    targets: DeviceArray
    weights: DeviceArray
    epsilon: float | None
    is_squared: bool
    # A row for each problem: its class, what a row of that class costs, and what any other does.
    problems: HostArray
    # How far a score typically starts from its goal.
    scale: float


class Totals(NamedTuple):
    """For each problem."""

    # Not rounded off; and the part of the duality gap that rounding off leaves.
    loss: HostArray
    gap: HostArray
    # How far renewing would move the multipliers, squared, in the objective's units.
    drift: HostArray
    # Of the numbers that were rounded to find these.
    size: HostArray


class MarginLoss:
    """Rounded off as in an augmented Lagrangian. Only a squared loss can do with a width of 0."""

    def __init__(self, device: Device, goals: Goals, widths: HostArray) -> None:
        self._device, self._goals = device, goals
        self._shape = problems, rows = len(goals.problems), len(goals.targets)
        self.widths = widths
        self._last_widths = np.zeros(problems)
        self._multipliers = device.xp.zeros((problems, rows))
        self.slopes, self.curvatures = device.xp.empty((2, problems, rows))
        self._settings: DeviceArray | None = None
        self._arguments: tuple[Any, ...] = ()

    def renew(self, chosen: HostArray, widths: HostArray) -> None:
        """At the next scores, take the slopes as the multipliers, and then use these widths."""
        self._last_widths = np.where(chosen, self.widths, 0)
        self.widths, self._settings = np.where(chosen, widths, self.widths), None

    def move_to(self, scores: DeviceArray) -> Totals:
        """Also sets `slopes` and `curvatures`."""
        device, goals, (problems, rows) = self._device, self._goals, self._shape
        if self._settings is None:
            table = np.column_stack([goals.problems, self.widths, self._last_widths])
            self._settings = device.upload(table)
        epsilon = -1.0 if goals.epsilon is None else goals.epsilon
        by_row = goals.targets, goals.weights, epsilon, self._multipliers
        self._arguments = scores, problems, rows, self._settings, *by_row
        lanes = max(min(rows // 8, RESIDENT_THREADS // 4 // problems), 1)
        partials = device.xp.empty((lanes, problems, 4))
        outputs = lanes, self.slopes, self.curvatures, partials
        kernel = _MARGIN_SLOPES.variant(int(goals.is_squared))
        device.launch(kernel, None, lanes * problems, *self._arguments, *outputs)
        if self._last_widths.any():
            self._last_widths, self._settings = np.zeros(problems), None
        return Totals(*reduce_partials(device, partials).T)

    def growth(self, moves: DeviceArray, strides: HostArray) -> HostArray:
        """Of the slope along `moves`, from the last scores, after each of a problem's strides."""
        device = self._device
        lanes = max(min(self._shape[1] // 32, RESIDENT_THREADS // strides.size), 1)
        partials = device.xp.empty((lanes, *strides.shape))
        trials = lanes, moves, device.upload(strides), strides.shape[1], partials
        kernel = _MARGIN_SEARCH.variant(int(self._goals.is_squared))
        device.launch(kernel, None, partials.size, *self._arguments, *trials)
        return reduce_partials(device, partials)


def with_constant_column(device: Device, X: Matrix, value: float) -> Matrix:
    """In float64, which sparse rows must be already."""
    xp, (rows, width) = device.xp, X.shape
    if not isinstance(X, CsrMatrix):
        wider = xp.empty((rows, width + 1))
        wider[:, :width], wider[:, width] = X, value
        return wider
    size = len(X.values) + rows
    made = xp.empty(size), xp.empty(size, np.int32), xp.empty(rows + 1, np.int64)
    arguments = *csr_arrays(X), rows, width, value, *made
    device.launch(_APPEND_COLUMN, None, (rows + 1) * WARP_THREADS, *arguments)
    return CsrMatrix(device, *made, (rows, width + 1), X.longest_row + 1)
