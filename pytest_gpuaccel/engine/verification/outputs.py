"""Outputs of one fitted model on both sides, where a tie can rightly fall either way."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, as_good, differs, differs_if_any

_TIED_LABELS = as_good("two labels tie to rounding")


def linear_classifier(case: Comparison[Any]) -> Finding:
    """Judge a linear classifier's output, where a score within rounding of another is a tie."""
    if case.method == "predict_log_proba":
        return log_probabilities(case)
    if not (gaps := case.output_gaps()) or case.method not in ("predict", "score"):
        return differs_if_any(gaps)
    model = case.theirs
    scores = model.decision_function(case.argument("X"))
    terms = abs(case.X) @ abs(np.atleast_2d(model.coef_)).T + np.abs(model.intercept_)
    if np.ndim(case.expected) == 2:  # each of several labels is on or off by itself
        is_open = abs(scores) <= case.rounding * terms
        is_tie = case.has_expected_form and is_open[case.output != case.expected].all()
        return _TIED_LABELS if is_tie else differs(*gaps)
    scores = np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
    return among_labels(case, near_best(scores, case.rounding * terms.max(axis=1)))


def log_probabilities(case: Comparison[Any]) -> Finding:
    """Compare the probabilities themselves, since one side's 1e-300 can be the other's 0."""
    return differs_if_any(
        case.gaps("the output's exponential", np.exp(case.output), np.exp(case.expected))
    )


def among_labels(case: Comparison[Any], is_allowed: HostArray) -> Finding:
    """Judge a `predict` or `score` that is not scikit-learn's, given each row's allowed labels."""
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


def is_accuracy_between(case: Comparison[Any], must_hit: HostArray, can_hit: HostArray) -> bool:
    """Tell whether the score lies between those of the worst and the best way to break ties."""
    weights = case.argument("sample_weight")
    least, most = (np.average(each, weights=weights) for each in (must_hit, can_hit))
    return bool(least - case.rounding <= case.output <= most + case.rounding)


def near_best(scores: HostArray, margins: HostArray) -> HostArray:
    """Mark each row's scores that are within its margin of the best."""
    return scores >= (scores.max(axis=1) - margins)[:, None]
