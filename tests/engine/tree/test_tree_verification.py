"""The judge of trees, on scikit-learn's own trees: right ones, and ones with a fault put in."""

import copy
import os

import numpy as np
import pytest
from releases import RELEASE
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tree_checks import regression
from verified import judged

SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", 8)) * 5)
SETTINGS = {
    "max_features": [1, 3],
    "max_depth": [2, 5],
    "max_leaf_nodes": [6, 40],
    "min_samples_leaf": [3, 0.05],
    "min_samples_split": [7],
    "min_weight_fraction_leaf": [0.03],
    "min_impurity_decrease": [0.003],
    "ccp_alpha": [0.003],
    "splitter": ["random"],
    "class_weight": ["balanced"],
    "bootstrap": [True, False],
}


def draw_fit(rng):
    kinds = DecisionTreeClassifier, DecisionTreeRegressor
    kinds += RandomForestClassifier, RandomForestRegressor, ExtraTreesRegressor
    model = kinds[rng.integers(len(kinds))](random_state=0)
    wanted = {name: each[rng.integers(len(each))] for name, each in SETTINGS.items()}
    wanted = {name: value for name, value in wanted.items() if rng.random() < 0.2}
    regression = ["squared_error", "poisson", "absolute_error"]
    wanted["criterion"] = str(
        rng.choice(["gini", "entropy"] if is_classifier(model) else regression)
    )
    wanted["n_estimators"] = 2
    model.set_params(**{k: v for k, v in wanted.items() if k in model.get_params()})
    X = rng.normal(size=(90, 5)).round(rng.choice([0, 1, 5])) * (rng.random((90, 5)) < 0.8)
    y = abs(X[:, 0] + X[:, 1] + rng.normal(size=90))
    y = y.astype(int).clip(0, 2) if is_classifier(model) else y.round(rng.choice([1, 9]))
    if model.criterion != "absolute_error":
        y = np.c_[y, np.roll(y, 1)] if rng.random() < 0.2 else y
        X[rng.random(X.shape) < rng.choice([0, 0, 0.1])] = np.nan
    is_sparse = rng.random() < 0.3 and not np.isnan(X).any()
    return model, sparse.csr_array(X) if is_sparse else X, y, rng.choice([0, 0.1, 0.3, 0.7], 90)


def test_trees_whose_ties_fell_otherwise_are_as_good():
    """Weights with other last digits stand in for sums that are added in another order."""
    seen = []
    for seed in SEEDS:
        model, X, y, weights = draw_fit(np.random.default_rng(seed))
        has_nan = not sparse.issparse(X) and np.isnan(X).any()
        if RELEASE < (1, 9) and (has_nan or model.criterion == "absolute_error"):
            continue  # such trees of scikit-learn 1.6 do not always describe their own rows
        theirs = clone(model).fit(X, y, weights)
        ours = clone(model).fit(X, y, weights * (1 + 2e-16 * (np.arange(90) % 3)))
        seen.append(found := judged(ours, theirs, X, y, weights))
        assert found.outcome != "differs", (seed, model, found)
    assert sum(found.outcome == "as-good" for found in seen) > len(seen) / 8


def late_split(tree):
    """One of the last with many rows, long after the first tie."""
    return np.flatnonzero((tree.children_left > 0) & (tree.n_node_samples > 8))[-1]


def move_a_threshold(tree):
    tree.threshold[late_split(tree)] += 1e-4


def flip_missing_values(tree):
    tree.missing_go_to_left[late_split(tree)] ^= 1


def scale(name):
    def spoil(tree):
        getattr(tree, name)[late_split(tree)] *= 2

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (move_a_threshold, "not midway"),
        (flip_missing_values, "missing values"),
        (scale("value"), "has a value"),
        (scale("impurity"), "impurity"),
        (scale("n_node_samples"), "miscounts"),
        (scale("weighted_n_node_samples"), "weight"),
        (scale("children_left"), "do not form a tree"),
    ],
)
def test_one_wrong_node_is_a_difference(spoil, cause):
    theirs = DecisionTreeRegressor(random_state=0).fit(*regression())
    ours = copy.deepcopy(theirs)
    spoil(ours.tree_)
    found = judged(ours, theirs, *regression())
    assert (found.outcome, cause in found.cause) == ("differs", True), found


@pytest.mark.parametrize(
    "criterion", ["squared_error", "absolute_error", "poisson", "gini", "entropy"]
)
@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ({}, {"max_features": 2}, "best feature"),
        ({}, {"min_samples_leaf": 9}, "best threshold"),
        ({}, {"max_depth": 3}, "a split would gain"),
        ({"max_depth": 3}, {"max_depth": 4}, "against a rule"),
        ({"min_samples_leaf": 9}, {"min_samples_leaf": 1}, "smaller than a leaf"),
        ({"max_leaf_nodes": 8}, {"max_leaf_nodes": 9}, "too many"),
        ({"max_leaf_nodes": 8}, {"max_depth": 3}, "a split would gain"),
        ({"ccp_alpha": 0.02}, {"ccp_alpha": 0}, "pruned"),
        ({"max_features": 1}, {"random_state": 5}, "gains"),
        ({"splitter": "random"}, {"random_state": 5}, "gains"),
    ],
)
def test_a_tree_grown_by_other_rules_is_a_difference(criterion, right, wrong, cause):
    X, y = regression(120)
    kind, y = DecisionTreeRegressor, abs(y)
    if criterion in ("gini", "entropy"):
        kind, y = DecisionTreeClassifier, (2 * y).astype(int).clip(0, 4)
    theirs = kind(criterion=criterion, random_state=0, **right).fit(X, y)
    ours = copy.copy(theirs)
    ours.tree_ = clone(theirs).set_params(**wrong).fit(X, y).tree_
    found = judged(ours, theirs, X, y)
    assert (found.outcome, cause in found.cause) == ("differs", True), found
