"""Data and checks that the tests of trees and of forests share."""

import numpy as np
import pytest
from hard_data import hard_data
from parity import assert_same, outcome, records
from releases import RELEASE
from scipy import sparse
from scipy.special import xlogy
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_gpuaccel import profile

# In the order of the kernel's variants.
CRITERIA = ("gini", "entropy", "squared_error", "poisson", "absolute_error")


def tree_for(criterion, **parameters):
    kind = DecisionTreeClassifier if criterion in CRITERIA[:2] else DecisionTreeRegressor
    return kind(criterion=criterion, **{"random_state": 0} | parameters)


def integer_targets(criterion, data):
    """Return targets of `hard_data` whose sums are exact, so that rounding breaks no tie."""
    if criterion in CRITERIA[:2]:
        return data.labels
    return ((data.values - data.values.min()) * 10).round()


def fit_on_gpu(model, backend, *args, **kwargs):
    with profile(mode="gpu", backend=backend) as result:
        model.fit(*args, **kwargs)
    assert records(result) == {f"{type(model).__name__}.fit gpu": 1}, result.to_dict()
    return model


def trees_of(model):
    return getattr(model, "estimators_", [model])


def drawn_weights(model, rows):
    samples = getattr(model, "estimators_samples_", [np.arange(rows)])
    return [np.bincount(drawn, minlength=rows).astype(float) for drawn in samples]


def assert_sklearns_trees(model, backend, X, y, weights=None):
    """Compare node for node, and return the model that the GPU fitted."""
    ours = fit_on_gpu(clone(model), backend, X, y, sample_weight=weights)
    expected = clone(model).fit(X, y, sample_weight=weights)
    for tree, expected_tree in zip(trees_of(ours), trees_of(expected), strict=True):
        nodes, expected_nodes = tree.tree_, expected_tree.tree_
        for field in (
            *("feature", "threshold", "children_left", "children_right", "max_depth"),
            *("n_node_samples", "weighted_n_node_samples", "value"),
        ):
            np.testing.assert_array_equal(
                getattr(nodes, field), getattr(expected_nodes, field), field
            )
        splits = nodes.children_left > 0
        np.testing.assert_array_equal(
            nodes.missing_go_to_left[splits], expected_nodes.missing_go_to_left[splits]
        )
        assert_same(nodes.impurity, expected_nodes.impurity, 1e-10)
    return ours


def rows_reaching(tree, X):
    """Return `decision_path(X).T`, which itself mishandles NaN before scikit-learn 1.8."""
    nodes = tree.tree_
    splits = np.flatnonzero(nodes.children_left > 0)
    parents = np.full(nodes.node_count, -1)
    parents[nodes.children_left[splits]] = parents[nodes.children_right[splits]] = splits
    steps = [np.stack([nodes.apply(X.astype(np.float32)), np.arange(len(X))])]
    while steps[-1].size:
        at, rows = steps[-1][:, steps[-1][0] > 0]
        steps.append(np.stack([parents[at], rows]))
    at, rows = np.hstack(steps)
    return sparse.csr_array((np.ones(len(at)), (at, rows)), (nodes.node_count, len(X)))


def assert_describes_its_rows(tree, X, y, weights):
    """Each node's counts and values are those of the rows that scikit-learn's walk leads there."""
    nodes, reached = tree.tree_, rows_reaching(tree, X)
    y = y.reshape(len(y), -1)[:, 0]
    totals = reached @ weights
    np.testing.assert_array_equal(nodes.n_node_samples, reached @ (weights > 0).astype(int))
    np.testing.assert_allclose(nodes.weighted_n_node_samples, totals)
    terms = y[:, None] == np.unique(y) if is_classifier(tree) else y[:, None]
    means = reached @ (terms * weights[:, None]) / totals[:, None]
    np.testing.assert_allclose(nodes.value[:, 0, : means.shape[1]], means, atol=1e-9)
    assert nodes.max_depth == nodes.compute_node_depths().max() - 1


