"""Sequential minimal optimisation (SMO) of a kernel SVM's dual problems, many at a time.

With the kernel matrix K, each problem is to

    minimise  c'Kc / 2 - targets . c    subject to  lower <= c <= upper  and  sum(c) = s

The sum s is that of the start, which is zero but for one class.
Here c is libsvm's `y * alpha`, and the gradient is `g = Kc - targets`. It is solved when

    max(g where c > lower) - min(g where c < upper) < tol

A problem that fits one working set takes libsvm's own steps, in kernels/smo_block_solve.cu. A
larger one goes to rounds.py.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import MAX_COLUMNS, Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.svm.cached_kernel import CachedKernel
from pytest_gpuaccel.engine.svm.kernel_cache import KernelCache
from pytest_gpuaccel.engine.svm.kernel_function import KernelFunction
from pytest_gpuaccel.engine.svm.rounds import recompute_gradients, solve_in_rounds
from pytest_gpuaccel.engine.svm.tiled_kernel import MAX_TILED_COLUMNS, TiledKernel
from pytest_gpuaccel.engine.svm.working_sets import Batch, Problem

_SMO_BLOCK_SOLVE = Kernel.for_module(__file__, "smo_block_solve")

# The most variables that a thread block holds, and how many of them one thread does.
WORKING_SET, _PER_THREAD = 1024, 4
# For the working sets' matrices, of the problems that are solved together.
_BATCH_BYTES = 256 << 20
# The most steps before the host takes over again, which is also where Ctrl-C acts.
_STEPS_PER_LAUNCH = 10_000
# A step within a set gains less than libsvm's, which picks from all the variables. So this many
# count as one of `max_iter`.
_STEPS_PER_ITERATION = 4
# Several times the usual error of an RBF value that is computed in float32.
_FLOAT32_ERROR = 5e-7


class Solution(NamedTuple):
    """A problem's coefficients, and the gradients there."""

    problem: Problem
    coefficients: HostArray
    gradients: HostArray
    n_iter: int

    @property
    def intercept(self) -> float:
        """The mean of `-g` over the free variables, or else the middle of the optimal range."""
        can_increase = self.coefficients < self.problem.upper
        can_decrease = self.coefficients > self.problem.lower
        if (is_free := can_increase & can_decrease).any():
            return 0 - float(self.gradients[is_free].mean())
        if np.isfinite(self.coefficients).all() and not (can_increase | can_decrease).any():
            return 0.0
        ends = (
            float(self.gradients[can_increase].min(initial=np.inf)),
            float(self.gradients[can_decrease].max(initial=-np.inf)),
        )
        return 0 - sum(ends) / 2


class _SmoSettings(NamedTuple):
    set_size: int
    tol: float


class SmoSolver:
    """Solves problems on the rows of `X`, which is in float64."""

    def __init__(
        self,
        device: Device,
        function: KernelFunction,
        X: Matrix,
        *,
        was_float32: bool,
        cache_megabytes: float,
        tol: float,
        max_iter: int,
    ) -> None:
        self._device, self._function, self._X = device, function, X
        self._megabytes, self._tol, self._max_iter = cache_megabytes, float(tol), max_iter
        # The other functions take dot products, in which far from zero float32 loses too much.
        self._starts_in_float32 = (
            was_float32
            and device.has_slow_float64
            and function.name == "rbf"
            and 1e-30 < function.gamma < 1e30
        )

    def solve(self, problems: Iterable[Problem]) -> Iterator[Solution]:
        """Yield the problems' solutions in order, solving as many at once as memory allows."""
        together: list[Problem] = []
        set_size = 0
        for problem in problems:
            needed = min(-(-len(problem.rows) // _PER_THREAD) * _PER_THREAD, WORKING_SET)
            if together and 4 * (len(together) + 1) * max(set_size, needed) ** 2 > _BATCH_BYTES:
                yield from self._solve_together(together, set_size)
                together, set_size = [], 0
            together.append(problem)
            set_size = max(set_size, needed)
        yield from self._solve_together(together, set_size)

    @cached_property
    def _cached(self) -> CachedKernel:
        return CachedKernel(KernelCache(self._device, self._function, self._X, self._megabytes))

    def _solve_together(self, problems: list[Problem], set_size: int) -> Iterator[Solution]:
        batch = Batch(self._device, problems, set_size)
        is_whole = batch.sizes.max() <= set_size
        n_iter = self._solve_whole(batch) if is_whole else self._solve_in_rounds(batch)
        gradients, coefficients = (
            self._device.download(batch.variables.gradients),
            self._device.download(batch.variables.coefficients),
        )
        for i, problem in enumerate(problems):
            span = slice(*batch.host_offsets[i : i + 2])
            yield Solution(problem, coefficients[span], gradients[span], int(n_iter[i]))

    def _solve_whole(self, batch: Batch) -> HostArray:
        """Solve problems that each fit in their working set, and return their steps."""
        device, state, n_problems = self._device, batch.round, len(batch.sizes)
        if batch.has_start:
            recompute_gradients(device, self._cached, batch)
        positions = np.arange(state.set_size)
        variables = batch.host_offsets[:-1, None] + positions
        sets = np.where(positions < batch.sizes[:, None], variables, -1)
        state.working_sets[...], state.steps_left[...] = device.upload(sets), 1
        given = state.matrices, self._cached.fill_matrices(batch), state.working_sets
        settings, taken = (
            _SmoSettings(state.set_size, self._tol),
            device.xp.empty(n_problems, np.int64),
        )
        n_steps = np.zeros(n_problems, np.int64)
        limits = np.full(n_problems, min(self._max_iter, _STEPS_PER_LAUNCH))
        while limits.any():
            arguments = *given, settings, *batch.variables, device.upload(limits), taken
            device.launch(_SMO_BLOCK_SOLVE, None, n_problems * BLOCK_THREADS, *arguments)
            n_steps += (steps := device.download(taken))
            limits = np.minimum(self._max_iter - n_steps, limits) * (steps == limits)
        return n_steps

    def _solve_in_rounds(self, batch: Batch) -> HostArray:
        """Return each problem's iterations. A start in float32 is refined if its error counts."""
        device, X, tol = self._device, self._X, self._tol
        limits = np.full(len(batch.sizes), min(self._max_iter * _STEPS_PER_ITERATION, sys.maxsize))
        n_steps = np.zeros_like(limits)

        def solve(kernel: CachedKernel | TiledKernel) -> HostArray:
            if batch.has_start or n_steps.any():
                recompute_gradients(device, kernel, batch)
            return n_steps + solve_in_rounds(device, kernel, batch, tol, limits - n_steps)

        if isinstance(X, CsrMatrix) or self._function.name == "precomputed":
            return _iterations(solve(self._cached))
        if self._starts_in_float32 and X.shape[1] <= MAX_COLUMNS:
            n_steps = solve(TiledKernel(device, self._function, X.astype(np.float32)))
            with np.errstate(all="ignore"):
                squares = np.add.reduceat(
                    device.download(batch.variables.coefficients) ** 2, batch.host_offsets[:-1]
                )
            if _FLOAT32_ERROR * np.sqrt(squares.max()) <= tol / 2:
                return _iterations(n_steps)
        is_narrow = X.shape[1] <= MAX_TILED_COLUMNS
        return _iterations(
            solve(TiledKernel(device, self._function, X) if is_narrow else self._cached)
        )


def _iterations(n_steps: HostArray) -> HostArray:
    return -(-n_steps // _STEPS_PER_ITERATION)
