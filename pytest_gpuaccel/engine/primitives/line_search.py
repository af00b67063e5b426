"""The line search of Moré and Thuente (1994), with the constants that L-BFGS-B gives it.

It looks for a step t that meets the strong Wolfe conditions,

    f(t) <= f(0) + _DECREASE * t * f'(0)        |f'(t)| <= _CURVATURE * |f'(0)|

and chooses each trial by interpolation, within an interval that it first widens and then narrows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_DECREASE, _CURVATURE = 1e-3, 0.9
# The search ends in an interval this narrow, as a share of its upper end.
_NARROWEST = 0.1
LONGEST_STEP = 1e10
# Before there is a bracket, a trial goes on by between these multiples of the last advance.
_EXTRAPOLATION = 1.1, 4.0
# In two trials, a bracket must shrink to this share.
_SHRINKAGE = 0.66


class Trial(NamedTuple):
    """A point on the line. NumPy's floats turn a division by zero into infinity."""

    step: np.float64
    value: np.float64
    slope: np.float64

    def less_line(self, slope: np.float64) -> Trial:
        """Return it for the function less a line through the origin."""
        return Trial(self.step, self.value - self.step * slope, self.slope - slope)


def search(
    evaluate: Callable[[np.float64], Trial], origin: Trial, step: np.float64, max_trials: int
) -> Trial | None:
    """Return the last trial, or None if the line does not descend or the trials run out."""
    if origin.slope >= 0:
        return None
    best = other = origin
    required, is_bracketed, has_risen_below = _DECREASE * origin.slope, False, False
    low, high = np.float64(0), step + _EXTRAPOLATION[1] * step
    widths = 2 * LONGEST_STEP, LONGEST_STEP
    for _ in range(max_trials):
        trial = evaluate(step)
        is_lower = trial.value <= origin.value + step * required
        if (
            (is_lower and abs(trial.slope) <= -_CURVATURE * origin.slope)
            or (is_bracketed and _is_exhausted(step, low, high))
            or (step == LONGEST_STEP and is_lower and trial.slope <= required)
            or (step == 0 and not (is_lower and trial.slope < required))
        ):
            return trial
        has_risen_below |= bool(is_lower and trial.slope >= 0)
        # Until then, a gain that is too small is measured against the required one.
        tilts = not (has_risen_below or is_lower) and trial.value <= best.value
        tilt = required if tilts else np.float64(0)
        b, o, t = (each.less_line(tilt) for each in (best, other, trial))
        with np.errstate(all="ignore"):
            step = _next_step(b, o, t, (low, high), is_bracketed=is_bracketed)
        if t.value > b.value:
            other, is_bracketed = trial, True
        elif _slopes_differ(b, t):
            best, other, is_bracketed = trial, best, True
        else:
            best = trial
        if is_bracketed:
            low, high = sorted((best.step, other.step))
            if high - low >= _SHRINKAGE * widths[0]:
                step = best.step + (other.step - best.step) / 2
            widths = widths[1], float(high - low)
        else:
            low, high = (step + each * (step - best.step) for each in _EXTRAPOLATION)
        step = np.fmin(np.fmax(step, 0), LONGEST_STEP)
        if is_bracketed and _is_exhausted(step, low, high):
            step = best.step
    return None


def _is_exhausted(step: np.float64, low: np.float64, high: np.float64) -> bool:
    return bool(step <= low or step >= high or high - low <= _NARROWEST * high)


def _slopes_differ(first: Trial, second: Trial) -> bool:
    return bool(np.sign(first.slope) * second.slope < 0)


def _next_step(
    best: Trial,
    other: Trial,
    trial: Trial,
    limits: tuple[np.float64, np.float64],
    *,
    is_bracketed: bool,
) -> np.float64:
    """The paper's four cases. `best` and `other` are the interval's ends before the trial."""
    advance = trial.step - best.step
    if trial.value > best.value:
        cubic = best.step + _cubic_share(best, trial) * advance
        chord = (trial.value - best.value) / advance
        quadratic = best.step + best.slope / (best.slope - chord) / 2 * advance
        is_nearer = abs(cubic - best.step) < abs(quadratic - best.step)
        return cubic if is_nearer else cubic + (quadratic - cubic) / 2

    def distance(step: np.float64) -> np.float64:
        return abs(step - trial.step)

    onwards = limits[1] if advance > 0 else limits[0]
    secant = trial.step - trial.slope / (trial.slope - best.slope) * advance
    share = _cubic_share(trial, best)
    if _slopes_differ(best, trial):
        return max(secant, trial.step - share * advance, key=distance)
    if abs(trial.slope) < abs(best.slope):
        cubic = trial.step - share * advance if share < 0 else onwards
        if not is_bracketed:
            return np.clip(max(secant, cubic, key=distance), *limits)
        farthest = trial.step + _SHRINKAGE * (other.step - trial.step)
        return (min if advance > 0 else max)(farthest, min(secant, cubic, key=distance))
    if is_bracketed:
        return trial.step + _cubic_share(trial, other) * (other.step - trial.step)
    return onwards


def _cubic_share(start: Trial, end: Trial) -> np.float64:
    """Return where the cubic through both is least, from 0 at `start` to 1 at `end`, or NaN."""
    theta = 3 * (start.value - end.value) / (end.step - start.step) + start.slope + end.slope
    scale = max(abs(theta), abs(start.slope), abs(end.slope))  # against overflow
    root = np.sqrt((theta / scale) ** 2 - (start.slope / scale) * (end.slope / scale))
    gamma = np.copysign(scale * root, end.step - start.step)
    return (gamma - start.slope + theta) / (gamma - start.slope + gamma + end.slope)
