"""Verification of distances and the scores made of them, which scikit-learn can round coarsely."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import check_pairwise_arrays, paired_cosine_distances

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.verification.findings import Finding, as_good, differs, differs_if_any
from pytest_gpuaccel.engine.verification.functions import FunctionComparison, or_when_centered
from pytest_gpuaccel.engine.verification.gaps import form_gaps, gaps

# Where scikit-learn takes distances from dot products, which lose digits far from zero.
_FROM_PRODUCTS = ("euclidean", "l2", "nan_euclidean", "sqeuclidean")
# Such a distance near zero is off by this share of the rows' norms.
_PRODUCT_NOISE = 1e-7


def judge_cosines(case: FunctionComparison) -> Finding:
    """Their rounding is a share of 1, however small they are."""
    return differs_if_any(case.output_gaps(floor=1.0))


def judge_distances(case: FunctionComparison) -> Finding:
    """Compare with scikit-learn's distances, or with those that it gives for centred rows."""
    metric = case.arguments.get("metric", "euclidean")
    if metric == "cosine":
        return judge_cosines(case)
    is_movable = metric in _FROM_PRODUCTS and np.isnan(case.arguments.get("missing_values", np.nan))
    return _judge(case, 0.0, is_movable=is_movable)


def judge_kernel(case: FunctionComparison, name: str = "") -> Finding:
    """As `judge_distances`, for the kernel of that name, or else the one in `metric`."""
    name = name or case.arguments["metric"]
    return _judge(case, 1.0 if name in ("cosine", "sigmoid") else 0.0, is_movable=name == "rbf")


def judge_silhouettes(case: FunctionComparison) -> Finding:
    """They lie between -1 and 1."""
    return _judge(case, 1.0, is_movable=case.arguments["metric"] in _FROM_PRODUCTS)


def judge_dispersion(case: FunctionComparison) -> Finding:
    """Compare the scores of Calinski and Harabasz, or of Davies and Bouldin."""
    return _judge(case, case.tolerance, is_movable=True)


def judge_nearest(case: FunctionComparison) -> Finding:
    """Accept another index only where that row is as near as scikit-learn's, up to rounding."""
    if not (found := case.output_gaps()):
        return differs_if_any(found)
    ours, theirs = (
        each if isinstance(each, tuple) else (each,) for each in (case.output, case.expected)
    )
    if len(ours) != len(theirs) or any(map(form_gaps, "ab", ours, theirs)):
        return differs(*found)
    distances, expected = (_distances_to(case, each[0]) for each in (ours, theirs))
    noise = _largest_sparse_value(case) * _PRODUCT_NOISE / case.tolerance
    scale = 1.0 if case.arguments["metric"] == "cosine" else max(expected.max(), noise)
    if farther := np.count_nonzero(distances > expected + case.tolerance * scale):
        return differs(
            f"{farther:,} of {len(distances):,} rows have a nearer row than the one found"
        )
    if len(ours) == 2:
        least = distances.astype(ours[1].dtype)
        if wrong := list(gaps("the distances", ours[1], least, case.tolerance, scale)):
            return differs(*wrong)
    return as_good("each row found is the nearest, up to rounding")


def _judge(case: FunctionComparison, floor: float, *, is_movable: bool) -> Finding:
    def judge(case: FunctionComparison) -> Finding:
        return differs_if_any(case.output_gaps(floor))

    return or_when_centered(case, judge) if is_movable else judge(case)


def _largest_sparse_value(case: FunctionComparison) -> float:
    """Distances between sparse rows come from dot products here too."""
    given = [case.arguments[name] for name in "XY" if sparse.issparse(case.arguments[name])]
    return max((float(abs(each.tocsr()).max()) for each in given), default=0.0)


def _distances_to(case: FunctionComparison, indices: HostArray) -> HostArray:
    """Return each row's distance to the row of that index, from their differences in float64."""
    arguments = case.arguments
    X, Y = check_pairwise_arrays(arguments["X"], arguments["Y"], dtype=np.float64)
    X, Y = (Y, X) if arguments["axis"] == 0 else (X, Y)
    X, Y = sparse.csr_matrix(X), sparse.csr_matrix(Y[indices])
    metric, options = arguments["metric"], arguments["metric_kwargs"] or {}
    if metric == "cosine":
        has_zeros = (abs(X).sum(axis=1).A1 == 0) | (abs(Y).sum(axis=1).A1 == 0)
        return np.where(has_zeros, 1, paired_cosine_distances(X, Y))
    differences = abs(X - Y)
    if metric == "chebyshev":
        return differences.max(axis=1).toarray().ravel()
    power = options.get("p", 1 if metric in ("manhattan", "cityblock", "l1") else 2)
    sums = differences.power(power).sum(axis=1).A1
    return sums if metric == "sqeuclidean" or options.get("squared") else sums ** (1 / power)
