"""Solves SVM problems that are larger than a working set, in rounds.

A round selects the variables that most violate optimality, computes their kernel matrix, runs SMO
on them, and updates every gradient.
"""

from __future__ import annotations

from itertools import count
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.svm.cached_kernel import CachedKernel
from pytest_gpuaccel.engine.svm.tiled_kernel import TiledKernel
from pytest_gpuaccel.engine.svm.working_sets import Batch

_SELECT_WORKING_SET = Kernel.for_module(__file__, "select_working_set")
_SMO_ROUND = Kernel.for_module(__file__, "smo_round")

# A working set's variables from each bucket in select_working_set.cu.
_SLOTS = 32
# A round ends at this fraction of its first violation, since the rest of the problem moves.
_ROUND_RTOL = 0.1
# A round's most steps. A limit on all the steps is spread over rounds, or it would fit one set.
_STEPS_PER_ROUND, _MIN_ROUNDS = 4096, 32
# How often the host asks whether the problems are solved, which is also where Ctrl-C acts.
_ROUNDS_PER_WAIT = 4


class _RoundSettings(NamedTuple):
    max_steps: int
    tol: float
    rtol: float


def solve_in_rounds(
    device: Device, kernel: CachedKernel | TiledKernel, batch: Batch, tol: float, limits: HostArray
) -> HostArray:
    """Take up to so many steps for each problem, and return how many it took.

    A round replaces half of each set. Keeping the rest stops the rounds zigzagging.
    """
    xp, state, n_problems = device.xp, batch.round, len(batch.sizes)
    per_round = min(-(-int(limits.max()) // _MIN_ROUNDS), _STEPS_PER_ROUND)
    settings, n_buckets = (
        _RoundSettings(per_round, float(tol), _ROUND_RTOL),
        state.set_size // _SLOTS,
    )
    state.steps_left[...], state.working_sets[...] = device.upload(limits), -1
    is_selected, n_steps = xp.zeros(len(batch.sample_of), bool), xp.zeros(n_problems, np.int64)
    for n_selections in count():
        selection = batch.offsets, n_buckets, n_selections % 2, is_selected, state.working_sets
        threads = n_problems * n_buckets * BLOCK_THREADS
        device.launch(_SELECT_WORKING_SET, None, threads, *batch.variables, *selection)
        if not n_selections:  # only half of each set is filled yet
            continue
        kernel.fill_matrices(batch)
        arguments = state, settings, *batch.variables, n_steps
        device.launch(_SMO_ROUND, None, n_problems * BLOCK_THREADS, *arguments)
        kernel.update_gradients(batch)
        if n_selections % _ROUNDS_PER_WAIT == 0 and not device.download(state.steps_left).any():
            break
    return device.download(n_steps)


def recompute_gradients(device: Device, kernel: CachedKernel | TiledKernel, batch: Batch) -> None:
    """Work them out from the coefficients, as if each were a change from zero."""
    state, coefficients = batch.round, device.download(batch.variables.coefficients)
    nonzero = np.flatnonzero(coefficients)
    bounds = np.searchsorted(nonzero, batch.host_offsets)
    batch.variables.gradients[...] = device.upload(-batch.targets)
    for done in range(0, int(np.diff(bounds).max()), state.set_size):
        variables = nonzero.take(bounds[:-1, None] + done + np.arange(state.set_size), mode="clip")
        state.n_changed[...] = device.upload((np.diff(bounds) - done).clip(0, state.set_size))
        state.changed_samples[...] = device.upload(batch.sample_of[variables])
        state.changes[...] = device.upload(coefficients[variables])
        kernel.update_gradients(batch)
