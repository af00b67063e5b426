"""How `--gpu-verify` judges a scaler."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.engine.verification import unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import Finding, differs_if_any


def _judge_scaler(case: Comparison[Any]) -> Finding:
    """Compare by what the two fits make of rows, where a small column counts as a large one."""
    X = case.X.astype(np.float64)
    rows = (sparse.vstack if sparse.issparse(X) else np.vstack)([X, unseen.rows_like(X)])
    # With `copy=False`, each would overwrite the rows.
    ours, theirs = (model.transform(rows.copy()) for model in (case.ours, case.theirs))
    return differs_if_any(
        case.row_gaps("what its attributes make of the rows", ours, theirs, floor=1.0)
    )


SCALER = Verifier(judge_fit=_judge_scaler)
