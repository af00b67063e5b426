"""Verification of NMF, whose problem is not convex, so that rounding can lead to other factors."""

from __future__ import annotations

from typing import TYPE_CHECKING, SupportsFloat

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.decomposition import _sklearn
from pytest_gpuaccel.engine.decomposition.nmf.problem import beta_of
from pytest_gpuaccel.engine.verification import reruns
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    worst,
)
from pytest_gpuaccel.engine.verification.gaps import largest

if TYPE_CHECKING:
    from sklearn.decomposition import NMF

_ROUNDING_LEADS = "rounding leads scikit-learn's own steps to other factors too"
_OTHER_STOP = as_good("rounding decides at which iteration it stops")


def _judge_fit(case: Comparison[NMF]) -> Finding:
    ours, theirs, floor = case.ours, case.theirs, _error_floor(case)
    errors = _squared(ours.reconstruction_err_), _squared(theirs.reconstruction_err_)
    if np.isnan(ours.reconstruction_err_) and not np.isnan(theirs.reconstruction_err_):
        return differs(*case.attribute_gaps(["reconstruction_err_"]))
    if not case.attribute_gaps(["components_"]):
        found = case.gaps("reconstruction_err_, squared,", *errors, floor)
        return differs(*found) if found else _judge_stop(case)
    size = max(largest(theirs.components_), float(np.finfo(np.float64).tiny))
    found_among = reruns.judge_among(
        case,
        reruns.with_other_rounding(case),
        ("squared error", lambda model: _squared(model.reconstruction_err_) + floor),
        lambda model: float(abs(model.components_ - theirs.components_).max()) / size,
        _ROUNDING_LEADS,
    )
    return worst(found_among, _judge_stop(case)) if found_among.agrees else found_among


def _judge_stop(case: Comparison[NMF]) -> Finding:
    """Another `n_iter_` must be one at which scikit-learn's steps could have stopped as well."""
    ours, theirs = case.ours.n_iter_, case.theirs.n_iter_
    if ours == theirs:
        return SAME
    wrong = differs(*case.attribute_gaps(["n_iter_"]))
    if not 1 <= ours <= case.theirs.max_iter:
        return wrong
    # Where the steps have come to rest, only rounding is left for the stopping rule to read.
    stopped = case.refit({}, max_iter=ours, tol=0)
    errors = _squared(stopped.reconstruction_err_), _squared(case.theirs.reconstruction_err_)
    moved = case.gaps("", stopped.components_, case.theirs.components_)
    if not (moved or case.gaps("", *errors, _error_floor(case))):
        return _OTHER_STOP
    # `mu` looks at its error only every tenth iteration.
    reach = 10 if case.theirs.solver == "mu" else 1
    if abs(ours - theirs) <= reach:
        return _OTHER_STOP
    for model in reruns.with_other_rounding(case):
        if abs(ours - theirs) <= reach + 2 * abs(model.n_iter_ - theirs):
            return _OTHER_STOP
    return wrong


def _judge_output(case: Comparison[NMF]) -> Finding:
    if not (gaps := case.output_gaps()):
        return SAME
    if case.method == "inverse_transform" or not case.has_expected_form:
        return differs(*gaps)
    W, H = np.asarray(case.output, np.float64), case.ours.components_.astype(np.float64)
    if not (W >= 0).all():
        return differs(*gaps)
    if case.method == "fit_transform" and case.attribute_gaps(["components_"]):
        # The fit's own error has been judged, so this `W` must be the one that has that error.
        error = _sklearn.reconstruction_error(case.X, W, H, beta_of(case.ours))
        squares = _squared(error), _squared(case.ours.reconstruction_err_)
        is_right = not case.gaps("", *squares, _error_floor(case))
        return as_good(_ROUNDING_LEADS) if is_right else differs(*gaps)
    expected = np.asarray(case.expected, np.float64)
    apart, lengths = (_lengths(each, H) for each in (W - expected, expected))
    # A further iteration moves a row by about `tol`.
    allowed = (case.tolerance + case.theirs.tol) * np.maximum(lengths, np.median(lengths))
    cause = "other weights of similar components give the same rows"
    return as_good(cause) if (apart <= allowed).all() else differs(*gaps)


def _squared(error: SupportsFloat) -> float:
    """For sparse input, scikit-learn's is NaN where rounding has left a square below zero."""
    return float(np.nan_to_num(float(error))) ** 2


def _lengths(W: HostArray, H: HostArray) -> HostArray:
    """Return those of the rows of `W @ H`."""
    return np.sqrt(abs((W @ (H @ H.T) * W).sum(axis=1)))


def _error_floor(case: Comparison[NMF]) -> float:
    """Return the squared error whose tolerance is the rounding of the terms that cancel in it."""
    values = case.X.data if sparse.issparse(case.X) else case.X
    terms = np.power(values[values > 0], beta_of(case.theirs), dtype=np.float64).sum()
    return float(terms) * case.rounding / case.tolerance


VERIFIER = Verifier(
    judged=("components_", "n_iter_", "reconstruction_err_"),
    judge_fit=_judge_fit,
    judge_output=_judge_output,
    has_own_fit_output=True,
)
