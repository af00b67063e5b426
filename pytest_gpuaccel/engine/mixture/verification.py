"""How `--gpu-verify` judges a Gaussian mixture."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.engine.verification import column_fits, reruns, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, differs, differs_if_any
from pytest_gpuaccel.engine.verification.gaps import NEAR
from pytest_gpuaccel.engine.verification.outputs import among_labels, near_best
from pytest_gpuaccel.engine.verification.restarts import TIE, after_a_tie, with_gaps

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture

_PARAMETERS = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")


def judge_fit(case: Comparison[GaussianMixture]) -> Finding:
    """Accept another fit only if scikit-learn's own changes as much with rounding."""
    ours, theirs, X = case.ours, case.theirs, case.X.astype(np.float64)
    gaps = case.attribute_gaps(_PARAMETERS) or column_fits.unseen_gaps(case, "score_samples")
    if not gaps and ours.n_iter_ == theirs.n_iter_:
        found = case.gaps("lower_bound_", ours.lower_bound_, theirs.lower_bound_, floor=1.0)
        is_cut_short = theirs.n_iter_ >= theirs.max_iter  # its last step can tie with `tol`
        return differs_if_any(found + ([] if is_cut_short else case.attribute_gaps(["converged_"])))
    if not _is_consistent(ours, case.tolerance):
        return differs(*gaps, "its weights, covariances and precisions do not fit together")
    rows = unseen.rows_like(X)
    expected = theirs.score_samples(rows)

    def apart(model: GaussianMixture) -> float:
        return unseen.distance(model.score_samples(rows), expected, 1.0)

    loss = "negative log likelihood", lambda model: -model.score(X)
    return with_gaps(gaps, reruns.judge_among(case, after_a_tie(case, apart), loss, apart, TIE))


def _is_consistent(model: GaussianMixture, tolerance: float) -> bool:
    """Check the attributes against each other, since `score` reads only some of them."""
    factors = model.precisions_cholesky_.astype(np.float64)
    if model.covariance_type in ("diag", "spherical"):
        precisions, residuals = factors**2, factors**2 * model.covariances_ - 1
    else:
        transposed = np.swapaxes(factors, -1, -2)
        precisions = factors @ transposed
        residuals = transposed @ model.covariances_ @ factors - np.eye(factors.shape[-1])
        # What rounding the attributes leaves, which is much where a covariance is nearly flat.
        rounding = np.finfo(model.covariances_.dtype).eps * abs(model.covariances_)
        residuals = np.maximum(abs(residuals) - 8 * abs(transposed) @ rounding @ abs(factors), 0)
    errors = (model.precisions_ - precisions) / abs(precisions).max(), residuals
    weights_add_up = model.max_iter == 0 or abs(model.weights_.sum() - 1) < tolerance
    return bool(weights_add_up and all(abs(each).max() < NEAR for each in errors))


def judge_output(case: Comparison[GaussianMixture]) -> Finding:
    """Accept another label only where two components are equally likely."""
    if not (gaps := case.output_gaps()) or case.method != "predict":
        return differs_if_any(gaps)
    shares = case.theirs.predict_proba(case.argument("X"))
    return among_labels(case, near_best(shares, np.full(len(shares), case.tolerance)))
