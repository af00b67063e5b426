"""Verification of results that differ from scikit-learn's, against float64 distances.

Any of several equally near points can be chosen, so a result must be one that some choice gives.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier
from sklearn.metrics import pairwise_distances, r2_score

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.neighbors import _sklearn
from pytest_gpuaccel.engine.neighbors._sklearn import NeighborsModel, NeighborsPredictor
from pytest_gpuaccel.engine.neighbors.votes import classes_by_output
from pytest_gpuaccel.engine.verification import outputs
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    unverifiable,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR
from pytest_gpuaccel.results.records import is_fit_method

_TIE = as_good("points are equally near, or on the radius, to rounding")
_BLOCK_VALUES = 1 << 22
# Distances that come from dot products are off by this share of a row's norm.
_PRODUCT_NOISE = 1e-7
_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}


def judge_output(case: Comparison[Any]) -> Finding:
    """Accept a search, or a prediction, that differs from scikit-learn's only by ties."""
    if not (gaps := case.output_gaps()):
        return SAME
    if not case.has_expected_form:
        return differs(*gaps)
    if "neighbors" in case.method:
        n_wrong = _count_wrong_searches(case)
        return differs(*gaps, f"no tie explains {n_wrong:,} of the rows") if n_wrong else _TIE
    low, high, has_noisy_weights = _vote_bounds(case)
    is_possible = _is_possible_label if is_classifier(case.theirs) else _is_possible_mean
    if is_possible(case, low, high):
        if has_noisy_weights:
            return unverifiable("some weights are one over a distance that is only rounding")
        return _TIE
    return differs(*gaps, "no tie explains that")


