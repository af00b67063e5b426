"""Verification of PCA and TruncatedSVD, where components of equal variance are arbitrary."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.verification.column_fits import column_sizes
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    ARBITRARY_DIRECTIONS,
    Finding,
    as_good,
    differs,
    differs_if_any,
    unverifiable,
)

if TYPE_CHECKING:
    from sklearn.decomposition import PCA, IncrementalPCA, TruncatedSVD

_Case: TypeAlias = "Comparison[PCA | TruncatedSVD]"
# Takes a projection of `X`, and gives the variance or the sum of squares of each column.
_Measure: TypeAlias = Callable[[HostArray], HostArray]

# float64's error in a variance, relative to the largest one and to the largest value's square.
_ERROR_OF_LARGEST, _ERROR_OF_SQUARE = 1e-12, 1e-14
_NORMALIZED = as_good("scikit-learn's power iterations lose digits with no normaliser")
_ROUNDING_ONLY = unverifiable("it divides by a variance that is nothing but rounding")


def judge_pca(case: Comparison[PCA]) -> Finding:
    """Compare the variances, and then the components as far as the variances determine them."""
    ours, theirs = case.ours, case.theirs
    variances = theirs.explained_variance_
    # scikit-learn's covariance comes from uncentred products, which lose digits far from zero.
    offset_noise = _ERROR_OF_SQUARE * case.magnitude**2
    floor = max(variances.max(initial=0), offset_noise / case.tolerance)
    found = case.gaps("noise_variance_", ours.noise_variance_, theirs.noise_variance_, floor)
    found += case.gaps("explained_variance_", ours.explained_variance_, variances, floor)
    ratios = ours.explained_variance_ratio_, theirs.explained_variance_ratio_
    per_variance = np.nan_to_num(ratios[1].sum() / variances.sum())
    found += case.gaps("explained_variance_ratio_", *ratios, floor * per_variance)
    # Whitening makes a small component count as much as a large one.
    noise = case.rounding * variances.max(initial=0) + offset_noise
    scales = variances + noise / case.tolerance + np.finfo(variances.dtype).tiny
    name = "explained_variance_, as a share of each,"
    found += case.gaps(name, ours.explained_variance_ / scales, variances / scales, floor=1.0)
    if found := found or _mean_gaps(case):
        return differs(*found)
    return _judge_components(
        case, variances, lambda projected: np.var(projected, axis=0), offset_noise
    )


def judge_incremental_pca(case: Comparison[IncrementalPCA]) -> Finding:
    """Compare each column's variance with its own size, and then the rest as a PCA's."""
    ours, theirs = case.ours.var_, case.theirs.var_
    sizes = theirs + (case.rounding * _column_sizes(case)) ** 2 / case.tolerance
    sizes += np.finfo(np.float64).tiny
    found = case.gaps("var_, as a share of each,", ours / sizes, theirs / sizes, floor=1.0)
    general: Comparison[Any] = case
    return differs(*found) if found else judge_pca(general)


def _mean_gaps(case: Comparison[PCA]) -> list[str]:
    ours, theirs = (model.mean_ / _column_sizes(case) for model in (case.ours, case.theirs))
    return case.gaps("mean_, as a share of each column,", ours, theirs, floor=1.0)


def _column_sizes(case: Comparison[Any]) -> HostArray:
    """With `partial_fit`, earlier batches can have been larger than this one."""
    earlier = abs(case.theirs.mean_) + np.sqrt(getattr(case.theirs, "var_", 0.0))
    return np.maximum(column_sizes(case.X), earlier, dtype=np.float64)


def judge_truncated_svd(case: Comparison[TruncatedSVD]) -> Finding:
    """Check the variances against the fit's own components, and then compare the components."""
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
    return _judge_components(case, squares, lambda projected: np.square(projected).sum(axis=0), 0)


