"""Neighbours that are not scikit-learn's, held to distances worked out again in float64.

Of equally near points any can be chosen, so each result must be one that some such choice gives.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier
from sklearn.metrics import pairwise_distances, r2_score

from pytest_gpuaccel.engine.neighbors import _sklearn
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

_TIE = as_good("points are equally near, or on the radius, to rounding")
_BLOCK_VALUES = 1 << 22
# Distances that come from products are this share of a row's length off.
_PRODUCT_NOISE = 1e-7
_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}


def judge_output(case: Comparison) -> Finding:
    if not (gaps := case.output_gaps()):
        return SAME
    if not case.has_expected_form:
        return differs(*gaps)
    if "neighbors" in case.method:
        wrong = _count_wrong_searches(case)
        return differs(*gaps, f"no tie explains {wrong:,} of the rows") if wrong else _TIE
    low, high, has_noisy_weights = _vote_bounds(case)
    if (_is_possible_label if is_classifier(case.theirs) else _is_possible_mean)(case, low, high):
        if has_noisy_weights:
            return unverifiable("some weights are one over a distance that is only rounding")
        return _TIE
    return differs(*gaps, "no tie explains that")


def _distances(case: Comparison) -> Iterator[tuple[Any, float]]:
    """From each query to every point, and by how much one near zero can be off."""
    model, points = case.theirs, _sklearn.kept_points(case.theirs).astype(np.float64)
    is_own = case.argument("X") is None
    queries = points if is_own else case.X.astype(np.float64)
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
        if metric == "cosine" or (is_sparse and power in (1, 2)):
            block = pairwise_distances(
                part, points, "cosine" if metric == "cosine" else f"l{power:g}"
            )
        else:
            dense = (each.toarray() if sparse.issparse(each) else each for each in (part, points))
            block = cdist(*dense, "minkowski", p=power)
        for row, distances in enumerate(block, start):
            if is_own:
                distances[row] = np.inf
            yield distances, noise


def _count_wrong_searches(case: Comparison) -> int:
    model, is_radius = case.theirs, case.method.startswith("radius")
    found = _found(case)
    if is_radius:
        given = case.argument("radius")
        radii = np.broadcast_to(np.ravel(model.radius if given is None else given), len(found))
        is_connectivity = case.method.endswith("graph") and case.argument("mode") != "distance"
        is_sorted = bool(case.argument("sort_results")) and not is_connectivity
    else:
        wanted, is_sorted = case.argument("n_neighbors") or model.n_neighbors, True
    wrong = 0
    for row, (distances, noise) in enumerate(_distances(case)):
        indices, reported = found[row]
        reach = radii[row] if is_radius else np.partition(distances, wanted - 1)[wanted - 1]
        own = distances[indices]
        margin = noise + case.rounding * (reach if reach < np.inf else own.max(initial=0))
        is_right = (
            len(set(indices.tolist())) == len(indices) == (len(indices) if is_radius else wanted)
            and (own <= reach + margin).all()
            and (own < reach - margin).sum() == (distances < reach - margin).sum()
            and not (is_sorted and (np.diff(own) < -margin).any())
            and (reported is None or (abs(reported - own) <= noise + case.tolerance * own).all())
        )
        wrong += not is_right
    if sparse.issparse(case.output) and case.argument("mode") != "distance":
        wrong += int(np.count_nonzero(case.output.data != 1))
    return wrong


def _found(case: Comparison) -> list[tuple[Any, Any]]:
    """Each query's indices, and its distances if they were asked for."""
    output = case.output
    if sparse.issparse(output):
        indices, values = (np.split(x, output.indptr[1:-1]) for x in (output.indices, output.data))
        output = (values, indices) if case.argument("mode") == "distance" else indices
    if isinstance(output, tuple):
        return list(zip(output[1], output[0], strict=True))
    return [(indices, None) for indices in output]


def _vote_bounds(case: Comparison) -> tuple[Any, Any, bool]:
    """The least and the most that each query's mean of each target, or class share, can be."""
    model, values = case.theirs, _sklearn.kept_targets(case.theirs)
    values, wanted = values.reshape(len(values), -1), model.n_neighbors
    if is_classifier(model):
        parts = zip(values.T, _classes(model), strict=True)
        values = np.hstack([codes[:, None] == np.arange(len(each)) for codes, each in parts])
    values, bounds, has_noisy_weights = values.astype(np.float64), [], False
    for distances, noise in _distances(case):
        reach = np.partition(distances, wanted - 1)[wanted - 1]
        margin = noise + case.rounding * reach
        near = np.flatnonzero(distances <= reach + margin)
        own, weights = distances[near], np.ones(len(near))
        is_sure = own < reach - margin
        doubt = 0.0
        if model.weights == "distance":
            weights = (own == 0) * 1.0 if (own == 0).any() else 1 / own
            if noise and len(own) > 1:  # the nearest point's weight matters only beside the next's
                doubt = noise / max(np.partition(own, 1)[1], noise)
                has_noisy_weights |= doubt > NEAR
        free, tied = wanted - is_sure.sum(), np.sort(values[near[~is_sure]], axis=0)
        sure, weight = weights[is_sure] @ values[near[is_sure]], weights[~is_sure].mean()
        total = weights[is_sure].sum() + free * weight
        ends = tied[:free], tied[-free:]
        low, high = ((sure + weight * each.sum(axis=0)) / total for each in ends)
        moved = doubt * np.ptp(values[near], axis=0)
        bounds.append((low - moved, high + moved))
    lows, highs = np.swapaxes(bounds, 0, 1)
    slack = case.tolerance * abs(values).max(axis=0)
    return lows - slack, highs + slack, has_noisy_weights


def _classes(model: Any) -> list[Any]:
    return model.classes_ if model.outputs_2d_ else [model.classes_]


def _is_possible_mean(case: Comparison, low: Any, high: Any) -> bool:
    if case.method == "predict":
        means = case.output.reshape(low.shape)
        return bool(((low <= means) & (means <= high)).all())
    y, weights = np.reshape(case.argument("y"), low.shape), case.argument("sample_weight")
    farthest, nearest = np.where(y - low > high - y, low, high), np.clip(y, low, high)
    least, most = (r2_score(y, each, sample_weight=weights) for each in (farthest, nearest))
    return bool(least <= case.output <= most)


def _is_possible_label(case: Comparison, low: Any, high: Any) -> bool:
    classes = _classes(case.theirs)
    if case.method == "predict_proba":
        parts = case.output if case.theirs.outputs_2d_ else [case.output]
        shares = np.hstack(parts)
        is_whole = all(np.allclose(each.sum(axis=1), 1, atol=case.tolerance) for each in parts)
        return bool(is_whole and ((low <= shares) & (shares <= high)).all())
    given = case.output if case.method == "predict" else case.argument("y")
    given, cuts = np.asarray(given).reshape(len(low), -1), np.cumsum([len(c) for c in classes])[:-1]
    can_hit, must_hit = np.ones((2, len(low)), bool)
    for labels, column, least, most in zip(
        classes, given.T, np.hsplit(low, cuts), np.hsplit(high, cuts), strict=True
    ):
        can_win, is_given = most >= least.max(axis=1, keepdims=True), labels == column[:, None]
        can_hit &= (can_win & is_given).any(axis=1)
        must_hit &= ~(can_win & ~is_given).any(axis=1)
    if case.method == "predict":
        return bool(can_hit.all())
    return outputs.is_accuracy_between(case, must_hit, can_hit)
