"""Boosted fits. Their trees are scikit-learn's, until a last bit decides a tie."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Agreement, Case
from pytest_gpuaccel.backends.cupy.agreement import reruns, unseen
from pytest_gpuaccel.backends.findings import Finding, as_good, differs, unless, unverifiable

_SPLIT = ("is_leaf", "feature_idx", "bin_threshold", "missing_go_to_left", "is_categorical")
_TIE = "rounding decides a tie between splits"
# Gradients are float32, so gains and values are right to about this share.
_ROUNDING = 1e-5


class _Sums(NamedTuple):
    """Of the training rows that reach each node."""

    counts: Any
    gradients: Any
    hessians: Any
    absolute_gradients: Any


def judge_fit(case: Case) -> Finding:
    ours, theirs = map(sklearn_private.boosted, (case.ours, case.theirs))
    edges = (each.bin_mapper.bin_thresholds_ for each in (ours, theirs))
    if found := case.gaps("the bins' edges", *edges) or _threshold_gaps(ours):
        return differs(*found)
    our_trees, their_trees = (list(chain.from_iterable(x.predictors)) for x in (ours, theirs))
    pairs = list(zip(our_trees, their_trees, strict=False))
    first = next((i for i, pair in enumerate(pairs) if not _is_same_tree(*pair)), len(pairs))
    if first:
        own, expected = (
            np.concatenate([t.nodes["value"] for t in x[:first]]) for x in (our_trees, their_trees)
        )
        if found := case.gaps("the nodes' value", own, expected):
            return differs(*found)
    if first == len(pairs):
        return unless(case.attribute_gaps(["train_score_", "validation_score_"]))
    rows = sklearn_private.boosting_rows(
        case.theirs,
        *map(case.argument, ("X", "y", "sample_weight")),
        has_validation_rows=case.argument("X_val") is not None,
    )
    if fault := _audit(case, rows, first, their_trees[first]):
        return differs(f"the trees differ: {fault}")
    return _by_outputs(case, rows)


def _threshold_gaps(fit: sklearn_private.Boosted) -> list[str]:
    """Fitting reads a split's bin, and predicting reads its threshold."""
    nodes = np.concatenate([tree.nodes for tree in chain.from_iterable(fit.predictors)])
    nodes = nodes[(nodes["is_leaf"] == 0) & (nodes["is_categorical"] == 0)]
    for feature in np.unique(nodes["feature_idx"]):
        own = nodes[nodes["feature_idx"] == feature]
        edges = np.append(fit.bin_mapper.bin_thresholds_[feature], np.inf)
        if (edges.take(own["bin_threshold"], mode="clip") != own["num_threshold"]).any():
            return ["a node's threshold is not the edge of its bin"]
    return []


def _is_same_tree(ours: Any, theirs: Any) -> bool:
    fields = (*_SPLIT, "count", "left", "right")
    return all(np.array_equal(ours.nodes[name], theirs.nodes[name]) for name in fields) and all(
        np.array_equal(getattr(ours, name), getattr(theirs, name))
        for name in ("raw_left_cat_bitsets", "binned_left_cat_bitsets")
    )


def _audit(case: Case, rows: sklearn_private.BoostingRows, first: int, rival: Any) -> str | None:
    """The first other tree must part at a tie, and each from there on must describe its rows."""
    model, fit = case.theirs, sklearn_private.boosted(case.ours)
    loss, missing = sklearn_private.booster_loss(model), fit.bin_mapper.missing_values_bin_idx_
    scores = np.zeros((len(rows.targets), len(fit.predictors[0]))) + fit.baseline
    has_plain_values = loss.differentiable and model.monotonic_cst is None
    # With both, the GPU draws its features in another order.
    has_same_draws = model.interaction_cst is None or model.max_features == 1
    for iteration, trees in enumerate(fit.predictors):
        slopes = loss.gradient_hessian(rows.targets, scores, rows.weights)
        gradients, hessians = (each.reshape(scores.shape).T for each in slopes)
        for output, tree in enumerate(trees):
            scores[:, output] += tree.predict_binned(rows.bins, missing, 1)
            if (number := iteration * len(trees) + output) < first:
                continue
            given = rows.bins, missing, gradients[output], hessians[output]
            sums = _sums(tree, *given)
            if not np.array_equal(sums.counts, tree.nodes["count"]):
                return f"tree {number} miscounts the rows in its nodes"
            if has_plain_values and not _has_newton_values(model, tree.nodes, sums):
                return f"tree {number} has values that its rows do not give"
            if number == first and has_same_draws:
                sides = (tree.nodes, sums), (rival.nodes, _sums(rival, *given))
                if not _parts_at_a_tie(model, *sides):
                    return f"tree {number} parts from scikit-learn's where there is no tie"
    return None


