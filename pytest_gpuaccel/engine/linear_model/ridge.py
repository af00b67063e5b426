"""Ridge and RidgeClassifier. Their solvers are in ridge_solvers.py."""

from __future__ import annotations

import numpy as np
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import column_or_1d

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, FLOATS, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import encode_labels, label_sample, output_labels
from pytest_gpuaccel.engine.linear_model import (
    _sklearn,
    least_squares,
    prediction,
    ridge_solvers,
    verification,
)
from pytest_gpuaccel.engine.metrics import accuracy
from pytest_gpuaccel.engine.parameters import ARRAY, CLASS_WEIGHT, NUMBER, NUMBER_OR_NONE, SEED
from pytest_gpuaccel.engine.primitives.streamed import PerRow, Rows, Streamed, put_beside
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification import outputs
from pytest_gpuaccel.engine.verification.comparison import Verifier


def fit_ridge(job: Job[Ridge], X: UserInput, y: UserInput, sample_weight: UserInput = None) -> None:
    """Fit the coefficients with the model's `solver`."""
    rows, Y, checked_y = least_squares.load(job, X, y, dtype=FLOATS)
    data = least_squares.center(job, rows, Y, job.weights(sample_weight, rows))
    least_squares.set_solution(job.model, data, ridge_solvers.solve(job, data), checked_y.ndim)


def fit_ridge_classifier(
    job: Job[RidgeClassifier], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> None:
    """Fit a ridge regression to targets of 1 and -1 for each class."""
    model = job.model
    features, labels = job.validate_with_target(X, y, accept_sparse=COMPRESSED, multi_output=True)
    rows = job.load_or_stream(features)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = sklearn_private.call_from(RidgeClassifier, column_or_1d, labels, warn=True)
    weights = job.weights(sample_weight, rows)
    if model.class_weight:
        class_weights = compute_sample_weight(model.class_weight, labels)
        weights = class_weights if weights is None else class_weights * weights
    Y = _binarize_labels(job, labels, rows)
    data = least_squares.center(job, rows, Y, weights)
    least_squares.set_solution(model, data, ridge_solvers.solve(job, data), 2)


def predict(job: Job[RidgeClassifier], X: UserInput) -> Output:
    """Return each row's class, or its row of labels if the targets were multilabel."""
    return output_labels(job, _labels_on_host(job, X))


def score(
    job: Job[RidgeClassifier], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    """Return the accuracy of `predict`."""
    return accuracy(y, _labels_on_host(job, X), sample_weight)


def _binarize_labels(job: Job[RidgeClassifier], y: HostArray, X: Rows) -> PerRow:
    """Return a column for each class, or one for two: 1 where a row has it, and otherwise -1."""
    if y.ndim == 2:
        indicators = _sklearn.set_label_binarizer(job.model, y).transform(y)
        return put_beside(job.device, X, np.asarray(indicators, X.dtype))
    classes, numbers = encode_labels(y)
    _sklearn.set_label_binarizer(job.model, label_sample(y, classes))
    positive_classes = job.put(np.arange(len(classes)) if len(classes) > 2 else [1], np.int64)

    def binarize(labels: DeviceArray) -> DeviceArray:
        signs = job.device.xp.where(labels[:, None] == positive_classes, 1.0, -1.0)
        return signs.astype(X.dtype, order="C", copy=False)

    labels = put_beside(job.device, X, np.asarray(numbers, np.int64))
    if isinstance(labels, Streamed):
        return labels.mapped(binarize, X.dtype, (len(X), len(positive_classes)))
    return binarize(labels)


def _labels_on_host(job: Job[RidgeClassifier], X: UserInput) -> HostArray:
    binarizer = _sklearn.multilabel_binarizer(job.model)
    if binarizer is None:
        return prediction.labels_on_host(job, X)
    return binarizer.inverse_transform(prediction.decision_function(job.to_host, X), threshold=0)


_PARAMETERS = least_squares.PARAMETERS.plus(
    alpha=(NUMBER, ARRAY),
    max_iter=NUMBER_OR_NONE,
    random_state=SEED,
    solver=("auto", "cholesky", "lbfgs", "lsqr", "sag", "saga", "sparse_cg", "svd"),
)
SPECS = (
    EstimatorSpec(
        "Ridge",
        {"fit": fit_ridge, **prediction.REGRESSOR_METHODS},
        (least_squares.NOT_POSITIVE,),
        verifier=least_squares.VERIFIER,
        parameters=_PARAMETERS,
    ),
    EstimatorSpec(
        "RidgeClassifier",
        {
            "fit": fit_ridge_classifier,
            "decision_function": prediction.decision_function,
            "predict": predict,
            "score": score,
        },
        (least_squares.NOT_POSITIVE,),
        verifier=Verifier(
            judged=least_squares.VERIFIER.judged,
            judge_fit=verification.ridge_classifier,
            judge_output=outputs.linear_classifier,
        ),
        parameters=_PARAMETERS.plus(class_weight=CLASS_WEIGHT),
    ),
)
