"""The solvers of LinearDiscriminantAnalysis. The GPU reduces the rows to square matrices.

With the class means M, their priors p and the covariance S within the classes, each solver finds
coef = M inv(S) and intercept = log(p) - diag(M coef.T) / 2. `svd` and `eigen` also find the
directions along which the means are farthest apart, relative to S.
"""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg
from sklearn.covariance import empirical_covariance, shrunk_covariance

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.discriminant_analysis import _sklearn
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import HOST_MATRIX_LIMIT, CenteredData
from pytest_gpuaccel.engine.primitives.groups import LabelGroups
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

# The most columns for which LAPACK finishes the SVD, and so chooses scikit-learn's signs.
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


def solve(
    job: Job[LinearDiscriminantAnalysis], X: DeviceArray, codes: HostArray, max_components: int
) -> None:
    """Set the fitted attributes with the model's solver. It overwrites `X`."""
    model, counts = job.model, np.bincount(codes)
    if model.priors is None:
        model.priors_ = counts.astype(X.dtype) / float(len(X))
    total = _covariance(job, X) if model.solver == "eigen" else None
    means, _ = LabelGroups.upload(job.device, codes, len(counts)).center(X)
    model.means_ = means.astype(X.dtype)
    if model.solver != "svd" or model.store_covariance:
        model.covariance_ = _within_class_covariance(job, X, codes, counts)
    if model.solver == "svd":
        _solve_svd(job, X, codes, means, max_components)
        return
    whitening, null_space = _whitening(model.covariance_)
    if total is None:
        coef = _project_out(null_space, means) @ whitening @ whitening.T
        model.coef_ = _project_out(null_space, coef)
    elif null_space.size:
        raise RefusedInput(_SINGULAR)
    else:
        values, vectors = linalg.eigh(total - model.covariance_, model.covariance_)
        model.explained_variance_ratio_ = np.sort(values / values.sum())[::-1][:max_components]
        model.scalings_ = vectors[:, np.argsort(values)[::-1]]
        model.coef_ = means @ vectors @ vectors.T
    model.intercept_ = np.log(model.priors_) - (means * model.coef_).sum(axis=1) / 2


def _whitening(covariance: HostArray) -> tuple[HostArray, HostArray]:
    """Return directions of unit variance, and an orthonormal basis of the null space.

    Columns that add up to a constant, as one-hot ones do, leave a null direction. Only on
    standardised columns can it be told from a column that is small beside another.
    """
    scales = np.sqrt(covariance.diagonal())
    scales[scales == 0] = 1
    values, vectors = linalg.eigh(covariance / np.outer(scales, scales), driver="evd")
    vectors /= scales[:, None]
    is_null = values <= 10 * len(values) * np.finfo(np.float64).eps * values[-1]
    return vectors[:, ~is_null] / np.sqrt(values[~is_null]), np.linalg.qr(vectors[:, is_null])[0]


def _project_out(basis: HostArray, rows: HostArray) -> HostArray:
    return rows - rows @ basis @ basis.T


def _within_class_covariance(
    job: Job[LinearDiscriminantAnalysis], X: DeviceArray, codes: HostArray, counts: HostArray
) -> HostArray:
    """Return the classes' covariances, weighted by their priors. `X` is centred by class."""
    model = job.model
    if model.priors_.shape != counts.shape:
        raise RefusedInput
    if model.shrinkage == "auto":
        members = (job.put(np.flatnonzero(codes == each), np.int64) for each in range(len(counts)))
        pairs = zip(model.priors_, members, strict=True)
        return np.asarray(sum(prior * _covariance(job, X[own]) for prior, own in pairs))
    for _ in range(np.count_nonzero(counts == 1)):
        empirical_covariance(np.zeros((1, 1)))  # for its warning of a single row
    weights = job.put((model.priors_ / counts)[codes])
    return _shrunk(
        model,
        job.device.download(CenteredData(job.device, X, None, weights, center=False).gram()[0]),
    )


