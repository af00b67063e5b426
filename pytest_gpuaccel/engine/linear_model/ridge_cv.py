"""RidgeCV: by leave-one-out errors, or with `cv` by a grid search."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
import sklearn
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import FLOATS, Job, UserInput
from pytest_gpuaccel.engine.linear_model import (
    _sklearn,
    least_squares,
    prediction,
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
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.primitives.streamed import PerRow, Rows
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

# One alpha's score, or its score for each target.
_Score: TypeAlias = float | HostArray
# A Ridge that was fitted to some rows, and a function that predicts rows by their numbers.
_FoldFit: TypeAlias = tuple[Ridge, Callable[[HostArray], HostArray]]

_ROUTED_METADATA = Reason(
    "unsupported-input",
    "routing metadata to its scorer or splitter is not supported on the GPU",
    "use GridSearchCV(Ridge()) instead",
    "metadata",
)


def fit(job: Job[RidgeCV], X: UserInput, y: UserInput, sample_weight: UserInput = None) -> None:
    """Choose among the model's `alphas`, and fit the coefficients with the best."""
    model, leaves_one_out = job.model, job.model.cv is None
    # A frame of float32 has no one dtype, and its leave-one-out fit comes out in float64.
    keeps_dtype = hasattr(X, "dtype") or not leaves_one_out
    target_dtype = np.float64 if leaves_one_out else None
    rows, Y, checked_y = least_squares.load(job, X, y, target_dtype, dtype=FLOATS)
    placeholder = np.array([[0], [1], [3]], rows.dtype if keeps_dtype else np.float64)
    with job.features_kept():
        given = sparse.csr_matrix(placeholder) if isinstance(rows, CsrMatrix) else placeholder
        _sklearn.fit_ridge_cv_on_placeholder(model, given, np.arange(3.0))
    if leaves_one_out:
        _fit_leave_one_out(job, rows, Y, checked_y, sample_weight)
    else:
        _fit_by_search(job, rows, Y, checked_y, sample_weight)


def _fit_leave_one_out(
    job: Job[RidgeCV], X: Rows, Y: PerRow, y: HostArray, sample_weight: UserInput
) -> None:
    model, dtype = job.model, job.model.coef_.dtype
    if model.scoring is not None and np.isscalar(sample_weight):  # which no metric takes
        raise RefusedInput
    weights = job.weights(sample_weight, Y)
    data = least_squares.center(job, X, Y, weights, allows_float32=False)
    solver_class = LeaveOneOut if data.rows > data.features + 1 else WideLeaveOneOut
    solver = solver_class(data, has_intercept=bool(model.fit_intercept))
    alphas = np.ravel(model.alphas).astype(np.float64)
    scores: list[_Score] = []
    if _stores_results(model):
        scores, results = _score_alphas(job, solver, alphas, Y, y, weights)
        model.cv_results_ = results.astype(dtype, copy=False)
    else:  # a scorer needs all the rows' predictions, but for few alphas at a time
        bytes_per_alpha = 0 if model.scoring is None else Y.nbytes
        for batch in row_blocks(len(alphas), bytes_per_alpha, beside=X.nbytes):
            scores += _score_alphas(job, solver, alphas[batch], Y, y, weights)[0]
    _set_best_alpha(model, alphas, scores)
    coefficients = solver.coefficients(np.resize(model.alpha_, data.targets))
    least_squares.set_solution(model, data, coefficients, y.ndim, dtype)


def _score_alphas(
    job: Job[RidgeCV],
    solver: LeaveOneOut,
    alphas: HostArray,
    Y: PerRow,
    y: HostArray,
    weights: HostArray | None,
) -> tuple[list[_Score], HostArray]:
    """Return the alphas' scores and, where needed, each row's squared errors or predictions."""
    model, download = job.model, job.device.download
    keeps_results = model.scoring is not None or _stores_results(model)
    results = np.empty((len(Y) * bool(keeps_results), Y.shape[1], len(alphas)))
    squares = np.zeros(results.shape[1:])
    row_weights = job.put_weights(weights, Y)
    for rows, errors in solver.errors(alphas):
        if model.scoring is None:
            block = errors * errors
            squares += download(block.sum(axis=0))
        elif row_weights is None:
            block = Y[rows][:, :, None] - errors
        else:
            block = Y[rows][:, :, None] - errors / row_weights[rows][:, None, None] ** 0.5
        if keeps_results:
            results[rows] = download(block)
    results = results.reshape(-1, *y.shape[1:], len(alphas))
    if model.scoring is not None:
        return _scores_of_predictions(model, results, y, weights), results
    by_target = -squares.T / len(Y)
    is_per_target = model.alpha_per_target and y.ndim == 2
    return list(by_target if is_per_target else by_target.mean(axis=1)), results


