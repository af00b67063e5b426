"""The rows that `early_stopping` holds out, their score, and the weights that scored best."""

from __future__ import annotations

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.metrics import accuracy, r2
from pytest_gpuaccel.engine.neural_network import _sklearn, prediction
from pytest_gpuaccel.engine.neural_network.dataset import Dataset
from pytest_gpuaccel.engine.neural_network.network import Trainer
from pytest_gpuaccel.engine.primitives.columns import all_finite
from pytest_gpuaccel.engine.primitives.sparse import take_rows
from pytest_gpuaccel.engine.refusals import RefusedInput


class ValidationSet:
    """Making one draws the split."""

    def __init__(self, data: Dataset, encoded: HostArray) -> None:
        self._job, model = data.job, data.job.model
        is_stratified = is_classifier(model) and encoded.shape[1] == 1
        self.training_rows, held_out = train_test_split(
            np.arange(len(data.X), dtype=np.int32),
            random_state=_sklearn.generator(model),
            test_size=model.validation_fraction,
            stratify=data.targets_at(encoded, slice(None))[:, 0] if is_stratified else None,
        )
        if len(held_out) < 2:
            raise RefusedInput
        self._X = take_rows(data.X, data.job.put(held_out, np.int64))
        self._weights = None if data.weights is None else data.weights[held_out]
        self._y = data.targets_at(encoded, held_out)
        if is_classifier(model):
            self._y = prediction.choices(model, self._y.T)
        # None until an epoch beats the model's best score so far.
        self.best_parameters: DeviceArray | None = None

    def has_stalled(self, trainer: Trainer) -> bool:
        """Record the score of the present weights, and tell whether it gained under `tol`."""
        model, score = self._job.model, self._score(trainer)
        model.validation_scores_ = [*model.validation_scores_, score]
        if model.verbose:
            print(f"Validation score: {score:f}")
        has_stalled = bool(score < model.best_validation_score_ + model.tol)
        if score > model.best_validation_score_:
            model.best_validation_score_ = score
            self.best_parameters = trainer.network.parameters.copy()
        return has_stalled

    def _score(self, trainer: Trainer) -> float:
        job = self._job
        layers = [(each[:-1], each[-1]) for each in trainer.layers_of(trainer.network.parameters)]
        outputs = prediction.forward(job, self._X.astype(trainer.X.dtype, copy=False), layers)
        if is_classifier(job.model):
            predicted = job.device.download(prediction.choices(job.model, outputs))
            return accuracy(self._y, predicted, self._weights)
        values = job.device.xp.ascontiguousarray(outputs.T)
        return r2(job, values, self._y, self._weights) if all_finite(job.device, values) else np.nan
