"""DecisionTreeClassifier and DecisionTreeRegressor."""

from __future__ import annotations

import numpy as np
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_array

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.engine import voting
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.tree import _sklearn, inputs, limits, prediction
from pytest_gpuaccel.engine.tree.fitting import fit_trees
from pytest_gpuaccel.engine.tree.sampling import MAX_SEED, Sampling, Seeds
from pytest_gpuaccel.engine.tree.verification.judge import VERIFIER


def fit(
    job: Job[BaseDecisionTree],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput = None,
    check_input: bool = True,
) -> None:
    """Grow the tree, after scikit-learn has checked `y` and set the other attributes."""
    tree = job.model
    features = inputs.validate(job, X, reset=True, check_input=check_input)
    rows, has_missing = inputs.load_training_rows(job, features, tree)
    checked_y = check_array(y, ensure_2d=False, dtype=None)
    if tree.criterion == "poisson" and not (checked_y.min() >= 0 < checked_y.max()):
        raise RefusedInput
    _sklearn.fit_root(tree, rows.shape, checked_y, sample_weight)

    targets = checked_y.reshape(len(checked_y), -1)
    weights = None
    if sample_weight is not None:
        weights = sklearn_private.check_sample_weight(sample_weight, len(rows), np.float64)
    if is_classifier(tree):
        if tree.class_weight is not None:
            by_class = compute_sample_weight(tree.class_weight, targets)
            weights = by_class if weights is None else weights * by_class
        classes = tree.classes_ if tree.n_outputs_ > 1 else [tree.classes_]
        targets = np.column_stack(list(map(np.searchsorted, classes, targets.T)))
    else:
        targets = targets.astype(np.float64, copy=False)
    seeds = Seeds(bootstrap=0, splitter=job.generator().randint(MAX_SEED))
    fit_trees(job.device, [tree], rows, has_missing, targets, Sampling(weights), [seeds])


def apply(job: Job[BaseDecisionTree], X: UserInput, check_input: bool = True) -> Output:
    """Return the index of the leaf that each row reaches."""
    return prediction.apply_trees(job, [job.model], X, check_input)[:, 0]


def _collect_votes(
    job: Job[BaseDecisionTree], reduce: voting.VoteReduction, X: UserInput, check_input: bool
) -> Output:
    return prediction.collect_votes(job, [job.model], reduce, X, check_input)


SPECS = tuple(
    EstimatorSpec(
        name,
        {"fit": fit, "apply": apply, **methods(_collect_votes)},
        parameters=limits.SHARED_PARAMETERS.plus(splitter=("best", "random")),
        rules=limits.RULES,
        check_call=limits.check_tree_call,
        verifier=VERIFIER,
    )
    for name, methods in (
        ("DecisionTreeClassifier", prediction.classifier_methods),
        ("DecisionTreeRegressor", prediction.regressor_methods),
    )
)
