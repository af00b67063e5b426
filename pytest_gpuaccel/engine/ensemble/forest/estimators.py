"""Random forests and extra trees. The family `tree` grows and traverses their trees."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import sklearn.tree
from sklearn.tree import BaseDecisionTree

from pytest_gpuaccel.engine import tree, voting
from pytest_gpuaccel.engine.ensemble.forest import _sklearn, out_of_bag
from pytest_gpuaccel.engine.ensemble.forest._sklearn import Forest
from pytest_gpuaccel.engine.ensemble.forest.bootstrap import Bootstrap
from pytest_gpuaccel.engine.ensemble.forest.verification import VERIFIER
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import (
    ARRAY,
    CALLABLE,
    CLASS_WEIGHT,
    NUMBER,
    NUMBER_OR_NONE,
)
from pytest_gpuaccel.engine.patch_detection import altered_member
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason


def fit(job: Job[Forest], X: UserInput, y: UserInput, sample_weight: UserInput = None) -> None:
    """Grow the trees that the forest lacks, with the seeds that scikit-learn would give them."""
    forest = job.model
    job.check_n_jobs()
    prototype = type(forest.estimator)(criterion=forest.criterion)
    rows, has_missing = tree.load_training_rows(job, tree.validate(job, X, reset=True), prototype)
    generator = job.generator()
    with job.features_kept():
        setup = _sklearn.start_fit(forest, len(rows), y, sample_weight, generator)
    bootstrap = None
    if forest.bootstrap:
        probabilities = tree.checked_weights(setup.probabilities)
        bootstrap = Bootstrap(job.device, len(rows), setup.n_draws, probabilities)

    if setup.adds_trees:
        n_new_trees = forest.n_estimators - len(forest.estimators_)
        random_states = generator.randint(tree.MAX_SEED, size=n_new_trees).tolist()
        trees = _sklearn.make_trees(forest, rows.shape[1], random_states)
        balanced = bool(bootstrap) and getattr(forest, "class_weight", "") == "balanced_subsample"
        sampling = tree.Sampling(setup.weights, bootstrap, balanced)
        seeds = _seeds_from(random_states)
        tree.fit_trees(job.device, trees, rows, has_missing, setup.targets, sampling, seeds)
        forest.estimators_ = [*forest.estimators_, *trees]
    if bootstrap and forest.oob_score and (setup.adds_trees or not hasattr(forest, "oob_score_")):
        out_of_bag.set_attributes(job, rows, setup.targets, bootstrap)


def _seeds_from(random_states: Sequence[int]) -> list[tree.Seeds]:
    generator = np.random.RandomState(0)  # far quicker to seed again than to make
    seeds = []
    for seed in random_states:
        generator.seed(seed)
        seeds.append(tree.Seeds(bootstrap=seed, splitter=generator.randint(tree.MAX_SEED)))
    return seeds


def apply(job: Job[Forest], X: UserInput) -> Output:
    """Return the index of the leaf that each row reaches in each tree."""
    return tree.apply_trees(job, job.model.estimators_, X)


def _collect_votes(
    job: Job[Forest], reduce: voting.VoteReduction, X: UserInput, _check_input: bool
) -> Output:
    return tree.collect_votes(job, job.model.estimators_, reduce, X)


def _check_call(call: MethodCall) -> Reason | None:
    """Refuse trees that a user has changed, since one GPU call would skip the change."""
    forest, method = call.estimator, call.method
    fitted = getattr(forest, "estimators_", ())
    members = [forest.estimator] if method == "fit" else fitted
    if not members:
        return None
    if method not in ("fit", "apply"):
        method = "predict_proba" if hasattr(forest, "predict_proba") else "predict"
    sklearn_class = getattr(sklearn.tree, type(members[0]).__name__, BaseDecisionTree)
    if alteration := altered_member(members, sklearn_class, method):
        return Reason("subclass", alteration, "leave the forest's trees as scikit-learn makes them")
    return tree.check_tree_call(call, fitted)


_PARAMETERS = tree.SHARED_PARAMETERS.plus(
    *("bootstrap", "n_estimators", "verbose", "warm_start"),
    class_weight=(ARRAY, *CLASS_WEIGHT, "balanced_subsample"),
    max_samples=NUMBER_OR_NONE,
    n_jobs=NUMBER_OR_NONE,
    oob_score=(NUMBER, CALLABLE),
)
SPECS = tuple(
    EstimatorSpec(
        name,
        {"fit": fit, "apply": apply, **methods(_collect_votes)},
        parameters=_PARAMETERS,
        rules=tree.RULES,
        delegates=dict.fromkeys(("predict", "score"), ("predict_proba",)),
        check_call=_check_call,
        verifier=VERIFIER,
    )
    for name, methods in (
        ("ExtraTreesClassifier", tree.classifier_methods),
        ("ExtraTreesRegressor", tree.regressor_methods),
        ("RandomForestClassifier", tree.classifier_methods),
        ("RandomForestRegressor", tree.regressor_methods),
    )
)
