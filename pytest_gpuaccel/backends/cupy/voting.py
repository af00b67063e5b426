"""The methods of models that predict by a vote: of trees, or of neighbours."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from pytest_gpuaccel.backends.cupy.job import Job
from pytest_gpuaccel.backends.cupy.labels import labels_out
from pytest_gpuaccel.backends.cupy.numerics.scores import share_votes, winning_options
from pytest_gpuaccel.backends.cupy.scoring import r2
from pytest_gpuaccel.device.interface import Device, DeviceArray, HostArray

# Makes a result of votes[row][output][class], given the number of voters.
Tally = Callable[[Device, DeviceArray, int], DeviceArray]
# Takes a job, a tally, `X` and a tree's `check_input`. Gives the job's output of the tally.
Ballot = Callable[[Job, Tally, Any, bool], Any]


@dataclass(frozen=True)
class Classification:
    ballot: Ballot

    def predict(self, job: Job, X: Any, check_input: bool = True) -> Any:
        return labels_out(job, self._labels(job, X, check_input))

    def predict_proba(self, job: Job, X: Any, check_input: bool = True) -> Any:
        shares, classes = self.ballot(job, share_votes, X, check_input), job.model.classes_
        if shares.shape[1] == 1:
            return shares[:, 0]
        return [shares[:, output, : len(own)].copy() for output, own in enumerate(classes)]

    def predict_log_proba(self, job: Job, X: Any) -> Any:
        shares = self.predict_proba(job, X)
        return [np.log(each) for each in shares] if isinstance(shares, list) else np.log(shares)

    def score(self, job: Job, X: Any, y: Any, sample_weight: Any = None) -> float:
        return accuracy_score(y, self._labels(job, X), sample_weight=sample_weight)

    def _labels(self, job: Job, X: Any, check_input: bool = True) -> HostArray:
        winners = self.ballot(job.to_host, winning_options, X, check_input)
        classes = job.model.classes_
        if winners.shape[1] == 1:
            return classes.take(winners[:, 0], axis=0)
        return np.column_stack([own[winners[:, output]] for output, own in enumerate(classes)])


@dataclass(frozen=True)
class Regression:
    ballot: Ballot
    # Gives the means, a column for each output, the shape and dtype that the model returns.
    shaped: Callable[[Any, Any], Any]

    def predict(self, job: Job, X: Any, check_input: bool = True) -> Any:
        return self.shaped(job.model, self.ballot(job, share_votes, X, check_input)[:, :, 0])

    def score(self, job: Job, X: Any, y: Any, sample_weight: Any = None) -> float:
        return r2(job, self.predict(job.on_device, X), y, sample_weight)
