"""Newton's method for a smooth convex loss with L1 and L2 penalties.

Each step minimises a quadratic model of the loss under the exact penalties. With L1 that takes
rounds: proximal steps to find which parameters are zero, then a linear solve for the others.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.linear_model.hessians import Hessian, Part

# Gives the value and the gradient.
Loss = Callable[[HostArray], tuple[float, HostArray]]


class _Effort(NamedTuple):
    """The most for one of Newton's steps; and in each round."""

    rounds: int
    proximal_steps: int
    solves: int


_EPSILON = float(np.finfo(np.float64).eps)
# Shares of the Hessian's diagonal that keep a singular one solvable, at first and at the end.
_FIRST_DAMPING, _MIN_DAMPING = 1e-4, 1e-12
# With a whole Hessian and with one whose every product needs the data.
_WITH_WHOLE, _BY_PRODUCTS = _Effort(10, 20, 10), _Effort(3, 100, 1)
_MAX_HALVINGS = 40
# Where columns far from zero nearly repeat each other, the damping can outweigh the curvature along
# a step. Such a step says nothing of what is left to gain, and the damping is then cut by this.
_EASING = 0.01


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


class Solution(NamedTuple):
    point: HostArray
    steps: int
    converged: bool
    objective: float


def minimise(
    loss: Loss,
    hessian_at: Callable[[HostArray], Hessian],
    penalty: Penalty,
    point: HostArray,
    tolerance: float,
    most_steps: int,
    least_damping: float = _MIN_DAMPING,
) -> Solution:
    """It stops after a step that was to gain under `tolerance` squared, as a share of the whole."""
    value, gradient = loss(point)
    gain = easing = 1.0
    for step in range(1, most_steps + 1):
        hessian = hessian_at(point)
        damping = max(easing * max(_FIRST_DAMPING * min(gain, 1), least_damping), _EPSILON)
        slack = min(max(gain, _EPSILON) ** 0.25, 0.1)
        goal = _goal(hessian, penalty, point, gradient, damping, slack)
        objective = value + penalty.of(point)
        gain = max(penalty.of(point) - penalty.of(goal) - gradient @ (goal - point), 0.0)
        noise = 16 * _EPSILON * abs(objective)
        for halvings in range(_MAX_HALVINGS):
            share = 0.5**halvings
            trial = point + share * (goal - point) if halvings else goal
            value, gradient = loss(trial)
            if value + penalty.of(trial) <= objective - share * gain / 1e4 + noise:
                break
        else:
            return Solution(point, step, gain <= tolerance**2, objective)
        resistance, point = damping * hessian.diagonal @ (goal - point) ** 2, trial
        if not halvings and damping > _EPSILON and resistance > gain / 2 + noise:
            easing *= _EASING
        elif gain <= max(tolerance**2 * min(objective, 1), _EPSILON * noise) or (
            gain <= noise and not halvings
        ):
            return Solution(point, step, True, value + penalty.of(point))
    return Solution(point, most_steps, False, value + penalty.of(point))


def _goal(
    hessian: Hessian,
    penalty: Penalty,
    point: HostArray,
    gradient: HostArray,
    damping: float,
    slack: float,
) -> HostArray:
    """On wide data, L1 holds most parameters at zero, and those sit the step out."""
    kept = np.flatnonzero((point != 0) | (abs(gradient) >= penalty.l1))
    if hessian.is_whole or len(kept) == len(point):
        return _Model(hessian, penalty, point, gradient, damping).minimum(slack)
    goal, own_penalty = np.zeros_like(point), Penalty(penalty.l1[kept], penalty.l2[kept])
    if len(kept):
        model = _Model(Part(hessian, kept), own_penalty, point[kept], gradient[kept], damping)
        goal[kept] = model.minimum(slack)
    return goal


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
        self._effort = _WITH_WHOLE if hessian.is_whole else _BY_PRODUCTS
        self._point, self._gradient = centre, gradient
        # A column of zeros has no curvature, and no gradient either.
        curvature = hessian.diagonal + penalty.l2
        self._scale = np.where(curvature > 0, curvature, 1)
        self._damping = damping * self._scale

    def minimum(self, slack: float) -> HostArray:
        if not self._penalty.l1.any():
            self._move(slack)
            return self._point
        first = self._remoteness()
        for _ in range(self._effort.rounds):
            self._descend(slack * first)
            if self._remoteness() <= slack * first:
                break
            for _ in range(self._effort.solves):
                if not self._move(slack):
                    break
        return self._point

    def _remoteness(self) -> float:
        return np.sqrt(self._penalty.slope(self._point, self._gradient) ** 2 @ (1 / self._scale))

    def _times(self, move: HostArray) -> HostArray:
        return self._hessian.times(move) + self._damping * move

    def _descend(self, enough: float) -> None:
        """Beck and Teboulle's FISTA, which finds the zeros far sooner than solving would."""
        penalty, stiffness, pace = self._penalty, 1.0, 0
        ahead, gradient_ahead = self._point, self._gradient
        for _ in range(self._effort.proximal_steps):
            metric = stiffness * self._scale
            pull = metric * ahead - gradient_ahead
            trial = np.sign(pull) * np.maximum(abs(pull) - penalty.l1, 0) / (metric + penalty.l2)
            move = trial - ahead
            change = self._times(move)
            if move @ change > metric @ move**2:
                stiffness = 1.2 * (move @ change) / (self._scale @ move**2)
                continue
            gradient, progress = gradient_ahead + change, trial - self._point
            pace = 0 if (metric * move) @ progress < 0 else pace + 1
            momentum = pace / (pace + 3)
            ahead = trial + momentum * progress
            gradient_ahead = gradient + momentum * (gradient - self._gradient)
            self._point, self._gradient = trial, gradient
            if self._remoteness() <= enough:
                return

    def _move(self, slack: float) -> bool:
        """Solve for the parameters that are not held at zero. True where more became zero."""
        point, penalty = self._point, self._penalty
        signs = np.sign(point) * (penalty.l1 > 0)
        free = (signs != 0) | (penalty.l1 == 0)
        direction = np.zeros_like(point)
        if free.any():
            side = -penalty.slope(point, self._gradient)[free]
            direction[free] = self._hessian.solve(free, penalty.l2 + self._damping, side, slack)
        shrinking = direction * signs < 0
        reaches = np.where(shrinking, -point / np.where(shrinking, direction, 1), np.inf)
        # Up to here no sign changes, so the model is sure to fall.
        safe = min(reaches.min(), 1.0)
        for share in (*(each for each in 0.25 ** np.arange(6) if each > safe), safe):
            trial = np.where(reaches <= share, 0, point + share * direction)
            move = trial - point
            change = self._times(move)
            smooth = move @ (self._gradient + change / 2 + penalty.l2 * (point + move / 2))
            if smooth + penalty.l1 @ (abs(trial) - abs(point)) < 0:
                self._point, self._gradient = trial, self._gradient + change
                return bool(safe < 1)
        return False
