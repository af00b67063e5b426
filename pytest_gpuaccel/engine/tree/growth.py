"""Growing many trees together. `grow_trees.cu` says how."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays
from pytest_gpuaccel.engine.tree.layout import NODE, NODE_VARIANT, FlatTree
from pytest_gpuaccel.engine.tree.sampling import Sampling, Seeds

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
# Trees are grown in batches that need no more than the first, by as many blocks as the second has
# working memory for. Both shrink if they must.
BATCH_BYTES = 4 << 30
SCRATCH_BYTES = 2 << 30

_PLANT_TREES = Kernel.for_module(__file__, "plant_trees")
_GROW_TREES = Kernel.for_module(__file__, "grow_trees", variants=20)
_PACK_NODES = Kernel.for_module(__file__, "pack_nodes", variants=2).variant(NODE_VARIANT)

# As the kernels lay out their memory.
_ENTRY_BYTES, _RECORD_BYTES, _FRONTIER_BYTES, _TRIAL_BYTES = 16, 64, 16, 16
_POSTED_SEARCH_BYTES = 88 + 40 * BLOCK_THREADS
_KEY_WORDS_PER_ROW, _MEDIAN_WORDS_PER_ROW = 2, 10
# As many as the largest GPUs run at once. On a smaller one, those that start late end at once.
_MAX_BLOCKS = 264


class Rules(NamedTuple):
    """A tree's parameters, with every share turned into a number of rows or features."""

    criterion: str
    random_splits: bool
    max_features: int
    max_depth: int
    # Zero for no limit, which grows depth first.
    max_leaves: int
    min_split: int
    min_leaf: int
    min_weight_share: float
    min_decrease: float
    # Values of a feature that are no farther apart than this count as equal.
    tolerance: float
    # Whether a random split draws the side for missing values before its threshold.
    draws_side_first: bool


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
    problem = _Problem(device, data, rules, sampling)
    batches = -(-len(seeds) // max(BATCH_BYTES // problem.bytes_per_tree, 1))
    step = -(-len(seeds) // batches)
    # More blocks than that would find no feature to take.
    useful_blocks = min(step * rules.max_features, _MAX_BLOCKS)
    blocks = max(min(useful_blocks, SCRATCH_BYTES // problem.bytes_per_block), 1)
    while seeds:
        try:
            grown = _grow_batch(problem, seeds[:step], blocks)
        except MemoryError:
            if step == blocks == 1:
                raise
            step, blocks = max(step // 2, 1), max(blocks // 2, 1)
            continue
        seeds = seeds[step:]
        yield from grown


class _Problem:
    """What all batches share."""

    def __init__(self, device: Device, data: TrainingSet, rules: Rules, sampling: Sampling) -> None:
        self.device, self.data, self.rules, self.sampling = device, data, rules, sampling
        self.rows, self.features = data.X.shape
        self.is_sparse = isinstance(data.X, CsrMatrix)
        self.by_column = data.X.T if self.is_sparse else None
        self.has_missing = None
        if data.has_missing and rules.random_splits:
            self.has_missing = device.xp.isnan(data.X).any(axis=0)
        self.outputs = data.targets.shape[1]
        self.channels = self.outputs * data.classes
        self.targets = device.upload(data.targets.astype(np.float64, copy=False))
        weights = sampling.weights
        self.weights = None if weights is None else device.upload(weights.astype(np.float64))
        self.by_median = rules.criterion == "absolute_error"
        self.order = device.xp.argsort(self.targets[:, 0]) if self.by_median else None

        draws = sampling.bootstrap.draws if sampling.bootstrap else self.rows
        self.is_whole = _has_exact_sums(data, sampling)
        self.most_entries = min(self.rows, draws)
        leaves = min(max(self.most_entries // rules.min_leaf, 1), 1 << min(rules.max_depth, 31))
        # Best-first growth also stores the children that each leaf would have.
        self.most_nodes = 2 * min(leaves, 2 * rules.max_leaves or leaves) - 1
        words_per_row = _KEY_WORDS_PER_ROW + _MEDIAN_WORDS_PER_ROW * self.by_median
        self.words_per_block = (self.most_entries + 1) * words_per_row

    @property
    def bytes_per_tree(self) -> int:
        per_node = _RECORD_BYTES + NODE.itemsize + 16 * self.channels
        return (
            self.rows * (8 if self.is_sparse else 4)
            + self.most_entries * 2 * _ENTRY_BYTES
            + self.most_nodes * per_node
            + self.features * 4
            + self.rules.max_features * _TRIAL_BYTES
            + _POSTED_SEARCH_BYTES
        )

    @property
    def bytes_per_block(self) -> int:
        return 8 * (self.words_per_block + BLOCK_THREADS * self.channels)


def _has_exact_sums(data: TrainingSet, sampling: Sampling) -> bool:
    """Whether weights and targets are whole numbers, too small for their squares' sum to round."""
    weights, targets = sampling.weights, data.targets if data.classes == 1 else None
    given = [values for values in (weights, targets) if values is not None]
    if sampling.balanced or any((values != np.rint(values)).any() for values in given):
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        terms = np.ones(1) if targets is None else np.square(targets, dtype=np.float64).sum(axis=1)
        terms = terms if weights is None else terms * weights
        bound = terms.sum()
        if bootstrap := sampling.bootstrap:
            bound = min(bound * bootstrap.most_repeats, terms.max() * bootstrap.draws)
    return bool(bound < 2.0**53)


class _Records(NamedTuple):
    """Grown trees, as `grow_trees.cu` leaves them."""

    nodes: DeviceArray
    sums: DeviceArray
    # For each tree: the nodes stored, the nodes in the tree, and its depth.
    sizes: DeviceArray


def _grow_batch(problem: _Problem, seeds: Sequence[Seeds], blocks: int) -> list[FlatTree]:
    return _download(problem, _grow_records(problem, seeds, blocks))


def _plant(problem: _Problem, seeds: Sequence[Seeds]) -> tuple[DeviceArray, DeviceArray]:
    """Each tree's entries, and how many its root has."""
    device, xp, trees = problem.device, problem.device.xp, len(seeds)
    bootstrap, classes = problem.sampling.bootstrap, problem.data.classes
    counts = bootstrap.counts([each.bootstrap for each in seeds]) if bootstrap else None
    tallies = None
    if problem.sampling.balanced:
        tallies = xp.zeros((trees, problem.outputs, classes + 1), np.int64)
    entries = xp.empty((trees, 2, problem.most_entries, _ENTRY_BYTES), np.uint8)
    root_sizes = xp.empty(trees, np.int32)
    device.launch(
        _PLANT_TREES,
        None,
        trees * BLOCK_THREADS,
        *(counts, bootstrap.draws if bootstrap else 0, problem.weights, tallies),
        *(problem.targets, problem.rows, problem.outputs, classes),
        *(problem.order, 2 * problem.most_entries, entries, root_sizes),
    )
    return entries, root_sizes


def _grow_records(problem: _Problem, seeds: Sequence[Seeds], blocks: int) -> _Records:
    device, xp, trees = problem.device, problem.device.xp, len(seeds)
    data, rules = problem.data, problem.rules
    split_seeds = device.upload(np.array([each.splits for each in seeds], np.uint32))
    entries, root_sizes = _plant(problem, seeds)
    node_slots = trees, problem.most_nodes
    records = _Records(
        xp.empty((*node_slots, _RECORD_BYTES), np.uint8),
        xp.empty((*node_slots, problem.channels), np.float64),
        xp.empty((trees, 3), np.int32),
    )
    places = xp.full((trees, problem.rows), -1, np.int32) if problem.is_sparse else None
    frontiers = xp.empty((*node_slots, _FRONTIER_BYTES), np.uint8) if rules.max_leaves else None
    orders = xp.empty((trees, problem.features), np.int32)
    trials = xp.empty((trees, rules.max_features, _TRIAL_BYTES), np.uint8)
    counters, unclaimed = xp.zeros(4, np.int32), xp.zeros(trees, np.int32)
    posted = xp.empty((trees, _POSTED_SEARCH_BYTES), np.uint8)
    words = xp.empty((blocks, problem.words_per_block), np.uint64)
    carries = xp.empty((blocks, BLOCK_THREADS, problem.channels), np.float64)
    variant = 10 * problem.is_sparse + 2 * CRITERIA[rules.criterion] + rules.random_splits
    device.launch(
        _GROW_TREES.variant(variant),
        None,
        blocks * BLOCK_THREADS,
        *(
            *csr_arrays(data.X),
            *csr_arrays(problem.by_column),
            problem.has_missing,
            problem.targets,
        ),
        *(problem.rows, problem.features, problem.outputs, data.classes),
        *(rules.max_features, rules.min_leaf, rules.tolerance),
        *(int(problem.is_whole), int(rules.draws_side_first)),
        *(rules.max_depth, rules.min_split, rules.max_leaves),
        *(rules.min_weight_share, rules.min_decrease),
        *(problem.most_entries, problem.most_nodes, entries, places, records.nodes, records.sums),
        *(orders, trials, frontiers),
        *(trees, counters, unclaimed, posted),
        *(words, problem.words_per_block, carries),
        *(root_sizes, split_seeds, records.sizes),
    )
    device.wait(stop_flag=counters[3:])
    return records


def _download(problem: _Problem, records: _Records) -> list[FlatTree]:
    device, xp = problem.device, problem.device.xp
    _, sizes, depths = device.download(records.sizes).T
    starts = np.append(0, sizes).cumsum(dtype=np.int64)
    total = int(starts[-1])
    nodes = xp.empty((total, NODE.itemsize), np.uint8)
    values = xp.empty((total, problem.outputs, problem.data.classes), np.float64)
    device.launch(
        _PACK_NODES,
        None,
        len(sizes) * BLOCK_THREADS,
        *(records.nodes, records.sums, problem.most_nodes, records.sizes),
        *(problem.channels, int(problem.by_median), device.upload(starts), nodes, values),
    )
    all_nodes, all_values = device.download(nodes).view(NODE)[:, 0], device.download(values)
    return [
        FlatTree(all_nodes[start:end], all_values[start:end], int(depth))
        for start, end, depth in zip(starts, starts[1:], depths, strict=False)
    ]
