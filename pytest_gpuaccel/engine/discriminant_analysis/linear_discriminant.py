"""LinearDiscriminantAnalysis. The GPU reduces the rows to square matrices for the host."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.covariance import empirical_covariance, shrunk_covariance

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.discriminant_analysis import _sklearn
from pytest_gpuaccel.engine.discriminant_analysis import (
    verification as discriminant_analysis_verification,
)
from pytest_gpuaccel.engine.job import FLOATS, Job
from pytest_gpuaccel.engine.labels import encode_labels, label_sample
from pytest_gpuaccel.engine.linear_model import prediction
from pytest_gpuaccel.engine.parameters import ARRAY_OR_NONE, NUMBER, NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import HOST_MATRIX_LIMIT, CenteredData
from pytest_gpuaccel.engine.primitives.groups import LabelGroups
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification import outputs
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.results.records import Reason

# The most columns for which LAPACK finishes the SVD, and so chooses stock's signs.
HOST_SVD_LIMIT = 512
# Rounding decides whether scikit-learn then raises, and what it finds if it does not.
_SINGULAR = Reason(
    "unsupported-input",
    "solver='eigen' met columns that depend on each other within the classes",
    "use solver='svd' or a shrinkage, or drop one column of each one-hot group",
    "singular",
)
# scikit-learn divides such a column by the rounding of its class means, and then classifies by it.
_SEPARATING = Reason(
    "unsupported-input",
    "a column is constant within each class, and differs between them",
    "drop that column, which gives the class away",
    "separating-column",
)


def fit(job: Job, X: Any, y: Any) -> None:
    features, y = job.validate_with_target(X, y, dtype=FLOATS, ensure_min_samples=2)
    X, (classes, numbers) = job.load(features), encode_labels(y)
    sample = label_sample(y, classes)
    rows = np.zeros((len(sample), X.shape[1]), X.dtype)
    with job.features_kept():
        _sklearn.fit_discriminant(job.model, rows, sample, partial(_solve, job, X, numbers))


def fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    fit(job, X, y)
    return transform(job, X)


def transform(job: Job, X: Any) -> Any:
    model = job.model
    if model.solver == "lsqr":
        raise RefusedInput
    scalings = model.scalings_[:, : _sklearn.discriminant_components(model)]
    features = job.validate(X, reset=False, dtype="numeric")

    def project(X: DeviceArray) -> DeviceArray:
        if model.solver == "svd":
            X -= job.put(model.xbar_, X.dtype)
        return X @ job.put(scalings, X.dtype)

    return job.map_rows(features, project, np.result_type(features.array.dtype, scalings.dtype))


def predict_proba(job: Job, X: Any) -> Any:
    return prediction.map_rows(job, X, _probabilities)


def predict_log_proba(job: Job, X: Any) -> Any:
    def logs(job: Job, X: DeviceArray) -> DeviceArray:
        xp, shares = job.device.xp, _probabilities(job, X)
        return xp.log(xp.maximum(shares, np.finfo(shares.dtype).smallest_normal))

    return prediction.map_rows(job, X, logs)


def _probabilities(job: Job, X: DeviceArray) -> DeviceArray:
    if len(job.model.classes_) < 2:
        raise RefusedInput
    return prediction.probabilities(job, X)


def _solve(job: Job, X: DeviceArray, numbers: HostArray, most_components: int) -> None:
    model, counts = job.model, np.bincount(numbers)
    if model.priors is None:
        model.priors_ = counts.astype(X.dtype) / float(len(X))
    total = _covariance(job, X) if model.solver == "eigen" else None
    means, _ = LabelGroups.upload(job.device, numbers, len(counts)).centre(X)
    model.means_ = means.astype(X.dtype)
    if model.solver != "svd" or model.store_covariance:
        model.covariance_ = _within_classes(job, X, numbers, counts)
    if model.solver == "svd":
        _by_svd(job, X, numbers, means, most_components)
        return
    whitening, flat = _whitening(model.covariance_)
    if total is None:
        slopes = _without(flat, means) @ whitening @ whitening.T
        model.coef_ = _without(flat, slopes)
    elif flat.size:
        raise RefusedInput(_SINGULAR)
    else:
        values, vectors = linalg.eigh(total - model.covariance_, model.covariance_)
        model.explained_variance_ratio_ = np.sort(values / values.sum())[::-1][:most_components]
        model.scalings_ = vectors[:, np.argsort(values)[::-1]]
        model.coef_ = means @ vectors @ vectors.T
    model.intercept_ = np.log(model.priors_) - (means * model.coef_).sum(axis=1) / 2


def _whitening(covariance: HostArray) -> tuple[HostArray, HostArray]:
    """Directions of unit variance; and an orthonormal basis of those of nothing but rounding.

    Columns that add up to a constant, as one-hot ones do, leave such a direction. Only on
    standardised columns can it be told from a column that is small beside another.
    """
    scales = np.sqrt(covariance.diagonal())
    scales[scales == 0] = 1
    values, vectors = linalg.eigh(covariance / np.outer(scales, scales), driver="evd")
    vectors /= scales[:, None]
    is_flat = values <= 10 * len(values) * np.finfo(np.float64).eps * values[-1]
    return vectors[:, ~is_flat] / np.sqrt(values[~is_flat]), np.linalg.qr(vectors[:, is_flat])[0]


def _without(basis: HostArray, rows: HostArray) -> HostArray:
    return rows - rows @ basis @ basis.T


def _within_classes(job: Job, X: DeviceArray, numbers: HostArray, counts: HostArray) -> HostArray:
    """The classes' covariances, weighted by their priors. `X` has lost its class means."""
    model = job.model
    if model.priors_.shape != counts.shape:
        raise RefusedInput
    if model.shrinkage == "auto":
        members = (
            job.put(np.flatnonzero(numbers == each), np.int64) for each in range(len(counts))
        )
        pairs = zip(model.priors_, members, strict=True)
        return np.asarray(sum(prior * _covariance(job, X[own]) for prior, own in pairs))
    for _ in range(np.count_nonzero(counts == 1)):
        empirical_covariance(np.zeros((1, 1)))  # for its warning of a single row
    weights = job.put((model.priors_ / counts)[numbers])
    return _shrunk(
        model,
        job.device.download(CenteredData(job.device, X, None, weights, center=False).gram()[0]),
    )


