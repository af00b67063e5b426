"""What a booster trains and validates on: checked, split and binned as scikit-learn would."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import MAX_ROWS
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import (
    _sklearn,
    binning,
    features,
    holdout,
    layout,
)
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.labels import encode_labels, label_sample
from pytest_gpuaccel.engine.refusals import RefusedInput

# Above this, early_stopping="auto" stops early.
_MANY_ROWS = 10_000


class Given(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any


class Examples(NamedTuple):
    """The training `rows` come first, and then any for validation."""

    binned: DeviceArray
    # Values, or the numbers of classes, as float64.
    targets: HostArray
    # Those of the training rows, and those of the others.
    weights: tuple[HostArray | None, HostArray | None]
    rows: int
    columns: HostArray


def prepare(job: Job, given: Given, validation: Given) -> tuple[Examples, _sklearn.BoostingStart]:
    model = job.model
    X, categories = features.load_training_rows(job, given.X)
    targets, classes = _targets(model, given.y, len(X))
    if given.sample_weight is not None:
        _sklearn.note_sample_weights(model)
    weights = _sklearn.with_class_weights(model, _weights(given, len(X)), targets)
    start = _sklearn.start_boosting(model, X.shape[1], weights, job.generator())
    is_given = validation.X is not None or validation.y is not None
    stops = model.early_stopping
    if stops == "auto":
        is_asked = is_given and _sklearn.BOOSTER_STOPS_ON_VALIDATION_ROWS
        stops = len(X) > _MANY_ROWS or is_asked
    model.do_early_stopping_ = stops
    holds_out = model.validation_fraction is not None
    _sklearn.set_validation_use(model, is_used=holds_out or is_given)

    parts, rows, other_weights = [binning.Rows(X)], len(X), None
    if is_given:
        other_X, other_targets, other_weights = _validation_rows(job, validation)
        if stops:
            parts.append(binning.Rows(other_X))
            targets = np.concatenate([targets, other_targets])
    elif stops and holds_out:
        order, rows = holdout.split(len(X), model.validation_fraction, classes, start.seed)
        parts, targets = [binning.Rows(X, each) for each in np.split(order, [rows])], targets[order]
        if weights is not None:
            weights, other_weights = np.split(weights[order], [rows])

    mapper = _sklearn.new_bin_mapper(model, categories)
    binning.fit_mapper(job.device, mapper, parts[0], weights)
    binned, has_missing = binning.bin_rows(job.device, mapper, parts, rows)
    columns = np.zeros(X.shape[1], layout.COLUMN)
    columns["bins"], columns["has_missing"] = mapper.n_bins_non_missing_, has_missing
    columns["is_categorical"], columns["direction"] = mapper.is_categorical_, start.directions
    if len(binned) > MAX_ROWS or (columns["is_categorical"] * columns["direction"]).any():
        raise RefusedInput
    both_weights = weights, other_weights if stops else None
    return Examples(binned, targets, both_weights, rows, columns), start


def _targets(model: Any, y: Any, rows: int) -> tuple[HostArray, HostArray | None]:
    """As floats; and a classifier's as whole numbers too."""
    y = _sklearn.check_booster_targets(model, y)
    if len(y) != rows:
        raise RefusedInput
    if not is_classifier(model):
        return _sklearn.encode_booster_targets(model, y, reset=True), None
    labels, classes = encode_labels(y)
    _sklearn.encode_booster_targets(model, label_sample(y, labels), reset=True)
    return classes.astype(np.float64), classes


def _weights(given: Given, rows: int) -> HostArray | None:
    if given.sample_weight is None:
        return None
    return sklearn_private.check_sample_weight(given.sample_weight, rows, np.float64)


def _validation_rows(job: Job, given: Given) -> tuple[DeviceArray, HostArray, HostArray | None]:
    model = job.model
    if given.X is None or given.y is None or model.early_stopping is False:
        raise RefusedInput
    X, y = features.load(job, given.X), _sklearn.check_booster_targets(model, given.y)
    if len(y) != len(X):
        raise RefusedInput
    targets = _sklearn.encode_booster_targets(model, y, reset=False)
    return X, targets, _weights(given, len(X))
