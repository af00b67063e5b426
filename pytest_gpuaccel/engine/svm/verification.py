"""Verification of support vector machines, whose solvers can rightly stop at different points."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.svm import _sklearn
from pytest_gpuaccel.engine.verification import convex, outputs, reruns, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
    unverifiable,
    worst,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR

_KernelSvm: TypeAlias = SVC | SVR | OneClassSVM
_LinearSvm: TypeAlias = LinearSVC | LinearSVR
# An array or a sparse matrix, on the host.
_HostMatrix: TypeAlias = Any

# A fraction of liblinear's objective, for each unit of `tol`.
_SLACK_PER_TOL = 0.1
# A fraction of an unfinished dual objective: after a tie between pairs, steps gain other amounts.
_OTHER_STEPS_SLACK = 0.1
# Both solvers see the kernel's values in float32.
_KERNEL_ROUNDING = float(np.finfo(np.float32).eps)


class _DualSolution(NamedTuple):
    """A solved problem, with a value for each row. The scores include the intercept."""

    coefficients: HostArray
    costs: HostArray
    scores: HostArray
    # The scores at which a coefficient would gain nothing by increasing, and by decreasing.
    increase_targets: HostArray
    decrease_targets: HostArray
    can_increase: HostArray
    can_decrease: HostArray
    # What the coefficients must add up to. The intercept matters only where that is not zero.
    total: float = 0.0
    intercept: float = 0.0

    @property
    def violation(self) -> float:
        """The most by which a score breaks the conditions of optimality (KKT)."""
        shortfall = (self.increase_targets - self.scores)[self.can_increase].max(initial=0)
        excess = (self.scores - self.decrease_targets)[self.can_decrease].max(initial=0)
        return max(shortfall, excess)

    @property
    def is_at_bounds(self) -> bool:
        """Whether no coefficient is free but for rounding, so that many intercepts will do."""
        sizes = abs(self.coefficients)
        return bool((np.minimum(sizes, self.costs - sizes) <= 1e-9 * self.costs).all())

    @property
    def objective(self) -> float:
        """The dual objective, in which the intercept has no part."""
        targets = np.where(self.coefficients > 0, self.increase_targets, self.decrease_targets)
        return (
            float(self.coefficients @ (targets - self.scores / 2)) + self.total * self.intercept / 2
        )


def kernel_fit(case: Comparison[_KernelSvm]) -> Finding:
    """Judge a fit. If it differs, it must meet libsvm's stopping rule and agree on unseen rows."""
    ours, theirs = case.ours, case.theirs
    solution = [name for name in _sklearn.LIBSVM_SOLUTION if "iter" not in name]
    if not (gaps := case.attribute_gaps(solution)[:2]):
        return SAME
    if wrong := _public_gaps(case):
        return differs(*wrong)
    weights = case.weights
    X = case.X[weights > 0].astype(np.float64)
    if ours.kernel == "precomputed":
        X = np.pad(X[:, weights > 0], ((0, 0), (0, len(weights) - len(X))))
    elif wrong := case.gaps(
        "support_vectors_", _comparable(ours.support_vectors_, X), _support_rows(X, ours)
    ):
        return differs(*wrong)
    duals = list(_dual_solutions(case, ours, X))
    rounding = _KERNEL_ROUNDING * _largest_kernel_value(ours, X)
    for dual in duals:
        size = abs(dual.coefficients).sum()
        if (abs(dual.coefficients) > dual.costs * (1 + 1e-9)).any():
            return differs(*gaps, "a coefficient is out of its bounds")
        if abs(dual.coefficients.sum() - dual.total) > 1e-9 * size:
            return differs(*gaps, f"the coefficients do not add up to {dual.total or 'zero'}")
        limit = ours.tol + rounding * size
        if not convex.is_cut_short(ours) and dual.violation > limit:
            limit += _distance_rounding(case, X, size)
            if dual.violation <= limit:
                continue
            verdict = f"a score is {dual.violation:.3g} from optimal, where {limit:.3g} is allowed"
            return differs(*gaps, verdict)
    if convex.is_cut_short(ours):
        objective = sum(dual.objective for dual in duals)
        best = sum(dual.objective for dual in _dual_solutions(case, theirs, X))
        if objective < best - _OTHER_STEPS_SLACK * abs(best):
            return differs(
                *gaps, f"the dual objective is {objective:.6g}, and scikit-learn's {best:.6g}"
            )
    found = _on_unseen_rows(case, has_one_intercept=not (duals[0].total and duals[0].is_at_bounds))
    return differs(*gaps, found.cause) if found.outcome == "differs" else found