def exact_distances(case: Comparison[NeighborsModel]) -> Iterator[tuple[HostArray, float]]:
    """Yield each query's distances to every point, and by how much one near zero can be off.

    In a fit, and with no `X`, each point is a query that is infinitely far from itself.
    """
    model, points = case.theirs, _sklearn.training_points(case.theirs).astype(np.float64)
    is_self_query = is_fit_method(case.method) or case.argument("X") is None
    queries = points if is_self_query else case.X.astype(np.float64)
    metric, parameters = model.effective_metric_, model.effective_metric_params_
    power = parameters.get("p", 2) if metric in ("minkowski", "p") else _POWERS.get(metric, np.inf)
    is_sparse = sparse.issparse(points) or sparse.issparse(queries)
    noise = case.rounding / 10 if metric == "cosine" else 0.0
    if is_sparse and power == 2:
        largest = max(case.magnitude, abs(points).max())
        noise = _PRODUCT_NOISE * largest * np.sqrt(points.shape[1])
    step = max(_BLOCK_VALUES // points.shape[0], 1)
    for start in range(0, queries.shape[0], step):
        part = queries[start : start + step]
        if metric in ("cosine", "haversine"):
            block = pairwise_distances(part, points, metric)
        elif is_sparse and power in (1, 2):
            block = pairwise_distances(part, points, f"l{power:g}")
        else:
            dense = (each.toarray() if sparse.issparse(each) else each for each in (part, points))
            block = cdist(*dense, "minkowski", p=power)
        for row, distances in enumerate(block, start):
            if is_self_query:
                distances[row] = np.inf
            yield distances, noise


def _kth_smallest(values: HostArray, k: int) -> float:
    return np.partition(values, k - 1)[k - 1]


def _count_wrong_searches(case: Comparison[NeighborsModel]) -> int:
    model, is_radius = case.theirs, case.method.startswith("radius")
    found = _neighbors_by_query(case)
    if is_radius:
        given = case.argument("radius")
        radii = np.broadcast_to(np.ravel(model.radius if given is None else given), len(found))
        is_connectivity = case.method.endswith("graph") and case.argument("mode") != "distance"
        is_sorted = bool(case.argument("sort_results")) and not is_connectivity
    else:
        n_neighbors, is_sorted = case.argument("n_neighbors") or model.n_neighbors, True
    n_wrong = 0
    for row, (distances, noise) in enumerate(exact_distances(case)):
        indices, reported = found[row]
        n_expected = len(indices) if is_radius else n_neighbors
        radius = radii[row] if is_radius else _kth_smallest(distances, n_neighbors)
        chosen = distances[indices]
        margin = noise + case.rounding * (radius if radius < np.inf else chosen.max(initial=0))
        is_right = (
            len(set(indices.tolist())) == len(indices) == n_expected
            and (chosen <= radius + margin).all()
            and (chosen < radius - margin).sum() == (distances < radius - margin).sum()
            and not (is_sorted and (np.diff(chosen) < -margin).any())
        )
        if is_right and reported is not None:
            is_right = (abs(reported - chosen) <= noise + case.tolerance * chosen).all()
        n_wrong += not is_right
    if sparse.issparse(case.output) and case.argument("mode") != "distance":
        n_wrong += int(np.count_nonzero(case.output.data != 1))
    return n_wrong


def _neighbors_by_query(
    case: Comparison[NeighborsModel],
) -> list[tuple[HostArray, HostArray | None]]:
    """Return each query's indices, and its distances if they were asked for."""
    output = case.output
    if sparse.issparse(output):
        indices, values = (np.split(x, output.indptr[1:-1]) for x in (output.indices, output.data))
        output = (values, indices) if case.argument("mode") == "distance" else indices
    if isinstance(output, tuple):
        return list(zip(output[1], output[0], strict=True))
    return [(indices, None) for indices in output]


def _vote_bounds(case: Comparison[NeighborsPredictor]) -> tuple[HostArray, HostArray, bool]:
    """Return bounds on each query's means or class shares, and whether rounding sets a weight."""
    model, values = case.theirs, _sklearn.training_targets(case.theirs)
    values, n_neighbors = values.reshape(len(values), -1), model.n_neighbors
    if is_classifier(model):
        parts = zip(values.T, classes_by_output(model), strict=True)
        values = np.hstack([codes[:, None] == np.arange(len(each)) for codes, each in parts])
    values, bounds, has_noisy_weights = values.astype(np.float64), [], False
    for distances, noise in exact_distances(case):
        radius = _kth_smallest(distances, n_neighbors)
        margin = noise + case.rounding * radius
        near = np.flatnonzero(distances <= radius + margin)
        chosen, weights = distances[near], np.ones(len(near))
        is_certain = chosen < radius - margin
        weight_error = 0.0
        if model.weights == "distance":
            weights = (chosen == 0) * 1.0 if (chosen == 0).any() else 1 / chosen
            # The nearest point's weight matters only beside the next one's.
            if noise and len(chosen) > 1:
                weight_error = noise / max(_kth_smallest(chosen, 2), noise)
                has_noisy_weights |= weight_error > NEAR
        # The places that the certain neighbours leave go to the lowest or the highest tied values.
        n_open = n_neighbors - is_certain.sum()
        tied = np.sort(values[near[~is_certain]], axis=0)
        certain_sum = weights[is_certain] @ values[near[is_certain]]
        weight = weights[~is_certain].mean()
        total = weights[is_certain].sum() + n_open * weight
        ends = tied[:n_open], tied[-n_open:]
        low, high = ((certain_sum + weight * each.sum(axis=0)) / total for each in ends)
        error = weight_error * np.ptp(values[near], axis=0)
        bounds.append((low - error, high + error))
    lows, highs = np.swapaxes(bounds, 0, 1)
    slack = case.tolerance * abs(values).max(axis=0)
    return lows - slack, highs + slack, has_noisy_weights


def _is_possible_mean(
    case: Comparison[NeighborsPredictor], low: HostArray, high: HostArray
) -> bool:
    if case.method == "predict":
        means = case.output.reshape(low.shape)
        return bool(((low <= means) & (means <= high)).all())
    y, weights = np.reshape(case.argument("y"), low.shape), case.argument("sample_weight")
    farthest, nearest = np.where(y - low > high - y, low, high), np.clip(y, low, high)
    lowest, highest = (r2_score(y, each, sample_weight=weights) for each in (farthest, nearest))
    return bool(lowest <= case.output <= highest)


def _is_possible_label(
    case: Comparison[NeighborsPredictor], low: HostArray, high: HostArray
) -> bool:
    classes = classes_by_output(case.theirs)
    if case.method == "predict_proba":
        parts = case.output if case.theirs.outputs_2d_ else [case.output]
        shares = np.hstack(parts)
        sums_to_one = all(np.allclose(each.sum(axis=1), 1, atol=case.tolerance) for each in parts)
        return bool(sums_to_one and ((low <= shares) & (shares <= high)).all())
    given = case.output if case.method == "predict" else case.argument("y")
    given = np.asarray(given).reshape(len(low), -1)
    boundaries = np.cumsum([len(each) for each in classes])[:-1]
    can_match, must_match = np.ones((2, len(low)), bool)
    for labels, column, lowest, highest in zip(
        classes, given.T, np.hsplit(low, boundaries), np.hsplit(high, boundaries), strict=True
    ):
        can_win, is_given = highest >= lowest.max(axis=1, keepdims=True), labels == column[:, None]
        can_match &= (can_win & is_given).any(axis=1)
        must_match &= ~(can_win & ~is_given).any(axis=1)
    if case.method == "predict":
        return bool(can_match.all())
    return outputs.is_accuracy_between(case, must_match, can_match)
