"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.sklearn_private import RELEASE, Array, call_from
from pytest_gpuaccel.compat.swapping import replaced
from pytest_gpuaccel.engine.linear_model import _sklearn

LBFGS_KEEPS_FLOAT32 = RELEASE >= (1, 9)
LIBLINEAR_TAKES_MANY_CLASSES = RELEASE < (1, 8)
# It then has `solver_`.
LOGISTIC_CHOOSES_SOLVER = RELEASE >= (1, 10)
LBFGS_CENTRES_INTERCEPTS = RELEASE >= (1, 10)
# With `fit_intercept=False`, where it was the number 0.
LIBLINEAR_INTERCEPT_IS_ARRAY = RELEASE >= (1, 10)


def least_squares_cutoff(model: Any, shape: tuple[int, int], dtype: np.dtype[Any]) -> float:
    """The share of the largest singular value under which LinearRegression drops one."""
    epsilon = float(np.finfo(dtype).eps)
    cutoff = model.tol if RELEASE >= (1, 9) else max(shape) * epsilon
    return cutoff if 0 < cutoff < 1 else epsilon  # as LAPACK does


def solve_ridge_kernel(kernel: Array, targets: Array, alphas: Array) -> Array:
    from sklearn.linear_model._ridge import _solve_cholesky_kernel

    return _solve_cholesky_kernel(kernel, targets, alphas)


def descend_on_gram(
    model: Any,
    start: Array,
    penalties: tuple[float, float],
    gram: Array,
    moments: Array,
    squares: float,
    generator: Any,
) -> tuple[Array, float, int]:
    """scikit-learn's coordinate descent. Gives the coefficients, the duality gap and the sweeps."""
    from sklearn.linear_model import ElasticNet
    from sklearn.linear_model._cd_fast import enet_coordinate_descent_gram

    # Of the targets it needs only their length.
    problem = start.copy(), *penalties, gram, moments, np.sqrt([squares])
    options = model.max_iter, model.tol, generator, model.selection == "random", model.positive
    found, gap, _, sweeps = call_from(ElasticNet, enet_coordinate_descent_gram, *problem, *options)
    return np.asarray(found), gap, sweeps


def set_label_binarizer(model: Any, y: Any) -> Any:
    """For a RidgeClassifier. Gives the binarizer."""
    from sklearn.preprocessing import LabelBinarizer

    model._label_binarizer = LabelBinarizer(pos_label=1, neg_label=-1).fit(y)
    if not hasattr(type(model), "classes_"):
        model.classes_ = model._label_binarizer.classes_
    return model._label_binarizer


def multilabel_binarizer(model: Any) -> Any:
    binarizer = model._label_binarizer
    return binarizer if binarizer.y_type_.startswith("multilabel") else None


def is_scorer_of_predictions(scoring: Any) -> bool:
    from sklearn.metrics._scorer import _BaseScorer

    return isinstance(scoring, _BaseScorer)


def score_predictions(scorer: Any, predictions: Array, y: Array, **weights: Any) -> float:
    from sklearn.linear_model._ridge import _IdentityRegressor

    return scorer(_IdentityRegressor(), predictions, y, **weights)


def rehearse_ridge_cv(model: Any, X: Any, y: Array) -> None:
    """The stock fit on a few rows, for its checks, its warnings and its attributes."""
    every_row = np.arange(len(y))
    with replaced(model, cv=None if model.cv is None else [(every_row, every_row)], scoring=None):
        model.fit(X, y)


def lbfgs_iterations(result: Any, max_iter: int) -> int:
    """Also warns where the solver did not converge."""
    from sklearn.linear_model._logistic import _LOGISTIC_SOLVER_CONVERGENCE_MSG, LogisticRegression
    from sklearn.utils.optimize import _check_optimize_result

    arguments = "lbfgs", result, max_iter, _LOGISTIC_SOLVER_CONVERGENCE_MSG
    return call_from(LogisticRegression, _check_optimize_result, *arguments)


def warn_as_newton_cg(objective: float) -> None:
    from sklearn.utils.optimize import _newton_cg

    _newton_cg(None, lambda _: objective, None, np.zeros(1), maxiter=0)


def warn_unconverged(solver: str, steps: int = 0, objective: float = 0.0) -> None:
    if solver == "newton-cg":
        _sklearn.warn_as_newton_cg(objective)
    elif solver.startswith("newton-"):  # whose own warning would give the few rows' steps
        message = f"Newton solver did not converge after {steps} iterations."
        sklearn_private.call_from(LogisticRegression, warnings.warn, message, ConvergenceWarning)
    elif solver == "liblinear":  # for which LogisticRegression would repeat its deprecation
        from sklearn.svm import LinearSVC

        LinearSVC(dual=True, max_iter=1, tol=1e-12, random_state=0).fit([[-1.0], [2.0]], [0, 1])
    else:
        twin = LogisticRegression(solver=solver, max_iter=1, tol=1e-12, random_state=0)
        twin.fit([[-1.0], [2.0]], [0, 1])
