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

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Case
from pytest_gpuaccel.backends.cupy.parameters import parameter

# Shares of the objective: where a fit was cut short by `max_iter`, and for each unit of `tol`.
_CUT_SHORT_SLACK, _SLACK_PER_TOL = 0.1, 0.1
# Of the dual objective there: a step within a working set gains less than libsvm's best pair.
_FEWER_STEPS_SLACK = 0.3
# The sigmoids are fitted to scores that are themselves `tol` apart, on a few rows at worst.
_CHANCE_SLACK = 0.05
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


def kernel_fit(case: Case) -> list[str]:
    """Another fit agrees if it meets libsvm's own test for stopping, worked out on the CPU."""
    ours, theirs = case.ours, case.theirs
    if not (gaps := case.attribute_gaps(sklearn_private.LIBSVM_SOLUTION)):
        return []
    weights = _weights(case)
    X = case.X[weights > 0].astype(np.float64)
    if ours.kernel == "precomputed":
        X = np.pad(X[:, weights > 0], ((0, 0), (0, len(weights) - len(X))))
    elif wrong := case.gaps("support_vectors_", _dense(ours.support_vectors_, X), _rows(X, ours)):
        return wrong
    duals, rounding = list(_duals(case, ours, X)), _KERNEL_ROUNDING * _largest_value(ours, X)
    is_cut_short = theirs.fit_status_ or ours.fit_status_
    for own in duals:
        size = abs(own.coefficients).sum()
        if (abs(own.coefficients) > own.costs * (1 + 1e-9)).any():
            return [*gaps[:2], "a coefficient is out of its bounds"]
        if abs(own.coefficients.sum()) > 1e-9 * size:
            return [*gaps[:2], "the coefficients do not add up to zero"]
        if not is_cut_short and own.violation > (allowed := ours.tol + rounding * size):
            verdict = f"a score is {own.violation:.3g} from optimal, where {allowed:.3g} is allowed"
            return [*gaps[:2], verdict]
    if is_cut_short:
        gain, stock = (sum(each.gain for each in side) for side in (duals, _duals(case, theirs, X)))
        verdict = f"the dual objective is {gain:.6g}, and scikit-learn's {stock:.6g}"
        return [*gaps[:2], verdict] if gain < stock - _FEWER_STEPS_SLACK * abs(stock) else []
    if sklearn_private.libsvm_state(theirs).sigmoids.size:
        chances = [model.predict_proba(case.argument("X")) for model in (ours, theirs)]
        if (gap := abs(chances[0] - chances[1]).max()) > _CHANCE_SLACK:
            return [f"the training rows' probabilities differ by {gap:.3g}"]
    return []


def kernel_output(case: Case) -> list[str]:
    """A pair's decision within rounding of zero can give its vote to either class."""
    if case.method == "predict_log_proba":
        return case.gaps("the output's exponential", np.exp(case.output), np.exp(case.expected))
    if not (gaps := case.output_gaps(floor=1e-3)) or not is_classifier(case.theirs):
        return gaps
    decisions = abs(_decisions(case.theirs, case.argument("X")))
    is_close = decisions.min(axis=1) <= case.tolerance * max(decisions.max(), 1e-3)
    return gaps if case.method == "predict_proba" else case.output_gaps(is_close, floor=1e-3)


def linear_fit(case: Case) -> list[str]:
    """A fit that is nearer the optimum than scikit-learn's agrees. Each class has its own."""
    model = case.theirs
    ours, theirs = (_primal_objectives(case, each) for each in (case.ours, model))
    share = _SLACK_PER_TOL * model.tol + 1e-9
    untrained = _primal_objectives(case, None)
    slack = share * theirs + 1e-12 * untrained
    if max(model.n_iter_, case.ours.n_iter_) >= model.max_iter:
        slack = _CUT_SHORT_SLACK * untrained
    if ((ours <= theirs + slack) | np.isnan(theirs)).all():
        return []
    worst = np.argmax(ours - theirs - slack)
    verdict = f"the objective is {ours[worst]:.6g}, and scikit-learn's {theirs[worst]:.6g}"
    return [*case.attribute_gaps(["coef_", "intercept_"]), verdict]


def _weights(case: Case) -> Any:
    given, rows = case.argument("sample_weight"), case.X.shape[0]
    is_missing = given is None or not np.size(given)
    return np.ones(rows) if is_missing else np.broadcast_to(np.asarray(given, np.float64), rows)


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
    square, gamma = row_norms(X, squared=True).max(), sklearn_private.libsvm_state(model).gamma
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


def _duals(case: Case, model: Any, X: Any) -> Iterator[_Dual]:
    """`X` holds the rows that have a weight."""
    weights = _weights(case)
    y, costs = np.ravel(case.argument("y"))[weights > 0], model.C * weights[weights > 0]
    nameless = copy.copy(model)
    vars(nameless).pop("feature_names_in_", None)
    decisions, state = _decisions(nameless, X), sklearn_private.libsvm_state(model)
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


def _primal_objectives(case: Case, fitted: Any) -> Any:
    """With no fit, those of coefficients that are all zero."""
    model, y = case.theirs, np.ravel(case.argument("y"))
    slopes = np.atleast_2d(fitted.coef_) if fitted else np.zeros_like(np.atleast_2d(model.coef_))
    intercepts = np.resize(fitted.intercept_ if fitted else 0.0, len(slopes))
    scores, weights = case.X @ slopes.T + intercepts, _weights(case)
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
    is_l1 = parameter(model, "penalty", "l2") == "l1"
    return losses.sum(axis=0) + (abs(penalised) if is_l1 else penalised**2 / 2).sum(axis=1)
