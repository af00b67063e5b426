"""Fits whose directions are arbitrary where two of them have the same size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    ARBITRARY_DIRECTIONS,
    Finding,
    differs,
    unless,
    unverifiable,
)

# What float64 leaves of a variance beside the largest, and beside the largest value's square.
_BESIDE_LARGEST, _BESIDE_SQUARE = 1e-12, 1e-14


def pca(case: Comparison) -> Finding:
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


def truncated_svd(case: Comparison) -> Finding:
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


def _by_components(
    case: Comparison, sizes: Any, measure: Callable[[Any], Any], offset_noise: float
) -> Finding:
    squares = (model.singular_values_**2 for model in (case.ours, case.theirs))
    found = case.gaps("singular_values_, squared,", *squares)
    if found or not (gaps := case.attribute_gaps(["components_"])):
        return unless(found)
    sizes = sizes.astype(np.float64)
    largest = sizes.max(initial=0)
    if _are_right(case, sizes, measure, _BESIDE_LARGEST * largest + offset_noise):
        return ARBITRARY_DIRECTIONS
    if _are_right(case, sizes, measure, case.rounding * largest * len(sizes) + offset_noise):
        return unverifiable("some variances differ by less than the largest one's rounding")
    return differs(*gaps)


def _are_right(case: Comparison, sizes: Any, measure: Callable[[Any], Any], noise: float) -> bool:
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


_ROUNDING_ONLY = unverifiable("it divides by a variance that is nothing but rounding")


def pca_output(case: Comparison) -> Finding:
    model = case.theirs
    variances = model.explained_variance_
    is_score = case.method.startswith("score")
    if is_score and len(variances) < model.n_features_in_:
        variances = np.append(variances, model.noise_variance_)
    is_noise = variances <= case.tolerance**2 * variances.max(initial=0)
    is_whitened = model.whiten and case.method == "transform"
    gaps = case.output_gaps(floor=case.magnitude * case.rounding / case.tolerance)
    if not (is_noise.any() and case.has_expected_form):
        return unless(gaps)
    if is_whitened:  # the columns of rounding would dwarf the others
        ours, theirs = (np.asarray(each)[:, ~is_noise] for each in (case.output, case.expected))
        if wrong := case.gaps("the output", ours, theirs):
            return differs(*wrong)
    return _ROUNDING_ONLY if gaps and (is_score or is_whitened) else unless(gaps)
