"""The fit of the classifiers that count each feature in each class."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from scipy import sparse

from pytest_gpuaccel.engine.job import Features, Job, UserInput
from pytest_gpuaccel.engine.naive_bayes import _sklearn
from pytest_gpuaccel.engine.naive_bayes.base import Reader, read_batch
from pytest_gpuaccel.engine.parameters import ARRAY, ARRAY_OR_NONE, NUMBER, Parameters

if TYPE_CHECKING:
    from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB

_Discrete = TypeVar("_Discrete", bound="BernoulliNB | ComplementNB | MultinomialNB")

PARAMETERS = Parameters(
    "fit_prior", "force_alpha", alpha=(NUMBER, ARRAY), class_prior=ARRAY_OR_NONE
)


@dataclass(frozen=True)
class Counting(Generic[_Discrete]):
    """A classifier's two fits, given what checks its rows or turns them into counts."""

    reader: Callable[[Job[_Discrete], Features], Reader]

    def fit(
        self, job: Job[_Discrete], X: UserInput, y: UserInput, sample_weight: UserInput = None
    ) -> None:
        self._learn(job, X, y, sample_weight, "fit")

    def partial_fit(
        self,
        job: Job[_Discrete],
        X: UserInput,
        y: UserInput,
        classes: UserInput = None,
        sample_weight: UserInput = None,
    ) -> None:
        self._learn(job, X, y, sample_weight, "partial_fit", classes)

    def _learn(
        self,
        job: Job[_Discrete],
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
        with self.reader(job, batch.features) as read:
            for block, groups in batch.blocks(job, rows):
                block_sums, block_weights = groups.sums(read(block))
                sums += block_sums
                weights += block_weights
        labels = batch.sample_labels
        firsts = np.unique(labels, return_index=True)[1]
        arguments = sparse.csr_matrix((len(labels), rows.shape[1])), labels, *classes
        with job.features_kept():
            _sklearn.fit_counts(
                job.model, method, arguments, lambda Y: (Y[firsts].T @ sums, weights @ Y[firsts])
            )
