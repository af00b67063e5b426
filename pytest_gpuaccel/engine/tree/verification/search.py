"""Finds the best gain that a feature offers a node, by trying every threshold."""

from __future__ import annotations

import math
from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy
from sklearn.tree import DecisionTreeRegressor

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.tree import _sklearn
from pytest_gpuaccel.engine.tree.verification.nodes import NodeStatistics

_BATCH_VALUES = 1 << 21


class StoppingRules(NamedTuple):
    """A tree's rules for stopping, in rows, weights and costs."""

    min_samples_leaf: int
    min_samples_split: int
    min_weight_leaf: float
    min_gain: float

    @classmethod
    def of(cls, nodes: NodeStatistics) -> StoppingRules:
        model, total = nodes.model, nodes.weights[0]
        leaf, split = (
            int(each if isinstance(each, Integral) else math.ceil(each * nodes.rows.n_all_rows))
            for each in (model.min_samples_leaf, model.min_samples_split)
        )
        fractions = model.min_weight_fraction_leaf, model.min_impurity_decrease
        return cls(leaf, max(split, 2 * leaf, 2), *(fraction * total for fraction in fractions))


def best_gains(nodes: NodeStatistics, chosen: HostArray, features: HostArray) -> HostArray:
    """Return the best gain of each chosen node on its paired feature, or -inf if it has none."""
    if not len(chosen):
        return np.zeros(0)
    if nodes.model.criterion == "absolute_error":
        return np.array([_by_stump(nodes, *pair) for pair in zip(chosen, features, strict=True)])
    batches = np.cumsum(nodes.counts[chosen]) * nodes.rows.Y.shape[1] // _BATCH_VALUES
    cuts = np.flatnonzero(np.diff(batches)) + 1
    parts = zip(np.split(chosen, cuts), np.split(features, cuts), strict=True)
    return np.concatenate([_by_sorting(nodes, *part) for part in parts])


def _by_sorting(nodes: NodeStatistics, chosen: HostArray, features: HostArray) -> HostArray:
    position, row = nodes.node_rows(chosen)
    x = nodes.rows.values(row, features[position])
    best = np.full(len(chosen), -np.inf)
    # Missing values go to the right, and then to the left.
    for missing in (np.inf, -np.inf) if np.isnan(x).any() else (np.inf,):
        keys = np.where(np.isnan(x), np.float32(missing), x)
        order = np.lexsort((keys, position))
        best = np.maximum(best, _scan(nodes, chosen, position, row[order], keys[order]))
    return best


def _scan(
    nodes: NodeStatistics, chosen: HostArray, position: HostArray, row: HostArray, x: HostArray
) -> HostArray:
    """Score a split after each entry. The entries are sorted by node, and then by value."""
    rules, node, criterion = StoppingRules.of(nodes), chosen[position], nodes.model.criterion
    starts = np.flatnonzero(np.diff(position, prepend=-1))
    means, fractions = nodes.means[node], nodes.rows.weights[row] / nodes.weights[node]
    # Centred and scaled by node, so that one running sum serves them all and loses no digits.
    terms = fractions[:, None] * (nodes.rows.Y[row] - means)
    scales = np.maximum(np.add.reduceat(abs(terms), starts), np.finfo(float).tiny)[position]
    excess = _running_sums(terms / scales, starts, position) * scales
    on_left = np.arange(1, len(row) + 1) - starts[position]
    left = (
        _running_sums(fractions - 1 / nodes.counts[node], starts, position)
        + on_left / nodes.counts[node]
    )
    right = 1 - left
    min_fraction = np.maximum(rules.min_weight_leaf / nodes.weights[node] * (1 + 1e-9), 1e-9)
    is_allowed = (
        (np.append(x[1:], [-np.inf]) > x + np.float32(_sklearn.FEATURE_THRESHOLD))
        & (np.minimum(on_left, nodes.counts[node] - on_left) >= rules.min_samples_leaf)
        & (np.minimum(left, right) >= min_fraction)
    )
    if criterion in ("entropy", "log_loss", "poisson"):
        sides = [(left[:, None], excess), (right[:, None], -excess)]
        sums = [
            (np.maximum(fraction * means + more, 0), fraction * means) for fraction, more in sides
        ]
        gains = sum(np.where(even > 0, xlogy(own, own / even), 0).sum(axis=1) for own, even in sums)
        if criterion == "poisson":  # a side must have some counts
            is_allowed &= np.all([(own > 1e-9 * means).all(axis=1) for own, _ in sums], axis=0)
        else:
            gains = gains / np.log(2)
    else:
        gains = np.square(excess).sum(axis=1) / (left * right)
    best = np.maximum.reduceat(np.where(is_allowed, gains, -np.inf), starts)
    return best * nodes.weights[chosen] / nodes.tree.n_outputs


def _running_sums(terms: HostArray, starts: HostArray, position: HostArray) -> HostArray:
    sums = np.cumsum(terms, axis=0)
    return sums - (sums[starts] - terms[starts])[position]


def _by_stump(nodes: NodeStatistics, node: int, feature: int) -> float:
    """Let scikit-learn find the split, since medians have no running sums."""
    rules, row = StoppingRules.of(nodes), nodes.membership[[node]].indices
    x = nodes.rows.values(row, np.full(len(row), feature))
    if (x == x[0]).all():
        return -np.inf
    if len(row) == 2 and not rules.min_weight_leaf:
        return float(nodes.costs[node])
    stump = DecisionTreeRegressor(
        criterion="absolute_error",
        max_depth=1,
        min_samples_leaf=rules.min_samples_leaf,
        min_weight_fraction_leaf=min(rules.min_weight_leaf / nodes.weights[node] * (1 + 1e-9), 0.5),
        random_state=0,
    )
    y, weights = nodes.rows.Y[row, 0], nodes.rows.weights[row]
    if stump.fit(x[:, None], y, weights).tree_.node_count == 1:
        return -np.inf
    return float(nodes.costs[node] - weights @ abs(y - stump.predict(x[:, None])))
