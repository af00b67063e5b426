"""Ridge by LSQR, where it stands in for a solver that finds the optimum.

LSQR's rules for stopping go by the matrix's norm. Beside one huge column, such as a timestamp, they
hold before the others have been fitted; so such columns are scaled down first.
"""

from __future__ import annotations

import math

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.linear_model.iterative import Operator
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import CenteredData

# Times the median length. Scaling every column would scatter the penalty's equal eigenvalues.
_LONGEST_COLUMN = 1e3


class PreconditionedOperator(Operator):
    def __init__(self, data: CenteredData) -> None:
        super().__init__(data)
        moments = columns.moments(data.device, data.parts[0], data.weights, data.means[0])
        lengths = np.sqrt(moments.squares)
        longest = _LONGEST_COLUMN * np.median(lengths[lengths > 0]) if lengths.any() else 1.0
        self._scales = longest / np.maximum(lengths, longest)
        # With this, the products are those of the scaled columns on top of the penalty's rows.
        self._penalty: HostArray | None = None

    def by_lsqr(
        self, target: DeviceArray, alpha: float, tolerance: float, most_steps: int
    ) -> tuple[HostArray, int]:
        if self._scales.min() == 1:
            return super().by_lsqr(target, alpha, tolerance, most_steps)
        xp, self._penalty = self._device.xp, math.sqrt(alpha) * self._scales
        padded = xp.concatenate([target, xp.zeros(self.features)])
        solution, steps = super().by_lsqr(padded, 0.0, tolerance, most_steps)
        return solution * self._scales, steps

    def times(self, vector: HostArray) -> DeviceArray:
        if self._penalty is None:
            return super().times(vector)
        parts = super().times(vector * self._scales), self._device.upload(vector * self._penalty)
        return self._device.xp.concatenate(parts)

    def transposed_times(self, vector: DeviceArray) -> tuple[HostArray, float]:
        if self._penalty is None:
            return super().transposed_times(vector)
        image, length = super().transposed_times(vector[: self.rows])
        rest = self._device.download(vector[self.rows :])
        return image * self._scales + rest * self._penalty, math.hypot(length, np.linalg.norm(rest))
