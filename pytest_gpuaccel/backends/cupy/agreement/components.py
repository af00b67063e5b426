"""Fits whose directions are arbitrary where two of them have the same size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_gpuaccel.backends.comparison import Case


def pca(case: Case) -> list[str]:
    ours, theirs = case.ours, case.theirs
    variances = theirs.explained_variance_
    found = case.gaps(
        "noise_variance_", ours.noise_variance_, theirs.noise_variance_, variances.max(initial=0)
    )
    return found or _by_components(case, variances, lambda projected: np.var(projected, axis=0))


def truncated_svd(case: Case) -> list[str]:
    ours, X = case.ours, case.X.astype(np.float64)
    variances = np.var(X @ ours.components_.T, axis=0).astype(ours.components_.dtype)
    squares = case.theirs.singular_values_**2
    found = case.gaps(
        "explained_variance_", ours.explained_variance_, variances, squares[0] / X.shape[0]
    )
    totals = [
        m.explained_variance_.sum() / m.explained_variance_ratio_.sum() for m in (ours, case.theirs)
    ]
    found += case.gaps("the variance behind explained_variance_ratio_", *totals)
    return found or _by_components(
        case, squares, lambda projected: np.square(projected).sum(axis=0)
    )


def discriminant(case: Case) -> list[str]:
    """Only the directions that part the classes are settled, and of those not the signs."""
    ratios = getattr(case.theirs, "explained_variance_ratio_", None)
    if ratios is None or not (gaps := case.attribute_gaps(["scalings_"])):
        return []
    apart = -np.diff(ratios, prepend=np.inf, append=0) > np.sqrt(case.tolerance)
    distinct = np.flatnonzero(apart[:-1] & apart[1:])
    ours, theirs = (model.scalings_[:, distinct] for model in (case.ours, case.theirs))
    return gaps if case.gaps("", ours * np.sign((ours * theirs).sum(axis=0)), theirs) else []


def _by_components(case: Case, sizes: Any, measure: Callable[[Any], Any]) -> list[str]:
    """A component is arbitrary where its size is near another's, and so can its sign be."""
    ours, theirs, noise = case.ours, case.theirs, np.sqrt(case.tolerance)
    found = case.gaps(
        "singular_values_, squared,", ours.singular_values_**2, theirs.singular_values_**2
    )
    if found or not (gaps := case.attribute_gaps(["components_"])):
        return found
    # The last one's next neighbour is not known, so its size alone is checked.
    apart = -np.diff(sizes, prepend=np.inf, append=sizes[-1]) > noise * sizes.max(initial=0)
    distinct = apart[:-1] & apart[1:]
    lengths = np.sort(abs(theirs.components_), axis=1)[:, -2:]
    signs = np.sign((ours.components_ * theirs.components_).sum(axis=1, keepdims=True))
    aligned = np.where(np.ptp(lengths, axis=1, keepdims=True) < noise, signs, 1) * ours.components_
    if abs(aligned - theirs.components_)[distinct].max(initial=0) > noise:
        return gaps
    projected = [measure(case.X @ m.components_.T.astype(np.float64)) for m in (ours, theirs)]
    return gaps if case.gaps("", *projected) else []
