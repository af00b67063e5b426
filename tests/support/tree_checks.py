"""Holding a fitted tree to scikit-learn's, and to the rows that it was fitted on."""

import numpy as np
from parity import assert_same, records
from scipy import sparse
from scipy.special import xlogy
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_gpuaccel import profile

# In the order of the kernel's variants.
CRITERIA = ("gini", "entropy", "squared_error", "poisson", "absolute_error")


def tree_for(criterion, **parameters):
    kind = DecisionTreeClassifier if criterion in CRITERIA[:2] else DecisionTreeRegressor
    return kind(criterion=criterion, **{"random_state": 0} | parameters)


def whole_targets(criterion, data):
    """Of `hard_data`. Their sums are exact, so rounding breaks no tie."""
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
    """Node for node. Returns the model that the GPU fitted."""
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
    """As `decision_path(X).T`, which mishandles NaN before scikit-learn 1.8."""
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
    """A set's impurity, times its weight."""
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
    """Of a tree that tries every feature: scikit-learn's stump on a node's rows gains no more."""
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
