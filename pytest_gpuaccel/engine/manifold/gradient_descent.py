"""t-SNE's gradient descent. The repulsive forces are summed over all pairs, with no approximation.

kernels/tsne_gradient_step.cu gives the gradient and the update rule.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, RESIDENT_THREADS, WARP_SIZE, Kernel
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays

MAX_COMPONENTS = 3

_REPULSIVE_FORCES = Kernel.for_module(__file__, "repulsive_forces", variants=MAX_COMPONENTS)
_GRADIENT_STEP = Kernel.for_module(__file__, "tsne_gradient_step", variants=MAX_COMPONENTS)

# Up to so many points, one thread does a point's sums before the next launch could start.
_FEW_POINTS = 128
# The host waits, where Ctrl-C can reach it, once it has queued so many pairs.
_PAIRS_BETWEEN_WAITS = 1 << 36


class Progress(NamedTuple):
    """The figures that decide when to stop, from just before a step."""

    kl_divergence: float
    gradient_norm: float


class _StepParameters(NamedTuple):
    """The struct in tsne_gradient_step.cu."""

    n_points: int
    threads_per_row: int
    n_force_partials: int
    n_z_partials: int
    exaggeration: float
    momentum: float
    learning_rate: float
    min_probability: float


class GradientDescent:
    """Moves an embedding on the device. Call `begin_stage` before the first `step`.

    Forces are in the precision of the joint probabilities `P`, and the updates in float64.
    """

    def __init__(self, device: Device, P: Matrix, initial: HostArray) -> None:
        xp, (n_points, n_components) = device.xp, initial.shape
        self._device, self._P = device, P
        self._forces_kernel = _REPULSIVE_FORCES.variant(n_components - 1)
        self._step_kernel = _GRADIENT_STEP.variant(n_components - 1)
        # Each point's coordinates, their last updates and their gains.
        self._state = xp.empty((n_points, 3, n_components))
        self._state[:, 0] = device.upload(initial.astype(np.float64))
        self._positions = device.upload(initial.astype(P.dtype))
        self._new_positions = xp.empty(initial.shape, P.dtype)
        n_tiles = -(-n_points // BLOCK_THREADS)
        n_partials = min(n_tiles, -(-2 * RESIDENT_THREADS // (n_tiles * BLOCK_THREADS)))
        self._force_partials = xp.empty((n_points, n_partials, n_components), P.dtype)
        self._z_partials = xp.empty(n_tiles * n_partials)
        self._n_queued_pairs = 0

    def download_embedding(self) -> HostArray:
        """Return the current coordinates, in float64."""
        return self._device.download(self._state[:, 0])

    def begin_stage(self, exaggeration: float, momentum: float, learning_rate: float) -> None:
        """Reset the updates and the gains, and use these settings for the next steps."""
        self._state[:, 1], self._state[:, 2] = 0, 1
        n_points, n_partials, _ = self._force_partials.shape
        # Each of scikit-learn's two methods has its own floor inside the logarithm.
        floor = np.finfo(np.float32).tiny if isinstance(self._P, CsrMatrix) else np.finfo(float).eps
        self._parameters = _StepParameters(
            n_points=n_points,
            threads_per_row=1 if n_points <= _FEW_POINTS else WARP_SIZE,
            n_force_partials=n_partials,
            n_z_partials=len(self._z_partials),
            exaggeration=exaggeration,
            momentum=momentum,
            learning_rate=learning_rate,
            min_probability=float(floor),
        )

    def step(self, *, compute_error: bool) -> Progress | None:
        """Queue one step. With `compute_error`, wait for it and return its figures."""
        device, P, parameters = self._device, self._P, self._parameters
        n_points, partials = parameters.n_points, (self._force_partials, self._z_partials)
        device.launch(
            self._forces_kernel,
            P.dtype,
            parameters.n_z_partials * BLOCK_THREADS,
            *(self._positions, n_points, parameters.n_force_partials, *partials),
        )
        statistics = device.xp.empty((n_points, 2)) if compute_error else None
        device.launch(
            self._step_kernel,
            P.dtype,
            n_points * parameters.threads_per_row,
            *(*csr_arrays(P), *partials, self._positions, parameters),
            *(self._state, self._new_positions, statistics),
        )
        self._positions, self._new_positions = self._new_positions, self._positions
        self._n_queued_pairs += n_points**2
        if compute_error or self._n_queued_pairs > _PAIRS_BETWEEN_WAITS:
            self._n_queued_pairs = 0
            device.wait()
        if statistics is None:
            return None
        divergence, squared_norm = (float(each.sum()) for each in device.download(statistics).T)
        return Progress(divergence, math.sqrt(squared_norm))
