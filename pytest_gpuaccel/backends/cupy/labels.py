"""Between class labels, which may be text and stay on the host, and the numbers of classes."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.cupy import planner
from pytest_gpuaccel.backends.cupy.job import Job
from pytest_gpuaccel.device.interface import HostArray


def number_labels(y: HostArray) -> tuple[HostArray, HostArray]:
    """As `np.unique(y, return_inverse=True)`, without sorting the usual small whole numbers."""
    if y.dtype.kind == "i" and y.min() >= 0 and y.max() < len(y):
        present = np.bincount(y) > 0
        numbers = y if present.all() else (present.cumsum() - 1)[y]
        return np.flatnonzero(present).astype(y.dtype), numbers
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def label_sample(y: HostArray, classes: HostArray) -> HostArray:
    """A few labels on which `check_classification_targets` gives the verdict of all of `y`."""
    return y if len(y) < 2 * len(classes) else np.repeat(classes, 2)


def read_labels(model: Any, y: HostArray) -> tuple[HostArray, HostArray]:
    """The classes and each row's number, with scikit-learn's check of a classifier's targets."""
    classes, numbers = number_labels(y)
    stock = planner.lineage(model).stock
    sklearn_private.call_from(stock, check_classification_targets, label_sample(y, classes))
    return classes, numbers


def labels_out(job: Job, labels: HostArray) -> Any:
    if job.stays_on_device and labels.dtype.kind in "biuf":
        return job.device.upload(labels)
    return labels