def _public_gaps(case: Comparison[_KernelSvm]) -> list[str]:
    """The public attributes must be the private ones that libsvm predicts from."""
    model, state = case.ours, _sklearn.libsvm_state(case.ours)
    sign = -1 if isinstance(model, SVC) and len(model.classes_) == 2 else 1
    public = model.dual_coef_
    coefficients = np.ravel(public.toarray() if sparse.issparse(public) else public)
    return [
        *case.gaps("dual_coef_", coefficients, sign * state.coefficients),
        *case.gaps("intercept_", model.intercept_, sign * state.intercepts),
    ]


def one_class_fit(case: Comparison[OneClassSVM]) -> Finding:
    """As `kernel_fit`, for a model whose `offset_` follows from its intercept."""
    expected = -_sklearn.libsvm_state(case.ours).intercepts
    return worst(
        differs_if_any(case.gaps("offset_", case.ours.offset_, expected)), kernel_fit(case)
    )


def one_class_output(case: Comparison[OneClassSVM]) -> Finding:
    """Judge an output. A row whose decision is within rounding of zero can have either label."""
    model, offset = case.theirs, float(abs(case.theirs.offset_).max())
    if case.method != "predict":
        # A decision is what is left of a sum once the offset is taken from it.
        return differs_if_any(case.output_gaps(floor=1e-3 * max(offset, 1)))
    if not ((gaps := case.output_gaps()) and case.has_expected_form):
        return differs_if_any(gaps)
    decisions = model.decision_function(case.argument("X"))
    margin = case.tolerance * max(float(abs(decisions).max()), 1e-3 * max(offset, 1))
    is_tied = (abs(decisions) <= margin) & (abs(case.output) == 1)
    if is_tied[case.output != case.expected].all():
        return as_good("a row is on the boundary, to rounding")
    return differs(*gaps)


def _on_unseen_rows(case: Comparison[_KernelSvm], *, has_one_intercept: bool) -> Finding:
    theirs = case.theirs
    draw = unseen.rows_between if theirs.kernel == "precomputed" else unseen.rows_like
    rows = draw(case.X).astype(np.float64)
    unit = float(is_classifier(theirs))
    if isinstance(theirs, SVR):
        unit = np.std(np.asarray(case.argument("y"), np.float64))
    # Neither side's scores are meant to be right to less than `tol`.
    unit = max(unit, theirs.tol / NEAR)

    def distance(model: _KernelSvm, other: _KernelSvm) -> float:
        return unseen.distance(_decisions(model, rows), _decisions(other, rows), unit)

    is_convex = theirs.kernel != "sigmoid" and (theirs.kernel != "poly" or theirs.coef0 >= 0)
    found = convex.judge_outputs(case, distance, has_one_optimum=is_convex and has_one_intercept)
    if not (found.agrees and _sklearn.libsvm_state(theirs).sigmoids.size):
        return found
    assert isinstance(theirs, SVC)
    assert isinstance(case.ours, SVC)
    expected = theirs.predict_proba(rows)

    def gap_of(model: SVC) -> float:
        return unseen.distance(model.predict_proba(rows), expected, 1.0)

    if (gap := gap_of(case.ours)) <= NEAR:
        return found
    # The sigmoids are fitted to the scores of five more fits, which are each `tol` from optimal.
    if any(gap <= 2 * gap_of(each) for each in reruns.with_other_rounding(case, _KERNEL_ROUNDING)):
        return worst(found, unverifiable("scikit-learn's own probabilities change with rounding"))
    return differs(f"on unseen rows its probabilities are off by {gap:.3g}")


