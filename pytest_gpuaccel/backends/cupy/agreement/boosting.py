"""Boosted fits. Their trees are normally scikit-learn's, until a last bit decides a tie."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from pytest_gpuaccel import private_boosting, sklearn_private
from pytest_gpuaccel.backends.comparison import Agreement, Case

# A share of the loss that scikit-learn's trees take off that of a constant.
_LOSS_SLACK = 0.02
_SHAPE = ("is_leaf", "feature_idx", "bin_threshold", "missing_go_to_left", "count")


def judge_fit(case: Case) -> list[str]:
    ours, theirs = map(private_boosting.boosted, (case.ours, case.theirs))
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
    our_loss, their_loss, constant_loss = _training_losses(case)
    slack = _LOSS_SLACK * abs(constant_loss - their_loss) + case.tolerance * abs(their_loss)
    if abs(our_loss - their_loss) <= slack or not np.isfinite(their_loss):
        return []
    return [f"the trees differ: the loss is {our_loss:.6g}, and scikit-learn's {their_loss:.6g}"]


def _training_losses(case: Case) -> list[float]:
    model, X, y = case.theirs, case.argument("X"), np.ravel(case.argument("y"))
    y = (np.searchsorted(model.classes_, y) if is_classifier(model) else y).astype(np.float64)
    given = sklearn_private.check_sample_weight(case.argument("sample_weight"), len(y), y.dtype)
    weights = private_boosting.with_class_weights(model, given, y)
    ours, theirs = (private_boosting.raw_predictions(each, X) for each in (case.ours, model))
    constant = np.zeros_like(theirs) + private_boosting.boosted(model).baseline
    loss: Any = private_boosting.booster_loss(model)
    return [float(loss(y, scores, weights)) for scores in (ours, theirs, constant)]


# Input of either precision is binned, and the rest is done in the same precisions.
AGREEMENT = Agreement(
    tolerances={"float64": 1e-6, "float32": 1e-6},
    judged=("train_score_", "validation_score_"),
    judge_fit=judge_fit,
)
