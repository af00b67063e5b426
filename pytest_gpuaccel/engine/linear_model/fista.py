"""FISTA (Beck and Teboulle, 2009) for the elastic net, on data too wide for a Gram matrix.

For centred, weighted data A and a target y, it minimises

    |y - A w|^2 / 2 + l1 |w|_1 + l2 |w|^2 / 2

by accelerated proximal gradient steps, whose equations are in kernels/fista_step.cu. It stops by
the rule of scikit-learn's coordinate descent, so it ends as near the optimum: the duality gap is
at most `tol * |y|^2`, and no coefficient has just moved by more than `tol` times the largest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.linear_model.operators import CenteredOperator

_FISTA_STEP = Kernel.for_module(__file__, "fista_step")
# The kernel's phases, and the number of fields in its `FistaState`.
_BEGIN_ITERATION, _PROPOSE, _MEASURE, _DECIDE = range(4)
_STATE_FIELDS = 7

# Steps tried between checks of the duality gap. So many count as one of `max_iter`.
_STEPS_PER_ITERATION = 20


class _FistaProblem(NamedTuple):
    n_features: int
    n_samples: int
    l1: float
    l2: float
    positive: int


class _FistaVectors(NamedTuple):
    current: DeviceArray
    extrapolated: DeviceArray
    trial: DeviceArray
    residuals: DeviceArray


@dataclass(frozen=True)
class FistaSolver:
    """The data and the penalties, which all the targets share."""

    operator: CenteredOperator
    # Of the operator's columns.
    squared_norms: DeviceArray
    l1: float
    l2: float
    positive: bool

    def solve(
        self, target: DeviceArray, start: HostArray, tol: float, max_iter: int
    ) -> tuple[HostArray, float, int]:
        """Return the coefficients, the duality gap and the number of iterations."""
        operator, device, xp = self.operator, self.operator.device, self.operator.device.xp
        max_gap = tol * self._download_scalars(target @ target)[0]
        X, n_features, n_samples = operator.matrix, operator.n_features, operator.n_samples
        # Each holds coefficients, and then the operator's product with them.
        current, extrapolated, trial = xp.empty((3, n_features + n_samples))
        coef, fitted, trial_coef = current[:n_features], current[n_features:], trial[:n_features]
        coef[...] = device.upload(start)
        fitted[...] = operator.matvec_on_device(coef)
        extrapolated[...] = current
        residuals = xp.empty(n_samples)
        # Thread i of each block reads block i's state, which limits the number of blocks.
        n_blocks = min(-(-(n_features + n_samples) // (4 * BLOCK_THREADS)), BLOCK_THREADS)
        arguments = (
            _FistaProblem(
                n_features=n_features,
                n_samples=n_samples,
                l1=self.l1,
                l2=self.l2,
                positive=int(self.positive),
            ),
            operator.device_mean,
            self.squared_norms + (self.squared_norms == 0),
            operator.sqrt_weights,
            target.copy(),
            _FistaVectors(
                current=current, extrapolated=extrapolated, trial=trial, residuals=residuals
            ),
            xp.ones((n_blocks, _STATE_FIELDS)),
        )

        def run(phase: int, product: DeviceArray | None = None) -> None:
            device.launch(_FISTA_STEP, None, n_blocks * BLOCK_THREADS, phase, product, *arguments)

        gap, is_settled, n_iter = self._duality_gap(coef, target - fitted, target), True, 0
        while n_iter < max_iter and not (gap <= max_gap and is_settled):
            n_iter, previous = n_iter + 1, coef.copy()
            run(_BEGIN_ITERATION)
            for _ in range(_STEPS_PER_ITERATION):
                run(_PROPOSE, X.T @ residuals)
                run(_MEASURE, X @ trial_coef)
                run(_DECIDE)
            change, largest = self._download_scalars(
                xp.abs(coef - previous).max(), xp.abs(coef).max()
            )
            gap = self._duality_gap(coef, target - fitted, target)
            is_settled = change <= tol * largest
        return device.download(coef), gap, n_iter

    def _duality_gap(self, coef: DeviceArray, residuals: DeviceArray, target: DeviceArray) -> float:
        """Return the gap to the dual point that is the residuals, scaled down to be feasible."""
        xp = self.operator.device.xp
        correlations = self.operator.rmatvec_on_device(residuals) - self.l2 * coef
        l1_norm, squares, residuals_dot_target, dual_norm, squared_gradient = (
            self._download_scalars(
                xp.abs(coef).sum(),
                residuals @ residuals + self.l2 * (coef @ coef),
                residuals @ target,
                (correlations if self.positive else xp.abs(correlations)).max(),
                correlations @ correlations,
            )
        )
        if not self.l1:  # no multiple of the residuals is then a dual point
            return squared_gradient / (2 * self.l2 or 1)
        scale = self.l1 / max(dual_norm, self.l1)
        return (1 + scale**2) * squares / 2 + self.l1 * l1_norm - scale * residuals_dot_target

    def _download_scalars(self, *values: DeviceArray) -> list[float]:
        device = self.operator.device
        return device.download(device.xp.stack(values)).tolist()
