"""KMeans and mixtures. A seed gives scikit-learn's fit, unless rounding decides a tie."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances
from sklearn.utils.extmath import row_norms

from pytest_gpuaccel.backends.comparison import Case
from pytest_gpuaccel.backends.cupy.agreement import column_fits, reruns, unseen
from pytest_gpuaccel.backends.findings import Finding, as_good, differs, unless
from pytest_gpuaccel.backends.gaps import NEAR

_TIE = "rounding decides a tie, which leads to other clusters"
# A distance near zero that comes from products is this share of the rows' length off.
_PRODUCT_NOISE = 1e-7
_MIXTURE = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")


def kmeans(case: Case) -> Finding:
    ours, theirs, X = case.ours, case.theirs, case.X.astype(np.float64)
    rows = unseen.rows_like(X)
    origin = 0 if sparse.issparse(X) else X.mean(axis=0)  # or the products would lose digits
    extent = float(row_norms(X - origin).max())
    # By how much a centre moves when it is stored in the input's precision.
    shift = 4 * float(np.finfo(case.X.dtype).eps) * case.magnitude * np.sqrt(X.shape[1])
    floor = (case.rounding * extent + 2 * shift) * extent / case.tolerance

    def distances(model: Any, rows: Any) -> Any:
        return euclidean_distances(rows - origin, model.cluster_centers_ - np.float64(origin))

    expected = distances(theirs, rows).min(axis=1)
    unit = max(expected.mean(), (max(case.rounding, _PRODUCT_NOISE) * extent + shift) / NEAR)

    def apart(model: Any) -> float:
        return unseen.distance(distances(model, rows).min(axis=1), expected, unit)

    if not (gaps := case.attribute_gaps(["cluster_centers_", "labels_"])):
        if (far := apart(ours)) > NEAR:
            return differs(unseen.in_words(far))
        return unless(case.gaps("inertia_", ours.inertia_, theirs.inertia_, floor))
    # Worked out again, since a wrong fit could report any labels and any inertia.
    squares = distances(ours, X) ** 2
    own = squares[np.arange(len(squares)), ours.labels_]
    if (own - squares.min(axis=1) > 2 * floor * case.tolerance).any():
        return differs(*gaps, "some rows are not labelled with their nearest centre")
    inertia = float(case.weights @ own)
    if wrong := case.gaps("inertia_", ours.inertia_, inertia, floor * len(own)):
        return differs(*gaps, *wrong)
    if _are_reordered(case, ours.cluster_centers_, theirs.cluster_centers_):
        return as_good("it has the same clusters in another order")

    def loss(model: Any) -> float:
        return max(float(case.weights @ distances(model, X).min(axis=1) ** 2), floor)

    return _with_gaps(
        gaps, reruns.judge_among(case, _after_a_tie(case, apart), ("inertia", loss), apart, _TIE)
    )


def mixture(case: Case) -> Finding:
    ours, theirs, X = case.ours, case.theirs, case.X.astype(np.float64)
    gaps = case.attribute_gaps(_MIXTURE) or column_fits.unseen_gaps(case, "score_samples")
    if not gaps and ours.n_iter_ == theirs.n_iter_:
        found = case.gaps("lower_bound_", ours.lower_bound_, theirs.lower_bound_, floor=1.0)
        is_cut_short = theirs.n_iter_ >= theirs.max_iter  # its last step can tie with `tol`
        return unless(found + ([] if is_cut_short else case.attribute_gaps(["converged_"])))
    if not _is_one_mixture(ours, case.tolerance):
        return differs(*gaps, "its weights, covariances and precisions do not fit together")
    rows = unseen.rows_like(X)
    expected = theirs.score_samples(rows)

    def apart(model: Any) -> float:
        return unseen.distance(model.score_samples(rows), expected, 1.0)

    loss = "negative log likelihood", lambda model: -model.score(X)
    return _with_gaps(gaps, reruns.judge_among(case, _after_a_tie(case, apart), loss, apart, _TIE))


def _after_a_tie(case: Case, apart: Callable[[Any], float]) -> Iterator[Any]:
    """Only where rounding is seen to change the fit can it end wherever another seed does."""
    has_tie = False
    for model in reruns.with_other_rounding(case):
        has_tie |= apart(model) > case.tolerance
        yield model
    if has_tie:
        yield from reruns.with_other_seeds(case)


def _with_gaps(gaps: list[str], found: Finding) -> Finding:
    return differs(*gaps[:2], found.cause) if found.outcome == "differs" else found


def _are_reordered(case: Case, ours: Any, theirs: Any) -> bool:
    """Starts that reach one clustering tie in inertia, and either can be kept."""
    order = euclidean_distances(theirs.astype(np.float64), ours.astype(np.float64)).argmin(axis=1)
    is_moved = len(set(order)) == len(order) and (order != np.arange(len(order))).any()
    return bool(is_moved and case.theirs.n_init != 1 and not case.gaps("", ours[order], theirs))


def _is_one_mixture(model: Any, tolerance: float) -> bool:
    """`score` reads only the weights and the factors."""
    factors = model.precisions_cholesky_.astype(np.float64)
    if model.covariance_type in ("diag", "spherical"):
        precisions, units = factors**2, factors**2 * model.covariances_ - 1
    else:
        turned = np.swapaxes(factors, -1, -2)
        precisions = factors @ turned
        units = turned @ model.covariances_ @ factors - np.eye(factors.shape[-1])
        # What rounding the attributes leaves, which is much where a covariance is nearly flat.
        rounding = np.finfo(model.covariances_.dtype).eps * abs(model.covariances_)
        units = np.maximum(abs(units) - 8 * abs(turned) @ rounding @ abs(factors), 0)
    errors = (model.precisions_ - precisions) / abs(precisions).max(), units
    is_whole = model.max_iter == 0 or abs(model.weights_.sum() - 1) < tolerance
    return bool(is_whole and all(abs(each).max() < NEAR for each in errors))
