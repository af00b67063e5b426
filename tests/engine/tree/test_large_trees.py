"""Exact splits in nodes of any size, and with any number of features."""

import emulator
import numpy as np
import pytest
from hard_data import KINDS, hard_data
from releases import since
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import (
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tree_checks import (
    CRITERIA,
    assert_each_split_is_the_best,
    assert_sklearns_trees,
    at_full_size,
    fit_on_gpu,
    integer_targets,
    tree_for,
    with_gaps_if_comparable,
)

from pytest_gpuaccel.engine.tree import growth


@pytest.fixture
def few_blocks(monkeypatch):
    """With fewer blocks than features, a large node bounds their scores before it sorts any."""
    monkeypatch.setattr(growth, "_MAX_BLOCKS", 2)


@pytest.mark.parametrize(
    ("model", "rows", "columns"),
    [
        (RandomForestClassifier(5, random_state=0), 500, 6),
        (RandomForestClassifier(3, max_leaf_nodes=90, random_state=0), 500, 6),
        (ExtraTreesRegressor(1, max_features=2, random_state=0), 150, 520),
        (RandomForestClassifier(3, max_depth=2, random_state=0), 15_000, 2),
    ],
    ids=["depth first", "best first", "many features", "large nodes"],
)
def test_trees_go_on_where_a_launch_ran_out_of_time(
    model, rows, columns, backend, device, few_blocks, monkeypatch
):
    launch, launched = device.launch, []
    monkeypatch.setattr(
        device, "launch", lambda k, *rest: (launched.append(k.name), launch(k, *rest))
    )
    monkeypatch.setattr(growth, "LAUNCH_CYCLES", 0)
    rng = np.random.default_rng(0)
    assert_sklearns_trees(model, backend, rng.random((rows, columns)), rng.integers(4, size=rows))
    assert launched.count("grow_trees") > model.n_estimators


def test_a_rare_tail_wins_the_root(backend):
    X = np.random.default_rng(3).random((40_000, 6)).astype(np.float32)
    y = (X[:, 0] > 0.999) / 0.001**0.5 + 1.7 * X[:, 1:5].sum(axis=1)
    tree = tree_for("squared_error", max_depth=5, random_state=3)
    ours = fit_on_gpu(clone(tree), backend, X[:20_000], y[:20_000])
    expected = tree.fit(X[:20_000], y[:20_000])
    np.testing.assert_array_equal(ours.tree_.threshold, expected.tree_.threshold)
    assert ours.score(X[20_000:], y[20_000:]) > 0.76


@pytest.mark.parametrize(
    "model",
    [tree_for("squared_error", random_state=0), RandomForestRegressor(2, random_state=0)],
    ids=["tree", "forest"],
)
def test_one_large_integer_target_leaves_the_sums_exact(model, backend):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)), rng.integers(3, size=400) * 1.0
    y[7] = 6e6
    assert_sklearns_trees(model, backend, X, y)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("criterion", CRITERIA[:4])
def test_bounds_never_pass_over_the_best_feature(criterion, kind, backend, few_blocks):
    data = hard_data(kind, 1500, 6, classes=3)
    X = with_gaps_if_comparable(data.X) if KINDS.index(kind) % 2 else data.X
    assert_sklearns_trees(
        tree_for(criterion, max_depth=2), backend, X, integer_targets(criterion, data)
    )


