"""Growing many trees together. `grow_nodes.cu` says how a node is split."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.backends.cupy.numerics.sparse import (
    Matrix,
    SparseRows,
    parts,
)
from pytest_gpuaccel.backends.cupy.trees.layout import NODE, NODE_VARIANT, FlatTree
from pytest_gpuaccel.backends.cupy.trees.sampling import Sampling, Seeds
from pytest_gpuaccel.device.interface import (
    BLOCK_THREADS,
    WARP_THREADS,
    Device,
    DeviceArray,
    HostArray,
    Kernel,
)

# As criteria.cuh numbers them.
CRITERIA = {
    "gini": 0,
    "entropy": 1,
    "log_loss": 1,
    "squared_error": 2,
    "friedman_mse": 2,
    "poisson": 3,
    "absolute_error": 4,
}
# Up to this many rows, every split is exact. With more, those of nodes up to the second size are.
EXACT_DATA_ROWS = 16_384
EXACT_NODE_ROWS = 512
# In place of the first, since exact splits by absolute error take the square of the rows.
EXACT_MEDIAN_ROWS = 2048
# Trees are grown in batches that need no more than this, and in smaller ones if they must.
BATCH_BYTES = 4 << 30

_PLANT_TREES = Kernel.beside(__file__, "plant_trees")
_GROW_NODES = Kernel.beside(__file__, "grow_nodes", variants=20)
_COUNT_NODES = Kernel.beside(__file__, "count_nodes")
_NUMBER_NODES = Kernel.beside(__file__, "number_nodes", variants=2).variant(NODE_VARIANT)

# As the kernels lay out their memory and divide their work.
_ENTRY_BYTES, _TASK_BYTES, _GROWN_BYTES = 16, 24, 56
_WARPS = BLOCK_THREADS // WARP_THREADS
_BINS = 128
_MOST_BLOCKS = 512
_MOST_SPARE_BYTES = 512 << 20


class Rules(NamedTuple):
    """A tree's parameters, with every share turned into a number of rows or features."""

    criterion: str
    random_splits: bool
    max_features: int
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight_share: float
    min_decrease: float
    # Values of a feature that are no farther apart than this count as equal.
    tolerance: float


class TrainingSet(NamedTuple):
    X: Matrix
    has_missing: bool
    # One column an output, of float64: values, or the numbers of classes.
    targets: HostArray
    # The most classes of any output, or 1 for regression.
    classes: int


