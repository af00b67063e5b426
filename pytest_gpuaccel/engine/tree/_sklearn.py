"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from sklearn.tree import BaseDecisionTree, _tree

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.compat.swapping import replaced
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine import ownership, snapshots
from pytest_gpuaccel.engine.job import UserInput

HAS_CATEGORICAL_SPLITS = RELEASE >= (1, 10)
# Values of a feature that are no farther apart than this count as equal.
FEATURE_THRESHOLD = 1e-7 if RELEASE >= (1, 8) else 0.0
# Whether a random split draws the side for missing values before its threshold.
DRAWS_MISSING_SIDE_FIRST = RELEASE >= (1, 10)
_UNUSED_RANDOM_STATE = np.random.RandomState(0)


class Tree(Protocol):
    """The public part of a fitted model's `tree_`, whose class is private and compiled."""

    node_count: int
    n_features: int
    n_outputs: int
    n_classes: HostArray
    children_left: HostArray
    children_right: HostArray
    feature: HostArray
    threshold: HostArray
    missing_go_to_left: HostArray
    value: HostArray
    impurity: HostArray
    n_node_samples: HostArray
    weighted_n_node_samples: HostArray

    def apply(self, X: object) -> HostArray: ...


def fit_root(
    tree: BaseDecisionTree, shape: tuple[int, ...], y: HostArray, sample_weight: UserInput
) -> None:
    """Run scikit-learn's fit with no split, for its checks of `y`, warnings and attributes."""
    no_splits = {"max_depth": 0, "max_leaf_nodes": None, "ccp_alpha": 0.0}
    # Before 1.8, even the root's median takes quadratic time.
    criterion = "squared_error" if tree.criterion == "absolute_error" else tree.criterion
    with replaced(tree, **no_splits, criterion=criterion, random_state=_UNUSED_RANDOM_STATE):
        tree._fit(np.broadcast_to(np.float32(0), shape), y, sample_weight, check_input=False)


def set_nodes(tree: BaseDecisionTree, nodes: HostArray, values: HostArray, depth: int) -> None:
    """Give the model a new `tree_`, pruned by `ccp_alpha`. The old one is not written into."""
    root = tree.tree_
    categories = (root._n_categories,) if HAS_CATEGORICAL_SPLITS else ()
    tree.tree_ = type(root)(root.n_features, root.n_classes, root.n_outputs, *categories)
    state = {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    tree.tree_.__setstate__(state)
    if tree.ccp_alpha:
        tree._prune_tree()


def get_nodes(tree: BaseDecisionTree) -> tuple[HostArray, HostArray, int]:
    """Return the nodes, the values and the depth of a fitted model's tree."""
    state = tree.tree_.__getstate__()
    return state["nodes"], state["values"], state["max_depth"]


@snapshots.contents.register(_tree.Tree)
def _contents(tree: _tree.Tree) -> tuple[HostArray, HostArray]:
    state = tree.__getstate__()
    return state["nodes"], state["values"]


@ownership.referents.register(_tree.Tree)
def _referents(tree: _tree.Tree) -> tuple[()]:
    """It owns its memory, and each view of that refers to it."""
    return ()
