"""The elastic net by products alone, for data too wide for a Gram matrix.

Accelerated proximal gradient steps, each column scaled to unit length, and restarted whenever
momentum points uphill. It stops by coordinate descent's rule, so it ends as near the optimum.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from pytest_gpuaccel.backends.cupy.numerics.iterative import Operator
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray

# Steps between looks at the duality gap. So many count as one of `max_iter`.
STEPS_PER_ROUND = 20


@dataclass(frozen=True)
class ElasticProblem:
    """Half the squared errors, plus `lasso * |w|` and `ridge * w**2 / 2` for each coefficient."""

    device: Device
    operator: Operator
    squared_lengths: DeviceArray
    lasso: float
    ridge: float
    positive: bool

    def solve(
        self, target: DeviceArray, start: HostArray, tolerance: float, most_rounds: int
    ) -> tuple[HostArray, float, int]:
        """The coefficients, the duality gap and the rounds."""
        xp, operator = self.device.xp, self.operator
        enough = tolerance * self._scalars(target @ target)[0]
        lengths = self.squared_lengths + (self.squared_lengths == 0)
        point = ahead = self.device.upload(start)
        image = ahead_image = operator.on_device(point)
        curvature, momentum, rounds = 1.0, 1.0, 0
        gap, is_settled = self._gap(point, target - image, target), True
        while rounds < most_rounds and not (gap <= enough and is_settled):
            rounds, before = rounds + 1, point
            for _ in range(STEPS_PER_ROUND):
                pull = operator.transposed_on_device(target - ahead_image)
                while True:
                    moved = self._shrunk(ahead * (curvature * lengths) + pull) / (
                        curvature * lengths + self.ridge
                    )
                    step, moved_image = (moved - ahead) * lengths, operator.on_device(moved)
                    change = moved_image - ahead_image
                    real, allowed, uphill = self._scalars(
                        change @ change, step @ (moved - ahead), step @ (point - moved)
                    )
                    # No scaled column is longer than 1, which bounds the curvature.
                    if not real > curvature * allowed or curvature >= len(start):
                        break
                    curvature *= 2
                momentum = 1.0 if uphill > 0 else momentum
                earlier, momentum = momentum, (1 + math.sqrt(1 + 4 * momentum**2)) / 2
                carried = (earlier - 1) / momentum
                ahead, ahead_image = (
                    moved + carried * (moved - point),
                    moved_image + carried * (moved_image - image),
                )
                point, image = moved, moved_image
            curvature = max(curvature / 2, 1.0)
            shift, largest = self._scalars(xp.abs(point - before).max(), xp.abs(point).max())
            gap, is_settled = self._gap(point, target - image, target), shift <= tolerance * largest
        return self.device.download(point), gap, rounds

    def _shrunk(self, values: DeviceArray) -> DeviceArray:
        xp = self.device.xp
        above = xp.maximum(values - self.lasso, 0)
        return above if self.positive else above + xp.minimum(values + self.lasso, 0)

    def _gap(self, point: DeviceArray, residuals: DeviceArray, target: DeviceArray) -> float:
        xp = self.device.xp
        slopes = self.operator.transposed_on_device(residuals) - self.ridge * point
        size, squares, along, steepest, steepness = self._scalars(
            xp.abs(point).sum(),
            residuals @ residuals + self.ridge * (point @ point),
            residuals @ target,
            (slopes if self.positive else xp.abs(slopes)).max(),
            slopes @ slopes,
        )
        if not self.lasso:  # no multiple of the residuals is then a dual point
            return steepness / (2 * self.ridge or 1)
        scale = self.lasso / max(steepest, self.lasso)
        return (1 + scale**2) * squares / 2 + self.lasso * size - scale * along

    def _scalars(self, *values: DeviceArray) -> list[float]:
        return self.device.download(self.device.xp.stack(values)).tolist()
