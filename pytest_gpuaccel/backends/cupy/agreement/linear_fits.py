"""Linear fits that differ in their attributes, judged by what they were meant to minimise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.preprocessing import label_binarize
from sklearn.utils.class_weight import compute_sample_weight

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Case
from pytest_gpuaccel.backends.cupy.agreement.fits import weights_of
from pytest_gpuaccel.backends.cupy.logistic_solvers import penalty_of, solver_of

# Shares of the objective of a model that has learnt nothing.
_UNCONVERGED_SLACK, _SLACK_PER_TOL = 0.1, 20
# On sparse data stock's folds stop short of their optimum, and its leave-one-out loses digits.
_SPARSE_SCORE_SLACK = 0.01
# Rounding parts two runs of L-BFGS only gradually, and fully by about this step.
_STEPS_TO_PART = 100


def least_squares(case: Case) -> list[str]:
    return _by_squared_errors(
        case, _targets(case), weights_of(case), getattr(case.theirs, "alpha", 0.0)
    )


def ridge_classifier(case: Case) -> list[str]:
    model, y, weights = case.theirs, case.argument("y"), weights_of(case)
    if model.class_weight:
        weights = weights * compute_sample_weight(model.class_weight, y)
    return _by_squared_errors(
        case, label_binarize(y, classes=model.classes_, neg_label=-1), weights, model.alpha
    )


def ridge_cv(case: Case) -> list[str]:
    """Penalties that score alike can be chosen either way, so it is held to its own."""
    model = case.ours
    if not np.isin(model.alpha_, np.asarray(model.alphas, float)).all():
        return case.attribute_gaps(["alpha_"])
    if gaps := _score_gaps(case, model.best_score_):
        return gaps
    y, weights = case.argument("y"), weights_of(case)
    if not np.array_equal(model.alpha_, case.theirs.alpha_):
        held = clone(case.theirs).set_params(alphas=np.unique(model.alpha_))
        held.fit(case.argument("X"), y, case.argument("sample_weight"))
        if _score_gaps(case, held.best_score_):
            return case.attribute_gaps(["alpha_"])
    refit = Ridge(
        model.alpha_, fit_intercept=model.fit_intercept, tol=1e-4 if model.cv is not None else 1e-10
    )
    refit.fit(case.X.astype(np.float64), y, weights)
    return _by_squared_errors(replace(case, theirs=refit), _targets(case), weights, model.alpha_)


def _score_gaps(case: Case, score: Any) -> list[str]:
    expected = case.theirs.best_score_
    share = _SPARSE_SCORE_SLACK if sparse.issparse(case.X) else 0
    return case.gaps(
        "best_score_", score, expected, np.abs(expected).max() * share / case.tolerance
    )


def elastic_net(case: Case) -> list[str]:
    model, Y = case.theirs, _targets(case)
    weights = weights_of(case) / weights_of(case).sum()

    def objectives(model: Any) -> Any:
        slopes, errors = _slopes_and_errors(case, model, Y)
        penalties = model.l1_ratio * abs(slopes) + (1 - model.l1_ratio) * slopes**2 / 2
        if model.positive:
            penalties[slopes < 0] = np.inf
        return weights @ errors**2 / 2 + model.alpha * penalties.sum(axis=1)

    slack = _solver_slack(case, per_tol=1) * _variation(model, Y, weights)
    if np.any(case.ours.dual_gap_ > np.maximum(10 * model.dual_gap_, slack)):
        return case.attribute_gaps(["dual_gap_"])
    return _by_objective(case, objectives, slack)


def logistic(case: Case) -> list[str]:
    model, weights = case.theirs, weights_of(case)
    y = np.ravel(case.argument("y"))
    labels, rows = np.searchsorted(model.classes_, y), np.arange(len(y))
    by_class = np.ones(len(model.classes_))
    if model.class_weight is not None:
        by_class = sklearn_private.class_weights(model.class_weight, model.classes_, y, weights)
    total = weights @ by_class[labels]

    def objective(model: Any) -> float:
        slopes = model.coef_.astype(np.float64)
        scores = case.X @ slopes.T + model.intercept_
        if len(slopes) == 1:
            scores = np.column_stack([np.zeros(len(y)), scores])
        if len(slopes) > 1 and model.solver == "liblinear":  # each class against the rest
            losses = np.logaddexp(0, scores)
            losses[rows, labels] = by_class[labels] * np.logaddexp(0, -scores[rows, labels])
            losses = losses.sum(axis=1)
        else:
            losses = by_class[labels] * (logsumexp(scores, axis=1) - scores[rows, labels])
        parameters = np.column_stack([slopes, model.intercept_]) if model.fit_intercept else slopes
        penalty = penalty_of(model, parameters.shape, total).of(parameters.ravel())
        return float(weights @ losses / total + penalty)

    parted = min(model.n_iter_.max() / _STEPS_TO_PART, 1) ** 2 if solver_of(model) == "lbfgs" else 0
    share = _solver_slack(case, per_tol=_SLACK_PER_TOL * parted)
    return _by_objective(case, objective, share * np.log(len(model.classes_)))


def _targets(case: Case) -> Any:
    return np.asarray(case.argument("y"), np.float64).reshape(case.X.shape[0], -1)


def _centred(model: Any, Y: Any, weights: Any) -> Any:
    return Y - (weights @ Y / weights.sum() if model.fit_intercept else 0)


def _variation(model: Any, Y: Any, weights: Any) -> Any:
    return weights @ _centred(model, Y, weights) ** 2


def _slopes_and_errors(case: Case, model: Any, Y: Any) -> tuple[Any, Any]:
    slopes = np.atleast_2d(model.coef_).astype(np.float64)
    return slopes, Y - case.X @ slopes.T - model.intercept_


def _by_squared_errors(case: Case, Y: Any, weights: Any, alpha: Any) -> list[str]:
    model, alphas = case.theirs, np.resize(alpha, Y.shape[1])

    def objectives(model: Any) -> Any:
        slopes, errors = _slopes_and_errors(case, model, Y)
        return weights @ errors**2 + alphas * (slopes**2).sum(axis=1)

    if getattr(model, "solver_", "") == "sparse_cg" and _has_flattened(case, Y, weights, alphas):
        return []
    is_direct = hasattr(model, "rank_") or getattr(model, "solver_", "") in ("cholesky", "svd")
    share = case.tolerance / 100 if is_direct else _solver_slack(case, per_tol=1)
    rounding = (8 * np.finfo(case.X.dtype).eps) ** 2 * (weights @ Y**2)
    return _by_objective(case, objectives, share * _variation(model, Y, weights) + rounding)


def _has_flattened(case: Case, Y: Any, weights: Any, alphas: Any) -> bool:
    """Conjugate gradients stop by this rule, on unlike columns anywhere short of the optimum."""
    model = case.theirs
    slopes, errors = _slopes_and_errors(case, case.ours, Y)
    centred = _centred(model, Y, weights)
    first, last = (case.X.T @ (weights[:, None] * each) for each in (centred, errors))
    offsets = weights @ errors * bool(model.fit_intercept)
    left = np.linalg.norm(np.vstack([last - alphas * slopes.T, offsets]), axis=0)
    return bool((left <= model.tol * np.linalg.norm(first, axis=0)).all())


def _solver_slack(case: Case, per_tol: float) -> float:
    """By scikit-learn's own steps, so that the side being judged cannot choose its slack."""
    model = case.theirs
    steps, most = getattr(model, "n_iter_", None), getattr(model, "max_iter", None)
    if steps is not None and most is not None and np.max(steps) >= most:
        return _UNCONVERGED_SLACK
    tol = getattr(model, "tol", case.tolerance)
    return min(per_tol * tol + tol**2 + case.tolerance / 100, _UNCONVERGED_SLACK)


def _by_objective(case: Case, objective: Callable[[Any], Any], slack: Any) -> list[str]:
    """A fit that is nearer the optimum than scikit-learn's agrees. Each target has its own."""
    ours, theirs = (np.atleast_1d(objective(model)) for model in (case.ours, case.theirs))
    if ((ours <= theirs + slack) | np.isnan(theirs)).all():
        return []
    worst = np.argmax(ours - theirs - slack)
    verdict = f"the objective is {ours[worst]:.6g}, and scikit-learn's {theirs[worst]:.6g}"
    return [*case.attribute_gaps(["coef_", "intercept_"]), verdict]
