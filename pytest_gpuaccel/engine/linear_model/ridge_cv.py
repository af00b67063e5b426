"""RidgeCV: by leaving out each row in turn, or with `cv` by a search."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import FLOATS, Job
from pytest_gpuaccel.engine.linear_model import (
    _sklearn,
    prediction,
    regression,
    ridge_solvers,
    verification,
)
from pytest_gpuaccel.engine.linear_model.leave_one_out import LeaveOneOut, WideLeaveOneOut
from pytest_gpuaccel.engine.parameters import (
    ANYTHING,
    ARRAY,
    NUMBER,
    NUMBER_OR_NONE,
    Parameters,
    parameter,
)
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_ROUTED_METADATA = Reason(
    "unsupported-input",
    "routing metadata to its scorer or splitter is not supported on the GPU",
    "use GridSearchCV(Ridge()) instead",
    "metadata",
)


def fit(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    model, leaves_one_out = job.model, job.model.cv is None
    # A frame of float32 has no one dtype, and its leave-one-out fit comes out in float64.
    is_plain = hasattr(X, "dtype") or not leaves_one_out
    X, Y, y = regression.load(job, X, y, np.float64 if leaves_one_out else None, dtype=FLOATS)
    rows = np.array([[0], [1], [3]], X.dtype if is_plain else np.float64)
    with job.features_kept():
        given = sparse.csr_matrix(rows) if isinstance(X, CsrMatrix) else rows
        _sklearn.rehearse_ridge_cv(model, given, np.arange(3.0))
    if leaves_one_out:
        _fit_leaving_one_out(job, X, Y, y, sample_weight)
    else:
        _fit_by_search(job, X, Y, y, sample_weight)


def _fit_leaving_one_out(
    job: Job, X: Matrix, Y: DeviceArray, y: HostArray, sample_weight: Any
) -> None:
    model, dtype = job.model, job.model.coef_.dtype
    if model.scoring is not None and np.isscalar(sample_weight):  # which no metric takes
        raise RefusedInput
    weights = job.weights(sample_weight, Y)
    data = regression.centred(job, X, Y, weights)
    kind = LeaveOneOut if data.rows > data.features + 1 else WideLeaveOneOut
    solver = kind(data, has_intercept=bool(model.fit_intercept))
    alphas = np.ravel(model.alphas).astype(np.float64)
    scores: list[Any] = []
    if _stores_results(model):
        scores, results = _try_alphas(job, solver, alphas, Y, y, weights)
        model.cv_results_ = results.astype(dtype, copy=False)
    else:  # a scorer needs all the rows' predictions, but for few alphas at a time
        held = 0 if model.scoring is None else Y.nbytes
        for some in row_blocks(len(alphas), held, beside=X.nbytes):
            scores += _try_alphas(job, solver, alphas[some], Y, y, weights)[0]
    _choose(model, alphas, scores)
    coefficients = solver.coefficients(np.resize(model.alpha_, data.targets))
    regression.set_solution(model, data, coefficients, y.ndim, dtype)


def _try_alphas(
    job: Job,
    solver: LeaveOneOut,
    alphas: HostArray,
    Y: DeviceArray,
    y: HostArray,
    weights: HostArray | None,
) -> tuple[list[Any], HostArray]:
    """Their scores; and where they are needed, each row's squared errors or predictions."""
    model, download = job.model, job.device.download
    keeps_results = model.scoring is not None or _stores_results(model)
    results = np.empty((len(Y) * bool(keeps_results), Y.shape[1], len(alphas)))
    squares, roots = (
        np.zeros(results.shape[1:]),
        None if weights is None else job.put(weights) ** 0.5,
    )
    for rows, errors in solver.errors(alphas):
        if model.scoring is None:
            found = errors * errors
            squares += download(found.sum(axis=0))
        else:
            found = Y[rows, :, None] - (
                errors if roots is None else errors / roots[rows, None, None]
            )
        if keeps_results:
            results[rows] = download(found)
    results = results.reshape(-1, *y.shape[1:], len(alphas))
    if model.scoring is not None:
        return _scores_of_predictions(model, results, y, weights), results
    by_target = -squares.T / len(Y)
    is_apart = model.alpha_per_target and y.ndim == 2
    return list(by_target if is_apart else by_target.mean(axis=1)), results


def _stores_results(model: Any) -> bool:
    return bool(model.store_cv_results) or parameter(model, "store_cv_values", None) is True


