"""The losses of linear SVMs, for several problems on the same samples at once.

All four are a cost times the distance of a score from an interval, or its square. The interval is
[1, inf) or (-inf, -1] for a class, and `target +- epsilon` for a regression. kernels/hinge.cuh has
the formulas of their smoothed forms.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, Kernel, KernelArgument
from pytest_gpuaccel.engine.primitives.columns import reduce_partials

_HINGE_DERIVATIVES = Kernel.for_module(__file__, "hinge_derivatives", variants=2)
_HINGE_LINE_SEARCH = Kernel.for_module(__file__, "hinge_line_search", variants=2)


class LossSpec(NamedTuple):
    """What defines the loss of each problem."""

    # For each sample: its class's number or its target value, and its weight.
    targets: DeviceArray
    weights: DeviceArray | None
    # None for classes.
    epsilon: float | None
    is_squared: bool
    # A row for each problem: its positive class, that class's cost, and the cost of any other.
    problems: HostArray
    # How far a score typically starts from its interval.
    scale: float


class LossTotals(NamedTuple):
    """Sums over the samples, with a value for each problem."""

    # The loss without smoothing, and the part of the duality gap that smoothing leaves.
    loss: HostArray
    gap: HostArray
    # How far an update would move the multipliers, squared, in the objective's units.
    multiplier_change: HostArray
    # The size of the numbers that were rounded to find these.
    magnitude: HostArray


class _HingeBatch(NamedTuple):
    n_problems: int
    n_samples: int
    epsilon: float


class _SearchShape(NamedTuple):
    n_partials: int
    n_trials: int


class HingeLoss:
    """The loss, with its hinge smoothed as in an augmented Lagrangian.

    `smoothing` is the width over which it is, for each problem. Only a squared loss can have 0.
    """

    def __init__(self, device: Device, spec: LossSpec, smoothing: HostArray) -> None:
        self._device, self._spec = device, spec
        shape = n_problems, n_samples = len(spec.problems), len(spec.targets)
        epsilon = -1.0 if spec.epsilon is None else spec.epsilon
        self._batch = _HingeBatch(n_problems=n_problems, n_samples=n_samples, epsilon=epsilon)
        self.smoothing = smoothing
        self._previous_smoothing = np.zeros(n_problems)
        self._multipliers = device.xp.zeros(shape)
        # The first and second derivatives at each of the scores that were last evaluated.
        self.slopes, self.curvatures = device.xp.empty((2, *shape))
        # The kernels' `ProblemSettings`, or None when they must be uploaded again.
        self._settings: DeviceArray | None = None
        # The arguments that both kernels begin with.
        self._arguments: tuple[KernelArgument, ...] = ()

    def update_multipliers(self, is_due: HostArray, smoothing: HostArray) -> None:
        """Have the next `evaluate` set these problems' multipliers, and then use this smoothing."""
        self._previous_smoothing = np.where(is_due, self.smoothing, 0)
        self.smoothing, self._settings = np.where(is_due, smoothing, self.smoothing), None

    def evaluate(self, scores: DeviceArray) -> LossTotals:
        """Return the totals at `scores[problem][sample]`, and set `slopes` and `curvatures`."""
        device, spec, (n_problems, n_samples, _) = self._device, self._spec, self._batch
        if self._settings is None:
            table = np.column_stack([spec.problems, self.smoothing, self._previous_smoothing])
            self._settings = device.upload(table)
        by_sample = spec.targets, spec.weights, self._multipliers
        self._arguments = self._batch, scores, self._settings, *by_sample
        n_partials = max(min(n_samples // 8, RESIDENT_THREADS // 4 // n_problems), 1)
        partials = device.xp.empty((n_partials, n_problems, 4))
        outputs = n_partials, self.slopes, self.curvatures, partials
        kernel = _HINGE_DERIVATIVES.variant(int(spec.is_squared))
        device.launch(kernel, None, n_partials * n_problems, *self._arguments, *outputs)
        if self._previous_smoothing.any():
            self._previous_smoothing, self._settings = np.zeros(n_problems), None
        return LossTotals(*reduce_partials(device, partials).T)

    def derivative_growth(self, score_changes: DeviceArray, step_sizes: HostArray) -> HostArray:
        """Return how much the derivative along `score_changes` grows over each step size.

        The steps start at the scores that were last evaluated, and have a row for each problem.
        """
        device = self._device
        n_partials = max(min(self._batch.n_samples // 32, RESIDENT_THREADS // step_sizes.size), 1)
        partials = device.xp.empty((n_partials, *step_sizes.shape))
        shape = _SearchShape(n_partials=n_partials, n_trials=step_sizes.shape[1])
        trials = shape, score_changes, device.upload(step_sizes), partials
        kernel = _HINGE_LINE_SEARCH.variant(int(self._spec.is_squared))
        device.launch(kernel, None, partials.size, *self._arguments, *trials)
        return reduce_partials(device, partials)
