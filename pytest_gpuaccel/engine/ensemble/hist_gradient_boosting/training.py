"""A booster's `fit`."""

from __future__ import annotations

import time
from typing import Any

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.ensemble import Ensemble
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.examples import Examples, Given, prepare
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.growth import Grower
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.losses import Objective
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.predictors import PredictorMaker
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.stopping import Monitor
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.refusals import RefusedInput


def fit(
    job: Job,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
) -> None:
    device, model, began = job.device, job.model, time.time()
    held_out = Given(X_val, y_val, sample_weight_val)
    examples, start = prepare(job, Given(X, y, sample_weight), held_out)
    rows = examples.rows
    if not start.is_warm:
        _sklearn.begin_predictors(model, examples.targets[:rows], examples.weights[0])
    predictors = _sklearn.continue_predictors(model)
    if model.max_iter < len(predictors):
        raise RefusedInput

    scores = _scores_so_far(job, examples)
    objective = Objective(device, model, scores, examples.targets, examples.weights, rows)
    grower = Grower(device, model, start, examples.binned, rows, examples.columns)
    rate = float(model.learning_rate)
    maker = PredictorMaker(_sklearn.boosted(model).bin_mapper, rate)
    monitor = Monitor(device, model, examples, objective, is_warm=start.is_warm)
    objective.update(with_losses=monitor.by_loss)
    if not start.is_warm:
        monitor.record()

    outputs = [(scores[i], objective.slopes[i], objective.peaks[i]) for i in range(len(scores))]
    for iteration in range(len(predictors), model.max_iter):
        iteration_began, grown = time.time(), []
        for own_scores, slopes, peaks in outputs:
            nodes, values = grower.grow(slopes, peaks), None
            if objective.sets_leaves:
                values = objective.leaf_values(nodes, grower.leaves())
            grower.add_to(own_scores, rate, values, maker.as_predicted(nodes))
            grown.append((nodes, values))
        objective.update(with_losses=monitor.by_loss)
        predictors.append([maker.make(*tree) for tree in grown])
        stops = monitor.record()
        if model.verbose >= 2:
            print(f"[{iteration + 1}/{model.max_iter}] ", end="")
            _sklearn.print_iteration(model, iteration_began)
        if stops:
            break
    grower.finish()
    monitor.finish()
    _sklearn.end_boosting(model)
    if model.verbose:
        print(
            f"Fit {len(predictors) * len(outputs)} trees in {time.time() - began:.3f} s on the GPU"
        )


def _scores_so_far(job: Job, examples: Examples) -> DeviceArray:
    """As scores[output][row]. A warm start's old trees meet the new bins, as in scikit-learn."""
    scores = Ensemble(job.device, job.model, on_bins=True).scores(examples.binned)
    return job.device.xp.ascontiguousarray(scores.T)
