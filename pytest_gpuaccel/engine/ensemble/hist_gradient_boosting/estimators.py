"""HistGradientBoostingClassifier and HistGradientBoostingRegressor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn, features
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import Booster
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.prediction import (
    DeviceBooster,
)
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.training import fit
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.verification import VERIFIER
from pytest_gpuaccel.engine.ensemble.links import Link, inverse_link
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.metrics import accuracy, r2
from pytest_gpuaccel.engine.parameters import (
    ANYTHING,
    ARRAY,
    CLASS_WEIGHT,
    DICT,
    NUMBER,
    NUMBER_OR_NONE,
    SEED,
    Parameters,
)
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

# By the class of the fitted loss, which a later change of `loss` leaves as it is.
_REGRESSION_LINKS = {
    "HalfSquaredError": Link.IDENTITY,
    "AbsoluteError": Link.IDENTITY,
    "PinballLoss": Link.IDENTITY,
    "HalfPoissonLoss": Link.EXPONENTIAL,
    "HalfGammaLoss": Link.EXPONENTIAL,
}
_CLASSIFICATION_LOSSES = ("HalfBinomialLoss", "HalfMultinomialLoss")
_NAME_THE_LOSS = "name one of scikit-learn's losses"
_FOREIGN_LOSS = Reason(
    "unsupported-parameter", "it was fitted with a loss object", _NAME_THE_LOSS, "loss=<callable>"
)
_UNFINISHED = Reason(
    "unsupported-input", "its last fit did not finish", "fit it again", "unfinished-fit"
)


def _outputs(job: Job[Booster], X: UserInput, link: Link) -> Output:
    booster = DeviceBooster.resident(job)
    return features.map_rows(
        job, X, lambda X: inverse_link(job.device, booster.raw_predictions(X), link)
    )


def _stages(
    job: Job[Booster],
    X: UserInput,
    link: Link,
    finish: Callable[[DeviceArray], Output] | None = None,
) -> Iterator[Output]:
    """Check and load the input now, and compute each stage when it is asked for."""
    booster, rows = DeviceBooster.resident(job), features.load(job, X)
    raw_predictions = booster.baseline_predictions(len(rows))

    def stage(iteration: int) -> Output:
        booster.add(rows, raw_predictions, iteration, 1)
        return (finish or job.output)(inverse_link(job.device, raw_predictions, link))

    return (stage(iteration) for iteration in range(booster.n_iterations))


def _regression_link(job: Job[Booster]) -> Link:
    return _REGRESSION_LINKS[type(_sklearn.fitted_loss(job.model)).__name__]


def predict_values(job: Job[Booster], X: UserInput) -> Output:
    """Return a regressor's predictions."""
    return _outputs(job, X, _regression_link(job))


def staged_values(job: Job[Booster], X: UserInput) -> Iterator[Output]:
    """Return an iterator over a regressor's predictions after each iteration."""
    return _stages(job, X, _regression_link(job))


def score_values(
    job: Job[Booster], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    """Return a regressor's R² score."""
    return r2(job, predict_values(job.on_device, X), y, sample_weight)


def predict_labels(job: Job[HistGradientBoostingClassifier], X: UserInput) -> Output:
    """Return a classifier's predictions."""
    return output_labels(job, job.model.classes_[_outputs(job.to_host, X, Link.ARGMAX)])


def staged_labels(job: Job[HistGradientBoostingClassifier], X: UserInput) -> Iterator[Output]:
    """Return an iterator over a classifier's predictions after each iteration."""

    def labels(class_indices: DeviceArray) -> Output:
        return output_labels(job, job.model.classes_[job.device.download(class_indices)])

    return _stages(job, X, Link.ARGMAX, labels)


def score_labels(
    job: Job[HistGradientBoostingClassifier],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput = None,
) -> float:
    """Return a classifier's accuracy."""
    return accuracy(y, cast("HostArray", predict_labels(job.to_host, X)), sample_weight)


def _check_call(call: MethodCall) -> Reason | None:
    model = call.estimator
    loss = _sklearn.loss_class(model)
    if call.method == "fit" or loss is None:
        return None
    known = _CLASSIFICATION_LOSSES if isinstance(model, ClassifierMixin) else _REGRESSION_LINKS
    if loss.__name__ not in known or not loss.__module__.startswith("sklearn."):
        return _FOREIGN_LOSS
    return _UNFINISHED if _sklearn.is_in_fit(model) else None


def _may_have_categories(model: Booster) -> bool:
    chosen = model.categorical_features
    return not (chosen is None or isinstance(chosen, str)) or bool(
        np.any(getattr(model, "is_categorical_", None))
    )


_spec = partial(
    EstimatorSpec,
    rules=(
        FallbackRule("loss", lambda loss: not isinstance(loss, str), "an object", _NAME_THE_LOSS),
    ),
    check_call=_check_call,
    verifier=VERIFIER,
    reads_columns=_may_have_categories,
)

_PARAMETERS = Parameters(
    *("l2_regularization", "learning_rate", "max_bins", "max_features", "max_iter"),
    *("min_samples_leaf", "n_iter_no_change", "tol", "verbose", "warm_start"),
    categorical_features=(ARRAY, "from_dtype", None),
    early_stopping=(NUMBER, "auto"),
    interaction_cst=(ARRAY, "no_interactions", "pairwise", None),
    max_depth=NUMBER_OR_NONE,
    max_leaf_nodes=NUMBER_OR_NONE,
    monotonic_cst=(ARRAY, DICT, None),
    random_state=SEED,
    scoring=(ANYTHING,),
    validation_fraction=NUMBER_OR_NONE,
)
SPECS = (
    _spec(
        "HistGradientBoostingClassifier",
        {
            "fit": fit,
            "predict": predict_labels,
            "predict_proba": partial(_outputs, link=Link.PROBABILITIES),
            "decision_function": partial(_outputs, link=Link.IDENTITY),
            "staged_predict": staged_labels,
            "staged_predict_proba": partial(_stages, link=Link.PROBABILITIES),
            "staged_decision_function": partial(_stages, link=Link.IDENTITY),
            "score": score_labels,
        },
        parameters=_PARAMETERS.plus(class_weight=CLASS_WEIGHT, loss=("log_loss",)),
    ),
    _spec(
        "HistGradientBoostingRegressor",
        {
            "fit": fit,
            "predict": predict_values,
            "staged_predict": staged_values,
            "score": score_values,
        },
        parameters=_PARAMETERS.plus(
            loss=("absolute_error", "gamma", "poisson", "quantile", "squared_error"),
            quantile=NUMBER_OR_NONE,
        ),
    ),
)
