"""Verification of linear models by their objectives, written from scikit-learn's documentation."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logsumexp
from sklearn.linear_model import Ridge
from sklearn.preprocessing import label_binarize
from sklearn.utils.class_weight import compute_sample_weight

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.verification import convex, reruns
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

if TYPE_CHECKING:
    from sklearn.linear_model import (
        ElasticNet,
        LinearRegression,
        LogisticRegression,
        RidgeClassifier,
        RidgeCV,
    )

_LeastSquares: TypeAlias = "ElasticNet | LinearRegression | Ridge | RidgeClassifier | RidgeCV"

# On sparse data scikit-learn's folds stop short of their optimum, and leave-one-out loses digits.
_SPARSE_SCORE_SLACK = 0.01


def least_squares(case: Comparison[LinearRegression | Ridge]) -> Finding:
    """Judge a LinearRegression or a Ridge by its penalised squared errors."""
    return _judge_squared_errors(
        case, _targets(case), case.weights, getattr(case.theirs, "alpha", 0)
    )


def ridge_classifier(case: Comparison[RidgeClassifier]) -> Finding:
    """Judge the fit as a Ridge on targets of 1 and -1."""
    model, y, weights = case.theirs, case.argument("y"), case.weights
    if model.class_weight:
        weights = weights * compute_sample_weight(model.class_weight, y)
    signs = label_binarize(y, classes=model.classes_, neg_label=-1)
    return _judge_squared_errors(case, signs, weights, model.alpha)


def ridge_cv(case: Comparison[RidgeCV]) -> Finding:
    """Judge the choice of alpha, and then the fit as a Ridge with the alpha that it chose.

    Penalties that score alike can be chosen either way.
    """
    model, choice, expected = case.ours, SAME, case.theirs.best_score_
    if not np.isin(model.alpha_, np.asarray(model.alphas, float)).all():
        return differs_if_any(case.attribute_gaps(["alpha_"]))
    if gaps := _score_gaps(case, model.best_score_):
        # With almost no penalty, leaving one out divides by what is left of a cancellation.
        scores = (each.best_score_ for each in reruns.with_other_rounding(case))
        if np.isfinite(expected).all() and not any(_score_gaps(case, each) for each in scores):
            return differs(*gaps)
        choice = unverifiable("scikit-learn's own best_score_ changes with rounding")
    elif not np.array_equal(model.alpha_, case.theirs.alpha_):
        if _score_gaps(case, case.refit({}, alphas=np.unique(model.alpha_)).best_score_):
            return differs_if_any(case.attribute_gaps(["alpha_"]))
        choice = as_good("two values of alpha score alike")
    elif sparse.issparse(case.X) and case.attribute_gaps(["best_score_"]):
        choice = as_good("scikit-learn's scores on sparse input are inexact")

    def ridge(
        args: tuple[object, ...], kwargs: dict[str, object], changes: dict[str, object]
    ) -> Ridge:
        tol = 1e-4 if model.cv is not None else 1e-10
        reference = Ridge(model.alpha_, fit_intercept=model.fit_intercept, tol=tol)
        return reference.set_params(**changes).fit(*args, **kwargs)

    args = case.X, case.argument("y"), case.weights
    general: Comparison[_LeastSquares] = case
    as_ridge = replace(general, args=args, kwargs={}, theirs=ridge(args, {}, {}), repeat=ridge)
    fit = _judge_squared_errors(as_ridge, _targets(case), case.weights, model.alpha_)
    is_same = fit.agrees and not case.attribute_gaps(["coef_", "intercept_"])
    return choice if is_same else worst(choice, fit)


def _score_gaps(case: Comparison[RidgeCV], score: ArrayLike) -> list[str]:
    expected = case.theirs.best_score_
    fraction = _SPARSE_SCORE_SLACK if sparse.issparse(case.X) else 0
    floor = np.abs(expected).max() * fraction / case.tolerance
    if case.theirs.cv is None and case.theirs.scoring is None:  # the errors of an exact fit
        floor = max(floor, case.rounding * np.square(_targets(case)).mean())
    return case.gaps("best_score_", score, expected, floor)


def elastic_net(case: Comparison[ElasticNet]) -> Finding:
    """Judge the fit by its duality gap and its objective."""
    model, Y = case.theirs, _targets(case)
    weights = case.weights / case.weights.sum()

    def objectives(fit: _LeastSquares) -> HostArray:
        coef, residuals = _coef_and_residuals(case, fit, Y)
        penalties = model.l1_ratio * abs(coef) + (1 - model.l1_ratio) * coef**2 / 2
        if model.positive:
            penalties[coef < 0] = np.inf
        return weights @ residuals**2 / 2 + model.alpha * penalties.sum(axis=1)

    # Both sides stop once the duality gap is under this.
    slack = (model.tol + case.rounding) * _total_sum_of_squares(model, Y, weights)
    is_gap_large = np.any(case.ours.dual_gap_ > np.maximum(10 * model.dual_gap_, slack))
    if is_gap_large and not convex.is_cut_short(case.ours):
        return differs_if_any(case.attribute_gaps(["dual_gap_"]))
    problem = convex.Problem(
        objectives,
        slack,
        _spread(case, Y),
        has_same_steps=False,
        has_one_optimum=model.alpha * (1 - model.l1_ratio) > 0,
    )
    return convex.judge_linear(case, problem)


def logistic(case: Comparison[LogisticRegression]) -> Finding:
    """Judge the fit by the penalised log loss that its solver minimises."""
    model = case.theirs
    scaling = 1 if isinstance(model.intercept_scaling, str) else model.intercept_scaling
    solver = getattr(model, "solver_", model.solver)
    return judge_log_loss(case, solver, _logistic_penalties(model), scaling)


def judge_log_loss(
    case: Comparison[LogisticRegression],
    solver: str,
    penalties: tuple[float, float],
    intercept_scaling: float,
) -> Finding:
    """As `logistic`, with these L1 and L2 strengths relative to the summed loss."""
    model, weights = case.theirs, case.weights
    y = np.ravel(case.argument("y"))
    labels, rows = np.searchsorted(model.classes_, y), np.arange(len(y))
    class_weights = np.ones(len(model.classes_))
    if model.class_weight is not None:
        class_weights = sklearn_private.class_weights(
            model.class_weight, model.classes_, y, weights
        )
    l1, l2 = penalties
    is_softmax = len(model.coef_) > 1 and solver != "liblinear"

    def objective(fit: LogisticRegression) -> float:
        penalized = fit.coef_.astype(np.float64)
        scores = case.X @ penalized.T + fit.intercept_
        if len(penalized) == 1:
            scores = np.column_stack([np.zeros(len(y)), scores])
        if len(penalized) > 1 and not is_softmax:  # each class against the rest
            losses = np.logaddexp(0, scores)
            losses[rows, labels] = class_weights[labels] * np.logaddexp(0, -scores[rows, labels])
            losses = losses.sum(axis=1)
        else:
            losses = class_weights[labels] * (logsumexp(scores, axis=1) - scores[rows, labels])
        if solver == "liblinear" and model.fit_intercept:  # its intercept is one more feature
            penalized = np.append(penalized, fit.intercept_ / intercept_scaling)
        penalty = l1 * abs(penalized).sum() + l2 * np.square(penalized).sum() / 2
        return float((weights @ losses + penalty) / (weights @ class_weights[labels]))

    # L-BFGS stops by its gradient, and Newton's method once a step gains under `tol` squared.
    fraction = (model.tol if solver == "lbfgs" else model.tol**2) + max(case.rounding, 1e-8)
    problem = convex.Problem(
        objective,
        fraction * np.log(len(model.classes_)),
        unit=1.0,
        has_same_steps=solver == "lbfgs",
        # Where the classes are separable, a loss of almost nothing is as low in many directions.
        has_one_optimum=l2 > 0 and objective(model) > model.tol,
        is_softmax=is_softmax,
    )
    return convex.judge_linear(case, problem)


def _logistic_penalties(model: LogisticRegression) -> tuple[float, float]:
    """Return the L1 and L2 strengths relative to the summed loss. A string means unset."""
    penalty_name = getattr(model, "penalty", "deprecated")
    if penalty_name is None:
        return 0.0, 0.0
    strength = model.alpha if isinstance(model.C, str) else 1 / model.C
    if penalty_name in ("l1", "l2"):
        return (strength, 0.0) if penalty_name == "l1" else (0.0, strength)
    ratio = model.l1_ratio or 0.0
    return strength * ratio, strength * (1 - ratio)


def _targets(case: Comparison[_LeastSquares]) -> HostArray:
    return np.asarray(case.argument("y"), np.float64).reshape(case.X.shape[0], -1)


def _total_sum_of_squares(model: _LeastSquares, Y: HostArray, weights: HostArray) -> HostArray:
    return weights @ (Y - (weights @ Y / weights.sum() if model.fit_intercept else 0)) ** 2


def _spread(case: Comparison[_LeastSquares], Y: HostArray) -> HostArray:
    """Return each target's spread over the weighted rows, and at least what rounding leaves."""
    Y = Y[case.weights != 0]
    return np.maximum(Y.std(axis=0), abs(Y).max(axis=0) * case.rounding / case.tolerance)


