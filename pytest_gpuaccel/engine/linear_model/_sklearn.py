"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.preprocessing import LabelBinarizer
from sklearn.svm import LinearSVC

from pytest_gpuaccel.compat.sklearn_private import RELEASE, call_from
from pytest_gpuaccel.compat.swapping import replaced
from pytest_gpuaccel.device.arrays import HostArray

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult
    from sklearn.linear_model import LinearRegression, RidgeClassifier, RidgeCV

LBFGS_KEEPS_FLOAT32 = RELEASE >= (1, 9)
LIBLINEAR_TAKES_MANY_CLASSES = RELEASE < (1, 8)
# It then has `solver_`.
LOGISTIC_CHOOSES_SOLVER = RELEASE >= (1, 10)
LBFGS_CENTERS_INTERCEPTS = RELEASE >= (1, 10)
# With `fit_intercept=False`, where it was the number 0.
LIBLINEAR_INTERCEPT_IS_ARRAY = RELEASE >= (1, 10)
# As `alpha`, which had to be a number or an array.
RIDGE_FUNCTION_TAKES_LISTS = RELEASE >= (1, 9)
# Coordinate descent takes no sweep from a start that is within `tol` already.
_DESCENT_CHECKS_START = RELEASE >= (1, 8)


def least_squares_cutoff(
    model: LinearRegression, shape: tuple[int, ...], dtype: np.dtype[np.floating]
) -> float:
    """Return the fraction of the largest singular value under which LinearRegression drops one."""
    epsilon = float(np.finfo(dtype).eps)
    cutoff = model.tol if RELEASE >= (1, 9) else max(shape) * epsilon
    return cutoff if 0 < cutoff < 1 else epsilon  # as LAPACK does


def solve_ridge_kernel(kernel: HostArray, targets: HostArray, alphas: HostArray) -> HostArray:
    """Solve `(kernel + alpha * I) @ dual = target` with scikit-learn's fallback and warning."""
    from sklearn.linear_model._ridge import _solve_cholesky_kernel

    return _solve_cholesky_kernel(kernel, targets, alphas)


def coordinate_descent_gram(
    model: ElasticNet,
    start: HostArray,
    penalties: tuple[float, float],
    gram: HostArray,
    Xy: HostArray,
    squares: float,
    generator: np.random.RandomState,
) -> tuple[HostArray, float, int]:
    """Run scikit-learn's solver. Return the coefficients, the duality gap and the iterations."""
    from sklearn.linear_model._cd_fast import enet_coordinate_descent_gram

    def descend(max_iter: int, tol: float, generator: object) -> tuple[HostArray, float, int]:
        # Of the targets it needs only their norm.
        problem = start.copy(), *penalties, gram, Xy, np.sqrt([squares])
        options = max_iter, tol, generator, model.selection == "random", model.positive
        solver = enet_coordinate_descent_gram
        coef, gap, _, n_iter = call_from(ElasticNet, solver, *problem, *options)
        return np.asarray(coef), gap, n_iter

    coef, gap, n_iter = descend(model.max_iter, model.tol, generator)
    if not (_DESCENT_CHECKS_START and n_iter):
        return coef, gap, n_iter
    # On the data it keeps a start whose gap rounds below zero. On a Gram matrix it sweeps from
    # there whatever `tol` is, which can turn a zero coefficient into 1e-17.
    step = coef - start
    is_rounding = step @ gram @ step < np.finfo(np.float64).eps * squares
    if is_rounding and descend(1, np.inf, np.random.RandomState(0))[2]:
        return start, gap, 0
    return coef, gap, n_iter


def set_label_binarizer(model: RidgeClassifier, y: HostArray) -> LabelBinarizer:
    """Fit the model's binarizer, set its `classes_`, and return the binarizer."""
    model._label_binarizer = LabelBinarizer(pos_label=1, neg_label=-1).fit(y)
    if not hasattr(type(model), "classes_"):
        model.classes_ = model._label_binarizer.classes_
    return model._label_binarizer


def multilabel_binarizer(model: RidgeClassifier) -> LabelBinarizer | None:
    """Return the model's binarizer if its targets were multilabel."""
    binarizer = model._label_binarizer
    return binarizer if binarizer.y_type_.startswith("multilabel") else None


def is_scorer_of_predictions(scoring: object) -> bool:
    """Tell whether it is one of scikit-learn's scorers, which read only a model's predictions."""
    from sklearn.metrics._scorer import _BaseScorer

    return isinstance(scoring, _BaseScorer)


def score_predictions(
    scorer: Callable[..., float], predictions: HostArray, y: HostArray, **weights: HostArray
) -> float:
    """Apply a scorer to ready predictions, as RidgeCV does."""
    from sklearn.linear_model._ridge import _IdentityRegressor

    return scorer(_IdentityRegressor(), predictions, y, **weights)


def fit_ridge_cv_on_placeholder(model: RidgeCV, X: object, y: HostArray) -> None:
    """Run scikit-learn's fit on a few rows, for its checks, its warnings and its attributes."""
    every_row = np.arange(len(y))
    with replaced(model, cv=None if model.cv is None else [(every_row, every_row)], scoring=None):
        model.fit(X, y)


def check_lbfgs_result(result: OptimizeResult, max_iter: int) -> int:
    """Return `n_iter_`, and warn where the solver did not converge."""
    from sklearn.linear_model._logistic import _LOGISTIC_SOLVER_CONVERGENCE_MSG
    from sklearn.utils.optimize import _check_optimize_result

    arguments = "lbfgs", result, max_iter, _LOGISTIC_SOLVER_CONVERGENCE_MSG
    return call_from(LogisticRegression, _check_optimize_result, *arguments)


def _warn_as_newton_cg(objective: float) -> None:
    from sklearn.utils.optimize import _newton_cg

    _newton_cg(None, lambda _: objective, None, np.zeros(1), maxiter=0)


def warn_unconverged(solver: str, n_iter: int = 0, objective: float = 0.0) -> None:
    """Give the ConvergenceWarning that scikit-learn gives for this solver."""
    if solver == "newton-cg":
        _warn_as_newton_cg(objective)
    elif solver.startswith("newton-"):
        # Its own warning would count the iterations of a fit on a placeholder.
        message = f"Newton solver did not converge after {n_iter} iterations."
        call_from(LogisticRegression, warnings.warn, message, ConvergenceWarning)
    elif solver == "liblinear":  # for which LogisticRegression would repeat its deprecation
        LinearSVC(dual=True, max_iter=1, tol=1e-12, random_state=0).fit([[-1.0], [2.0]], [0, 1])
    else:
        probe = LogisticRegression(solver=solver, max_iter=1, tol=1e-12, random_state=0)
        probe.fit([[-1.0], [2.0]], [0, 1])
