"""Scoring a logistic path on a fold's test rows.

The GPU gives every point's decision function, and from it the accuracy, the log loss or the area
under the ROC curve. For any other metric, scikit-learn's scorer gets the decision function.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.linear_model.cv import folds
from pytest_gpuaccel.engine.primitives.roc import twice_ordered_pairs
from pytest_gpuaccel.engine.primitives.softmax import softmax
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed


@dataclass(frozen=True)
class HeldOut:
    """A fold's test rows, and the parameters to score on them."""

    device: Device
    X: Rows
    rows: HostArray
    # Of those rows, numbered from 0.
    labels: HostArray
    weights: HostArray | None
    # By point and score, with any intercept last.
    parameters: HostArray

    def score(self, scoring: object) -> HostArray | None:
        """Return each point's score, or None where it is scikit-learn's to find."""
        if self.weights is not None and not (self.weights.min() >= 0 < self.weights.max()):
            return None
        if scoring is None or scoring == "accuracy":
            return self._mean(self._hits)
        n_scores = self.parameters.shape[1]
        # Without one of the classes, each release has its own error or warning.
        if not np.bincount(self.labels, self.weights, max(n_scores, 2)).all():
            return None
        if scoring == "neg_log_loss":
            return self._mean(self._log_likelihoods)
        if scoring == "roc_auc" and n_scores == 1 and not isinstance(self.X, Streamed):
            return self._areas_under_roc()
        return None

    def decisions(self) -> HostArray:
        """Return the decision function by point, row and score."""
        parts = [self.device.download(scores.transpose(1, 2, 0)) for _, scores in self._scores()]
        return np.concatenate(parts, axis=1)

    def _scores(self) -> Iterator[tuple[slice, DeviceArray]]:
        """Yield some of the rows, and their decision function by score, point and row."""
        n_points, n_scores, width = self.parameters.shape
        n_features, dtype = self.X.shape[1], self.parameters.dtype
        by_column = self.device.upload(self.parameters.T.reshape(width, -1))
        for part, scores in folds.products_at(
            self.device, self.X, self.rows, by_column[:n_features]
        ):
            shifted = scores + by_column[-1] if width > n_features else scores
            yield part, shifted.T.astype(dtype, order="C").reshape(n_scores, n_points, -1)

    def _mean(self, by_row: Callable[[DeviceArray, DeviceArray], DeviceArray]) -> HostArray:
        device = self.device
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        total = device.xp.zeros(len(self.parameters))
        for part, scores in self._scores():
            values = by_row(scores, device.upload(self.labels[part]))
            # Not a product of matrices, whose rows could round differently and so break a tie.
            total += (values * device.upload(weights[part].astype(np.float64))).sum(axis=1)
        return device.download(total) / weights.sum(dtype=np.float64)

    def _hits(self, scores: DeviceArray, labels: DeviceArray) -> DeviceArray:
        return (scores[0] > 0 if len(scores) == 1 else scores.argmax(axis=0)) == labels

    def _log_likelihoods(self, scores: DeviceArray, labels: DeviceArray) -> DeviceArray:
        xp, epsilon = self.device.xp, float(np.finfo(scores.dtype).eps)
        if len(scores) == 1:
            positive = 1 / (1 + xp.exp(xp.minimum(-scores[0], 80)))
            own = xp.where(labels > 0, positive, 1 - positive)
        else:
            is_own = xp.arange(len(scores))[:, None, None] == labels
            own = (softmax(self.device, scores) * is_own).sum(axis=0)
        return xp.log(xp.clip(own, epsilon, 1 - epsilon))

    def _areas_under_roc(self) -> HostArray:
        device, xp = self.device, self.device.xp
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        by_class = np.stack([weights * (self.labels == label) for label in (0, 1)], dtype=float)
        by_class[0] = np.ldexp(by_class[0], 60 - np.frexp(by_class[0].sum())[1]).round()
        negative, positive = device.upload(by_class[0].astype(np.int64)), device.upload(by_class[1])
        by_point = xp.concatenate([each[0] for _, each in self._scores()], axis=1)
        areas = [twice_ordered_pairs(device, scores, negative, positive) for scores in by_point]
        return device.download(xp.stack(areas)) / (2 * by_class.sum(axis=1).prod())
