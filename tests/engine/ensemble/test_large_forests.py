"""Forests with large nodes, whose work many blocks share."""

import pickle

import pytest
from hard_data import KINDS, hard_data
from sklearn.base import clone
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tree_checks import (
    assert_describes_its_rows,
    assert_sklearns_trees,
    at_full_size,
    drawn_weights,
    fit_on_gpu,
    with_gaps_if_comparable,
)

from pytest_gpuaccel.engine.tree import growth


def test_a_seed_repeats_exactly_however_the_work_is_divided(backend, monkeypatch):
    data = hard_data("heavy tails", 900, 4)
    model = RandomForestRegressor(3, max_depth=2, random_state=0)
    first = pickle.dumps(fit_on_gpu(clone(model), backend, data.X, data.values))
    monkeypatch.setattr(growth, "BATCH_BYTES", 1)
    monkeypatch.setattr(growth, "SCRATCH_BYTES", 1)
    assert pickle.dumps(fit_on_gpu(clone(model), backend, data.X, data.values)) == first


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("forest", "kind"),
    [
        (RandomForestClassifier(4), "imbalance"),
        (RandomForestRegressor(4, max_features=3, min_samples_leaf=5), "rare tail"),
        (ExtraTreesClassifier(4, min_samples_leaf=5), "scales"),
        (ExtraTreesRegressor(4, min_samples_leaf=5), "ties"),
    ],
    ids=str,
)
def test_a_forest_on_500_000_rows_is_sklearns(forest, kind):
    X, y = at_full_size(forest.criterion, kind, 500_000)
    assert_sklearns_trees(clone(forest).set_params(random_state=0, n_jobs=4), "cupy", X, y)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("forest", [RandomForestClassifier, RandomForestRegressor])
def test_a_forest_that_bounds_its_scores_is_sklearns(forest, kind, monkeypatch):
    """With two blocks for each tree, as a hundred trees have."""
    monkeypatch.setattr(growth, "_MAX_BLOCKS", 8)
    model = forest(4, max_features=None, max_depth=7, random_state=0, n_jobs=4)
    X, y = at_full_size(model.criterion, kind, 60_000)
    assert_sklearns_trees(model, "cupy", with_gaps_if_comparable(X), y)


@pytest.mark.gpu
@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
def test_a_large_fit_on_fractions_repeats_exactly_and_describes_its_rows(forest):
    data = hard_data("heavy tails", 60_000, 12)
    X, y = with_gaps_if_comparable(data.X), data.values
    first, second = (
        fit_on_gpu(forest(40, min_samples_leaf=5, random_state=0), "cupy", X, y) for _ in "12"
    )
    assert pickle.dumps(first) == pickle.dumps(second)
    assert_describes_its_rows(first.estimators_[0], X, y, drawn_weights(first, len(X))[0])
