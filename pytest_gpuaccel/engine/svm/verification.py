"""Support vector machines, whose solvers can rightly stop at different points."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.engine.svm import _sklearn
from pytest_gpuaccel.engine.verification import convex, outputs, reruns, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    unless,
    unverifiable,
    worst,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR

# Of liblinear's objective, for each unit of `tol`.
_SLACK_PER_TOL = 0.1
# Of an unfinished dual objective: after a tie between pairs, the steps gain other amounts.
_OTHER_STEPS_SLACK = 0.1
# Both solvers see the kernel's values in float32.
_KERNEL_ROUNDING = float(np.finfo(np.float32).eps)


class _Dual(NamedTuple):
    """One pair of classes, or a regression: for each row, and with the intercept in its score."""

    coefficients: Any
    costs: Any
    scores: Any
    # The scores at which a coefficient would gain nothing by rising, and by falling.
    rising_goals: Any
    falling_goals: Any
    can_rise: Any
    can_fall: Any

    @property
    def violation(self) -> float:
        short = (self.rising_goals - self.scores)[self.can_rise].max(initial=0)
        return max(short, (self.scores - self.falling_goals)[self.can_fall].max(initial=0))

    @property
    def gain(self) -> float:
        """The dual objective. The intercept drops out, as the coefficients add up to zero."""
        goals = np.where(self.coefficients > 0, self.rising_goals, self.falling_goals)
        return float(self.coefficients @ (goals - self.scores / 2))


def kernel_fit(case: Comparison) -> Finding:
    """Another fit must meet libsvm's own test for stopping, and agree on unseen rows."""
    ours, theirs = case.ours, case.theirs
    solution = [name for name in _sklearn.LIBSVM_SOLUTION if "iter" not in name]
    if not (gaps := case.attribute_gaps(solution)[:2]):
        return SAME
    weights = case.weights
    X = case.X[weights > 0].astype(np.float64)
    if ours.kernel == "precomputed":
        X = np.pad(X[:, weights > 0], ((0, 0), (0, len(weights) - len(X))))
    elif wrong := case.gaps("support_vectors_", _dense(ours.support_vectors_, X), _rows(X, ours)):
        return differs(*wrong)
    duals, rounding = list(_duals(case, ours, X)), _KERNEL_ROUNDING * _largest_value(ours, X)
    for own in duals:
        size = abs(own.coefficients).sum()
        if (abs(own.coefficients) > own.costs * (1 + 1e-9)).any():
            return differs(*gaps, "a coefficient is out of its bounds")
        if abs(own.coefficients.sum()) > 1e-9 * size:
            return differs(*gaps, "the coefficients do not add up to zero")
        if not convex.is_cut_short(ours) and own.violation > (most := ours.tol + rounding * size):
            verdict = f"a score is {own.violation:.3g} from optimal, where {most:.3g} is allowed"
            return differs(*gaps, verdict)
    if convex.is_cut_short(ours):
        gain, best = (sum(each.gain for each in side) for side in (duals, _duals(case, theirs, X)))
        if gain < best - _OTHER_STEPS_SLACK * abs(best):
            return differs(
                *gaps, f"the dual objective is {gain:.6g}, and scikit-learn's {best:.6g}"
            )
    found = _on_unseen_rows(case)
    return differs(*gaps, found.cause) if found.outcome == "differs" else found


def _on_unseen_rows(case: Comparison) -> Finding:
    theirs = case.theirs
    draw = unseen.rows_between if theirs.kernel == "precomputed" else unseen.rows_like
    rows = draw(case.X).astype(np.float64)
    unit = 1.0 if is_classifier(theirs) else np.std(np.asarray(case.argument("y"), np.float64))
    # Neither side's scores are meant to be right to less than `tol`.
    unit = max(unit, theirs.tol / NEAR)

    def distance(model: Any, other: Any) -> float:
        return unseen.distance(_decisions(model, rows), _decisions(other, rows), unit)

    is_convex = theirs.kernel != "sigmoid" and (theirs.kernel != "poly" or theirs.coef0 >= 0)
    found = convex.judge_outputs(case, distance, has_one_optimum=is_convex)
    if not (found.agrees and _sklearn.libsvm_state(theirs).sigmoids.size):
        return found
    expected = theirs.predict_proba(rows)

    def gap_of(model: Any) -> float:
        return unseen.distance(model.predict_proba(rows), expected, 1.0)

    if (gap := gap_of(case.ours)) <= NEAR:
        return found
    # The sigmoids are fitted to the scores of five more fits, which are each `tol` from optimal.
    if any(gap <= 2 * gap_of(each) for each in reruns.with_other_rounding(case, _KERNEL_ROUNDING)):
        return worst(found, unverifiable("scikit-learn's own probabilities change with rounding"))
    return differs(f"on unseen rows its probabilities are off by {gap:.3g}")


def kernel_output(case: Comparison) -> Finding:
    """A pair's decision within rounding of zero can give its vote to either class."""
    if case.method == "predict_log_proba":
        return outputs.log_probabilities(case)
    model, gaps = case.theirs, case.output_gaps(floor=1e-3)
    has_votes = is_classifier(model) and case.method != "predict_proba"
    if not (gaps and has_votes and case.has_expected_form):
        return unless(gaps)
    decisions = _decisions(model, case.argument("X"))
    margin = case.tolerance * max(abs(decisions).max(), 1e-3)
    sure, open_votes = np.zeros((2, len(decisions), len(model.classes_)), int)
    for column, pair in zip(decisions.T, combinations(range(sure.shape[1]), 2), strict=True):
        sure[:, pair] += np.column_stack([column > margin, column < -margin])
        open_votes[:, pair] += (abs(column) <= margin)[:, None]
    if case.method != "decision_function":
        if not open_votes.any():
            return differs(*gaps)
        return outputs.among_labels(case, sure + open_votes >= sure.max(axis=1, keepdims=True))
    if model.decision_function_shape == "ovo" or case.output.shape != sure.shape:
        return differs(*gaps)
    moved = np.clip(np.round(case.output - case.expected), -open_votes, open_votes)
    wrong = case.gaps("the output", case.output - moved, case.expected)
    return unless(wrong, as_good("a pair of classes ties to rounding"))


