"""A tree as plain arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.interface import HostArray

NO_CHILD = -1
UNDEFINED = -2
# `Node` in records.cuh, with the names that scikit-learn gives its fields.
NODE = np.dtype(
    [
        ("left_child", np.int64),
        ("right_child", np.int64),
        ("feature", np.int64),
        ("threshold", np.float64),
        ("impurity", np.float64),
        ("n_node_samples", np.int64),
        ("weighted_n_node_samples", np.float64),
        ("missing_go_to_left", np.uint8),
    ],
    align=True,
)


class FlatTree(NamedTuple):
    nodes: HostArray
    # values[node][output][class]: the shares of the classes, or the mean as the only class.
    values: HostArray
    depth: int
