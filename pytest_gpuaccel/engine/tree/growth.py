"""Grows many trees together on the device. `grow_trees.cu` says how."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays
from pytest_gpuaccel.engine.tree.layout import NODE, NODE_VARIANT, FlatTree
from pytest_gpuaccel.engine.tree.sampling import Sampling, Seeds
from pytest_gpuaccel.engine.tree.structs import (
    DataShape,
    FitSettings,
    ForestBuffers,
    TreeParameters,
    Workspace,
)

_Grown = TypeVar("_Grown")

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
# The device memory for one batch of trees, and the working memory for all of its blocks. After a
# `MemoryError`, both the batch and the number of blocks are halved.
BATCH_BYTES = 4 << 30
SCRATCH_BYTES = 2 << 30
# The GPU's clock cycles for one launch: about a third of a second.
LAUNCH_CYCLES = 1 << 29

_INIT_ROOT_SAMPLES = Kernel.for_module(__file__, "init_root_samples")
_GROW_TREES = Kernel.for_module(__file__, "grow_trees", variants=20)._replace(is_cooperative=True)
_PACK_NODES = Kernel.for_module(__file__, "pack_nodes", variants=2).variant(NODE_VARIANT)

# As the kernels lay out their memory.
_SAMPLE_BYTES, _RECORD_BYTES, _FRONTIER_BYTES, _CANDIDATE_BYTES = 16, 64, 16, 16
_PUBLISHED_SEARCH_BYTES = 88 + 40 * BLOCK_THREADS
_KEY_WORDS_PER_ROW, _MEDIAN_WORDS_PER_ROW = 2, 10
_CHECKPOINT_BYTES = 20 + 4 * BLOCK_THREADS
# The indices of the last of `Counter` in work_sharing.cuh.
_UNFINISHED_TREES, _INTERRUPTED = 3, 4
# As many as the largest GPUs run at once. On a smaller one, those that start late end at once.
_MAX_BLOCKS = 264


class Splitter(NamedTuple):
    """How splits are chosen, which selects the variant of the kernel."""

    criterion: str
    is_random: bool


class TrainingSet(NamedTuple):
    """The data that all the trees are grown on."""

    X: Matrix
    has_missing: bool
    # A column for each output: values, or class indices.
    targets: HostArray
    # The most classes of any output, or 1 for regression.
    n_classes: int


class RowValues(NamedTuple):
    """What the trees of a batch read of each row, beside its features."""

    # targets[row][output], or for regression trees with targets of their own, [tree][row][output].
    targets: DeviceArray
    weights: DeviceArray | None
    # The order in which every node lists its rows, or None for their own.
    order: DeviceArray | None


def grow(
    device: Device,
    data: TrainingSet,
    splitter: Splitter,
    parameters: TreeParameters,
    sampling: Sampling,
    seeds: Sequence[Seeds],
) -> Iterator[FlatTree]:
    """Yield a tree for each of `seeds`. No tree depends on the batch that it is grown in."""
    xp, targets = device.xp, device.upload(data.targets.astype(np.float64, copy=False))
    rows = RowValues(
        targets,
        None if sampling.weights is None else device.upload(sampling.weights.astype(np.float64)),
        xp.argsort(targets[:, 0]) if splitter.criterion == "absolute_error" else None,
    )
    n_rows, n_features = data.X.shape
    looks_for_missing = data.has_missing and splitter.is_random
    settings = FitSettings(
        shape=DataShape(n_rows, n_features, data.targets.shape[1], data.n_classes),
        parameters=parameters,
        has_missing=xp.isnan(data.X).any(axis=0) if looks_for_missing else None,
        has_exact_sums=int(_has_exact_sums(data, sampling)),
    )
    grower = BatchGrower(device, data.X, settings, splitter, sampling, len(seeds))
    for grown in grower.in_batches(lambda batch: grower.grow(rows, seeds[batch])):
        yield from grown


class _GrownTrees(NamedTuple):
    """The outputs among `ForestBuffers`, apart so that the rest is freed before a download."""

    nodes: DeviceArray
    sums: DeviceArray
    # For each tree: the nodes stored, the nodes in the tree, and its depth.
    sizes: DeviceArray


class PackedTrees(NamedTuple):
    """A batch of trees on the device, in scikit-learn's layout."""

    nodes: DeviceArray
    values: DeviceArray
    # The index of each root and then the number of nodes, on the device and on the host.
    starts: DeviceArray
    host_starts: HostArray
    depths: HostArray

    def download(self, device: Device) -> list[FlatTree]:
        nodes, values = device.download(self.nodes).view(NODE)[:, 0], device.download(self.values)
        starts = self.host_starts
        return [
            FlatTree(nodes[start:end], values[start:end], int(depth))
            for start, end, depth in zip(starts, starts[1:], self.depths, strict=False)
        ]


