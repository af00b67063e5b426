"""The forward pass of a fitted network, and the labels, probabilities and scores that follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.metrics import accuracy, r2
from pytest_gpuaccel.engine.neural_network import _sklearn
from pytest_gpuaccel.engine.neural_network._sklearn import Perceptron
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.probabilities import log, warn_of_zeros
from pytest_gpuaccel.engine.primitives.softmax import softmax
from pytest_gpuaccel.engine.primitives.sparse import Matrix, scores_by_sample
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput

_Array = TypeVar("_Array", HostArray, DeviceArray)
_Layers = Sequence[tuple[DeviceArray, DeviceArray]]


def forward(job: Job[Perceptron], X: Matrix, layers: _Layers) -> DeviceArray:
    """Return outputs[unit][row], given each layer's coefficients and intercepts."""
    device, model = job.device, job.model
    widest = max(len(intercepts) for _, intercepts in layers)
    activations = [model.activation] * (len(layers) - 1) + [model.out_activation_]
    blocks = []
    for rows in row_blocks(len(X), 16 * widest, beside=X.nbytes):
        values = scores_by_sample(device, X[rows], layers[0][0].T)
        for depth, (coefs, intercepts) in enumerate(layers):
            values = coefs.T @ values if depth else values
            values += intercepts[:, None]
            values = _activate(device, activations[depth], values)
        blocks.append(values)
    return blocks[0] if len(blocks) == 1 else device.xp.concatenate(blocks, axis=1)


def _activate(device: Device, activation: str, values: DeviceArray) -> DeviceArray:
    xp = device.xp
    if activation == "relu":
        return xp.maximum(values, 0, out=values)
    if activation == "logistic":
        return xp.exp(-xp.logaddexp(0, -values))
    if activation == "softmax":
        return softmax(device, values)
    return values if activation == "identity" else getattr(xp, activation)(values, out=values)


def choices(model: Perceptron, outputs: _Array) -> _Array:
    """Return each row's class index from outputs[unit][row], or its flags if it is multilabel."""
    binarizer = _sklearn.binarizer(model)
    if binarizer.y_type_ == "multiclass":
        return outputs.argmax(axis=0)
    if len(outputs) > 1:
        return (outputs > 0.5).T.copy()
    return (outputs[0] > 0.5) * (len(binarizer.classes_) - 1)


def _map_outputs(
    job: Job[Perceptron], X: UserInput, finish: Callable[[DeviceArray], DeviceArray]
) -> Output:
    """Apply `finish` to the outputs, in the precision of NumPy's products."""
    model = job.model
    features = job.validate(X, reset=False, dtype="numeric", accept_sparse=COMPRESSED)
    dtype = np.result_type(features.array.dtype, *(each.dtype for each in model.coefs_))
    if not len(model.coefs_) == len(model.intercepts_) == model.n_layers_ - 1:
        raise RefusedInput(EDITED_MODEL)

    def upload() -> tuple[DeviceArray, ...]:
        return tuple(job.put(each, dtype) for each in (*model.coefs_, *model.intercepts_))

    def compute(rows: Matrix) -> DeviceArray:
        arrays = job.resident(("layers", dtype), upload, ("coefs_", "intercepts_"))
        layers = list(zip(arrays, arrays[len(arrays) // 2 :], strict=False))
        return job.device.xp.ascontiguousarray(finish(forward(job, rows, layers)))

    return job.map_rows(features, compute, dtype, only_reads=True)


def predict_proba(job: Job[MLPClassifier], X: UserInput) -> Output:
    return _map_outputs(job, X, lambda outputs: _probabilities(job.device, outputs))


def predict_log_proba(job: Job[MLPClassifier], X: UserInput) -> Output:
    device = job.device
    logs = _map_outputs(job, X, lambda outputs: log(device, _probabilities(device, outputs)))
    return warn_of_zeros(logs)


def _probabilities(device: Device, outputs: DeviceArray) -> DeviceArray:
    return outputs.T if len(outputs) > 1 else device.xp.stack([1 - outputs[0], outputs[0]], axis=1)


def _labels(job: Job[MLPClassifier], X: UserInput) -> Any:
    chosen = _map_outputs(job.to_host, X, lambda outputs: choices(job.model, outputs))
    binarizer = _sklearn.binarizer(job.model)
    if chosen.ndim == 1:
        return binarizer.classes_[cast("HostArray", chosen)]
    return binarizer.inverse_transform(chosen)


def _predict_labels(job: Job[MLPClassifier], X: UserInput) -> Output:
    labels = _labels(job, X)
    return output_labels(job, labels) if isinstance(labels, np.ndarray) else labels


def _score_labels(
    job: Job[MLPClassifier], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    return accuracy(y, _labels(job, X), sample_weight)


def _predict_values(job: Job[MLPRegressor], X: UserInput) -> Output:
    return _map_outputs(job, X, lambda outputs: outputs.T if len(outputs) > 1 else outputs[0])


def _score_values(
    job: Job[MLPRegressor], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    return r2(job, _predict_values(job.on_device, X), y, sample_weight)


CLASSIFIER_METHODS: dict[str, Callable[..., object]] = {
    "predict": _predict_labels,
    "predict_log_proba": predict_log_proba,
    "predict_proba": predict_proba,
    "score": _score_labels,
}
REGRESSOR_METHODS: dict[str, Callable[..., object]] = {
    "predict": _predict_values,
    "score": _score_values,
}
