"""A tree as plain arrays, in scikit-learn's memory layout."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.tree import _sklearn

NO_CHILD = -1
UNDEFINED = -2
# What scikit-learn 1.10 adds to a node for splits on categories, which the GPU never makes.
_HAS_CATEGORIES = _sklearn.HAS_CATEGORICAL_SPLITS
_BITSET = [("left_cat_bitset", np.uint32, (8,))] if _HAS_CATEGORIES else []
_SPLIT_KIND = [("split_kind", np.int8)] if _HAS_CATEGORIES else []
# The variant of the kernels that read or write nodes.
NODE_VARIANT = int(_HAS_CATEGORIES)
# `Node` in node.cuh, with the names that scikit-learn gives its fields.
NODE = np.dtype(
    [
        ("left_child", np.int64),
        ("right_child", np.int64),
        ("feature", np.int64),
        ("threshold", np.float64),
        *_BITSET,
        ("impurity", np.float64),
        ("n_node_samples", np.int64),
        ("weighted_n_node_samples", np.float64),
        ("missing_go_to_left", np.uint8),
        *_SPLIT_KIND,
    ],
    align=True,
)


class FlatTree(NamedTuple):
    """The state of one scikit-learn `Tree`."""

    nodes: HostArray
    # values[node][output][class]: the fractions of the classes, or the mean as the only class.
    values: HostArray
    depth: int
