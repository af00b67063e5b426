"""Walking rows down trees, wherever those were grown."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.tree.layout import NODE, NODE_VARIANT, FlatTree
from pytest_gpuaccel.engine.tree.sampling import Bootstrap

_PACK_STEPS = Kernel.for_module(__file__, "pack_steps", variants=2).variant(NODE_VARIANT)
_WALK_TREES = Kernel.for_module(__file__, "walk_trees", variants=2)
_STEP_BYTES = 16


class Woods:
    """Trees on the device. Nothing keeps them there between calls, so an edit always shows."""

    def __init__(self, device: Device, trees: Sequence[FlatTree], features: int) -> None:
        self._device = device
        self.size = len(trees)
        self._value_shape = trees[0].values.shape[1:]
        if not all(len(t.nodes) and t.values.shape[1:] == self._value_shape for t in trees):
            raise RefusedInput(EDITED_MODEL)
        sizes = [0, *(len(tree.nodes) for tree in trees)]
        self._starts = device.upload(np.cumsum(sizes, dtype=np.int64))
        self._values = device.upload_joined([tree.values for tree in trees])
        nodes = device.upload_joined(
            [tree.nodes.astype(NODE, copy=False).view(np.uint8) for tree in trees]
        )
        self._steps = device.xp.empty((sum(sizes), _STEP_BYTES), np.uint8)
        broken = device.xp.zeros(1, np.int32)
        arguments = nodes, self._starts, features, self._steps, broken
        device.launch(_PACK_STEPS, None, self.size * BLOCK_THREADS, *arguments)
        if device.download(broken)[0]:
            raise RefusedInput(EDITED_MODEL)

    def leaves(self, X: Matrix) -> DeviceArray:
        leaves = self._device.xp.empty((len(X), self.size), np.int64)
        self._walk(X, slice(0, self.size), leaves=leaves)
        return leaves

    def totals(self, X: Matrix) -> DeviceArray:
        """The sum of each row's leaves' values."""
        totals = self._device.xp.zeros((len(X), *self._value_shape), np.float64)
        self._walk(X, slice(0, self.size), totals=totals)
        return totals

    def out_of_bag_totals(
        self, X: Matrix, bootstrap: Bootstrap, seeds: Sequence[int]
    ) -> tuple[DeviceArray, DeviceArray]:
        """As `totals`, over the trees that did not draw each row; and how many those are."""
        totals = self._device.xp.zeros((len(X), *self._value_shape), np.float64)
        voters = self._device.xp.zeros(len(X), np.int32)
        for trees in row_blocks(self.size, 4 * len(X)):
            self._walk(X, trees, None, totals, bootstrap.counts(seeds[trees]), voters)
        return totals, voters

    def _walk(
        self,
        X: Matrix,
        trees: slice,
        leaves: DeviceArray | None = None,
        totals: DeviceArray | None = None,
        counts: DeviceArray | None = None,
        voters: DeviceArray | None = None,
    ) -> None:
        self._device.launch(
            _WALK_TREES.variant(int(isinstance(X, CsrMatrix))),
            None,
            len(X),
            *(*csr_arrays(X), *X.shape, self._steps, self._starts[trees], trees.stop - trees.start),
            *(leaves, self._values, int(np.prod(self._value_shape)), totals, counts, voters),
        )
