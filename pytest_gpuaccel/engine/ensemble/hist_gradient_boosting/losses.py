"""The loss, its gradients and its hessians. compute_gradients.cu has the equations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import percentiles
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import Booster
from pytest_gpuaccel.engine.refusals import RefusedInput

_COMPUTE_GRADIENTS = Kernel.for_module(__file__, "compute_gradients")
# In the order of compute_gradients.cu, where the loss of several classes comes last.
_LOSSES = ("squared_error", "absolute_error", "quantile", "poisson", "gamma", "log_loss")


class _LossSettings(NamedTuple):
    loss: int
    quantile: float
    n_outputs: int
    n_rows: int
    n_training_rows: int


class Objective:
    """Holds the raw predictions of the training and validation rows, and their gradients."""

    def __init__(
        self,
        device: Device,
        model: Booster,
        raw_predictions: DeviceArray,
        targets: HostArray,
        weights: tuple[HostArray | None, HostArray | None],
        n_training_rows: int,
    ) -> None:
        """In raw_predictions[output][row] the training rows come first, as they do in `weights`."""
        xp, (n_outputs, n_rows) = device.xp, raw_predictions.shape
        self._device, self._n_training_rows = device, n_training_rows
        self._is_weighted = weights[0] is not None
        self.raw_predictions = raw_predictions
        self._targets = device.upload(targets)
        sizes = n_training_rows, n_rows - n_training_rows
        parts = list(zip(weights, sizes, strict=True))
        self._total_weights = [size if own is None else own.sum() for own, size in parts]
        self._weights = None
        if any(own is not None for own in weights):
            self._weights = device.upload_joined([np.ones(n) if w is None else w for w, n in parts])

        self._name = model.loss
        self._quantile = float(getattr(model, "quantile", None) or 0.5)  # a classifier has none
        self._settings = _LossSettings(
            loss=_LOSSES.index(self._name) + (n_outputs > 1),
            quantile=self._quantile,
            n_outputs=n_outputs,
            n_rows=n_rows,
            n_training_rows=n_training_rows,
        )
        self._softmax_terms = xp.empty((n_rows, 2), np.float64) if n_outputs > 1 else None
        self.gradient_pairs = xp.empty((n_outputs, n_training_rows, 2), np.float32)
        self.max_magnitudes = xp.zeros((n_outputs, 2), np.uint32)
        self._threads = min(n_rows, RESIDENT_THREADS)
        self._loss_partials = xp.empty((-(-self._threads // BLOCK_THREADS), 2), np.float64)

    def update(self, *, with_losses: bool) -> None:
        """Compute the gradients, the hessians and their largest magnitudes anew."""
        self._device.launch(
            _COMPUTE_GRADIENTS,
            None,
            self._threads,
            *(self._settings, self.raw_predictions, self._targets, self._weights),
            *(self._softmax_terms, self.gradient_pairs, self.max_magnitudes),
            self._loss_partials if with_losses else None,
        )

    def mean_losses(self, n_parts: int) -> list[float]:
        """Return the last update's mean loss on the training rows, then on the validation rows."""
        if not all(self._total_weights[:n_parts]):
            raise RefusedInput
        sums = self._device.download(self._loss_partials).sum(axis=0)
        return [sums[part] / self._total_weights[part] for part in range(n_parts)]

    @property
    def updates_leaf_values(self) -> bool:
        """Whether a leaf's value is a percentile of its residuals, in place of a Newton step."""
        return self._name in ("absolute_error", "quantile")

    def leaf_values(self, nodes: HostArray, leaves: DeviceArray) -> HostArray:
        """Return that percentile for each node, given the leaf of each training row."""
        xp, n_training_rows = self._device.xp, self._n_training_rows
        residuals = self._targets[:n_training_rows] - self.raw_predictions[0, :n_training_rows]
        order = xp.argsort(residuals)
        order = order[xp.argsort(leaves[order], kind="stable")]
        weights = self._weights[order] if self._is_weighted and self._weights is not None else None
        sizes = np.where(nodes["left"], 0, nodes["n_rows"])
        percent, method = 100 * self._quantile, percentiles.Method.LINEAR
        if self._name == "absolute_error":
            percent, method = 50, percentiles.Method.MEDIAN
        segments = sizes.cumsum() - sizes, sizes, np.array([percent], np.float64)
        return percentiles.of_segments(self._device, residuals[order], weights, *segments, method)[
            :, 0
        ]