def _coef_and_residuals(
    case: Comparison[_LeastSquares], model: _LeastSquares, Y: HostArray
) -> tuple[HostArray, HostArray]:
    coef = np.atleast_2d(model.coef_).astype(np.float64)
    return coef, Y - case.X @ coef.T - model.intercept_


def _judge_squared_errors(
    case: Comparison[_LeastSquares], Y: HostArray, weights: HostArray, alpha: ArrayLike
) -> Finding:
    model, alphas = case.theirs, np.resize(alpha, Y.shape[1])

    def objectives(fit: _LeastSquares) -> HostArray:
        coef, residuals = _coef_and_residuals(case, fit, Y)
        return weights @ residuals**2 + alphas * (coef**2).sum(axis=1)

    solver = getattr(model, "solver_", "lsqr" if sparse.issparse(case.X) else "svd")
    fraction = max(case.rounding, 1e-8)
    if solver not in ("cholesky", "svd"):
        fraction += getattr(model, "tol", 1e-6)
    rounding = (8 * np.finfo(case.X.dtype).eps) ** 2 * (weights @ Y**2)
    problem = convex.Problem(
        objectives,
        fraction * _total_sum_of_squares(model, Y, weights) + rounding,
        _spread(case, Y),
        has_same_steps=solver not in ("sag", "saga"),
    )
    return convex.judge_linear(case, problem)
