"""MultinomialNB."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.naive_bayes import _sklearn
from pytest_gpuaccel.engine.naive_bayes.base import Posterior, read_batch
from pytest_gpuaccel.engine.parameters import ARRAY, ARRAY_OR_NONE, NUMBER, Parameters
from pytest_gpuaccel.engine.primitives.sparse import Matrix, csr_arrays, scores_by_sample
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.naive_bayes import MultinomialNB


def fit(
    job: Job[MultinomialNB], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> None:
    _learn(job, X, y, sample_weight, "fit")


def partial_fit(
    job: Job[MultinomialNB],
    X: UserInput,
    y: UserInput,
    classes: UserInput = None,
    sample_weight: UserInput = None,
) -> None:
    _learn(job, X, y, sample_weight, "partial_fit", classes)


def _learn(
    job: Job[MultinomialNB],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput,
    method: str,
    *classes: UserInput,
) -> None:
    is_first = method == "fit" or not hasattr(job.model, "classes_")
    batch = read_batch(job, X, y, sample_weight, reset=is_first, accept_sparse="csr")
    rows = job.load_or_stream(batch.features, streams_sparse=True)
    sums, weights = np.zeros((len(batch.classes), rows.shape[1])), np.zeros(len(batch.classes))
    for block, groups in batch.blocks(job, rows):
        values = csr_arrays(block)[0]
        if values.size and job.device.download(values.min()) < 0:
            raise RefusedInput
        block_sums, block_weights = groups.sums(block)
        sums += block_sums
        weights += block_weights
    labels = batch.sample_labels
    firsts = np.unique(labels, return_index=True)[1]
    arguments = sparse.csr_matrix((len(labels), rows.shape[1])), labels, *classes
    with job.features_kept():
        _sklearn.fit_counts(
            job.model, method, arguments, lambda Y: (Y[firsts].T @ sums, weights @ Y[firsts])
        )


def _joint_log_likelihood(job: Job[MultinomialNB], X: Matrix, log_priors: HostArray) -> DeviceArray:
    log_probabilities = job.resident(
        "weights", lambda: job.put(job.model.feature_log_prob_), ("feature_log_prob_",)
    )
    scores = scores_by_sample(job.device, X.astype(np.float64, copy=False), log_probabilities)
    return scores + job.put_fitted("priors", log_priors[:, None])


_POSTERIOR = Posterior(
    _joint_log_likelihood, lambda model: model.class_log_prior_, accept_sparse="csr"
)
_PARAMETERS = Parameters(
    "fit_prior", "force_alpha", alpha=(NUMBER, ARRAY), class_prior=ARRAY_OR_NONE
)
SPECS = (_POSTERIOR.spec("MultinomialNB", fit, partial_fit, _PARAMETERS),)
