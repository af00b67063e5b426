"""The loop over the stages of gradient boosting, with its subsamples, scores and early stopping.

The features, the raw predictions and the gradients stay on the device from first stage to last.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.ensemble.gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.gradient_boosting._sklearn import Booster, FitSetup
from pytest_gpuaccel.engine.ensemble.gradient_boosting.objective import Loss, Objective, Part
from pytest_gpuaccel.engine.ensemble.gradient_boosting.prediction import DeviceStages, repeated
from pytest_gpuaccel.engine.ensemble.gradient_boosting.stages import StageGrower
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.results.records import Reason

_NOT_FINITE = Reason(
    "unsupported-input",
    "the loss is not finite",
    "lower learning_rate, or scale the targets",
    "non-finite-loss",
)


def fit(
    job: Job[Booster],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput = None,
    monitor: None = None,
) -> None:
    """Grow the stages that the model lacks, inside scikit-learn's own checks and set-up."""
    model, features = job.model, tree.validate(job, X, reset=True)
    rows, has_missing = tree.load_training_rows(job, features, DecisionTreeRegressor())
    if has_missing:
        raise RefusedInput
    job.guard_draws()
    if model.warm_start and (earlier := _sklearn.earlier_generator(model)):
        job.generator_from(earlier)  # and those of a warm start
    with job.features_kept():
        fit_stages = partial(_fit_stages, job.device, model, rows)
        _sklearn.fit_around(model, rows.shape, y, sample_weight, fit_stages)


def _fit_stages(device: Device, model: Booster, X: Matrix, setup: FitSetup) -> int:
    """Fill in the model's arrays, which this fit has made. Return the number of stages."""
    tree.checked_weights(setup.weights)
    first, baseline = setup.first_stage, device.upload(_sklearn.baseline(model))
    raw = repeated(device, baseline, len(X))
    if first:
        DeviceStages.of(device, model, slice(first)).add(X, raw)
    objective, bags = Objective(device, model, setup), _Bags(device, model, setup)
    grower = StageGrower(device, model, X, setup, objective)
    reporter = _sklearn.start_reporting(model, first) if model.verbose else None
    history = np.full(model.n_iter_no_change or 0, np.inf)
    # In a warm start, scikit-learn scores the held-out rows from the first stage on again.
    replayed = repeated(device, baseline, len(X)) if first and len(history) else None

    stage = first
    for stage in range(first, model.n_estimators):
        parts = bags.draw()
        if bags.are_subsamples and stage:
            previous = model.oob_scores_[stage - 1]
        elif bags.are_subsamples:
            previous = _finite(objective.scores(raw, parts), Part.OUT_OF_BAG)
        model.estimators_[stage] = grower.add_stage(raw, parts)
        scores = objective.scores(raw, parts)
        model.train_score_[stage] = _finite(scores, Part.IN_BAG)
        if bags.are_subsamples:
            model.oob_scores_[stage] = _finite(scores, Part.OUT_OF_BAG)
            model.oob_improvement_[stage] = previous - model.oob_scores_[stage]
            model.oob_score_ = model.oob_scores_[-1]
        if reporter:
            reporter.update(stage, model)
        if replayed is not None:
            DeviceStages.of(device, model, slice(stage - first, stage - first + 1)).add(X, replayed)
            scores = objective.scores(replayed, parts)
        if len(history):
            if not _finite(scores, Part.VALIDATION) + model.tol < history.max():
                break
            history[stage % len(history)] = scores[Part.VALIDATION]
    if objective.loss is Loss.HuberLoss:
        _sklearn.set_huber_delta(model, float(device.download(objective.delta)[0]))
    return stage + 1


def _finite(scores: HostArray, part: Part) -> float:
    """Leave it to scikit-learn to raise or to warn, before a tree gets such gradients."""
    if not np.isfinite(scores[part]):
        raise RefusedInput(_NOT_FINITE)
    return float(scores[part])


class _Bags:
    """Chooses the rows that each stage's trees are grown on."""

    def __init__(self, device: Device, model: Booster, setup: FitSetup) -> None:
        self._device, self._setup = device, setup
        self.are_subsamples = model.subsample < 1
        self._n_in_bag = max(int(model.subsample * len(setup.training_rows)), 1)
        self._has_weight = setup.weights[setup.training_rows] > 0
        if not self._has_weight.any():
            raise RefusedInput
        self._parts = np.full(len(setup.targets), Part.VALIDATION, np.uint8)
        self._parts[setup.training_rows] = Part.IN_BAG
        self._whole = None if self.are_subsamples else device.upload(self._parts)

    def draw(self) -> DeviceArray:
        """Return the `Part` of each row in the next stage."""
        if self._whole is not None:
            return self._whole
        rows = self._setup.training_rows
        in_bag = _sklearn.draw_bag(len(rows), self._n_in_bag, self._setup.generator)
        if not (in_bag & self._has_weight).any():
            raise RefusedInput
        self._parts[rows] = ~in_bag
        return self._device.upload(self._parts)
