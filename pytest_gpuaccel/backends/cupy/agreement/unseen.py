"""Rows that a model was not fitted on, and how far two models' outputs are apart on them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

# Outputs that are this share of their spread apart serve a user equally well.
NEAR = 0.01
_ROWS, _PATTERNS = 512, 32


def rows_like(X: Any) -> Any:
    """Each takes some columns from one training row and the rest from another.

    So every value is one that its column can hold, and the rows leave the training rows' span.
    """
    rng, (rows, columns) = np.random.default_rng(0), X.shape
    first, second = (X[rng.integers(rows, size=_ROWS)] for _ in range(2))
    from_first = rng.integers(2, size=(_PATTERNS, columns), dtype=bool)
    if not sparse.issparse(X):
        return np.where(from_first[np.arange(_ROWS) % _PATTERNS], first, second)
    for part, is_taken in ((first, from_first), (second, ~from_first)):
        part.data *= is_taken[
            np.arange(_ROWS).repeat(np.diff(part.indptr)) % _PATTERNS, part.indices
        ]
    return first + second


def rows_between(X: Any) -> Any:
    """Midpoints of training rows, for a kernel matrix, whose columns cannot be mixed."""
    pairs = np.random.default_rng(0).integers(X.shape[0], size=(2, _ROWS))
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
