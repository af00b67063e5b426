"""A classifier's `score`."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import UserInput


def accuracy(y: UserInput, predicted: HostArray, sample_weight: UserInput) -> float:
    """As `accuracy_score`, whose checks of the labels take longer than a GPU's predictions."""
    truth = y.to_numpy() if type(y).__name__ == "Series" and hasattr(y, "iloc") else y  # type: ignore[attr-defined]
    if sample_weight is None and _are_few_labels(truth) and _are_few_labels(predicted):
        assert isinstance(truth, np.ndarray)
        if truth.shape == predicted.shape:
            return int(np.count_nonzero(truth == predicted)) / len(truth)
    return accuracy_score(y, predicted, sample_weight=sample_weight)


def _are_few_labels(y: Any) -> bool:
    """Tell whether they are whole numbers, and too few for scikit-learn to warn of them."""
    if not (type(y) is np.ndarray and y.ndim == 1 and y.size and y.dtype.kind in "bi"):
        return False
    return 4 * (int(y.max()) - int(y.min()) + 1) <= len(y)
