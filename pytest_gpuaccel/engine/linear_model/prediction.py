"""The predictions and scores of a fitted linear model, from its `coef_` and `intercept_`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.metrics import accuracy, r2
from pytest_gpuaccel.engine.primitives.argmax import argmax_of_few_rows, argmax_scores
from pytest_gpuaccel.engine.primitives.softmax import softmax
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.primitives.streamed import Rows
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import FallbackRule

if TYPE_CHECKING:
    from sklearn import linear_model, svm
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

_Classifier: TypeAlias = (
    "linear_model.LogisticRegression | linear_model.RidgeClassifier | svm.LinearSVC"
    " | LinearDiscriminantAnalysis"
)
_Regressor: TypeAlias = (
    "linear_model.LinearRegression | linear_model.Ridge | linear_model.RidgeCV"
    " | linear_model.ElasticNet | svm.LinearSVR"
)
_LinearModel = TypeVar("_LinearModel", bound="_Classifier | _Regressor")

_COEFFICIENTS = "coef_", "intercept_"
# One kernel is done with so many before a call of cuBLAS would have returned.
_FEW_PRODUCTS = 1 << 15
DENSE_COEFFICIENTS = FallbackRule("coef_", sparse.issparse, "sparse", "call densify() on the model")


def map_rows(
    job: Job[_LinearModel],
    X: UserInput,
    compute: Callable[[Job[_LinearModel], Matrix], DeviceArray],
) -> Output:
    """Validate `X` and apply `compute` to its rows, in the precision of NumPy's `X @ coef_`."""
    features = job.validate(X, reset=False, dtype="numeric", accept_sparse=COMPRESSED)
    dtype = np.result_type(features.array.dtype, job.model.coef_.dtype)
    return job.map_rows(features, lambda X: compute(job, X), dtype, only_reads=True)


def linear_scores(job: Job[_Classifier | _Regressor], X: Rows) -> DeviceArray:
    """Return `X @ coef_.T + intercept_`."""
    model = job.model

    def upload() -> tuple[DeviceArray, DeviceArray]:
        dtype = (np.zeros(1, X.dtype) + model.intercept_).dtype
        return job.put(model.coef_.T, X.dtype), job.put(model.intercept_, dtype)

    # A Python number and a NumPy one of the same value give different dtypes.
    given = (type(model.intercept_),)
    coef, intercept = job.resident(("scores", X.dtype), upload, _COEFFICIENTS, given=given)
    return (X @ coef).astype(intercept.dtype, copy=False) + intercept


def probabilities(job: Job[_Classifier], X: Matrix, *, one_vs_rest: bool = False) -> DeviceArray:
    """Return each class's probability: by softmax, or by normalised logistic functions."""
    xp = job.device.xp
    scores = linear_scores(job, X)
    if scores.size == len(scores):
        positive = xp.exp(-xp.logaddexp(0, -scores.reshape(-1)))
        return xp.stack([1 - positive, positive], axis=1)
    # Classes down the first axis, where CuPy's reductions read adjacent values.
    scores = xp.ascontiguousarray(scores.T)
    if one_vs_rest:
        scores = xp.exp(-xp.logaddexp(0, -scores))
        scores /= scores.sum(axis=0)
    else:
        scores = softmax(job.device, scores)
    return xp.ascontiguousarray(scores.T)


def _predict_values(job: Job[_Regressor], X: UserInput) -> Output:
    return map_rows(job, X, linear_scores)


def _score_values(
    job: Job[_Regressor], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    return r2(job, _predict_values(job.on_device, X), y, sample_weight)


def decision_function(job: Job[_Classifier], X: UserInput) -> Output:
    """Return a column of scores for each class, or one vector for two classes."""
    scores = map_rows(job, X, linear_scores)
    return scores.reshape(-1) if scores.size == len(scores) else scores


def _predict_labels(job: Job[_Classifier], X: UserInput) -> Output:
    return output_labels(job, labels_on_host(job, X))


def _score_labels(
    job: Job[_Classifier], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    return accuracy(y, labels_on_host(job, X), sample_weight)


def labels_on_host(job: Job[_Classifier], X: UserInput) -> HostArray:
    """Return the class with the greatest score for each row, on the host."""
    model = job.model

    def upload(dtype: np.dtype[Any]) -> tuple[DeviceArray, DeviceArray]:
        coef = np.atleast_2d(model.coef_)
        bias = np.broadcast_to(model.intercept_, len(coef))
        if np.isnan(coef).any() or np.isnan(bias).any():  # which NumPy's argmax would choose
            raise RefusedInput(EDITED_MODEL)
        if len(coef) == 1:  # the first class scores 0, and wins a tie
            coef, bias = np.vstack([np.zeros_like(coef), coef]), np.append([0], bias)
        return job.put(coef, dtype), job.put(bias, dtype)

    def argmax(job: Job[_Classifier], X: Matrix) -> DeviceArray:
        coef, bias = job.resident(("labels", X.dtype), lambda: upload(X.dtype), _COEFFICIENTS)
        if isinstance(X, CsrMatrix) or len(X) * coef.size > _FEW_PRODUCTS:
            return argmax_scores(job.device, X, coef, bias)
        return argmax_of_few_rows(job.device, X, coef, bias)

    indices = cast("HostArray", map_rows(job.to_host, X, argmax))
    return np.asarray(model.classes_).take(indices, axis=0)


REGRESSOR_METHODS: dict[str, Callable[..., object]] = {
    "predict": _predict_values,
    "score": _score_values,
}
CLASSIFIER_METHODS: dict[str, Callable[..., object]] = {
    "decision_function": decision_function,
    "predict": _predict_labels,
    "score": _score_labels,
}
