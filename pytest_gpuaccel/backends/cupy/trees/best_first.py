"""`max_leaf_nodes`: keeping those splits of a grown tree that best-first growth would make."""

from __future__ import annotations

import heapq

import numpy as np

from pytest_gpuaccel.backends.cupy.trees.layout import NO_CHILD, UNDEFINED, FlatTree


def keep_best_splits(tree: FlatTree, leaves: int) -> FlatTree:
    """Nodes are numbered as they are reached. The work grows with `leaves`, not with the tree."""
    left, right = tree.nodes["left_child"], tree.nodes["right_child"]
    impurities, weights = tree.nodes["impurity"], tree.nodes["weighted_n_node_samples"]
    kept: list[int] = []
    depths: list[int] = []
    splits: list[int] = []
    frontier: list[tuple[float, int]] = []

    def reach(node: int, depth: int) -> None:
        if left[node] != NO_CHILD:
            own, *children = (impurities[n] * weights[n] for n in (node, left[node], right[node]))
            heapq.heappush(frontier, (sum(children) - own, len(kept)))
        kept.append(node)
        depths.append(depth)

    reach(0, 0)
    while frontier and len(splits) + 1 < leaves:
        _, number = heapq.heappop(frontier)
        splits.append(number)
        for children in (left, right):
            reach(children[kept[number]], depths[number] + 1)

    nodes = np.zeros(len(kept), tree.nodes.dtype)  # with zeros between the fields, for pickles
    nodes[:] = tree.nodes[kept]
    ends = np.setdiff1d(np.arange(len(kept)), splits)
    nodes["left_child"][ends] = nodes["right_child"][ends] = NO_CHILD
    nodes["feature"][ends] = nodes["threshold"][ends] = UNDEFINED
    nodes["left_child"][splits] = np.arange(1, len(kept), 2)
    nodes["right_child"][splits] = np.arange(2, len(kept), 2)
    return FlatTree(nodes, tree.values[kept], max(depths))
