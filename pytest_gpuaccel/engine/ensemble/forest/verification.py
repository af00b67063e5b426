"""How `--gpu-verify` judges a forest: tree by tree, and then its out-of-bag results."""

from __future__ import annotations

from functools import partial

from sklearn.base import is_classifier

from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.ensemble.forest import _sklearn, out_of_bag
from pytest_gpuaccel.engine.ensemble.forest._sklearn import Forest
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import Finding, differs_if_any

_OUT_OF_BAG = ("oob_prediction_", "oob_decision_function_")


def judge_fit(case: Comparison[Forest]) -> Finding:
    """Judge a fitted forest against scikit-learn's."""
    pairs = list(zip(case.ours.estimators_, case.theirs.estimators_, strict=True))
    found = tree.judge_trees(case, pairs, partial(_sklearn.weights_by_tree, case.theirs))
    return found if found.outcome == "differs" else differs_if_any(_out_of_bag_gaps(case), found)


def _out_of_bag_gaps(case: Comparison[Forest]) -> list[str]:
    """Compare with what scikit-learn makes of our trees. Votes can tie, so score our own."""
    ours = case.ours
    if not case.attribute_gaps([*_OUT_OF_BAG, "oob_score_"]):
        return []
    name, targets = _OUT_OF_BAG[is_classifier(ours)], tree.encoded_targets(case)
    own = getattr(ours, name)
    expected = _sklearn.out_of_bag_predictions(ours, tree.float32_features(case), targets)
    score = out_of_bag.metric_of(ours)(targets, own.argmax(axis=1) if is_classifier(ours) else own)
    return [
        *case.gaps(name, own, expected.reshape(own.shape)),
        *case.gaps("oob_score_", float(ours.oob_score_), float(score), floor=1.0),
    ]


VERIFIER = Verifier(
    tolerances=tree.TOLERANCES,
    judged=("estimators_", "oob_score_", *_OUT_OF_BAG),
    judge_fit=judge_fit,
)