class BatchGrower:
    """Holds what all batches of trees share, and grows one batch at a time."""

    def __init__(
        self,
        device: Device,
        X: Matrix,
        settings: FitSettings,
        splitter: Splitter,
        sampling: Sampling,
        n_trees: int,
    ) -> None:
        self._device, self._X, self._settings, self._sampling = device, X, settings, sampling
        self._shape, self._parameters = settings.shape, settings.parameters
        n_rows, parameters = self._shape.n_rows, self._parameters
        self._n_stats = self._shape.n_outputs * self._shape.n_classes
        self._is_sparse = isinstance(X, CsrMatrix)
        self._variant = 10 * self._is_sparse + 2 * CRITERIA[splitter.criterion] + splitter.is_random
        self._csc_arrays = csr_arrays(X.T) if self._is_sparse else (None, None, None)
        self._uses_median = splitter.criterion == "absolute_error"

        n_draws = sampling.bootstrap.n_draws if sampling.bootstrap else n_rows
        self._sample_capacity = min(n_rows, n_draws)
        max_leaves = max(self._sample_capacity // parameters.min_samples_leaf, 1)
        max_leaves = min(max_leaves, 1 << min(parameters.max_depth, 31))
        # Best-first growth also stores the children that each leaf would have.
        self._node_capacity = 2 * min(max_leaves, 2 * parameters.max_leaf_nodes or max_leaves) - 1
        words_per_row = _KEY_WORDS_PER_ROW + _MEDIAN_WORDS_PER_ROW * self._uses_median
        self._words_per_block = (self._sample_capacity + 1) * words_per_row

        n_batches = -(-n_trees // max(BATCH_BYTES // self.bytes_per_tree, 1))
        self._n_trees, self._batch_size = n_trees, -(-n_trees // n_batches)
        # More blocks than that would find no feature to take.
        useful_blocks = min(self._batch_size * parameters.max_features, _MAX_BLOCKS)
        self._n_blocks = max(min(useful_blocks, SCRATCH_BYTES // self.bytes_per_block), 1)

    @property
    def bytes_per_tree(self) -> int:
        per_node = _RECORD_BYTES + NODE.itemsize + 16 * self._n_stats
        return (
            self._shape.n_rows * (8 if self._is_sparse else 4)
            + self._sample_capacity * 2 * _SAMPLE_BYTES
            + self._node_capacity * per_node
            + self._shape.n_features * 4
            + self._parameters.max_features * _CANDIDATE_BYTES
            + _PUBLISHED_SEARCH_BYTES
            + _CHECKPOINT_BYTES
        )

    @property
    def bytes_per_block(self) -> int:
        return 8 * (self._words_per_block + BLOCK_THREADS * self._n_stats)

    def in_batches(self, grow: Callable[[slice], _Grown]) -> Iterator[_Grown]:
        """Yield what `grow` makes of each batch of the trees, with fewer if memory is short."""
        first = 0
        while first < self._n_trees:
            try:
                yield grow(slice(first, first + self._batch_size))
            except MemoryError:
                if self._batch_size == self._n_blocks == 1:
                    raise
                self._batch_size = max(self._batch_size // 2, 1)
                self._n_blocks = max(self._n_blocks // 2, 1)
            else:
                first += self._batch_size

    def grow(self, rows: RowValues, seeds: Sequence[Seeds]) -> list[FlatTree]:
        """Return a tree for each of `seeds`, on the host."""
        buffers = self.grow_on_device(rows, seeds)
        grown = _GrownTrees(buffers.nodes, buffers.sums, buffers.sizes)
        del buffers
        return self.pack(grown).download(self._device)

    def grow_on_device(self, rows: RowValues, seeds: Sequence[Seeds]) -> ForestBuffers:
        """Return the finished trees as the kernel stores them, with each leaf's samples."""
        buffers = self._new_buffers(rows, seeds)
        workspace = self._new_workspace(len(seeds), self._n_blocks)
        while True:
            self._device.launch(
                _GROW_TREES.variant(self._variant),
                None,
                self._n_blocks * BLOCK_THREADS,
                *(*csr_arrays(self._X), *self._csc_arrays, rows.targets),
                *(self._settings, buffers, workspace),
            )
            self._device.wait(stop_flag=workspace.counters[_INTERRUPTED:])
            if not self._device.download(workspace.counters)[_UNFINISHED_TREES]:
                return buffers
            workspace.counters[...] = workspace.unclaimed[...] = 0

    def _new_buffers(self, rows: RowValues, seeds: Sequence[Seeds]) -> ForestBuffers:
        xp, shape, parameters = self._device.xp, self._shape, self._parameters
        splitter_seeds = self._device.upload(np.array([each.splitter for each in seeds], np.uint32))
        samples, root_sizes = self._root_samples(rows, seeds)
        n_trees = len(seeds)
        by_node = n_trees, self._node_capacity
        is_best_first = parameters.max_leaf_nodes > 0
        return ForestBuffers(
            n_rows=shape.n_rows,
            sample_capacity=self._sample_capacity,
            node_capacity=self._node_capacity,
            seeds=splitter_seeds,
            root_sizes=root_sizes,
            samples=samples,
            positions=xp.full((n_trees, shape.n_rows), -1, np.int32) if self._is_sparse else None,
            nodes=xp.empty((*by_node, _RECORD_BYTES), np.uint8),
            sums=xp.empty((*by_node, self._n_stats), np.float64),
            sizes=xp.empty((n_trees, 3), np.int32),
            orders=xp.empty((n_trees, shape.n_features), np.int32),
            candidates=xp.empty((n_trees, parameters.max_features, _CANDIDATE_BYTES), np.uint8),
            frontiers=xp.empty((*by_node, _FRONTIER_BYTES), np.uint8) if is_best_first else None,
            checkpoints=xp.zeros((n_trees, _CHECKPOINT_BYTES), np.uint8),
        )

    def _new_workspace(self, n_trees: int, n_blocks: int) -> Workspace:
        xp = self._device.xp
        return Workspace(
            n_trees=n_trees,
            max_cycles=LAUNCH_CYCLES,
            counters=xp.zeros(_INTERRUPTED + 1, np.int32),
            unclaimed=xp.zeros(n_trees, np.int32),
            published=xp.empty((n_trees, _PUBLISHED_SEARCH_BYTES), np.uint8),
            words_per_block=self._words_per_block,
            words=xp.empty((n_blocks, self._words_per_block), np.uint64),
            carries=xp.empty((n_blocks, BLOCK_THREADS, self._n_stats), np.float64),
        )

    def _root_samples(
        self, rows: RowValues, seeds: Sequence[Seeds]
    ) -> tuple[DeviceArray, DeviceArray]:
        """Return each tree's lists of samples, and how many samples its root has."""
        xp, shape, n_trees = self._device.xp, self._shape, len(seeds)
        bootstrap = self._sampling.bootstrap
        counts = bootstrap.counts([each.bootstrap for each in seeds]) if bootstrap else None
        class_counts = None
        if self._sampling.balanced:
            class_counts = xp.zeros((n_trees, shape.n_outputs, shape.n_classes + 1), np.int64)
        samples = xp.empty((n_trees, 2, self._sample_capacity, _SAMPLE_BYTES), np.uint8)
        root_sizes = xp.empty(n_trees, np.int32)
        self._device.launch(
            _INIT_ROOT_SAMPLES,
            None,
            n_trees * BLOCK_THREADS,
            *(shape, rows.targets, int(rows.targets.ndim == 3), rows.weights, rows.order),
            *(counts, bootstrap.n_draws if bootstrap else 0, class_counts),
            *(2 * self._sample_capacity, samples, root_sizes),
        )
        return samples, root_sizes

    def pack(self, grown: _GrownTrees | ForestBuffers) -> PackedTrees:
        """Put finished trees into scikit-learn's layout."""
        device, xp = self._device, self._device.xp
        _, sizes, depths = device.download(grown.sizes).T
        starts = np.append([0], sizes).cumsum(dtype=np.int64)
        n_nodes, roots = int(starts[-1]), device.upload(starts)
        nodes = xp.empty((n_nodes, NODE.itemsize), np.uint8)
        values = xp.empty((n_nodes, self._shape.n_outputs, self._shape.n_classes), np.float64)
        device.launch(
            _PACK_NODES,
            None,
            len(sizes) * BLOCK_THREADS,
            *(grown.nodes, grown.sums, self._node_capacity, grown.sizes),
            *(self._n_stats, int(self._uses_median), roots, nodes, values),
        )
        return PackedTrees(nodes, values, roots, starts, depths)


def _has_exact_sums(data: TrainingSet, sampling: Sampling) -> bool:
    """Tell whether weights and targets are integers, too small for their squares' sum to round."""
    weights, targets = sampling.weights, data.targets if data.n_classes == 1 else None
    given = [values for values in (weights, targets) if values is not None]
    if sampling.balanced or any((values != np.rint(values)).any() for values in given):
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        terms = np.ones(1) if targets is None else np.square(targets, dtype=np.float64).sum(axis=1)
        terms = terms if weights is None else terms * weights
        bound = terms.sum()
        if bootstrap := sampling.bootstrap:
            bound = min(bound * bootstrap.max_repeats, terms.max() * bootstrap.n_draws)
    return bool(bound < 2.0**53)
