"""OneClassSVM, which is fitted as `kernel_svm` fits the others."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.primitives.sparse import Matrix, take_rows
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.svm import kernel_svm, verification
from pytest_gpuaccel.engine.svm.prediction import Predictor

if TYPE_CHECKING:
    from sklearn.svm import OneClassSVM


def fit(
    job: Job[OneClassSVM], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> None:
    """Find the boundary that leaves about `nu` of the rows outside."""
    _fit(job, X, sample_weight)


def fit_predict(
    job: Job[OneClassSVM], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> Output:
    """Fit, and label the same rows from the one upload.

    The solver's gradients would not do: their float32 kernel values can put a support vector on the
    other side of the boundary than `predict` does.
    """
    rows, support = _fit(job, X, sample_weight)
    needs_vectors = len(support) and job.model.kernel != "precomputed"
    vectors = take_rows(rows, job.put(support, np.int64)) if needs_vectors else None
    predictor = Predictor(job, X, has_classes=False, vectors=vectors)
    return job.output(predictor.decide(rows, _labels))


def predict(job: Job[OneClassSVM], X: UserInput) -> Output:
    """Return 1 for each row inside the boundary, and -1 for the others."""
    return Predictor(job, X, has_classes=False).map_decisions(_labels)


def decision_function(job: Job[OneClassSVM], X: UserInput) -> Output:
    """Return a value for each row that is positive inside the boundary."""
    return Predictor(job, X, has_classes=False).map_decisions(lambda found: found.reshape(-1))


def score_samples(job: Job[OneClassSVM], X: UserInput) -> Output:
    """Return the decisions with `offset_` added back."""
    predictor = Predictor(job, X, has_classes=False)
    offset = job.put_fitted("offset", job.model.offset_)
    return predictor.map_decisions(lambda found: found.reshape(-1) + offset)


def _fit(job: Job[OneClassSVM], X: UserInput, sample_weight: UserInput) -> tuple[Matrix, HostArray]:
    features = job.validate(X, reset=True, accept_sparse="csr", accept_large_sparse=False)
    return kernel_svm.fit_validated(job, features, np.ones(features.array.shape[0]), sample_weight)


def _labels(decisions: DeviceArray) -> DeviceArray:
    return 2 * (decisions.reshape(-1) > 0).astype(np.intp) - 1


SPECS = (
    EstimatorSpec(
        "OneClassSVM",
        {
            "fit": fit,
            "fit_predict": fit_predict,
            "predict": predict,
            "decision_function": decision_function,
            "score_samples": score_samples,
        },
        kernel_svm.RULES,
        {"fit_predict": ("predict",), "score_samples": ("decision_function",)},
        verifier=replace(
            kernel_svm.VERIFIER,
            judged=(*kernel_svm.VERIFIER.judged, "offset_"),
            judge_fit=verification.one_class_fit,
            judge_output=verification.one_class_output,
        ),
        parameters=kernel_svm.PARAMETERS.plus("nu"),
    ),
)
