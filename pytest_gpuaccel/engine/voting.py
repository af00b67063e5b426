"""The methods of models that predict by a vote: of trees, or of neighbours."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.metrics import accuracy, r2
from pytest_gpuaccel.engine.primitives.argmax import argmax_votes, normalize_votes
from pytest_gpuaccel.engine.primitives.probabilities import log, warn_of_zeros

# Makes a result of votes[row][output][class], given the number of voters.
VoteReduction: TypeAlias = Callable[[Device, DeviceArray, int], DeviceArray]
# Takes a job, a reduction, `X` and a tree's `check_input`. Gives the job's output of the reduction.
CollectVotes: TypeAlias = Callable[[Job[Any], VoteReduction, UserInput, bool], Output]


@dataclass(frozen=True)
class Classification:
    """A classifier's methods, given a function that adds up the votes for each row."""

    collect_votes: CollectVotes

    def predict(self, job: Job[Any], X: UserInput, check_input: bool = True) -> Output:
        return output_labels(job, self._labels(job, X, check_input))

    def predict_proba(
        self, job: Job[Any], X: UserInput, check_input: bool = True
    ) -> Output | list[Output]:
        shares = self.collect_votes(job, normalize_votes, X, check_input)
        if shares.shape[1] == 1:
            return shares[:, 0]
        classes = job.model.classes_
        return [shares[:, output, : len(own)].copy() for output, own in enumerate(classes)]

    def predict_log_proba(self, job: Job[Any], X: UserInput) -> Output | list[Output]:
        shares = self.predict_proba(job, X)

        def logs(each: Any) -> Output:
            return warn_of_zeros(log(job.device, each)) if is_cupy_array(each) else np.log(each)

        return [logs(each) for each in shares] if isinstance(shares, list) else logs(shares)

    def score(
        self, job: Job[Any], X: UserInput, y: UserInput, sample_weight: UserInput = None
    ) -> float:
        return accuracy(y, self._labels(job, X), sample_weight)

    def _labels(self, job: Job[Any], X: UserInput, check_input: bool = True) -> HostArray:
        winners = self.collect_votes(job.to_host, argmax_votes, X, check_input)
        classes = job.model.classes_
        if winners.shape[1] == 1:
            return classes.take(winners[:, 0], axis=0)
        return np.column_stack([own[winners[:, output]] for output, own in enumerate(classes)])


@dataclass(frozen=True)
class Regression:
    """A regressor's methods, given a function that adds up the voters' values for each row."""

    collect_votes: CollectVotes
    # Takes the model, and the means with a column for each output. Gives them its shape and dtype.
    as_prediction: Callable[[Any, Any], Output]

    def predict(self, job: Job[Any], X: UserInput, check_input: bool = True) -> Output:
        means = self.collect_votes(job, normalize_votes, X, check_input)[:, :, 0]
        return self.as_prediction(job.model, means)

    def score(
        self, job: Job[Any], X: UserInput, y: UserInput, sample_weight: UserInput = None
    ) -> float:
        return r2(job, self.predict(job.on_device, X), y, sample_weight)
