"""An SVM's kernel values for its working sets, by way of the cache, with the host in charge."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.svm.kernel_cache import KernelCache
from pytest_gpuaccel.engine.svm.working_sets import Batch

_GATHER_KERNEL_MATRIX = Kernel.for_module(__file__, "gather_kernel_matrix")
_UPDATE_GRADIENTS = Kernel.for_module(__file__, "update_gradients")


class CachedKernel(NamedTuple):
    """It serves any input: sparse, precomputed or wide."""

    cache: KernelCache

    def fill_matrices(self, batch: Batch) -> DeviceArray:
        """Fill in each unsolved problem's matrix, and return their diagonals in float64."""
        cache, device, state = self.cache, self.cache.device, batch.round
        is_unsolved = device.download(state.steps_left) > 0
        sets = np.where(is_unsolved[:, None], device.download(state.working_sets), -1)
        occupied, unsolved = np.flatnonzero(sets >= 0), np.flatnonzero(is_unsolved).tolist()
        rows, diagonals = batch.sample_of[sets.ravel()[occupied]], device.xp.empty(sets.shape)
        if cache.should_bypass(rows, len(unsolved)):
            # An empty position gets the last row, whose values nothing reads.
            outputs = ([each[i] for i in unsolved] for each in (state.matrices, diagonals))
            cache.compute_submatrices(batch.sample_of[sets[unsolved]], *outputs)
            return diagonals
        for loaded, slots in cache.load_in_batches(rows):
            entries = device.upload(np.array([occupied[loaded], slots], np.int64))
            cached = cache.values, cache.values.shape[1], cache.diagonal
            variables = state.working_sets, state.set_size, state.sample_of
            arguments = *cached, entries[0], entries[1], *variables, state.matrices, diagonals
            device.launch(_GATHER_KERNEL_MATRIX, None, len(loaded) * BLOCK_THREADS, *arguments)
        return diagonals

    def update_gradients(self, batch: Batch) -> None:
        """Apply the round's changes to every gradient."""
        cache, device, state = self.cache, self.cache.device, batch.round
        changed = np.flatnonzero(
            np.arange(state.set_size) < device.download(state.n_changed)[:, None]
        )
        rows = device.download(state.changed_samples).ravel()[changed]
        blocks_per_problem = -(-int(batch.sizes.max()) // BLOCK_THREADS)
        threads = len(batch.sizes) * blocks_per_problem * BLOCK_THREADS
        set_offsets = np.arange(len(batch.sizes) + 1) * state.set_size
        for loaded, slots in cache.load_in_batches(rows):
            positions = changed[loaded]
            parts = positions, slots, np.searchsorted(positions, set_offsets)
            packed = device.upload(np.concatenate(parts, dtype=np.int64))
            entries = packed, packed[len(loaded) :], packed[2 * len(loaded) :], state.changes
            variables = (
                batch.offsets,
                blocks_per_problem,
                state.sample_of,
                batch.variables.gradients,
            )
            arguments = cache.values, cache.values.shape[1], *entries, *variables
            device.launch(_UPDATE_GRADIENTS, None, threads, *arguments)
