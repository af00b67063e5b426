"""LinearDiscriminantAnalysis: its arguments and its predictions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.discriminant_analysis import _sklearn, solvers, verification
from pytest_gpuaccel.engine.job import FLOATS, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import encode_labels, label_sample
from pytest_gpuaccel.engine.linear_model import prediction
from pytest_gpuaccel.engine.parameters import ARRAY_OR_NONE, NUMBER, NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification import outputs
from pytest_gpuaccel.engine.verification.comparison import Verifier

if TYPE_CHECKING:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis


def fit(job: Job[LinearDiscriminantAnalysis], X: UserInput, y: UserInput) -> None:
    features, labels = job.validate_with_target(X, y, dtype=FLOATS, ensure_min_samples=2)
    _fit(job, job.load_dense(features), labels)


def fit_transform(
    job: Job[LinearDiscriminantAnalysis], X: UserInput, y: UserInput = None
) -> Output:
    features, labels = job.validate_with_target(X, y, dtype=FLOATS, ensure_min_samples=2)
    rows = job.load_dense(features)
    _fit(job, rows.copy(), labels)
    project, _, dtype = _projection(job, X)
    return job.output(project(rows.astype(dtype, copy=False)))


def transform(job: Job[LinearDiscriminantAnalysis], X: UserInput) -> Output:
    project, features, dtype = _projection(job, X)
    return job.map_dense_rows(features, project, dtype)


def _fit(job: Job[LinearDiscriminantAnalysis], X: DeviceArray, labels: HostArray) -> None:
    """It overwrites `X`."""
    classes, codes = encode_labels(labels)
    sample = label_sample(labels, classes)
    placeholder = np.zeros((len(sample), X.shape[1]), X.dtype)
    with job.features_kept():
        _sklearn.fit_discriminant(
            job.model, placeholder, sample, partial(solvers.solve, job, X, codes)
        )


def _projection(
    job: Job[LinearDiscriminantAnalysis], X: UserInput
) -> tuple[Callable[[DeviceArray], DeviceArray], Features, np.dtype[Any]]:
    """Return the function that projects rows, the validated input, and the result's dtype."""
    model = job.model
    if model.solver == "lsqr":
        raise RefusedInput
    scalings = model.scalings_[:, : _sklearn.discriminant_components(model)]
    features = job.validate(X, reset=False, dtype="numeric")

    def project(X: DeviceArray) -> DeviceArray:
        if model.solver == "svd":
            X -= job.put_fitted("mean", model.xbar_, X.dtype)
        return X @ job.put_fitted("scalings", scalings, X.dtype)

    return project, features, np.result_type(features.array.dtype, scalings.dtype)


def predict_proba(job: Job[LinearDiscriminantAnalysis], X: UserInput) -> Output:
    return prediction.map_rows(job, X, _probabilities)


def predict_log_proba(job: Job[LinearDiscriminantAnalysis], X: UserInput) -> Output:
    def logs(job: Job[LinearDiscriminantAnalysis], X: Matrix) -> DeviceArray:
        xp, found = job.device.xp, _probabilities(job, X)
        return xp.log(xp.maximum(found, np.finfo(found.dtype).smallest_normal))

    return prediction.map_rows(job, X, logs)


def _probabilities(job: Job[LinearDiscriminantAnalysis], X: Matrix) -> DeviceArray:
    if len(job.model.classes_) < 2:
        raise RefusedInput
    return prediction.probabilities(job, X)


_PARAMETERS = Parameters(
    "store_covariance",
    "tol",
    covariance_estimator=(None,),
    n_components=NUMBER_OR_NONE,
    priors=ARRAY_OR_NONE,
    shrinkage=(NUMBER, "auto", None),
    solver=("eigen", "lsqr", "svd"),
)
SPECS = (
    EstimatorSpec(
        "LinearDiscriminantAnalysis",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            **prediction.CLASSIFIER_METHODS,
            "predict_log_proba": predict_log_proba,
            "predict_proba": predict_proba,
            "transform": transform,
        },
        (
            FallbackRule(
                "covariance_estimator",
                lambda given: given is not None,
                "any",
                "use shrinkage='auto' instead",
            ),
        ),
        verifier=Verifier(
            judged=("scalings_", "intercept_"),
            judge_fit=verification.judge_fit,
            judge_output=outputs.linear_classifier,
        ),
        parameters=_PARAMETERS,
    ),
)
