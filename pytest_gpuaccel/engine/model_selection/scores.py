"""The metrics behind the common named scorers.

A metric of labels depends only on how often each pair of a true and a predicted label occurs. So
the device counts the pairs, and scikit-learn's own function gets each pair once, with its count as
a weight.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn import metrics

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.known_vectors import KnownVectors
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.coded_columns import count_codes
from pytest_gpuaccel.engine.primitives.roc import twice_ordered_pairs
from pytest_gpuaccel.engine.refusals import RefusedInput

# Up to so many rows, the host has the score before the device's few launches would.
MIN_SCORED_ROWS = 10_000
# Labels must be whole numbers within such a range, so that a table can count their pairs.
_MAX_LABELS = 256
_OF_LABELS = (
    *(metrics.accuracy_score, metrics.balanced_accuracy_score, metrics.f1_score),
    *(metrics.jaccard_score, metrics.matthews_corrcoef, metrics.precision_score),
    metrics.recall_score,
)


def has_device_form(metric: object, y_true: Any, y_pred: Any, options: Mapping[str, Any]) -> bool:
    """Tell whether `score_on_device` is worth trying."""
    if not (type(y_pred) is np.ndarray and y_pred.ndim and len(y_pred) > MIN_SCORED_ROWS):
        return False
    is_array = type(y_true) is np.ndarray or type(y_true).__module__.startswith("pandas")
    if not (
        is_array and y_true.shape == y_pred.shape[:1] and all(map(_is_number, (y_true, y_pred)))
    ):
        return False
    if y_pred.ndim > (2 if metric is metrics.log_loss else 1):
        return False
    if metric in _OF_LABELS:
        return options.get("sample_weight") is None
    is_known = metric in _OF_RANKS or metric in _OF_ERRORS or metric is metrics.log_loss
    return is_known and all(value is None for value in options.values())


def score_on_device(
    device: Device,
    known: KnownVectors,
    metric: Any,
    y_true: Any,
    y_pred: HostArray,
    options: Mapping[str, Any],
) -> Callable[[], float]:
    """Do the device's part, and return what gives the score, with any warning of scikit-learn's.

    Raise `RefusedInput` for values that only the host's function can take, or word the error for.
    """
    y_true = np.asarray(y_true)
    if metric in _OF_ERRORS:
        score = _of_errors(device, known, metric, y_true, y_pred)
        return lambda: score
    true, true_labels = _label_codes(device, known.upload(device, y_true))
    if metric is metrics.log_loss:
        score = _log_loss(device, true, len(true_labels), known.predictions(device, y_pred))
        return lambda: score
    if metric in _OF_RANKS:
        if true_labels.tolist() != [0, 1] or y_pred.dtype.kind != "f":
            raise RefusedInput
        # As float64, since CuPy's comparisons take float32's subnormals for zero.
        scores = known.predictions(device, y_pred.astype(np.float64, copy=False))
        if not device.xp.isfinite(scores).all():
            raise RefusedInput
        score = _OF_RANKS[metric](device, true.astype(np.int64), scores)
        return lambda: score
    predicted, predicted_labels = _label_codes(device, known.predictions(device, y_pred))
    n_predicted = len(predicted_labels)
    counts = count_codes(device, true * n_predicted + predicted, len(true_labels) * n_predicted)
    pairs = np.flatnonzero(counts)
    # Each twice, or scikit-learn would warn that so many classes look like a regression's target.
    rows = np.tile(pairs, 2)
    weights = np.append(counts[pairs], np.zeros(len(pairs), counts.dtype))
    labels = true_labels[rows // n_predicted], predicted_labels[rows % n_predicted]
    return lambda: metric(*labels, **{**options, "sample_weight": weights})


def _is_number(y: Any) -> bool:
    dtype = y.dtype
    is_numpys = isinstance(dtype, np.dtype) and dtype.isnative
    return is_numpys and (dtype.kind in "bi" or dtype in (np.float32, np.float64))


def _label_codes(device: Device, y: DeviceArray) -> tuple[DeviceArray, HostArray]:
    """Return each label's distance from the least, and the labels in that range."""
    xp, values = device.xp, y.astype(np.float64, copy=False)
    codes = values - values.min()
    summary = [values.min(), values.max(), (xp.floor(values) != values).sum().astype(np.float64)]
    low, high, n_fractions = device.download(xp.stack(summary))
    if n_fractions or not (high - low < _MAX_LABELS and abs(low) < 2**20):
        raise RefusedInput
    return codes.astype(np.int32), np.arange(low, high + 1).astype(y.dtype)


