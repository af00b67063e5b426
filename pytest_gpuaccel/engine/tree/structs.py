"""The structs that the kernels which grow trees take. The kernels describe their fields."""

from __future__ import annotations

from typing import NamedTuple

from pytest_gpuaccel.device.arrays import DeviceArray


class DataShape(NamedTuple):
    """The struct in records.cuh."""

    n_rows: int
    n_features: int
    n_outputs: int
    n_classes: int


class TreeParameters(NamedTuple):
    """A tree's parameters, with each fraction turned into a number of rows or features."""

    max_features: int
    max_depth: int
    # Zero for no limit, which grows depth first.
    max_leaf_nodes: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    # These two follow scikit-learn's release: see _sklearn.py.
    feature_threshold: float
    draws_missing_side_first: int


class FitSettings(NamedTuple):
    """The struct in grow_trees.cu."""

    shape: DataShape
    parameters: TreeParameters
    has_missing: DeviceArray | None
    has_exact_sums: int


class ForestBuffers(NamedTuple):
    """The struct in builder.cuh."""

    n_rows: int
    sample_capacity: int
    node_capacity: int
    seeds: DeviceArray
    root_sizes: DeviceArray
    samples: DeviceArray
    positions: DeviceArray | None
    nodes: DeviceArray
    sums: DeviceArray
    sizes: DeviceArray
    orders: DeviceArray
    candidates: DeviceArray
    frontiers: DeviceArray | None
    checkpoints: DeviceArray


class Workspace(NamedTuple):
    """The struct in grow_trees.cu."""

    n_trees: int
    max_cycles: int
    counters: DeviceArray
    unclaimed: DeviceArray
    published: DeviceArray
    words_per_block: int
    words: DeviceArray
    carries: DeviceArray
