"""The epochs of Adam and SGD, with scikit-learn's batches. The host waits once for each epoch."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from pytest_gpuaccel.compat.sklearn_private import call_from
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.neural_network import _sklearn, optimizers
from pytest_gpuaccel.engine.neural_network._sklearn import HostOptimizer, Perceptron
from pytest_gpuaccel.engine.neural_network.dataset import Dataset
from pytest_gpuaccel.engine.neural_network.early_stopping import ValidationSet
from pytest_gpuaccel.engine.neural_network.network import Trainer, Weights
from pytest_gpuaccel.engine.refusals import RefusedInput

_AUTO_BATCH_SIZE = 200


class _Shuffler:
    """Draws each epoch's order of the rows. It can do so early, while the GPU is at work."""

    def __init__(self, model: Perceptron, rows: HostArray) -> None:
        self._generator = _sklearn.generator(model) if model.shuffle else None
        self._rows, self._is_ready = rows, False
        self._state_before: Any = None

    def prepare(self) -> None:
        if self._generator and not self._is_ready:
            self._state_before, self._is_ready = self._generator.get_state(legacy=False), True
            self._generator.shuffle(self._rows)

    def take(self) -> HostArray:
        self.prepare()
        self._is_ready = False
        return self._rows

    def put_back(self) -> None:
        """Undo the draws of an order that no epoch took."""
        if self._generator and self._is_ready:
            self._generator.set_state(self._state_before)


def solve(data: Dataset, encoded: HostArray, *, is_incremental: bool) -> None:
    """Train the model from its present weights. `encoded` is scikit-learn's form of the targets."""
    model, device = data.job.model, data.job.device
    if model.early_stopping and is_incremental:
        raise RefusedInput
    validation = ValidationSet(data, encoded) if model.early_stopping else None
    rows = validation.training_rows if validation else np.arange(len(data.X), dtype=np.int32)
    start = Weights(model.coefs_, model.intercepts_)
    trainer = data.trainer(start, encoded, _batch_size(model, len(rows)))
    trainer.set_parameters(trainer.upload(start))
    host = _sklearn.start_optimizer(model, is_incremental=is_incremental)
    optimizer, shuffler = optimizers.upload(trainer, host, model.alpha), _Shuffler(model, rows)
    as_loss = _sklearn.loss_type(model, encoded, trainer.X.dtype, data.weights)
    model.n_iter_, model.loss_curve_ = 0, [*model.loss_curve_]
    try:
        for left in reversed(range(1 if is_incremental else model.max_iter)):
            order = shuffler.take()
            totals = _total_weights(data.weights, order, trainer.batch_size)
            steps = np.column_stack([totals, optimizers.advance(host, len(totals))])
            loss = trainer.train(optimizer, device.upload(order), steps)
            if left:
                shuffler.prepare()
            device.wait()
            _record_epoch(model, as_loss(device.download(loss)[0] / len(rows)), len(rows))
            has_stalled = validation.has_stalled(trainer) if validation else _has_stalled(model)
            if _stops(model, host, has_stalled=has_stalled):
                break
            if not (left or is_incremental):
                _warn_of_max_iter(model)
    except KeyboardInterrupt:  # scikit-learn keeps what it has learned so far
        _warn("Training interrupted by user.")
    shuffler.put_back()
    optimizers.download(trainer, optimizer, host)
    _set_weights(model, trainer, validation)


def _batch_size(model: Perceptron, n_rows: int) -> int:
    if model.batch_size == "auto":
        return min(_AUTO_BATCH_SIZE, n_rows)
    if model.batch_size > n_rows:
        _warn("Got `batch_size` less than 1 or larger than sample size. It is going to be clipped")
    return min(int(model.batch_size), n_rows)


def _total_weights(weights: HostArray | None, order: HostArray, batch_size: int) -> HostArray:
    starts = np.arange(0, len(order), batch_size)
    if weights is None:
        return np.minimum(len(order) - starts, batch_size)
    totals = np.add.reduceat(weights[order], starts, dtype=np.float64)
    if not totals.all():  # scikit-learn divides by each
        raise RefusedInput
    return totals


def _record_epoch(model: Perceptron, loss: float, n_rows: int) -> None:
    model.n_iter_, model.t_, model.loss_ = model.n_iter_ + 1, model.t_ + n_rows, loss
    model.loss_curve_.append(loss)
    if model.verbose:
        print(f"Iteration {model.n_iter_}, loss = {loss:.8f}")


def _has_stalled(model: Perceptron) -> bool:
    """Tell whether the training loss fell by less than `tol`, and keep the least one."""
    has_stalled = bool(model.loss_ > model.best_loss_ - model.tol)
    model.best_loss_ = min(model.best_loss_, model.loss_)
    return has_stalled


def _stops(model: Perceptron, host: HostOptimizer, *, has_stalled: bool) -> bool:
    """An adaptive learning rate is lowered where another would stop."""
    host.iteration_ends(model.t_)
    if _sklearn.count_epoch(model, has_stalled=has_stalled) <= model.n_iter_no_change:
        return False
    watched = "Validation score" if model.early_stopping else "Training loss"
    limits = f"tol={model.tol:f} for {int(model.n_iter_no_change)} consecutive epochs"
    if host.trigger_stopping(f"{watched} did not improve more than {limits}.", model.verbose):
        return True
    _sklearn.count_epoch(model, has_stalled=False)
    return False


def _warn_of_max_iter(model: Perceptron) -> None:
    message = (
        f"Stochastic Optimizer: Maximum iterations ({model.max_iter}) reached and the optimization"
        " hasn't converged yet."
    )
    _warn(message, ConvergenceWarning)


def _warn(message: str, category: type[Warning] = UserWarning) -> None:
    call_from(MLPClassifier, warnings.warn, message, category)


def _set_weights(model: Perceptron, trainer: Trainer, validation: ValidationSet | None) -> None:
    """scikit-learn trains its arrays in place, so they keep their dtype.

    After early stopping they are its best weights too, which a warm start then trains as well.
    """
    best = validation.best_parameters if validation else None
    found = trainer.download(trainer.network.parameters if best is None else best)
    before = model.coefs_, model.intercepts_
    weights = Weights(
        *(
            [new.astype(old.dtype, copy=False) for new, old in zip(*parts, strict=True)]
            for parts in zip(found, before, strict=True)
        )
    )
    if best is not None or _sklearn.holds_best_weights(model):
        _sklearn.set_best_weights(model, weights)
    model.coefs_, model.intercepts_ = _sklearn.best_weights(model) if validation else weights
