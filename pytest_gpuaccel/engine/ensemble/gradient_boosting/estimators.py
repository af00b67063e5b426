"""GradientBoostingClassifier and GradientBoostingRegressor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import GradientBoostingClassifier

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.ensemble.gradient_boosting import _sklearn, limits
from pytest_gpuaccel.engine.ensemble.gradient_boosting._sklearn import Booster
from pytest_gpuaccel.engine.ensemble.gradient_boosting.objective import Loss
from pytest_gpuaccel.engine.ensemble.gradient_boosting.prediction import DeviceStages, repeated
from pytest_gpuaccel.engine.ensemble.gradient_boosting.training import fit
from pytest_gpuaccel.engine.ensemble.gradient_boosting.verification import VERIFIER
from pytest_gpuaccel.engine.ensemble.links import Link, inverse_link
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.metrics import accuracy, r2
from pytest_gpuaccel.engine.primitives.probabilities import log, warn_of_zeros
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

# Makes a new array of a method's results from raw[output][row].
_Finish: TypeAlias = Callable[[Job[Booster], DeviceArray], DeviceArray]


def _by_row(job: Job[Booster], raw: DeviceArray) -> DeviceArray:
    return raw.T.astype(np.float64, order="C")


def _decisions(job: Job[Booster], raw: DeviceArray) -> DeviceArray:
    return raw[0].copy() if len(raw) == 1 else _by_row(job, raw)


def _probabilities(job: Job[Booster], raw: DeviceArray) -> DeviceArray:
    # The exponential loss predicts half the log-odds.
    log_odds = 2 * raw if Loss.of(job.model) is Loss.ExponentialLoss else raw
    return inverse_link(job.device, _by_row(job, log_odds), Link.PROBABILITIES)


def _class_indices(job: Job[Booster], raw: DeviceArray) -> DeviceArray:
    if len(raw) == 1:
        return (raw[0] >= 0).astype(np.int32)
    return inverse_link(job.device, _by_row(job, raw), Link.ARGMAX)


def _outputs(job: Job[Booster], X: UserInput, finish: _Finish) -> Output:
    features, stages = tree.validate(job, X, reset=False), DeviceStages.resident(job)
    baseline = job.put_fitted("baseline", _sklearn.baseline(job.model))

    def compute(rows: Matrix) -> DeviceArray:
        raw = repeated(job.device, baseline, len(rows))
        stages.add(rows, raw)
        return finish(job, raw)

    return job.map_rows(features, compute, np.float32, only_reads=True)


def _staged_outputs(job: Job[Booster], X: UserInput, finish: _Finish) -> Iterator[Output]:
    """Check and load the input now, and compute each stage when it is asked for."""
    rows = job.load(tree.validate(job, X, reset=False), np.float32)
    stages = DeviceStages.resident(job)
    raw = repeated(job.device, job.put_fitted("baseline", _sklearn.baseline(job.model)), len(rows))

    def after(stage: int) -> Output:
        stages.add(rows, raw, stage)
        return job.output(finish(job, raw))

    return (after(stage) for stage in range(stages.n_stages))


def predict_labels(job: Job[GradientBoostingClassifier], X: UserInput) -> Output:
    """Return a classifier's predictions."""
    return output_labels(job, job.model.classes_[_outputs(job.to_host, X, _class_indices)])


def staged_labels(job: Job[GradientBoostingClassifier], X: UserInput) -> Iterator[Output]:
    """Return an iterator over a classifier's predictions after each stage."""
    stages = _staged_outputs(job.to_host, X, _class_indices)
    return (output_labels(job, job.model.classes_[indices]) for indices in stages)


def predict_log_proba(job: Job[Booster], X: UserInput) -> Output:
    """Return the logarithms of the probabilities."""
    return warn_of_zeros(
        _outputs(job, X, lambda job, raw: log(job.device, _probabilities(job, raw)))
    )


def score_labels(
    job: Job[GradientBoostingClassifier],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput = None,
) -> float:
    """Return a classifier's accuracy."""
    return accuracy(y, cast("HostArray", predict_labels(job.to_host, X)), sample_weight)


def score_values(
    job: Job[Booster], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    """Return a regressor's R² score."""
    return r2(job, _outputs(job.on_device, X, _decisions), y, sample_weight)


def apply(job: Job[Booster], X: UserInput) -> Output:
    """Return the leaf that each row reaches in each tree."""
    stages, has_classes = DeviceStages.resident(job), is_classifier(job.model)
    if not (has_classes or hasattr(X, "shape")):  # scikit-learn's regressor takes no list here
        raise RefusedInput
    # It is the first tree that checks the input, so missing values pass and names do not.
    first = job.model.estimators_[0, 0]
    features = tree.validate(replace(job, model=first), X, reset=False)
    leaves = job.map_rows(
        features,
        stages.leaves,
        np.float32,
        allow_nan=tree.allows_nan(first, features),
        only_reads=True,
    )
    return leaves if has_classes else leaves[:, :, 0]


_spec = partial(EstimatorSpec, rules=limits.RULES, check_call=limits.check_call, verifier=VERIFIER)

SPECS = (
    _spec(
        "GradientBoostingClassifier",
        {
            "fit": fit,
            "apply": apply,
            "predict": predict_labels,
            "predict_proba": partial(_outputs, finish=_probabilities),
            "predict_log_proba": predict_log_proba,
            "decision_function": partial(_outputs, finish=_decisions),
            "staged_predict": staged_labels,
            "staged_predict_proba": partial(_staged_outputs, finish=_probabilities),
            "staged_decision_function": partial(_staged_outputs, finish=_by_row),
            "score": score_labels,
        },
        parameters=limits.PARAMETERS.plus(loss=("exponential", "log_loss")),
        delegates=dict.fromkeys(
            ("predict", "predict_proba", "predict_log_proba", "score"), ("decision_function",)
        ),
    ),
    _spec(
        "GradientBoostingRegressor",
        {
            "fit": fit,
            "apply": apply,
            "predict": partial(_outputs, finish=_decisions),
            "staged_predict": partial(_staged_outputs, finish=_decisions),
            "score": score_values,
        },
        parameters=limits.PARAMETERS.plus(
            "alpha", loss=("absolute_error", "huber", "quantile", "squared_error")
        ),
    ),
)
