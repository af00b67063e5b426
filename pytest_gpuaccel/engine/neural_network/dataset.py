"""A fit's input, and the few rows that stand for it in scikit-learn's own `fit`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, FLOATS, Job, UserInput
from pytest_gpuaccel.engine.labels import are_mostly_distinct, encode_labels
from pytest_gpuaccel.engine.neural_network import _sklearn
from pytest_gpuaccel.engine.neural_network._sklearn import Perceptron
from pytest_gpuaccel.engine.neural_network.network import Targets, Trainer, Weights
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput


@dataclass(frozen=True)
class Dataset:
    job: Job[Perceptron]
    X: Matrix
    # The targets that scikit-learn gets to check and to encode.
    y: Any
    # Each sample's place in `y`, or None where that has them all.
    places: HostArray | None
    weights: HostArray | None

    @classmethod
    def load(
        cls, job: Job[Perceptron], X: UserInput, y: UserInput, weights: UserInput, *, reset: bool
    ) -> Dataset:
        """Validate the input, and upload `X`."""
        has_labels = is_classifier(job.model)
        features, targets = job.validate_with_target(
            *(X, y),
            reset=reset,
            accept_sparse=COMPRESSED,
            dtype=FLOATS,
            multi_output=True,
            y_numeric=not has_labels,
        )
        rows, places = job.load(features), None
        if has_labels and not sparse.issparse(targets) and targets.size == len(targets):
            classes, numbers = encode_labels(targets.ravel())
            if not are_mostly_distinct(len(targets), len(classes)):
                targets, places = classes.repeat(2).reshape(-1, *targets.shape[1:]), 2 * numbers
        checked = _sklearn.check_weights(weights, np.broadcast_to(rows.dtype.type(), rows.shape))
        return cls(job, rows, targets, places, checked)

    @property
    def placeholder(self) -> HostArray:
        """Rows of zeros for `y`, which take no memory."""
        return np.broadcast_to(self.X.dtype.type(), (self.y.shape[0], self.X.shape[1]))

    def targets_at(self, encoded: HostArray, rows: HostArray | slice) -> HostArray:
        """Return some samples' targets, given scikit-learn's encoding of `y`."""
        places = rows if self.places is None else self.places[rows]
        return encoded[places]

    def trainer(self, start: Weights, encoded: HostArray, batch_size: int) -> Trainer:
        """Return one for the model's network, in the precision of NumPy's `X @ coefs_[0]`."""
        job, model = self.job, self.job.model
        sizes = [self.X.shape[1], *map(len, start.intercepts[:-1]), encoded.shape[1]]
        shapes = [(*coef.shape, *bias.shape) for coef, bias in zip(*start, strict=True)]
        if shapes != list(zip(sizes, sizes[1:], sizes[1:], strict=False)):
            raise RefusedInput(EDITED_MODEL)
        if model.n_layers_ != len(sizes) or len(layer_sizes(model)) + 2 != len(sizes):
            raise RefusedInput(EDITED_MODEL)
        dtype = np.result_type(self.X.dtype, *start.coefs)
        targets = Targets(
            job.put(encoded, dtype), job.put(self.places, np.int32), job.put(self.weights, dtype)
        )
        activations = model.activation, model.out_activation_
        X = self.X.astype(dtype, copy=False)
        return Trainer(job.device, X, targets, sizes, activations, batch_size)


def layer_sizes(model: Perceptron) -> list[int]:
    """Return `hidden_layer_sizes`, which can be one number."""
    return np.ravel(model.hidden_layer_sizes).tolist()