@pytest.mark.parametrize("criterion", CRITERIA[:4])
@pytest.mark.parametrize("seed", range(3))
def test_a_split_within_a_bin_can_win(criterion, seed, backend, few_blocks):
    """The features differ by a little noise, so their best scores differ by less than a bin's."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(1200, 1))
    X, y = signal + rng.normal(0, 0.01, (1200, 8)), 1 + (signal[:, 0] > rng.normal(0, 0.05, 1200))
    assert_sklearns_trees(tree_for(criterion, max_depth=1), backend, X, y)


@since("1.9")
@pytest.mark.parametrize("sign", [1, -1])
def test_bounds_try_missing_values_on_both_sides(sign, backend, few_blocks):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    y = X[:, 0] > 0
    X[:, 1] = y + rng.normal(0, 0.25, len(y))
    X[:, 0] = np.where(y & (rng.random(len(y)) < 0.5), np.nan, sign * X[:, 0])
    assert assert_sklearns_trees(tree_for("gini", max_depth=1), backend, X, y).tree_.feature[0] == 0


def test_an_estimated_split_that_the_rules_forbid_hides_no_other(backend, few_blocks):
    X = np.random.default_rng(0).random((2000, 4))
    y = 100.0 * (X[:, 0] > 0.97) + 30 * (X[:, 2] > 0.5)
    tree = tree_for("squared_error", max_depth=1, min_samples_leaf=800)
    assert assert_sklearns_trees(tree, backend, X, y).tree_.feature[0] == 2


@since("1.9")
@pytest.mark.parametrize("criterion", CRITERIA)
def test_with_fractional_weights_each_split_is_the_best(criterion, backend, few_blocks):
    data = hard_data("heavy tails", 900, 3, classes=3)
    y = data.labels if criterion in CRITERIA[:2] else data.values - data.values.min() + 1e3
    X, weights = with_gaps_if_comparable(data.X), np.random.default_rng(0).lognormal(0, 2, len(y))
    tree = fit_on_gpu(tree_for(criterion, max_depth=4), backend, X, y, sample_weight=weights)
    assert_each_split_is_the_best(tree, X, y, weights)


@pytest.mark.parametrize(("classes", "outputs"), [(40, 1), (5, 30), (1, 6)])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_more_classes_and_outputs_than_shared_memory_holds(classes, outputs, splitter, backend):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(530, 2)), rng.integers(max(classes, 2), size=(530, outputs)).squeeze()
    tree = tree_for("gini" if classes > 1 else "squared_error", splitter=splitter)
    assert_sklearns_trees(tree.set_params(max_depth=2), backend, X, y)
    assert_sklearns_trees(tree.set_params(max_depth=None), backend, X[:12], y[:12] % 5)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("max_features", [None, 100, 30, 2])
def test_hundreds_of_features_are_drawn_as_by_sklearn(splitter, max_features, backend):
    """Which are constant is found for all at once, for the easy ones, or as each is drawn."""
    rng = np.random.default_rng(0)
    X = with_gaps_if_comparable(rng.normal(size=(40, 600))) * (
        rng.random((40, 600)) < np.linspace(0, 1.5, 600)
    )
    tree = tree_for("gini", splitter=splitter, max_features=max_features, max_depth=3)
    assert_sklearns_trees(tree, backend, X, rng.integers(3, size=40))


def test_thousands_of_known_constants_are_drawn_as_by_sklearn(backend):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.normal(size=(12, 6000)) * (rng.random((12, 6000)) < 0.02))
    assert_sklearns_trees(tree_for("squared_error"), backend, X, np.arange(12))


@pytest.fixture
def rows_sorted_by_each_block(backend, device, monkeypatch):
    """On the stand-in, three blocks then run at once, as they do on a GPU."""
    launch, used = device.launch, []

    def side_by_side(kernel, dtype, threads, *args):
        if kernel.name != "grow_trees":
            return launch(kernel, dtype, threads, *args)
        words = args[-1].words
        words[...] = 0
        (emulator.launch_side_by_side if backend == "standin" else launch)(
            kernel, dtype, threads, *args
        )
        return used.extend(device.download(words != 0).sum(axis=1))

    monkeypatch.setattr(device, "launch", side_by_side)
    return used


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_blocks_share_one_nodes_features(splitter, backend, rows_sorted_by_each_block):
    X = np.random.default_rng(0).normal(size=(7000, 12))
    # Equal features all contend, and only the order of their draws tells them apart.
    X[:, 6:] = X[:, :1]
    tree = tree_for("gini", splitter=splitter, max_depth=2)
    assert_sklearns_trees(tree, backend, X, X[:, 0] + X[:, 1] ** 2 / 2 > 0.5)
    assert np.count_nonzero(rows_sorted_by_each_block) > 1


# On a GPU, at full size


@pytest.mark.gpu
@since("1.9")
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize(("criterion", "kind"), list(zip(CRITERIA, KINDS, strict=False)))
def test_a_whole_tree_on_20_000_rows_is_sklearns(criterion, kind, splitter):
    X, y = at_full_size(criterion, kind, 20_000)
    tree, weights = tree_for(criterion, splitter=splitter), np.arange(len(X)) % 4
    assert_sklearns_trees(tree, "cupy", with_gaps_if_comparable(X), y, weights)
    assert_sklearns_trees(tree.set_params(max_leaf_nodes=500, max_features=3), "cupy", X, y)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "model",
    [
        tree_for("squared_error", max_depth=9),
        tree_for("entropy", max_leaf_nodes=200),
        RandomForestClassifier(3, max_depth=40, random_state=0),
        ExtraTreesRegressor(2, max_depth=8, random_state=0),
    ],
    ids=str,
)
def test_trees_on_30_000_sparse_rows_are_sklearns(model):
    rng = np.random.default_rng(0)
    rows, columns = np.arange(30_000).repeat(20), (5000 ** rng.random(600_000)).astype(np.int32)
    values = rng.normal(size=600_000).round(1)
    X = sparse.csr_array((values, (rows.astype(np.int32), columns)))
    y = (X @ rng.normal(size=X.shape[1])).round()
    assert_sklearns_trees(model, "cupy", X, y if "Regressor" in str(model) else np.sign(y))


@pytest.mark.gpu
@since("1.9")
@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_split_on_100_000_weighted_rows_is_the_best(criterion):
    data = hard_data("rare tail", 100_000, 4, classes=3)
    y = data.labels if criterion in CRITERIA[:2] else data.values - data.values.min()
    X, weights = with_gaps_if_comparable(data.X), np.random.default_rng(0).lognormal(size=len(y))
    tree = fit_on_gpu(tree_for(criterion, max_depth=6), "cupy", X, y, sample_weight=weights)
    assert_each_split_is_the_best(tree, X, y, weights)
