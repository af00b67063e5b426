"""Early stopping: a score after each iteration, on the training rows and any held out."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.examples import Examples
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting.losses import Objective

_SCORED_METHODS = ("predict", "predict_proba", "decision_function", "score")


class Monitor:
    def __init__(
        self, device: Device, model: Any, examples: Examples, objective: Objective, *, is_warm: bool
    ) -> None:
        self._device, self._model, self._objective = device, model, objective
        self._parts = 1 + (len(examples.targets) > examples.rows)
        self.by_loss = bool(model.do_early_stopping_) and model.scoring == "loss"
        model.train_score_ = model.train_score_.tolist() if is_warm else []
        model.validation_score_ = model.validation_score_.tolist() if is_warm else []
        self._samples = []
        if model.do_early_stopping_ and not self.by_loss:
            if not is_warm:
                _sklearn.set_booster_scorer(model, check_scoring(model, model.scoring))
            rows, (weights, other_weights) = examples.rows, examples.weights
            chosen = _sklearn.scored_rows(model, examples.targets[:rows])
            parts = [(chosen, None if weights is None else weights[chosen])]
            parts.append((np.arange(rows, len(examples.targets)), other_weights))
            self._samples = [self._sample(examples, *part) for part in parts[: self._parts]]

    def _sample(self, examples: Examples, rows: HostArray, weights: Any) -> tuple[Any, ...]:
        """Which rows; and the arguments of a scorer, for which X is their bins."""
        chosen, y = self._device.upload(rows), examples.targets[rows]
        bins = self._device.download(examples.binned[chosen])[:, : len(examples.columns)]
        labels = self._model.classes_[y.astype(int)] if is_classifier(self._model) else y
        return chosen, np.ascontiguousarray(bins), labels, weights

    def record(self) -> bool:
        """Whether to stop."""
        model = self._model
        if not model.do_early_stopping_:
            return False
        if self.by_loss:
            scores = [-loss for loss in self._objective.mean_losses(self._parts)]
        else:
            scores = [self._score(*sample) for sample in self._samples]
        histories = (model.train_score_, model.validation_score_)[: self._parts]
        for history, score in zip(histories, scores, strict=True):
            history.append(score)
        return _sklearn.should_stop_boosting(model, histories[-1])

    def _score(self, chosen: Any, bins: HostArray, y: HostArray, weights: Any) -> float:
        raw = self._device.download(self._objective.scores[:, chosen]).T
        methods = [name for name in _SCORED_METHODS if hasattr(type(self._model), name)]
        return _sklearn.score_booster(self._model, bins, y, weights, raw, methods)

    def finish(self) -> None:
        model = self._model
        model.train_score_ = np.asarray(model.train_score_)
        model.validation_score_ = np.asarray(model.validation_score_)