def linear_fit(case: Comparison) -> Finding:
    model = case.theirs
    slack = (_SLACK_PER_TOL * model.tol + 1e-9) * _primal_objectives(case, model)
    problem = convex.Problem(
        lambda fit: _primal_objectives(case, fit),
        slack + 1e-12 * _primal_objectives(case, None),
        unit=1.0 if is_classifier(model) else np.std(np.asarray(case.argument("y"), np.float64)),
        has_same_steps=False,
        has_one_optimum=getattr(model, "penalty", "l2") == "l2",
    )
    return convex.judge_linear(case, problem)


def _dense(vectors: Any, X: Any) -> Any:
    """Sparse rows are compared by their products with one fixed vector."""
    return vectors @ np.linspace(1, 2, X.shape[1]) if sparse.issparse(vectors) else vectors


def _rows(X: Any, model: Any) -> Any:
    return _dense(X[model.support_], X)


def _largest_value(model: Any, X: Any) -> float:
    if model.kernel == "precomputed":
        return float(abs(X).max())
    if model.kernel in ("rbf", "sigmoid"):
        return 1.0
    square, gamma = row_norms(X, squared=True).max(), _sklearn.libsvm_state(model).gamma
    is_linear = model.kernel == "linear"
    return float(square if is_linear else (gamma * square + abs(model.coef0)) ** model.degree)


def _decisions(model: Any, X: Any) -> Any:
    """A column for each pair of classes, positive for the first."""
    if not is_classifier(model):
        return model.predict(X)[:, None]
    by_pair = copy.copy(model)
    by_pair.decision_function_shape = "ovo"
    decisions = by_pair.decision_function(X)
    return -decisions[:, None] if decisions.ndim == 1 else decisions


def _duals(case: Comparison, model: Any, X: Any) -> Iterator[_Dual]:
    """`X` holds the rows that have a weight."""
    weights = case.weights
    y, costs = np.ravel(case.argument("y"))[weights > 0], model.C * weights[weights > 0]
    nameless = copy.copy(model)
    vars(nameless).pop("feature_names_in_", None)
    decisions, state = _decisions(nameless, X), _sklearn.libsvm_state(model)
    by_row = np.zeros((len(state.counts) - 1, len(y)))
    by_row[:, model.support_] = state.coefficients.reshape(len(by_row), -1)
    if not is_classifier(model):
        own, y = by_row[0], y.astype(np.float64)
        rising = y - np.where(own >= 0, model.epsilon, -model.epsilon)
        falling = y + np.where(own <= 0, model.epsilon, -model.epsilon)
        yield _Dual(own, costs, decisions[:, 0], rising, falling, own < costs, own > -costs)
        return
    labels = np.searchsorted(model.classes_, y)
    costs, seen = costs * np.maximum(model.class_weight_, 0)[labels], np.unique(labels)
    for pair, (i, j) in enumerate(combinations(range(len(seen)), 2)):
        rows = np.flatnonzero((labels == seen[i]) | (labels == seen[j]))
        signs, bounds = np.where(labels[rows] == seen[i], 1.0, -1.0), costs[rows]
        own = np.where(signs > 0, by_row[j - 1, rows], by_row[i, rows])
        can_rise, can_fall = (
            own < np.where(signs > 0, bounds, 0),
            own > np.where(signs < 0, -bounds, 0),
        )
        bounds = np.where(signs * own < 0, 0, bounds)
        yield _Dual(own, bounds, decisions[rows, pair], signs, signs, can_rise, can_fall)


def _primal_objectives(case: Comparison, fitted: Any) -> Any:
    """With no fit, those of coefficients that are all zero."""
    model, y = case.theirs, np.ravel(case.argument("y"))
    slopes = np.atleast_2d(fitted.coef_) if fitted else np.zeros_like(np.atleast_2d(model.coef_))
    intercepts = np.resize(fitted.intercept_ if fitted else 0.0, len(slopes))
    scores, weights = case.X @ slopes.T + intercepts, case.weights
    costs = model.C * np.maximum(weights, 0)[:, None]
    if is_classifier(model):
        labels = np.searchsorted(model.classes_, y)
        by_class = sklearn_private.class_weights(model.class_weight, model.classes_, y, weights)
        seen = np.unique(labels[weights > 0])
        is_own = labels[:, None] == (seen[1:] if len(seen) == 2 else seen)
        costs = costs * np.where(is_own | (len(seen) == 2), by_class[labels, None], 1)
        excess = 1 - np.where(is_own, scores, -scores)
    else:
        excess = abs(scores - y.astype(np.float64)[:, None]) - model.epsilon
    losses = costs * np.maximum(excess, 0) ** (2 if model.loss.startswith("squared") else 1)
    penalised = np.column_stack([slopes, intercepts / model.intercept_scaling])
    is_l1 = getattr(model, "penalty", "l2") == "l1"
    return losses.sum(axis=0) + (abs(penalised) if is_l1 else penalised**2 / 2).sum(axis=1)
