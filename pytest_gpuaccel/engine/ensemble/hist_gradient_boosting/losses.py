"""The scores of the training and validation rows, and what the loss makes of them."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import percentiles
from pytest_gpuaccel.engine.refusals import RefusedInput

_LOSS_SLOPES = Kernel.for_module(__file__, "loss_slopes")
# In the order of loss_slopes.cu, where the loss of several classes comes last.
_LOSSES = ("squared_error", "absolute_error", "quantile", "poisson", "gamma", "log_loss")


class Objective:
    def __init__(
        self,
        device: Device,
        model: Any,
        scores: DeviceArray,
        targets: HostArray,
        weights: tuple[HostArray | None, HostArray | None],
        rows: int,
    ) -> None:
        """Of scores[output][row], the first `rows` are for training. Each part has its weights."""
        xp, (outputs, all_rows) = device.xp, scores.shape
        self._device, self._rows, self._is_weighted = device, rows, weights[0] is not None
        self.scores = scores
        self._targets = device.upload(targets)
        sizes = rows, all_rows - rows
        parts = list(zip(weights, sizes, strict=True))
        self._totals = [size if own is None else own.sum() for own, size in parts]
        self._weights = None
        if any(own is not None for own in weights):
            self._weights = device.upload_joined([np.ones(n) if w is None else w for w, n in parts])

        self._name = model.loss
        self._quantile = 0.5 if is_classifier(model) else float(model.quantile or 0.5)
        self._norms = xp.empty((all_rows, 2), np.float64) if outputs > 1 else None
        self.slopes = xp.empty((outputs, rows, 2), np.float32)
        self.peaks = xp.zeros((outputs, 2), np.uint32)
        self._threads = min(all_rows, RESIDENT_THREADS)
        self._losses = xp.empty((-(-self._threads // BLOCK_THREADS), 2), np.float64)

    def update(self, *, with_losses: bool) -> None:
        """The slopes and their peaks, by the present scores."""
        outputs, all_rows = self.scores.shape
        self._device.launch(
            _LOSS_SLOPES,
            None,
            self._threads,
            *(self.scores, outputs, all_rows, self._rows, self._targets, self._weights),
            *(_LOSSES.index(self._name) + (outputs > 1), self._quantile, self._norms),
            *(self.slopes, self.peaks, self._losses if with_losses else None),
        )

    def mean_losses(self, parts: int) -> list[float]:
        """As of the last update: that of the training rows, and then of the validation rows."""
        if not all(self._totals[:parts]):
            raise RefusedInput
        sums = self._device.download(self._losses).sum(axis=0)
        return [sums[part] / self._totals[part] for part in range(parts)]

    @property
    def sets_leaves(self) -> bool:
        """Whether a leaf's value is a percentile of its residuals, and not the tree's own."""
        return self._name in ("absolute_error", "quantile")

    def leaf_values(self, nodes: HostArray, leaves: DeviceArray) -> HostArray:
        xp, rows = self._device.xp, self._rows
        residuals = self._targets[:rows] - self.scores[0, :rows]
        order = xp.argsort(residuals)
        order = order[xp.argsort(leaves[order], kind="stable")]
        weights = self._weights[order] if self._is_weighted and self._weights is not None else None
        sizes = np.where(nodes["left"], 0, nodes["rows"])
        percent, method = 100 * self._quantile, percentiles.Method.LINEAR
        if self._name == "absolute_error":
            percent, method = 50, percentiles.Method.MEDIAN
        runs = sizes.cumsum() - sizes, sizes, np.array([percent], np.float64)
        return percentiles.of_runs(self._device, residuals[order], weights, *runs, method)[:, 0]