def kernel_output(case: Comparison[SVC | SVR]) -> Finding:
    """Judge an output. A pair's decision within rounding of zero can vote for either class."""
    if case.method == "predict_log_proba":
        return outputs.log_probabilities(case)
    model, gaps = case.theirs, case.output_gaps(floor=1e-3)
    if isinstance(model, SVR) or case.method == "predict_proba":  # these take no votes
        return differs_if_any(gaps)
    if not (gaps and case.has_expected_form):
        return differs_if_any(gaps)
    decisions = _decisions(model, case.argument("X"))
    margin = case.tolerance * max(float(abs(decisions).max()), 1e-3)
    sure_votes, tied_votes = np.zeros((2, len(decisions), len(model.classes_)), np.int64)
    for column, pair in zip(decisions.T, combinations(range(sure_votes.shape[1]), 2), strict=True):
        sure_votes[:, pair] += np.column_stack([column > margin, column < -margin])
        tied_votes[:, pair] += (abs(column) <= margin)[:, None]
    if case.method != "decision_function":
        if not tied_votes.any():
            return differs(*gaps)
        return outputs.among_labels(
            case, sure_votes + tied_votes >= sure_votes.max(axis=1, keepdims=True)
        )
    if model.decision_function_shape == "ovo" or case.output.shape != sure_votes.shape:
        return differs(*gaps)
    moved = np.clip(np.round(case.output - case.expected), -tied_votes, tied_votes)
    wrong = case.gaps("the output", case.output - moved, case.expected)
    return differs_if_any(wrong, as_good("a pair of classes ties to rounding"))


def linear_fit(case: Comparison[_LinearSvm]) -> Finding:
    """Judge a LinearSVC or a LinearSVR by liblinear's primal objective."""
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


def _comparable(vectors: _HostMatrix, X: _HostMatrix) -> HostArray:
    """Return dense rows as they are, and sparse ones as their products with one fixed vector."""
    return vectors @ np.linspace(1, 2, X.shape[1]) if sparse.issparse(vectors) else vectors


def _support_rows(X: _HostMatrix, model: _KernelSvm) -> HostArray:
    return _comparable(X[model.support_], X)


def _largest_kernel_value(model: _KernelSvm, X: _HostMatrix) -> float:
    if model.kernel == "precomputed":
        return float(abs(X).max())
    if model.kernel in ("rbf", "sigmoid"):
        return 1.0
    square, gamma = row_norms(X, squared=True).max(), _sklearn.libsvm_state(model).gamma
    is_linear = model.kernel == "linear"
    return float(square if is_linear else (gamma * square + abs(model.coef0)) ** model.degree)


def _distance_rounding(case: Comparison[_KernelSvm], X: _HostMatrix, size: float) -> float:
    """Return how far the RBF kernel's rounding moves a score, for coefficients of this total size.

    Both solvers take distances from products, which lose digits far from the origin. The bound on
    that is loose, so scikit-learn's own fit must show it.
    """
    model = case.theirs
    if model.kernel != "rbf":
        return 0.0
    exponent = _sklearn.libsvm_state(model).gamma * row_norms(X, squared=True).max()
    bound = 4 * float(np.finfo(np.float64).eps * exponent) * size
    return min(bound, 4 * max(dual.violation for dual in _dual_solutions(case, model, X)))


def _decisions(model: _KernelSvm, X: _HostMatrix) -> HostArray:
    """Return a column for each pair of classes, positive for the first."""
    if isinstance(model, SVR):
        return model.predict(X)[:, None]
    if isinstance(model, OneClassSVM):
        return model.decision_function(X)[:, None]
    by_pair = copy.copy(model)
    by_pair.decision_function_shape = "ovo"
    decisions = by_pair.decision_function(X)
    return -decisions[:, None] if decisions.ndim == 1 else decisions


