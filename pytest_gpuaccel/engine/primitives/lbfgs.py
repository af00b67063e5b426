"""L-BFGS with its vectors on the device, by the steps of SciPy's L-BFGS-B without bounds.

A direction is a combination of the gradient g, the last steps s, and the changes y that those made
to the gradient. So the two-loop recursion runs on the host, on their dot products alone (Chen, Wang
and Zhou, 2014).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import optimize

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.primitives import line_search
from pytest_gpuaccel.engine.primitives.line_search import Trial

# Gives the value and the gradient at a vector of float64.
Objective: TypeAlias = Callable[[DeviceArray], tuple[DeviceArray, DeviceArray]]

# Up to so many parameters, SciPy has taken a step before the device's launches would end.
MAX_HOST_PARAMETERS = 1 << 14
_N_PAIRS = 10
# The pairs, and what else a step holds. Together they may take a quarter of the memory.
_N_VECTORS, _MEMORY_SHARE = 2 * _N_PAIRS + 10, 4
_EPSILON = float(np.finfo(float).eps)
_CONVERGED, _OUT_OF_STEPS, _OUT_OF_EVALUATIONS, _STUCK = range(4)


class Options(NamedTuple):
    """SciPy's, with its names and its defaults."""

    maxiter: int
    gtol: float
    ftol: float = 1e7 * _EPSILON
    maxls: int = 20
    maxfun: int = 15_000


class _Point(NamedTuple):
    x: DeviceArray
    value: np.float64
    gradient: DeviceArray
    largest_gradient: float


def suits(device: Device, n_parameters: int) -> bool:
    """Tell whether it is the better choice than SciPy's optimiser."""
    most = device.total_bytes // (8 * _N_VECTORS * _MEMORY_SHARE)
    return MAX_HOST_PARAMETERS < n_parameters <= most


def minimize(
    device: Device, objective: Objective, start: HostArray, options: Options
) -> optimize.OptimizeResult:
    """Return SciPy's `x`, `fun`, `nit`, `status`, `success` and `message`."""
    x, evaluator = device.upload(start.astype(np.float64)), _Evaluator(device, objective)
    evaluator.evaluate(x, x)
    point, n_iter = evaluator.last, 0
    history = _History(device, point.gradient)
    end = _CONVERGED if point.largest_gradient <= options.gtol else None
    while end is None:
        direction, slope = history.direction()
        step = np.float64(1) if n_iter else np.fmin((-slope) ** -0.5, line_search.LONGEST_STEP)
        along = partial(evaluator.try_step, point.x, direction)
        trial = line_search.search(
            along, Trial(np.float64(0), point.value, slope), step, options.maxls
        )
        if trial is None:
            end = None if history.slots else _STUCK
            history.slots.clear()
            continue
        before, point, n_iter = point.value, evaluator.last, n_iter + 1
        least_gain = options.ftol * max(abs(before), abs(point.value), 1)
        if n_iter >= options.maxiter:
            end = _OUT_OF_STEPS
        elif evaluator.count > options.maxfun:
            end = _OUT_OF_EVALUATIONS
        elif point.largest_gradient <= options.gtol or before - point.value <= least_gain:
            end = _CONVERGED
        else:
            history.advance(direction, slope, trial, point.gradient)
    like = _example(end)
    return optimize.OptimizeResult(
        x=device.download(point.x),
        fun=point.value,
        nit=n_iter,
        status=like.status,
        success=like.success,
        message=like.message,
    )


class _Evaluator:
    """Counts the objective's calls, and keeps the last one's point."""

    def __init__(self, device: Device, objective: Objective) -> None:
        self._device, self._objective, self.count = device, objective, 0

    def evaluate(self, x: DeviceArray, direction: DeviceArray) -> np.float64:
        """Return the slope along the direction, with one wait for all the results."""
        device, (value, gradient) = self._device, self._objective(x)
        slope = (gradient * direction).sum()  # CuPy's `@` takes twice as long to launch
        found = device.download(device.xp.stack([value, slope, abs(gradient).max()]))
        self.last, self.count = _Point(x, found[0], gradient, found[2]), self.count + 1
        return found[1]

    def try_step(self, start: DeviceArray, direction: DeviceArray, step: np.float64) -> Trial:
        slope = self.evaluate(start + float(step) * direction, direction)
        return Trial(step, self.last.value, slope)


class _History:
    """A row for g, and one for s and one for y in each slot, with their dot products."""

    def __init__(self, device: Device, gradient: DeviceArray) -> None:
        self._device, self._rows = device, device.xp.zeros((1 + 2 * _N_PAIRS, len(gradient)))
        # Those of two steps are never needed, nor those of a step with an earlier change.
        self._products = np.zeros((len(self._rows), len(self._rows)))
        # The rows of the steps, from the oldest on. Each one's change is in the next row.
        self.slots: list[int] = []
        self._rows[0] = gradient
        self._update_products(slice(1))

    def direction(self) -> tuple[DeviceArray, np.float64]:
        """Return -H g, and the slope along it."""
        products, weights = self._products, np.zeros(len(self._rows))
        weights[0], alphas = -1, {}
        for s in reversed(self.slots):
            alphas[s] = products[s] @ weights / products[s, s + 1]
            weights[s + 1] -= alphas[s]
        for s in self.slots[-1:]:
            weights *= products[s, s + 1] / products[s + 1, s + 1]
        for s in self.slots:
            weights[s] += alphas[s] - products[s + 1] @ weights / products[s, s + 1]
        return self._device.upload(weights) @ self._rows, products[0] @ weights

    def advance(
        self, direction: DeviceArray, slope: np.float64, trial: Trial, gradient: DeviceArray
    ) -> None:
        """Take the new gradient, and the pair that led to it if that shows a positive curvature."""
        xp, rows, changed = self._device.xp, self._rows, slice(1)
        if trial.slope - slope > _EPSILON * -slope:
            s = self.slots.pop(0) if len(self.slots) == _N_PAIRS else 1 + 2 * len(self.slots)
            xp.multiply(direction, float(trial.step), out=rows[s])
            xp.subtract(gradient, rows[0], out=rows[s + 1])
            self.slots.append(s)
            changed = slice(0, s + 2, s + 1)  # g and y
        rows[0] = gradient
        self._update_products(changed)

    def _update_products(self, changed: slice) -> None:
        found = self._device.download(self._rows[changed] @ self._rows.T)
        self._products[changed], self._products[:, changed] = found, found.T


@cache
def _example(end: int) -> optimize.OptimizeResult:
    """Return that of a tiny run which ends so, since SciPy's words change between releases."""
    sign, limit = -1 if end == _STUCK else 1, "maxfun" if end == _OUT_OF_EVALUATIONS else "maxiter"
    return optimize.minimize(
        lambda x: (x[0] ** 4, sign * 4 * x**3),
        [3.0 * (end != _CONVERGED)],
        method="L-BFGS-B",
        jac=True,
        options={limit: 1, "maxls": 1},
    )
