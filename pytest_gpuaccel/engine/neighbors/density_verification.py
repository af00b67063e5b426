"""Verification of KernelDensity against the sum of every point's term.

scikit-learn stops at `atol` and `rtol`. It also subtracts bounds from each other as it descends its
tree, which leaves only their rounding where the density is very low.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import KDTree

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.neighbors import _sklearn
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
)

if TYPE_CHECKING:
    from sklearn.neighbors import KernelDensity

_EXACT = as_good("it is the exact density, which scikit-learn's tree only approaches")
_N_PROBES = 32


def judge_fit(case: Comparison[KernelDensity]) -> Finding:
    """The trees can order their points differently, but must hold the same and find the same."""
    ours, theirs = case.ours.tree_, case.theirs.tree_
    for name in ("data", "sample_weight"):
        values = (getattr(tree, name) for tree in (ours, theirs))
        found, expected = (None if each is None else np.asarray(each) for each in values)
        if gaps := case.gaps(f"tree_.{name}", found, expected):
            return differs(*gaps)
    points = np.asarray(theirs.data)
    probes, k = points[:: -(-len(points) // _N_PROBES)], min(len(points), _N_PROBES)
    found, expected = (tree.query(probes, k)[0] for tree in (ours, theirs))
    return differs_if_any(case.gaps("the tree's answer to a query", found, expected))


def judge_output(case: Comparison[KernelDensity]) -> Finding:
    """Accept other densities if they are the exact ones."""
    if case.method == "sample":
        return differs_if_any(case.output_gaps())
    if not case.has_expected_form:
        return differs(*case.output_gaps())
    # A logarithm's error is the density's relative one, so no row's may hide behind another's size.
    if _is_near(case.output, case.expected, case.tolerance):
        return SAME
    # In a kernel with an edge, a point that lies on it to rounding can be in or out.
    low, high = (_log_densities(case, scale) for scale in (1 + 1e-12, 1 - 1e-12))
    low, high = (low.sum(), high.sum()) if case.method == "score" else (low, high)
    if _is_near(case.output, np.clip(case.output, low, high), case.tolerance):
        return _EXACT
    return differs(*case.output_gaps(), "it is not the sum of the points' terms")


def _is_near(ours: HostArray, theirs: HostArray, tolerance: float) -> bool:
    return np.allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)


def _log_densities(case: Comparison[KernelDensity], scale: float) -> HostArray:
    """Return each row's, with every distance multiplied by `scale`."""
    model, tree = case.theirs, case.theirs.tree_
    points, X = np.asarray(tree.data), case.X.astype(np.float64)
    weights = 1.0 if tree.sample_weight is None else np.asarray(tree.sample_weight)
    name, power = _sklearn.tree_metric(tree)
    metric = DistanceMetric.get_metric(name, **{"p": power} if name == "minkowski" else {})
    sums = []
    with np.errstate(divide="ignore"):
        for rows in row_blocks(len(X), 32 * len(points)):
            ratios = metric.pairwise(X[rows], points) * (scale / model.bandwidth_)
            sums.append(logsumexp(_log_kernel(model.kernel, ratios) + np.log(weights), axis=1))
    origin = np.zeros_like(points[:1])
    peak = KDTree(origin).kernel_density(origin, model.bandwidth_, model.kernel, return_log=True)
    return np.concatenate(sums) + peak - np.log(tree.sum_weight)


def _log_kernel(name: str, ratios: HostArray) -> HostArray:
    if name in ("gaussian", "exponential"):
        return -(ratios**2) / 2 if name == "gaussian" else -ratios
    if name == "cosine":
        values = np.cos(np.pi / 2 * ratios)
    else:
        values = (
            np.ones_like(ratios)
            if name == "tophat"
            else 1 - ratios ** (1 if name == "linear" else 2)
        )
    return np.log(np.where(ratios < 1, values, 0))


VERIFIER = Verifier(judge_fit=judge_fit, judge_output=judge_output)
