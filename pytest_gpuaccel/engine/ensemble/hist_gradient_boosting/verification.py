"""How `--gpu-verify` judges a booster: its trees are scikit-learn's until rounding breaks a tie."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import numpy as np

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn, tree_verification
from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting._sklearn import Booster, TreePredictor
from pytest_gpuaccel.engine.verification import reruns, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    Finding,
    as_good,
    differs,
    differs_if_any,
    unverifiable,
    worst,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR

_TIE = "rounding decides a tie between splits"


def judge_fit(case: Comparison[Booster]) -> Finding:
    """Judge a fitted booster against scikit-learn's."""
    ours, theirs = map(_sklearn.fitted_state, (case.ours, case.theirs))
    edges, their_edges = (each.bin_mapper.bin_thresholds_ for each in (ours, theirs))
    if found := case.gaps("the bins' edges", edges, their_edges) or _threshold_gaps(ours):
        return differs(*found)
    our_trees, their_trees = (list(chain.from_iterable(x.predictors)) for x in (ours, theirs))
    pairs = list(zip(our_trees, their_trees, strict=False))
    first = next((i for i, pair in enumerate(pairs) if not _is_same_tree(*pair)), len(pairs))
    size = max(abs(tree.nodes["value"]).max() for tree in their_trees)
    for number, (own, other) in enumerate(pairs[:first]):
        if found := case.gaps("the nodes' value", own.nodes["value"], other.nodes["value"], size):
            if case.theirs.monotonic_cst is not None:  # `check_trees` cannot work such values out
                return differs(*found)
            first = number  # a quantile can tie, and a fit that diverges magnifies rounding
            break
    if len(our_trees) != len(their_trees) and not (
        case.theirs.do_early_stopping_ and first < len(pairs)
    ):
        return differs(f"it has {len(our_trees):,} trees, and scikit-learn's {len(their_trees):,}")
    if first == len(pairs):
        return differs_if_any(case.attribute_gaps(["train_score_", "validation_score_"]))
    rows = _sklearn.training_rows_of(
        case.theirs,
        *map(case.argument, ("X", "y", "sample_weight")),
        has_validation_rows=case.argument("X_val") is not None,
    )
    found_in_trees = tree_verification.check_trees(case, rows, first, their_trees[first])
    return (
        found_in_trees
        if found_in_trees.outcome == "differs"
        else worst(found_in_trees, _by_outputs(case, rows))
    )


def _threshold_gaps(fit: _sklearn.FittedState) -> list[str]:
    """Check that each split's bin, which fitting reads, matches the threshold for predicting."""
    nodes = np.concatenate([tree.nodes for tree in chain.from_iterable(fit.predictors)])
    nodes = nodes[(nodes["is_leaf"] == 0) & (nodes["is_categorical"] == 0)]
    for feature in np.unique(nodes["feature_idx"]):
        own = nodes[nodes["feature_idx"] == feature]
        edges = np.append(fit.bin_mapper.bin_thresholds_[feature], [np.inf])
        if (edges.take(own["bin_threshold"], mode="clip") != own["num_threshold"]).any():
            return ["a node's threshold is not the edge of its bin"]
    return []


def _is_same_tree(ours: TreePredictor, theirs: TreePredictor) -> bool:
    fields = (*tree_verification.SPLIT_FIELDS, "count", "left", "right")
    return all(np.array_equal(ours.nodes[name], theirs.nodes[name]) for name in fields) and all(
        np.array_equal(getattr(ours, name), getattr(theirs, name))
        for name in ("raw_left_cat_bitsets", "binned_left_cat_bitsets")
    )


def _by_outputs(case: Comparison[Booster], rows: _sklearn.TrainingRows) -> Finding:
    """Require that past the tie it does as well as scikit-learn, with its ties broken otherwise."""
    new_bins = np.asfortranarray(unseen.rows_like(rows.bins))
    loss = _sklearn.fitted_loss(case.theirs)

    def raw_predictions(model: Booster, bins: HostArray) -> HostArray:
        fit = _sklearn.fitted_state(model)
        missing_bin = fit.bin_mapper.missing_values_bin_idx_
        steps = ([tree.predict_binned(bins, missing_bin, 1) for tree in x] for x in fit.predictors)
        return np.ascontiguousarray(sum(map(np.transpose, steps)) + fit.baseline)

    def loss_of(model: Booster) -> float:
        return float(loss(rows.targets, raw_predictions(model, rows.bins), rows.weights))

    expected, own = raw_predictions(case.theirs, new_bins), loss_of(case.ours)
    distance = unseen.distance(raw_predictions(case.ours, new_bins), expected, 0.0)
    baseline = _sklearn.fitted_state(case.theirs).baseline
    constant = loss(rows.targets, np.repeat(baseline, len(rows.targets), axis=0), rows.weights)
    losses, max_distance = [], 0.0
    for model in chain([case.theirs], _with_other_ties(case)):
        losses.append(loss_of(model))
        max_distance = max(
            max_distance, unseen.distance(raw_predictions(model, new_bins), expected, 0.0)
        )
        slack = NEAR * abs(constant - losses[0]) + case.tolerance * abs(losses[0])
        is_as_low = reruns.is_within_range(own, losses, slack) or not np.isfinite(losses[0])
        if is_as_low and distance <= NEAR + 2 * max_distance:
            return as_good(_TIE)
    if is_as_low:
        return unverifiable(f"{_TIE}, and its outputs are unlike any of scikit-learn's")
    return differs(f"the trees differ: the loss is {own:.6g}, and scikit-learn's {losses[0]:.6g}")


def _with_other_ties(case: Comparison[Booster]) -> Iterator[Booster]:
    """Refit with perturbed weights. Perturbing `X` would make other bins."""
    given, rows = case.argument("sample_weight"), len(case.argument("y"))
    weights = sklearn_private.check_sample_weight(given, rows, np.float64)
    for seed in reruns.SEEDS:
        yield case.refit(
            {"sample_weight": reruns.perturbed(weights, seed, tree_verification.ROUNDING)}
        )
    if case.theirs.max_features < 1:  # after a tie, it draws as another seed would
        yield from reruns.with_other_seeds(case)


# Input of either precision is binned, and the rest is done in the same precisions.
VERIFIER = Verifier(
    tolerances={"float64": 1e-6, "float32": 1e-6},
    judged=("train_score_", "validation_score_", _sklearn.PREDICTORS_ATTRIBUTE),
    resized=("train_score_", "validation_score_", _sklearn.PREDICTORS_ATTRIBUTE),
    judge_fit=judge_fit,
)
