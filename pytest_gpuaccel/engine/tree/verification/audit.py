"""Whether a tree is one that scikit-learn's algorithm could have grown on these rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from pytest_gpuaccel.engine.tree.verification.nodes import Nodes
from pytest_gpuaccel.engine.tree.verification.search import Limits, best_gains

# Each check gives the nodes that fail it, and what is wrong with them.
Faults = Iterator[tuple[Any, str]]

_SHARE = 1e-9
_BATCH_PAIRS = 1 << 18


def first_fault(nodes: Nodes, is_trusted: Any) -> str | None:
    """No search is made in trusted nodes, which scikit-learn has too, with the same split."""
    checks = _descriptions(nodes), _rules(nodes), _thresholds(nodes), _splits(nodes, is_trusted)
    for check in checks:
        for failing, fault in check:
            if len(failing):
                return f"node {failing[0]} {fault}"
    return None


def is_well_formed(tree: Any) -> bool:
    """Whether scikit-learn can walk it."""
    parents = np.flatnonzero(tree.children_left >= 0)
    children = np.array([tree.children_left[parents], tree.children_right[parents]])
    features = tree.feature[parents]
    return bool(
        np.array_equal(np.sort(children, axis=None), np.arange(1, tree.node_count))
        and (children > parents).all()
        and ((features >= 0) & (features < tree.n_features)).all()
    )


def _descriptions(nodes: Nodes) -> Faults:
    tree, model = nodes.tree, nodes.model
    yield np.flatnonzero(tree.n_node_samples != nodes.counts), "miscounts its rows"
    errors = abs(tree.weighted_n_node_samples - nodes.weights)
    yield (
        np.flatnonzero(~(errors <= _SHARE * nodes.weights + 1e-13 * nodes.weights[0])),
        "misstates its weight",
    )
    if is_classifier(model):
        values = np.hstack([tree.value[:, i, :size] for i, size in enumerate(tree.n_classes)])
    else:
        values = tree.value[:, :, 0]
    if model.criterion == "absolute_error":
        node, row = nodes.entries(np.arange(tree.node_count))
        sides = np.sign(nodes.rows.Y[row, 0] - values[node, 0])
        shares = [np.bincount(node, nodes.rows.weights[row] * (sides == x)) for x in (-1, 1)]
        is_right = np.max(shares, axis=0) <= nodes.weights * (0.5 + _SHARE)
    else:
        sizes = np.sqrt(nodes.squares * tree.n_outputs / nodes.weights)[:, None]
        is_right = (abs(values - nodes.means) <= _SHARE * (sizes + 1e-3 * sizes[0])).all(axis=1)
    yield np.flatnonzero(~is_right), "has a value that its rows do not give"
    errors = abs(tree.impurity * nodes.weights - nodes.costs)
    yield (
        np.flatnonzero(~(errors <= 100 * nodes.noise + nodes.noise[0] * 1e-3)),
        "misstates its impurity",
    )


def _rules(nodes: Nodes) -> Faults:
    model, limits, depths = nodes.model, Limits.of(nodes), nodes.depths()
    is_small = (nodes.counts < limits.leaf_rows) | (
        nodes.weights < limits.leaf_weight * (1 - _SHARE)
    )
    yield np.flatnonzero(is_small & (depths > 0)), "is smaller than a leaf may be"
    is_stopped = (nodes.counts < limits.split_rows) | (depths >= (model.max_depth or np.inf))
    is_stopped |= nodes.gains < limits.least_gain - nodes.noise
    yield np.flatnonzero(nodes.is_split & is_stopped), "is split against a rule for stopping"
    leaves = np.flatnonzero(~nodes.is_split)
    yield leaves[model.max_leaf_nodes or len(leaves) :], "is a leaf too many"
    if model.ccp_alpha:
        worth = nodes.gains - model.ccp_alpha * nodes.weights[0] * nodes.is_split
        for node in np.flatnonzero(nodes.is_split)[::-1]:
            worth[node] += worth[nodes.left[node]] + worth[nodes.right[node]]
        yield np.flatnonzero(worth < -nodes.noise), "should have been pruned"


def _thresholds(nodes: Nodes) -> Faults:
    """These decide where unseen rows go, and no training row shows them."""
    tree, splits = nodes.tree, np.flatnonzero(nodes.is_split)
    if not len(splits):
        return
    place, row = nodes.entries(splits)
    x = nodes.rows.values(row, tree.feature[splits][place]).astype(np.float64)
    starts, thresholds = np.flatnonzero(np.diff(place, prepend=-1)), tree.threshold[splits]
    below = np.maximum.reduceat(np.where(x <= thresholds[place], x, -np.inf), starts)
    above = np.minimum.reduceat(np.where(x > thresholds[place], x, np.inf), starts)
    if nodes.model.splitter == "best":
        is_off = abs(thresholds - (below + above) / 2) > 1e-6 * np.maximum(abs(below), abs(above))
        yield splits[is_off], "has a threshold that is not midway between its two sides"
    is_larger = nodes.counts[nodes.left[splits]] > nodes.counts[nodes.right[splits]]
    is_complete = ~np.logical_or.reduceat(np.isnan(x), starts)
    is_off = is_complete & (tree.missing_go_to_left[splits] != is_larger)
    yield splits[is_off], "does not send missing values to its larger child"


def _splits(nodes: Nodes, is_trusted: Any) -> Faults:
    model, tree, limits = nodes.model, nodes.tree, Limits.of(nodes)
    is_best, drawn = model.splitter == "best", min(model.max_features_, tree.n_features)
    splits = np.flatnonzero(
        nodes.is_split & ~is_trusted & (nodes.gains < nodes.costs - nodes.noise)
    )
    if is_best:
        offered = best_gains(nodes, splits, tree.feature[splits])
        is_worse = offered > (nodes.gains + nodes.noise)[splits]
        yield splits[is_worse], "does not take its feature's best threshold"
    if is_best and drawn == tree.n_features:
        yield (
            splits[_better_features(nodes, splits, nodes.gains) > 0],
            "does not take the best feature",
        )
    enough = _gains_not_worth_a_split(nodes, limits)
    can_split = (
        (nodes.counts >= limits.split_rows)
        & (nodes.weights > 2 * limits.leaf_weight)
        & (nodes.depths() < (model.max_depth or np.inf))
        & (nodes.costs > enough + nodes.noise)
    )
    leaves = np.flatnonzero(can_split & ~nodes.is_split & ~is_trusted)
    if is_best:  # none of the features that it drew may offer more
        is_early = _better_features(nodes, leaves, enough) > tree.n_features - drawn
        yield leaves[is_early], "is a leaf, though a split would gain"
    is_free = limits.leaf_rows == 1 and not (limits.leaf_weight or enough.any())
    if is_free and model.criterion != "poisson" and not is_best and not nodes.rows.has_missing:
        # Any threshold would have done, and it draws until a feature is not constant.
        is_early = _better_features(nodes, leaves, enough) == tree.n_features
        yield leaves[is_early], "is a leaf, though every feature can split it"


def _gains_not_worth_a_split(nodes: Nodes, limits: Limits) -> Any:
    model = nodes.model
    enough = np.full(len(nodes.left), max(limits.least_gain, model.ccp_alpha * nodes.weights[0]))
    if model.max_leaf_nodes and model.ccp_alpha:  # pruning hides which leaves were left waiting
        return enough + np.inf
    if (~nodes.is_split).sum() == model.max_leaf_nodes:
        # Nodes are numbered as they are made, and each later split was preferred to a leaf's.
        later = np.full(len(enough) + 1, np.inf)
        later[nodes.left[nodes.is_split]] = (nodes.gains + nodes.noise)[nodes.is_split]
        return np.maximum(enough, np.minimum.accumulate(later[::-1])[::-1][1:])
    return enough


def _better_features(nodes: Nodes, chosen: Any, gains: Any) -> Any:
    """How many features offer each chosen node more than its entry in `gains`."""
    width, counts = nodes.tree.n_features, [np.zeros(0, int)]
    step = max(_BATCH_PAIRS // width, 1)
    for part in (chosen[start : start + step] for start in range(0, len(chosen), step)):
        offered = best_gains(nodes, part.repeat(width), np.tile(np.arange(width), len(part)))
        counts.append((offered.reshape(-1, width) > (gains + nodes.noise)[part, None]).sum(axis=1))
    return np.concatenate(counts)
