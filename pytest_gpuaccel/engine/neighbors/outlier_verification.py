"""Verification of LocalOutlierFactor, whose scores depend on the choice among tied neighbours."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.neighbors import _sklearn, verification
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
)

if TYPE_CHECKING:
    from sklearn.neighbors import LocalOutlierFactor

_LEARNED = (*_sklearn.DENSITY_ATTRIBUTES, "negative_outlier_factor_", "offset_")
_TIE = as_good("neighbours are equally near, or scikit-learn rounds their distances")


def judge_fit(case: Comparison[LocalOutlierFactor]) -> Finding:
    """Accept other densities and scores only if some choice of the nearest points gives them."""
    model, ours = case.ours, _sklearn.outlier_fit(case.ours)
    gaps = case.attribute_gaps(_LEARNED) or case.row_gaps(
        "the fit", tuple(ours), tuple(_sklearn.outlier_fit(case.theirs))
    )
    if not gaps:
        return SAME
    for (distances, noise), found in zip(
        verification.exact_distances(case), ours.distances, strict=True
    ):
        nearest = np.sort(np.partition(distances, len(found) - 1)[: len(found)])
        if not (abs(found - nearest) <= noise + case.tolerance * nearest).all():
            return differs(*gaps[:2], "a point's distances are not those to its nearest")
    reach, densities = _bounds(case, ours)
    if not (
        _is_between(1 / ours.densities, reach)
        and _is_between(-ours.scores * ours.densities.astype(np.float64), densities)
    ):
        return differs(*gaps[:2], "no tie explains that")
    if model.contamination == "auto":
        return differs_if_any(case.attribute_gaps(["offset_"]), _TIE)
    offset = np.percentile(ours.scores, 100.0 * model.contamination)
    return differs_if_any(case.gaps("offset_", model.offset_, offset), _TIE)


def judge_output(case: Comparison[LocalOutlierFactor]) -> Finding:
    """Accept scores and labels that differ from scikit-learn's only by ties."""
    if "neighbors" in case.method:
        return verification.judge_output(case)
    if not (gaps := case.output_gaps()):
        return SAME
    if not case.has_expected_form:
        return differs(*gaps)
    model = case.ours
    if case.method == "fit_predict" or case.argument("X") is None:
        labels = np.where(model.negative_outlier_factor_ < model.offset_, -1, 1)
        return _TIE if (case.output == labels).all() else differs(*gaps)
    reach, densities = _bounds(case, _sklearn.outlier_fit(model))
    scores = -(reach * densities)[::-1]
    if case.method == "predict":
        lowest, highest = np.where(scores < model.offset_, -1, 1)
        is_possible = bool(((case.output == lowest) | (case.output == highest)).all())
    else:
        offset = 0.0 if case.method == "score_samples" else float(model.offset_)
        is_possible = _is_between(case.output.astype(np.float64) + offset, scores)
    return _TIE if is_possible else differs(*gaps, "no tie explains that")


def _bounds(case: Comparison[LocalOutlierFactor], fit: _sklearn.OutlierFit) -> HostArray:
    """Return two rows that bound each query's reach, and two for its neighbours' mean density."""
    k, bounds = case.ours.n_neighbors_, []
    for distances, noise in verification.exact_distances(case):
        radius = np.partition(distances, k - 1)[k - 1]
        margin = noise + case.rounding * radius
        near = np.flatnonzero(distances <= radius + margin)
        reach = np.maximum(distances[near], fit.distances[near, k - 1]) + _sklearn.LEAST_REACH
        values = np.stack([reach, fit.densities[near]])
        is_certain = distances[near] < radius - margin
        # The places that the certain neighbours leave go to the lowest or the highest tied values.
        tied, n_open = np.sort(values[:, ~is_certain]), k - is_certain.sum()
        ends = np.stack([tied[:, :n_open].sum(axis=1), tied[:, -n_open:].sum(axis=1)], axis=1)
        means = (values[:, is_certain].sum(axis=1, keepdims=True) + ends) / k
        means[0] = np.maximum(means[0] + (-noise, noise), 0)
        bounds.append(means * (1 - case.tolerance, 1 + case.tolerance))
    return np.stack(bounds, axis=2)


def _is_between(values: HostArray, bounds: HostArray) -> bool:
    return bool(((bounds[0] <= values) & (values <= bounds[1])).all())


VERIFIER = Verifier(judged=_LEARNED, judge_fit=judge_fit, judge_output=judge_output)
