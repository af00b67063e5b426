"""Rows that a model was not fitted on, and how far two models' outputs are apart on them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

_ROWS, _PATTERNS = 512, 32
# One row may be this many times farther off than the root mean square.
_WORST_ROW = 10


def rows_like(X: Any) -> Any:
    """Return new rows, each with some columns from one training row and the rest from another.

    So every value is one that its column can hold, and the rows leave the training rows' span.
    Further rows hold the rare values that those miss, such as a flag that is seldom set.
    """
    rows = _mixed_rows(X)
    columns, values = _missed_extremes(X, rows)
    places, more = np.arange(len(columns)), rows[: len(columns)].copy()
    if not sparse.issparse(X):
        more[places, columns] = values
        return np.vstack([rows, more])
    more.data *= more.indices != columns.repeat(np.diff(more.indptr))
    indices = places.astype(np.intc), columns.astype(np.intc)
    return sparse.vstack([rows, more + type(rows)((values, indices), more.shape)], format="csr")


def _mixed_rows(X: Any) -> Any:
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


def _missed_extremes(X: Any, rows: Any) -> tuple[Any, Any]:
    """The columns whose least or greatest value is far beyond those in `rows`, and that value."""
    extremes = _extremes(X)
    whole, seen = extremes.astype(np.float64), _extremes(rows).astype(np.float64)
    sides, columns = np.nonzero(abs(whole - seen) > seen[1] - seen[0])
    kept = np.random.default_rng(0).permutation(len(columns))[:_ROWS]
    return columns[kept], extremes[sides, columns][kept]


def _extremes(X: Any) -> Any:
    if sparse.issparse(X):
        return np.array([each.toarray().ravel() for each in (X.min(axis=0), X.max(axis=0))])
    return np.array([np.fmin.reduce(X), np.fmax.reduce(X)])


def rows_between(X: Any) -> Any:
    """Return midpoints of training rows, for a kernel matrix, whose columns cannot be mixed."""
    pairs = np.random.default_rng(0).integers(X.shape[0], size=(2, _ROWS))
    return (X[pairs[0]] + X[pairs[1]]) / 2


def distance(ours: Any, theirs: Any, least_spread: Any) -> float:
    """Return the gap in the worst column of two outputs, as a share of that column's spread.

    It is the root mean square, or a part of the worst row's if that is more. An output far from
    the mean is its own unit.
    """
    ours, theirs = (np.asarray(x, np.float64).reshape(len(theirs), -1) for x in (ours, theirs))
    is_equal = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    usual = theirs[:_ROWS]
    units = np.fmax(np.fmax(usual.std(axis=0), least_spread), abs(theirs - usual.mean(axis=0)))
    shares = np.where(is_equal, 0, abs(ours - theirs) / units)
    gaps = np.maximum(np.sqrt(np.mean(shares**2, axis=0)), shares.max(axis=0) / _WORST_ROW)
    return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0))


def in_words(apart: float) -> str:
    """Describe a `distance`, for a report."""
    return f"on unseen rows its outputs are off by {100 * apart:.3g} % of their spread"
