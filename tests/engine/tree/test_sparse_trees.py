"""Trees on data so sparse that they read it by column."""

import numpy as np
import pytest
from parity import Pair, assert_same
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_gpuaccel import profile

MODELS = [
    DecisionTreeClassifier(max_depth=3, max_features=0.5),
    DecisionTreeRegressor(max_depth=3, min_samples_leaf=2),
    RandomForestClassifier(2, max_depth=8),
    ExtraTreesClassifier(2, max_depth=8, max_features=4),
    ExtraTreesRegressor(1, max_depth=3),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def words(model, rows, columns=70, outputs=1):
    """The first columns are common and the last rare. Values have both signs, and some are 0."""
    rng = np.random.default_rng(0)
    is_stored = rng.random((rows, columns)) < 0.6 / np.arange(1, columns + 1)
    X = sparse.csr_array(is_stored.astype(np.float32))
    X.data = (4 * rng.normal(size=X.nnz)).round().astype(np.float32)
    assert X.nnz * 16 < rows * columns
    signal = X @ rng.normal(size=(columns, outputs)) + rng.normal(size=(rows, outputs))
    y = np.digitize(signal, [-2, 2]) if is_classifier(model) else np.abs(signal * 20).round()
    return X, y.squeeze()


def both_ways(model, backend, X, y, weights=None):
    model = clone(model).set_params(random_state=0)
    with profile(mode="gpu", backend=backend) as result:
        fitted = [clone(model).fit(each, y, sample_weight=weights) for each in (X, X.toarray())]
    assert result.pct == 100
    return fitted


@every_model
@pytest.mark.parametrize(("rows", "outputs"), [(90, 2), (700, 1)])
def test_a_seed_gives_sklearns_trees(model, rows, outputs, backend):
    pair = Pair(clone(model).set_params(random_state=0), backend, 1e-12)
    pair.call("fit", *words(model, rows, outputs=outputs), sample_weight=np.arange(rows) % 4)


def test_features_that_share_a_bit_are_told_apart(backend):
    X, y = words(MODELS[0], 40)
    wide = sparse.csr_array(
        (X.data, X.indices % 2 * 2**18 + X.indices // 2, X.indptr), (40, 2**18 + 40)
    )
    model = DecisionTreeClassifier(max_depth=1, max_features=1, random_state=0)
    Pair(model, backend, 1e-12).call("fit", wide, y)


def test_absolute_error_gives_the_trees_of_dense_data(backend):
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=2)
    assert_same(*both_ways(model, backend, *words(model, 90)), 0)


def test_rounding_leaves_no_poisson_leaf_of_zeros(backend):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((300, 2)) * (rng.random((300, 2)) < 0.04))
    model = DecisionTreeRegressor(criterion="poisson", max_depth=1)
    for _ in range(8):
        y = rng.random(300) * (X.toarray()[:, 0] > 0)
        tree, _ = both_ways(model, backend, X, y, rng.random(300))
        assert tree.tree_.node_count == 3
        assert tree.tree_.value.min() > 0
