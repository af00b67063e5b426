"""The boosting loop."""

from __future__ import annotations

import time

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import Booster
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.dataset import (
    Dataset,
    FitArguments,
    prepare,
)
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.early_stopping import EarlyStopping
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.growth import TreeGrower
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.losses import Objective
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.prediction import DeviceBooster
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.predictors import PredictorBuilder
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.refusals import RefusedInput


def fit(
    job: Job[Booster],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput = None,
    *,
    X_val: UserInput = None,
    y_val: UserInput = None,
    sample_weight_val: UserInput = None,
) -> None:
    """Grow a tree for each output in each iteration, until `max_iter` or early stopping."""
    device, model, began = job.device, job.model, time.time()
    validation = FitArguments(X_val, y_val, sample_weight_val)
    dataset, setup = prepare(job, FitArguments(X, y, sample_weight), validation)
    n_train = dataset.n_training_rows
    if not setup.is_warm:
        _sklearn.begin_predictors(model, dataset.targets[:n_train], dataset.weights[0])
    predictors = _sklearn.continue_predictors(model)
    if model.max_iter < len(predictors):
        raise RefusedInput

    raw_predictions = _initial_raw_predictions(job, dataset)
    objective = Objective(device, model, raw_predictions, dataset.targets, dataset.weights, n_train)
    grower = TreeGrower(device, model, setup, dataset.binned, n_train, dataset.feature_info)
    learning_rate = float(model.learning_rate)
    builder = PredictorBuilder(_sklearn.fitted_state(model).bin_mapper, learning_rate)
    early_stopping = EarlyStopping(device, model, dataset, objective, is_warm=setup.is_warm)
    objective.update(with_losses=early_stopping.by_loss)
    if not setup.is_warm:
        early_stopping.record()

    outputs = [
        (raw_predictions[i], objective.gradient_pairs[i], objective.max_magnitudes[i])
        for i in range(len(raw_predictions))
    ]
    for iteration in range(len(predictors), model.max_iter):
        iteration_began, grown = time.time(), []
        for output_predictions, gradient_pairs, max_magnitudes in outputs:
            nodes, values = grower.grow(gradient_pairs, max_magnitudes), None
            if objective.updates_leaf_values:
                values = objective.leaf_values(nodes, grower.leaves())
            grower.add_to(output_predictions, learning_rate, values, builder.as_predicted(nodes))
            grown.append((nodes, values))
        objective.update(with_losses=early_stopping.by_loss)
        predictors.append([builder.build(*tree) for tree in grown])
        stops = early_stopping.record()
        if model.verbose >= 2:
            print(f"[{iteration + 1}/{model.max_iter}] ", end="")
            _sklearn.print_iteration(model, iteration_began)
        if stops:
            break
    grower.finish()
    early_stopping.finish()
    _sklearn.end_fit(model)
    if model.verbose:
        print(
            f"Fit {len(predictors) * len(outputs)} trees in {time.time() - began:.3f} s on the GPU"
        )


def _initial_raw_predictions(job: Job[Booster], dataset: Dataset) -> DeviceArray:
    """Return raw_predictions[output][row] of the trees that the model already has.

    A warm start's old trees are applied to the new bins, as in scikit-learn.
    """
    booster = DeviceBooster(job.device, job.model, on_bins=True)
    return job.device.xp.ascontiguousarray(booster.raw_predictions(dataset.binned).T)