def _roc_auc(device: Device, is_positive: DeviceArray, scores: DeviceArray) -> float:
    """Count the pairs in whole numbers, so that only the last division rounds."""
    twice_area = twice_ordered_pairs(device, scores, 1 - is_positive, is_positive)
    n_positives = int(is_positive.sum())
    return int(twice_area) / (2 * n_positives * (len(scores) - n_positives))


def _average_precision(device: Device, is_positive: DeviceArray, scores: DeviceArray) -> float:
    """Return the mean, over the positives, of the precision at each one's own score."""
    xp = device.xp
    order = xp.argsort(-scores)
    ranked, hits = -scores[order], is_positive[order]
    n_at_least = xp.searchsorted(ranked, ranked, side="right")
    return float((hits * hits.cumsum()[n_at_least - 1] / n_at_least).sum()) / int(hits.sum())


def _log_loss(device: Device, codes: DeviceArray, n_codes: int, given: DeviceArray) -> float:
    """One column is the second class's probability. Each column's class must occur."""
    xp, is_present = device.xp, count_codes(device, codes, n_codes) > 0
    if given.dtype.kind != "f" or is_present.sum() != (2 if given.ndim == 1 else given.shape[1]):
        raise RefusedInput
    shares = xp.stack([1 - given, given], axis=1) if given.ndim == 1 else given
    eps = float(np.finfo(given.dtype).eps)
    # Well inside scikit-learn's tolerance, so that a sum near it gets scikit-learn's own verdict.
    is_whole = abs(shares.sum(axis=1) - 1) < math.sqrt(eps) / 2
    if n_codes < 2 or not (is_whole.all() & ((shares >= 0) & (shares <= 1)).all()):
        raise RefusedInput
    own = shares[xp.arange(len(codes)), device.upload(is_present.cumsum() - 1)[codes]]
    return -float(xp.log(own.clip(eps, 1 - eps).astype(np.float64)).mean())


def _of_errors(
    device: Device, known: KnownVectors, metric: Any, y_true: HostArray, y_pred: HostArray
) -> float:
    if y_pred.dtype.kind != "f" or (y_true.dtype.kind != "f" and y_pred.dtype == np.float32):
        raise RefusedInput  # releases differ in how they round those
    truth = known.upload(device, y_true).astype(np.float64, copy=False)
    errors = truth - known.predictions(device, y_pred)
    total = float((abs(errors) if metric is metrics.mean_absolute_error else errors * errors).sum())
    variation = 1.0
    if metric is metrics.r2_score:
        variation = columns.mean_and_squares(device, truth[:, None], None).squares[0]
    # scikit-learn has its own ways with a constant target, with NaN, and with float32's range.
    if not all(_SMALLEST_SUM < each < 1 / _SMALLEST_SUM for each in (total, variation)):
        raise RefusedInput
    return float(_OF_ERRORS[metric](total, len(y_true), variation))


_SMALLEST_SUM = 1e-20
# From the errors' sum, their number, and the sum of the targets' squared deviations.
_OF_ERRORS: dict[object, Callable[[float, int, float], float]] = {
    metrics.mean_absolute_error: lambda total, n, _: total / n,
    metrics.mean_squared_error: lambda total, n, _: total / n,
    metrics.root_mean_squared_error: lambda total, n, _: math.sqrt(total / n),
    metrics.r2_score: lambda total, _, variation: 1 - total / variation,
}
_OF_RANKS = {metrics.roc_auc_score: _roc_auc, metrics.average_precision_score: _average_precision}
