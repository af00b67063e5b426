"""How `--gpu-verify` judges naive Bayes."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.engine.verification.column_fits import unseen_gaps
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, unless
from pytest_gpuaccel.engine.verification.outputs import among_labels, near_best


def judge_output(case: Comparison) -> Finding:
    if not (gaps := case.output_gaps()) or case.method not in ("predict", "score"):
        return unless(gaps)
    scores = case.theirs.predict_joint_log_proba(case.argument("X"))
    margins = case.rounding * np.maximum(abs(scores.max(axis=1)), case.X.shape[1])
    return among_labels(case, near_best(scores, margins))


def judge_fit(case: Comparison) -> Finding:
    return unless(unseen_gaps(case, "predict_joint_log_proba"))
