"""`solver="lbfgs"`. SciPy's optimiser runs on the host, unless there are very many weights."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import optimize

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.neural_network import _sklearn
from pytest_gpuaccel.engine.neural_network.dataset import Dataset
from pytest_gpuaccel.engine.neural_network.network import Optimizer, Rule, Weights
from pytest_gpuaccel.engine.primitives import lbfgs
from pytest_gpuaccel.engine.refusals import RefusedInput

# The rows go in batches, whose units and deltas take no more than this.
_MAX_BATCH_ROWS, _MAX_BATCH_VALUES = 4096, 1 << 25


def minimize(
    data: Dataset, start: HostArray, encoded: HostArray, options: lbfgs.Options
) -> optimize.OptimizeResult:
    """Return SciPy's result. A point has all the coefficients, and then all the intercepts."""
    device, model = data.job.device, data.job.model
    objective = _Objective(data, encoded, _precision_of_points(start.dtype.name))
    order = objective.order
    restored = np.empty_like(order)
    restored[order] = np.arange(len(order))
    as_loss = _sklearn.loss_type(model, encoded, objective.dtype, data.weights)
    if lbfgs.suits(device, len(start)):
        result = lbfgs.minimize(device, objective, start[order], options)
        result.x, result.fun = result.x[restored], as_loss(result.fun)
        return result

    def on_host(point: HostArray) -> tuple[float, HostArray]:
        value, gradient = map(device.download, objective(device.upload(point[order])))
        return as_loss(value), gradient[restored]

    return optimize.minimize(on_host, start, method="L-BFGS-B", jac=True, options=options._asdict())


class _Objective:
    """The penalised mean loss over all the rows and its gradient, in the trainer's layout."""

    def __init__(self, data: Dataset, encoded: HostArray, precision: str) -> None:
        device, model, n_rows = data.job.device, data.job.model, len(data.X)
        self._total = n_rows if data.weights is None else float(data.weights.sum())
        if not self._total:
            raise RefusedInput
        like = Weights([each.astype(precision) for each in model.coefs_], model.intercepts_)
        n_units = sum(sum(each.shape) for each in like.coefs)
        size = min(n_rows, _MAX_BATCH_ROWS, _MAX_BATCH_VALUES // n_units + 1)
        self._trainer = data.trainer(like, encoded, size)
        self._rows, self.dtype = device.xp.arange(n_rows, dtype=np.int32), self._trainer.X.dtype
        # With its size as each batch's total weight, the losses add up as they are.
        sizes = np.diff([*range(0, n_rows, size), n_rows]).astype(np.float64)
        self._steps = np.column_stack([sizes, sizes * 0])
        ends = np.cumsum([each.size for part in like for each in part])
        places, n_layers = np.split(np.arange(ends[-1]), ends[:-1]), len(like.coefs)
        # Each parameter's place in a point of SciPy's.
        self.order = np.concatenate([each for i in range(n_layers) for each in places[i::n_layers]])
        self._strengths = device.upload(float(model.alpha) * (self.order < ends[n_layers - 1]))

    def __call__(self, point: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        trainer, parameters = self._trainer, point.astype(self.dtype)
        trainer.set_parameters(parameters)
        sums = trainer.device.xp.zeros_like(parameters)
        optimizer = Optimizer(Rule.SUM.value, 0.0, 0.0, 0.0, 0.0, sums, None)
        loss, pull = trainer.train(optimizer, self._rows, self._steps)[0], self._strengths * point
        return (loss + (pull * point).sum() / 2) / self._total, (sums + pull) / self._total


@cache
def _precision_of_points(start: str) -> str:
    """Return that in which SciPy evaluates the objective. Older releases widen float32."""
    seen = []

    def parabola(x: HostArray) -> tuple[float, HostArray]:
        seen.append(x.dtype.name)
        return float(x @ x), 2 * x

    optimize.minimize(parabola, np.ones(1, start), method="L-BFGS-B", jac=True)
    return seen[-1]
