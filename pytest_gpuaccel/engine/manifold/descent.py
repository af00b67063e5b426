"""Gradient descent on an embedding. Every pair of points repels, so nothing is approximated."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, RESIDENT_THREADS, WARP_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays

MAX_DIMENSIONS = 3

_REPEL_POINTS = Kernel.for_module(__file__, "repel_points", variants=MAX_DIMENSIONS)
_MOVE_POINTS = Kernel.for_module(__file__, "move_points", variants=MAX_DIMENSIONS)

# Up to so many points, one thread does a point's sums before the next launch could start.
_FEW_POINTS = 128
# The host waits, where Ctrl-C can reach it, once it has queued so many pairs.
_PAIRS_BETWEEN_WAITS = 1 << 36


class Pace(NamedTuple):
    exaggeration: float
    momentum: float
    rate: float


class Report(NamedTuple):
    divergence: float
    gradient_norm: float


class Embedding:
    """Forces are in the precision of the affinities, and the points' movement in float64."""

    def __init__(self, device: Device, affinities: Matrix, start: HostArray) -> None:
        xp, dtype, (points, dimensions) = device.xp, affinities.dtype, start.shape
        self._device, self._affinities = device, affinities
        self._state = xp.empty((points, 3, dimensions))
        self._state[:, 0] = device.upload(start.astype(np.float64))
        self._places, self._moved = device.upload(start.astype(dtype)), xp.empty(start.shape, dtype)
        tiles = -(-points // BLOCK_THREADS)
        lanes = min(tiles, -(-2 * RESIDENT_THREADS // (tiles * BLOCK_THREADS)))
        self._pushes = xp.empty((points, lanes, dimensions), dtype)
        self._totals = xp.empty(tiles * lanes)
        self._queued_pairs = 0

    @property
    def places(self) -> HostArray:
        return self._device.download(self._state[:, 0])

    def come_to_rest(self) -> None:
        self._state[:, 1], self._state[:, 2] = 0, 1

    def step(self, pace: Pace, *, report: bool) -> Report | None:
        device, odds, pushes, totals = self._device, self._affinities, self._pushes, self._totals
        points, lanes, dimensions = pushes.shape
        repel, move = (kernel.variant(dimensions - 1) for kernel in (_REPEL_POINTS, _MOVE_POINTS))
        arguments = self._places, points, lanes, pushes, totals
        device.launch(repel, odds.dtype, len(totals) * BLOCK_THREADS, *arguments)
        team = 1 if points <= _FEW_POINTS else WARP_THREADS
        # Under these, each of scikit-learn's methods rounds odds up before it takes a logarithm.
        least = np.finfo(np.float32).tiny if isinstance(odds, CsrMatrix) else np.finfo(float).eps
        reports = device.xp.empty((points, 2)) if report else None
        device.launch(
            *(move, odds.dtype, points * team, *csr_arrays(odds), points, team),
            *(pushes, lanes, totals, len(totals), *pace, float(least)),
            *(self._state, self._places, self._moved, reports),
        )
        self._places, self._moved = self._moved, self._places
        self._queued_pairs += points**2
        if report or self._queued_pairs > _PAIRS_BETWEEN_WAITS:
            self._queued_pairs = 0
            device.wait()
        if reports is None:
            return None
        divergence, squares = (float(each.sum()) for each in device.download(reports).T)
        return Report(divergence, math.sqrt(squares))
