"""Outputs of one fitted model on both sides, where a tie can rightly fall either way."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.backends.comparison import Case
from pytest_gpuaccel.backends.findings import Finding, as_good, differs, unless, unverifiable
from pytest_gpuaccel.backends.gaps import NEAR

_TIED_LABELS = as_good("two labels tie to rounding")
_ROUNDING_ONLY = unverifiable("it divides by a variance that is nothing but rounding")


def linear_classifier(case: Case) -> Finding:
    if case.method == "predict_log_proba":
        return log_probabilities(case)
    if not (gaps := case.output_gaps()) or case.method not in ("predict", "score"):
        return unless(gaps)
    model = case.theirs
    scores = model.decision_function(case.argument("X"))
    terms = abs(case.X) @ abs(np.atleast_2d(model.coef_)).T + np.abs(model.intercept_)
    if np.ndim(case.expected) == 2:  # each of several labels is on or off by itself
        is_open = abs(scores) <= case.rounding * terms
        is_tie = case.has_expected_form and is_open[case.output != case.expected].all()
        return _TIED_LABELS if is_tie else differs(*gaps)
    scores = np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
    return among_labels(case, _near_best(scores, case.rounding * terms.max(axis=1)))


def log_probabilities(case: Case) -> Finding:
    """One side's 1e-300 can be the other's 0."""
    return unless(case.gaps("the output's exponential", np.exp(case.output), np.exp(case.expected)))


def naive_bayes(case: Case) -> Finding:
    if not (gaps := case.output_gaps()) or case.method not in ("predict", "score"):
        return unless(gaps)
    scores = case.theirs.predict_joint_log_proba(case.argument("X"))
    margins = case.rounding * np.maximum(abs(scores.max(axis=1)), case.X.shape[1])
    return among_labels(case, _near_best(scores, margins))


def mixture(case: Case) -> Finding:
    if not (gaps := case.output_gaps()) or case.method != "predict":
        return unless(gaps)
    shares = case.theirs.predict_proba(case.argument("X"))
    return among_labels(case, _near_best(shares, np.full(len(shares), case.tolerance)))


def kmeans(case: Case) -> Finding:
    """It is held to distances worked out again, since scikit-learn's lose digits far from zero."""
    if not (gaps := case.output_gaps()) or case.method == "score" or not case.has_expected_form:
        return unless(gaps)
    X, centers = (x.astype(np.float64) for x in (case.X, case.theirs.cluster_centers_))
    if not sparse.issparse(X):
        X, centers = (each - np.median(centers, axis=0) for each in (X, centers))
    squares = euclidean_distances(X, centers, squared=True)
    # Distances come from products, whose rounding grows with the lengths.
    noise = case.rounding * (row_norms(X) + row_norms(centers).max()) ** 2
    if case.method == "transform":
        allowed = case.tolerance * squares + noise[:, None]
        is_right = (abs(np.asarray(case.output, np.float64) ** 2 - squares) <= allowed).all()
        return as_good("the distances are right to rounding") if is_right else differs(*gaps)
    found = among_labels(case, _near_best(-squares, noise))
    nearest = squares.min(axis=1)
    if found.agrees and not among_labels(case, _near_best(-squares, NEAR * nearest)).agrees:
        return unverifiable("the centres are too far apart to tell the nearest in this precision")
    return found


def pca(case: Case) -> Finding:
    model = case.theirs
    variances = model.explained_variance_
    is_score = case.method.startswith("score")
    if is_score and len(variances) < model.n_features_in_:
        variances = np.append(variances, model.noise_variance_)
    is_noise = variances <= case.tolerance**2 * variances.max(initial=0)
    is_whitened = model.whiten and case.method == "transform"
    gaps = case.output_gaps(floor=case.magnitude * case.rounding / case.tolerance)
    if not (is_noise.any() and case.has_expected_form):
        return unless(gaps)
    if is_whitened:  # the columns of rounding would dwarf the others
        ours, theirs = (np.asarray(each)[:, ~is_noise] for each in (case.output, case.expected))
        if wrong := case.gaps("the output", ours, theirs):
            return differs(*wrong)
    return _ROUNDING_ONLY if gaps and (is_score or is_whitened) else unless(gaps)


def among_labels(case: Case, is_allowed: Any) -> Finding:
    """For `predict` or `score` that is not scikit-learn's: each row must take an allowed label."""
    labels = getattr(case.theirs, "classes_", np.arange(is_allowed.shape[1]))
    if not case.has_expected_form:
        is_tie = False
    elif case.method == "predict":
        is_tie = (is_allowed & (labels == case.output[:, None])).any(axis=1).all()
    else:
        y = np.asarray(case.argument("y")).reshape(len(is_allowed), -1)
        is_right = labels == y if y.shape[1] == 1 else np.zeros_like(is_allowed)
        can_hit, can_miss = ((is_allowed & each).any(axis=1) for each in (is_right, ~is_right))
        is_tie = y.shape[1] == 1 and is_accuracy_between(case, ~can_miss, can_hit)
    return _TIED_LABELS if is_tie else differs(*case.output_gaps())


def is_accuracy_between(case: Case, must_hit: Any, can_hit: Any) -> bool:
    weights = case.argument("sample_weight")
    least, most = (np.average(each, weights=weights) for each in (must_hit, can_hit))
    return bool(least - case.rounding <= case.output <= most + case.rounding)


def _near_best(scores: Any, margins: Any) -> Any:
    return scores >= (scores.max(axis=1) - margins)[:, None]
