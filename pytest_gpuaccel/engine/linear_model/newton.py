"""The proximal Newton method, for a smooth convex loss f with L1 and L2 penalties.

It minimises `f(w) + sum(l1 * |w|) + sum(l2 * w^2) / 2`. At w, with the gradient g and the Hessian
H of f, an iteration finds the step d that minimises a quadratic model under the exact penalties,

    g . d + d' (H + damping * diag(H + l2)) d / 2 + penalty(w + d)

and halves d until the objective falls by 1e-4 of the predicted decrease (Armijo's rule).

Without L1 that step is one linear solve. With L1 it takes rounds: FISTA finds which parameters
are zero, and linear solves then find the others.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.linear_model.hessians import Hessian, SubHessian

# Returns the value and the gradient.
Loss = Callable[[HostArray], tuple[float, HostArray]]


class _InnerLimits(NamedTuple):
    """The most rounds in a Newton iteration, and the most steps of each kind in a round."""

    rounds: int
    proximal_steps: int
    solves: int


_EPSILON = float(np.finfo(np.float64).eps)
# Fractions of the Hessian's diagonal that keep a singular one solvable, at first and at the end.
_FIRST_DAMPING, _MIN_DAMPING = 1e-4, 1e-12
# Every product with an implicit Hessian takes a pass over the data, so it gets fewer solves.
_EXPLICIT_LIMITS = _InnerLimits(rounds=10, proximal_steps=20, solves=10)
_IMPLICIT_LIMITS = _InnerLimits(rounds=3, proximal_steps=100, solves=1)
_MAX_HALVINGS = 40
# Where columns far from zero nearly repeat each other, the damping can outweigh the curvature along
# a step. Such a step says nothing of what is left to gain, and the damping is then cut by this.
_DAMPING_CUT = 0.01


class Penalty(NamedTuple):
    """The strengths of the two penalties on each parameter."""

    l1: HostArray
    l2: HostArray

    def value(self, point: HostArray) -> float:
        return float(self.l1 @ abs(point) + self.l2 @ point**2 / 2)

    def subgradient(self, point: HostArray, gradient: HostArray) -> HostArray:
        """Return the objective's subgradient of least norm, which is zero at the optimum."""
        smooth = gradient + self.l2 * point
        at_zero = np.sign(smooth) * np.maximum(abs(smooth) - self.l1, 0)
        return np.where(point == 0, at_zero, smooth + self.l1 * np.sign(point))


class Solution(NamedTuple):
    """Where a solver stopped."""

    point: HostArray
    n_iter: int
    converged: bool
    objective: float


def minimize(
    loss: Loss,
    hessian_at: Callable[[HostArray], Hessian],
    penalty: Penalty,
    point: HostArray,
    tol: float,
    max_iter: int,
    min_damping: float = _MIN_DAMPING,
) -> Solution:
    """Iterate from `point` until the predicted decrease is under `tol**2`.

    That limit is relative to the objective, where the objective is under 1. `hessian_at` is only
    called at the point that `loss` was last called at.
    """
    value, gradient = loss(point)
    decrease = damping_factor = 1.0
    for n_iter in range(1, max_iter + 1):
        hessian = hessian_at(point)
        usual_damping = max(_FIRST_DAMPING * min(decrease, 1), min_damping)
        damping = max(damping_factor * usual_damping, _EPSILON)
        rtol = min(max(decrease, _EPSILON) ** 0.25, 0.1)
        proposal = _minimize_model(hessian, penalty, point, gradient, damping, rtol)
        objective = value + penalty.value(point)
        penalty_decrease = penalty.value(point) - penalty.value(proposal)
        decrease = max(penalty_decrease - gradient @ (proposal - point), 0.0)
        rounding = 16 * _EPSILON * abs(objective)
        for halvings in range(_MAX_HALVINGS):
            step_size = 0.5**halvings
            trial = point + step_size * (proposal - point) if halvings else proposal
            value, gradient = loss(trial)
            if value + penalty.value(trial) <= objective - step_size * decrease / 1e4 + rounding:
                break
        else:
            return Solution(point, n_iter, decrease <= tol**2, objective)
        damping_term, point = damping * hessian.diagonal @ (proposal - point) ** 2, trial
        if not halvings and damping > _EPSILON and damping_term > decrease / 2 + rounding:
            damping_factor *= _DAMPING_CUT
        elif decrease <= max(tol**2 * min(objective, 1), _EPSILON * rounding) or (
            decrease <= rounding and not halvings
        ):
            return Solution(point, n_iter, True, value + penalty.value(point))
    return Solution(point, max_iter, False, value + penalty.value(point))