def _covariance(job: Job[LinearDiscriminantAnalysis], X: DeviceArray) -> HostArray:
    device, data = job.device, CenteredData(job.device, X)
    covariance = device.download(data.gram()[0]) / len(X)
    if job.model.shrinkage != "auto":
        return _shrunk(job.model, covariance)
    if len(X) == 1:
        empirical_covariance(np.zeros((1, 1)))
    # Ledoit and Wolf's shrinkage, on standardised columns.
    scales = sklearn_private.scale_from_variance(covariance.diagonal(), data.means[0], len(X))
    standard, inverses = covariance / np.outer(scales, scales), job.put(scales**-2)
    lengths = ((block * block) @ inverses for _, block in data.blocks(data.features))
    fourth = float(device.download(reduce(operator.add, (each @ each for each in lengths)))) / len(
        X
    )
    noise = (fourth - np.square(standard).sum()) / len(X)
    distance = np.square(standard).sum() - standard.trace() ** 2 / len(standard)
    shrinkage = min(noise, distance) / distance if noise > 0 < distance else 0.0
    return shrunk_covariance(standard, shrinkage) * np.outer(scales, scales)


def _shrunk(model: LinearDiscriminantAnalysis, covariance: HostArray) -> HostArray:
    return covariance if model.shrinkage is None else shrunk_covariance(covariance, model.shrinkage)


def _solve_svd(
    job: Job[LinearDiscriminantAnalysis],
    X: DeviceArray,
    codes: HostArray,
    means: HostArray,
    max_components: int,
) -> None:
    model, rows, classes = job.model, len(X), len(means)
    deviations = np.sqrt(columns.moments(job.device, X).squares / rows)
    constants = means[:, deviations == 0]
    if (constants != constants[0]).any():  # rounding decides whether scikit-learn uses it
        raise RefusedInput(_SEPARATING)
    deviations[deviations == 0] = 1
    X /= job.put(deviations, X.dtype)
    values, directions = _svd(job, X, codes)
    values = values / math.sqrt(
        rows if _sklearn.DISCRIMINANT_DIVIDES_BY_ALL_ROWS else rows - classes
    )
    kept = values > model.tol
    whitening = (directions[kept] / deviations).T / values[kept]

    xbar = model.priors_.astype(np.float64) @ means
    sizes = np.sqrt(rows * model.priors_.astype(np.float64) / max(classes - 1, 1))
    _, between_values, between_vectors = linalg.svd(
        sizes[:, None] * (means - xbar) @ whitening, full_matrices=False
    )
    ratios = between_values[:max_components] ** 2 / np.square(between_values).sum()
    scalings = whitening @ between_vectors[between_values > max(model.tol, 0) * between_values[0]].T
    projected = (means - xbar) @ scalings
    coef = projected @ scalings.T
    intercepts = np.log(model.priors_) - np.square(projected).sum(axis=1) / 2 - coef @ xbar
    found = {
        "xbar_": xbar,
        "explained_variance_ratio_": ratios,
        "scalings_": scalings,
        "coef_": coef,
        "intercept_": intercepts,
    }
    vars(model).update({name: value.astype(X.dtype) for name, value in found.items()})


def _svd(
    job: Job[LinearDiscriminantAnalysis], X: DeviceArray, codes: HostArray
) -> tuple[HostArray, HostArray]:
    """Return the singular values and the right vectors.

    LAPACK's signs depend on the first rows, in order of class, and on the rest only through their
    Gram matrix. So those rows, on top of a root of that matrix, get the signs of all the rows.
    """
    device, (rows, n_features) = job.device, X.shape
    # Short data has no smaller substitute, and would be left whole to the host.
    if n_features > (HOST_SVD_LIMIT if rows >= 2 * n_features else HOST_MATRIX_LIMIT):
        values, directions, _ = CenteredData(device, X, center=False, allows_float32=True).factors()
        return values, directions.first(len(values))
    count = n_features if rows >= 2 * n_features else rows
    last_class = np.searchsorted(np.bincount(codes).cumsum(), count)
    firsts = np.concatenate(
        [np.flatnonzero(codes == each)[:count] for each in range(last_class + 1)]
    )
    on_device = job.put(firsts[:count], np.int64)
    reduced = device.download(X[on_device]).astype(np.float64)
    if count < rows:
        X[on_device] = 0
        values, directions, _ = CenteredData(device, X, center=False, allows_float32=True).factors()
        reduced = np.vstack([reduced, values[:, None] * directions.first(n_features)])
    with one_blas_thread():
        return linalg.svd(reduced, full_matrices=False)[1:]
