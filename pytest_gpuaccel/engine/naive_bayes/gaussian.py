"""GaussianNB."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.naive_bayes.base import Posterior, read_batch
from pytest_gpuaccel.engine.parameters import ARRAY_OR_NONE, Parameters
from pytest_gpuaccel.engine.primitives import columns, gaussians
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix

if TYPE_CHECKING:
    from sklearn.naive_bayes import GaussianNB

_STATISTICS = ("class_count_", "theta_", "var_")


def fit(job: Job[GaussianNB], X: UserInput, y: UserInput, sample_weight: UserInput = None) -> None:
    _learn(job, X, y, sample_weight, "fit")


def partial_fit(
    job: Job[GaussianNB],
    X: UserInput,
    y: UserInput,
    classes: UserInput = None,
    sample_weight: UserInput = None,
) -> None:
    _learn(job, X, y, sample_weight, "partial_fit", classes)


def _learn(
    job: Job[GaussianNB],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput,
    method: str,
    *classes: UserInput,
) -> None:
    model = job.model
    is_first = method == "fit" or getattr(model, "classes_", None) is None
    batch = read_batch(job, X, y, sample_weight, reset=is_first)
    rows = job.load_dense(batch.features)
    earlier = None
    if not is_first:
        earlier = [getattr(model, name).astype(np.float64) for name in _STATISTICS]
        # scikit-learn writes into these, which are still the user's.
        vars(model).update(copy.deepcopy({name: vars(model)[name] for name in _STATISTICS}))
    placeholder = np.zeros((len(batch.sample_labels), rows.shape[1]), rows.dtype)
    with job.features_kept(), np.errstate(all="ignore"):
        getattr(model, method)(placeholder, batch.sample_labels, *classes)

    max_variance = columns.mean_and_squares(job.device, rows).squares.max() / len(rows)
    model.epsilon_ = model.var_smoothing * rows.dtype.type(max_variance)
    batch_means, batch_counts = batch.groups.center(rows)
    rows *= rows
    batch_variances, _ = batch.groups.means(rows)

    zeros = (np.zeros(getattr(model, name).shape) for name in _STATISTICS)
    counts, means, variances = earlier or zeros
    variances -= 0 if is_first else model.epsilon_
    # Chan's update, for the classes that have any weight in this batch.
    own, has_weight = np.searchsorted(model.classes_, batch.classes), ~np.isclose(batch_counts, 0)
    counts[own] += batch_counts
    share = np.where(has_weight, batch_counts / np.where(has_weight, counts[own], 1), 0)[:, None]
    delta = batch_means - means[own]
    means[own] += share * delta
    variances[own] = (1 - share) * (variances[own] + share * delta**2) + share * batch_variances
    for name, value in zip(_STATISTICS, (counts, means, variances + model.epsilon_), strict=True):
        setattr(model, name, value.astype(getattr(model, name).dtype))
    if model.priors is None:
        model.class_prior_ = model.class_count_ / model.class_count_.sum()


def _joint_log_likelihood(job: Job[GaussianNB], X: Matrix, log_priors: HostArray) -> DeviceArray:
    assert not isinstance(X, CsrMatrix)
    model = job.model

    def upload() -> gaussians.Gaussians:
        precision_roots = model.var_.astype(np.float64) ** -0.5
        return gaussians.Gaussians.upload(job.device, model.theta_, precision_roots, log_priors)

    given = (log_priors.astype(np.float64).tobytes(),)
    resident = job.resident("gaussians", upload, ("theta_", "var_"), given=given)
    return resident.log_densities(job.device, X)


_POSTERIOR = Posterior(
    _joint_log_likelihood, lambda model: np.log(model.class_prior_), accept_sparse=False
)
_PARAMETERS = Parameters("var_smoothing", priors=ARRAY_OR_NONE)
SPECS = (_POSTERIOR.spec("GaussianNB", fit, partial_fit, _PARAMETERS),)
