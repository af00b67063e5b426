"""How `--gpu-verify` judges the scalers, TargetEncoder, and those that learn quantiles."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.engine.verification import column_fits, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import Finding, differs_if_any, unverifiable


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


def _judge_encodings(case: Comparison[Any]) -> Finding:
    """Hold `fit_transform` to scikit-learn's own, since that of `transform` leaks the target."""
    cv = case.theirs.cv
    is_random = getattr(cv, "shuffle", False) and not isinstance(cv.random_state, Integral)
    if case.method == "fit_transform" and is_random:
        return unverifiable("cv shuffles without a seed, so its folds cannot be drawn again")
    return differs_if_any(case.output_gaps())


def _judge_quantiles(case: Comparison[Any]) -> Finding:
    """Hold each column's quantiles to that column's own size."""
    ours, theirs = case.ours.quantiles_, case.theirs.quantiles_
    sizes = column_fits.column_sizes(theirs)
    name = "quantiles_, as a share of each column,"
    return differs_if_any(case.row_gaps(name, ours / sizes, theirs / sizes))


def _shuffles_globally(state: Mapping[str, Any]) -> bool:
    """TargetEncoder's seed can be "deprecated", and its folds refuse one unless shuffled."""
    seed = state["random_state"]
    return bool(state["shuffle"]) and (seed is None or isinstance(seed, str))


TARGET_ENCODER = Verifier(
    judge_output=_judge_encodings, has_own_fit_output=True, draws_globally=_shuffles_globally
)
QUANTILES = Verifier(judge_fit=_judge_quantiles)
