"""Fits that differ in their attributes, judged by how well they fit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import r2_score

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Case

_OTHER_SEEDS = range(1, 9)
_INERTIA_SLACK, _SCORE_SLACK, _LIKELIHOOD_SLACK_PER_TOL = 0.01, 0.02, 20
# Rounding decides tied out-of-bag votes, which few trees leave many of.
_TIED_VOTES = 0.1


def scaler(case: Case) -> list[str]:
    """A small column's attributes vanish beside a large one's, but not in what they do."""
    ours, theirs = (m.transform(case.X.astype(np.float64)) for m in (case.ours, case.theirs))
    return case.gaps("what its attributes make of the training rows", ours, theirs, floor=1.0)


def kmeans(case: Case) -> list[str]:
    floor = case.magnitude**2 * case.tolerance
    gaps = case.attribute_gaps(["cluster_centers_", "labels_"])
    if not gaps:
        return case.gaps("inertia_", case.ours.inertia_, case.theirs.inertia_, floor)
    # Worked out again, since a wrong fit could report any inertia.
    distances = np.asarray(case.ours.transform(case.X), np.float64)
    inertia = float(weights_of(case) @ distances[np.arange(len(distances)), case.ours.labels_] ** 2)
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
    weights, score, scores = weights_of(case), _training_score(case, case.ours), []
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
    X, weights = case.argument("X"), weights_of(case)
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
    for seed in _OTHER_SEEDS:
        try:
            model = case.with_seed(seed)
        except ValueError:  # as where a mixture's component collapses
            continue
        yield model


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
        if likelihood >= worst - _LIKELIHOOD_SLACK_PER_TOL * model.tol - case.tolerance * abs(
            worst
        ):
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
        # What rounding the attributes leaves, which is much where a covariance is nearly flat.
        rounding = np.finfo(model.covariances_.dtype).eps * abs(model.covariances_)
        units = np.maximum(abs(units) - 2 * abs(turned) @ rounding @ abs(factors), 0)
    errors = (model.precisions_ - precisions) / abs(precisions).max(), units
    is_whole = model.max_iter == 0 or abs(model.weights_.sum() - 1) < noise
    return bool(is_whole and all(abs(each).max() < max(noise, 0.1) for each in errors))


def weights_of(case: Case) -> Any:
    return sklearn_private.check_sample_weight(
        case.argument("sample_weight"), case.X.shape[0], np.float64
    )
