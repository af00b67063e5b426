"""The statistics of a tree's nodes, computed again from the training rows that reach them."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import xlogy
from sklearn.tree import BaseDecisionTree

from pytest_gpuaccel.device.arrays import HostArray

# NumPy's array or SciPy's CSR matrix, which has no static type.
Float32Matrix: TypeAlias = Any

# Two gains are tied if they are this fraction of the node's cost apart.
_TIE = 1e-9
_EPSILON = float(np.finfo(np.float64).eps)


class TrainingRows(NamedTuple):
    """The rows that have a weight in one tree."""

    X: Float32Matrix
    # A column for each output, or for each class of each output.
    Y: HostArray
    weights: HostArray
    # With the rows of no weight, which count towards a limit that is given as a fraction.
    n_all_rows: int

    @property
    def has_missing(self) -> bool:
        return not sparse.issparse(self.X) and bool(np.isnan(self.X).any())

    def values(self, rows: HostArray, features: HostArray) -> HostArray:
        """Return the value of each row in the feature that is paired with it."""
        found = self.X[rows, features]
        return np.asarray(found.todense() if sparse.issparse(found) else found).ravel()


class NodeStatistics:
    """Holds arrays with an entry for each node. A cost is an impurity times the node's weight."""

    def __init__(self, model: BaseDecisionTree, rows: TrainingRows) -> None:
        self.model, self.rows, self.tree = model, rows, model.tree_
        tree, Y = self.tree, rows.Y
        self.left, self.right = tree.children_left, tree.children_right
        self.is_split = self.left >= 0
        self.membership = membership = self._membership()
        self.counts = np.diff(membership.indptr)
        self.weights = membership @ rows.weights
        self.means = membership @ (rows.weights[:, None] * Y) / self.weights[:, None]
        self.squares = membership @ (rows.weights * np.square(Y).sum(axis=1)) / tree.n_outputs
        self.costs = self._costs() / tree.n_outputs
        self.gains = np.where(
            self.is_split, self.costs - self.costs[self.left] - self.costs[self.right], 0
        )
        # How far apart two gains of a node may be and still tie.
        self.tolerances = _TIE * self.costs + self._rounding()

    def _membership(self) -> sparse.csr_array:
        """Return a matrix whose row for each node marks the training rows in it.

        In older releases, `decision_path` sends missing values the wrong way.
        """
        parents, splits = np.full(len(self.left), -1), np.flatnonzero(self.is_split)
        parents[self.left[splits]] = parents[self.right[splits]] = splits
        count = len(self.rows.weights)
        levels = [np.array([self.tree.apply(self.rows.X), np.arange(count)], np.int32)]
        while (below := levels[-1][:, levels[-1][0] > 0]).size:
            below[0] = parents[below[0]]
            levels.append(below)
        node, row = np.hstack(levels)
        return sparse.csr_array((np.ones(len(row), np.int8), (node, row)), (len(parents), count))

    def _costs(self) -> HostArray:
        criterion, weights, means = self.model.criterion, self.weights, self.means
        if criterion == "gini":
            return weights * (means * (1 - means)).sum(axis=1)
        if criterion in ("entropy", "log_loss"):
            return -weights * xlogy(means, means).sum(axis=1) / np.log(2)
        node, row = np.repeat(np.arange(len(weights)), self.counts), self.membership.indices
        y = self.rows.Y[row]
        if criterion == "poisson":
            losses = xlogy(y, y / means[node])
        elif criterion == "absolute_error":
            losses = abs(y - self.tree.value[node, :, 0])
        else:
            losses = np.square(y - means[node])
        return np.bincount(node, self.rows.weights[row] * losses.sum(axis=1), len(weights))

    def _rounding(self) -> HostArray:
        """Bound each cost's rounding. A child found by subtraction has its parent's too."""
        sizes = self.squares
        if self.model.criterion in ("absolute_error", "poisson"):
            sizes = 8 * np.sqrt(sizes * self.weights)
        rounding = 16 * _EPSILON * (np.sqrt(self.counts) * sizes + self.weights)
        inherited = rounding.copy()
        for children in (self.left, self.right):
            inherited[children[self.is_split]] += rounding[self.is_split]
        return inherited

    def node_rows(self, nodes: HostArray) -> tuple[HostArray, HostArray]:
        """Return, for each row of each of `nodes`, the node's position among them and the row."""
        part = self.membership[nodes]
        return np.repeat(np.arange(len(nodes)), np.diff(part.indptr)), part.indices

    def depths(self) -> HostArray:
        """Return the depth of each node."""
        depths, level = np.zeros(len(self.left), int), np.zeros(1, int)
        while (level := level[self.is_split[level]]).size:
            depth = depths[level[0]] + 1
            level = np.concatenate([self.left[level], self.right[level]])
            depths[level] = depth
        return depths
