"""The objective of `solver="lbfgs"`. SciPy's optimiser runs on the host, as in scikit-learn."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.neural_network import _sklearn
from pytest_gpuaccel.engine.neural_network.dataset import Dataset
from pytest_gpuaccel.engine.neural_network.network import Optimizer, Rule, Trainer, Weights
from pytest_gpuaccel.engine.refusals import RefusedInput

# The rows go in batches, whose units and deltas take no more than this.
_MAX_BATCH_ROWS, _MAX_BATCH_VALUES = 4096, 1 << 25


class Objective:
    """The penalised mean loss over all the rows, and its gradient."""

    def __init__(self, data: Dataset) -> None:
        self._data, self._trainers = data, dict[str, Trainer]()
        self._order = data.job.device.xp.arange(len(data.X), dtype=np.int32)
        self._total = len(data.X) if data.weights is None else float(data.weights.sum())
        if not self._total:
            raise RefusedInput

    def __call__(self, point: Weights, encoded: HostArray) -> tuple[float, Weights]:
        device, model = self._data.job.device, self._data.job.model
        alpha = float(model.alpha)
        trainer, n_rows = self._trainer(point, encoded), len(self._order)
        trainer.set_parameters(point)
        sums = device.xp.zeros_like(trainer.network.parameters)
        # With its size as each batch's total weight, the losses add up as they are.
        sizes = np.diff([*range(0, n_rows, trainer.batch_size), n_rows]).astype(np.float64)
        optimizer = Optimizer(Rule.SUM.value, 0.0, 0.0, 0.0, 0.0, sums, None)
        loss = trainer.train(optimizer, self._order, np.column_stack([sizes, sizes * 0]))
        penalty = alpha / 2 * sum(float(np.square(each).sum()) for each in point.coefs)
        coefs, intercepts = trainer.download(sums)
        gradient = Weights(
            [
                (own + alpha * coef) / self._total
                for own, coef in zip(coefs, point.coefs, strict=True)
            ],
            [own / self._total for own in intercepts],
        )
        as_loss = _sklearn.loss_type(model, encoded, trainer.X.dtype, self._data.weights)
        return as_loss((device.download(loss)[0] + penalty) / self._total), gradient

    def _trainer(self, point: Weights, encoded: HostArray) -> Trainer:
        """SciPy's first point can be in another precision than the rest."""
        if (key := point.coefs[0].dtype.name) not in self._trainers:
            n_units = sum(sum(each.shape) for each in point.coefs)
            size = min(len(self._order), _MAX_BATCH_ROWS, _MAX_BATCH_VALUES // n_units + 1)
            self._trainers = {key: self._data.trainer(point, encoded, size)}
        return self._trainers[key]
