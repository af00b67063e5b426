"""`ridge_regression`, which is the fit of a Ridge with no intercept."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import Ridge

from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.linear_model import _sklearn, least_squares, verification
from pytest_gpuaccel.engine.linear_model.ridge import fit_ridge
from pytest_gpuaccel.engine.parameters import (
    ANYTHING,
    ARRAY,
    NUMBER,
    NUMBER_OR_NONE,
    SEED,
    Parameters,
)
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FunctionSpec, unsupported_setting
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import Finding, differs
from pytest_gpuaccel.engine.verification.functions import FunctionComparison
from pytest_gpuaccel.engine.verification.gaps import form_gaps
from pytest_gpuaccel.results.records import Reason

_SETTINGS = ("alpha", "solver", "max_iter", "tol", "random_state")
_OPERATOR = Reason(
    "unsupported-input",
    "a LinearOperator is not supported on the GPU",
    "pass an array or a sparse matrix",
    "LinearOperator",
)


def ridge_regression(
    job: Job[BaseEstimator],
    X: UserInput,
    y: UserInput,
    alpha: Any,
    sample_weight: UserInput,
    solver: str,
    max_iter: int | None,
    tol: float,
    random_state: object,
    return_n_iter: bool,
) -> Output | tuple[Output, Output | None]:
    if not (_sklearn.RIDGE_FUNCTION_TAKES_LISTS or isinstance(alpha, Real | np.ndarray)):
        raise RefusedInput
    model = Ridge(
        alpha,
        fit_intercept=False,
        solver=solver,
        max_iter=max_iter,
        tol=tol,
        random_state=random_state,
    )
    features = job.validate_unnamed(X, accept_sparse=COMPRESSED)
    fit_ridge(Job(job.device, model, job.undo, False), features.array, y, sample_weight)
    coefficients = output_labels(job, model.coef_)
    if not return_n_iter:
        return coefficients
    return coefficients, None if model.n_iter_ is None else output_labels(job, model.n_iter_)


def _check(arguments: Mapping[str, Any]) -> Reason | None:
    hints = {
        "positive": least_squares.NOT_POSITIVE.hint,
        "return_intercept": "use Ridge, which fits an intercept on the GPU",
    }
    for name, hint in hints.items():
        if arguments[name]:
            return unsupported_setting(name, True, hint)
    if arguments["max_iter"] == 0:
        return unsupported_setting("max_iter", 0, "give it at least one step")
    return _OPERATOR if isinstance(arguments["X"], LinearOperator) else None


def _judge(case: FunctionComparison) -> Finding:
    """Judge the coefficients as those of a Ridge. The number of steps can rightly differ."""
    arguments = case.arguments
    ours, theirs = (
        each if isinstance(each, tuple) else (each,) for each in (case.output, case.expected)
    )
    if len(ours) != len(theirs) or any(map(form_gaps, "ab", ours, theirs)):
        return differs(*case.output_gaps())
    unfitted = Ridge(fit_intercept=False, **{name: arguments[name] for name in _SETTINGS})

    def fit(args: tuple[Any, ...], kwargs: dict[str, Any], changes: dict[str, Any]) -> Ridge:
        return clone(unfitted).set_params(**changes).fit(*args, **kwargs)

    args = arguments["X"], arguments["y"], arguments["sample_weight"]
    fitted = fit(args, {}, {})
    own, expected = copy.copy(fitted), copy.copy(fitted)
    own.coef_, expected.coef_ = ours[0], theirs[0]
    tolerances = least_squares.VERIFIER.tolerances
    return verification.least_squares(
        Comparison("fit", args, {}, own, expected, own, expected, fit, tolerances)
    )


FUNCTIONS = (
    FunctionSpec(
        "ridge_regression",
        ridge_regression,
        Parameters(
            *("tol", "return_n_iter"),
            y=(ANYTHING,),
            alpha=(NUMBER, ARRAY),
            sample_weight=(ANYTHING,),
            solver=("auto", "cholesky", "lsqr", "sag", "saga", "sparse_cg", "svd"),
            max_iter=NUMBER_OR_NONE,
            random_state=SEED,
        ),
        check_call=_check,
        refused="`positive`: `True`; `return_intercept`: `True`; `verbose`; `check_input`: `False`",
        judge=_judge,
    ),
)
