"""Checks that a booster's trees are right for the gradients of the training rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import Booster, TreePredictor
from pytest_gpuaccel.engine.verification.comparison import Comparison
from pytest_gpuaccel.engine.verification.findings import SAME, Finding, differs, unverifiable

SPLIT_FIELDS = ("is_leaf", "feature_idx", "bin_threshold", "missing_go_to_left", "is_categorical")
# Gradients are float32, so gains and values are right to about this fraction.
ROUNDING = 1e-5


class _NodeSums(NamedTuple):
    """Sums over the training rows that reach each node."""

    counts: HostArray
    gradients: HostArray
    hessians: HostArray
    absolute_gradients: HostArray


def check_trees(
    case: Comparison[Booster], rows: _sklearn.TrainingRows, first: int, sklearn_tree: TreePredictor
) -> Finding:
    """Check our trees from number `first`, the first that differs from scikit-learn's.

    That one must diverge from `sklearn_tree` at a tie, and each must be right for its rows.
    """
    model, fit = case.theirs, _sklearn.fitted_state(case.ours)
    loss, missing_bin = _sklearn.fitted_loss(model), fit.bin_mapper.missing_values_bin_idx_
    raw_predictions = np.zeros((len(rows.targets), len(fit.predictors[0]))) + fit.baseline
    has_plain_values = loss.differentiable and model.monotonic_cst is None
    # With both, the GPU draws its features in another order.
    has_same_draws = model.interaction_cst is None or model.max_features == 1
    found = SAME
    for iteration, trees in enumerate(fit.predictors):
        gradient_pairs = loss.gradient_hessian(rows.targets, raw_predictions, rows.weights)
        gradients, hessians = (each.reshape(raw_predictions.shape).T for each in gradient_pairs)
        for output, tree in enumerate(trees):
            residuals = rows.targets - raw_predictions[:, output]
            raw_predictions[:, output] += tree.predict_binned(rows.bins, missing_bin, 1)
            if (number := iteration * len(trees) + output) < first:
                continue
            given = rows.bins, missing_bin, gradients[output], hessians[output]
            sums = _sums(tree, *given)
            if not np.array_equal(sums.counts, tree.nodes["count"]):
                return differs(f"tree {number} miscounts the rows in its nodes")
            if has_plain_values and not _has_newton_values(model, tree.nodes, sums):
                return differs(f"tree {number} has values that its rows do not give")
            if not (
                loss.differentiable or _has_quantiles(model, tree, rows, missing_bin, residuals)
            ):
                return differs(f"tree {number} has values that are not its rows' quantiles")
            if number == first and has_same_draws:
                sides = (tree.nodes, sums), (sklearn_tree.nodes, _sums(sklearn_tree, *given))
                is_tie = _diverge_at_a_tie(model, *sides)
                if not is_tie and model.monotonic_cst is not None:
                    found = unverifiable("monotonic constraints hide whether two splits tie")
                elif not is_tie:
                    return differs(f"tree {number} parts from scikit-learn's where there is no tie")
    return found


def _leaves(tree: TreePredictor, bins: HostArray, missing_bin: int) -> HostArray:
    nodes = tree.nodes.copy()
    nodes["value"] = np.arange(len(nodes))
    numbered = _sklearn.new_predictor(
        nodes, tree.binned_left_cat_bitsets, tree.raw_left_cat_bitsets
    )
    return numbered.predict_binned(bins, missing_bin, 1).astype(np.intp)


def _has_quantiles(
    model: Booster,
    tree: TreePredictor,
    rows: _sklearn.TrainingRows,
    missing_bin: int,
    residuals: HostArray,
) -> bool:
    leaves = _leaves(tree, rows.bins, missing_bin)
    quantile = getattr(model, "quantile", 0.5) if model.loss == "quantile" else 0.5
    excess = residuals - tree.nodes["value"][leaves] / model.learning_rate
    margin = 1e-9 * abs(rows.targets).max()
    total, below, above = (
        np.bincount(leaves, rows.weights * each) for each in (1, excess < -margin, excess > margin)
    )
    # With no weights it is interpolated between two rows.
    slack = ROUNDING * total + (rows.weights == 1).all()
    return bool(
        ((below <= quantile * total + slack) & (above <= (1 - quantile) * total + slack)).all()
    )


def _sums(
    tree: TreePredictor,
    bins: HostArray,
    missing_bin: int,
    gradients: HostArray,
    hessians: HostArray,
) -> _NodeSums:
    nodes, leaves = tree.nodes, _leaves(tree, bins, missing_bin)
    terms = None, gradients, hessians, abs(gradients)
    sums = np.array([np.bincount(leaves, each, len(nodes)) for each in terms], np.float64)
    for node in np.flatnonzero(nodes["is_leaf"] == 0)[::-1]:
        sums[:, node] = sums[:, nodes["left"][node]] + sums[:, nodes["right"][node]]
    return _NodeSums(*sums)


def _has_newton_values(model: Booster, nodes: HostArray, sums: _NodeSums) -> bool:
    steps = model.learning_rate / (sums.hessians + model.l2_regularization + 1e-15)
    errors = abs(nodes["value"] + steps * sums.gradients)
    is_wrong = errors > 10 * ROUNDING * (
        steps * sums.absolute_gradients + abs(nodes["value"]).max()
    )
    return not (nodes["value"] if len(nodes) == 1 else is_wrong[nodes["is_leaf"] == 1]).any()


def _diverge_at_a_tie(model: Booster, *sides: tuple[HostArray, _NodeSums]) -> bool:
    """Tell whether two splits of one node, or of two nodes, gain the same, or one gains nothing."""
    (ours, sums), (theirs, _) = sides
    gains = []
    for nodes, each in sides:
        loss_reductions = each.gradients**2 / (each.hessians + model.l2_regularization + 1e-15)
        gains.append(
            np.where(
                nodes["is_leaf"],
                0,
                loss_reductions[nodes["left"]] + loss_reductions[nodes["right"]] - loss_reductions,
            )
        )
    sizes = sums.absolute_gradients**2 / (sums.hessians + model.l2_regularization + 1e-15)
    divergences, pending = [], [(0, 0)]
    while pending:
        a, b = pending.pop()
        if ours["is_leaf"][a] and theirs["is_leaf"][b]:
            continue
        own_left, their_left = int(ours["left"][a]), int(theirs["left"][b])
        counts = ours["count"][own_left], theirs["count"][their_left]
        if counts[0] == counts[1] and all(
            ours[name][a] == theirs[name][b] for name in SPLIT_FIELDS
        ):
            pending += [(ours[side][a], theirs[side][b]) for side in ("left", "right")]
        else:
            divergences.append((gains[0][a], gains[1][b], ROUNDING * sizes[a]))
    return not divergences or any(
        abs(own - other) <= margin
        for i, (own, _, margin) in enumerate(divergences)
        for j, (_, other, _) in enumerate(divergences)
        if i == j or min(own, other) > 0
    )