def _minimize_model(
    hessian: Hessian,
    penalty: Penalty,
    point: HostArray,
    gradient: HostArray,
    damping: float,
    rtol: float,
) -> HostArray:
    """Return the model's minimum. On wide data, it leaves out what L1 holds at zero."""
    active = np.flatnonzero((point != 0) | (abs(gradient) >= penalty.l1))
    if hessian.is_explicit or len(active) == len(point):
        return _QuadraticModel(hessian, penalty, point, gradient, damping).minimize(rtol)
    proposal = np.zeros_like(point)
    active_penalty = Penalty(penalty.l1[active], penalty.l2[active])
    if len(active):
        model = _QuadraticModel(
            SubHessian(hessian, active), active_penalty, point[active], gradient[active], damping
        )
        proposal[active] = model.minimize(rtol)
    return proposal


class _QuadraticModel:
    """The loss as a damped quadratic around `center`, with the exact penalties."""

    def __init__(
        self,
        hessian: Hessian,
        penalty: Penalty,
        center: HostArray,
        gradient: HostArray,
        damping: float,
    ) -> None:
        self._hessian, self._penalty = hessian, penalty
        self._limits = _EXPLICIT_LIMITS if hessian.is_explicit else _IMPLICIT_LIMITS
        self._point, self._gradient = center, gradient
        # A column of zeros has no curvature, and no gradient either.
        curvature = hessian.diagonal + penalty.l2
        self._scale = np.where(curvature > 0, curvature, 1)
        self._damping = damping * self._scale

    def minimize(self, rtol: float) -> HostArray:
        """Return a point where the subgradient is about `rtol` of what it is at the centre."""
        if not self._penalty.l1.any():
            self._subspace_step(rtol)
            return self._point
        first_norm = self._subgradient_norm()
        for _ in range(self._limits.rounds):
            self._fista(rtol * first_norm)
            if self._subgradient_norm() <= rtol * first_norm:
                break
            for _ in range(self._limits.solves):
                if not self._subspace_step(rtol):
                    break
        return self._point

    def _subgradient_norm(self) -> float:
        subgradient = self._penalty.subgradient(self._point, self._gradient)
        return np.sqrt(subgradient**2 @ (1 / self._scale))

    def _damped_matvec(self, step: HostArray) -> HostArray:
        return self._hessian.matvec(step) + self._damping * step

    def _fista(self, threshold: float) -> None:
        """Take accelerated proximal steps, which find the zeros far sooner than solving would."""
        penalty, lipschitz, n_since_restart = self._penalty, 1.0, 0
        extrapolated, extrapolated_gradient = self._point, self._gradient
        for _ in range(self._limits.proximal_steps):
            metric = lipschitz * self._scale
            unshrunk = metric * extrapolated - extrapolated_gradient
            shrunk = np.sign(unshrunk) * np.maximum(abs(unshrunk) - penalty.l1, 0)
            trial = shrunk / (metric + penalty.l2)
            step = trial - extrapolated
            change = self._damped_matvec(step)
            if step @ change > metric @ step**2:
                lipschitz = 1.2 * (step @ change) / (self._scale @ step**2)
                continue
            gradient, progress = extrapolated_gradient + change, trial - self._point
            n_since_restart = 0 if (metric * step) @ progress < 0 else n_since_restart + 1
            momentum = n_since_restart / (n_since_restart + 3)
            extrapolated = trial + momentum * progress
            extrapolated_gradient = gradient + momentum * (gradient - self._gradient)
            self._point, self._gradient = trial, gradient
            if self._subgradient_norm() <= threshold:
                return

    def _subspace_step(self, rtol: float) -> bool:
        """Solve for the parameters that are not held at zero. Tell whether more became zero."""
        point, penalty = self._point, self._penalty
        signs = np.sign(point) * (penalty.l1 > 0)
        is_free = (signs != 0) | (penalty.l1 == 0)
        direction = np.zeros_like(point)
        if is_free.any():
            b = -penalty.subgradient(point, self._gradient)[is_free]
            direction[is_free] = self._hessian.solve(is_free, penalty.l2 + self._damping, b, rtol)
        shrinking = direction * signs < 0
        breakpoints = np.where(shrinking, -point / np.where(shrinking, direction, 1), np.inf)
        # Up to here no sign changes, so the model is sure to fall.
        safe = min(breakpoints.min(), 1.0)
        for step_size in (*(each for each in 0.25 ** np.arange(6) if each > safe), safe):
            trial = np.where(breakpoints <= step_size, 0, point + step_size * direction)
            step = trial - point
            change = self._damped_matvec(step)
            smooth = step @ (self._gradient + change / 2 + penalty.l2 * (point + step / 2))
            if smooth + penalty.l1 @ (abs(trial) - abs(point)) < 0:
                self._point, self._gradient = trial, self._gradient + change
                return bool(safe < 1)
        return False
