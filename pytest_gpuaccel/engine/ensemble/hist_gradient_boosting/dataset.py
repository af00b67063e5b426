"""What a booster trains and validates on: checked, split and binned as scikit-learn would."""

from __future__ import annotations

from typing import NamedTuple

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
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import Booster
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.labels import encode_labels, label_sample
from pytest_gpuaccel.engine.refusals import RefusedInput

# Above this, early_stopping="auto" stops early.
_MANY_ROWS = 10_000


class FitArguments(NamedTuple):
    """The arguments of `fit` for the training rows, or for the validation rows."""

    X: UserInput
    y: UserInput
    sample_weight: UserInput


class Dataset(NamedTuple):
    """Binned rows with their targets. The training rows come first, then any for validation."""

    binned: DeviceArray
    # Values, or class indices, as float64.
    targets: HostArray
    # The weights of the training rows, and of the validation rows.
    weights: tuple[HostArray | None, HostArray | None]
    n_training_rows: int
    # A `layout.FEATURE_INFO` for each feature.
    feature_info: HostArray


def prepare(
    job: Job[Booster], arguments: FitArguments, validation: FitArguments
) -> tuple[Dataset, _sklearn.FitSetup]:
    """Check, split and bin the data, and set the attributes that scikit-learn sets meanwhile."""
    model = job.model
    X, categories = features.load_training_rows(job, arguments.X)
    targets, class_indices = _targets(model, arguments.y, len(X))
    if arguments.sample_weight is not None:
        _sklearn.note_sample_weights(model)
    weights = _sklearn.with_class_weights(model, _weights(arguments, len(X)), targets)
    setup = _sklearn.start_fit(model, X.shape[1], weights, job.generator())
    has_validation_rows = validation.X is not None or validation.y is not None
    stops_early = model.early_stopping
    if stops_early == "auto":
        is_asked = has_validation_rows and _sklearn.STOPS_ON_VALIDATION_ROWS
        stops_early = len(X) > _MANY_ROWS or is_asked
    model.do_early_stopping_ = stops_early
    holds_out = model.validation_fraction is not None
    _sklearn.set_validation_use(model, is_used=holds_out or has_validation_rows)

    parts, n_training_rows, weights_val = [binning.RowSelection(X)], len(X), None
    if has_validation_rows:
        X_val, targets_val, weights_val = _validation_rows(job, validation)
        if stops_early:
            parts.append(binning.RowSelection(X_val))
            targets = np.concatenate([targets, targets_val])
    elif stops_early and holds_out:
        order, n_training_rows = holdout.split(
            len(X), model.validation_fraction, class_indices, setup.seed
        )
        parts = [binning.RowSelection(X, each) for each in np.split(order, [n_training_rows])]
        targets = targets[order]
        if weights is not None:
            weights, weights_val = np.split(weights[order], [n_training_rows])

    mapper = _sklearn.new_bin_mapper(model, categories)
    binning.fit_mapper(job.device, mapper, parts[0], weights)
    binned, has_missing = binning.bin_rows(job.device, mapper, parts, n_training_rows)
    feature_info = np.zeros(X.shape[1], layout.FEATURE_INFO)
    feature_info["n_bins"] = mapper.n_bins_non_missing_
    feature_info["has_missing"] = has_missing
    feature_info["is_categorical"] = mapper.is_categorical_
    feature_info["monotonic_cst"] = setup.monotonic_cst
    constrains_categories = (feature_info["is_categorical"] * feature_info["monotonic_cst"]).any()
    if len(binned) > MAX_ROWS or constrains_categories:
        raise RefusedInput
    both_weights = weights, weights_val if stops_early else None
    return Dataset(binned, targets, both_weights, n_training_rows, feature_info), setup


def _targets(model: Booster, y: UserInput, n_rows: int) -> tuple[HostArray, HostArray | None]:
    """Return the targets as floats, and a classifier's as integers too."""
    checked = _sklearn.check_targets(model, y)
    if len(checked) != n_rows:
        raise RefusedInput
    if not is_classifier(model):
        return _sklearn.encode_targets(model, checked, reset=True), None
    labels, class_indices = encode_labels(checked)
    _sklearn.encode_targets(model, label_sample(checked, labels), reset=True)
    return class_indices.astype(np.float64), class_indices


def _weights(arguments: FitArguments, n_rows: int) -> HostArray | None:
    if arguments.sample_weight is None:
        return None
    return sklearn_private.check_sample_weight(arguments.sample_weight, n_rows, np.float64)


def _validation_rows(
    job: Job[Booster], arguments: FitArguments
) -> tuple[DeviceArray, HostArray, HostArray | None]:
    model = job.model
    if arguments.X is None or arguments.y is None or model.early_stopping is False:
        raise RefusedInput
    X, y = features.load(job, arguments.X), _sklearn.check_targets(model, arguments.y)
    if len(y) != len(X):
        raise RefusedInput
    targets = _sklearn.encode_targets(model, y, reset=False)
    return X, targets, _weights(arguments, len(X))
