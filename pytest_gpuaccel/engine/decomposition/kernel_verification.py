"""Verification of KernelPCA, whose rounding goes by the kernel's size before it is centred."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.decomposition import _sklearn
from pytest_gpuaccel.engine.decomposition.verification import directions_match
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    ARBITRARY_DIRECTIONS,
    SAME,
    Finding,
    differs,
    differs_if_any,
    unverifiable,
    worst,
)
from pytest_gpuaccel.engine.verification.gaps import largest

if TYPE_CHECKING:
    from sklearn.decomposition import KernelPCA

# The error of one of scikit-learn's kernel values, in units of the largest one's last place.
_ULPS = 16
# However large the coefficients are, rounding excuses no residual over this share of the rows.
_MAX_RESIDUAL = 0.05
_OTHER_RANK = unverifiable("rounding decides which of the least eigenvalues count as zero")
_MAGNIFIED = unverifiable("large coefficients magnify the kernel's rounding")


def _judge_fit(case: Comparison[KernelPCA]) -> Finding:
    ours, theirs = case.ours, case.theirs
    if len(ours.eigenvectors_) != len(theirs.eigenvectors_):
        return differs(*case.attribute_gaps(["eigenvectors_"]))
    K = _kernel(theirs, case.X)
    error = _kernel_error(case, theirs, K, case.X)
    means = _sklearn.kernel_means(ours), _sklearn.kernel_means(theirs)
    found = case.gaps("the kernel's means", *means, floor=largest(K))
    found += case.gaps("X_fit_", ours.X_fit_, theirs.X_fit_, case.magnitude)
    sizes = len(ours.eigenvalues_), len(theirs.eigenvalues_)
    if sizes[1] < sizes[0] and theirs.n_components and not theirs.remove_zero_eig:
        return _judge_shortfall(case, found)
    padded = [np.pad(m.eigenvalues_, (0, max(sizes) - len(m.eigenvalues_))) for m in (ours, theirs)]
    noise = error * len(K) + case.rounding * largest(padded[1])
    scales = padded[1] + noise / case.tolerance + np.finfo(padded[1].dtype).tiny
    shares = padded[0] / scales, padded[1] / scales
    found += case.gaps("eigenvalues_, as a share of each,", *shares, floor=1)
    if found:
        return differs(*found)
    vectors = _judge_vectors(case, K, min(sizes), noise)
    rank = SAME if sizes[0] == sizes[1] else _OTHER_RANK
    return worst(vectors, rank, _judge_inverse(case) if theirs.fit_inverse_transform else SAME)


def _judge_shortfall(case: Comparison[KernelPCA], found: list[str]) -> Finding:
    """LAPACK can give scikit-learn too few of many equal eigenvalues."""
    ours, theirs = case.ours.eigenvalues_, case.theirs.eigenvalues_
    found += case.gaps("eigenvalues_", ours[: len(theirs)], theirs)
    if len(ours) != min(case.theirs.n_components, len(case.ours.eigenvectors_)):
        found += case.attribute_gaps(["eigenvalues_"])
    return differs_if_any(found, unverifiable("scikit-learn found too few eigenvalues"))


def _judge_vectors(case: Comparison[KernelPCA], K: HostArray, count: int, noise: float) -> Finding:
    ours, theirs = (model.eigenvectors_[:, :count] for model in (case.ours, case.theirs))
    if not (gaps := case.gaps("eigenvectors_", ours, theirs)):
        return SAME

    def variances(directions: HostArray) -> HostArray:
        directions = directions - directions.mean(axis=1, keepdims=True)
        return (directions @ K * directions).sum(axis=1)

    eigenvalues = case.theirs.eigenvalues_[:count].astype(np.float64)
    is_same = directions_match(case, ours.T, theirs.T, eigenvalues, variances, noise)
    return ARBITRARY_DIRECTIONS if is_same else differs(*gaps)


def _judge_inverse(case: Comparison[KernelPCA]) -> Finding:
    """Our coefficients must solve the system for our own projection."""
    model = case.ours
    if found := case.gaps("X_transformed_fit_", model.X_transformed_fit_, _projection(model)):
        return differs(*found)
    K = _kernel(model, model.X_transformed_fit_)
    K[np.diag_indices_from(K)] += model.alpha
    floor = case.rounding * largest(abs(K) @ abs(model.dual_coef_)) / case.tolerance
    rows = K @ model.dual_coef_, case.X.astype(np.float64)
    floor = min(floor, _MAX_RESIDUAL * largest(rows[1]) / case.tolerance)
    return differs_if_any(case.gaps("the rows that dual_coef_ gives back", *rows, floor))


def _judge_output(case: Comparison[KernelPCA]) -> Finding:
    if case.method == "fit_transform":
        return differs_if_any(case.row_gaps("the output", case.output, _projection(case.ours)))
    if not (gaps := case.output_gaps()):
        return SAME
    if not case.has_expected_form:
        return differs(*gaps)
    model = case.theirs
    if case.method == "transform":
        roots = np.sqrt(np.where(model.eigenvalues_, model.eigenvalues_, np.inf))
        fitted, coefficients = model.X_fit_, model.eigenvectors_ / roots
    else:
        fitted, coefficients = model.X_transformed_fit_, model.dual_coef_
    error = _kernel_error(case, model, _kernel(model, case.X, fitted), fitted)
    allowed = error * abs(coefficients).sum(axis=0)
    output, expected = np.asarray(case.output), np.asarray(case.expected)
    allowed = allowed + case.tolerance * abs(expected).max(axis=0)
    return _MAGNIFIED if (abs(output - expected) <= allowed).all() else differs(*gaps)


def _projection(model: KernelPCA) -> HostArray:
    return model.eigenvectors_ * np.sqrt(model.eigenvalues_)


def _kernel(model: KernelPCA, X: Any, Y: Any = None) -> HostArray:
    """Return scikit-learn's, in float64."""
    settings = {"gamma": model.gamma_, "coef0": model.coef0, "degree": model.degree}
    return pairwise_kernels(X.astype(np.float64), Y, model.kernel, filter_params=True, **settings)


def _kernel_error(case: Comparison[KernelPCA], model: KernelPCA, K: HostArray, Y: Any) -> float:
    """Return how far scikit-learn's kernel values can be off."""
    size = largest(K)
    if model.kernel == "rbf" and case.precision == "float64":  # it expands the squared distances
        size = max(size, model.gamma_ * Y.shape[1] * case.magnitude**2)
    return _ULPS * float(np.finfo(case.precision).eps) * size


_SHAPED_BY_RANK = ("eigenvalues_", "eigenvectors_", "X_transformed_fit_")
VERIFIER = Verifier(
    judged=(*_SHAPED_BY_RANK, "X_fit_", "dual_coef_", _sklearn.KERNEL_CENTERER),
    resized=_SHAPED_BY_RANK,
    judge_fit=_judge_fit,
    judge_output=_judge_output,
    has_own_fit_output=True,
)