def _covariance(job: Job, X: DeviceArray) -> HostArray:
    device, data = job.device, CenteredData(job.device, X)
    covariance = device.download(data.gram()[0]) / len(X)
    if job.model.shrinkage != "auto":
        return _shrunk(job.model, covariance)
    if len(X) == 1:
        empirical_covariance(np.zeros((1, 1)))
    # Ledoit and Wolf's amount, on standardised columns.
    scales = sklearn_private.scale_from_variance(covariance.diagonal(), data.means[0], len(X))
    standard, inverses = covariance / np.outer(scales, scales), job.put(scales**-2)
    lengths = ((block * block) @ inverses for _, block in data.blocks(data.features))
    fourth = float(device.download(sum(each @ each for each in lengths))) / len(X)
    noise = (fourth - np.square(standard).sum()) / len(X)
    distance = np.square(standard).sum() - standard.trace() ** 2 / len(standard)
    amount = min(noise, distance) / distance if noise > 0 < distance else 0.0
    return shrunk_covariance(standard, amount) * np.outer(scales, scales)


def _shrunk(model: Any, covariance: HostArray) -> HostArray:
    return covariance if model.shrinkage is None else shrunk_covariance(covariance, model.shrinkage)


def _by_svd(
    job: Job, X: DeviceArray, numbers: HostArray, means: HostArray, most_components: int
) -> None:
    model, rows, classes = job.model, len(X), len(means)
    deviations = np.sqrt(columns.moments(job.device, X).squares / rows)
    constants = means[:, deviations == 0]
    if (constants != constants[0]).any():  # rounding decides whether scikit-learn uses it
        raise RefusedInput(_SEPARATING)
    deviations[deviations == 0] = 1
    X /= job.put(deviations, X.dtype)
    values, directions = _singular_pairs(job, X, numbers)
    values = values / math.sqrt(
        rows if _sklearn.DISCRIMINANT_DIVIDES_BY_ALL_ROWS else rows - classes
    )
    kept = values > model.tol
    whitening = (directions[kept] / deviations).T / values[kept]

    centre = model.priors_.astype(np.float64) @ means
    sizes = np.sqrt(rows * model.priors_.astype(np.float64) / max(classes - 1, 1))
    _, spreads, turn = linalg.svd(
        sizes[:, None] * (means - centre) @ whitening, full_matrices=False
    )
    ratios = spreads[:most_components] ** 2 / np.square(spreads).sum()
    scalings = whitening @ turn[spreads > max(model.tol, 0) * spreads[0]].T
    projected = (means - centre) @ scalings
    slopes = projected @ scalings.T
    intercepts = np.log(model.priors_) - np.square(projected).sum(axis=1) / 2 - slopes @ centre
    found = {
        "xbar_": centre,
        "explained_variance_ratio_": ratios,
        "scalings_": scalings,
        "coef_": slopes,
        "intercept_": intercepts,
    }
    vars(model).update({name: value.astype(X.dtype) for name, value in found.items()})


def _singular_pairs(job: Job, X: DeviceArray, numbers: HostArray) -> tuple[HostArray, HostArray]:
    """The values and the right vectors.

    LAPACK's signs depend on the first rows, in order of class, and on the rest only through their
    Gram matrix. So those rows, on top of a root of that matrix, get the signs of all the rows.
    """
    device, (rows, width) = job.device, X.shape
    # Short data has no smaller stand-in, and would be left whole to the host.
    if width > (HOST_SVD_LIMIT if rows >= 2 * width else HOST_MATRIX_LIMIT):
        values, directions, _ = CenteredData(device, X, center=False).factors()
        return values, directions.first(len(values))
    count = width if rows >= 2 * width else rows
    last_class = np.searchsorted(np.bincount(numbers).cumsum(), count)
    firsts = np.concatenate(
        [np.flatnonzero(numbers == each)[:count] for each in range(last_class + 1)]
    )
    on_device = job.put(firsts[:count], np.int64)
    stand_in = device.download(X[on_device]).astype(np.float64)
    if count < rows:
        X[on_device] = 0
        values, directions, _ = CenteredData(device, X, center=False).factors()
        stand_in = np.vstack([stand_in, values[:, None] * directions.first(width)])
    with one_blas_thread():
        return linalg.svd(stand_in, full_matrices=False)[1:]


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
            judge_fit=discriminant_analysis_verification.judge_fit,
            judge_output=outputs.linear_classifier,
        ),
        parameters=_PARAMETERS,
    ),
)
