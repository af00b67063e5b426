"""The mean log loss of a linear classifier, and its gradient."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.backends.cupy.numerics.columns import fold
from pytest_gpuaccel.device.interface import (
    RESIDENT_THREADS,
    Device,
    DeviceArray,
    HostArray,
    Kernel,
)

_LOGISTIC_RESIDUALS = Kernel.beside(__file__, "logistic_residuals")


class LogLoss:
    def __init__(
        self, device: Device, X: DeviceArray, labels: HostArray, weights: HostArray | None
    ) -> None:
        self._device = device
        self._X = X
        self._labels = device.upload(labels.astype(np.int32))
        self._weights = None if weights is None else device.upload(weights.astype(np.float64))
        self.total_weight = float(len(X) if weights is None else weights.sum(dtype=np.float64))

    def __call__(
        self, slopes: HostArray, intercepts: HostArray
    ) -> tuple[float, HostArray, HostArray]:
        """The loss and its gradient for each argument. One row of slopes is a binary model."""
        device, X = self._device, self._X
        # Few transfers, since their latency is most of a small problem's time.
        packed = device.upload(np.append(slopes, intercepts).astype(X.dtype))
        residuals = packed[: slopes.size].reshape(slopes.shape) @ X.T
        lanes = min(len(X), RESIDENT_THREADS // 4)
        partials = device.xp.empty((lanes, 1 + len(slopes)), np.float64)
        data = residuals, packed[slopes.size :], self._labels, self._weights
        sizes = len(slopes), len(X), self.total_weight, lanes
        device.launch(_LOGISTIC_RESIDUALS, X.dtype, lanes, *data, *sizes, partials)
        by_slope = residuals @ X
        sums = fold(device, partials)
        return float(sums[0]), device.download(by_slope), sums[1:]

    def release(self) -> None:
        """SciPy's optimiser leaves its objective in a reference cycle, with our GPU memory."""
        del self._X, self._labels, self._weights
