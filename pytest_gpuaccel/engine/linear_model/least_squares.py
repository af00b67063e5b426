"""LinearRegression, Ridge and RidgeClassifier."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import column_or_1d

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.engine.job import COMPRESSED, FLOATS, Job
from pytest_gpuaccel.engine.labels import encode_labels, label_sample, output_labels
from pytest_gpuaccel.engine.linear_model import (
    _sklearn,
    prediction,
    regression,
    ridge_solvers,
    verification,
)
from pytest_gpuaccel.engine.linear_model.iterative import Operator
from pytest_gpuaccel.engine.parameters import (
    ARRAY,
    CLASS_WEIGHT,
    NUMBER,
    NUMBER_OR_NONE,
    SEED,
    Parameters,
    parameter,
)
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification import outputs
from pytest_gpuaccel.engine.verification.comparison import Verifier

# SciPy's default, which LinearRegression used before it had a `tol`.
_LSQR_TOLERANCE = 1e-6
# scikit-learn stores the rank as SciPy gives it, which is a NumPy integer in newer releases.
_RANK_TYPE = type(linalg.lstsq(np.ones((1, 1)), np.ones(1))[2])


def fit_linear_regression(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    model = job.model
    X, Y, y = regression.load(job, X, y, dtype="numeric")
    data = regression.centred(job, X, Y, job.weights(sample_weight, X))
    if data.is_sparse:
        tolerance = parameter(model, "tol", _LSQR_TOLERANCE)
        alphas = np.zeros(data.targets)
        coefficients, _ = ridge_solvers.by_lsqr(
            Operator(data), alphas, tolerance, 2 * data.features
        )
    else:
        factors = data.factors()
        cutoff = _sklearn.least_squares_cutoff(model, X.shape, data.dtype)
        kept = factors.values > cutoff * factors.values[0]
        coefficients = factors.coefficients(1 / np.where(kept, factors.values, np.inf)[:, None])
        model.rank_ = _RANK_TYPE(kept.sum())
        model.singular_ = factors.values.astype(data.dtype)
    regression.set_solution(model, data, coefficients, y.ndim)
    if data.is_sparse and not model.fit_intercept:  # only then does stock keep LSQR's dtype
        model.coef_ = coefficients
    model.coef_ = model.coef_.reshape(*y.shape[1:], -1)


def fit_ridge(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    X, Y, y = regression.load(job, X, y, dtype=FLOATS)
    data = regression.centred(job, X, Y, job.weights(sample_weight, X))
    regression.set_solution(job.model, data, ridge_solvers.solve(job, data), y.ndim)


def fit_ridge_classifier(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    model = job.model
    features, y = job.validate_with_target(X, y, accept_sparse=COMPRESSED, multi_output=True)
    X = job.load(features)
    if y.ndim == 2 and y.shape[1] == 1:
        y = sklearn_private.call_from(RidgeClassifier, column_or_1d, y, warn=True)
    weights = job.weights(sample_weight, X)
    if model.class_weight:
        by_class = compute_sample_weight(model.class_weight, y)
        weights = by_class if weights is None else by_class * weights
    data = regression.centred(job, X, _signs(job, y).astype(X.dtype, order="C"), weights)
    regression.set_solution(model, data, ridge_solvers.solve(job, data), 2)


def predict_labels(job: Job, X: Any) -> Any:
    return output_labels(job, _labels(job, X))


def score_labels(job: Job, X: Any, y: Any, sample_weight: Any = None) -> float:
    return accuracy_score(y, _labels(job, X), sample_weight=sample_weight)


def _signs(job: Job, y: Any) -> DeviceArray:
    """A column for each class, or one for two: 1 where a row has it, and otherwise -1."""
    if y.ndim == 2:
        return job.put(_sklearn.set_label_binarizer(job.model, y).transform(y))
    classes, numbers = encode_labels(y)
    _sklearn.set_label_binarizer(job.model, label_sample(y, classes))
    shown = job.put(np.arange(len(classes)) if len(classes) > 2 else [1], np.int64)
    return job.device.xp.where(job.put(numbers, np.int64)[:, None] == shown, 1.0, -1.0)


def _labels(job: Job, X: Any) -> Any:
    binarizer = _sklearn.multilabel_binarizer(job.model)
    if binarizer is None:
        return prediction.best_labels(job, X)
    return binarizer.inverse_transform(prediction.decision_function(job.to_host, X), threshold=0)


_UNCONSTRAINED = FallbackRule(
    "positive", bool, "`True`", "use positive=False, if the signs may be free"
)
_JUDGED = ("coef_", "intercept_", "n_iter_", "rank_", "solver_")
_VERIFIER = Verifier(judged=_JUDGED, judge_fit=verification.least_squares)

_PARAMETERS = Parameters("copy_X", "fit_intercept", "positive", "tol")
_RIDGE = _PARAMETERS.plus(
    alpha=(NUMBER, ARRAY),
    max_iter=NUMBER_OR_NONE,
    random_state=SEED,
    solver=("auto", "cholesky", "lbfgs", "lsqr", "sag", "saga", "sparse_cg", "svd"),
)
SPECS = (
    EstimatorSpec(
        "LinearRegression",
        {"fit": fit_linear_regression, **prediction.REGRESSOR_METHODS},
        (_UNCONSTRAINED,),
        verifier=_VERIFIER,
        parameters=_PARAMETERS.plus(n_jobs=NUMBER_OR_NONE),
    ),
    EstimatorSpec(
        "Ridge",
        {"fit": fit_ridge, **prediction.REGRESSOR_METHODS},
        (_UNCONSTRAINED,),
        verifier=_VERIFIER,
        parameters=_RIDGE,
    ),
    EstimatorSpec(
        "RidgeClassifier",
        {
            "fit": fit_ridge_classifier,
            "decision_function": prediction.decision_function,
            "predict": predict_labels,
            "score": score_labels,
        },
        (_UNCONSTRAINED,),
        verifier=Verifier(
            judged=_JUDGED,
            judge_fit=verification.ridge_classifier,
            judge_output=outputs.linear_classifier,
        ),
        parameters=_RIDGE.plus(class_weight=CLASS_WEIGHT),
    ),
)
