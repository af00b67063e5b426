"""The methods of DBSCAN, which give scikit-learn's labels. dbscan_labels.py has the algorithm."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray, is_cupy_array
from pytest_gpuaccel.engine.cluster import _sklearn, dbscan_labels, density_verification
from pytest_gpuaccel.engine.cluster.label_verification import judge_labels
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.neighbors import (
    ALGORITHMS,
    PARAMETERS_WITH_PRECOMPUTED,
    PRECOMPUTED,
    RULES_WITH_PRECOMPUTED,
    inputs,
)
from pytest_gpuaccel.engine.parameters import NUMBER_OR_NONE
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier

if TYPE_CHECKING:
    from sklearn.cluster import DBSCAN

_SEARCH_PARAMETERS = ("algorithm", "leaf_size", "metric", "metric_params", "p")


def fit(
    job: Job[DBSCAN], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> None:
    """Find the core samples and the clusters."""
    model = job.model
    job.check_n_jobs()
    features = job.validate(X, reset=True, dtype="numeric", accept_sparse="csr")
    loaded = job.load(features)
    inputs.check_size(loaded)
    if model.metric == PRECOMPUTED.name:
        inputs.check_distances(loaded)
    weights = None
    if sample_weight is not None:
        weights = sklearn_private.check_sample_weight(sample_weight, len(loaded), np.float64)
    metric = inputs.effective_metric(
        features, **{name: getattr(model, name) for name in _SEARCH_PARAMETERS}
    )
    eps = _round_to(model.eps, loaded) if metric == PRECOMPUTED else float(model.eps)
    condition = dbscan_labels.CoreCondition(eps, job.put(weights), float(model.min_samples))
    if metric == PRECOMPUTED:
        clusters = dbscan_labels.from_distances(job.device, loaded, condition)
    else:
        diagonal = inputs.self_query_diagonal(metric, features.array, model.n_jobs)
        clusters = dbscan_labels.from_points(job.device, metric, loaded, condition, diagonal)
    model.core_sample_indices_, model.labels_ = clusters
    model.components_ = _components(job, features, clusters.core_sample_indices)


def fit_predict(
    job: Job[DBSCAN], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> Output:
    """Find the clusters, and return their labels."""
    fit(job, X, y, sample_weight)
    return output_labels(job, job.model.labels_)


def _round_to(eps: float, distances: Matrix) -> float:
    """Round `eps` as NumPy does when it compares a number with an array of that precision."""
    with np.errstate(over="ignore"):
        return float((np.zeros(1, distances.dtype) + eps)[0])


def _components(job: Job[DBSCAN], features: Features, indices: HostArray) -> Any:
    """Return the core samples' rows on the host, as an array or a sparse matrix."""
    X = features.array
    if features.is_sparse and job.model.metric == PRECOMPUTED.name:
        X = _sklearn.dbscan_graph(X)
    if not len(indices):
        return np.empty((0, X.shape[1]))
    if is_cupy_array(X):
        return job.device.download(X[job.device.upload(indices)])
    return X[indices] if features.is_sparse else np.ascontiguousarray(X.take(indices, axis=0))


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
            judge_fit=density_verification.judge_dbscan,
            judge_output=judge_labels,
        ),
        parameters=_PARAMETERS,
    ),
)
