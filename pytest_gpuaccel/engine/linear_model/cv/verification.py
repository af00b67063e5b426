"""Verification of the cross-validated models: the folds' scores, the choice, and the last fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.linear_model import ElasticNet

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.linear_model import verification
from pytest_gpuaccel.engine.linear_model.cv import _sklearn
from pytest_gpuaccel.engine.linear_model.logistic_solvers import chosen_solver
from pytest_gpuaccel.engine.verification import convex, reruns
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    differs_if_any,
    unverifiable,
    worst,
)

if TYPE_CHECKING:
    from sklearn.linear_model import ElasticNetCV, LassoCV, LogisticRegressionCV

# For the folds' optima, scikit-learn gets this share of `tol`, and this many times `max_iter`.
_TIGHTER, _LONGER = 1e-3, 10
# By what share a fold's score may be further from that of its optimum than scikit-learn's is.
_SCORE_SLACK = 0.02
# How many of the targets' last places a residual can be off by.
_OFFSET_PLACES = 16
# About so many rows show what the coefficients of a path predict.
_PATH_ROWS = 200
_NEAR_OPTIMA = "the folds' solvers stop at different points near their optima"


def elastic_net_cv(case: Comparison[ElasticNetCV | LassoCV]) -> Finding:
    """Judge the folds' errors and the choice, and then the fit as an ElasticNet's."""
    ours, theirs = case.ours, case.theirs
    ratios = np.atleast_1d(getattr(ours, "l1_ratio", 1.0))
    ratio = getattr(ours, "l1_ratio_", 1.0)
    alphas = np.broadcast_to(ours.alphas_, (len(ratios), ours.alphas_.shape[-1]))
    errors = ours.mse_path_.reshape(*alphas.shape, -1).mean(axis=-1)
    chosen = errors[(ratios[:, None] == ratio) & (alphas == ours.alpha_)]
    if not (chosen <= errors.min() * (1 + case.rounding)).any():
        return differs("alpha_ is not where mse_path_ is least")
    y = np.asarray(case.argument("y"), np.float64)
    # An offset adds only its own rounding to the residuals.
    offset_noise = _OFFSET_PLACES * np.finfo(case.precision).eps * abs(y).max()
    floor = case.rounding * y.var() + offset_noise**2 / _SCORE_SLACK
    choice = _judge_scores(case, "mse_path_", lambda model: model.mse_path_, floor)
    if choice is SAME and case.attribute_gaps(["alpha_", "l1_ratio_"]):
        choice = as_good("two penalties score alike")

    def fit(args: tuple[Any, ...], kwargs: dict[str, Any], changes: dict[str, Any]) -> ElasticNet:
        names = "fit_intercept", "max_iter", "positive", "random_state", "selection", "tol"
        settings = {name: getattr(theirs, name) for name in names} | changes
        return ElasticNet(ours.alpha_, l1_ratio=ratio, **settings).fit(*args, **kwargs)

    args = case.X, np.ravel(case.argument("y")), case.weights
    general: Comparison[Any] = case
    last = replace(general, args=args, kwargs={}, theirs=fit(args, {}, {}), repeat=fit)
    found = verification.elastic_net(last)
    is_same = found.agrees and not case.attribute_gaps(["coef_", "intercept_"])
    return choice if is_same else worst(choice, found)


def _judge_scores(
    case: Comparison[Any],
    name: str,
    scores_of: Callable[[Any], HostArray],
    floor: float,
    slack: float = _SCORE_SLACK,
    **to_optima: object,
) -> Finding:
    """Hold the folds' scores to scikit-learn's, or as near those of the optima as scikit-learn's.

    Each is measured against its own size, which is taken to be at least `floor`. `to_optima` are
    parameters that help scikit-learn to find those.
    """

    def distance(model: object, other: object) -> float:
        found, expected = (np.asarray(scores_of(each), np.float64) for each in (model, other))
        is_equal = (found == expected) | (np.isnan(found) & np.isnan(expected))
        with np.errstate(all="ignore"):
            shares = abs(found - expected) / np.maximum(abs(expected), floor)
        return float(np.nan_to_num(np.where(is_equal, 0, shares), nan=np.inf).max())

    ours, theirs = case.ours, case.theirs
    apart = distance(ours, theirs)
    if apart <= case.tolerance:
        return SAME
    near = as_good(_NEAR_OPTIMA)
    if apart <= slack:
        return near
    longer = min(theirs.max_iter * _LONGER, 2**31 - 1)
    optima = case.refit(
        {"X": case.X.astype(np.float64)}, tol=theirs.tol * _TIGHTER, max_iter=longer, **to_optima
    )
    if distance(ours, optima) <= slack + 2 * distance(theirs, optima):
        return near
    others = (
        case.refit({"X": reruns.perturbed(case.X, seed)}, random_state=seed)
        for seed in reruns.SEEDS
    )
    if any(apart <= 2 * distance(each, theirs) for each in others):
        return unverifiable(f"scikit-learn's own {name} changes as much with rounding or the seed")
    if np.ndim(theirs.n_iter_) and convex.is_cut_short(optima):
        return unverifiable(convex.NOT_CONVERGED)
    return differs(f"{name} differs by up to {apart:.2g} of an entry")


def logistic_cv(case: Comparison[LogisticRegressionCV]) -> Finding:
    """Judge the folds' scores and the choice, and then the fit by the loss with that choice."""
    ours, theirs = case.ours, case.theirs
    strengths, scores, coefs = _sklearn.path_table(ours)
    _, their_scores, their_coefs = _sklearn.path_table(theirs)
    chosen, expected = (np.array(_sklearn.chosen_penalties(each)) for each in (ours, theirs))
    gaps = case.attribute_gaps(["coef_", "intercept_"]) + case.gaps("the choice", chosen, expected)
    path_gaps = case.gaps("coefs_paths_", coefs, their_coefs)
    if not (gaps or path_gaps or case.gaps("scores_", scores, their_scores)):
        return SAME
    solver = chosen_solver(theirs)
    # Two of a fold's rows may fall on the other side of a boundary.
    slack = _SCORE_SLACK + 2 * len(scores) / case.X.shape[0]
    # In 1.6, that solver goes astray along a path of several classes.
    surer = {"solver": "lbfgs"} if solver == "newton-cholesky" else {}
    choice = _judge_scores(
        case, "scores_", lambda each: _sklearn.path_table(each)[1], 1.0, slack, **surer
    )
    choice = worst(choice, as_good(_NEAR_OPTIMA))
    if path_gaps and choice.outcome != "differs":
        choice = worst(choice, _judge_paths(case, **surer))
    if solver == "liblinear" and len(theirs.classes_) > 2:
        return worst(choice, unverifiable("each class has its own penalty") if gaps else SAME)
    if not ours.refit:
        return worst(choice, _judge_mean_of_folds(case, scores, coefs))
    strength, ratio = chosen[:, 0].tolist()
    totals = scores.sum(axis=0)
    at_choice = totals[:, np.isclose(strengths, strength, rtol=1e-5, atol=0)]
    if not at_choice.size or (at_choice < totals.max() - case.rounding * abs(totals.max())).all():
        return differs("the chosen penalty is not where scores_ is greatest")
    if not gaps:
        return choice
    only = _sklearn.with_only(theirs, strength, ratio)

    def fit(args: tuple[Any, ...], kwargs: dict[str, Any], changes: dict[str, Any]) -> Any:
        return case.repeat(args, kwargs, only | changes)

    is_same_choice = np.array_equal(chosen, expected)
    last = replace(case, theirs=theirs if is_same_choice else case.refit({}, **only), repeat=fit)
    penalties = strength * ratio, strength * (1 - ratio)
    # The last fit ignores `intercept_scaling`.
    return worst(choice, verification.judge_log_loss(last, solver, penalties, 1.0))


