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
from pytest_gpuaccel.engine.primitives.streamed import PerRow, Rows, blocks_of, put_beside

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
        data = self.X, self._labels, self.weights, self.total_weight
        sums, coef_gradient = _evaluate(self.device, *data, coef[None], intercepts[None])
        return float(sums[0, 0]), coef_gradient[0], sums[0, 1:]

    def release(self) -> None:
        """Free the GPU memory. SciPy's optimiser leaves its objective in a reference cycle."""
        del self.X, self._labels, self.weights


class StackedLogLoss:
    """The losses of several models on the same samples, which share each pass over them.

    `weights` has a row for each model, which adds up to 1.
    """

    def __init__(self, device: Device, X: Rows, labels: HostArray, weights: HostArray) -> None:
        self._device, self._X = device, X
        self._labels = put_beside(device, X, labels.astype(np.int32))
        self._weights = put_beside(device, X, weights.T)

    def __call__(self, parameters: HostArray) -> tuple[HostArray, HostArray]:
        """Return the losses and their gradients, by model and score, with any intercept last."""
        n_features = self._X.shape[1]
        coef, intercepts = parameters[..., :n_features], parameters[..., n_features:].sum(axis=2)
        data = self._X, self._labels, self._weights, 1.0
        sums, coef_gradients = _evaluate(self._device, *data, coef, intercepts)
        gradients = np.concatenate([coef_gradients, sums[:, 1:, None]], axis=2)
        return sums[:, 0], gradients[..., : parameters.shape[2]]


def _evaluate(
    device: Device,
    X: Rows,
    labels: PerRow,
    weights: PerRow | None,
    total_weight: float,
    coef: HostArray,
    intercepts: HostArray,
) -> tuple[HostArray, HostArray]:
    """Return each model's loss followed by its intercepts' gradient, and the gradient of `coef`."""
    n_models, n_scores, n_features = coef.shape
    # Few transfers, since their latency is most of a small problem's time.
    packed = device.upload(np.append(coef, intercepts).astype(X.dtype))
    rows_of_coef, device_intercepts = (
        packed[: coef.size].reshape(-1, n_features),
        packed[coef.size :],
    )

    def of_block(
        X: Matrix, labels: DeviceArray, weights: DeviceArray | None
    ) -> tuple[DeviceArray, DeviceArray]:
        residuals = scores_by_sample(device, X, rows_of_coef)
        n_partials = min(len(X), RESIDENT_THREADS // 4 // n_models)
        partials = device.xp.empty((n_partials, n_models, 1 + n_scores), np.float64)
        data = residuals, device_intercepts, labels, weights
        sizes = n_models, n_scores, len(X), total_weight, n_partials
        device.launch(_LOGISTIC_RESIDUALS, X.dtype, n_partials * n_models, *data, *sizes, partials)
        return reduce_on_device(device, partials), sums_over_samples(X, residuals)

    blocks = blocks_of(X, labels, weights)
    sums, coef_gradient = of_block(*next(blocks)[1:])
    for _, *block in blocks:
        block_sums, block_gradient = of_block(*block)
        sums += block_sums
        coef_gradient += block_gradient
    return device.download(sums), device.download(coef_gradient).reshape(coef.shape)
