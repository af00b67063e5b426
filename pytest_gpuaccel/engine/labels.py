"""Encoding class labels, which may be text and stay on the host, as numbers from 0."""

from __future__ import annotations

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_X_y

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import Job, Output, UserInput


def check_targets(y: UserInput, n_rows: int) -> HostArray:
    """Validate a function's targets or labels, as `check_X_y` does beside so many rows."""
    return check_X_y(np.broadcast_to(0.0, (n_rows, 1)), y, ensure_all_finite=False)[1]


def encode_labels(y: HostArray) -> tuple[HostArray, HostArray]:
    """As `np.unique(y, return_inverse=True)`, without sorting the usual small whole numbers."""
    if y.dtype.kind == "i" and y.min() >= 0 and y.max() < len(y):
        present = np.bincount(y) > 0
        numbers = y if present.all() else (present.cumsum() - 1)[y]
        return np.flatnonzero(present).astype(y.dtype), numbers
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def are_mostly_distinct(n_labels: int, n_classes: int) -> bool:
    """Tell whether scikit-learn may warn of so many classes, which a sample would hide."""
    return n_labels < 2 * n_classes


def label_sample(y: HostArray, classes: HostArray) -> HostArray:
    """Return a few labels on which `check_classification_targets` says what it would of `y`."""
    return y if are_mostly_distinct(len(y), len(classes)) else np.repeat(classes, 2)


def read_labels(model: BaseEstimator, y: HostArray) -> tuple[HostArray, HostArray]:
    """As `encode_labels`, with scikit-learn's check of a classifier's targets."""
    classes, numbers = encode_labels(y)
    sklearn_class = sklearn_class_of(model)
    sklearn_private.call_from(sklearn_class, check_classification_targets, label_sample(y, classes))
    return classes, numbers


def output_labels(job: Job[BaseEstimator], labels: HostArray) -> Output:
    """Upload labels that are numbers, if the user's input was on the device."""
    if job.stays_on_device and labels.dtype.kind in "biuf":
        return job.device.upload(labels)
    return labels