def _judge_paths(case: Comparison[LogisticRegressionCV], **to_optima: object) -> Finding:
    """Compare `coefs_paths_` by the probabilities that it gives, since weights can be arbitrary."""
    rows = case.X[:: -(-case.X.shape[0] // _PATH_ROWS)].astype(np.float64)

    def probabilities(model: LogisticRegressionCV) -> HostArray:
        coefs, width = _sklearn.path_table(model)[2], rows.shape[1]
        flat = coefs.reshape(-1, coefs.shape[-1])
        decisions = rows @ flat[:, :width].T + flat[:, width:].sum(axis=1)
        by_class = decisions.reshape(rows.shape[0], -1, coefs.shape[-2])
        return expit(by_class) if coefs.shape[-2] == 1 else softmax(by_class, axis=-1)

    return _judge_scores(case, "coefs_paths_", probabilities, 1.0, _SCORE_SLACK, **to_optima)


def _judge_mean_of_folds(
    case: Comparison[LogisticRegressionCV], scores: HostArray, coefs: HostArray
) -> Finding:
    """Without a last fit, the parameters are the mean of each fold's best. Ties go by release."""
    model = case.ours
    is_best = (scores == scores.max(axis=(1, 2), keepdims=True))[..., None, None]
    low = np.where(is_best, coefs, np.inf).min(axis=(1, 2)).mean(axis=0)
    high = np.where(is_best, coefs, -np.inf).max(axis=(1, 2)).mean(axis=0)
    found = np.column_stack([model.coef_, model.intercept_])[:, : low.shape[1]]
    nearest = found if np.isnan(scores).any() else found.clip(low, high).astype(found.dtype)
    return differs_if_any(case.gaps("coef_, beside the mean of the folds' best,", found, nearest))
