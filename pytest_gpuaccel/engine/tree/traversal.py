"""Finds the leaves that rows reach in trees, wherever those were grown."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, RESIDENT_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    csr_arrays,
)
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.tree.layout import NODE, NODE_VARIANT, FlatTree

_COMPACT_NODES = Kernel.for_module(__file__, "compact_nodes", variants=2).variant(NODE_VARIANT)
_TRAVERSE_TREES = Kernel.for_module(__file__, "traverse_trees", variants=2)
_COMPACT_NODE_BYTES = 16
# `ITEMS` in traverse_trees.cu.
_TREES_PER_THREAD = 8


class _TraversalShape(NamedTuple):
    n_rows: int
    n_features: int
    n_trees: int
    n_stats: int
    threads_per_row: int


class _TraversalOutputs(NamedTuple):
    leaves: DeviceArray | None = None
    totals: DeviceArray | None = None
    n_oob_trees: DeviceArray | None = None


class DeviceForest:
    """One or more trees on the device."""

    def __init__(self, device: Device, trees: Sequence[FlatTree], n_features: int) -> None:
        self._device = device
        self.n_trees = len(trees)
        # (n_outputs, n_classes)
        self.value_shape = trees[0].values.shape[1:]
        if not all(len(t.nodes) and t.values.shape[1:] == self.value_shape for t in trees):
            raise RefusedInput(EDITED_MODEL)
        sizes = [0, *(len(tree.nodes) for tree in trees)]
        self._starts = device.upload(np.cumsum(sizes, dtype=np.int64))
        self._values = device.upload_joined([tree.values for tree in trees])
        nodes = device.upload_joined(
            [tree.nodes.astype(NODE, copy=False).view(np.uint8) for tree in trees]
        )
        self._nodes = device.xp.empty((sum(sizes), _COMPACT_NODE_BYTES), np.uint8)
        is_invalid = device.xp.zeros(1, np.int32)
        arguments = nodes, self._starts, n_features, self._nodes, is_invalid
        device.launch(_COMPACT_NODES, None, self.n_trees * BLOCK_THREADS, *arguments)
        if device.download(is_invalid)[0]:
            raise RefusedInput(EDITED_MODEL)

    @property
    def nbytes(self) -> int:
        return self._starts.nbytes + self._values.nbytes + self._nodes.nbytes

    def leaves(self, X: Matrix) -> DeviceArray:
        """Return leaves[row][tree], as scikit-learn's `apply` does."""
        leaves = self._device.xp.empty((len(X), self.n_trees), np.int64)
        self._traverse(X, slice(0, self.n_trees), _TraversalOutputs(leaves=leaves))
        return leaves

    def totals(self, X: Matrix) -> DeviceArray:
        """Return totals[row][output][class]: the sum of the values of the row's leaves."""
        totals = self._device.xp.zeros((len(X), *self.value_shape), np.float64)
        self._traverse(X, slice(0, self.n_trees), _TraversalOutputs(totals=totals))
        return totals

    def add_totals(self, X: Matrix, trees: slice, totals: DeviceArray) -> None:
        """Add the values of each row's leaves in `trees` to `totals`, in the trees' order."""
        self._traverse(X, trees, _TraversalOutputs(totals=totals))

    def add_undrawn(
        self,
        X: Matrix,
        trees: slice,
        counts: DeviceArray,
        totals: DeviceArray,
        n_added: DeviceArray,
    ) -> None:
        """Add to `totals` those of `trees` with counts[tree][row] == 0, and count them."""
        self._traverse(X, trees, _TraversalOutputs(totals=totals, n_oob_trees=n_added), counts)

    def _traverse(
        self, X: Matrix, trees: slice, outputs: _TraversalOutputs, counts: DeviceArray | None = None
    ) -> None:
        n_trees = trees.stop - trees.start
        shape = _TraversalShape(
            n_rows=len(X),
            n_features=X.shape[1],
            n_trees=n_trees,
            n_stats=math.prod(self.value_shape),
            threads_per_row=_threads_per_row(len(X), n_trees),
        )
        self._device.launch(
            _TRAVERSE_TREES.variant(int(isinstance(X, CsrMatrix))),
            None,
            len(X) * shape.threads_per_row,
            *(shape, *csr_arrays(X), self._nodes, self._starts[trees]),
            *(self._values, counts, outputs),
        )


def _threads_per_row(n_rows: int, n_trees: int) -> int:
    """Return as many as fill the GPU and have trees to take, as a power of two."""
    wanted = min(RESIDENT_THREADS // 2 // n_rows, -(-n_trees // _TREES_PER_THREAD), BLOCK_THREADS)
    return 1 << max(wanted - 1, 0).bit_length()
