"""The elastic net by products alone, for data too wide for a Gram matrix.

Accelerated proximal gradient steps, each column scaled to unit length, and restarted whenever
momentum points uphill. It stops by coordinate descent's rule, so it ends as near the optimum.
"""

from __future__ import annotations

from dataclasses import dataclass

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.linear_model.iterative import Operator

_PROXIMAL_STEP = Kernel.for_module(__file__, "proximal_step")
# As the kernel has them.
_BEGIN_ROUND, _PROPOSE, _MEASURE, _DECIDE = range(4)
_BOOK_ENTRIES = 7

# Steps tried between looks at the duality gap. So many count as one of `max_iter`.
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
        device, xp, operator = self.device, self.device.xp, self.operator
        enough = tolerance * self._scalars(target @ target)[0]
        X, columns, rows = operator.matrix, operator.features, operator.rows
        state = xp.empty((3, columns + rows))
        point, image, moved = state[0, :columns], state[0, columns:], state[2, :columns]
        point[...] = device.upload(start)
        image[...] = operator.on_device(point)
        state[1] = state[0]
        # A thread of each block reads one block's book.
        blocks = min(-(-(columns + rows) // (4 * BLOCK_THREADS)), BLOCK_THREADS)
        pushes, lengths = xp.empty(rows), self.squared_lengths + (self.squared_lengths == 0)
        arguments = (
            *(columns, rows, operator.device_mean, lengths, operator.roots, target.copy()),
            *(self.lasso, self.ridge, int(self.positive), *state, pushes),
            xp.ones((blocks, _BOOK_ENTRIES)),
        )

        def run(phase: int, product: DeviceArray | None = None) -> None:
            device.launch(_PROXIMAL_STEP, None, blocks * BLOCK_THREADS, phase, product, *arguments)

        gap, is_settled, rounds = self._gap(point, target - image, target), True, 0
        while rounds < most_rounds and not (gap <= enough and is_settled):
            rounds, before = rounds + 1, point.copy()
            run(_BEGIN_ROUND)
            for _ in range(STEPS_PER_ROUND):
                run(_PROPOSE, X.T @ pushes)
                run(_MEASURE, X @ moved)
                run(_DECIDE)
            shift, largest = self._scalars(xp.abs(point - before).max(), xp.abs(point).max())
            gap, is_settled = self._gap(point, target - image, target), shift <= tolerance * largest
        return device.download(point), gap, rounds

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
