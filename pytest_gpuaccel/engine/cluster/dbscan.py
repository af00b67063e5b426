"""DBSCAN, with scikit-learn's very labels, and none of its lists of neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray, is_cupy_array
from pytest_gpuaccel.engine.cluster import _sklearn, cores, density_verification
from pytest_gpuaccel.engine.job import Features, Job
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.neighbors import (
    ALGORITHMS,
    PARAMETERS_WITH_PRECOMPUTED,
    PRECOMPUTED,
    RULES_WITH_PRECOMPUTED,
    inputs,
)
from pytest_gpuaccel.engine.parameters import NUMBER_OR_NONE
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier

_SEARCH_PARAMETERS = ("algorithm", "leaf_size", "metric", "metric_params", "p")


def fit(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> None:
    model = job.model
    job.check_n_jobs()
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse="csr")
    X = job.load(features)
    inputs.check_size(X)
    if model.metric == PRECOMPUTED.name:
        inputs.check_distances(X)
    if sample_weight is not None:
        sample_weight = sklearn_private.check_sample_weight(sample_weight, len(X), np.float64)
    metric = inputs.metric_of_neighbors(
        features, **{name: getattr(model, name) for name in _SEARCH_PARAMETERS}
    )
    wanted = cores.Density(float(model.eps), job.put(sample_weight), float(model.min_samples))
    if metric == PRECOMPUTED:
        found = cores.in_graph(job.device, X, wanted._replace(radius=_as_compared(model.eps, X)))
    else:
        diagonal = inputs.diagonal_among_own_points(metric, features.array, model.n_jobs)
        found = cores.among_points(job.device, metric, X, wanted, diagonal)
    model.core_sample_indices_, model.labels_ = found
    model.components_ = _components(job, features, found.cores)


def fit_predict(job: Job, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    fit(job, X, y, sample_weight)
    return output_labels(job, job.model.labels_)


def _as_compared(eps: Any, distances: Any) -> float:
    """NumPy rounds a Python number to the precision of the array that it is compared with."""
    with np.errstate(over="ignore"):
        return float((np.zeros(1, distances.dtype) + eps)[0])


def _components(job: Job, features: Features, chosen: HostArray) -> Any:
    X = features.array
    if features.is_sparse and job.model.metric == PRECOMPUTED.name:
        X = _sklearn.dbscan_graph(X)
    if not len(chosen):
        return np.empty((0, X.shape[1]))
    if is_cupy_array(X):
        return job.device.download(X[job.device.upload(chosen)])
    return X[chosen] if features.is_sparse else np.ascontiguousarray(X[chosen])


_PARAMETERS = PARAMETERS_WITH_PRECOMPUTED.plus(
    *("eps", "leaf_size", "min_samples"), algorithm=ALGORITHMS, p=NUMBER_OR_NONE
)
SPECS = (
    EstimatorSpec(
        "DBSCAN",
        {"fit": fit, "fit_predict": fit_predict},
        RULES_WITH_PRECOMPUTED,
        verifier=Verifier(
            judged=("core_sample_indices_", "labels_", "components_"),
            resized=("core_sample_indices_", "components_"),
            judge_fit=density_verification.dbscan,
            judge_output=density_verification.own_labels,
        ),
        parameters=_PARAMETERS,
    ),
)
