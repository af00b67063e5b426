"""Early stopping: a score after each iteration, on the training rows and any held out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import check_scoring

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import Booster
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.dataset import Dataset
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.losses import Objective

_SCORED_METHODS = ("predict", "predict_proba", "decision_function", "score")


class _ScoredRows(NamedTuple):
    """Some rows of the dataset, with a scorer's arguments for them. Its `X` is their bins."""

    indices: DeviceArray
    bins: HostArray
    y: HostArray
    weights: HostArray | None


class EarlyStopping:
    """Keeps the model's `train_score_` and `validation_score_` during a fit."""

    def __init__(
        self,
        device: Device,
        model: Booster,
        dataset: Dataset,
        objective: Objective,
        *,
        is_warm: bool,
    ) -> None:
        self._device, self._model, self._objective = device, model, objective
        self._n_parts = 1 + (len(dataset.targets) > dataset.n_training_rows)
        self.by_loss = bool(model.do_early_stopping_) and model.scoring == "loss"
        model.train_score_ = np.asarray(model.train_score_).tolist() if is_warm else []
        model.validation_score_ = np.asarray(model.validation_score_).tolist() if is_warm else []
        self._samples = []
        if model.do_early_stopping_ and not self.by_loss:
            if not is_warm:
                _sklearn.set_scorer(model, check_scoring(model, model.scoring))
            n_train, (weights, validation_weights) = dataset.n_training_rows, dataset.weights
            chosen = _sklearn.scored_rows(model, dataset.targets[:n_train])
            parts = [(chosen, None if weights is None else weights[chosen])]
            parts.append((np.arange(n_train, len(dataset.targets)), validation_weights))
            self._samples = [self._sample(dataset, *part) for part in parts[: self._n_parts]]

    def _sample(self, dataset: Dataset, rows: HostArray, weights: HostArray | None) -> _ScoredRows:
        chosen, y = self._device.upload(rows), dataset.targets[rows]
        bins = self._device.download(dataset.binned[chosen])[:, : len(dataset.feature_info)]
        model, labels = self._model, y
        if isinstance(model, HistGradientBoostingClassifier):
            labels = model.classes_[y.astype(int)]
        return _ScoredRows(chosen, np.ascontiguousarray(bins), labels, weights)

    def record(self) -> bool:
        """Record the present scores, and return whether to stop."""
        model = self._model
        if not model.do_early_stopping_:
            return False
        if self.by_loss:
            scores = [-loss for loss in self._objective.mean_losses(self._n_parts)]
        else:
            scores = [self._score(sample) for sample in self._samples]
        histories = (model.train_score_, model.validation_score_)[: self._n_parts]
        for history, score in zip(histories, scores, strict=True):
            history.append(score)
        return _sklearn.should_stop(model, histories[-1])

    def _score(self, rows: _ScoredRows) -> float:
        raw_predictions = self._device.download(self._objective.raw_predictions[:, rows.indices]).T
        methods = [name for name in _SCORED_METHODS if hasattr(type(self._model), name)]
        return _sklearn.call_scorer(
            self._model, rows.bins, rows.y, rows.weights, raw_predictions, methods
        )

    def finish(self) -> None:
        """Turn the lists of scores into arrays."""
        for name in ("train_score_", "validation_score_"):
            setattr(self._model, name, np.asarray(getattr(self._model, name)))