def _stores_results(model: RidgeCV) -> bool:
    return bool(model.store_cv_results) or parameter(model, "store_cv_values", None) is True


def _scores_of_predictions(
    model: RidgeCV, predictions: HostArray, y: HostArray, weights: HostArray | None
) -> list[_Score]:
    scorer = check_scoring(model, model.scoring)
    weighted = {} if weights is None else {"sample_weight": weights}

    def score(predicted: HostArray, y: HostArray) -> _Score:
        if model.alpha_per_target and y.ndim == 2:
            return np.array(list(map(score, predicted.T, y.T)))
        return _sklearn.score_predictions(scorer, predicted, y, **weighted)

    if model.alpha_per_target and y.ndim == 1:
        raise RefusedInput
    return [score(predictions[..., i], y) for i in range(predictions.shape[-1])]


def _set_best_alpha(model: RidgeCV, alphas: HostArray, scores: list[_Score]) -> None:
    """Choose the first best. Nothing beats a first score of NaN, and a later one beats nothing."""
    table = np.array(scores, np.float64)
    best = np.where(np.isnan(table[0]), 0, np.nan_to_num(table, nan=-np.inf).argmax(axis=0))
    if best.size > 1:
        model.alpha_, model.best_score_ = alphas[best], table[best, np.arange(best.size)]
    else:
        # Its type changes with the release, and the fit on a placeholder has shown which.
        alpha = type(model.alpha_)(alphas[best.item()])
        model.alpha_, model.best_score_ = alpha, scores[best.item()]


class _FoldFailure(BaseException):
    """Carries an error of ours past GridSearchCV, which would give it a score of NaN."""


@contextmanager
def _bypassing_error_score() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _FoldFailure(error) from None


class _IndexedRidge(RegressorMixin, BaseEstimator):
    """A Ridge on data that is already on the GPU. Its `X` holds the numbers of rows."""

    def __init__(
        self, solve: Callable[[float, HostArray, ArrayLike | None], _FoldFit], alpha: float = 1.0
    ) -> None:
        self.solve = solve
        self.alpha = alpha

    @_bypassing_error_score()
    def fit(
        self, X: HostArray, y: HostArray, sample_weight: ArrayLike | None = None
    ) -> _IndexedRidge:
        self.ridge_, self._predict_rows = self.solve(self.alpha, X[:, 0], sample_weight)
        return self

    @_bypassing_error_score()
    def predict(self, X: HostArray) -> HostArray:
        return self._predict_rows(X[:, 0])


def _fit_by_search(
    job: Job[RidgeCV], X: Rows, Y: PerRow, y: HostArray, sample_weight: UserInput
) -> None:
    """Have GridSearchCV split, score and warn, around fits that weigh the other rows as zero."""
    model = job.model

    def solve(alpha: float, rows: HostArray, fold_weights: ArrayLike | None) -> _FoldFit:
        ridge, weights = Ridge(alpha, fit_intercept=model.fit_intercept), None
        fold_job = Job(job.device, ridge, job.undo, job.stays_on_device)
        if fold_weights is not None:
            if not np.any(fold_weights):  # for which scikit-learn gives the fold a score of NaN
                raise RefusedInput
            weights = sklearn_private.check_sample_weight(fold_weights, len(rows), X.dtype)
        data = least_squares.center(fold_job, X, Y, np.bincount(rows, weights, len(X)))
        least_squares.set_solution(ridge, data, ridge_solvers.solve(fold_job, data), y.ndim)

        def predict(rows: HostArray) -> HostArray:
            return job.device.download(
                prediction.linear_scores(fold_job, X)[job.put(rows, np.int64)]
            )

        return ridge, predict

    grid = {"alpha": np.asarray(model.alphas)}
    search = GridSearchCV(_IndexedRidge(solve), grid, cv=model.cv, scoring=model.scoring, n_jobs=1)
    weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
    try:
        ridge = search.fit(np.arange(len(X))[:, None], y, **weighted).best_estimator_.ridge_
    except _FoldFailure as failure:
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
