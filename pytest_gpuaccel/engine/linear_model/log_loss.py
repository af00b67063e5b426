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

    def of_flat(self, shape: tuple[int, ...], flat: HostArray) -> tuple[float, HostArray]:
        """Return the loss and its gradient, of a row for each score with any intercept last."""
        parameters = flat.reshape(1, *shape).astype(np.float64)
        data = self.X, self._labels, self.weights, self.total_weight
        losses, gradients = _evaluate(self.device, *data, parameters)
        return float(losses[0]), gradients.ravel()

    def on_device(self, parameters: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """As `of_flat`, for parameters on the device that have their shape."""
        xp, X, n_features = self.device.xp, self.X, self.X.shape[1]
        coef = parameters[:, :n_features].astype(X.dtype, order="C")
        has_intercepts = parameters.shape[1] > n_features
        intercepts = (
            parameters[:, -1].astype(X.dtype) if has_intercepts else xp.zeros(len(coef), X.dtype)
        )
        data = X, self._labels, self.weights, self.total_weight
        sums, coef_gradient = _sums(self.device, *data, coef, intercepts, len(coef))
        gradient = xp.empty(parameters.shape)
        gradient[:, :n_features], gradient[:, n_features:] = coef_gradient, sums[0, 1:, None]
        return sums[0, 0], gradient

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
        return _evaluate(self._device, self._X, self._labels, self._weights, 1.0, parameters)


def _evaluate(
    device: Device,
    X: Rows,
    labels: PerRow,
    weights: PerRow | None,
    total_weight: float,
    parameters: HostArray,
) -> tuple[HostArray, HostArray]:
    """Return each model's loss and gradient."""
    (_, n_scores, width), n_features = parameters.shape, X.shape[1]
    coef, intercepts = parameters[..., :n_features], parameters[..., n_features:].sum(axis=2)
    # Few transfers, since their latency is most of a small problem's time.
    packed = device.upload(np.append(coef, intercepts).astype(X.dtype))
    on_device = packed[: coef.size].reshape(-1, n_features), packed[coef.size :]
    found = _sums(device, X, labels, weights, total_weight, *on_device, n_scores)
    sums, coef_gradients = map(device.download, found)
    gradients = np.concatenate([coef_gradients.reshape(coef.shape), sums[:, 1:, None]], axis=2)
    return sums[:, 0], gradients[..., :width]


def _sums(
    device: Device,
    X: Rows,
    labels: PerRow,
    weights: PerRow | None,
    total_weight: float,
    coef: DeviceArray,
    intercepts: DeviceArray,
    n_scores: int,
) -> tuple[DeviceArray, DeviceArray]:
    """Return each model's loss followed by its intercepts' gradient, and the gradient of `coef`."""
    n_models = len(coef) // n_scores

    def of_block(
        X: Matrix, labels: DeviceArray, weights: DeviceArray | None
    ) -> tuple[DeviceArray, DeviceArray]:
        residuals = scores_by_sample(device, X, coef)
        n_partials = min(len(X), RESIDENT_THREADS // 4 // n_models)
        partials = device.xp.empty((n_partials, n_models, 1 + n_scores), np.float64)
        data = residuals, intercepts, labels, weights
        sizes = n_models, n_scores, len(X), total_weight, n_partials
        device.launch(_LOGISTIC_RESIDUALS, X.dtype, n_partials * n_models, *data, *sizes, partials)
        return reduce_on_device(device, partials), sums_over_samples(X, residuals)

    blocks = blocks_of(X, labels, weights)
    sums, coef_gradient = of_block(*next(blocks)[1:])
    for _, *block in blocks:
        block_sums, block_gradient = of_block(*block)
        sums += block_sums
        coef_gradient += block_gradient
    return sums, coef_gradient
