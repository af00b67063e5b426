"""What the scores of a clustering share: reading its labels, and the type of a score."""

from __future__ import annotations

import numpy as np
from sklearn.preprocessing import LabelEncoder

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.labels import encode_labels
from pytest_gpuaccel.engine.metrics import _sklearn
from pytest_gpuaccel.engine.refusals import RefusedInput


def number_clusters(labels: HostArray) -> tuple[HostArray, HostArray]:
    """Return each row's cluster, numbered from 0, and each cluster's size."""
    is_objects = labels.dtype.kind == "O"  # among which the encoder takes None
    numbers = LabelEncoder().fit_transform(labels) if is_objects else encode_labels(labels)[1]
    sizes = np.bincount(numbers)
    if not 1 < len(sizes) < len(labels):
        raise RefusedInput
    return numbers, sizes


def as_score(value: float | np.floating) -> float | np.floating:
    """Return it in the type that the installed release gives."""
    return float(value) if _sklearn.SCORES_ARE_PYTHON_FLOATS else value
