"""The loss of gradient boosting, its gradients and its steps. losses.cuh has the equations."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.ensemble.gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.gradient_boosting._sklearn import Booster, FitSetup

_NEGATIVE_GRADIENTS = Kernel.for_module(__file__, "negative_gradients")
_HUBER_DELTA = Kernel.for_module(__file__, "huber_delta")
_UPDATE_LEAVES = Kernel.for_module(__file__, "update_leaves")
_SUM_LOSSES = Kernel.for_module(__file__, "sum_losses")


class Loss(IntEnum):
    """In the order of losses.cuh, with the names of scikit-learn's classes."""

    HalfSquaredError = 0
    AbsoluteError = 1
    PinballLoss = 2
    HuberLoss = 3
    HalfBinomialLoss = 4
    ExponentialLoss = 5
    HalfMultinomialLoss = 6

    @classmethod
    def of(cls, model: Booster) -> Loss:
        return cls[_sklearn.loss_class(model).__name__]

    @property
    def has_newton_steps(self) -> bool:
        return self >= Loss.HalfBinomialLoss

    @property
    def has_quantile_steps(self) -> bool:
        return not (self.has_newton_steps or self is Loss.HalfSquaredError)


class Part(IntEnum):
    """What a row is used for in a stage, in the order of losses.cuh."""

    IN_BAG = 0
    OUT_OF_BAG = 1
    VALIDATION = 2


class StageTrees(NamedTuple):
    """The struct in stage_trees.cuh."""

    n_trees: int
    first_output: int
    node_capacity: int
    sample_capacity: int
    nodes: DeviceArray
    sizes: DeviceArray
    samples: DeviceArray
    starts: DeviceArray
    values: DeviceArray


class _BoostingProblem(NamedTuple):
    loss: int
    n_rows: int
    n_outputs: int
    quantile: float
    delta: DeviceArray
    targets: DeviceArray
    weights: DeviceArray


class _LeafSettings(NamedTuple):
    fraction: float
    has_unit_weights: int
    limits_mean_hessian: int


class Objective:
    """Holds the targets, the weights and the gradients of all rows, held out or not.

    Its methods take raw[output][row], and the `Part` of each row.
    """

    def __init__(self, device: Device, model: Booster, setup: FitSetup) -> None:
        self._device, self.loss = device, Loss.of(model)
        n_rows, n_outputs = len(setup.targets), model.n_trees_per_iteration_
        is_huber = self.loss is Loss.HuberLoss
        self.delta = device.upload(np.array([_sklearn.huber_delta(model) if is_huber else 0.0]))
        targets, weights = device.upload(setup.targets), device.upload(setup.weights)
        self._problem = _BoostingProblem(
            int(self.loss), n_rows, n_outputs, float(model.alpha), self.delta, targets, weights
        )
        # By way of a percentile, as in scikit-learn, which can change the last bit.
        self._fraction = 100 * float(model.alpha) / 100
        has_unit_weights = bool((setup.weights == 1).all())
        self._leaf_settings = _LeafSettings(
            fraction=self._fraction if self.loss is Loss.PinballLoss else 0.5,
            has_unit_weights=int(has_unit_weights),
            limits_mean_hessian=int(not _sklearn.SUMS_ALL_NODES),
        )
        self._delta_weights = None
        if is_huber and not (has_unit_weights and len(setup.training_rows) == n_rows):
            training_weights = np.zeros(n_rows)
            training_weights[setup.training_rows] = setup.weights[setup.training_rows]
            self._delta_weights = device.upload(training_weights)
        self._gradients = device.xp.empty((n_outputs, n_rows, 1), np.float64)
        self._tree_weights = device.xp.empty(n_rows, np.float64)
        n_blocks = -(-min(n_rows, RESIDENT_THREADS) // BLOCK_THREADS)
        self._partials = device.xp.empty((n_blocks, len(Part), 2), np.float64)

    def start_stage(self, raw: DeviceArray, parts: DeviceArray) -> tree.RowValues:
        """Compute the negative gradients, and return what the stage's trees are fitted to."""
        device, problem, order = self._device, self._problem, None
        if self.loss.has_quantile_steps:
            errors = problem.targets - raw[0]
            # Nodes keep this order, so one sort serves the quantiles of all leaves.
            order = device.xp.argsort(errors)
            if self.loss is Loss.HuberLoss:
                sizes = abs(errors)
                arguments = sizes, device.xp.argsort(sizes), self._delta_weights, problem.n_rows
                device.launch(_HUBER_DELTA, None, 1, *arguments, self._fraction, self.delta)
        outputs = self._gradients, self._tree_weights
        device.launch(_NEGATIVE_GRADIENTS, None, problem.n_rows, problem, raw, parts, *outputs)
        return tree.RowValues(*outputs, order)

    def update_leaves(self, trees: StageTrees, raw: DeviceArray) -> None:
        """Give each leaf the step that suits the loss. For the squared error it has that."""
        if self.loss is Loss.HalfSquaredError:
            return
        most_blocks = max(RESIDENT_THREADS // BLOCK_THREADS // trees.n_trees, 1)
        n_blocks = trees.n_trees * min(trees.node_capacity, len(trees.values), most_blocks)
        arguments = self._problem, self._leaf_settings, trees, raw, self._gradients
        self._device.launch(_UPDATE_LEAVES, None, n_blocks * BLOCK_THREADS, *arguments)

    def scores(self, raw: DeviceArray, parts: DeviceArray) -> HostArray:
        """Return the loss that scikit-learn reports for each `Part`, or NaN if it has no weight."""
        threads = len(self._partials) * BLOCK_THREADS
        self._device.launch(_SUM_LOSSES, None, threads, self._problem, raw, parts, self._partials)
        factor = 2 if self.loss in (Loss.HalfSquaredError, Loss.HalfBinomialLoss) else 1
        with np.errstate(all="ignore"):
            losses, weights = self._device.download(self._partials).sum(axis=0).T
            return factor * losses / weights
