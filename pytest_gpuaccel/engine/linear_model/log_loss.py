"""The mean log loss of a linear classifier, and its gradient."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.columns import reduce_partials
from pytest_gpuaccel.engine.primitives.sparse import Matrix, scores_by_sample, sums_over_samples

_LOGISTIC_RESIDUALS = Kernel.for_module(__file__, "logistic_residuals")


class LogLoss:
    def __init__(
        self, device: Device, X: Matrix, labels: HostArray, weights: HostArray | None
    ) -> None:
        self.device = device
        self.X = X
        self._labels = device.upload(labels.astype(np.int32))
        self.weights = None if weights is None else device.upload(weights.astype(np.float64))
        self.has_negative_weight = weights is not None and bool(weights.min() < 0)
        self.total_weight = float(len(X) if weights is None else weights.sum(dtype=np.float64))

    def __call__(
        self, slopes: HostArray, intercepts: HostArray
    ) -> tuple[float, HostArray, HostArray]:
        """The loss and its gradient for each argument. One row of slopes is a binary model."""
        device, X = self.device, self.X
        # Few transfers, since their latency is most of a small problem's time.
        packed = device.upload(np.append(slopes, intercepts).astype(X.dtype))
        residuals = scores_by_sample(device, X, packed[: slopes.size].reshape(slopes.shape))
        lanes = min(len(X), RESIDENT_THREADS // 4)
        partials = device.xp.empty((lanes, 1 + len(slopes)), np.float64)
        data = residuals, packed[slopes.size :], self._labels, self.weights
        sizes = len(slopes), len(X), self.total_weight, lanes
        device.launch(_LOGISTIC_RESIDUALS, X.dtype, lanes, *data, *sizes, partials)
        by_slope = sums_over_samples(X, residuals)
        sums = reduce_partials(device, partials)
        return float(sums[0]), device.download(by_slope), sums[1:]

    def release(self) -> None:
        """SciPy's optimiser leaves its objective in a reference cycle, with our GPU memory."""
        del self.X, self._labels, self.weights