def _scores_of_predictions(
    model: Any, predictions: HostArray, y: HostArray, weights: HostArray | None
) -> list[Any]:
    scorer = check_scoring(model, model.scoring)
    weighted = {} if weights is None else {"sample_weight": weights}

    def score(predicted: HostArray, y: HostArray) -> Any:
        if model.alpha_per_target and y.ndim == 2:
            return np.array(list(map(score, predicted.T, y.T)))
        return _sklearn.score_predictions(scorer, predicted, y, **weighted)

    if model.alpha_per_target and y.ndim == 1:
        raise RefusedInput
    return [score(predictions[..., i], y) for i in range(predictions.shape[-1])]


def _choose(model: Any, alphas: HostArray, scores: list[Any]) -> None:
    """The first of the best. Nothing beats a first score of NaN, and a later one beats nothing."""
    table = np.array(scores, np.float64)
    best = np.where(np.isnan(table[0]), 0, np.nan_to_num(table, nan=-np.inf).argmax(axis=0))
    if best.size > 1:
        model.alpha_, model.best_score_ = alphas[best], table[best, np.arange(best.size)]
    else:
        # Its type changes with the release, and the rehearsal has shown which.
        alpha = type(model.alpha_)(alphas[best.item()])
        model.alpha_, model.best_score_ = alpha, scores[best.item()]


class _FailedAttempt(BaseException):
    """Carries an error of ours past the search, which would give it a score of NaN."""


@contextmanager
def _past_the_search() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _FailedAttempt(error) from None


class _OnRows(RegressorMixin, BaseEstimator):
    """A Ridge on data that is already on the GPU. Its `X` holds the numbers of rows."""

    def __init__(self, solve: Callable[..., Any], alpha: float = 1.0) -> None:
        self.solve = solve
        self.alpha = alpha

    @_past_the_search()
    def fit(self, X: HostArray, y: Any, sample_weight: Any = None) -> _OnRows:
        self.ridge_, self._predict_all = self.solve(self.alpha, X[:, 0], sample_weight)
        return self

    @_past_the_search()
    def predict(self, X: HostArray) -> HostArray:
        return self._predict_all(X[:, 0])


def _fit_by_search(job: Job, X: Matrix, Y: DeviceArray, y: HostArray, sample_weight: Any) -> None:
    """scikit-learn's search does the splitting and the scoring, and gives its own warnings."""
    model = job.model

    def solve(alpha: float, rows: HostArray, weights: Any) -> tuple[Any, Callable[..., Any]]:
        own = replace(job, model=Ridge(alpha, fit_intercept=model.fit_intercept))
        if weights is not None:
            if not np.any(weights):  # for which stock gives the fold a score of NaN
                raise RefusedInput
            weights = sklearn_private.check_sample_weight(weights, len(rows), X.dtype)
        data = regression.centred(own, X, Y, np.bincount(rows, weights, len(X)))
        regression.set_solution(own.model, data, ridge_solvers.solve(own, data), y.ndim)

        def predict(rows: HostArray) -> HostArray:
            return job.device.download(prediction.linear_scores(own, X)[job.put(rows, np.int64)])

        return own.model, predict

    grid = {"alpha": np.asarray(model.alphas)}
    search = GridSearchCV(_OnRows(solve), grid, cv=model.cv, scoring=model.scoring, n_jobs=1)
    weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
    try:
        ridge = search.fit(np.arange(len(X))[:, None], y, **weighted).best_estimator_.ridge_
    except _FailedAttempt as failure:
        raise failure.args[0] from None
    model.alpha_, model.best_score_ = ridge.alpha, search.best_score_
    model.coef_, model.intercept_ = ridge.coef_, ridge.intercept_


def _check_metadata(call: MethodCall) -> Reason | None:
    has_metadata = len(call.args) > 2 or call.kwargs.keys() - {"X", "y"}
    is_routed = call.method == "fit" and sklearn.get_config()["enable_metadata_routing"]
    return _ROUTED_METADATA if is_routed and has_metadata else None


_PARAMETERS = Parameters(
    "alpha_per_target",
    "fit_intercept",
    alphas=(NUMBER, ARRAY),
    cv=(ANYTHING,),
    gcv_mode=("auto", "eigen", "svd", None),
    scoring=(ANYTHING,),
    store_cv_results=NUMBER_OR_NONE,
    store_cv_values=(NUMBER, "deprecated"),
)
SPECS = (
    EstimatorSpec(
        "RidgeCV",
        {"fit": fit, **prediction.REGRESSOR_METHODS},
        (
            FallbackRule(
                "scoring",
                lambda given: callable(given) and not _sklearn.is_scorer_of_predictions(given),
                "a plain function, with `cv`",
                "name the metric, or wrap it with make_scorer",
                when=lambda model: model.cv is not None,
            ),
        ),
        check_call=_check_metadata,
        verifier=Verifier(
            judged=("coef_", "intercept_", "alpha_", "best_score_"), judge_fit=verification.ridge_cv
        ),
        parameters=_PARAMETERS,
    ),
)