def grow(
    device: Device, data: TrainingSet, rules: Rules, sampling: Sampling, seeds: Sequence[Seeds]
) -> Iterator[FlatTree]:
    """A tree depends on its own seeds alone, not on the batch that it is grown in."""
    nursery = _Nursery(device, data, rules, sampling)
    batches = -(-len(seeds) // max(BATCH_BYTES // nursery.bytes_per_tree, 1))
    step = -(-len(seeds) // batches)
    while seeds:
        try:
            grown = _Batch(nursery, seeds[:step]).grow()
        except MemoryError:
            if step == 1:
                raise
            step //= 2
            continue
        seeds = seeds[step:]
        yield from grown


class _Nursery:
    """What all batches share."""

    def __init__(self, device: Device, data: TrainingSet, rules: Rules, sampling: Sampling) -> None:
        self.device, self.data, self.rules, self.sampling = device, data, rules, sampling
        self.rows, self.features = data.X.shape
        self.is_sparse = isinstance(data.X, SparseRows)
        self.by_column = data.X.T if self.is_sparse else None
        self.outputs = data.targets.shape[1]
        self.channels = self.outputs * data.classes
        self.targets = device.upload(data.targets.astype(np.float64, copy=False))
        weights = sampling.weights
        self.weights = None if weights is None else device.upload(weights.astype(np.float64))
        self.by_median = by_median = rules.criterion == "absolute_error"
        self.order = device.xp.argsort(self.targets[:, 0]) if by_median else None
        is_small = self.rows <= (EXACT_MEDIAN_ROWS if by_median else EXACT_DATA_ROWS)
        self.exact_rows = self.rows if is_small else EXACT_NODE_ROWS
        sampled = min(self.rows, sampling.bootstrap.draws if sampling.bootstrap else self.rows)
        leaves = min(max(sampled // rules.min_leaf, 1), 1 << min(rules.max_depth, 31))
        self.most_nodes = 2 * leaves - 1

    @property
    def bytes_per_tree(self) -> int:
        per_node = _GROWN_BYTES + NODE.itemsize + 16 * self.channels
        return (
            self.rows * (2 * _ENTRY_BYTES + (8 if self.is_sparse else 4))
            + self.most_nodes * per_node
        )


class _Batch:
    def __init__(self, nursery: _Nursery, seeds: Sequence[Seeds]) -> None:
        self._nursery, self._seeds = nursery, seeds
        self._device = nursery.device
        xp, trees = self._device.xp, len(seeds)
        self._entries = xp.empty((2, trees, nursery.rows, _ENTRY_BYTES), np.uint8)
        self._tree_weights = xp.empty(trees, np.float64)
        self._roots = self._plant()
        self._grown = xp.empty((trees * nursery.most_nodes, _GROWN_BYTES), np.uint8)
        self._sums = xp.empty((len(self._grown), nursery.channels), np.float64)
        self._grown_count = xp.zeros(1, np.int32)
        self._first_nodes = xp.zeros((trees, nursery.rows), np.int32)
        self._places = xp.zeros((trees, nursery.rows), np.int32) if nursery.is_sparse else None

    def grow(self) -> list[FlatTree]:
        """Large nodes a level at a time; then, all at once, the small ones that they left."""
        tasks, small = self._roots, []
        while len(tasks):
            tasks, left_for_last = self._run(tasks)
            if len(left_for_last):
                small.append(left_for_last)
        if small:
            self._run(self._device.xp.concatenate(small))
        del self._entries
        return self._finished_trees()

    def _plant(self) -> DeviceArray:
        nursery, device, trees = self._nursery, self._device, len(self._seeds)
        bootstrap, classes = nursery.sampling.bootstrap, nursery.data.classes
        counts = bootstrap.counts([each.bootstrap for each in self._seeds]) if bootstrap else None
        tallies = None
        if nursery.sampling.balanced:
            tallies = device.xp.zeros((trees, nursery.outputs, classes + 1), np.int64)
        seeds = device.upload(np.array([each.splits for each in self._seeds], np.uint32))
        roots = device.xp.empty((trees, _TASK_BYTES), np.uint8)
        device.launch(
            _PLANT_TREES,
            None,
            trees * BLOCK_THREADS,
            *(counts, bootstrap.draws if bootstrap else 0, nursery.weights, tallies),
            *(nursery.targets, nursery.rows, nursery.outputs, classes),
            *(nursery.order, seeds, self._entries, self._tree_weights, roots),
        )
        return roots

    def _run(self, tasks: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """Return the large and the small children that are still to be grown."""
        nursery, device, xp = self._nursery, self._device, self._device.xp
        data, rules = nursery.data, nursery.rules
        words = max(nursery.exact_rows, _BINS * (nursery.channels + 2))
        spare_bytes = 8 * _WARPS * (words + nursery.channels) + 4 * nursery.features
        blocks = max(min(len(tasks), _MOST_BLOCKS, _MOST_SPARE_BYTES // spare_bytes), 1)
        later = xp.empty((2 * len(tasks), _TASK_BYTES), np.uint8)
        counters = xp.zeros(4, np.int32)
        device.launch(
            _GROW_NODES.variant(
                10 * nursery.is_sparse + 2 * CRITERIA[rules.criterion] + rules.random_splits
            ),
            None,
            blocks * BLOCK_THREADS,
            *(*parts(data.X), *parts(nursery.by_column), self._places),
            *(nursery.rows, nursery.features, int(data.has_missing)),
            *(nursery.targets, nursery.outputs, data.classes),
            *(rules.max_features, rules.max_depth, rules.min_split, rules.min_leaf),
            *(rules.min_weight_share, rules.min_decrease, rules.tolerance, nursery.exact_rows),
            *(len(self._seeds), self._tree_weights, self._entries),
            *(self._grown, self._sums, self._grown_count, self._first_nodes),
            *(tasks, len(tasks), later, counters),
            xp.empty((blocks, _WARPS, words + nursery.channels), np.uint64),
            words,
            xp.empty((blocks, nursery.features), np.int32),
            xp.empty((blocks, nursery.exact_rows, _TASK_BYTES), np.uint8),
        )
        device.wait(stop_flag=counters[3:])
        large, small = map(int, device.download(counters[1:3]))
        return later[:large], later[len(later) - small :]

    def _finished_trees(self) -> list[FlatTree]:
        nursery, device, xp = self._nursery, self._device, self._device.xp
        trees = len(self._seeds)
        sizes, depths = xp.empty(trees, np.int32), xp.zeros(trees, np.int32)
        device.launch(
            _COUNT_NODES, None, trees * BLOCK_THREADS, self._first_nodes, nursery.rows, sizes
        )
        starts = np.append(0, device.download(sizes)).cumsum(dtype=np.int64)
        total = int(starts[-1])
        nodes = xp.empty((total, NODE.itemsize), np.uint8)
        values = xp.empty((total, nursery.outputs, nursery.data.classes), np.float64)
        device.launch(
            _NUMBER_NODES,
            None,
            total,
            *(self._grown, self._sums, total, nursery.channels, int(nursery.by_median)),
            *(self._first_nodes, nursery.rows),
            *(device.upload(starts), nodes, values, depths),
        )
        all_nodes, all_values = device.download(nodes).view(NODE)[:, 0], device.download(values)
        return [
            FlatTree(all_nodes[start:end], all_values[start:end], int(depth))
            for start, end, depth in zip(starts, starts[1:], device.download(depths), strict=False)
        ]
