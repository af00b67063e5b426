"""A network in training on the device: its layout, and the launches of its steps."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, WARP_SIZE, Kernel
from pytest_gpuaccel.engine.primitives.sparse import Matrix, matrix_view

_TRAIN_BATCHES = Kernel.for_module(__file__, "train_batches")._replace(is_cooperative=True)

# As in network.cuh.
MAX_LAYERS, _GROUP_ROWS = 64, 4
_TILE = BLOCK_THREADS // WARP_SIZE, WARP_SIZE
_ACTIVATIONS = ("identity", "logistic", "tanh", "relu", "softmax", "exp")
_Array = TypeVar("_Array", HostArray, DeviceArray)
_MAX_BLOCKS = 512
# A launch takes about 0.2 s at most, on a GPU with slow float64 too.
_MAX_LAUNCH_STEPS, _MAX_LAUNCH_PRODUCTS = 4096, 1 << 33


class Rule(IntEnum):
    """As in update_rules.cuh."""

    SUM, MOMENTUM, NESTEROV, ADAM = range(4)


class Weights(NamedTuple):
    """A value for each parameter, in the form of `coefs_` and `intercepts_`."""

    coefs: Sequence[HostArray]
    intercepts: Sequence[HostArray]


class Network(NamedTuple):
    layers: DeviceArray
    n_layers: int
    n_tiles: int
    hidden_activation: int
    output_activation: int
    parameters: DeviceArray
    transposed: DeviceArray
    units: DeviceArray
    n_units: int


class Optimizer(NamedTuple):
    rule: int
    alpha: float
    decay: float
    second_decay: float
    epsilon: float
    first_moments: DeviceArray
    second_moments: DeviceArray | None


class Targets(NamedTuple):
    values: DeviceArray
    indices: DeviceArray | None
    sample_weights: DeviceArray | None


class Trainer:
    """Takes steps on batches of `X`, in its precision. `sizes` are the layers', the input first."""

    def __init__(
        self,
        device: Device,
        X: Matrix,
        targets: Targets,
        sizes: Sequence[int],
        activations: tuple[str, str],
        batch_size: int,
    ) -> None:
        self.device, self.X, self.targets, self.batch_size = device, X, targets, batch_size
        self._shapes = list(pairwise(sizes))
        n_inputs, n_outputs = np.array(self._shapes, np.int64).T
        n_tiles = (n_inputs // _TILE[0] + 1) * -(-n_outputs // _TILE[1])
        n_transposed = np.append(0, (n_inputs * n_outputs)[1:])
        counts = (n_inputs + 1) * n_outputs, n_transposed, n_inputs + 1 + n_outputs, n_tiles
        weights, transposed, units, tiles = (np.append(0, each.cumsum()) for each in counts)
        self._bounds, xp = weights, device.xp
        starts = weights, transposed, units, units + np.append(n_inputs + 1, 0), tiles
        layers = np.column_stack([n_inputs, n_outputs, *(each[:-1] for each in starts)])
        n_groups = -(-batch_size // _GROUP_ROWS)
        self.network = Network(
            device.upload(layers),
            len(layers),
            int(tiles[-1]),
            hidden_activation=_ACTIVATIONS.index(activations[0]),
            output_activation=_ACTIVATIONS.index(activations[1]),
            parameters=xp.empty(int(weights[-1]), X.dtype),
            transposed=xp.empty(int(transposed[-1]), X.dtype),
            units=xp.ones((n_groups, int(units[-1]), _GROUP_ROWS), X.dtype),
            n_units=int(units[-1]),
        )
        self._n_blocks = min(n_groups + self.network.n_tiles, _MAX_BLOCKS)
        n_steps = _MAX_LAUNCH_PRODUCTS // (int(weights[-1]) * n_groups * _GROUP_ROWS)
        self._steps_per_launch = min(max(n_steps, 1), _MAX_LAUNCH_STEPS)

    def upload(self, weights: Weights) -> DeviceArray:
        """Lay the values out as the parameters are."""
        parts = [part.ravel() for layer in zip(*weights, strict=True) for part in layer]
        return self.device.upload(np.concatenate(parts, dtype=self.X.dtype))

    def download(self, values: DeviceArray) -> Weights:
        """The reverse of `upload`."""
        layers = self.layers_of(self.device.download(values))
        return Weights([each[:-1].copy() for each in layers], [each[-1].copy() for each in layers])

    def layers_of(self, values: _Array) -> list[_Array]:
        """Return a view for each layer: its coefficients, and its intercepts as a last row."""
        spans = zip(pairwise(self._bounds.tolist()), self._shapes, strict=True)
        return [values[start:end].reshape(m + 1, k) for (start, end), (m, k) in spans]

    def set_parameters(self, parameters: DeviceArray) -> None:
        """Go on from these, which are laid out as by `upload`."""
        xp, later = self.device.xp, self.layers_of(parameters)[1:]
        transposed = xp.concatenate([parameters[:0], *(each[:-1].T.ravel() for each in later)])
        self.network = self.network._replace(parameters=parameters, transposed=transposed)

    def train(self, optimizer: Optimizer, order: DeviceArray, steps: HostArray) -> DeviceArray:
        """Take a step on each batch of the rows in `order`, with no wait for the last launch.

        `steps` has each batch's total sample weight and learning rate. The result has one value:
        the sum of the batches' penalised losses, each times its size.
        """
        device, xp, n_parameters = self.device, self.device.xp, len(self.network.parameters)
        sums, on_device = xp.zeros(n_parameters + len(order)), device.upload(steps)
        penalties, losses = sums[:n_parameters], sums[n_parameters:]
        for first in range(0, len(steps), self._steps_per_launch):
            if first:
                device.wait()  # so that Ctrl-C has only one launch to outlast
            rows = slice(
                first * self.batch_size, (first + self._steps_per_launch) * self.batch_size
            )
            device.launch(
                *(_TRAIN_BATCHES, self.X.dtype, self._n_blocks * BLOCK_THREADS),
                *(self.network, optimizer, matrix_view(self.X), self.targets),
                *(order[rows], len(order[rows]), self.batch_size, on_device[first:]),
                *(xp.zeros(2 * WARP_SIZE, np.int32), losses[rows], penalties),
            )
        return sums.sum(keepdims=True)
