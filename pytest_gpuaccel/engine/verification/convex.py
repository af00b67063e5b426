"""Fits that minimise a convex objective, where solvers can rightly stop at different points.

The objective on the training rows can only show a difference. To agree, a fit's outputs on unseen
rows must be near scikit-learn's, or as near the optimum as those are.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from pytest_gpuaccel.engine.verification import reruns, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    unverifiable,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR

NOT_CONVERGED = "scikit-learn used up max_iter without converging"
# To find the optimum, scikit-learn gets this share of `tol`, and this many times its steps.
_TIGHTER, _LONGER, _MIN_STEPS = 1e-4, 30, 1000
# After this many steps, an unfinished fit must have this share of what scikit-learn's has gained.
_SOME_STEPS, _MIN_GAIN = 10, 0.5
_RESCALINGS = (0.9, 1.1)


@dataclass(frozen=True)
class Problem:
    """What a linear model minimises, and how exactly."""

    # One value for each target, or for each class that is fitted by itself.
    objective: Callable[[Any], Any]
    # By how much the solver's rule for stopping lets an objective miss the least.
    slack: Any
    # The least spread that the outputs are taken to have.
    unit: Any
    # Whether the GPU takes scikit-learn's own steps, so that unfinished fits can be compared.
    has_same_steps: bool = True
    # An L1 penalty, or none, can leave many optima, which differ on unseen rows.
    has_one_optimum: bool = True
    # Whether adding one number to all of a row's scores changes nothing.
    is_softmax: bool = False


def judge_linear(case: Comparison[Any], problem: Problem) -> Finding:
    """Judge `coef_` and `intercept_` by the objective, and then by outputs on unseen rows."""
    rows = unseen.rows_like(case.X).astype(np.float64)

    def outputs(model: Any) -> Any:
        scores = rows @ np.atleast_2d(model.coef_).astype(np.float64).T + model.intercept_
        return scores - scores.mean(axis=1, keepdims=True) if problem.is_softmax else scores

    def distance(model: object, other: object) -> float:
        return unseen.distance(outputs(model), outputs(other), problem.unit)

    gaps, apart = case.attribute_gaps(["coef_", "intercept_"]), distance(case.ours, case.theirs)
    if not gaps and apart <= case.tolerance:
        return SAME
    if verdict := _worse_objective(case, problem):
        return differs(*gaps, verdict)
    lead = problem.objective(case.theirs) - problem.objective(case.ours)
    is_iterative = getattr(case.theirs, "n_iter_", None) is not None
    found = judge_outputs(
        case,
        distance,
        has_one_optimum=problem.has_one_optimum,
        is_ahead=is_iterative and bool(np.any(lead > 1e-3 * problem.slack)),
    )
    return differs(*gaps, found.cause) if found.outcome == "differs" else found


def judge_outputs(
    case: Comparison[Any],
    distance: Callable[[Any, Any], float],
    *,
    has_one_optimum: bool,
    is_ahead: bool = False,
) -> Finding:
    """Judge a fit whose objective is as good. `distance` is between two models, on unseen rows."""
    ours, theirs = case.ours, case.theirs
    apart, is_unfinished = distance(ours, theirs), is_cut_short(theirs)
    if apart <= NEAR and not is_unfinished:
        return as_good("the solvers stop at different points near the optimum")
    if is_unfinished and is_cut_short(ours):
        return unverifiable(NOT_CONVERGED)
    optimum = _optimum(case)
    is_known = not is_cut_short(optimum)
    allowed = NEAR + (0 if is_unfinished else distance(theirs, optimum))
    if is_known and distance(ours, optimum) <= allowed:
        return as_good("it is as near the optimum as scikit-learn's fit, or nearer")
    if is_unfinished:
        return unverifiable(NOT_CONVERGED)
    if not is_known or is_ahead:  # in a flat valley, even a smaller `tol` does not find it
        return unverifiable("scikit-learn stops short of the optimum")
    if any(apart <= 2 * distance(model, theirs) for model in _reruns(case)):
        return unverifiable("scikit-learn's own fit changes as much with rounding or the seed")
    if not has_one_optimum:
        return unverifiable("it fits the training rows as well, but there can be many such fits")
    return differs(unseen.in_words(apart))


def is_cut_short(model: object) -> bool:
    """Tell whether a fit used up its `max_iter`."""
    steps, most = getattr(model, "n_iter_", None), getattr(model, "max_iter", None)
    if most is None and getattr(model, "solver_", "") in ("sag", "saga"):
        most = 1000  # Ridge's default for these
    return steps is not None and most is not None and 0 <= most <= np.max(steps)


def _worse_objective(case: Comparison[Any], problem: Problem) -> str | None:
    ours, theirs = (np.atleast_1d(problem.objective(each)) for each in (case.ours, case.theirs))
    slack = np.where(np.isnan(theirs), np.inf, problem.slack)
    theirs, whose = np.nan_to_num(theirs), "scikit-learn's"
    others: Iterator[Any] = _reruns(case)
    if is_cut_short(case.theirs) and not problem.has_same_steps:
        if is_cut_short(case.ours):  # either can be ahead
            start = problem.objective(_rescaled(case.theirs, 0))
            share = _MIN_GAIN if np.max(case.ours.n_iter_) >= _SOME_STEPS else 0
            theirs, others = np.maximum(theirs, start - share * (start - theirs)), iter(())
            whose = "the most that an unfinished fit may have"
        else:  # scikit-learn sets no standard, but a fit that has converged cannot be improved
            rescaled = [problem.objective(_rescaled(case.ours, by)) for by in _RESCALINGS]
            least = np.atleast_1d(np.min(rescaled, axis=0)) * (1 + max(case.theirs.tol, 1e-3))
            if (least + slack < ours).any():
                theirs, others, whose = least, iter(()), "that of its coefficients rescaled"
    seen = []
    for each in chain([theirs], (np.atleast_1d(problem.objective(model)) for model in others)):
        seen.append(each)
        if reruns.is_within_range(ours, seen, slack):
            return None
    worst = np.argmax(ours - theirs - slack)
    return f"the objective is {ours[worst]:.6g}, and {whose} {theirs[worst]:.6g}"


def _rescaled(model: Any, factor: float) -> Any:
    model = copy.copy(model)
    model.coef_, model.intercept_ = model.coef_ * factor, model.intercept_ * factor
    return model


def _reruns(case: Comparison[Any]) -> Iterator[Any]:
    """The GPU's solvers draw nothing, so scikit-learn's draws are no part of the answer."""
    for seed in reruns.SEEDS:
        seeded = {"random_state": seed} if hasattr(case.theirs, "random_state") else {}
        yield case.refit({"X": reruns.perturbed(case.X, seed)}, **seeded)


def _optimum(case: Comparison[Any]) -> Any:
    model = case.theirs
    changes = {"tol": model.tol * _TIGHTER} if hasattr(model, "tol") else {}
    if (steps := getattr(model, "n_iter_", None)) is not None:
        changes["max_iter"] = min(max(_LONGER * int(np.max(steps)), _MIN_STEPS), 2**31 - 1)
    return case.refit({"X": case.X.astype(np.float64)}, **changes)
