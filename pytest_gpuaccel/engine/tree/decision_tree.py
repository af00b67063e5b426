"""Decision trees, random forests and extra trees. The engine is in `..trees`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import MAX_ROWS
from pytest_gpuaccel.engine import voting
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job
from pytest_gpuaccel.engine.primitives.columns import all_finite
from pytest_gpuaccel.engine.primitives.sparse import Matrix, dense_within_budget
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.tree import _sklearn, growth, limits
from pytest_gpuaccel.engine.tree.layout import FlatTree
from pytest_gpuaccel.engine.tree.sampling import Bootstrap, Sampling, Seeds
from pytest_gpuaccel.engine.tree.traversal import Woods
from pytest_gpuaccel.engine.tree.verification.judge import VERIFIER as _VERIFIER

# Trees work in float32. The GPU converts float64 faster than the host.
_ACCEPTED = [np.float32, np.float64]
# A stored value takes about as long as so many dense ones.
_SPARSE_VALUE_COST = 16
_SEED_LIMIT = np.iinfo(np.int32).max


def fit_tree(job: Job, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> None:
    tree = job.model
    features = _validate(job, X, reset=True, check_input=check_input)
    X, has_missing = _load_training_rows(job, features, tree)
    y = check_array(y, ensure_2d=False, dtype=None)
    if tree.criterion == "poisson" and not (y.min() >= 0 < y.max()):
        raise RefusedInput
    _sklearn.fit_root(tree, X.shape, y, sample_weight)

    targets = y.reshape(len(y), -1)
    weights = None
    if sample_weight is not None:
        weights = sklearn_private.check_sample_weight(sample_weight, len(X), np.float64)
    if is_classifier(tree):
        if tree.class_weight is not None:
            by_class = compute_sample_weight(tree.class_weight, targets)
            weights = by_class if weights is None else weights * by_class
        classes = tree.classes_ if tree.n_outputs_ > 1 else [tree.classes_]
        targets = np.column_stack(list(map(np.searchsorted, classes, targets.T)))
    seeds = Seeds(0, job.generator().randint(_SEED_LIMIT))
    _grow(job, [tree], X, has_missing, targets, Sampling(weights), [seeds])


def fit_forest(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    forest = job.model
    job.check_n_jobs()
    kind = type(forest.estimator)(criterion=forest.criterion)
    X, has_missing = _load_training_rows(job, _validate(job, X, reset=True), kind)
    generator = job.generator()
    with job.features_kept():
        start = _sklearn.start_forest(forest, len(X), y, sample_weight, generator)
    bootstrap = None
    if forest.bootstrap:
        bootstrap = Bootstrap(job.device, len(X), start.draws, _checked_weights(start.odds))

    if start.adds_trees:
        wanted = forest.n_estimators - len(forest.estimators_)
        tree_seeds = generator.randint(_SEED_LIMIT, size=wanted).tolist()
        trees = _sklearn.forest_trees(forest, tree_seeds)
        balanced = bool(bootstrap) and getattr(forest, "class_weight", "") == "balanced_subsample"
        sampling = Sampling(start.weights, bootstrap, balanced)
        _grow(job, trees, X, has_missing, start.targets, sampling, _seeds_from(tree_seeds))
        forest.estimators_ = [*forest.estimators_, *trees]
    if bootstrap and forest.oob_score and (start.adds_trees or not hasattr(forest, "oob_score_")):
        _score_out_of_bag(job, X, start.targets, bootstrap)


def _validate(job: Job, X: Any, *, reset: bool, check_input: bool = True) -> Features:
    """With `check_input=False`, scikit-learn leaves the names of the features alone."""
    if check_input:
        features = job.validate(X, reset=reset, dtype=_ACCEPTED, accept_sparse=COMPRESSED)
    else:
        features = job.validate_unnamed(X, dtype=_ACCEPTED, accept_sparse=COMPRESSED)
    if features.is_sparse and _has_long_indices(features.array):
        # scikit-learn refuses them, unless its conversion of the format or the dtype drops them.
        needed = "csc" if reset else "csr"
        if _has_long_indices(check_array(X, needed, dtype=np.float32, ensure_all_finite=False)):
            raise RefusedInput
    return features


def _has_long_indices(matrix: Any) -> bool:
    return bool(matrix.indices.dtype != np.intc or matrix.indptr.dtype != np.intc)


def _load_training_rows(job: Job, features: Features, tree: Any) -> tuple[Matrix, bool]:
    """The rows, and whether any value is missing. The kernels cannot take infinity on trust."""
    X = dense_within_budget(job.load(features, np.float32, allow_nan=True), _SPARSE_VALUE_COST)
    if max(X.shape) > MAX_ROWS:
        raise RefusedInput
    if all_finite(job.device, X):
        return X, False
    if not (_allows_nan(tree, features) and all_finite(job.device, X, allow_nan=True)):
        raise RefusedInput
    return X, True


def _allows_nan(tree: Any, features: Features) -> bool:
    return get_tags(tree).input_tags.allow_nan and not features.is_sparse


def _checked_weights(weights: HostArray | None) -> HostArray | None:
    if weights is not None and not (weights.min() >= 0 < weights.sum() < np.inf):
        raise RefusedInput
    return weights


def _seeds_from(tree_seeds: Sequence[int]) -> list[Seeds]:
    generator = np.random.RandomState(0)  # far quicker to seed again than to make
    seeds = []
    for seed in tree_seeds:
        generator.seed(seed)
        seeds.append(Seeds(seed, generator.randint(_SEED_LIMIT)))
    return seeds


def _grow(
    job: Job,
    trees: Sequence[Any],
    X: Matrix,
    has_missing: bool,
    targets: HostArray,
    sampling: Sampling,
    seeds: Sequence[Seeds],
) -> None:
    """The trees are alike but for their seeds, and have every fitted attribute already."""
    first = trees[0]
    _checked_weights(sampling.weights)
    if first.criterion == "absolute_error" and first.n_outputs_ > 1:
        raise RefusedInput
    data = growth.TrainingSet(X, has_missing, targets, int(first.tree_.max_n_classes))
    grown = growth.grow(job.device, data, _rules_of(first, len(X)), sampling, seeds)
    for tree, flat in zip(trees, grown, strict=True):
        _sklearn.set_nodes(tree, *flat)


def _rules_of(tree: Any, rows: int) -> growth.Rules:
    def in_rows(setting: Any) -> int:
        return min(
            int(setting if isinstance(setting, Integral) else math.ceil(setting * rows)), 2 * rows
        )

    min_leaf = min(in_rows(tree.min_samples_leaf), rows)
    return growth.Rules(
        criterion=tree.criterion,
        random_splits=tree.splitter == "random",
        max_features=int(min(tree.max_features_, tree.n_features_in_)),
        max_depth=int(min(tree.max_depth or rows, rows)),
        max_leaves=int(min(tree.max_leaf_nodes or 0, rows + 1)),
        min_split=max(in_rows(tree.min_samples_split), 2 * min_leaf),
        min_leaf=min_leaf,
        min_weight_share=float(tree.min_weight_fraction_leaf),
        min_decrease=float(tree.min_impurity_decrease),
        tolerance=_sklearn.TREE_FEATURE_TOLERANCE,
        draws_side_first=_sklearn.TREE_DRAWS_MISSING_SIDE_FIRST,
    )


def _score_out_of_bag(job: Job, X: Matrix, targets: HostArray, bootstrap: Bootstrap) -> None:
    forest = job.model
    if type_of_target(targets) == "multiclass-multioutput" and is_classifier(forest):
        raise RefusedInput
    seeds = [tree.random_state for tree in forest.estimators_]
    on_device = _woods(job, forest.estimators_).out_of_bag_totals(X, bootstrap, seeds)
    totals, voters = map(job.device.download, on_device)
    several = targets.shape[1] > 1
    if not voters.all():
        _sklearn.warn_of_rows_always_drawn()
    means = totals / np.maximum(voters, 1)[:, None, None]
    if is_classifier(forest):
        forest.oob_decision_function_ = means.transpose(0, 2, 1).copy() if several else means[:, 0]
        predicted, metric = forest.oob_decision_function_.argmax(axis=1), accuracy_score
    else:
        predicted = forest.oob_prediction_ = _flat_if_single(forest, means[:, :, 0])
        metric = r2_score
    forest.oob_score_ = (forest.oob_score if callable(forest.oob_score) else metric)(
        targets, predicted
    )


def _woods(job: Job, trees: Sequence[Any]) -> Woods:
    flat = [FlatTree(*_sklearn.get_nodes(tree)) for tree in trees]
    return Woods(job.device, flat, job.model.n_features_in_)


def _walk(job: Job, X: Any, visit: Any, check_input: bool) -> Any:
    model = job.model
    features = _validate(job, X, reset=False, check_input=check_input)
    trees = getattr(model, "estimators_", [model])
    job.check_n_jobs()
    if not (check_input or getattr(X, "dtype", None) == np.float32):
        raise RefusedInput
    if {tree.n_features_in_ for tree in trees} != {features.array.shape[1]}:
        raise RefusedInput
    woods = _woods(job, trees)
    allow_nan = _allows_nan(trees[0], features) or not check_input
    return job.map_rows(features, lambda X: visit(woods, X), np.float32, allow_nan=allow_nan)


def _tree_ballot(job: Job, tally: voting.VoteReduction, X: Any, check_input: bool = True) -> Any:
    return _walk(
        job, X, lambda woods, X: tally(job.device, woods.totals(X), woods.size), check_input
    )


def _forest_ballot(job: Job, tally: voting.VoteReduction, X: Any, _check_input: bool) -> Any:
    return _tree_ballot(job, tally, X)


def apply_tree(job: Job, X: Any, check_input: bool = True) -> Any:
    return _walk(job, X, Woods.leaves, check_input)[:, 0]


def apply_forest(job: Job, X: Any) -> Any:
    return _walk(job, X, Woods.leaves, check_input=True)


def _flat_if_single(model: Any, means: Any) -> Any:
    return means if model.n_outputs_ > 1 else means[:, 0]


def _support(
    name: str, fit: Any, apply: Any, ballot: voting.CollectVotes, **more: Any
) -> list[EstimatorSpec]:
    labels, means = voting.Classification(ballot), voting.Regression(ballot, _flat_if_single)
    regressor = {"fit": fit, "apply": apply, "predict": means.predict, "score": means.score}
    classifier = regressor | {
        method: getattr(labels, method)
        for method in ("predict", "predict_proba", "predict_log_proba", "score")
    }
    return [
        EstimatorSpec(f"{name}Classifier", classifier, limits.RULES, verifier=_VERIFIER, **more),
        EstimatorSpec(f"{name}Regressor", regressor, limits.RULES, verifier=_VERIFIER, **more),
    ]


_FOREST = {
    "delegates": dict.fromkeys(("predict", "score"), ("predict_proba",)),
    "check_call": limits.check_forest_call,
    "parameters": limits.FOREST_PARAMETERS,
}

SPECS = (
    *_support(
        "DecisionTree",
        fit_tree,
        apply_tree,
        _tree_ballot,
        check_call=limits.check_tree_call,
        parameters=limits.TREE_PARAMETERS,
    ),
    *_support("ExtraTrees", fit_forest, apply_forest, _forest_ballot, **_FOREST),
    *_support("RandomForest", fit_forest, apply_forest, _forest_ballot, **_FOREST),
)
