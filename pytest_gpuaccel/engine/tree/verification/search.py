"""The best gain that a feature offers each of a tree's nodes, by trying every threshold."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy
from sklearn.tree import DecisionTreeRegressor

from pytest_gpuaccel.engine.tree import _sklearn
from pytest_gpuaccel.engine.tree.verification.nodes import Nodes

_BATCH_VALUES = 1 << 21


class Limits(NamedTuple):
    """A tree's rules for stopping, in rows, weights and costs."""

    leaf_rows: int
    split_rows: int
    leaf_weight: float
    least_gain: float

    @classmethod
    def of(cls, nodes: Nodes) -> Limits:
        model, total = nodes.model, nodes.weights[0]
        leaf, split = (
            int(each if isinstance(each, Integral) else math.ceil(each * nodes.rows.given))
            for each in (model.min_samples_leaf, model.min_samples_split)
        )
        shares = model.min_weight_fraction_leaf, model.min_impurity_decrease
        return cls(leaf, max(split, 2 * leaf, 2), *(share * total for share in shares))


def best_gains(nodes: Nodes, chosen: Any, features: Any) -> Any:
    """For each chosen node and the feature beside it. It is -inf where no split is allowed."""
    if not len(chosen):
        return np.zeros(0)
    if nodes.model.criterion == "absolute_error":
        return np.array([_by_stump(nodes, *pair) for pair in zip(chosen, features, strict=True)])
    batches = np.cumsum(nodes.counts[chosen]) * nodes.rows.Y.shape[1] // _BATCH_VALUES
    cuts = np.flatnonzero(np.diff(batches)) + 1
    parts = zip(np.split(chosen, cuts), np.split(features, cuts), strict=True)
    return np.concatenate([_by_sorting(nodes, *part) for part in parts])


def _by_sorting(nodes: Nodes, chosen: Any, features: Any) -> Any:
    place, row = nodes.entries(chosen)
    x = nodes.rows.values(row, features[place])
    best = np.full(len(chosen), -np.inf)
    # Missing values go to the right, and then to the left.
    for missing in (np.inf, -np.inf) if np.isnan(x).any() else (np.inf,):
        keys = np.where(np.isnan(x), np.float32(missing), x)
        order = np.lexsort((keys, place))
        best = np.maximum(best, _scan(nodes, chosen, place, row[order], keys[order]))
    return best


def _scan(nodes: Nodes, chosen: Any, place: Any, row: Any, x: Any) -> Any:
    """The entries are sorted by node and then by value. A split falls after one of them."""
    limits, node, criterion = Limits.of(nodes), chosen[place], nodes.model.criterion
    starts = np.flatnonzero(np.diff(place, prepend=-1))
    means, shares = nodes.means[node], nodes.rows.weights[row] / nodes.weights[node]
    # Centred and scaled by node, so that one running sum serves them all and loses no digits.
    terms = shares[:, None] * (nodes.rows.Y[row] - means)
    scales = np.maximum(np.add.reduceat(abs(terms), starts), np.finfo(float).tiny)[place]
    excess = _running_sums(terms / scales, starts, place) * scales
    on_left = np.arange(1, len(row) + 1) - starts[place]
    left = (
        _running_sums(shares - 1 / nodes.counts[node], starts, place) + on_left / nodes.counts[node]
    )
    right = 1 - left
    least_share = np.maximum(limits.leaf_weight / nodes.weights[node] * (1 + 1e-9), 1e-9)
    is_allowed = (
        (np.append(x[1:], -np.inf) > x + np.float32(_sklearn.TREE_FEATURE_TOLERANCE))
        & (np.minimum(on_left, nodes.counts[node] - on_left) >= limits.leaf_rows)
        & (np.minimum(left, right) >= least_share)
    )
    if criterion in ("entropy", "log_loss", "poisson"):
        sides = [(left[:, None], excess), (right[:, None], -excess)]
        sums = [(np.maximum(share * means + more, 0), share * means) for share, more in sides]
        gains = sum(np.where(even > 0, xlogy(own, own / even), 0).sum(axis=1) for own, even in sums)
        if criterion == "poisson":  # a side must have some counts
            is_allowed &= np.all([(own > 1e-9 * means).all(axis=1) for own, _ in sums], axis=0)
        else:
            gains = gains / np.log(2)
    else:
        gains = np.square(excess).sum(axis=1) / (left * right)
    best = np.maximum.reduceat(np.where(is_allowed, gains, -np.inf), starts)
    return best * nodes.weights[chosen] / nodes.tree.n_outputs


def _running_sums(terms: Any, starts: Any, place: Any) -> Any:
    sums = np.cumsum(terms, axis=0)
    return sums - (sums[starts] - terms[starts])[place]


def _by_stump(nodes: Nodes, node: int, feature: int) -> float:
    """Medians have no running sums, so scikit-learn finds the split."""
    limits, row = Limits.of(nodes), nodes.members[[node]].indices
    x = nodes.rows.values(row, np.full(len(row), feature))
    if (x == x[0]).all():
        return -np.inf
    if len(row) == 2 and not limits.leaf_weight:
        return float(nodes.costs[node])
    stump = DecisionTreeRegressor(
        criterion="absolute_error",
        max_depth=1,
        min_samples_leaf=limits.leaf_rows,
        min_weight_fraction_leaf=min(limits.leaf_weight / nodes.weights[node] * (1 + 1e-9), 0.5),
        random_state=0,
    )
    y, weights = nodes.rows.Y[row, 0], nodes.rows.weights[row]
    if stump.fit(x[:, None], y, weights).tree_.node_count == 1:
        return -np.inf
    return float(nodes.costs[node] - weights @ abs(y - stump.predict(x[:, None])))
