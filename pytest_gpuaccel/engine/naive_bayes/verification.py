"""How `--gpu-verify` judges naive Bayes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.engine.verification.column_fits import unseen_gaps
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, differs_if_any
from pytest_gpuaccel.engine.verification.outputs import among_labels, near_best

if TYPE_CHECKING:
    from sklearn.naive_bayes import GaussianNB, MultinomialNB


def judge_output(case: Comparison[GaussianNB | MultinomialNB]) -> Finding:
    """Accept another label only where two classes are equally likely to rounding."""
    if not (gaps := case.output_gaps()) or case.method not in ("predict", "score"):
        return differs_if_any(gaps)
    scores = case.theirs.predict_joint_log_proba(case.argument("X"))
    margins = case.rounding * np.maximum(abs(scores.max(axis=1)), case.X.shape[1])
    return among_labels(case, near_best(scores, margins))


def judge_fit(case: Comparison[GaussianNB | MultinomialNB]) -> Finding:
    """Compare the two fits' likelihoods on unseen rows."""
    return differs_if_any(unseen_gaps(case, "predict_joint_log_proba"))