def _loss(criterion, y, weights):
    """Return a set's impurity times its weight."""
    total = weights.sum()
    if criterion in CRITERIA[:2]:
        shares = np.bincount(y, weights) / total
        is_gini = criterion == "gini"
        return total * (1 - shares @ shares if is_gini else -xlogy(shares, shares).sum())
    if criterion == "absolute_error":
        order = np.argsort(y)
        return weights @ np.abs(y - y[order][np.searchsorted(weights[order].cumsum(), total / 2)])
    mean = weights @ y / total
    return weights @ (xlogy(y, y / mean) if criterion == "poisson" else np.square(y - mean))


def assert_each_split_is_the_best(tree, X, y, weights):
    """For a tree that tries every feature, no stump on a node's rows may gain more."""
    nodes, reached = tree.tree_, rows_reaching(tree, X)
    stump = tree_for(tree.criterion, max_depth=1, min_samples_leaf=tree.min_samples_leaf)
    for node in np.flatnonzero(nodes.children_left > 0):
        rows = reached[[node]].indices
        rows = rows[weights[rows] > 0]
        stump.fit(X[rows], y[rows], sample_weight=weights[rows])
        best, ours, unsplit = (
            sum(_loss(tree.criterion, y[part], weights[part]) for part in parts if len(part))
            for is_left in (
                stump.apply(X[rows]) == 1,
                np.isin(rows, reached[[nodes.children_left[node]]].indices),
                rows >= 0,
            )
            for parts in [(rows[is_left], rows[~is_left])]
        )
        assert ours <= best + 1e-9 * unsplit, node


KINDS = [
    DecisionTreeClassifier(),
    DecisionTreeRegressor(),
    RandomForestClassifier(2),
    RandomForestRegressor(2),
    ExtraTreesClassifier(2),
    ExtraTreesRegressor(2),
]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: type(kind).__name__)


def seeded(kind, **parameters):
    return clone(kind).set_params(**{"random_state": 0} | parameters)


def sample(kind, rows=60, columns=5, outputs=1, seed=0):
    """Return data with a constant column, a discrete one, and integer targets for exact sums."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)).astype(np.float32)
    X[:, 1], X[:, 2] = 7, X[:, 2].round()
    signal = X[:, :1] + X[:, 2:3] * X[:, 3:4] + rng.normal(0, 0.4, size=(rows, outputs))
    y = np.digitize(signal, [-0.5, 0.5]) if is_classifier(kind) else np.abs(signal * 20).round()
    return X, y if outputs > 1 else y[:, 0]


def assert_same_exception(model, y, backend):
    """Fitting on three rows must raise just what scikit-learn raises."""
    expected, _ = outcome(lambda: clone(model).fit(np.eye(3), y))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: clone(model).fit(np.eye(3), y))
    assert isinstance(expected, Exception)
    assert (type(actual), str(actual)) == (type(expected), str(expected))


def regression(rows=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    return X, X[:, 0] + X[:, 1] ** 2 + rng.normal(size=rows) / 3


def with_gaps_if_comparable(X):
    """Add missing values, except where this scikit-learn splits on them in another way."""
    is_missing = np.random.default_rng(1).random(X.shape) < np.arange(X.shape[1]) % 2 / 5
    return np.where(is_missing, np.nan, X) if RELEASE >= (1, 9) else X


def at_full_size(criterion, kind, rows, columns=8):
    data = hard_data(kind, rows, columns, classes=3)
    return data.X, integer_targets(criterion, data)


def mostly_empty(X):
    """Return a matrix that stays sparse. The first column is full, and later ones are emptier."""
    is_stored = np.random.default_rng(0).random(X.shape) < 1 / np.arange(1, X.shape[1] + 1) ** 2
    return sparse.csr_array(X * is_stored)
