"""Fits that differ in their attributes, judged by what they were meant to minimise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import is_classifier
from sklearn.metrics import r2_score

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Case
from pytest_gpuaccel.backends.cupy.logistic_solvers import penalty_of

_OTHER_SEEDS = range(1, 9)
# Shares of the objective of a model that has learnt nothing.
_UNCONVERGED_SLACK, _SLACK_PER_TOL = 0.1, 20
_INERTIA_SLACK, _SCORE_SLACK = 0.01, 0.02


def least_squares(case: Case) -> list[str]:
    model, weights = case.theirs, _weights(case)
    Y = np.asarray(case.argument("y"), np.float64).reshape(len(weights), -1)
    alphas = np.resize(getattr(model, "alpha", 0.0), Y.shape[1])

    def objective(model: Any) -> float:
        slopes = np.atleast_2d(model.coef_).astype(np.float64)
        errors = Y - case.X @ slopes.T - model.intercept_
        return float((weights @ errors**2).sum() + alphas @ (slopes**2).sum(axis=1))

    centre = weights @ Y / weights.sum() if model.fit_intercept else 0
    nothing_learnt = (weights @ (Y - centre) ** 2).sum() + case.tolerance * (weights @ Y**2).sum()
    is_direct = hasattr(model, "rank_") or getattr(model, "solver_", "") in ("cholesky", "svd")
    slack = case.tolerance / 100 if is_direct else _iterative_slack(case)
    return _by_objective(case, objective, slack * nothing_learnt)


def logistic(case: Case) -> list[str]:
    model, weights = case.theirs, _weights(case)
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

    return _by_objective(case, objective, _iterative_slack(case) * np.log(len(model.classes_)))


def kmeans(case: Case) -> list[str]:
    floor = case.magnitude**2 * case.tolerance
    gaps = case.attribute_gaps(["cluster_centers_", "labels_"])
    if not gaps:
        return case.gaps("inertia_", case.ours.inertia_, case.theirs.inertia_, floor)
    # Worked out again, since a wrong fit could report any inertia.
    distances = np.asarray(case.ours.transform(case.X), np.float64)
    inertia = float(_weights(case) @ distances[np.arange(len(distances)), case.ours.labels_] ** 2)
    if wrong := case.gaps("inertia_", case.ours.inertia_, inertia, floor * len(distances)):
        return [*gaps, *wrong]
    worst = case.theirs.inertia_
    for seed in _OTHER_SEEDS:
        if inertia <= worst * (1 + _INERTIA_SLACK) + floor * case.tolerance:
            return []
        worst = max(worst, case.with_seed(seed).inertia_)
    return [*gaps, f"the inertia is {inertia:.4g}, and scikit-learn's at most {worst:.4g}"]


def trees(case: Case) -> list[str]:
    """By the score on the training rows, beside scikit-learn's over several seeds."""
    X, y = case.argument("X"), np.asarray(case.argument("y"))
    weights, is_discrete = _weights(case), is_classifier(case.theirs)
    finest = "predict_proba" if is_discrete else "predict"
    if not case.gaps("", *(getattr(model, finest)(X) for model in (case.ours, case.theirs))):
        return []

    def score(model: Any) -> float:
        predicted = model.predict(X).reshape(y.shape)
        if is_discrete:
            return float(
                np.average((predicted == y).reshape(len(y), -1).mean(axis=1), weights=weights)
            )
        return float(r2_score(y, predicted, sample_weight=weights))

    ours, scores = score(case.ours), [score(case.theirs)]
    for seed in _OTHER_SEEDS:
        slack = _SCORE_SLACK + 2 * weights.max() / weights.sum() + np.ptp(scores)
        if min(scores) - slack <= ours <= max(scores) + slack:
            return []
        scores.append(score(case.with_seed(seed)))
    theirs = f"{min(scores):.3f} to {max(scores):.3f}"
    return [f"the training score is {ours:.3f}, and scikit-learn's {theirs}"]


def pca(case: Case) -> list[str]:
    """A component is arbitrary where its variance is near another's, and so can its sign be."""
    ours, theirs = case.ours, case.theirs
    variances, noise = theirs.explained_variance_, np.sqrt(case.tolerance)
    largest = variances.max(initial=0)
    found = case.gaps(
        "singular_values_, squared,", ours.singular_values_**2, theirs.singular_values_**2
    )
    found += case.gaps("noise_variance_", ours.noise_variance_, theirs.noise_variance_, largest)
    if found or not (gaps := case.attribute_gaps(["components_"])):
        return found
    if ours.components_.shape != theirs.components_.shape:
        return gaps
    # The last one's next neighbour is not known, so its variance alone is checked.
    apart = -np.diff(variances, prepend=np.inf, append=variances[-1]) > noise * largest
    distinct = apart[:-1] & apart[1:]
    lengths = np.sort(abs(theirs.components_), axis=1)[:, -2:]
    signs = np.sign((ours.components_ * theirs.components_).sum(axis=1, keepdims=True))
    aligned = np.where(np.ptp(lengths, axis=1, keepdims=True) < noise, signs, 1) * ours.components_
    if abs(aligned - theirs.components_)[distinct].max(initial=0) > noise:
        return gaps
    projected = [
        np.var(case.X @ m.components_.T.astype(np.float64), axis=0) for m in (ours, theirs)
    ]
    return gaps if case.gaps("", *projected) else []


def _weights(case: Case) -> Any:
    return sklearn_private.check_sample_weight(
        case.argument("sample_weight"), case.X.shape[0], np.float64
    )


def _iterative_slack(case: Case) -> float:
    model = case.ours
    steps, most = getattr(model, "n_iter_", None), getattr(model, "max_iter", None)
    if most is not None and (steps is None or steps.max() >= most):
        return _UNCONVERGED_SLACK
    return min(_SLACK_PER_TOL * max(getattr(model, "tol", 0), case.tolerance), _UNCONVERGED_SLACK)


def _by_objective(case: Case, objective: Callable[[Any], float], slack: float) -> list[str]:
    """A fit that is nearer the optimum than scikit-learn's agrees."""
    if not (gaps := case.attribute_gaps(["coef_", "intercept_"])):
        return []
    forms = [
        [(np.shape(a), np.asarray(a).dtype) for a in (m.coef_, m.intercept_)]
        for m in (case.ours, case.theirs)
    ]
    if forms[0] != forms[1]:
        return gaps
    ours, theirs = objective(case.ours), objective(case.theirs)
    if ours <= theirs + slack:
        return []
    return [*gaps, f"the objective is {ours:.6g}, and scikit-learn's {theirs:.6g}"]
