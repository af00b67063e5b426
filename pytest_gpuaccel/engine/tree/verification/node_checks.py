"""Checks that scikit-learn's algorithm could have grown a tree on its training rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from sklearn.base import is_classifier

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.tree._sklearn import Tree
from pytest_gpuaccel.engine.tree.verification.nodes import NodeStatistics
from pytest_gpuaccel.engine.tree.verification.search import StoppingRules, best_gains

# Each check gives the nodes that fail it, and what is wrong with them.
Faults = Iterator[tuple[HostArray, str]]

_RELATIVE_TOLERANCE = 1e-9
_BATCH_PAIRS = 1 << 18


def first_fault(nodes: NodeStatistics, is_trusted: HostArray) -> str | None:
    """Describe the first node that fails a check, if any does.

    It searches for no better split in trusted nodes, which scikit-learn has too.
    """
    checks = (
        _check_statistics(nodes),
        _check_stopping_rules(nodes),
        _check_thresholds(nodes),
        _check_splits(nodes, is_trusted),
    )
    for check in checks:
        for failing, fault in check:
            if len(failing):
                return f"node {failing[0]} {fault}"
    return None


def is_well_formed(tree: Tree) -> bool:
    """Tell whether scikit-learn can traverse the tree safely."""
    parents = np.flatnonzero(tree.children_left >= 0)
    children = np.array([tree.children_left[parents], tree.children_right[parents]])
    features = tree.feature[parents]
    return bool(
        np.array_equal(np.sort(children, axis=None), np.arange(1, tree.node_count))
        and (children > parents).all()
        and ((features >= 0) & (features < tree.n_features)).all()
    )


def _check_statistics(nodes: NodeStatistics) -> Faults:
    tree, model = nodes.tree, nodes.model
    yield np.flatnonzero(tree.n_node_samples != nodes.counts), "miscounts its rows"
    errors = abs(tree.weighted_n_node_samples - nodes.weights)
    yield (
        np.flatnonzero(~(errors <= _RELATIVE_TOLERANCE * nodes.weights + 1e-13 * nodes.weights[0])),
        "misstates its weight",
    )
    if is_classifier(model):
        values = np.hstack([tree.value[:, i, :size] for i, size in enumerate(tree.n_classes)])
    else:
        values = tree.value[:, :, 0]
    if model.criterion == "absolute_error":
        node, row = nodes.node_rows(np.arange(tree.node_count))
        sides = np.sign(nodes.rows.Y[row, 0] - values[node, 0])
        shares = [np.bincount(node, nodes.rows.weights[row] * (sides == x)) for x in (-1, 1)]
        is_right = np.max(shares, axis=0) <= nodes.weights * (0.5 + _RELATIVE_TOLERANCE)
    else:
        sizes = np.sqrt(nodes.squares * tree.n_outputs / nodes.weights)[:, None]
        is_right = (
            abs(values - nodes.means) <= _RELATIVE_TOLERANCE * (sizes + 1e-3 * sizes[0])
        ).all(axis=1)
    yield np.flatnonzero(~is_right), "has a value that its rows do not give"
    errors = abs(tree.impurity * nodes.weights - nodes.costs)
    yield (
        np.flatnonzero(~(errors <= 100 * nodes.tolerances + nodes.tolerances[0] * 1e-3)),
        "misstates its impurity",
    )


def _check_stopping_rules(nodes: NodeStatistics) -> Faults:
    model, rules, depths = nodes.model, StoppingRules.of(nodes), nodes.depths()
    is_small = (nodes.counts < rules.min_samples_leaf) | (
        nodes.weights < rules.min_weight_leaf * (1 - _RELATIVE_TOLERANCE)
    )
    yield np.flatnonzero(is_small & (depths > 0)), "is smaller than a leaf may be"
    is_stopped = (nodes.counts < rules.min_samples_split) | (depths >= (model.max_depth or np.inf))
    is_stopped |= nodes.gains < rules.min_gain - nodes.tolerances
    yield np.flatnonzero(nodes.is_split & is_stopped), "is split against a rule for stopping"
    leaves = np.flatnonzero(~nodes.is_split)
    yield leaves[model.max_leaf_nodes or len(leaves) :], "is a leaf too many"
    if model.ccp_alpha:
        net_gains = nodes.gains - model.ccp_alpha * nodes.weights[0] * nodes.is_split
        for node in np.flatnonzero(nodes.is_split)[::-1]:
            net_gains[node] += net_gains[nodes.left[node]] + net_gains[nodes.right[node]]
        yield np.flatnonzero(net_gains < -nodes.tolerances), "should have been pruned"


def _check_thresholds(nodes: NodeStatistics) -> Faults:
    """Check what decides where unseen rows go, which no training row shows."""
    tree, splits = nodes.tree, np.flatnonzero(nodes.is_split)
    if not len(splits):
        return
    position, row = nodes.node_rows(splits)
    x = nodes.rows.values(row, tree.feature[splits][position]).astype(np.float64)
    starts, thresholds = np.flatnonzero(np.diff(position, prepend=-1)), tree.threshold[splits]
    below = np.maximum.reduceat(np.where(x <= thresholds[position], x, -np.inf), starts)
    above = np.minimum.reduceat(np.where(x > thresholds[position], x, np.inf), starts)
    if nodes.model.splitter == "best":
        is_off = abs(thresholds - (below + above) / 2) > 1e-6 * np.maximum(abs(below), abs(above))
        yield splits[is_off], "has a threshold that is not midway between its two sides"
    is_larger = nodes.counts[nodes.left[splits]] > nodes.counts[nodes.right[splits]]
    is_complete = ~np.logical_or.reduceat(np.isnan(x), starts)
    is_off = is_complete & (tree.missing_go_to_left[splits] != is_larger)
    yield splits[is_off], "does not send missing values to its larger child"


def _check_splits(nodes: NodeStatistics, is_trusted: HostArray) -> Faults:
    model, tree, rules = nodes.model, nodes.tree, StoppingRules.of(nodes)
    is_best, n_drawn = model.splitter == "best", min(model.max_features_, tree.n_features)
    splits = np.flatnonzero(
        nodes.is_split & ~is_trusted & (nodes.gains < nodes.costs - nodes.tolerances)
    )
    if is_best:
        attainable = best_gains(nodes, splits, tree.feature[splits])
        is_worse = attainable > (nodes.gains + nodes.tolerances)[splits]
        yield splits[is_worse], "does not take its feature's best threshold"
    if is_best and n_drawn == tree.n_features:
        yield (
            splits[_count_better_features(nodes, splits, nodes.gains) > 0],
            "does not take the best feature",
        )
    gain_floors = _gains_not_worth_a_split(nodes, rules)
    can_split = (
        (nodes.counts >= rules.min_samples_split)
        & (nodes.weights > 2 * rules.min_weight_leaf)
        & (nodes.depths() < (model.max_depth or np.inf))
        & (nodes.costs > gain_floors + nodes.tolerances)
    )
    leaves = np.flatnonzero(can_split & ~nodes.is_split & ~is_trusted)
    if is_best:  # none of the features that it drew may offer more
        is_early = _count_better_features(nodes, leaves, gain_floors) > tree.n_features - n_drawn
        yield leaves[is_early], "is a leaf, though a split would gain"
    is_free = rules.min_samples_leaf == 1 and not (rules.min_weight_leaf or gain_floors.any())
    if is_free and model.criterion != "poisson" and not is_best and not nodes.rows.has_missing:
        # Any threshold would have done, and it draws until a feature is not constant.
        is_early = _count_better_features(nodes, leaves, gain_floors) == tree.n_features
        yield leaves[is_early], "is a leaf, though every feature can split it"


def _gains_not_worth_a_split(nodes: NodeStatistics, rules: StoppingRules) -> HostArray:
    model = nodes.model
    gain_floors = np.full(len(nodes.left), max(rules.min_gain, model.ccp_alpha * nodes.weights[0]))
    if model.max_leaf_nodes and model.ccp_alpha:  # pruning hides which leaves were left waiting
        return gain_floors + np.inf
    if (~nodes.is_split).sum() == model.max_leaf_nodes:
        # Nodes are numbered as they are made, and each later split was preferred to a leaf's.
        later = np.full(len(gain_floors) + 1, np.inf)
        later[nodes.left[nodes.is_split]] = (nodes.gains + nodes.tolerances)[nodes.is_split]
        return np.maximum(gain_floors, np.minimum.accumulate(later[::-1])[::-1][1:])
    return gain_floors


def _count_better_features(nodes: NodeStatistics, chosen: HostArray, gains: HostArray) -> HostArray:
    """Count the features that offer each chosen node more than its entry in `gains`."""
    n_features, counts = nodes.tree.n_features, [np.zeros(0, int)]
    step = max(_BATCH_PAIRS // n_features, 1)
    for part in (chosen[start : start + step] for start in range(0, len(chosen), step)):
        attainable = best_gains(
            nodes, part.repeat(n_features), np.tile(np.arange(n_features), len(part))
        )
        counts.append(
            (attainable.reshape(-1, n_features) > (gains + nodes.tolerances)[part, None]).sum(
                axis=1
            )
        )
    return np.concatenate(counts)