def or_normalized(judge: Callable[[Comparison[Any]], Finding], case: Comparison[Any]) -> Finding:
    """Judge a randomised fit again beside one that normalises each iteration, as the GPU does."""
    if (found := judge(case)).agrees or case.theirs.power_iteration_normalizer in ("LU", "QR"):
        return found
    # LU spans what QR does, and before scikit-learn 1.9 a TruncatedSVD refuses "QR".
    again = judge(replace(case, theirs=case.refit({}, power_iteration_normalizer="LU")))
    return _NORMALIZED if again.agrees else found


def _judge_components(
    case: _Case, eigenvalues: HostArray, measure: _Measure, offset_noise: float
) -> Finding:
    squares = case.ours.singular_values_**2, case.theirs.singular_values_**2
    floor = case.X.shape[0] * offset_noise / case.tolerance
    found = case.gaps("singular_values_, squared,", *squares, floor=floor)
    if found or not (gaps := case.attribute_gaps(["components_"])):
        return differs_if_any(found)
    eigenvalues = eigenvalues.astype(np.float64)
    largest = eigenvalues.max(initial=0)
    if _components_match(case, eigenvalues, measure, _ERROR_OF_LARGEST * largest + offset_noise):
        return ARBITRARY_DIRECTIONS
    noise = case.rounding * largest * len(eigenvalues) + offset_noise
    if _components_match(case, eigenvalues, measure, noise):
        return unverifiable("some variances differ by less than the largest one's rounding")
    return differs(*gaps)


def _components_match(case: _Case, eigenvalues: HostArray, measure: _Measure, noise: float) -> bool:
    pair = case.ours.components_, case.theirs.components_
    return directions_match(case, *pair, eigenvalues, lambda rows: measure(case.X @ rows.T), noise)


def directions_match(
    case: Comparison[Any],
    ours: HostArray,
    theirs: HostArray,
    eigenvalues: HostArray,
    measure: Callable[[HostArray], HostArray],
    noise: float,
) -> bool:
    """Tell whether the rows match, given that rounding rotates one by the noise over its eigengap.

    `measure` gives the data's eigenvalue along each of some rows.
    """
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    cosines, slack = (ours * theirs).sum(axis=1), case.tolerance * eigenvalues + noise
    eigengaps = -np.diff(eigenvalues, prepend=np.inf, append=0)
    allowed = np.maximum(slack / np.minimum(eigengaps[:-1], eigengaps[1:]).clip(0), case.tolerance)
    if abs(cosines[-1]) < 1 - case.tolerance:  # the next eigenvalue is not known, and may be equal
        allowed[-1] = np.inf
    else:
        allowed[-1] = max(allowed[-1], np.sqrt(2 * case.tolerance))
    # The largest entry is made positive, so the sign is arbitrary where two are equally large.
    has_arbitrary_sign = abs(theirs.max(axis=1) + theirs.min(axis=1)) <= 2 * allowed
    signs = np.where(has_arbitrary_sign, np.sign(cosines), 1)
    errors = abs(signs[:, None] * ours - theirs).max(axis=1)
    measured, expected = measure(ours), measure(theirs)
    return not (
        (errors > allowed).any()
        or case.gaps("", ours @ ours.T, theirs @ theirs.T)
        or (abs(measured - expected) > slack).any()
    )


def judge_pca_output(case: Comparison[PCA]) -> Finding:
    """Compare outputs, allowing for those that divide by a variance of nearly zero."""
    model = case.theirs
    variances = model.explained_variance_
    is_score = case.method.startswith("score")
    if is_score and len(variances) < vars(model)["n_features_in_"]:
        variances = np.append(variances, [model.noise_variance_])
    is_noise = variances <= case.tolerance**2 * variances.max(initial=0)
    is_whitened = model.whiten and case.method == "transform"
    gaps = case.output_gaps(floor=case.magnitude * case.rounding / case.tolerance)
    if not (is_noise.any() and case.has_expected_form):
        return differs_if_any(gaps)
    if is_whitened:  # the columns of rounding would dwarf the others
        ours, theirs = (np.asarray(each)[:, ~is_noise] for each in (case.output, case.expected))
        if wrong := case.gaps("the output", ours, theirs):
            return differs(*wrong)
    return _ROUNDING_ONLY if gaps and (is_score or is_whitened) else differs_if_any(gaps)
