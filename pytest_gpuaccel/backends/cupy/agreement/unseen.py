"""Rows that a model was not fitted on, and how far two models' outputs are apart on them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

# Outputs that are this share of their spread apart serve a user equally well.
NEAR = 0.01
_BATCHES, _BATCH_ROWS = 16, 32


def rows_like(X: Any) -> Any:
    """Each takes some columns from one training row and the rest from another.

    So every value is one that its column can hold, and the rows leave the training rows' span.
    """
    rng, (rows, columns) = np.random.default_rng(0), X.shape
    batches = []
    for _ in range(_BATCHES):
        first, second = (X[rng.integers(rows, size=_BATCH_ROWS)] for _ in range(2))
        from_first = rng.random(columns) < 0.5
        if sparse.issparse(X):
            mask = sparse.diags(from_first.astype(X.dtype))
            batches.append(first @ mask + (second - second @ mask))
        else:
            batches.append(np.where(from_first, first, second))
    return sparse.vstack(batches, "csr") if sparse.issparse(X) else np.vstack(batches)


def rows_between(X: Any) -> Any:
    """Midpoints of training rows, for a kernel matrix, whose columns cannot be mixed."""
    pairs = np.random.default_rng(0).integers(X.shape[0], size=(2, _BATCHES * _BATCH_ROWS))
    return (X[pairs[0]] + X[pairs[1]]) / 2


def distance(ours: Any, theirs: Any, least_spread: Any) -> float:
    """The root mean square gap of the worst column, as a share of that column's spread."""
    ours, theirs = (np.asarray(x, np.float64).reshape(len(theirs), -1) for x in (ours, theirs))
    is_equal = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    gap = np.sqrt(np.mean(np.where(is_equal, 0, ours - theirs) ** 2, axis=0))
    shares = np.where(gap == 0, 0, gap / np.fmax(theirs.std(axis=0), least_spread))
    return float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max(initial=0))


def in_words(apart: float) -> str:
    return f"on unseen rows its outputs are off by {100 * apart:.3g} % of their spread"
