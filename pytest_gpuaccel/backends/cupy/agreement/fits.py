"""Fits that differ in their attributes, judged by what they were meant to minimise."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import label_binarize
from sklearn.utils.class_weight import compute_sample_weight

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
    return _by_squared_errors(
        case, _targets(case), _weights(case), getattr(case.theirs, "alpha", 0.0)
    )


def ridge_classifier(case: Case) -> list[str]:
    model, y, weights = case.theirs, case.argument("y"), _weights(case)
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
    y, weights = case.argument("y"), _weights(case)
    if not np.array_equal(model.alpha_, case.theirs.alpha_):
        held = clone(case.theirs).set_params(alphas=np.unique(model.alpha_))
        held.fit(case.argument("X"), y, case.argument("sample_weight"))
        if case.gaps("", held.best_score_, case.theirs.best_score_):
            return case.attribute_gaps(["alpha_"])
    refit = Ridge(
        model.alpha_, fit_intercept=model.fit_intercept, tol=1e-4 if model.cv is not None else 1e-10
    )
    refit.fit(case.X.astype(np.float64), y, weights)
    return _by_squared_errors(replace(case, theirs=refit), _targets(case), weights, model.alpha_)


def elastic_net(case: Case) -> list[str]:
    model, Y = case.theirs, _targets(case)
    weights = _weights(case) / _weights(case).sum()

    def objectives(model: Any) -> Any:
        slopes = np.atleast_2d(model.coef_).astype(np.float64)
        penalties = model.l1_ratio * abs(slopes) + (1 - model.l1_ratio) * slopes**2 / 2
        if model.positive:
            penalties[slopes < 0] = np.inf
        errors = Y - case.X @ slopes.T - model.intercept_
        return weights @ errors**2 / 2 + model.alpha * penalties.sum(axis=1)

    slack = _solver_slack(case, per_tol=1) * _variation(model, Y, weights)
    if np.any(case.ours.dual_gap_ > np.maximum(10 * model.dual_gap_, slack)):
        return case.attribute_gaps(["dual_gap_"])
    return _by_objective(case, objectives, slack)


def _targets(case: Case) -> Any:
    return np.asarray(case.argument("y"), np.float64).reshape(case.X.shape[0], -1)


def _variation(model: Any, Y: Any, weights: Any) -> Any:
    return weights @ (Y - (weights @ Y / weights.sum() if model.fit_intercept else 0)) ** 2


def _by_squared_errors(case: Case, Y: Any, weights: Any, alpha: Any) -> list[str]:
    model, alphas = case.theirs, np.resize(alpha, Y.shape[1])

    def objectives(model: Any) -> Any:
        slopes = np.atleast_2d(model.coef_).astype(np.float64)
        errors = Y - case.X @ slopes.T - model.intercept_
        return weights @ errors**2 + alphas * (slopes**2).sum(axis=1)

    is_direct = hasattr(model, "rank_") or getattr(model, "solver_", "") in ("cholesky", "svd")
    share = case.tolerance / 100 if is_direct else _solver_slack(case, per_tol=1)
    rounding = (8 * np.finfo(case.X.dtype).eps) ** 2 * (weights @ Y**2)
    return _by_objective(case, objectives, share * _variation(model, Y, weights) + rounding)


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


def mixture(case: Case) -> list[str]:
    """Another start, or one more step, leads elsewhere. It then goes by its likelihood."""
    ours, X = case.ours, case.X.astype(np.float64)
    gaps = case.attribute_gaps(
        ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]
    )
    if not gaps and ours.n_iter_ == case.theirs.n_iter_ < ours.max_iter:
        gaps = case.attribute_gaps(["converged_"])
        if gaps:
            return gaps
    if not gaps:
        return case.gaps(
            "lower_bound_",
            ours.lower_bound_,
            case.theirs.lower_bound_,
            10 * ours.tol / case.tolerance,
        )
    if not _is_one_mixture(ours, np.sqrt(case.tolerance)):
        return [*gaps, "its weights, covariances and precisions do not fit together"]
    likelihood, worst = ours.score(X), np.inf
    for model in _with_more_seeds(case):
        worst = min(worst, model.score(X))
        if likelihood >= worst - _SLACK_PER_TOL * model.tol - case.tolerance * abs(worst):
            return []
    return [
        *gaps,
        f"the log likelihood is {likelihood:.4g}, and scikit-learn's at least {worst:.4g}",
    ]


def _is_one_mixture(model: Any, noise: float) -> bool:
    """`score` reads only the weights and the factors."""
    factors = model.precisions_cholesky_.astype(np.float64)
    if model.covariance_type in ("diag", "spherical"):
        precisions, units = factors**2, factors**2 * model.covariances_ - 1
    else:
        turned = np.swapaxes(factors, -1, -2)
        precisions = factors @ turned
        units = turned @ model.covariances_ @ factors - np.eye(factors.shape[-1])
    errors = (model.precisions_ - precisions) / abs(precisions).max(), units
    is_whole = model.max_iter == 0 or abs(model.weights_.sum() - 1) < noise
    return bool(is_whole and all(abs(each).max() < max(noise, 0.1) for each in errors))


def pca(case: Case) -> list[str]:
    ours, theirs = case.ours, case.theirs
    variances = theirs.explained_variance_
    found = case.gaps(
        "noise_variance_", ours.noise_variance_, theirs.noise_variance_, variances.max(initial=0)
    )
    return found or _by_components(case, variances, lambda projected: np.var(projected, axis=0))


def truncated_svd(case: Case) -> list[str]:
    ours, X = case.ours, case.X.astype(np.float64)
    variances = np.var(X @ ours.components_.T, axis=0).astype(ours.components_.dtype)
    squares = case.theirs.singular_values_**2
    found = case.gaps(
        "explained_variance_", ours.explained_variance_, variances, squares[0] / X.shape[0]
    )
    totals = [
        m.explained_variance_.sum() / m.explained_variance_ratio_.sum() for m in (ours, case.theirs)
    ]
    found += case.gaps("the variance behind explained_variance_ratio_", *totals)
    return found or _by_components(
        case, squares, lambda projected: np.square(projected).sum(axis=0)
    )


def discriminant(case: Case) -> list[str]:
    """Only the directions that part the classes are settled, and of those not the signs."""
    ratios = getattr(case.theirs, "explained_variance_ratio_", None)
    if ratios is None or not (gaps := case.attribute_gaps(["scalings_"])):
        return []
    apart = -np.diff(ratios, prepend=np.inf, append=0) > np.sqrt(case.tolerance)
    distinct = np.flatnonzero(apart[:-1] & apart[1:])
    ours, theirs = (model.scalings_[:, distinct] for model in (case.ours, case.theirs))
    return gaps if case.gaps("", ours * np.sign((ours * theirs).sum(axis=0)), theirs) else []


def _by_components(case: Case, sizes: Any, measure: Callable[[Any], Any]) -> list[str]:
    """A component is arbitrary where its size is near another's, and so can its sign be."""
    ours, theirs, noise = case.ours, case.theirs, np.sqrt(case.tolerance)
    found = case.gaps(
        "singular_values_, squared,", ours.singular_values_**2, theirs.singular_values_**2
    )
    if found or not (gaps := case.attribute_gaps(["components_"])):
        return found
    # The last one's next neighbour is not known, so its size alone is checked.
    apart = -np.diff(sizes, prepend=np.inf, append=sizes[-1]) > noise * sizes.max(initial=0)
    distinct = apart[:-1] & apart[1:]
    lengths = np.sort(abs(theirs.components_), axis=1)[:, -2:]
    signs = np.sign((ours.components_ * theirs.components_).sum(axis=1, keepdims=True))
    aligned = np.where(np.ptp(lengths, axis=1, keepdims=True) < noise, signs, 1) * ours.components_
    if abs(aligned - theirs.components_)[distinct].max(initial=0) > noise:
        return gaps
    projected = [measure(case.X @ m.components_.T.astype(np.float64)) for m in (ours, theirs)]
    return gaps if case.gaps("", *projected) else []


def _weights(case: Case) -> Any:
    return sklearn_private.check_sample_weight(
        case.argument("sample_weight"), case.X.shape[0], np.float64
    )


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