def _sums(tree: Any, bins: Any, missing: int, gradients: Any, hessians: Any) -> _Sums:
    nodes = tree.nodes.copy()
    nodes["value"] = np.arange(len(nodes))
    numbered = sklearn_private.new_predictor(
        nodes, tree.binned_left_cat_bitsets, tree.raw_left_cat_bitsets
    )
    leaves = numbered.predict_binned(bins, missing, 1).astype(np.intp)
    terms = None, gradients, hessians, abs(gradients)
    sums = np.array([np.bincount(leaves, each, len(nodes)) for each in terms], np.float64)
    for node in np.flatnonzero(nodes["is_leaf"] == 0)[::-1]:
        sums[:, node] = sums[:, nodes["left"][node]] + sums[:, nodes["right"][node]]
    return _Sums(*sums)


def _has_newton_values(model: Any, nodes: Any, sums: _Sums) -> bool:
    steps = model.learning_rate / (sums.hessians + model.l2_regularization + 1e-15)
    errors = abs(nodes["value"] + steps * sums.gradients)
    is_wrong = errors > 10 * _ROUNDING * (
        steps * sums.absolute_gradients + abs(nodes["value"]).max()
    )
    return len(nodes) == 1 or not is_wrong[nodes["is_leaf"] == 1].any()


def _parts_at_a_tie(model: Any, *sides: tuple[Any, _Sums]) -> bool:
    """Two splits of one node gain the same, or those of two nodes do, or one gains nothing."""
    (ours, sums), (theirs, _) = sides
    gains = []
    for nodes, each in sides:
        fits = each.gradients**2 / (each.hessians + model.l2_regularization + 1e-15)
        gains.append(
            np.where(nodes["is_leaf"], 0, fits[nodes["left"]] + fits[nodes["right"]] - fits)
        )
    sizes = sums.absolute_gradients**2 / (sums.hessians + model.l2_regularization + 1e-15)
    partings, pending = [], [(0, 0)]
    while pending:
        a, b = pending.pop()
        if ours["is_leaf"][a] and theirs["is_leaf"][b]:
            continue
        counts = ours["count"][ours["left"][a]], theirs["count"][theirs["left"][b]]
        if counts[0] == counts[1] and all(ours[name][a] == theirs[name][b] for name in _SPLIT):
            pending += [(ours[side][a], theirs[side][b]) for side in ("left", "right")]
        else:
            partings.append((gains[0][a], gains[1][b], _ROUNDING * sizes[a]))
    return not partings or any(
        abs(own - other) <= margin
        for i, (own, _, margin) in enumerate(partings)
        for j, (_, other, _) in enumerate(partings)
        if i == j or min(own, other) > 0
    )


def _by_outputs(case: Case, rows: sklearn_private.BoostingRows) -> Finding:
    """Past the tie, it must do as well as scikit-learn does when its own ties fall otherwise."""
    new_bins = np.asfortranarray(unseen.rows_like(rows.bins))
    loss = sklearn_private.booster_loss(case.theirs)

    def scores(model: Any, bins: Any) -> Any:
        fit = sklearn_private.boosted(model)
        missing = fit.bin_mapper.missing_values_bin_idx_
        steps = ([tree.predict_binned(bins, missing, 1) for tree in x] for x in fit.predictors)
        return np.ascontiguousarray(sum(map(np.transpose, steps)) + fit.baseline)

    def loss_of(model: Any) -> float:
        return float(loss(rows.targets, scores(model, rows.bins), rows.weights))

    expected, own = scores(case.theirs, new_bins), loss_of(case.ours)
    apart = unseen.distance(scores(case.ours, new_bins), expected, 0.0)
    baseline = sklearn_private.boosted(case.theirs).baseline
    constant = loss(rows.targets, np.repeat(baseline, len(rows.targets), axis=0), rows.weights)
    losses, reach = [], 0.0
    for model in chain([case.theirs], _with_other_ties(case)):
        losses.append(loss_of(model))
        reach = max(reach, unseen.distance(scores(model, new_bins), expected, 0.0))
        slack = unseen.NEAR * abs(constant - losses[0]) + case.tolerance * abs(losses[0])
        is_as_low = reruns.is_within_range(own, losses, slack) or not np.isfinite(losses[0])
        if is_as_low and apart <= unseen.NEAR + 2 * reach:
            return as_good(_TIE)
    if is_as_low:
        return unverifiable(f"{_TIE}, and its outputs are unlike any of scikit-learn's")
    return differs(f"the trees differ: the loss is {own:.6g}, and scikit-learn's {losses[0]:.6g}")


def _with_other_ties(case: Case) -> Iterator[Any]:
    """Other last digits in `X` would make other bins, so they go into the weights."""
    given, rows = case.argument("sample_weight"), len(case.argument("y"))
    weights = sklearn_private.check_sample_weight(given, rows, np.float64)
    for seed in reruns.SEEDS:
        yield case.refit({"sample_weight": reruns.perturbed(weights, seed, _ROUNDING)})
    if case.theirs.max_features < 1:  # after a tie, it draws as another seed would
        yield from reruns.with_other_seeds(case)


# Input of either precision is binned, and the rest is done in the same precisions.
AGREEMENT = Agreement(
    tolerances={"float64": 1e-6, "float32": 1e-6},
    judged=("train_score_", "validation_score_", "_predictors"),
    resized=("train_score_", "validation_score_", "_predictors"),
    judge_fit=judge_fit,
)
