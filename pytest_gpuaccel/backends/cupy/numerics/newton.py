"""Newton's method for a smooth convex loss with L1 and L2 penalties.

Each step minimises a quadratic model of the loss under the exact penalties. That takes several
linear solves, each on the parameters that are free to move within their present signs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.backends.cupy.numerics.curvature import Hessian
from pytest_gpuaccel.device.interface import HostArray

# Gives the value and the gradient.
Loss = Callable[[HostArray], tuple[float, HostArray]]

_EPSILON = float(np.finfo(np.float64).eps)
# Shares of the Hessian's diagonal that keep a singular one solvable, at first and at the end.
_FIRST_DAMPING, _LEAST_DAMPING = 1e-4, 1e-12
# Solves for one step, with a whole Hessian and with one whose every product needs the data.
_MOST_SOLVES = {True: 50, False: 6}
_MOST_HALVINGS = 40


class Penalty(NamedTuple):
    """The strength on each parameter."""

    l1: HostArray
    l2: HostArray

    def of(self, point: HostArray) -> float:
        return float(self.l1 @ abs(point) + self.l2 @ point**2 / 2)

    def slope(self, point: HostArray, gradient: HostArray) -> HostArray:
        """The least subgradient of the loss and the penalty, which is zero at the optimum."""
        smooth = gradient + self.l2 * point
        at_zero = np.sign(smooth) * np.maximum(abs(smooth) - self.l1, 0)
        return np.where(point == 0, at_zero, smooth + self.l1 * np.sign(point))


class Outcome(NamedTuple):
    point: HostArray
    steps: int
    converged: bool


def minimise(
    loss: Loss,
    hessian_at: Callable[[HostArray], Hessian],
    penalty: Penalty,
    point: HostArray,
    tolerance: float,
    most_steps: int,
) -> Outcome:
    """It stops after a step that was to gain under `tolerance` squared, as a share of the whole."""
    value, gradient = loss(point)
    gain = 1.0
    for step in range(1, most_steps + 1):
        hessian = hessian_at(point)
        damping = max(_FIRST_DAMPING * min(gain, 1), _LEAST_DAMPING)
        model = _Model(hessian, penalty, point, gradient, damping)
        goal = model.minimum(slack=1e-6 if hessian.is_whole else min(gain**0.25, 0.1))
        objective = value + penalty.of(point)
        gain = max(penalty.of(point) - penalty.of(goal) - gradient @ (goal - point), 0.0)
        noise = 16 * _EPSILON * abs(objective)
        for halvings in range(_MOST_HALVINGS):
            share = 0.5**halvings
            trial = point + share * (goal - point) if halvings else goal
            value, gradient = loss(trial)
            if value + penalty.of(trial) <= objective - share * gain / 1e4 + noise:
                break
        else:
            return Outcome(point, step, converged=gain <= tolerance**2)
        point = trial
        if gain <= max(tolerance**2 * min(objective, 1), _EPSILON * noise) or (
            gain <= noise and not halvings
        ):
            return Outcome(point, step, converged=True)
    return Outcome(point, most_steps, converged=False)


class _Model:
    """The loss as a quadratic around `centre`."""

    def __init__(
        self,
        hessian: Hessian,
        penalty: Penalty,
        centre: HostArray,
        gradient: HostArray,
        damping: float,
    ) -> None:
        self._hessian, self._penalty = hessian, penalty
        self._point, self._gradient = centre, gradient
        # A column of zeros has no curvature, and no gradient either.
        curvature = hessian.diagonal + penalty.l2
        self._scale = np.where(curvature > 0, curvature, 1)
        self._damping = damping * self._scale

    def minimum(self, slack: float) -> HostArray:
        first = None
        for _ in range(_MOST_SOLVES[self._hessian.is_whole] if self._penalty.l1.any() else 1):
            slope = self._penalty.slope(self._point, self._gradient)
            size = np.sqrt(slope**2 @ (1 / self._scale))
            first = first or size
            if size <= slack * first or not self._move(slope, slack):
                break
        return self._point

    def _move(self, slope: HostArray, slack: float) -> bool:
        point, penalty = self._point, self._penalty
        signs = np.where(point == 0, -np.sign(slope), np.sign(point)) * (penalty.l1 > 0)
        direction = self._direction(slope, signs, slack)
        shrinking = direction * signs < 0
        # Up to here no sign changes, so the model is sure to fall.
        reaches = np.where(shrinking, -point / np.where(shrinking, direction, 1), np.inf)
        safe = min(reaches.min(), 1.0)
        shares = [share for share in 0.25 ** np.arange(6) if share > safe]
        for share in (*shares, safe):
            trial = np.where(reaches <= share, 0, point + share * direction)
            move = trial - point
            change = self._hessian.times(move) + self._damping * move
            smooth = move @ (self._gradient + change / 2 + penalty.l2 * (point + move / 2))
            if smooth + penalty.l1 @ (abs(trial) - abs(point)) < 0:
                self._point, self._gradient = trial, self._gradient + change
                return True
        return False

    def _direction(self, slope: HostArray, signs: HostArray, slack: float) -> HostArray:
        """A parameter at zero stays there if the solve would take it against its slope."""
        free = (signs != 0) | (self._penalty.l1 == 0)
        added = self._penalty.l2 + self._damping
        for _ in range(_MOST_SOLVES[self._hessian.is_whole] // 2):
            direction = np.zeros_like(slope)
            direction[free] = self._hessian.solve(free, added, -slope[free], slack)
            contrary = (self._point == 0) & (direction * signs < 0)
            free &= ~contrary
            if not (contrary.any() and free.any()):
                break
        return np.where(contrary, 0, direction)
