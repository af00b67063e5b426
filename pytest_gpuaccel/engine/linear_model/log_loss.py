"""The weighted mean log loss of a linear classifier, and its gradient.

With scores `z = X @ coef.T + intercepts`, and sample weights s scaled to add up to 1:

    loss = sum(s * (logsumexp(z) - z[label]))
    residuals = s * (softmax(z) - one_hot(label))

The gradient is `residuals.T @ X` for the coefficients, and the residuals' sum for the intercepts.
A binary model has only the second class's score, and the first class scores 0.
"""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.columns import reduce_on_device
from pytest_gpuaccel.engine.primitives.sparse import Matrix, scores_by_sample, sums_over_samples
from pytest_gpuaccel.engine.primitives.streamed import Rows, blocks_of, put_beside

_LOGISTIC_RESIDUALS = Kernel.for_module(__file__, "logistic_residuals")


class LogLoss:
    """The loss on one set of samples, which stay on the device or are streamed at each call."""

    def __init__(
        self, device: Device, X: Rows, labels: HostArray, weights: HostArray | None
    ) -> None:
        self.device = device
        self.X = X
        self._labels = put_beside(device, X, labels.astype(np.int32))
        self.weights = (
            None if weights is None else put_beside(device, X, weights.astype(np.float64))
        )
        self.has_negative_weight = weights is not None and bool(weights.min() < 0)
        self.total_weight = float(len(X) if weights is None else weights.sum(dtype=np.float64))

    def __call__(
        self, coef: HostArray, intercepts: HostArray
    ) -> tuple[float, HostArray, HostArray]:
        """Return the loss and its gradient for each argument. A binary `coef` has one row."""
        device = self.device
        # Few transfers, since their latency is most of a small problem's time.
        packed = device.upload(np.append(coef, intercepts).astype(self.X.dtype))
        parameters = packed[: coef.size].reshape(coef.shape), packed[coef.size :]
        blocks = blocks_of(self.X, self._labels, self.weights)
        sums, coef_gradient = self._of_block(*parameters, *next(blocks)[1:])
        for _, *block in blocks:
            block_sums, block_gradient = self._of_block(*parameters, *block)
            sums += block_sums
            coef_gradient += block_gradient
        on_host = device.download(sums)
        return float(on_host[0]), device.download(coef_gradient), on_host[1:]

    def _of_block(
        self,
        coef: DeviceArray,
        intercepts: DeviceArray,
        X: Matrix,
        labels: DeviceArray,
        weights: DeviceArray | None,
    ) -> tuple[DeviceArray, DeviceArray]:
        """Return these rows' part of the loss with the intercepts' gradient, and of `coef`'s."""
        device = self.device
        residuals = scores_by_sample(device, X, coef)
        n_partials = min(len(X), RESIDENT_THREADS // 4)
        partials = device.xp.empty((n_partials, 1 + len(coef)), np.float64)
        data = residuals, intercepts, labels, weights
        sizes = len(coef), len(X), self.total_weight, n_partials
        device.launch(_LOGISTIC_RESIDUALS, X.dtype, n_partials, *data, *sizes, partials)
        return reduce_on_device(device, partials), sums_over_samples(X, residuals)

    def release(self) -> None:
        """Free the GPU memory. SciPy's optimiser leaves its objective in a reference cycle."""
        del self.X, self._labels, self.weights
