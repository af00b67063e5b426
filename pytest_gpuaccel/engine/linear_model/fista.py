"""FISTA (Beck and Teboulle, 2009) for the elastic net, on data too wide for a Gram matrix.

For centred, weighted data A and a target y, it minimises

    |y - A w|^2 / 2 + l1 |w|_1 + l2 |w|^2 / 2

by accelerated proximal gradient steps, whose equations are in kernels/fista_step.cu. It stops by
the rule of scikit-learn's coordinate descent, so it ends as near the optimum: the duality gap is
at most `tol * |y|^2`, and no coefficient has just moved by more than `tol` times the largest.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.streamed import Rows, StreamedTranspose, whole

_FISTA_STEP = Kernel.for_module(__file__, "fista_step")
# The kernel's phases, and the number of fields in its `FistaState`.
_BEGIN_ITERATION, _PROPOSE, _MEASURE, _DECIDE = range(4)
_STATE_FIELDS = 7

# Steps tried between checks of the duality gap. So many count as one of `max_iter`.
_STEPS_PER_ITERATION = 20


class _FistaProblem(NamedTuple):
    n_features: int
    n_samples: int
    problems_per_fold: int
    blocks_per_problem: int
    positive: int
    penalties: DeviceArray


class _FistaVectors(NamedTuple):
    current: DeviceArray
    extrapolated: DeviceArray
    trial: DeviceArray
    residuals: DeviceArray


class FistaSolver:
    """Solves problems side by side, so that they share each product with the data.

    `folds` hold the same rows with different weights. Every array's first axis is for them, and
    its second for the problems of each.
    """

    def __init__(self, folds: Sequence[CenteredData], *, positive: bool) -> None:
        first, self._positive = folds[0], positive
        self._device = device = first.device
        xp, X, origin = device.xp, first.parts[0], np.zeros(first.features)
        if not first.is_sparse:  # so that columns far from zero keep their digits
            X, origin = X - device.upload(first.means[0]), first.means[0]
        self._X: Rows = X
        norms = [columns.moments(device, f.parts[0], f.weights, f.means[0]).squares for f in folds]
        self._squared_norms = device.upload(np.where(norms, norms, 1.0))
        self._means = device.upload(np.stack([fold.means[0] - origin for fold in folds])[:, None])
        weights = [xp.ones(len(X)) if f.weights is None else whole(f.weights) for f in folds]
        self._sqrt_weights = xp.sqrt(xp.stack(weights))[:, None]
        centered = [(whole(fold.parts[1]) - device.upload(fold.means[1])).T for fold in folds]
        # By fold and target, centred and weighted.
        self._targets = xp.stack(centered) * self._sqrt_weights
        self.target_squares = device.download((self._targets * self._targets).sum(axis=2))

    def solve(
        self, target: int, starts: DeviceArray, penalties: HostArray, tol: float, max_iter: int
    ) -> tuple[DeviceArray, HostArray, int]:
        """Return the coefficients, the duality gaps and the iterations that the slowest took.

        The last axis of `penalties` has the strengths of L1 and L2.
        """
        device, xp, (n_samples, n_features) = self._device, self._device.xp, self._X.shape
        y, max_gaps = self._targets[:, target, None].copy(), tol * self.target_squares[:, [target]]
        shape = starts.shape[:2]
        # Each holds coefficients, and then the centred data's product with them.
        current, extrapolated, trial = xp.empty((3, *shape, n_features + n_samples))
        coef, fitted = current[..., :n_features], current[..., n_features:]
        coef[...] = starts
        offsets = (coef * self._means).sum(axis=2, keepdims=True)
        fitted[...] = (self._times(self._X, coef) - offsets) * self._sqrt_weights
        extrapolated[...] = current
        residuals, trial_coef = xp.empty((*shape, n_samples)), trial[..., :n_features]
        # Thread i of each block reads block i's state, which limits a problem's blocks.
        n_blocks = min(-(-(n_features + n_samples) // (4 * BLOCK_THREADS)), BLOCK_THREADS)
        problem = _FistaProblem(
            n_features=n_features,
            n_samples=n_samples,
            problems_per_fold=shape[1],
            blocks_per_problem=n_blocks,
            positive=int(self._positive),
            penalties=device.upload(penalties),
        )
        vectors = _FistaVectors(
            current=current, extrapolated=extrapolated, trial=trial, residuals=residuals
        )
        states = xp.ones((shape[0] * shape[1] * n_blocks, _STATE_FIELDS))
        arguments = (
            problem,
            self._means,
            self._squared_norms,
            self._sqrt_weights,
            y,
            vectors,
            states,
        )

        def run(phase: int, product: DeviceArray | None = None) -> None:
            device.launch(
                _FISTA_STEP, None, len(states) * BLOCK_THREADS, phase, product, *arguments
            )

        def progress(previous: DeviceArray) -> tuple[HostArray, HostArray]:
            gaps, change = self._measure(coef, previous, y - fitted, y, problem.penalties)
            return gaps, (gaps <= max_gaps) & (change[0] <= tol * change[1])

        (gaps, is_done), n_iter = progress(coef), 0
        while n_iter < max_iter and not is_done.all():
            n_iter, previous = n_iter + 1, coef.copy()
            run(_BEGIN_ITERATION)
            for _ in range(_STEPS_PER_ITERATION):
                run(_PROPOSE, self._times(self._X.T, residuals))
                run(_MEASURE, self._times(self._X, trial_coef))
                run(_DECIDE)
            gaps, is_done = progress(previous)
        return coef, gaps, n_iter

    def _times(self, matrix: Rows | StreamedTranspose, vectors: DeviceArray) -> DeviceArray:
        """Multiply by each problem's vector."""
        products = matrix @ vectors.reshape(-1, vectors.shape[2]).T
        return self._device.xp.ascontiguousarray(products.T).reshape(*vectors.shape[:2], -1)

    def _measure(
        self,
        coef: DeviceArray,
        previous: DeviceArray,
        residuals: DeviceArray,
        y: DeviceArray,
        penalties: DeviceArray,
    ) -> tuple[HostArray, HostArray]:
        """Return the duality gaps, and the largest changes and coefficients, in one download.

        The dual point is the residuals, scaled down to be feasible.
        """
        xp, weighted = self._device.xp, residuals * self._sqrt_weights
        correlations = self._times(self._X.T, weighted)
        correlations -= (
            self._means * weighted.sum(axis=2, keepdims=True) + penalties[..., 1:] * coef
        )
        sizes = xp.abs(coef)
        summed = sizes, coef * coef, residuals * residuals, residuals * y, correlations**2
        largest = correlations if self._positive else xp.abs(correlations)
        statistics = (
            *(penalties[..., 0], penalties[..., 1]),
            *(each.sum(axis=2) for each in summed),
            *(each.max(axis=2) for each in (largest, xp.abs(coef - previous), sizes)),
        )
        found = self._device.download(xp.stack(statistics))
        l1, l2, l1_norm, coef_squares, squares, explained, squared_gradient, dual_norm = found[:8]
        scale = l1 / np.where(l1, np.maximum(dual_norm, l1), 1)
        gaps = (1 + scale**2) * (squares + l2 * coef_squares) / 2 + l1 * l1_norm - scale * explained
        # Without L1, no multiple of the residuals is a dual point.
        return np.where(l1, gaps, squared_gradient / np.where(l2, 2 * l2, 1)), found[8:]
