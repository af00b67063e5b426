"""Fits whose directions are arbitrary where two of them have the same size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_gpuaccel.backends.comparison import Case
from pytest_gpuaccel.backends.cupy.agreement import column_fits
from pytest_gpuaccel.backends.findings import SAME, Finding, as_good, differs, unless, unverifiable

_ARBITRARY = as_good("directions of equal variance, or their signs, are arbitrary")
# What float64 leaves of a variance beside the largest, and beside the largest value's square.
_BESIDE_LARGEST, _BESIDE_SQUARE = 1e-12, 1e-14


def pca(case: Case) -> Finding:
    ours, theirs = case.ours, case.theirs
    variances = theirs.explained_variance_
    found = case.gaps(
        "noise_variance_", ours.noise_variance_, theirs.noise_variance_, variances.max(initial=0)
    )
    # Whitening makes a small component count as much as a large one.
    offset_noise = _BESIDE_SQUARE * case.magnitude**2
    noise = case.rounding * variances.max(initial=0) + offset_noise
    sizes = variances + noise / case.tolerance + np.finfo(variances.dtype).tiny
    name = "explained_variance_, as a share of each,"
    found += case.gaps(name, ours.explained_variance_ / sizes, variances / sizes, floor=1.0)
    if found:
        return differs(*found)
    return _by_components(
        case, variances, lambda projected: np.var(projected, axis=0), offset_noise
    )


def truncated_svd(case: Case) -> Finding:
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
    if found:
        return differs(*found)
    return _by_components(case, squares, lambda projected: np.square(projected).sum(axis=0), 0)


def discriminant(case: Case) -> Finding:
    """Only the directions that part the classes are settled, and of those not the signs."""
    if found := column_fits.unseen_gaps(case, "decision_function"):
        return differs(*found)
    ratios = getattr(case.theirs, "explained_variance_ratio_", None)
    if ratios is None or not (gaps := case.attribute_gaps(["scalings_"])):
        return SAME
    apart = -np.diff(ratios, prepend=np.inf, append=0) > np.sqrt(case.tolerance)
    distinct = np.flatnonzero(apart[:-1] & apart[1:])
    ours, theirs = (model.scalings_[:, distinct] for model in (case.ours, case.theirs))
    if case.gaps("", ours * np.sign((ours * theirs).sum(axis=0)), theirs):
        return differs(*gaps)
    # However the others are turned, they must leave the classes' means as far apart.
    kept = np.flatnonzero(ratios > np.sqrt(case.tolerance))
    means = case.theirs.means_ - case.theirs.means_.mean(axis=0)
    lengths = [np.linalg.norm(means @ m.scalings_[:, kept]) for m in (case.ours, case.theirs)]
    is_cut_at_a_tie = len(kept) == len(ratios) and ratios.sum() < 1 - case.tolerance
    return differs(*gaps) if case.gaps("", *lengths) and not is_cut_at_a_tie else _ARBITRARY


def _by_components(
    case: Case, sizes: Any, measure: Callable[[Any], Any], offset_noise: float
) -> Finding:
    squares = (model.singular_values_**2 for model in (case.ours, case.theirs))
    found = case.gaps("singular_values_, squared,", *squares)
    if found or not (gaps := case.attribute_gaps(["components_"])):
        return unless(found)
    sizes = sizes.astype(np.float64)
    largest = sizes.max(initial=0)
    if _are_right(case, sizes, measure, _BESIDE_LARGEST * largest + offset_noise):
        return _ARBITRARY
    if _are_right(case, sizes, measure, case.rounding * largest * len(sizes) + offset_noise):
        return unverifiable("some variances differ by less than the largest one's rounding")
    return differs(*gaps)


def _are_right(case: Case, sizes: Any, measure: Callable[[Any], Any], noise: float) -> bool:
    """Rounding turns a component by more, the nearer its size is to another's."""
    ours, theirs = (model.components_.astype(np.float64) for model in (case.ours, case.theirs))
    cosines, slack = (ours * theirs).sum(axis=1), case.tolerance * sizes + noise
    steps = -np.diff(sizes, prepend=np.inf, append=0)
    allowed = np.maximum(slack / np.minimum(steps[:-1], steps[1:]).clip(0), case.tolerance)
    if abs(cosines[-1]) < 1 - case.tolerance:  # the next size is not known, and may be equal
        allowed[-1] = np.inf
    else:
        allowed[-1] = max(allowed[-1], np.sqrt(2 * case.tolerance))
    # The largest entry is made positive, so the sign is open where two are equally large.
    is_open = abs(theirs.max(axis=1) + theirs.min(axis=1)) <= 2 * allowed
    errors = abs(np.where(is_open, np.sign(cosines), 1)[:, None] * ours - theirs).max(axis=1)
    own, expected = (measure(case.X @ each.T) for each in (ours, theirs))
    return not (
        (errors > allowed).any()
        or case.gaps("", ours @ ours.T, theirs @ theirs.T)
        or (abs(own - expected) > slack).any()
    )
