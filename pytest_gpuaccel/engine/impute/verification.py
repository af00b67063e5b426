"""How `--gpu-verify` judges an imputer."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.impute import _sklearn
from pytest_gpuaccel.engine.verification.column_fits import by_column, column_sizes
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import Finding, as_good, differs_if_any

if TYPE_CHECKING:
    from sklearn.impute import KNNImputer, SimpleImputer


def judge_fit(case: Comparison[SimpleImputer]) -> Finding:
    """Hold each statistic to its own column's size, since a mean can be nothing but rounding."""
    ours, theirs = case.ours.statistics_, case.theirs.statistics_
    if case.X is None or theirs.dtype.kind != "f":
        return differs_if_any(case.attribute_gaps(["statistics_"]))
    sizes = column_sizes(case.X)
    name = "statistics_, as a share of each column,"
    return differs_if_any(case.gaps(name, ours / sizes, theirs / sizes, floor=1.0))


def _judge_donors(case: Comparison[KNNImputer]) -> Finding:
    """Allow a cell any mean that a choice among equally near donors gives.

    scikit-learn's distances also lose digits far from zero, so such a cell is held to exact ones.
    """
    found, model = by_column(case), case.theirs
    ours, theirs = np.asarray(case.output), np.asarray(case.expected)
    if found.agrees or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return found
    X, donors = (
        np.where(each == model.missing_values, np.nan, each.astype(np.float64))
        for each in (case.X, _sklearn.donors(model)[0])
    )
    kept = np.flatnonzero(_sklearn.valid_columns(model) | bool(model.keep_empty_features))
    slack = case.tolerance * column_sizes(theirs)
    for row, place in zip(*np.nonzero(~(abs(ours - theirs) <= slack)), strict=True):
        if place >= len(kept) or not np.isnan(X[row, kept[place]]):
            return found
        least, most = _possible_means(model, X[row], donors, kept[place], case.rounding)
        if not least - slack[place] <= ours[row, place] <= most + slack[place]:
            return found
    is_explained = not (abs(ours - theirs) <= slack).all()
    return as_good("its donors are as near as scikit-learn's") if is_explained else found


def _possible_means(
    model: KNNImputer, row: HostArray, donors: HostArray, column: int, rounding: float
) -> tuple[float, float]:
    """Return the least and the greatest mean over the nearest donors, or NaN if there are none."""
    (given, is_missing), squares = _sklearn.donors(model), np.square(donors - row)
    distances = np.nansum(squares, axis=1) / (squares == squares).sum(axis=1)
    is_donor = ~np.isnan(distances) & ~is_missing[:, column]
    if not is_donor.any():
        return np.nan, np.nan
    distances, values = distances[is_donor], given[is_donor, column]
    size = min(model.n_neighbors, len(values))
    farthest = np.partition(distances, size - 1)[size - 1]
    is_tied = abs(distances - farthest) <= rounding * farthest
    sure, tied = np.flatnonzero(~is_tied & (distances < farthest)), np.flatnonzero(is_tied)
    tied = tied[np.argsort(values[tied])]

    def mean(order: HostArray) -> float:
        chosen = np.r_[sure, order[: size - len(sure)]]
        near = distances[chosen]
        weights = near**-0.5 if near.all() else near == 0
        by_distance = model.weights == "distance"
        return float(np.average(values[chosen], weights=weights if by_distance else None))

    return mean(tied), mean(tied[::-1])


def _judge_rows(case: Comparison[KNNImputer]) -> Finding:
    """Compare the values that were given, since without `copy` the others may be filled in."""
    (ours, own_mask), (theirs, mask) = map(_sklearn.donors, (case.ours, case.theirs))
    found = case.gaps("the mask of missing values", own_mask, mask)
    return differs_if_any(found + case.gaps("the rows of the fit", ours[~mask], theirs[~mask]))


NEAREST_DONORS = Verifier(
    judged=_sklearn.DONORS,
    judge_fit=_judge_rows,
    judge_output=_judge_donors,
    has_own_fit_output=True,
)