def _dual_solutions(
    case: Comparison[_KernelSvm], model: _KernelSvm, X: _HostMatrix
) -> Iterator[_DualSolution]:
    """Yield the solution of each of the model's problems. `X` holds the rows that have a weight."""
    is_kept = case.weights > 0
    weights, unnamed = case.weights[is_kept], copy.copy(model)
    vars(unnamed).pop("feature_names_in_", None)
    decisions, state = _decisions(unnamed, X), _sklearn.libsvm_state(model)
    by_row = np.zeros((len(state.n_support) - 1, len(weights)))
    by_row[:, model.support_] = state.coefficients.reshape(len(by_row), -1)
    if isinstance(model, OneClassSVM):
        coefficients, zeros = by_row[0], np.zeros(len(weights))
        yield _DualSolution(
            *(coefficients, np.where(coefficients < 0, 0, weights), decisions[:, 0], zeros, zeros),
            can_increase=coefficients < weights,
            can_decrease=coefficients > 0,
            total=model.nu * weights.sum(),
            intercept=state.intercepts[0],
        )
        return
    y, costs = np.ravel(case.argument("y"))[is_kept], model.C * weights
    if isinstance(model, SVR):
        coefficients, y = by_row[0], y.astype(np.float64)
        increase_targets = y - np.where(coefficients >= 0, model.epsilon, -model.epsilon)
        decrease_targets = y + np.where(coefficients <= 0, model.epsilon, -model.epsilon)
        yield _DualSolution(
            coefficients,
            costs,
            decisions[:, 0],
            increase_targets,
            decrease_targets,
            coefficients < costs,
            coefficients > -costs,
        )
        return
    labels: HostArray = np.searchsorted(model.classes_, y)
    costs, seen = costs * np.maximum(model.class_weight_, 0)[labels], np.unique(labels)
    for pair, (i, j) in enumerate(combinations(range(len(seen)), 2)):
        rows = np.flatnonzero((labels == seen[i]) | (labels == seen[j]))
        signs, bounds = np.where(labels[rows] == seen[i], 1.0, -1.0), costs[rows]
        coefficients = np.where(signs > 0, by_row[j - 1, rows], by_row[i, rows])
        can_increase = coefficients < np.where(signs > 0, bounds, 0)
        can_decrease = coefficients > np.where(signs < 0, -bounds, 0)
        bounds = np.where(signs * coefficients < 0, 0, bounds)
        yield _DualSolution(
            coefficients, bounds, decisions[rows, pair], signs, signs, can_increase, can_decrease
        )


def _primal_objectives(case: Comparison[_LinearSvm], fitted: _LinearSvm | None) -> HostArray:
    """Return each problem's objective. With no fit, the coefficients are taken to be zero."""
    model, y = case.theirs, np.ravel(case.argument("y"))
    coef = np.atleast_2d(fitted.coef_) if fitted else np.zeros_like(np.atleast_2d(model.coef_))
    intercepts = np.resize(fitted.intercept_ if fitted else 0.0, len(coef))
    scores, weights = case.X @ coef.T + intercepts, case.weights
    costs = model.C * np.maximum(weights, 0)[:, None]
    if isinstance(model, LinearSVC):
        labels = np.searchsorted(model.classes_, y)
        class_weights = sklearn_private.class_weights(
            model.class_weight, model.classes_, y, weights
        )
        seen = np.unique(labels[weights > 0])
        is_positive = labels[:, None] == (seen[1:] if len(seen) == 2 else seen)
        costs = costs * np.where(is_positive | (len(seen) == 2), class_weights[labels, None], 1)
        excess = 1 - np.where(is_positive, scores, -scores)
    else:
        excess = abs(scores - y.astype(np.float64)[:, None]) - model.epsilon
    losses = costs * np.maximum(excess, 0) ** (2 if model.loss.startswith("squared") else 1)
    penalized = np.column_stack([coef, intercepts / model.intercept_scaling])
    is_l1 = getattr(model, "penalty", "l2") == "l1"
    return losses.sum(axis=0) + (abs(penalized) if is_l1 else penalized**2 / 2).sum(axis=1)
