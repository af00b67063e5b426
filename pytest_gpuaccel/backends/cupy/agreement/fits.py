"""Fits that differ in their attributes, judged by what they were meant to minimise."""

from __future__ import annotations

from collections.abc import Callable, Iterator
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
# Rounding parts two runs of L-BFGS only gradually, and fully by about this step.
_STEPS_TO_PART = 100
_INERTIA_SLACK, _SCORE_SLACK = 0.01, 0.02
# Rounding decides tied out-of-bag votes, which few trees leave many of.
_TIED_VOTES = 0.1


def least_squares(case: Case) -> list[str]:
    model, weights = case.theirs, _weights(case)
    Y = np.asarray(case.argument("y"), np.float64).reshape(len(weights), -1)
    alphas = np.resize(getattr(model, "alpha", 0.0), Y.shape[1])

    def objectives(model: Any) -> Any:
        slopes = np.atleast_2d(model.coef_).astype(np.float64)
        errors = Y - case.X @ slopes.T - model.intercept_
        return weights @ errors**2 + alphas * (slopes**2).sum(axis=1)

    centre = weights @ Y / weights.sum() if model.fit_intercept else 0
    is_direct = hasattr(model, "rank_") or getattr(model, "solver_", "") in ("cholesky", "svd")
    share = case.tolerance / 100 if is_direct else _solver_slack(case, per_tol=1)
    rounding = (8 * np.finfo(case.X.dtype).eps) ** 2 * (weights @ Y**2)
    return _by_objective(case, objectives, share * (weights @ (Y - centre) ** 2) + rounding)


def scaler(case: Case) -> list[str]:
    """A small column's attributes vanish beside a large one's, but not in what they do."""
    ours, theirs = (m.transform(case.X.astype(np.float64)) for m in (case.ours, case.theirs))
    return case.gaps("what its attributes make of the training rows", ours, theirs, floor=1.0)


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

    parted = min(model.n_iter_.max() / _STEPS_TO_PART, 1) ** 2 if model.solver == "lbfgs" else 0
    share = _solver_slack(case, per_tol=_SLACK_PER_TOL * parted)
    return _by_objective(case, objective, share * np.log(len(model.classes_)))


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
    worst = 0.0
    for model in _with_more_seeds(case):
        worst = max(worst, model.inertia_)
        if inertia <= worst * (1 + _INERTIA_SLACK) + floor * case.tolerance:
            return []
    return [*gaps, f"the inertia is {inertia:.4g}, and scikit-learn's at most {worst:.4g}"]


def trees(case: Case) -> list[str]:
    """Other trees go by their score on the training rows, beside stock's over several seeds."""
    ours, theirs = (
        [each.tree_ for each in getattr(model, "estimators_", [model])]
        for model in (case.ours, case.theirs)
    )
    if all(map(_same_splits, ours, theirs)):
        found = case.attribute_gaps(["oob_prediction_", "oob_decision_function_"])
        if (
            abs(getattr(case.ours, "oob_score_", 0) - getattr(case.theirs, "oob_score_", 0))
            > _TIED_VOTES
        ):
            found += case.attribute_gaps(["oob_score_"])
        for field in ("value", "impurity"):
            found += case.gaps(f"tree_.{field}", _joined(ours, field), _joined(theirs, field))
        return found
    weights, score, scores = _weights(case), _training_score(case, case.ours), []
    for model in _with_more_seeds(case):
        scores.append(_training_score(case, model))
        slack = _SCORE_SLACK + 2 * weights.max() / weights.sum() + np.ptp(scores)
        if min(scores) - slack <= score <= max(scores) + slack:
            return []
    seen = f"{min(scores):.3f} to {max(scores):.3f}"
    return [
        f"the trees differ, and score {score:.3f} in training, where scikit-learn's score {seen}"
    ]


def _same_splits(ours: Any, theirs: Any) -> bool:
    return all(
        np.array_equal(getattr(ours, f), getattr(theirs, f)) for f in ("feature", "threshold")
    )


def _joined(trees: list[Any], field: str) -> Any:
    return np.concatenate([getattr(tree, field) for tree in trees])


def _training_score(case: Case, model: Any) -> float:
    """R2; or the mean probability given to the right class."""
    X, weights = case.argument("X"), _weights(case)
    Y = np.asarray(case.argument("y")).reshape(len(weights), -1)
    if not is_classifier(model):
        return float(r2_score(Y, model.predict(X), sample_weight=weights))
    shares, classes = model.predict_proba(X), model.classes_
    outputs = (
        zip(shares, classes, Y.T, strict=True) if Y.shape[1] > 1 else [(shares, classes, Y[:, 0])]
    )
    right = [(chances * (labels == y[:, None])).sum(axis=1) for chances, labels, y in outputs]
    return float(np.average(np.mean(right, axis=0), weights=weights))


def _with_more_seeds(case: Case) -> Iterator[Any]:
    yield case.theirs
    yield from map(case.with_seed, _OTHER_SEEDS)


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


def _solver_slack(case: Case, per_tol: float) -> float:
    """By scikit-learn's own steps, so that the side being judged cannot choose its slack."""
    model = case.theirs
    steps, most = getattr(model, "n_iter_", None), getattr(model, "max_iter", None)
    if steps is not None and most is not None and steps.max() >= most:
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
