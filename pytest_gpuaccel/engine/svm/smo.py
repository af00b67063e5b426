"""Sequential minimal optimisation (SMO) of a kernel SVM's dual problems, many at a time.

With the kernel matrix K, each problem is to

    minimise  c'Kc / 2 - targets . c    subject to  lower <= c <= upper  and  sum(c) = 0

Here c is libsvm's `y * alpha`, and the gradient is `g = Kc - targets`. It is solved when

    max(g where c > lower) - min(g where c < upper) < tol

A problem that fits one working set takes libsvm's own steps, in kernels/smo_block_solve.cu. A
larger one takes rounds: select a working set of the variables that most violate that condition,
gather their kernel matrix, run SMO on them, and update every gradient.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.svm.kernel_cache import KernelCache

_SELECT_WORKING_SET = Kernel.for_module(__file__, "select_working_set")
_GATHER_KERNEL_MATRIX = Kernel.for_module(__file__, "gather_kernel_matrix")
_SMO_BLOCK_SOLVE = Kernel.for_module(__file__, "smo_block_solve")
_UPDATE_GRADIENTS = Kernel.for_module(__file__, "update_gradients")

# The most variables that smo_block_solve.cu holds, and how many of them one thread does.
WORKING_SET, _PER_THREAD = 1024, 4
# A working set's variables from each bucket in select_working_set.cu.
_SLOTS = 32
# For the working sets' matrices, of the problems that are solved together.
_BATCH_BYTES = 256 << 20
# A round ends at this fraction of its first violation, since the rest of the problem moves.
_ROUND_RTOL = 0.1
# The most steps before the host takes over again, which is also where Ctrl-C acts.
_STEPS_PER_ROUND, _STEPS_PER_LAUNCH = 4096, 100_000
# A step within a set gains less than libsvm's, which picks from all the variables. So this many
# count as one of `max_iter`; and they are spread over rounds, or they would fit only the first set.
_STEPS_PER_ITERATION, _MIN_ROUNDS = 4, 32


class Problem(NamedTuple):
    """For each variable: its row of the data, its target, and its bounds, of which one is zero."""

    rows: HostArray
    targets: HostArray
    lower: HostArray
    upper: HostArray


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
    rtol: float


def solve(
    cache: KernelCache, problems: Iterable[Problem], tol: float, max_iter: int
) -> Iterator[Solution]:
    """Yield the problems' solutions in order, solving as many at once as memory allows."""
    batch: list[Problem] = []
    set_size = 0
    for problem in problems:
        needed = min(-(-len(problem.rows) // _PER_THREAD) * _PER_THREAD, WORKING_SET)
        if batch and 4 * (len(batch) + 1) * max(set_size, needed) ** 2 > _BATCH_BYTES:
            yield from _Batch(cache, batch, set_size).solve(tol, max_iter)
            batch, set_size = [], 0
        batch.append(problem)
        set_size = max(set_size, needed)
    yield from _Batch(cache, batch, set_size).solve(tol, max_iter)


class _Batch:
    """Problems whose variables lie end to end. A working set holds their numbers, or -1."""

    def __init__(self, cache: KernelCache, problems: list[Problem], set_size: int) -> None:
        self._device = device = cache.device
        self._cache, self._problems, self._set_size = cache, problems, set_size
        self._sizes = np.array([len(each.rows) for each in problems], np.int64)
        self._offsets = np.append([0], self._sizes.cumsum())
        self._sample_of, targets, lower, upper = map(np.concatenate, zip(*problems, strict=True))
        # The gradients, the coefficients and their bounds.
        self._state = device.upload(np.array([-targets, np.zeros(len(lower)), lower, upper]))
        self._device_sample_of = device.upload(self._sample_of.astype(np.int64))
        self._matrices = device.xp.empty((len(problems), set_size, set_size), np.float32)
        self._diagonals = device.xp.empty((len(problems), set_size))
        self._changes = device.xp.empty(len(problems) * (set_size + 1))
        self._n_steps = np.zeros(len(problems), np.int64)

    def solve(self, tol: float, max_iter: int) -> Iterator[Solution]:
        if self._sizes.max() <= self._set_size:
            self._solve_whole(tol, max_iter)
        else:
            self._solve_in_rounds(tol, min(max_iter * _STEPS_PER_ITERATION, sys.maxsize))
            self._n_steps = -(-self._n_steps // _STEPS_PER_ITERATION)
        gradients, coefficients = self._device.download(self._state[:2])
        for i, problem in enumerate(self._problems):
            span = slice(self._offsets[i], self._offsets[i + 1])
            yield Solution(problem, coefficients[span], gradients[span], int(self._n_steps[i]))

    def _solve_whole(self, tol: float, max_iter: int) -> None:
        """Solve problems that each fit in their working set."""
        positions = np.arange(self._set_size)
        is_occupied = positions < self._sizes[:, None]
        host_sets = np.where(is_occupied, self._offsets[:-1, None] + positions, -1)
        working_sets = self._device.upload(host_sets)
        self._gather_kernel_matrices(working_sets, host_sets.ravel())
        step_limits = np.full(len(host_sets), min(max_iter, _STEPS_PER_LAUNCH))
        while step_limits.any():
            n_steps, _ = self._run_smo(working_sets, tol, 0.0, step_limits)
            is_unfinished = n_steps == step_limits
            step_limits = np.minimum(max_iter - self._n_steps, step_limits) * is_unfinished

    def _solve_in_rounds(self, tol: float, max_steps: int) -> None:
        """Replace half of each set in a round. Keeping the rest stops the rounds zigzagging."""
        device, n_problems = self._device, len(self._problems)
        n_buckets = self._set_size // _SLOTS
        offsets = device.upload(self._offsets)
        working_sets = device.upload(np.full((n_problems, self._set_size), -1, np.int64))
        is_selected = device.xp.zeros(len(self._sample_of), bool)
        step_limits = np.full(n_problems, min(-(-max_steps // _MIN_ROUNDS), _STEPS_PER_ROUND))
        for n_selections in count():
            selection = offsets, n_buckets, n_selections % 2, is_selected, working_sets
            threads = n_problems * n_buckets * BLOCK_THREADS
            device.launch(_SELECT_WORKING_SET, None, threads, *self._state, *selection)
            if not n_selections:  # only half of each set is filled yet
                continue
            is_active = step_limits[:, None] > 0
            host_sets = np.where(is_active, device.download(working_sets), -1).ravel()
            self._gather_kernel_matrices(working_sets, host_sets)
            n_steps, changes = self._run_smo(working_sets, tol, _ROUND_RTOL, step_limits)
            self._update_gradients(offsets, host_sets, np.flatnonzero(changes))
            # A set holds its problem's worst pair, so no step means that all of it is solved.
            step_limits = np.minimum(max_steps - self._n_steps, step_limits) * (n_steps > 0)
            if not step_limits.any():
                return

    def _gather_kernel_matrices(self, working_sets: DeviceArray, host_sets: HostArray) -> None:
        """Fill in each working set's kernel matrix. `host_sets` is their flat copy on the host."""
        device, cache, occupied = self._device, self._cache, np.flatnonzero(host_sets >= 0)
        rows = self._sample_of[host_sets[occupied]]
        by_problem = host_sets.reshape(-1, self._set_size)
        unsolved = np.flatnonzero(by_problem.max(axis=1) >= 0).tolist()
        if cache.should_bypass(rows, len(unsolved)):
            # An empty position gets the last row, whose values nothing reads.
            sets = self._sample_of[by_problem[unsolved]]
            outputs = ([each[i] for i in unsolved] for each in (self._matrices, self._diagonals))
            cache.compute_submatrices(sets, *outputs)
            return
        for loaded, slots in cache.load_in_batches(rows):
            entries = device.upload(np.array([occupied[loaded], slots], np.int64))
            cached = cache.values, cache.values.shape[1], cache.diagonal
            variables = working_sets, self._set_size, self._device_sample_of
            results = self._matrices, self._diagonals
            threads = len(loaded) * BLOCK_THREADS
            device.launch(
                _GATHER_KERNEL_MATRIX, None, threads, *cached, *entries, *variables, *results
            )

    def _run_smo(
        self, working_sets: DeviceArray, tol: float, rtol: float, step_limits: HostArray
    ) -> tuple[HostArray, HostArray]:
        """Return each problem's number of steps, and the change at each position of its set."""
        device, n_problems = self._device, len(self._problems)
        settings = _SmoSettings(set_size=self._set_size, tol=float(tol), rtol=rtol)
        sets = self._matrices, self._diagonals, working_sets, settings
        limits, threads = device.upload(step_limits.astype(np.int64)), n_problems * BLOCK_THREADS
        device.launch(_SMO_BLOCK_SOLVE, None, threads, *sets, *self._state, limits, self._changes)
        packed = device.download(self._changes)
        n_steps = packed[-n_problems:].astype(np.int64)
        self._n_steps += n_steps
        return n_steps, packed[:-n_problems]

    def _update_gradients(
        self, offsets: DeviceArray, host_sets: HostArray, changed: HostArray
    ) -> None:
        """Apply the changes at these positions of the working sets to every gradient."""
        device, cache, n_problems = self._device, self._cache, len(self._problems)
        blocks_per_problem = -(-int(self._sizes.max()) // BLOCK_THREADS)
        threads = n_problems * blocks_per_problem * BLOCK_THREADS
        set_offsets = np.arange(n_problems + 1) * self._set_size
        for loaded, slots in cache.load_in_batches(self._sample_of[host_sets[changed]]):
            positions = changed[loaded]
            parts = positions, slots, np.searchsorted(positions, set_offsets)
            packed = device.upload(np.concatenate(parts, dtype=np.int64))
            entries = packed, packed[len(loaded) :], packed[2 * len(loaded) :], self._changes
            variables = offsets, blocks_per_problem, self._device_sample_of, self._state[0]
            arguments = cache.values, cache.values.shape[1], *entries, *variables
            device.launch(_UPDATE_GRADIENTS, None, threads, *arguments)
