"""MultinomialNB and ComplementNB, whose scores are linear in the counts."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Features, Job
from pytest_gpuaccel.engine.naive_bayes.base import Posterior, Reader
from pytest_gpuaccel.engine.naive_bayes.discrete import PARAMETERS, Counting
from pytest_gpuaccel.engine.primitives.sparse import Matrix, csr_arrays, scores_by_sample
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.naive_bayes import ComplementNB, MultinomialNB

_Model: TypeAlias = "ComplementNB | MultinomialNB"


def _non_negative(job: Job[_Model], _: Features) -> Reader:
    def check(X: Matrix) -> Matrix:
        values = csr_arrays(X)[0]
        if values.size and job.device.download(values.min()) < 0:
            raise RefusedInput
        return X

    return nullcontext(check)


def _joint_log_likelihood(job: Job[_Model], X: Matrix, log_priors: HostArray) -> DeviceArray:
    log_probabilities = job.resident(
        "weights", lambda: job.put(job.model.feature_log_prob_), ("feature_log_prob_",)
    )
    scores = scores_by_sample(job.device, X.astype(np.float64, copy=False), log_probabilities)
    return scores + job.put_fitted("priors", log_priors[:, None])


def _complement_log_priors(model: ComplementNB) -> HostArray:
    """The prior counts only where there is one class."""
    n_classes = len(model.classes_)
    return model.class_log_prior_ if n_classes == 1 else np.zeros(n_classes)


_COUNTING = Counting(_non_negative)
_FITS = _COUNTING.fit, _COUNTING.partial_fit
_MULTINOMIAL = Posterior(
    _joint_log_likelihood, lambda model: model.class_log_prior_, accept_sparse="csr"
)
_COMPLEMENT = Posterior(_joint_log_likelihood, _complement_log_priors, accept_sparse="csr")
SPECS = (
    _MULTINOMIAL.spec("MultinomialNB", *_FITS, PARAMETERS),
    _COMPLEMENT.spec("ComplementNB", *_FITS, PARAMETERS.plus("norm")),
)
