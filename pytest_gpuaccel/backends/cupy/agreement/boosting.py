"""Boosted fits. Their trees are normally scikit-learn's, until a last bit decides a tie."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Agreement, Case

# A share of the loss that scikit-learn's trees take off that of a constant.
_LOSS_SLACK = 0.02
_OTHER_SEEDS = range(1, 9)
_SHAPE = ("is_leaf", "feature_idx", "bin_threshold", "missing_go_to_left", "count")


def judge_fit(case: Case) -> list[str]:
    ours, theirs = map(sklearn_private.boosted, (case.ours, case.theirs))
    edges = (each.bin_mapper.bin_thresholds_ for each in (ours, theirs))
    if found := case.gaps("the bins' edges", *edges):
        return found
    our_nodes, their_nodes = (
        np.concatenate([tree.nodes for tree in chain.from_iterable(each.predictors)])
        for each in (ours, theirs)
    )
    if all(np.array_equal(our_nodes[field], their_nodes[field]) for field in _SHAPE):
        for field in ("num_threshold", "value"):
            found += case.gaps(f"the nodes' {field}", our_nodes[field], their_nodes[field])
        return found + case.attribute_gaps(["train_score_", "validation_score_"])
    return _by_loss(case)


def _by_loss(case: Case) -> list[str]:
    """Once a tie has parted two fits, `max_features` draws for them as another seed would."""
    model, X, y = case.theirs, case.argument("X"), np.ravel(case.argument("y"))
    y = (np.searchsorted(model.classes_, y) if is_classifier(model) else y).astype(np.float64)
    given = sklearn_private.check_sample_weight(case.argument("sample_weight"), len(y), y.dtype)
    weights = sklearn_private.with_class_weights(model, given, y)

    def loss_of(scores: Any) -> float:
        return float(sklearn_private.booster_loss(model)(y, scores, weights))

    scores = sklearn_private.raw_predictions(case.ours, X)
    ours, losses = loss_of(scores), []
    constant = loss_of(np.zeros_like(scores) + sklearn_private.boosted(model).baseline)
    seeds = _OTHER_SEEDS if model.max_features < 1 and not model.warm_start else ()
    for stock in chain([model], map(case.with_seed, seeds)):
        losses.append(theirs := loss_of(sklearn_private.raw_predictions(stock, X)))
        slack = _LOSS_SLACK * abs(constant - theirs) + case.tolerance * abs(theirs)
        if not np.isfinite(theirs) or abs(ours - theirs) <= slack + np.ptp(losses):
            return []
    return [f"the trees differ: the loss is {ours:.6g}, and scikit-learn's {losses[0]:.6g}"]


# Input of either precision is binned, and the rest is done in the same precisions.
AGREEMENT = Agreement(
    tolerances={"float64": 1e-6, "float32": 1e-6},
    judged=("train_score_", "validation_score_"),
    judge_fit=judge_fit,
)
