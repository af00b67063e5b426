"""BernoulliNB, for which the absence of a feature is evidence too.

With p a feature's probability in a class, a row's log likelihood is

    sum(x * (log(p) - log(1 - p))) + sum(log(1 - p))
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Features, Job
from pytest_gpuaccel.engine.naive_bayes.base import Posterior
from pytest_gpuaccel.engine.naive_bayes.discrete import PARAMETERS, Counting
from pytest_gpuaccel.engine.parameters import NUMBER_OR_NONE
from pytest_gpuaccel.engine.primitives.binarize import is_above
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays, scores_by_sample
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.naive_bayes import BernoulliNB

_REPEATED_ENTRIES = Reason(
    "unsupported-input",
    "scikit-learn binarises each of a sparse matrix's repeated entries by itself",
    "call sum_duplicates() on the matrix",
    "repeated-entries",
)
_INFINITE_ODDS = Reason(
    "unsupported-input",
    "a feature's probability is 0 or 1, and the sparse input stores values that count as absent",
    "use an alpha above 0",
    "infinite-odds",
)


@contextmanager
def _binarizing(job: Job[BernoulliNB], features: Features) -> Iterator[Callable[[Matrix], Matrix]]:
    """Sparse rows keep their structure, with stored zeros."""
    threshold, n_entries = job.model.binarize, 0
    if threshold is None:
        yield lambda X: X
        return

    def binarize(X: Matrix) -> Matrix:
        nonlocal n_entries
        if not isinstance(X, CsrMatrix):
            return is_above(X, threshold).astype(X.dtype)
        n_entries += len(X.values)
        return replace(X, values=is_above(X.values, threshold).astype(X.dtype))

    if features.is_sparse and threshold < 0:
        raise RefusedInput
    yield binarize
    if features.is_sparse and n_entries < features.array.nnz:  # the upload has added some up
        raise RefusedInput(_REPEATED_ENTRIES)


def _joint_log_likelihood(job: Job[BernoulliNB], X: Matrix, log_priors: HostArray) -> DeviceArray:
    device, model = job.device, job.model

    def upload() -> tuple[DeviceArray, DeviceArray, HostArray]:
        log_absence = np.log(1 - np.exp(model.feature_log_prob_))
        log_odds = model.feature_log_prob_ - log_absence
        sums = log_absence.sum(axis=1, keepdims=True)
        return job.put(log_odds), job.put(sums), np.array(np.isinf(log_odds).any())

    log_odds, all_absent, has_infinity = job.resident("odds", upload, ("feature_log_prob_",))
    if log_odds.shape[1] != X.shape[1]:
        raise RefusedInput(EDITED_MODEL)
    # scikit-learn drops the zeros that binarising leaves, whose products would be NaN.
    is_binarized_sparse = isinstance(X, CsrMatrix) and model.binarize is not None
    if has_infinity and is_binarized_sparse and device.download((csr_arrays(X)[0] == 0).any()):
        raise RefusedInput(_INFINITE_ODDS)
    scores = scores_by_sample(device, X.astype(np.float64, copy=False), log_odds)
    return scores + (job.put_fitted("priors", log_priors[:, None]) + all_absent)


_COUNTING = Counting(_binarizing)
_POSTERIOR = Posterior(
    _joint_log_likelihood,
    lambda model: model.class_log_prior_,
    accept_sparse="csr",
    reader=_binarizing,
)
_PARAMETERS = PARAMETERS.plus(binarize=NUMBER_OR_NONE)
SPECS = (_POSTERIOR.spec("BernoulliNB", _COUNTING.fit, _COUNTING.partial_fit, _PARAMETERS),)
