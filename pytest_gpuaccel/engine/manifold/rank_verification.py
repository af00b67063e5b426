"""Verification of `trustworthiness`, where points that are equally near can come in any order."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.verification.findings import SAME, Finding, as_good, differs
from pytest_gpuaccel.engine.verification.functions import FunctionComparison
from pytest_gpuaccel.engine.verification.gaps import form_gaps

# Distances that differ by this share of a row's largest are tied.
_TIE = 1e-7


def judge(case: FunctionComparison) -> Finding:
    """Accept another score only if some order of the tied points could give it."""
    if not (gaps := case.output_gaps(floor=1.0)):
        return SAME
    if form_gaps("", case.output, case.expected):
        return differs(*gaps)
    arguments, k = case.arguments, case.arguments["n_neighbors"]
    given = _distances(arguments["X"], arguments["metric"])
    embedded = _distances(arguments["X_embedded"], "euclidean")
    least, most = np.sum([_penalties(*each, k) for each in zip(given, embedded, strict=True)], 0)
    n = len(given)
    penalty = (1 - case.output) * n * k * (2 * n - 3 * k - 1) / 2
    if least - 0.5 <= penalty <= most + 0.5:
        return as_good("points that are equally near come in another order")
    return differs(*gaps)


def _distances(given: object, metric: str) -> HostArray:
    """Return each row's distances to the others, in float64."""
    X = check_array(given, accept_sparse="csr", dtype=np.float64)
    if metric in ("euclidean", "l2") and not sparse.issparse(X):
        metric = "minkowski"  # which SciPy computes from differences
    found = pairwise_distances(X, metric=metric)
    return found[~np.eye(len(found), dtype=bool)].reshape(len(found), -1)


def _penalties(given: HostArray, embedded: HostArray, k: int) -> tuple[int, int]:
    """Return the least and the most that one row can add to the penalty."""
    ordered, slack = np.sort(given), _TIE * given.max()
    low = np.maximum(np.searchsorted(ordered, given - slack) + 1 - k, 0)
    high = np.maximum(np.searchsorted(ordered, given + slack, side="right") - k, 0)
    edge, slack = np.partition(embedded, k - 1)[k - 1], _TIE * embedded.max()
    is_sure, is_tied = embedded < edge - slack, abs(embedded - edge) <= slack
    n_open = k - np.count_nonzero(is_sure)
    return (
        low[is_sure].sum() + np.sort(low[is_tied])[:n_open].sum(),
        high[is_sure].sum() + np.sort(high[is_tied])[-n_open:].sum(),
    )
